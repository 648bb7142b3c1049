//! Runs the tasks that [`fusion`] plans, and holds the values between them.

use std::borrow::Cow;

use super::device::Work;
use super::fusion::{self, Kind, Task};
use super::stopwatch::{Stopwatch, timed};
use super::{Engine, Policy, Value, stream};
use crate::matrix::{Block, Shape};
use crate::ops::{Cancel, ComputeError, Op, Program, ProgramError, Slot};

struct Schedule<'a> {
    engine: &'a Engine,
    program: &'a Program,
    shapes: &'a [Shape],
    cancel: &'a Cancel,
    policy: &'a Policy<'a>,
    values: Vec<Option<Value>>,
}

pub fn run(
    engine: &Engine,
    program: &Program,
    inputs: Vec<Value>,
    outputs: &[Slot],
    cancel: &Cancel,
    policy: &Policy,
    stopwatch: Option<&Stopwatch>,
) -> Result<Vec<Value>, ProgramError> {
    let shapes = program.shapes(inputs.iter().map(Value::shape))?;
    if outputs.iter().any(|&slot| slot >= shapes.len()) {
        return Err(ComputeError::Domain("an output is not a value of the program").into());
    }
    let inputs = stored(engine, policy, inputs)?;
    if inputs.iter().any(|input| input.stream().is_some()) {
        let runner = stream::Runner {
            engine,
            policy,
            cancel,
        };
        return stream::run(runner, program, inputs, outputs, &shapes, stopwatch);
    }
    let (mut schedule, is_dense) =
        Schedule::start(engine, (program, &shapes), inputs, cancel, policy);
    fusion::plan(program, &shapes, &is_dense, outputs, |task| {
        cancel.check()?;
        timed(
            stopwatch,
            &engine.devices,
            || task.costs(),
            || schedule.run(&task),
        )
        .map_err(|cause| ProgramError::at(task.outputs[0], cause))
    })?;
    let outputs = schedule.read(outputs);
    drop(schedule);
    engine.devices.finish(&outputs, cancel)?;
    Ok(outputs)
}

/// `values` in a form that `policy` allows.
fn stored(
    engine: &Engine,
    policy: &Policy,
    mut values: Vec<Value>,
) -> Result<Vec<Value>, ComputeError> {
    for value in values.iter_mut().filter(|_| policy.is_dense) {
        if let Some(Block::Sparse(sparse)) = value.on_host() {
            *value = sparse.to_dense(engine.pool())?.into();
        }
    }
    Ok(values)
}

impl<'a> Schedule<'a> {
    /// Also tells which of the `inputs` are dense.
    fn start(
        engine: &'a Engine,
        (program, shapes): (&'a Program, &'a [Shape]),
        inputs: Vec<Value>,
        cancel: &'a Cancel,
        policy: &'a Policy<'a>,
    ) -> (Self, Vec<bool>) {
        let is_dense = inputs.iter().map(Value::is_dense).collect();
        let mut values = Vec::from_iter(inputs.into_iter().map(Some));
        values.resize(shapes.len(), None);
        (
            Self {
                engine,
                program,
                shapes,
                cancel,
                policy,
                values,
            },
            is_dense,
        )
    }

    /// The last value of a [masked](Kind::Masked) program.
    fn masked(&self, program: &Program, inputs: Vec<Value>) -> Result<Vec<Value>, ComputeError> {
        if let Some(result) = self
            .engine
            .devices
            .run_masked(program, &inputs, self.cancel)?
        {
            return Ok(vec![result]);
        }
        let shapes = program
            .shapes(inputs.iter().map(Value::shape))
            .map_err(|error| error.cause)?;
        let (mut schedule, is_dense) = Schedule::start(
            self.engine,
            (program, &shapes),
            inputs,
            self.cancel,
            self.policy,
        );
        let last = [program.slots() - 1];
        fusion::plan_unmasked(program, &shapes, &is_dense, &last, |task| {
            schedule.run(&task)
        })?;
        Ok(schedule.read(&last))
    }

    fn read(&self, slots: &[Slot]) -> Vec<Value> {
        let value = |&slot: &Slot| {
            self.values[slot]
                .clone()
                .expect("a value is read only after it is computed")
        };
        slots.iter().map(value).collect()
    }

    /// Runs `task`, stores its outputs, and tells whether each is dense.
    fn run(&mut self, task: &Task) -> Result<Vec<bool>, ComputeError> {
        let inputs = self.read(&task.inputs);
        task.last_reads
            .iter()
            .for_each(|&slot| self.values[slot] = None);
        let results = self.compute(&task.kind, task.outputs[0], inputs)?;
        let results = stored(self.engine, self.policy, results)?;
        let is_dense = results.iter().map(Value::is_dense).collect();
        task.outputs
            .iter()
            .zip(results)
            .for_each(|(&slot, value)| self.values[slot] = Some(value));
        Ok(is_dense)
    }

    /// `slot` is the first output.
    fn compute(
        &self,
        kind: &Kind,
        slot: Slot,
        inputs: Vec<Value>,
    ) -> Result<Vec<Value>, ComputeError> {
        let (op, shape) = (
            &self.program.steps[slot - self.program.inputs].op,
            self.shapes[slot],
        );
        let is_dense = |input: &Value| input.is_dense() && input.shape().cells() > 0;
        let work = match (kind, op) {
            (Kind::Pass(pass), _) => Work::Pass(Cow::Borrowed(pass)),
            (Kind::Masked(program), _) => return self.masked(program, inputs),
            (Kind::SparseChain, _) => Work::SparseChain(shape),
            (Kind::Whole, Op::Guarded(op)) => {
                return Ok(vec![(self.policy.compute)(slot, op, inputs)?]);
            }
            (Kind::Whole, Op::Custom(signature)) => {
                let offered = self
                    .engine
                    .operations
                    .iter()
                    .find(|op| op.signature() == &**signature);
                let absent = || ComputeError::Custom {
                    name: signature.name.clone(),
                    problem: "is not offered here".to_owned(),
                };
                Work::Custom(Cow::Borrowed(offered.ok_or_else(absent)?), shape)
            }
            (Kind::Whole, &Op::CROSSPROD)
                if self.program.is_symmetric(slot, self.shapes) && inputs.iter().all(is_dense) =>
            {
                Work::SymmetricCrossprod(shape)
            }
            (Kind::Whole, op) => Work::Whole(Cow::Borrowed(op), shape),
        };
        self.engine
            .devices
            .run(&work, inputs, self.policy.needs_float64, self.cancel)
    }
}
