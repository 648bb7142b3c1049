//! One program's way through the gate: verdicts on its steps, the run with its checks, and what leaves.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::checks::{Checks, Operand, Test, guards_itself};
use super::conditions::{Count, Marks, Nature};
use super::guarded::{Context, withhold};
use super::private::rules::Kinds;
use super::private::{check_terms, objection};
use super::{
    Gate, GateError, Held, Label, Level, Noise, Outcome, Reason, Refusal, Release, Rho, Verdict,
};
use crate::engine::{Cancel, Engine, Policy, Value};
use crate::matrix::{Block, Dense, Shape};
use crate::ops::{ComputeError, Guarded, Op, Program, ProgramError, Slot};

pub(super) fn run(
    gate: &Gate,
    engine: &Engine,
    program: &Program,
    inputs: Vec<Held>,
    (keep, fetch): (&[Slot], &[Slot]),
    cancel: &Cancel,
) -> Result<Outcome, GateError> {
    let shapes = program.shapes(inputs.iter().map(|input| input.value.shape()))?;
    if keep.iter().chain(fetch).any(|&slot| slot >= shapes.len()) {
        return Err(ProgramError::from(ComputeError::Domain(
            "an output is not a value of the program",
        ))
        .into());
    }
    let mut is_used_here = vec![false; shapes.len()];
    let read = program.steps.iter().flat_map(|step| &step.inputs);
    read.chain(keep).for_each(|&slot| is_used_here[slot] = true);
    let (values, (labels, mut is_screened)): (Vec<Value>, (Vec<Label>, Vec<_>)) = inputs
        .into_iter()
        .map(|held| (held.value, (held.label, held.is_screened)))
        .unzip();
    is_screened.resize_with(shapes.len(), Arc::default);
    let checks = Checks {
        program: program.clone(),
        thresholds: gate.thresholds,
        list: Vec::new(),
        tables: Default::default(),
    };
    let mut review = Review {
        gate,
        program,
        shapes,
        labels,
        is_used_here,
        is_screened,
        checks,
        aggregates: Vec::new(),
    };

    review.judge_steps(&values)?;
    review.judge_fetches(fetch)?;
    let is_guarded = |slot: Slot| gate.level(&review.labels[slot]) == Some(Level::Summaries);
    let conditions =
        review
            .checks
            .count_conditions(&review.labels, &review.shapes, keep, is_guarded);
    let mut sent = fetch.to_vec();
    sent.sort_unstable();
    sent.dedup();
    let totals = Vec::from_iter(sent.iter().map(|&slot| review.total_for(slot)));

    let tested = conditions
        .iter()
        .map(|count| &count.results)
        .chain(review.checks.list.iter().map(|check| &check.results));
    let outputs = Vec::from_iter(keep.iter().chain(&totals).chain(tested.flatten()).copied());
    let mut kept = review.compute(engine, values, &outputs, cancel)?;
    let mut blocks = engine
        .fetch(&kept.split_off(keep.len()))
        .map_err(ProgramError::from)?;
    let results = blocks
        .split_off(sent.len())
        .into_iter()
        .map(|block| block.to_dense(engine.pool()));
    let results = results
        .collect::<Result<Vec<_>, _>>()
        .map_err(|cause| ProgramError::from(ComputeError::from(cause)))?;
    review.verify(&conditions, &results)?;

    let mut releases = Vec::new();
    for (&slot, block) in sent.iter().zip(blocks) {
        let release = review.release(slot, block, engine, cancel);
        releases.push(release.map_err(|cause| ProgramError::at(slot, cause))?);
    }
    // A slot that is fetched twice has its noise once, and is charged once.
    let release = |slot: &Slot| {
        let release = &mut releases[sent.partition_point(|sent| sent < slot)];
        Release {
            charge: release.charge.take(),
            ..release.clone()
        }
    };
    let hold = |(&slot, value): (&Slot, Value)| Held {
        value,
        label: review.labels[slot].clone(),
        is_screened: review.is_screened[slot].clone(),
    };
    Ok(Outcome {
        kept: keep.iter().zip(kept).map(hold).collect(),
        released: fetch.iter().map(release).collect(),
    })
}

struct Review<'a> {
    gate: &'a Gate<'a>,
    program: &'a Program,
    shapes: Vec<Shape>,
    labels: Vec<Label>,
    /// For each slot, whether a step reads it or the site keeps it.
    is_used_here: Vec<bool>,
    is_screened: Vec<Arc<AtomicBool>>,
    checks: Checks,
    /// The exact aggregates at `summaries`.
    aggregates: Vec<Slot>,
}

impl Review<'_> {
    fn level(&self, slot: Slot) -> Option<Level> {
        self.gate.level(&self.labels[slot])
    }

    fn has_private_input(&self) -> bool {
        (0..self.program.inputs).any(|slot| self.level(slot) == Some(Level::Private))
    }

    fn guarded(&self, slot: Slot) -> Option<&Guarded> {
        match &self.program.step(slot)?.op {
            Op::Guarded(op) => Some(op),
            _ => None,
        }
    }

    fn refuse(&self, slot: Slot, reason: Reason) -> GateError {
        let (datasets, computed) = describe(self.program, &self.labels, slot);
        GateError::Refused(Refusal {
            level: self.level(slot).unwrap_or(Level::Summaries),
            slot,
            reason,
            datasets,
            computed,
        })
    }

    fn operand(&self, slot: Slot) -> Option<Operand> {
        Some(Operand {
            slot,
            shape: self.shapes[slot],
            axis: self.labels[slot].record_axis()?,
            nature: self.labels[slot].nature,
            is_screened: self.is_screened[slot].load(Ordering::Relaxed),
        })
    }

    /// Labels each step, and refuses it or adds the checks that it needs. No cell is read.
    fn judge_steps(&mut self, inputs: &[Value]) -> Result<(), GateError> {
        if let Some(slot) = (0..inputs.len()).find(|&slot| self.level(slot).is_none()) {
            return Err(self.refuse(slot, Reason::GrantChanged));
        }
        let mut kinds = self
            .has_private_input()
            .then(|| Vec::from_iter(inputs.iter().map(Kinds::of)));
        for (slot, step) in self.program.numbered() {
            let (labels, shapes): (Vec<_>, Vec<_>) = step
                .inputs
                .iter()
                .map(|&input| (&self.labels[input], self.shapes[input]))
                .unzip();
            let (label, verdict) = Label::derive(&step.op, &labels, &shapes, self.shapes[slot]);
            self.labels.push(label);
            if let Some(op) = self.guarded(slot).filter(|op| op.cost().is_some()) {
                check_terms(op).map_err(|cause| ProgramError::at(slot, cause))?;
                if self.is_used_here[slot] {
                    return Err(self.refuse(slot, Reason::KeptNoise));
                }
            }
            self.judge(slot, &step.op, &step.inputs, verdict)
                .map_err(|reason| self.refuse(slot, reason))?;
            if let Some(kinds) = &mut kinds {
                let inputs = Vec::from_iter(
                    step.inputs
                        .iter()
                        .map(|&input| (&kinds[input], self.shapes[input].cols)),
                );
                kinds.push(
                    Kinds::after(&step.op, &inputs).map_err(|reason| self.refuse(slot, reason))?,
                );
            }
        }
        Ok(())
    }

    fn judge(
        &mut self,
        slot: Slot,
        op: &Op,
        inputs: &[Slot],
        verdict: Verdict,
    ) -> Result<(), Reason> {
        match (self.level(slot), verdict) {
            (None, _) => Err(Reason::GrantChanged),
            (Some(Level::Private), verdict) => {
                objection(op, &self.labels[slot], &verdict).map_or(Ok(()), Err)
            }
            (Some(Level::Rows), verdict) => {
                let sources = &mut self.labels[slot].sources;
                sources
                    .iter_mut()
                    .for_each(|source| source.unchecked |= verdict != Verdict::Harmless);
                Ok(())
            }
            (_, Verdict::NeedsRows(reason)) => Err(reason),
            (_, Verdict::Aggregate) => {
                self.aggregates.push(slot);
                let operands =
                    Vec::from_iter(inputs.iter().filter_map(|&input| self.operand(input)));
                self.checks.guard_aggregate(slot, &operands)
            }
            (_, Verdict::Harmless | Verdict::Noisy) => {
                if let Op::Filter { .. } = op
                    && let Some(mask) = self.operand(inputs[1])
                {
                    self.checks.guard_filter(slot, mask);
                }
                Ok(())
            }
        }
    }

    /// Rule 1.
    fn judge_fetches(&self, fetch: &[Slot]) -> Result<(), GateError> {
        let stays = |&&slot: &&Slot| {
            let holds_records =
                self.labels[slot].record_axis().is_some() && self.shapes[slot].cells() > 0;
            holds_records && self.level(slot) != Some(Level::Rows)
        };
        fetch
            .iter()
            .find(stays)
            .map_or(Ok(()), |&slot| Err(self.refuse(slot, Reason::Records)))
    }

    /// The step from which the release of `slot` is made. A noisy sum's clipping is an ordinary step,
    /// so that it runs in the pass that computes its operands.
    fn total_for(&mut self, slot: Slot) -> Slot {
        let Some(&Guarded::NoisySum { bound, .. }) = self.guarded(slot) else {
            return slot;
        };
        let mut inputs = self.program.steps[slot - self.program.inputs]
            .inputs
            .clone();
        inputs.push(self.checks.constant(bound.0));
        self.checks.program.push(Op::ClippedSum, inputs)
    }

    fn compute(
        &self,
        engine: &Engine,
        inputs: Vec<Value>,
        outputs: &[Slot],
        cancel: &Cancel,
    ) -> Result<Vec<Value>, ProgramError> {
        let compute = |slot: Slot, op: &Guarded, inputs| {
            let records = &self.labels[self.program.steps[slot - self.program.inputs].inputs[0]];
            let is_guarded =
                records.record_axis().is_some() && self.level(slot) != Some(Level::Rows);
            // A cohort that only leaves out missing values needs no padding.
            let is_of_gaps = matches!(op, Guarded::Cohort | Guarded::CohortChange)
                && records.nature == Nature::Gaps;
            let thresholds = (is_guarded && !is_of_gaps).then_some(self.gate.thresholds);
            Context {
                engine,
                cancel,
                thresholds,
                key_seed: self.gate.key_seed,
            }
            .compute(op, inputs)
        };
        let is_private = self.has_private_input();
        let policy = Policy {
            compute: &compute,
            is_dense: is_private,
            stopwatch: self.gate.stopwatch,
            // The allowance for rounding in a noisy sum's sensitivity is that of float64.
            needs_float64: self
                .checks
                .program
                .steps
                .iter()
                .any(|step| step.op == Op::ClippedSum),
        };
        let outcome = engine.run_guarded(&self.checks.program, inputs, outputs, cancel, &policy);
        outcome.map_err(|error| ProgramError {
            slot: error.slot.filter(|&slot| slot < self.shapes.len()),
            ..error
        })
    }

    /// Tests the `results` of the counts of `conditions`, and then of the checks, in their order.
    fn verify(&mut self, conditions: &[Count], results: &[Dense]) -> Result<(), GateError> {
        let (views, thresholds) = (
            Vec::from_iter(results.iter().map(Dense::view)),
            self.gate.thresholds,
        );
        let mut rest = &views[..];
        let mut next = |slots: &[Slot]| {
            rest.split_off(..slots.len())
                .expect("each check has its results")
        };
        let mut counts =
            Vec::from_iter(conditions.iter().map(|count| (count, next(&count.results))));
        for check in &self.checks.list {
            let verified = check.verify(
                next(&check.results),
                &self.labels[check.operand],
                thresholds,
            );
            verified.map_err(|reason| self.refuse(check.aggregate, reason))?;
        }
        for (slot, step) in self.program.numbered() {
            if self.labels[slot].record_axis().is_none() {
                continue;
            }
            let mut marks = Marks::inherited(step, &self.labels, &self.shapes, self.shapes[slot]);
            while let Some((count, results)) = counts.pop_if(|(count, _)| count.step == slot) {
                marks.add(
                    count,
                    results,
                    &self.labels[slot],
                    self.shapes[slot],
                    thresholds,
                );
            }
            self.labels[slot].marks = marks;
        }
        for &slot in &self.aggregates {
            let step = &self.program.steps[slot - self.program.inputs];
            // What guards itself is withheld instead, on its way out.
            if guards_itself(&step.op) && !self.is_used_here[slot] {
                continue;
            }
            for &input in &step.inputs {
                if let Some(column) = self.labels[input].marks.barring(&step.op).first() {
                    let (column, group) = (column.to_string(), thresholds.min_group);
                    return Err(self.refuse(slot, Reason::RareCondition { column, group }));
                }
            }
        }
        for check in self
            .checks
            .list
            .iter()
            .filter(|check| check.test == Test::Share)
        {
            self.is_screened[check.operand].store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// What leaves for `slot`, given the `block` of its [total](Self::total_for).
    fn release(
        &self,
        slot: Slot,
        mut block: Block,
        engine: &Engine,
        cancel: &Cancel,
    ) -> Result<Release, ComputeError> {
        let (datasets, computed) = describe(self.program, &self.labels, slot);
        let (step, op) = (self.program.step(slot), self.guarded(slot));
        if let Some((step, op)) = step.zip(op) {
            let (operand, pool) = (step.inputs[0], engine.pool());
            if let &Guarded::NoisySum { bound, cost, .. } = op {
                let noise = Noise::of_sum(
                    self.shapes[operand].rows,
                    self.shapes[slot].cells(),
                    bound.0,
                    Rho(cost),
                );
                block = noise.add_to(&block.to_dense(pool)?, engine, cancel)?.into();
            } else if self.level(slot) == Some(Level::Summaries) {
                block = withhold(op, block, &self.labels[operand].marks.barring(&step.op));
            }
        }
        let is_charged = |dataset: &&String| (self.gate.level_of)(dataset) != Some(Level::Rows);
        let charged = Vec::from_iter(datasets.iter().filter(is_charged).cloned());
        let charge = op
            .and_then(Guarded::cost)
            .filter(|_| !charged.is_empty())
            .map(|cost| (Rho(cost), charged));
        Ok(Release {
            block,
            datasets,
            computed,
            charge,
        })
    }
}

/// The datasets behind `slot`, and its last few operations as an expression.
fn describe(program: &Program, labels: &[Label], slot: Slot) -> (Vec<String>, String) {
    fn expression(program: &Program, labels: &[Label], slot: Slot, depth: usize) -> String {
        match program.step(slot) {
            Some(step) if depth > 0 => {
                let operands = step
                    .inputs
                    .iter()
                    .take(3)
                    .map(|&input| expression(program, labels, input, depth - 1));
                format!("{}({})", step.op, operands.collect::<Vec<_>>().join(", "))
            }
            Some(_) => "...".to_owned(),
            None => labels[slot].datasets().next().unwrap_or("sent").to_owned(),
        }
    }
    (
        labels[slot].datasets().map(str::to_owned).collect(),
        expression(program, labels, slot, 4),
    )
}
