//! The checks on aggregates from frames.

use super::Reason;
use super::checks::{Checks, Operand, Test};
use crate::ops::{FrameOp, Op, Slot};

/// Adds the checks for the aggregate at `slot`, whose `operands` have passed rule 4.
///
/// Every aggregate from a frame tells of a column's levels, so each level must have a whole group
/// of records (rule 6).
pub(super) fn guard(checks: &mut Checks, slot: Slot, operands: &[Operand]) -> Result<(), Reason> {
    for operand in operands {
        let rarest = checks
            .program
            .push(Op::Frame(FrameOp::RarestLevel), [operand.slot]);
        checks.require(Test::Counts, rarest, operand.slot, slot);
    }
    Ok(())
}

/// The column of its input from which `op` makes column `col`, so that a refusal can name it.
pub(super) fn source_column(op: &FrameOp, col: usize) -> Option<usize> {
    match op {
        FrameOp::Select(cols) => cols.get(col).copied(),
        FrameOp::ToMatrix | FrameOp::ToFrame | FrameOp::Missing | FrameOp::Blank => Some(col),
        FrameOp::Encode(codings) => codings
            .iter()
            .flat_map(|coding| std::iter::repeat_n(coding.source, coding.width()))
            .nth(col),
        FrameOp::Decode(codings) => (!codings.iter().any(|coding| coding.one_hot)).then_some(col),
        FrameOp::LevelCount | FrameOp::RarestLevel | FrameOp::Levels(_) => None,
    }
}
