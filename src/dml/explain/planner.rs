//! Tries an operation on the candidates for its operands, and writes down what the session plans
//! for each.

use rustc_hash::FxHashMap;

use super::candidates::{Candidates, forgotten, unknown};
use super::{Outcome, Plan, Step, Way, Work};
use crate::coordinator::{self, Action, Matrix, PlannedStep, Session};
use crate::dml::error::{Error, ErrorKind, Result};
use crate::dml::interpreter::{Interpreter, Operation};
use crate::dml::source::{Origin, Span};
use crate::dml::value::Value;

use crate::policy::Rho;

/// The most operations and branches that one plan tries.
const MAX_TRIES: usize = 2_000_000;
/// The most combinations of placements that one operation is tried on.
const MAX_COMBINATIONS: usize = 16;
const MAX_CODE_LEN: usize = 72;

#[derive(Default)]
pub struct Planner {
    /// The loops around the code being planned.
    pub(super) loops: usize,
    /// The undecided conditions around it.
    pub(super) doubts: usize,
    /// What reading each file that the script writes would give.
    pub written: FxHashMap<String, Value>,
    /// As in a [`Plan`], for the pass over the innermost loop that is being planned.
    pub(super) spends: Rho,
    pub(super) may_spend_more: bool,
    tries: usize,
    steps: Vec<(Origin, Step)>,
    positions: FxHashMap<Origin, usize>,
    /// The step that made each matrix, by the matrix's identity.
    makers: FxHashMap<u64, usize>,
}

impl Planner {
    pub(super) fn spend(&mut self) -> Result<()> {
        self.tries += 1;
        if self.tries > MAX_TRIES {
            return Err(ErrorKind::Limit {
                what: "operations to try in one plan",
                most: MAX_TRIES,
            }
            .into());
        }
        Ok(())
    }

    /// Notes an error on a path that may not be taken. A call of `stop` is the script's own guard,
    /// and no news.
    pub(super) fn may_fail(&mut self, error: &Error, outermost_call: Option<Span>) {
        if let Some(span) = error
            .span()
            .filter(|_| !matches!(error.kind(), ErrorKind::Stopped(_)))
        {
            let at = self.position(Origin {
                span,
                outermost_call,
            });
            self.steps[at]
                .1
                .may_fail
                .get_or_insert_with(|| error.kind().to_string());
        }
    }

    fn position(&mut self, origin: Origin) -> usize {
        *self.positions.entry(origin).or_insert_with(|| {
            self.steps.push((origin, Step::default()));
            self.steps.len() - 1
        })
    }

    /// The steps that `values` come from.
    fn sources(&self, values: &[Value]) -> Vec<usize> {
        let mut sources: Vec<usize> = matrices(values)
            .iter()
            .filter_map(|x| self.makers.get(&x.identity()).copied())
            .collect();
        sources.extend(varying(values).flat_map(|candidates| &candidates.sources));
        sources
    }

    fn write_down(&mut self, origin: Origin, inputs: &[usize], ways: Vec<Way>) -> usize {
        let at = self.position(origin);
        let step = &mut self.steps[at].1;
        step.repeats |= self.loops > 0;
        step.is_certain |= self.doubts == 0;
        step.inputs.extend(inputs);
        step.inputs.sort_unstable();
        step.inputs.dedup();
        // Later passes over a loop find its unchanging values and its uploads in place, which is no
        // other way to run.
        for way in ways.into_iter().filter(|way| way.reuses != Some(at)) {
            let key = |way: &Way| way.outcome.as_ref().map(|outcome| outcome.pieces.clone());
            let machines = |way: &Way| {
                way.work
                    .iter()
                    .map(|work| work.site.clone())
                    .collect::<Vec<_>>()
            };
            let same = |known: &&mut Way| {
                key(known) == key(&way)
                    && (way.reuses.is_some() || machines(known) == machines(&way))
            };
            let has_room = step.ways.len() < MAX_COMBINATIONS;
            match step.ways.iter_mut().find(same) {
                Some(known) => known.widen(way),
                None if has_room => step.ways.push(way),
                None => {}
            }
        }
        at
    }
}

impl Way {
    fn of(planned: Vec<PlannedStep>, result: &Value, session: &Session) -> Self {
        let (mut way, mut costs) = (Self::default(), FxHashMap::<String, Rho>::default());
        for PlannedStep {
            site,
            action,
            bytes,
            refusal,
            cost,
        } in planned
        {
            let name = site.clone().unwrap_or_default();
            let total = costs.entry(name.clone()).or_default();
            *total = *total + cost;
            way.spends = way.spends.max(*total);
            match &action {
                Action::Compute(op) => way.add_work(site, op.to_string(), session),
                Action::Upload => way.bytes_sent = way.bytes_sent.saturating_add(bytes),
                Action::Fetch | Action::Collect => {
                    way.bytes_received = way.bytes_received.saturating_add(bytes)
                }
                Action::Estimate => way.is_estimate = true,
            }
            if action == Action::Collect && !way.collects.contains(&name) {
                way.collects.push(name.clone());
            }
            if let Some(reason) =
                refusal.filter(|_| way.refusals.iter().all(|(site, _)| *site != name))
            {
                way.refusals.push((name, reason.to_string()));
            }
        }
        way.work.sort_by_key(|work| work.site.is_none());
        way.outcome = matrices(std::slice::from_ref(result))
            .first()
            .map(|matrix| {
                let (nonzeros, bytes) = matrix.footprint();
                Outcome {
                    shape: matrix.shape(),
                    nonzeros,
                    bytes,
                    pieces: matrix.pieces(),
                }
            });
        way
    }

    fn add_work(&mut self, site: Option<String>, operation: String, session: &Session) {
        match self.work.iter_mut().find(|work| work.site == site) {
            Some(work) if work.operations.contains(&operation) => {}
            Some(work) => work.operations.push(operation),
            None => self.work.push(Work {
                device: session.device_of(site.as_deref()),
                site,
                operations: vec![operation],
            }),
        }
    }

    /// Makes this way stand for `other` too, which has the same machines and placement.
    fn widen(&mut self, other: Self) {
        self.is_estimate |= other.is_estimate;
        self.spends = self.spends.max(other.spends);
        for (ours, theirs) in self.work.iter_mut().zip(other.work) {
            if theirs.operations.len() > ours.operations.len() {
                *ours = theirs;
            }
        }
        self.bytes_sent = self.bytes_sent.max(other.bytes_sent);
        self.bytes_received = self.bytes_received.max(other.bytes_received);
        if other.refusals.len() > self.refusals.len() {
            self.refusals = other.refusals;
        }
        if other.collects.len() > self.collects.len() {
            self.collects = other.collects;
        }
        self.outcome = self
            .outcome
            .take()
            .into_iter()
            .chain(other.outcome)
            .max_by_key(|outcome| outcome.nonzeros);
    }
}

fn varying(values: &[Value]) -> impl Iterator<Item = &Candidates> {
    values.iter().filter_map(|value| {
        if let Value::OneOf(candidates) = value {
            Some(&**candidates)
        } else {
            None
        }
    })
}

fn matrices(values: &[Value]) -> Vec<Matrix> {
    let mut found = Vec::new();
    values.iter().for_each(|value| value.matrices(&mut found));
    found
}

fn holds_scalars(candidates: &Candidates) -> bool {
    candidates.values.iter().all(Value::is_scalar)
}

/// The operands to try. Placements combine freely. Scalars move in step, as `i` and `i + 1` do in a
/// range.
fn combinations(operands: &[Value]) -> Vec<Vec<Value>> {
    let rounds = varying(operands)
        .filter(|candidates| holds_scalars(candidates))
        .map(|candidates| candidates.values.len());
    let mut all: Vec<(usize, Vec<Value>)> = (0..rounds.max().unwrap_or(1))
        .map(|round| (round, Vec::new()))
        .collect();
    for operand in operands {
        let extend = |(round, chosen): (usize, Vec<Value>)| {
            let choices = match operand {
                Value::OneOf(these) if holds_scalars(these) => {
                    &these.values[round % these.values.len()..][..1]
                }
                Value::OneOf(these) => these.values.as_slice(),
                known => std::slice::from_ref(known),
            };
            choices.iter().map(move |choice| {
                (
                    round,
                    [chosen.as_slice(), std::slice::from_ref(choice)].concat(),
                )
            })
        };
        all = all
            .into_iter()
            .flat_map(extend)
            .take(MAX_COMBINATIONS)
            .collect();
    }
    all.into_iter().map(|(_, chosen)| chosen).collect()
}

/// Whether `results` are all that can come of `operands`, given that no try failed.
fn covers_every_case(operands: &[Value], results: &Candidates, tries: usize) -> bool {
    let (scalars, others): (Vec<_>, Vec<_>) =
        varying(operands).partition(|candidates| holds_scalars(candidates));
    if tries == MAX_COMBINATIONS || others.iter().any(|candidates| !candidates.is_complete) {
        return false;
    }
    if scalars.len() <= 1 && scalars.iter().all(|candidates| candidates.is_complete) {
        return true;
    }
    // A scalar that left the size alone has changed nothing but cells, which a plan does not
    // follow.
    let shapes: Vec<_> = matrices(operands).iter().map(Matrix::shape).collect();
    let keeps_size = |result: &Value| matches!(result, Value::Matrix(matrix) if shapes.contains(&matrix.shape()));
    let tried_two = scalars.iter().all(|candidates| candidates.values.len() > 1);
    let has_one_size =
        matches!(results.values.as_slice(), [Value::Matrix(matrix)] if !matrix.is_federated());
    results.values.iter().all(keeps_size) || (tried_two && has_one_size)
}

impl Interpreter<'_> {
    pub fn planner(&mut self) -> &mut Planner {
        self.planner.as_mut().expect("only a plan gets here")
    }

    pub fn plan_operation(
        &mut self,
        origin: Origin,
        operands: Vec<Value>,
        operation: Operation,
    ) -> Result<Value> {
        let inputs = self.planner().sources(&operands);
        let given: Vec<u64> = matrices(&operands).iter().map(Matrix::identity).collect();
        let is_blind = varying(&operands).any(|candidates| candidates.values.is_empty());
        let is_exact = varying(&operands).next().is_none();
        let tries = if is_blind {
            Vec::new()
        } else {
            combinations(&operands)
        };
        let (count, mut ways, mut failures) = (tries.len(), Vec::new(), Vec::new());
        let mut results = Candidates {
            is_complete: true,
            ..Candidates::default()
        };
        for operands in tries {
            self.planner().spend()?;
            let outcome = operation(self, operands);
            let planned = self.session.take_plan();
            let result = match outcome {
                Ok(result) => result,
                Err(error) if matches!(error.kind(), ErrorKind::Matrix(cause) if cause.kind() == coordinator::ErrorKind::Unknown) => {
                    unknown()
                }
                Err(error) if is_exact || matches!(error.kind(), ErrorKind::Cancelled) => {
                    return Err(error);
                }
                Err(error) => {
                    failures.push(error);
                    continue;
                }
            };
            let mut way = Way::of(planned, &result, self.session);
            let made = matrices(std::slice::from_ref(&result))
                .first()
                .map(Matrix::identity);
            let is_idle = way.work.is_empty() && way.bytes_received == 0 && way.bytes_sent == 0;
            way.reuses = made
                .filter(|_| is_idle)
                .and_then(|made| self.planner().makers.get(&made).copied());
            results.is_complete &= !way.is_estimate;
            // Small local work is done at once, so the session has not written it down.
            if is_idle
                && way.reuses.is_none()
                && way
                    .outcome
                    .as_ref()
                    .is_some_and(|outcome| !outcome.is_federated())
            {
                way.work.push(Work {
                    site: None,
                    device: "cpu".to_owned(),
                    operations: Vec::new(),
                });
            }
            if !is_idle || made.is_some_and(|made| !given.contains(&made)) {
                ways.push(way);
            }
            results.add(Candidates::of(if is_exact {
                result
            } else {
                forgotten(result)
            }));
        }

        let are_sizes_known =
            !is_blind && failures.is_empty() && covers_every_case(&operands, &results, count);
        results.is_complete &= are_sizes_known;
        if failures.len() == count
            && let Some(error) = failures.pop()
        {
            if matches!(error.kind(), ErrorKind::Stopped(_)) {
                return Err(error);
            }
            // Sizes that are only examples need not fit each other, though the real ones will.
            if varying(&operands).all(|these| these.is_complete)
                || matches!(error.kind(), ErrorKind::Type { .. })
            {
                self.planner()
                    .may_fail(&error.at(origin.span), origin.outermost_call);
            }
        }
        if results.values.is_empty() && ways.is_empty() && !given.is_empty() {
            ways.push(Way::default());
        }
        ways.iter_mut()
            .for_each(|way| way.is_estimate |= !are_sizes_known);
        results.sources = inputs;
        if !ways.is_empty() {
            let planner = self.planner();
            planner.spends =
                planner.spends + ways.iter().map(|way| way.spends).max().unwrap_or_default();
            let at = planner.write_down(origin, &results.sources, ways);
            for matrix in matrices(&results.values) {
                planner.makers.entry(matrix.identity()).or_insert(at);
            }
            results.sources = vec![at];
        }
        Ok(results.into_value())
    }

    pub fn finish_plan(&mut self) -> Plan {
        let Planner {
            steps,
            spends,
            may_spend_more,
            ..
        } = std::mem::take(self.planner());
        let sources = &self.program.sources;
        let located = |(
            Origin {
                span,
                outermost_call,
            },
            step,
        ): (Origin, Step)| {
            let source = sources.of(span);
            let mut code = source
                .excerpt(span)
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ");
            if let Some((cut, _)) = code.char_indices().nth(MAX_CODE_LEN) {
                code.replace_range(cut.., " ...");
            }
            let called_from = outermost_call.map(|call| sources.of(call).line(call));
            Step {
                file: source.name.clone(),
                line: source.line(span),
                code,
                called_from,
                ..step
            }
        };
        Plan {
            steps: steps.into_iter().map(located).collect(),
            spends,
            may_spend_more,
        }
    }
}
