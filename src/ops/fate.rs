//! What each operation does to the positions along an axis of each input. Release classes follow from this:
//! records that are kept stay records, records that are folded make an exit, and position has touched the rest.

use super::{Op, ReleaseClass};
use crate::matrix::{Axis, Shape};

/// What becomes of the positions along one axis of an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// Each position, on its own, gives the same position along this axis of the result.
    Kept(Axis),
    /// The positions are summed up in a way that does not depend on their order.
    Folded,
    /// Anything else: positions are picked, reordered, repeated or mixed.
    Scrambled,
}

impl Op {
    /// The fate of `axis` of the input at `position`, for inputs of these shapes.
    pub fn fate(&self, inputs: &[Shape], position: usize, axis: Axis) -> Fate {
        let kept_if = |kept| if kept { Fate::Kept(axis) } else { Fate::Scrambled };
        let folded_if = |folded| if folded { Fate::Folded } else { Fate::Scrambled };
        match self {
            _ if self.is_elementwise() => Fate::Kept(axis),
            Self::Reduce(_, over) if over.folds(axis) => Fate::Folded,
            Self::Reduce(..) => Fate::Kept(axis),
            &Self::MatMul { transpose_left, transpose_right } => {
                let (transposed, outer) = [(transpose_left, Axis::Rows), (transpose_right, Axis::Cols)][position];
                if (axis == outer) != transposed { Fate::Kept(outer) } else { Fate::Folded }
            }
            Self::Gram(inner) => folded_if(axis == *inner),
            Self::Table(_) | Self::QrFactor => folded_if(axis == Axis::Rows),
            Self::Transpose => Fate::Kept(axis.other()),
            Self::Slice(rect) | Self::Assign(rect) => kept_if(rect.span(axis).len() == inputs[0].len(axis)),
            Self::Bind(along) => kept_if(axis != *along),
            Self::Scan(_) | Self::Reverse => kept_if(axis == Axis::Cols),
            Self::TakeRows => kept_if(position == 0 && axis == Axis::Cols),
            Self::Filter { .. } => kept_if(position == 0 || axis == Axis::Rows),
            Self::Frame(op) => op.fate(position, axis),
            Self::Guarded(op) => op.fate(position, axis),
            Self::ArgExtreme { .. } => kept_if(axis == Axis::Rows),
            // The last input holds parameters.
            Self::Cox(_) | Self::GroupDeviations | Self::BinCounts => folded_if(axis == Axis::Rows && position + 1 < inputs.len()),
            Self::Custom(signature) => {
                match (axis == Axis::Rows && inputs[position].rows == inputs[0].rows, signature.class) {
                    (true, ReleaseClass::PerRecord) => Fate::Kept(axis),
                    (by_record, class) => folded_if(by_record && class == ReleaseClass::Sum),
                }
            }
            _ => Fate::Scrambled,
        }
    }
}
