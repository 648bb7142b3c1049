//! Which operations can run a panel of rows at a time, and a group of them that runs as one.

use super::{Op, Over, Program, Slot};
use crate::matrix::{Axis, Shape};

/// How an operation can take part in a [`Pass`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Each of this many result rows needs only the same row of the streamed inputs.
    Rowwise(usize),
    /// The result is a merge of partial results over this many rows of the streamed inputs.
    Fold(usize),
    /// The operation needs its inputs whole.
    Whole,
}

impl Flow {
    /// The rows that a pass with this operation reads, if it can be in one.
    pub fn rows(self) -> Option<usize> {
        match self {
            Self::Rowwise(rows) | Self::Fold(rows) => Some(rows),
            Self::Whole => None,
        }
    }
}

/// A product whose small side has more cells than this no longer fits in cache beside a panel.
const MAX_SMALL_SIDE: usize = 1 << 17;

impl Op {
    /// How the operation runs on inputs and a result of these shapes.
    pub fn flow(&self, inputs: &[Shape], output: Shape) -> Flow {
        if output.cells() == 0 || inputs.iter().any(|x| x.cells() == 0) {
            return Flow::Whole;
        }
        let small = |side: Shape| side.cells() <= MAX_SMALL_SIDE || side.rows.min(side.cols) == 1;
        match self {
            _ if self.is_elementwise() => Flow::Rowwise(output.rows),
            Self::Bind(Axis::Cols) | Self::Reduce(_, Over::Cols) | Self::ArgExtreme { .. } => {
                Flow::Rowwise(output.rows)
            }
            Self::Slice(_) if output.rows == inputs[0].rows => Flow::Rowwise(output.rows),
            Self::MatMul {
                transpose_left: false,
                ..
            } if small(inputs[1]) => Flow::Rowwise(output.rows),
            Self::Reduce(..)
            | Self::NonModalCount { .. }
            | Self::GroupDeviations
            | Self::BinCounts
            | Self::ClippedSum => Flow::Fold(inputs[0].rows),
            &Self::CROSSPROD | Self::Gram(Axis::Rows) if small(output) => {
                Flow::Fold(inputs[0].rows)
            }
            _ => Flow::Whole,
        }
    }

    /// Whether, in a pass over `rows` rows, the input at `position` is read a panel at a time
    /// rather than whole.
    pub fn streams(&self, position: usize, input: Shape, rows: usize) -> bool {
        match self {
            Self::MatMul {
                transpose_left: false,
                ..
            }
            | Self::BinCounts => position == 0,
            Self::GroupDeviations => position < 2,
            Self::Scan(_) => false,
            _ => input.rows == rows,
        }
    }
}

/// Operations that a device runs in one pass down the rows.
///
/// Every step is [`Flow::Rowwise`] or [`Flow::Fold`] over `rows` rows, and no value is empty. An
/// input that a step does not [stream](Op::streams) is an input of the pass, and no step reads the
/// result of a fold. A step may also be a scan of an input of the pass.
#[derive(Clone, Debug)]
pub struct Pass {
    /// The number of rows that it reads.
    pub rows: usize,
    /// The steps.
    pub program: Program,
    /// The shape of every slot.
    pub shapes: Vec<Shape>,
    /// The slots to return: all folds, and the row-wise values that are needed afterwards.
    pub outputs: Vec<Slot>,
}

impl Pass {
    /// The pass that runs `op` alone, unless it needs its inputs whole.
    pub fn single(op: &Op, mut shapes: Vec<Shape>, output: Shape) -> Option<Self> {
        let rows = op.flow(&shapes, output).rows()?;
        let mut program = Program::new(shapes.len());
        let outputs = vec![program.push(op.clone(), Vec::from_iter(0..shapes.len()))];
        shapes.push(output);
        Some(Self {
            rows,
            program,
            shapes,
            outputs,
        })
    }

    /// The same work in two stages: the scans, on this pass's inputs, and then a pass that takes
    /// their results as further inputs.
    pub fn without_scans(&self) -> Option<(Vec<(&super::Step, Shape)>, Self)> {
        let is_scan = |step: &super::Step| matches!(step.op, Op::Scan(_));
        let scans = self.program.numbered().filter(|(_, step)| is_scan(step));
        let scans = Vec::from_iter(scans.map(|(slot, step)| (step, self.shapes[slot])));
        if scans.is_empty() {
            return None;
        }
        let inputs = self.program.inputs;
        let moved = |&slot: &Slot| {
            if slot < inputs {
                slot
            } else {
                slot + scans.len()
            }
        };
        let (mut program, mut scanned) = (Program::new(inputs + scans.len()), inputs..);
        for (slot, step) in self.program.numbered() {
            match is_scan(step) {
                true => program.push(
                    Op::Repeat(self.shapes[slot]),
                    Vec::from_iter(scanned.next()),
                ),
                false => program.push(
                    step.op.clone(),
                    Vec::from_iter(step.inputs.iter().map(moved)),
                ),
            };
        }
        let mut shapes = self.shapes.clone();
        shapes.splice(inputs..inputs, scans.iter().map(|&(_, shape)| shape));
        let outputs = self.outputs.iter().map(moved).collect();
        Some((
            scans,
            Self {
                rows: self.rows,
                program,
                shapes,
                outputs,
            },
        ))
    }

    /// The shapes of the inputs of the step that computes `slot`.
    pub fn operand_shapes(&self, slot: Slot) -> Vec<Shape> {
        let inputs = self.program.step(slot).map_or(&[][..], |step| &step.inputs);
        inputs.iter().map(|&input| self.shapes[input]).collect()
    }

    /// Whether `slot` is the result of a fold.
    pub fn is_fold(&self, slot: Slot) -> bool {
        let flow = |op: &Op| op.flow(&self.operand_shapes(slot), self.shapes[slot]);
        self.program
            .step(slot)
            .is_some_and(|step| matches!(flow(&step.op), Flow::Fold(_)))
    }

    /// [`Program::is_symmetric`] for a slot of this pass.
    pub fn is_symmetric(&self, slot: Slot) -> bool {
        self.program.is_symmetric(slot, &self.shapes)
    }

    /// Roughly the arithmetic of the step at `slot`, where an addition is 1.
    pub fn step_cost(&self, slot: Slot) -> usize {
        let cost = |step: &super::Step| step.op.cost(&self.operand_shapes(slot), self.shapes[slot]);
        self.program.step(slot).map_or(0, cost)
    }

    /// The same for all steps.
    pub fn cost(&self) -> usize {
        self.program
            .numbered()
            .map(|(slot, _)| self.step_cost(slot))
            .fold(0, usize::saturating_add)
    }
}
