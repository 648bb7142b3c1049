//! The checks on exits from frames.

use super::Reason;
use super::checks::{Checks, Operand};
use crate::ops::{FrameOp, Slot};

/// Adds the checks for `op` at `slot`, whose `operands` have passed rule 4.
pub(super) fn guard(_checks: &mut Checks, op: FrameOp, _slot: Slot, _operands: &[Operand]) -> Result<(), Reason> {
    match op {}
}

/// The column of its first input from which `op` makes column `col`, so that a refusal can name it.
pub(super) fn source_column(op: &FrameOp, _col: usize) -> Option<usize> {
    match *op {}
}
