//! What analysts and the release policy know of an operation that a host has registered.

use serde::{Deserialize, Serialize};

use crate::matrix::Shape;

/// The name, shape rule and release class of a host's operation.
///
/// The first input is a site's records, one a row. Any other input with as many rows is split as
/// the first is, and the rest reach each site whole.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Signature {
    /// The name that analysts call it by.
    pub name: String,
    /// The number of inputs.
    pub inputs: usize,
    /// The rows of a site's result.
    pub rows: Extent,
    /// The columns of a site's result.
    pub cols: Extent,
    /// What the result reveals.
    pub class: ReleaseClass,
}

/// One side of a result's shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Extent {
    /// Always this many.
    Fixed(usize),
    /// As many as the input at this position has rows.
    RowsOf(usize),
    /// As many as the input at this position has columns.
    ColsOf(usize),
}

/// What the result of a host's operation reveals. The policy takes the host's word for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ReleaseClass {
    /// Each row comes from one record alone. The result stays at the site, and may feed sums.
    PerRecord,
    /// The result depends on the order of records, or singles one out. It leaves only at `rows`.
    Positional,
    /// The result is a sum over records. The sites' results pass the checks on any aggregate, and
    /// are added.
    Sum,
}

impl Signature {
    /// The shape of the result, unless the inputs do not fit.
    pub fn shape(&self, inputs: &[Shape]) -> Option<Shape> {
        let len = |extent| match extent {
            Extent::Fixed(len) => Some(len),
            Extent::RowsOf(position) => inputs.get(position).map(|input| input.rows),
            Extent::ColsOf(position) => inputs.get(position).map(|input| input.cols),
        };
        let shape = Shape::new(len(self.rows)?, len(self.cols)?);
        let row_for_row = self.class == ReleaseClass::Sum || shape.rows == inputs.first()?.rows;
        (inputs.len() == self.inputs && row_for_row).then_some(shape)
    }
}
