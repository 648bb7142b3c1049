//! Runs statements.

use super::{Frame, Interpreter, index};
use crate::dml::error::{Error, Result};
use crate::dml::syntax::ast::{Block, Expr, Header, Loop, Statement, Target};
use crate::dml::value::Value;

/// Reading the clock takes as long as a statement on scalars, so a profile looks at one statement in
/// so many. It is a prime, so that each statement of a loop has its turn.
const SAMPLING_PERIOD: u64 = 101;

impl Interpreter<'_> {
    pub fn block(&mut self, frame: &Frame, block: &Block) -> Result<()> {
        self.check_cancelled()?;
        self.release(frame, &block.drops);
        block
            .statements
            .iter()
            .try_for_each(|statement| self.statement(frame, statement))
    }

    fn statement(&mut self, frame: &Frame, statement: &Statement) -> Result<()> {
        self.check_cancelled()?;
        let is_planning = self.planner.is_some();
        match statement {
            Statement::Assign(target, value) => {
                self.statements_run += 1;
                if self.statements_run.is_multiple_of(SAMPLING_PERIOD)
                    && self.session.profiler().is_on()
                {
                    self.enter(value.span);
                }
                let value = self.evaluate(frame, value)?;
                self.store(frame, target, value)
            }
            Statement::Call(targets, call) => {
                let results = self.call(frame, call)?;
                targets
                    .iter()
                    .zip(results)
                    .try_for_each(|(target, value)| self.store(frame, target, value))
            }
            Statement::If(branches, otherwise) if is_planning => {
                self.plan_branches(frame, branches, otherwise)
            }
            Statement::If(branches, otherwise) => {
                for (condition, block) in branches {
                    if self.holds(frame, condition)? {
                        return self.block(frame, block);
                    }
                }
                self.block(frame, otherwise)
            }
            Statement::Loop(repeated) if is_planning => self.plan_loop(frame, repeated),
            Statement::Loop(repeated) => self.repeat(frame, repeated),
            Statement::Barrier(_) if is_planning => Ok(()),
            Statement::Barrier(span) => self.barrier().map_err(|error| self.place(error).at(*span)),
        }
    }

    fn holds(&mut self, frame: &Frame, condition: &Expr) -> Result<bool> {
        self.evaluate(frame, condition)?
            .flag()
            .map_err(|error| self.place(error).at(condition.span))
    }

    fn repeat(
        &mut self,
        frame: &Frame,
        Loop {
            header,
            body,
            drops,
        }: &Loop,
    ) -> Result<()> {
        match header {
            Header::While(condition) => {
                while self.holds(frame, condition)? {
                    self.block(frame, body)?;
                }
            }
            Header::For(variable, bounds) => {
                let values = self.evaluate_all(frame, bounds)?;
                let span = bounds[0].span.to(bounds[bounds.len() - 1].span);
                let counter = Counter::new(&values).map_err(|error| self.place(error).at(span))?;
                for lap in 0..counter.laps {
                    self.store(frame, variable, counter.at(lap))?;
                    self.block(frame, body)?;
                }
            }
        }
        self.release(frame, drops);
        Ok(())
    }

    pub fn store(&mut self, frame: &Frame, target: &Target, mut value: Value) -> Result<()> {
        if let Some(index) = &target.index {
            let mut operands = self.evaluate_all(frame, &index.bounds)?;
            // Taken out of its slot, the old matrix has no other handle and can change in place.
            operands.extend([value, self.variable(frame, target.slot, true, target.span)?]);
            value = self.operate(target.span, operands, &|interpreter, mut operands| {
                let (Some(old), Some(new)) = (operands.pop(), operands.pop()) else {
                    unreachable!("both were added")
                };
                index::assign(
                    interpreter.session,
                    old,
                    operands.split_at(index.row_bounds),
                    new,
                )
            })?;
        }
        self.slots[frame.base + target.slot] = target.live.then_some(value);
        Ok(())
    }
}

/// The values that a `for` loop's variable takes.
pub struct Counter {
    pub laps: u64,
    progression: Progression,
}

enum Progression {
    Whole { first: i64, step: i64 },
    Fractional { first: f64, step: f64 },
}

impl Counter {
    /// From the first value, the last and perhaps the step. As in SystemDS, a whole step makes the
    /// bounds whole.
    pub fn new(bounds: &[Value]) -> Result<Self> {
        let step = bounds.get(2).map(Value::double).transpose()?;
        if let Some(step) = step.filter(|step| step.fract() != 0.0) {
            let first = bounds[0].double()?;
            let laps =
                ((bounds[1].double()? - first) / step * (1.0 + 4.0 * f64::EPSILON)).floor() + 1.0;
            if laps.is_nan() {
                return Err(Error::invalid(
                    "a loop's bounds and step must be numbers, not NaN",
                ));
            }
            return Ok(Self {
                laps: laps as u64,
                progression: Progression::Fractional { first, step },
            });
        }
        let (first, last) = (bounds[0].int()?, bounds[1].int()?);
        let step = step.map_or(if first <= last { 1 } else { -1 }, |step| step as i64);
        if step == 0 {
            return Err(Error::invalid("a loop's step cannot be 0"));
        }
        let distance = (i128::from(last) - i128::from(first)) * i128::from(step.signum());
        let laps = distance.div_euclid(step.unsigned_abs().into()) + 1;
        Ok(Self {
            laps: laps.clamp(0, u64::MAX.into()) as u64,
            progression: Progression::Whole { first, step },
        })
    }

    pub fn at(&self, lap: u64) -> Value {
        match self.progression {
            Progression::Whole { first, step } => {
                Value::Int(first.wrapping_add(step.wrapping_mul(lap as i64)))
            }
            Progression::Fractional { first, step } => Value::Double(first + step * lap as f64),
        }
    }
}
