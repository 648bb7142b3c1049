//! Operations on frames.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{AxisEffect, Number};
use crate::matrix::{Axis, Shape, Text};

/// An operation that reads or makes a frame. Slices, filters and binding need none of their own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FrameOp {
    /// These columns of a frame or a matrix, in this order.
    Select(Arc<[usize]>),
    /// A frame of numbers as a matrix.
    ToMatrix,
    /// A matrix as a frame.
    ToFrame,
    /// A matrix with 1 where a value is missing, and 0 elsewhere.
    Missing,
    /// The number of distinct values in a column.
    LevelCount,
    /// The number of records that have a column's rarest value, or 0 if it has no value.
    RarestLevel,
    /// A column's distinct values in ascending order, cut or padded with missing values to this
    /// many.
    Levels(usize),
    /// A frame as a matrix, with the columns of each coding in turn.
    Encode(Arc<[Coding]>),
    /// The reverse of [`Self::Encode`], with one column for each coding.
    Decode(Arc<[Coding]>),
    /// From a frame and a column: the frame, with every value missing where the column is 0.
    Blank,
}

/// How one column of a frame becomes numbers.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Coding {
    /// The frame's column.
    pub source: usize,
    /// What a missing value is taken to be. Without it, a missing value's code is NaN.
    pub fill: Option<String>,
    /// The number that a value gets.
    pub code: Code,
    /// Whether each code gets a column, which is 1 where a record has that code.
    pub one_hot: bool,
}

/// A way to number a column's values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Code {
    /// The value itself.
    Value,
    /// Its place in this list, from 1, or NaN. In a column of numbers the labels are read as
    /// numbers.
    Levels(Vec<String>),
    /// Its bin between these ascending edges, from 1. A bin includes its upper edge, and the outer
    /// ones are open.
    Bins(Vec<Number>),
    /// Java's hash of its text, as SystemDS uses it, reduced to a number from 1 to this.
    Hash(u32),
}

impl Code {
    /// The number that each code decodes to, unless that is text. The list is empty where a code
    /// stays as it is.
    pub fn values(&self) -> Option<Vec<f64>> {
        let number = |label: &String| {
            label
                .parse()
                .ok()
                .filter(|&number| Text::label(number) == *label)
        };
        match self {
            Self::Value | Self::Hash(_) => Some(Vec::new()),
            Self::Bins(edges) => Some(
                edges
                    .windows(2)
                    .map(|ends| ends[0].0.midpoint(ends[1].0))
                    .collect(),
            ),
            Self::Levels(levels) => levels.iter().map(number).collect(),
        }
    }
}

impl Coding {
    /// Numbers the values of the column `source` by their place among `levels`.
    pub fn of_levels(source: usize, levels: &[String]) -> Self {
        Self {
            source,
            fill: None,
            code: Code::Levels(levels.to_vec()),
            one_hot: false,
        }
    }

    /// The same, with a column for each code.
    pub fn one_hot(self) -> Self {
        Self {
            one_hot: true,
            ..self
        }
    }

    /// The number of columns that it makes.
    pub fn width(&self) -> usize {
        match &self.code {
            Code::Levels(levels) if self.one_hot => levels.len(),
            Code::Bins(edges) if self.one_hot => edges.len().saturating_sub(1),
            Code::Hash(buckets) if self.one_hot => *buckets as usize,
            _ => 1,
        }
    }

    fn is_valid(&self) -> bool {
        match &self.code {
            Code::Value => !self.one_hot,
            Code::Levels(_) => true,
            Code::Bins(edges) => edges.len() > 1 && edges.is_sorted_by(|a, b| a.0 <= b.0),
            Code::Hash(buckets) => *buckets > 0,
        }
    }
}

impl FrameOp {
    /// The name that a script's author knows the operation by.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Select(_) => "select",
            Self::ToMatrix => "as.matrix",
            Self::ToFrame => "as.frame",
            Self::Missing => "is.na",
            Self::Blank => "subset",
            Self::LevelCount | Self::RarestLevel | Self::Levels(_) => "levels",
            Self::Encode(_) => "transformapply",
            Self::Decode(_) => "transformdecode",
        }
    }

    /// What becomes of the positions along `axis` of the input.
    pub(super) fn axis_effect(&self, _position: usize, axis: Axis) -> AxisEffect {
        match (self, axis) {
            (Self::LevelCount | Self::RarestLevel | Self::Levels(_), Axis::Rows) => {
                AxisEffect::Folded
            }
            (Self::ToMatrix | Self::ToFrame | Self::Missing, _) | (_, Axis::Rows) => {
                AxisEffect::Kept(axis)
            }
            (_, Axis::Cols) => AxisEffect::Reordered,
        }
    }

    /// The shape of the result, or what the operation needs of its input.
    pub(super) fn shape_or_need(&self, inputs: &[Shape]) -> Result<Shape, String> {
        let x = match (self, inputs) {
            (Self::Blank, &[x, keep]) if keep == Shape::new(x.rows, 1) => x,
            (Self::Blank, _) => return Err("one selector for each row".to_owned()),
            (_, &[x]) => x,
            _ => return Err("one input".to_owned()),
        };
        let width = |codings: &[Coding]| {
            codings
                .iter()
                .map(Coding::width)
                .fold(0, usize::saturating_add)
        };
        let (holds, need, shape) = match self {
            Self::ToMatrix | Self::ToFrame | Self::Missing | Self::Blank => return Ok(x),
            Self::Select(cols) => (
                cols.iter().all(|&col| col < x.cols),
                "each of the columns",
                Shape::new(x.rows, cols.len()),
            ),
            Self::LevelCount | Self::RarestLevel => (x.cols == 1, "one column", Shape::SCALAR),
            &Self::Levels(count) => (
                x.cols == 1 && count <= x.rows,
                "one column",
                Shape::new(count, 1),
            ),
            Self::Encode(codings) => (
                codings
                    .iter()
                    .all(|coding| coding.source < x.cols && coding.is_valid()),
                "a column for each coding",
                Shape::new(x.rows, width(codings)),
            ),
            Self::Decode(codings) => (
                codings.iter().all(Coding::is_valid) && width(codings) == x.cols,
                "as many columns as the encoding made",
                Shape::new(x.rows, codings.len()),
            ),
        };
        holds.then_some(shape).ok_or_else(|| need.to_owned())
    }
}
