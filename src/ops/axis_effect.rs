//! What each operation does to the positions along an axis of each input.
//!
//! The release policy follows from this. If an operation keeps the axis of records, its result is
//! records too. If it folds that axis, the result is an aggregate, which may leave after checks. If
//! it reorders the axis, nothing that is computed from the result may leave at `summaries`.

use super::{Op, ReleaseClass};
use crate::matrix::{Axis, Shape};

/// What becomes of the positions along one axis of an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AxisEffect {
    /// Each position, on its own, gives the same position along this axis of the result.
    Kept(Axis),
    /// The positions are summed up in a way that does not depend on their order.
    Folded,
    /// Anything else: positions are picked, reordered, repeated or mixed.
    Reordered,
}

impl Op {
    /// The effect on `axis` of the input at `position`, for inputs of these shapes.
    pub fn axis_effect(&self, inputs: &[Shape], position: usize, axis: Axis) -> AxisEffect {
        let kept_if = |kept| {
            if kept {
                AxisEffect::Kept(axis)
            } else {
                AxisEffect::Reordered
            }
        };
        let folded_if = |folded| {
            if folded {
                AxisEffect::Folded
            } else {
                AxisEffect::Reordered
            }
        };
        match self {
            _ if self.is_elementwise() => AxisEffect::Kept(axis),
            Self::Reduce(_, over) if over.folds(axis) => AxisEffect::Folded,
            Self::Reduce(..) => AxisEffect::Kept(axis),
            &Self::MatMul {
                transpose_left,
                transpose_right,
            } => {
                let (transposed, outer) =
                    [(transpose_left, Axis::Rows), (transpose_right, Axis::Cols)][position];
                if (axis == outer) != transposed {
                    AxisEffect::Kept(outer)
                } else {
                    AxisEffect::Folded
                }
            }
            Self::Gram(inner) => folded_if(axis == *inner),
            Self::Table(_) | Self::GroupReduce(..) | Self::QrFactor => {
                folded_if(axis == Axis::Rows)
            }
            Self::Transpose => AxisEffect::Kept(axis.other()),
            Self::Slice(rect) | Self::Assign(rect) => {
                kept_if(rect.span(axis).len() == inputs[0].len(axis))
            }
            Self::Bind(along) => kept_if(axis != *along),
            Self::Scan(_) | Self::Rolling(..) | Self::Reverse => kept_if(axis == Axis::Cols),
            Self::ScanBy(_) => kept_if(position != 1 && axis == Axis::Cols),
            Self::Rank => kept_if(position == 1),
            Self::TakeRows => kept_if((position == 0) == (axis == Axis::Cols)),
            Self::Filter { .. } => kept_if(position == 0 || axis == Axis::Rows),
            Self::Frame(op) => op.axis_effect(position, axis),
            Self::Guarded(op) => op.axis_effect(position, axis),
            Self::ArgExtreme { .. } => kept_if(axis == Axis::Rows),
            // The last input holds parameters.
            Self::Cox(..) | Self::GroupDeviations | Self::BinCounts | Self::ClippedSum => {
                folded_if(axis == Axis::Rows && position + 1 < inputs.len())
            }
            Self::Custom(signature) => {
                match (
                    axis == Axis::Rows && inputs[position].rows == inputs[0].rows,
                    signature.class,
                ) {
                    (true, ReleaseClass::PerRecord) => AxisEffect::Kept(axis),
                    (by_record, class) => folded_if(by_record && class == ReleaseClass::Sum),
                }
            }
            _ => AxisEffect::Reordered,
        }
    }
}
