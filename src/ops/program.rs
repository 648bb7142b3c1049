//! A list of operations as plain data: what the engine runs and the wire carries.

use serde::{Deserialize, Serialize};

use super::{Binary, ComputeError, Op};
use crate::matrix::Shape;

/// A value of a program: its inputs come first, and then each step's result.
pub type Slot = usize;

/// An operation on earlier values.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Step {
    /// What to compute.
    pub op: Op,
    /// What to compute it from.
    pub inputs: Vec<Slot>,
}

/// Steps in an order in which they can run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Program {
    /// The number of values that the program is given.
    pub inputs: usize,
    /// The steps.
    pub steps: Vec<Step>,
}

/// A program stopped.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct ProgramError {
    /// The value that could not be computed, where one is to blame.
    pub slot: Option<Slot>,
    /// Why.
    pub cause: ComputeError,
}

impl ProgramError {
    /// Blames `slot` for `cause`.
    pub fn at(slot: Slot, cause: impl Into<ComputeError>) -> Self {
        Self {
            slot: Some(slot),
            cause: cause.into(),
        }
    }
}

impl From<ComputeError> for ProgramError {
    fn from(cause: ComputeError) -> Self {
        Self { slot: None, cause }
    }
}

impl Program {
    /// A program that is given `inputs` values and has no steps yet.
    pub fn new(inputs: usize) -> Self {
        Self {
            inputs,
            steps: Vec::new(),
        }
    }

    /// Adds a step and returns the slot of its result.
    pub fn push(&mut self, op: Op, inputs: impl Into<Vec<Slot>>) -> Slot {
        self.steps.push(Step {
            op,
            inputs: inputs.into(),
        });
        self.slots() - 1
    }

    /// The number of values, inputs included.
    pub fn slots(&self) -> usize {
        self.inputs + self.steps.len()
    }

    /// The step that computes `slot`, unless that is an input.
    pub fn step(&self, slot: Slot) -> Option<&Step> {
        self.steps.get(slot.checked_sub(self.inputs)?)
    }

    /// Each step with the slot of its result.
    pub fn numbered(&self) -> impl DoubleEndedIterator<Item = (Slot, &Step)> {
        self.steps
            .iter()
            .enumerate()
            .map(|(index, step)| (self.inputs + index, step))
    }

    /// For each slot, whether computing it again inside its readers costs less than storing it:
    /// true of a few light maps over a large input, such as `X - colMeans(X)`, and of a product that
    /// [expands](Self::expands) a few columns.
    pub fn cheap_slots(&self, shapes: &[Shape]) -> Vec<bool> {
        const SMALLEST: usize = 1 << 15;
        const READ: usize = 2;
        const BUDGET: usize = 8;
        const MAX_DEPTH: usize = 64;
        let mut costs = vec![READ; self.inputs];
        for (slot, step) in self.numbered() {
            let cells = shapes[slot].cells();
            let large = step
                .inputs
                .iter()
                .filter(|&&input| shapes[input].cells() == cells);
            let own = match step.op {
                Op::Unary(member) => member.cost(),
                Op::Binary(member) => member.cost(),
                _ => 1,
            };
            let light = step.op.is_elementwise() && cells >= SMALLEST;
            let is_thin = || {
                step.inputs
                    .iter()
                    .all(|&input| shapes[input].rows.min(shapes[input].cols) <= MAX_DEPTH)
            };
            costs.push(if self.expands(slot, shapes) && is_thin() {
                READ
            } else if light {
                large.fold(own, |cost, &input| cost.saturating_add(costs[input]))
            } else {
                usize::MAX
            });
        }
        costs
            .iter()
            .enumerate()
            .map(|(slot, &cost)| slot >= self.inputs && cost <= BUDGET)
            .collect()
    }

    /// Whether `slot` is a large product of much smaller factors, as `U %*% t(V)` is in a low-rank
    /// model.
    pub fn expands(&self, slot: Slot, shapes: &[Shape]) -> bool {
        const SMALLEST: usize = 1 << 16;
        let cells = shapes[slot].cells();
        self.step(slot).is_some_and(|step| {
            let is_small = |&input: &Slot| shapes[input].cells() <= cells / 8;
            matches!(step.op, Op::MatMul { .. })
                && cells >= SMALLEST
                && step.inputs.iter().all(is_small)
        })
    }

    /// Whether `slot` is `t(X) %*% X` or a weighted form of it, so that one triangle is enough.
    pub fn is_symmetric(&self, slot: Slot, shapes: &[Shape]) -> bool {
        let weighs = |weighted: Slot, plain: Slot| {
            self.step(weighted)
                .is_some_and(|step| match (&step.op, step.inputs.as_slice()) {
                    (Op::Binary(Binary::Mul), &[a, b]) => {
                        (a == plain && shapes[b].cols == 1) || (b == plain && shapes[a].cols == 1)
                    }
                    _ => false,
                })
        };
        self.step(slot)
            .is_some_and(|step| match (&step.op, step.inputs.as_slice()) {
                (Op::Gram(_), _) => true,
                (&Op::CROSSPROD, &[left, right]) => weighs(left, right) || weighs(right, left),
                _ => false,
            })
    }

    /// The shape of every slot. This checks the whole program, so it is safe on one from a peer.
    pub fn shapes(
        &self,
        inputs: impl IntoIterator<Item = Shape>,
    ) -> Result<Vec<Shape>, ProgramError> {
        let mut shapes: Vec<Shape> = inputs.into_iter().collect();
        if shapes.len() != self.inputs {
            return Err(
                ComputeError::Domain("the program was given the wrong number of inputs").into(),
            );
        }
        for (slot, step) in self.numbered() {
            let operands: Option<Vec<Shape>> = step
                .inputs
                .iter()
                .map(|&input| shapes.get(input).copied())
                .collect();
            let ahead = || {
                ProgramError::at(
                    slot,
                    ComputeError::Domain("a step reads a value that comes after it"),
                )
            };
            let shape = step.op.shape(&operands.ok_or_else(ahead)?);
            shapes.push(shape.map_err(|cause| ProgramError::at(slot, cause))?);
        }
        Ok(shapes)
    }
}
