//! Decides which steps run together.
//!
//! A step that can stream waits until a fold, an output or a step that needs it whole asks for it, and then runs in
//! one pass with everything else that sweeps as many rows. The plan is made as the program runs, because only then is
//! it known which values are sparse.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::device::Work;
use super::{Engine, Policy, Value};
use crate::matrix::Shape;
use crate::ops::{Cancel, ComputeError, Flow, Op, Pass, Program, ProgramError, Slot, Step};

/// Keeps a pass's working memory, and its shader, small.
const MOST_STEPS_IN_A_PASS: usize = 128;

struct Schedule<'a> {
    engine: &'a Engine,
    program: &'a Program,
    cancel: &'a Cancel,
    policy: &'a Policy<'a>,
    shapes: Vec<Shape>,
    flows: Vec<Flow>,
    values: Vec<Option<Value>>,
    /// The reads of each slot that are still to come. The caller's counts as one.
    readers: Vec<usize>,
    /// The slots that must be computed in full rather than only streamed.
    wanted_whole: Vec<bool>,
    pending: Vec<Slot>,
}

pub fn run(
    engine: &Engine,
    program: &Program,
    inputs: Vec<Value>,
    outputs: &[Slot],
    cancel: &Cancel,
    policy: &Policy,
) -> Result<Vec<Value>, ProgramError> {
    let shapes = program.shapes(inputs.iter().map(Value::shape))?;
    let slots = shapes.len();
    if outputs.iter().any(|&slot| slot >= slots) {
        return Err(ComputeError::Domain("an output is not a value of the program").into());
    }
    let (mut readers, mut wanted_whole, mut flows) = (vec![0; slots], vec![false; slots], vec![Flow::Whole; slots]);
    for &slot in outputs {
        readers[slot] += 1;
        wanted_whole[slot] = true;
    }
    let mut pending = Vec::new();
    for (slot, step) in program.numbered().rev() {
        if readers[slot] == 0 {
            continue;
        }
        let operands: Vec<Shape> = step.inputs.iter().map(|&input| shapes[input]).collect();
        let flow = step.op.flow(&operands, shapes[slot]);
        for (position, &input) in step.inputs.iter().enumerate() {
            readers[input] += 1;
            wanted_whole[input] |= !flow.rows().is_some_and(|rows| step.op.streams(position, shapes[input], rows));
        }
        wanted_whole[slot] |= matches!(flow, Flow::Fold(_));
        flows[slot] = flow;
        pending.push(slot);
    }
    pending.reverse();
    let values = inputs.into_iter().map(Some).chain(std::iter::repeat(None)).take(slots).collect();

    let mut schedule = Schedule { engine, program, cancel, policy, shapes, flows, values, readers, wanted_whole, pending };
    while !schedule.pending.is_empty() {
        cancel.check()?;
        let streamable = schedule.run_whole_steps()?;
        schedule.run_shortest_pass(&streamable)?;
    }
    let outputs: Vec<Value> = outputs.iter().map(|&slot| schedule.read(slot)).collect();
    engine.devices.finish(&outputs, cancel)?;
    Ok(outputs)
}

impl<'a> Schedule<'a> {
    fn step(&self, slot: Slot) -> &'a Step {
        &self.program.steps[slot - self.program.inputs]
    }

    /// Counts one read of `slot`. The last read takes the value, which frees it or lets a kernel write in place.
    fn read(&mut self, slot: Slot) -> Value {
        self.readers[slot] -= 1;
        let value = if self.readers[slot] == 0 { self.values[slot].take() } else { self.values[slot].clone() };
        value.expect("a value is read only after it is computed")
    }

    /// Runs each step that is ready and belongs in no pass. Returns the steps that a pass could run now.
    fn run_whole_steps(&mut self) -> Result<Vec<Slot>, ProgramError> {
        let mut streamable = Vec::new();
        for slot in std::mem::take(&mut self.pending) {
            if self.values[slot].is_some()
                || self.run_sparse_chain(slot).map_err(|cause| ProgramError::at(slot, cause))?
            {
                continue;
            }
            let step = self.step(slot);
            let mut known = step.inputs.iter().filter_map(|&input| self.values[input].as_ref());
            let ready = known.clone().count() == step.inputs.len();
            let rows = self.flows[slot].rows().filter(|_| known.all(Value::is_dense));
            // A slice of a stored value is a view, which costs less than streaming it.
            if ready && (rows.is_none() || matches!(step.op, Op::Slice(_))) {
                self.values[slot] = Some(self.run_whole(slot).map_err(|cause| ProgramError::at(slot, cause))?);
                continue;
            }
            self.pending.push(slot);
            let Some(rows) = rows else {
                step.inputs.iter().for_each(|&input| self.wanted_whole[input] = true);
                continue;
            };
            let available = |(position, &input): (usize, &Slot)| {
                self.values[input].is_some()
                    || (self.flows[input] == Flow::Rowwise(rows)
                        && step.op.streams(position, self.shapes[input], rows)
                        && streamable.binary_search(&input).is_ok())
            };
            if step.inputs.iter().enumerate().all(available) {
                streamable.push(slot);
            }
        }
        Ok(streamable)
    }

    /// Runs the step at `slot` together with its only reader, if they are `t(X) %*% (X %*% v)` on a sparse X.
    fn run_sparse_chain(&mut self, slot: Slot) -> Result<bool, ComputeError> {
        let step = self.step(slot);
        let (Op::MatMul { transpose_left: false, transpose_right: false }, &[x, v]) = (&step.op, &step.inputs[..])
        else {
            return Ok(false);
        };
        let is_dense = |input: Slot| self.values[input].as_ref().map(Value::is_dense);
        if (is_dense(x), is_dense(v)) != (Some(false), Some(true)) || self.readers[slot] > 1 || self.shapes[v].cols != 1 {
            return Ok(false);
        }
        let goes_back = |&(at, later): &(Slot, &Step)| {
            self.readers[at] > 0 && later.op == Op::CROSSPROD && later.inputs[..] == [x, slot]
        };
        let Some((back, _)) = self.program.numbered().find(goes_back) else { return Ok(false) };
        // The second product's read of X is done with too.
        drop(self.read(x));
        let inputs = vec![self.read(x), self.read(v)];
        self.values[back] = self.engine.devices.run(&Work::SparseChain(self.shapes[back]), inputs, self.cancel)?.pop();
        Ok(true)
    }

    fn run_whole(&mut self, slot: Slot) -> Result<Value, ComputeError> {
        self.cancel.check()?;
        let (step, shape) = (self.step(slot), self.shapes[slot]);
        let inputs: Vec<Value> = step.inputs.iter().map(|&input| self.read(input)).collect();
        let is_dense = |input: &Value| input.is_dense() && input.shape().cells() > 0;
        let work = match &step.op {
            &Op::Guarded(op) => return (self.policy)(slot, op, inputs),
            Op::Custom(signature) => {
                let offered = self.engine.operations.iter().find(|op| op.signature() == &**signature);
                let absent = || ComputeError::Custom { name: signature.name.clone(), problem: "is not offered here".to_owned() };
                Work::Custom(Cow::Borrowed(offered.ok_or_else(absent)?), shape)
            }
            &Op::CROSSPROD if self.program.is_symmetric(slot, &self.shapes) && inputs.iter().all(is_dense) => {
                Work::SymmetricCrossprod(shape)
            }
            op => Work::Whole(Cow::Borrowed(op), shape),
        };
        Ok(self.engine.devices.run(&work, inputs, self.cancel)?.remove(0))
    }

    /// The pass over the fewest rows goes first, since its results may let more steps join a longer one.
    fn run_shortest_pass(&mut self, streamable: &[Slot]) -> Result<(), ProgramError> {
        let targets = streamable.iter().filter(|&&slot| self.wanted_whole[slot]);
        let Some(rows) = targets.filter_map(|&slot| self.flows[slot].rows()).min() else { return Ok(()) };
        let mut needed = vec![false; self.shapes.len()];
        let mut members = Vec::new();
        for &slot in streamable.iter().rev().filter(|&&slot| self.flows[slot].rows() == Some(rows)) {
            if self.wanted_whole[slot] || needed[slot] {
                self.step(slot).inputs.iter().for_each(|&input| needed[input] = true);
                members.push(slot);
            }
        }
        members.reverse();
        let is_cut = members.len() > MOST_STEPS_IN_A_PASS;
        members.truncate(MOST_STEPS_IN_A_PASS);

        let (mut pass, slots) = self.pass_of(rows, &members);
        let inputs = slots[..pass.program.inputs].iter().filter_map(|&slot| self.values[slot].clone()).collect();
        let cheap = pass.program.cheap_slots(&pass.shapes);
        let mut finished = Vec::new();
        for (local, &slot) in slots.iter().enumerate().skip(pass.program.inputs).rev() {
            let read_later = self.readers[slot] > 0;
            if read_later && cheap[local] && !self.wanted_whole[slot] && !is_cut {
                continue;
            }
            if read_later {
                pass.outputs.push(local);
            }
            self.step(slot).inputs.iter().for_each(|&input| self.readers[input] -= 1);
            finished.push(slot);
        }
        let results = self.engine.devices.run(&Work::Pass(Cow::Borrowed(&pass)), inputs, self.cancel);
        let results = results.map_err(|cause| ProgramError::at(slots[pass.outputs[0]], cause))?;
        for (&local, value) in pass.outputs.iter().zip(results) {
            self.values[slots[local]] = Some(value);
        }
        for &slot in slots.iter().filter(|&&slot| self.readers[slot] == 0) {
            self.values[slot] = None;
        }
        finished.reverse();
        self.pending.retain(|slot| finished.binary_search(slot).is_err());
        Ok(())
    }

    /// `members` as a pass with no outputs yet, and the program's slot for each of its own.
    fn pass_of(&self, rows: usize, members: &[Slot]) -> (Pass, Vec<Slot>) {
        let operands = members.iter().flat_map(|&slot| &self.step(slot).inputs).copied();
        let mut slots: Vec<Slot> = operands.filter(|&input| self.values[input].is_some()).collect();
        slots.sort_unstable();
        slots.dedup();
        let mut program = Program::new(slots.len());
        slots.extend(members);
        let local: FxHashMap<Slot, Slot> = slots.iter().enumerate().map(|(local, &slot)| (slot, local)).collect();
        for step in members.iter().map(|&slot| self.step(slot)) {
            program.push(step.op.clone(), step.inputs.iter().map(|input| local[input]).collect::<Vec<_>>());
        }
        let shapes = slots.iter().map(|&slot| self.shapes[slot]).collect();
        (Pass { rows, program, shapes, outputs: Vec::new() }, slots)
    }
}
