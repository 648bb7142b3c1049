//! Decides which steps of a program run together. It sees shapes and never a value or a device.
//!
//! A step that can stream waits until a fold, an output or a step that needs it whole asks for it,
//! and then runs in one pass with everything else that reads as many rows. Tasks are handed out one
//! at a time, because only the result of one shows whether it is sparse, and sparse values do not
//! stream.

mod masked;

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use self::masked::Masked;
use crate::matrix::Shape;
use crate::ops::{Flow, Op, Pass, Program, Slot, Step};

/// Keeps a pass's working memory, and its shader, small.
const MAX_STEPS_IN_A_PASS: usize = 128;

/// Steps that run as one piece of work.
pub struct Task {
    pub kind: Kind,
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
    /// The inputs that nothing reads after this. Letting go of them first allows a kernel to write
    /// in place.
    pub last_reads: Vec<Slot>,
    /// The slots of the steps that it runs.
    steps: Vec<Slot>,
}

impl Task {
    /// Each step's slot, with its share of the work.
    pub fn costs(&self) -> Vec<(Slot, usize)> {
        let cost = |index: usize| match &self.kind {
            Kind::Pass(pass) => pass.step_cost(pass.program.inputs + index),
            Kind::Masked(program) if !program.steps[index].op.is_elementwise() => 10,
            _ => 1,
        };
        self.steps
            .iter()
            .enumerate()
            .map(|(index, &slot)| (slot, cost(index)))
            .collect()
    }
}

pub enum Kind {
    /// The step that gives the one output, on whole inputs.
    Whole,
    /// `t(X) %*% (X %*% v)` on a sparse X.
    SparseChain,
    Pass(Pass),
    /// A program that ends by multiplying with its first input, which may be sparse.
    Masked(Program),
}

/// Splits the steps that `outputs` need into tasks, and gives each to `run`, which tells whether
/// each of its outputs is dense. `is_dense` tells that of the program's inputs.
pub fn plan<E>(
    program: &Program,
    shapes: &[Shape],
    is_dense: &[bool],
    outputs: &[Slot],
    run: impl FnMut(Task) -> Result<Vec<bool>, E>,
) -> Result<(), E> {
    let (masked, mut program) = (
        masked::find(program, shapes, is_dense),
        Cow::Borrowed(program),
    );
    // Such a step reads what its expression reads, so the steps in between run only if others need them.
    for (slot, masked) in &masked {
        let program = program.to_mut();
        program.steps[slot - program.inputs]
            .inputs
            .clone_from(&masked.inputs);
    }
    plan_with(&program, shapes, is_dense, outputs, masked, run)
}

/// The same as [`plan`], but with every cell of each step computed.
pub fn plan_unmasked<E>(
    program: &Program,
    shapes: &[Shape],
    is_dense: &[bool],
    outputs: &[Slot],
    run: impl FnMut(Task) -> Result<Vec<bool>, E>,
) -> Result<(), E> {
    plan_with(
        program,
        shapes,
        is_dense,
        outputs,
        FxHashMap::default(),
        run,
    )
}

fn plan_with<E>(
    program: &Program,
    shapes: &[Shape],
    is_dense: &[bool],
    outputs: &[Slot],
    masked: FxHashMap<Slot, Masked>,
    run: impl FnMut(Task) -> Result<Vec<bool>, E>,
) -> Result<(), E> {
    let slots = shapes.len();
    let (mut readers, mut wanted_whole, mut flows) =
        (vec![0; slots], vec![false; slots], vec![Flow::Whole; slots]);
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
        let flow = match step.op {
            _ if masked.contains_key(&slot) => Flow::Whole,
            // A scan that nothing needs whole runs inside its readers' pass.
            Op::Scan(_) if !wanted_whole[slot] && shapes[slot].cells() > 0 => {
                Flow::Rowwise(shapes[slot].rows)
            }
            _ => step.op.flow(&operands, shapes[slot]),
        };
        for (position, &input) in step.inputs.iter().enumerate() {
            readers[input] += 1;
            wanted_whole[input] |= !flow
                .rows()
                .is_some_and(|rows| step.op.streams(position, shapes[input], rows));
        }
        wanted_whole[slot] |= matches!(flow, Flow::Fold(_));
        flows[slot] = flow;
        pending.push(slot);
    }
    pending.reverse();
    let is_dense = is_dense
        .iter()
        .copied()
        .map(Some)
        .chain(std::iter::repeat(None))
        .take(slots)
        .collect();

    let mut planner = Planner {
        program,
        shapes,
        flows,
        is_dense,
        readers,
        wanted_whole,
        pending,
        masked,
        run,
    };
    while !planner.pending.is_empty() {
        let streamable = planner.run_whole_steps()?;
        planner.run_shortest_pass(&streamable)?;
    }
    Ok(())
}

struct Planner<'a, R> {
    program: &'a Program,
    shapes: &'a [Shape],
    flows: Vec<Flow>,
    /// `None` until a slot is computed in full.
    is_dense: Vec<Option<bool>>,
    /// The reads of each slot that are still to come. The caller's counts as one.
    readers: Vec<usize>,
    /// The slots that must be computed in full rather than only streamed.
    wanted_whole: Vec<bool>,
    pending: Vec<Slot>,
    masked: FxHashMap<Slot, Masked>,
    run: R,
}

impl<'a, E, R: FnMut(Task) -> Result<Vec<bool>, E>> Planner<'a, R> {
    fn step(&self, slot: Slot) -> &'a Step {
        &self.program.steps[slot - self.program.inputs]
    }

    fn is_computed(&self, slot: Slot) -> bool {
        self.is_dense[slot].is_some()
    }

    /// Counts the reads of the step at `slot` as done.
    fn finish_reads(&mut self, slot: Slot) {
        self.step(slot)
            .inputs
            .iter()
            .for_each(|&input| self.readers[input] -= 1);
    }

    fn issue(
        &mut self,
        kind: Kind,
        steps: Vec<Slot>,
        inputs: Vec<Slot>,
        outputs: Vec<Slot>,
    ) -> Result<(), E> {
        let last_reads = inputs
            .iter()
            .copied()
            .filter(|&input| self.readers[input] == 0)
            .collect();
        let results = (self.run)(Task {
            kind,
            inputs,
            outputs: outputs.clone(),
            last_reads,
            steps,
        })?;
        outputs
            .into_iter()
            .zip(results)
            .for_each(|(slot, is_dense)| self.is_dense[slot] = Some(is_dense));
        Ok(())
    }

    /// Runs each step that is ready and belongs in no pass. Returns the steps that a pass could run
    /// now.
    fn run_whole_steps(&mut self) -> Result<Vec<Slot>, E> {
        let mut streamable = Vec::new();
        for slot in std::mem::take(&mut self.pending) {
            let step = self.step(slot);
            if self.is_computed(slot) {
                continue;
            }
            if let Some(back) = self.sparse_chain_from(slot) {
                self.finish_reads(slot);
                self.finish_reads(back);
                self.issue(
                    Kind::SparseChain,
                    vec![slot, back],
                    step.inputs.to_vec(),
                    vec![back],
                )?;
                continue;
            }
            let ready = step.inputs.iter().all(|&input| self.is_computed(input));
            let has_sparse_input = step
                .inputs
                .iter()
                .any(|&input| self.is_dense[input] == Some(false));
            let rows = self.flows[slot].rows().filter(|_| !has_sparse_input);
            // A slice of a stored value is a view, which costs less than streaming it.
            let is_better_whole = match step.op {
                Op::Slice(_) => true,
                Op::Scan(_) => self.wanted_whole[slot],
                _ => false,
            };
            if ready && (rows.is_none() || is_better_whole) {
                self.finish_reads(slot);
                let (kind, steps) = match self.masked.remove(&slot) {
                    Some(Masked { program, steps, .. }) => (Kind::Masked(program), steps),
                    None => (Kind::Whole, vec![slot]),
                };
                self.issue(kind, steps, step.inputs.to_vec(), vec![slot])?;
                continue;
            }
            self.pending.push(slot);
            let Some(rows) = rows else {
                step.inputs
                    .iter()
                    .for_each(|&input| self.wanted_whole[input] = true);
                continue;
            };
            let available = |(position, &input): (usize, &Slot)| {
                self.is_computed(input)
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

    /// The only reader of the step at `slot`, if the two are `t(X) %*% (X %*% v)` on a sparse X.
    fn sparse_chain_from(&self, slot: Slot) -> Option<Slot> {
        let step = self.step(slot);
        let (
            Op::MatMul {
                transpose_left: false,
                transpose_right: false,
            },
            &[x, v],
        ) = (&step.op, &step.inputs[..])
        else {
            return None;
        };
        if self.is_dense[x]?
            || !self.is_dense[v]?
            || self.readers[slot] > 1
            || self.shapes[v].cols != 1
        {
            return None;
        }
        let goes_back = |&(at, later): &(Slot, &Step)| {
            self.readers[at] > 0 && later.op == Op::CROSSPROD && later.inputs[..] == [x, slot]
        };
        self.program
            .numbered()
            .find(goes_back)
            .map(|(back, _)| back)
    }

    /// The pass over the fewest rows goes first, since its results may let more steps join a longer
    /// one.
    fn run_shortest_pass(&mut self, streamable: &[Slot]) -> Result<(), E> {
        let targets = streamable.iter().filter(|&&slot| self.wanted_whole[slot]);
        let Some(rows) = targets.filter_map(|&slot| self.flows[slot].rows()).min() else {
            return Ok(());
        };
        let mut needed = vec![false; self.shapes.len()];
        let mut members = Vec::new();
        for &slot in streamable
            .iter()
            .rev()
            .filter(|&&slot| self.flows[slot].rows() == Some(rows))
        {
            if self.wanted_whole[slot] || needed[slot] {
                self.step(slot)
                    .inputs
                    .iter()
                    .for_each(|&input| needed[input] = true);
                members.push(slot);
            }
        }
        members.reverse();
        let is_cut = members.len() > MAX_STEPS_IN_A_PASS;
        members.truncate(MAX_STEPS_IN_A_PASS);

        let (mut pass, slots) = self.pass_of(rows, &members);
        let inputs = slots[..pass.program.inputs].to_vec();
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
            self.finish_reads(slot);
            finished.push(slot);
        }
        let outputs = pass.outputs.iter().map(|&local| slots[local]).collect();
        self.issue(Kind::Pass(pass), members, inputs, outputs)?;
        finished.reverse();
        self.pending
            .retain(|slot| finished.binary_search(slot).is_err());
        Ok(())
    }

    /// `members` as a pass with no outputs yet, and the program's slot for each of its own.
    fn pass_of(&self, rows: usize, members: &[Slot]) -> (Pass, Vec<Slot>) {
        let operands = members
            .iter()
            .flat_map(|&slot| &self.step(slot).inputs)
            .copied();
        let mut slots: Vec<Slot> = operands.filter(|&input| self.is_computed(input)).collect();
        slots.sort_unstable();
        slots.dedup();
        let mut program = Program::new(slots.len());
        slots.extend(members);
        let local: FxHashMap<Slot, Slot> = slots
            .iter()
            .enumerate()
            .map(|(local, &slot)| (slot, local))
            .collect();
        for step in members.iter().map(|&slot| self.step(slot)) {
            program.push(
                step.op.clone(),
                step.inputs
                    .iter()
                    .map(|input| local[input])
                    .collect::<Vec<_>>(),
            );
        }
        let shapes = slots.iter().map(|&slot| self.shapes[slot]).collect();
        (
            Pass {
                rows,
                program,
                shapes,
                outputs: Vec::new(),
            },
            slots,
        )
    }
}

#[cfg(test)]
mod tests;
