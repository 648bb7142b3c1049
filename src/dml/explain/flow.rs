//! Follows control flow without knowing which way it goes.
//!
//! The variables after a branch or loop are the join of their values on every path. A loop's body
//! is planned again until that join stops changing. It does, because a variable's candidates only
//! grow and are bounded.

use super::candidates::{join, unforeseen, unknown};
use crate::dml::error::{Error, ErrorKind, Result};
use crate::dml::interpreter::{Counter, Frame, Interpreter};
use crate::dml::syntax::ast::{Block, Expr, Header, Loop};
use crate::dml::value::Value;
use crate::policy::Rho;

/// The variables of the function being planned.
type State = Vec<Option<Value>>;

/// The paths that reach one point.
#[derive(Default)]
struct Paths {
    joined: Option<State>,
    /// Why a path that did not get here ended.
    failure: Option<Error>,
}

impl Paths {
    /// Gives whether `state` holds anything new.
    fn add(&mut self, state: State) -> bool {
        let Some(joined) = &mut self.joined else {
            self.joined = Some(state);
            return true;
        };
        let mut changed = false;
        for (known, other) in joined.iter_mut().zip(state) {
            changed |= match (known.as_mut(), other) {
                (_, None) => false,
                (Some(known), Some(other)) => join(known, other),
                (None, other) => std::mem::replace(known, other).is_none(),
            };
        }
        changed
    }
}

impl Interpreter<'_> {
    pub fn plan_branches(
        &mut self,
        frame: &Frame,
        branches: &[(Expr, Block)],
        otherwise: &Block,
    ) -> Result<()> {
        let mut ends = Paths::default();
        let mut taken = otherwise;
        let mut is_certain = true;
        for (condition, block) in branches {
            match self.decide(frame, condition)? {
                Some(true) => {
                    taken = block;
                    break;
                }
                Some(false) => {}
                None => {
                    is_certain = false;
                    let before = self.state(frame);
                    self.perhaps(frame, block, &mut ends)?;
                    self.restore(frame, before);
                }
            }
        }
        if is_certain {
            return self.block(frame, taken);
        }
        self.perhaps(frame, taken, &mut ends)?;
        self.meet(frame, ends)
    }

    pub fn plan_loop(&mut self, frame: &Frame, repeated: &Loop) -> Result<()> {
        self.planner().loops += 1;
        let outcome = self.fixed_point(frame, repeated);
        self.planner().loops -= 1;
        self.release(frame, &repeated.drops);
        outcome
    }

    fn fixed_point(&mut self, frame: &Frame, Loop { header, body, .. }: &Loop) -> Result<()> {
        let (laps, counter) = match header {
            Header::While(_) => (None, unknown()),
            Header::For(_, bounds) => self.foresee_counter(frame, bounds)?,
        };
        let (mut heads, mut exits) = (Paths::default(), Paths::default());
        let mut is_first = true;
        let (spent_before, mut most_a_lap) =
            (std::mem::take(&mut self.planner().spends), Rho::default());
        loop {
            let enters = match header {
                Header::While(condition) => self.decide(frame, condition)?,
                Header::For(..) if is_first => laps.map(|laps| laps > 0),
                Header::For(..) => (laps == Some(1)).then_some(false),
            };
            if enters != Some(true) {
                exits.add(self.state(frame));
            }
            if enters == Some(false) {
                break;
            }
            if let Header::For(variable, _) = header {
                self.store(frame, variable, counter.clone())?;
            }
            let mut ends = Paths::default();
            if is_first && enters == Some(true) {
                self.block(frame, body)?;
                ends.add(self.state(frame));
            } else {
                self.perhaps(frame, body, &mut ends)?;
            }
            most_a_lap = most_a_lap.max(std::mem::take(&mut self.planner().spends));
            exits.failure = exits.failure.or(ends.failure);
            if !ends.joined.is_some_and(|state| heads.add(state)) {
                break;
            }
            self.restore(frame, heads.joined.clone().unwrap_or_default());
            is_first = false;
        }
        let planner = self.planner();
        planner.spends =
            planner.spends + spent_before + Rho(most_a_lap.0.saturating_mul(laps.unwrap_or(1)));
        planner.may_spend_more |= laps.is_none() && most_a_lap > Rho::default();
        // A loop that has no exit is left where its body ends, so that what follows is still
        // planned.
        exits.joined = exits.joined.or(heads.joined);
        self.meet(frame, exits)
    }

    /// How often a `for` loop runs, if that is known, and its first and last values.
    fn foresee_counter(&mut self, frame: &Frame, bounds: &[Expr]) -> Result<(Option<u64>, Value)> {
        let values = self.evaluate_all(frame, bounds)?;
        if values.iter().any(|value| matches!(value, Value::OneOf(_))) {
            let first = self.operate(bounds[0].span, values, &|_, values| {
                Ok(Value::Int(values[0].int()?))
            })?;
            return Ok((None, unforeseen(first)));
        }
        let counter = Counter::new(&values).map_err(|error| error.at(bounds[0].span))?;
        let mut either = counter.at(0);
        join(&mut either, counter.at(counter.laps.saturating_sub(1)));
        Ok((
            Some(counter.laps),
            if counter.laps > 2 {
                unforeseen(either)
            } else {
                either
            },
        ))
    }

    /// A condition's value, if it is known before the run.
    fn decide(&mut self, frame: &Frame, condition: &Expr) -> Result<Option<bool>> {
        self.planner().spend()?;
        match self.evaluate(frame, condition)? {
            Value::OneOf(_) => Ok(None),
            known => known
                .flag()
                .map(Some)
                .map_err(|error| error.at(condition.span)),
        }
    }

    /// Plans a block that may not run. If it fails, the plan says so and goes on along the other
    /// paths.
    fn perhaps(&mut self, frame: &Frame, block: &Block, ends: &mut Paths) -> Result<()> {
        self.planner().doubts += 1;
        let outcome = self
            .planner()
            .spend()
            .and_then(|()| self.block(frame, block));
        self.planner().doubts -= 1;
        match outcome {
            Ok(()) => drop(ends.add(self.state(frame))),
            Err(error)
                if matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::Limit { .. }) =>
            {
                return Err(error);
            }
            Err(error) => {
                let outermost_call = self.calls.first().copied();
                self.planner().may_fail(&error, outermost_call);
                ends.failure = Some(error);
            }
        }
        Ok(())
    }

    /// Goes on from where the paths meet, if any gets there.
    fn meet(&mut self, frame: &Frame, paths: Paths) -> Result<()> {
        match paths.joined {
            Some(state) => {
                self.restore(frame, state);
                Ok(())
            }
            None => paths.failure.map_or(Ok(()), Err),
        }
    }

    fn state(&self, frame: &Frame) -> State {
        self.slots[frame.base..].to_vec()
    }

    fn restore(&mut self, frame: &Frame, state: State) {
        self.slots.truncate(frame.base);
        self.slots.extend(state);
    }
}
