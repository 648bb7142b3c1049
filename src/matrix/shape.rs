//! Sizes and rectangles. Positions start at 0 and ranges exclude their end.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// One of a matrix's two directions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Axis {
    /// The direction in which the row number grows.
    Rows,
    /// The direction in which the column number grows.
    Cols,
}

impl Axis {
    /// The direction across this one.
    pub fn other(self) -> Self {
        match self {
            Self::Rows => Self::Cols,
            Self::Cols => Self::Rows,
        }
    }
}

/// The size of a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub cols: usize,
}

impl Shape {
    /// The shape of a single number.
    pub const SCALAR: Self = Self::new(1, 1);

    /// `rows` by `cols`.
    pub const fn new(rows: usize, cols: usize) -> Self {
        Self { rows, cols }
    }

    /// Rows times columns. It saturates, so that a hostile shape fails a size check.
    pub fn cells(self) -> usize {
        self.rows.saturating_mul(self.cols)
    }

    /// The size of a dense float64 matrix of this shape. It saturates.
    pub fn bytes(self) -> usize {
        self.cells().saturating_mul(size_of::<f64>())
    }

    /// The number of positions along `axis`.
    pub fn len(self, axis: Axis) -> usize {
        match axis {
            Axis::Rows => self.rows,
            Axis::Cols => self.cols,
        }
    }

    /// This shape with `len` positions along `axis`.
    pub fn with_len(self, axis: Axis, len: usize) -> Self {
        match axis {
            Axis::Rows => Self::new(len, self.cols),
            Axis::Cols => Self::new(self.rows, len),
        }
    }

    /// Columns by rows.
    pub fn transposed(self) -> Self {
        Self::new(self.cols, self.rows)
    }

    /// The transposed shape if `transpose` is set, and otherwise this one.
    pub fn transposed_if(self, transpose: bool) -> Self {
        if transpose { self.transposed() } else { self }
    }

    /// The rectangle that covers the whole matrix.
    pub fn rect(self) -> Rect {
        Rect::new(0..self.rows, 0..self.cols)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} x {}", self.rows, self.cols)
    }
}

/// A range of rows or of columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Span {
    /// The first position.
    pub start: usize,
    /// One past the last position.
    pub end: usize,
}

impl Span {
    /// The number of positions.
    pub fn len(self) -> usize {
        self.end.saturating_sub(self.start)
    }

    /// Whether there are no positions.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The same positions as a standard range.
    pub fn range(self) -> Range<usize> {
        self.start..self.end
    }

    /// Whether `other` is in order and lies inside this span.
    pub fn covers(self, other: Self) -> bool {
        self.start <= other.start && other.start <= other.end && other.end <= self.end
    }

    fn intersect(self, other: Self) -> Self {
        (self.start.max(other.start)..self.end.min(other.end)).into()
    }
}

impl From<Range<usize>> for Span {
    fn from(Range { start, end }: Range<usize>) -> Self {
        Self { start, end }
    }
}

/// A rectangle of cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Rect {
    /// Its rows.
    pub rows: Span,
    /// Its columns.
    pub cols: Span,
}

impl Rect {
    /// The cells in `rows` and `cols`.
    pub fn new(rows: impl Into<Span>, cols: impl Into<Span>) -> Self {
        Self {
            rows: rows.into(),
            cols: cols.into(),
        }
    }

    /// Its size.
    pub fn shape(self) -> Shape {
        Shape::new(self.rows.len(), self.cols.len())
    }

    /// Its extent along `axis`.
    pub fn span(self, axis: Axis) -> Span {
        match axis {
            Axis::Rows => self.rows,
            Axis::Cols => self.cols,
        }
    }

    /// This rectangle with another extent along `axis`.
    pub fn with_span(self, axis: Axis, span: impl Into<Span>) -> Self {
        match axis {
            Axis::Rows => Self::new(span, self.cols),
            Axis::Cols => Self::new(self.rows, span),
        }
    }

    /// The same cells in the transposed matrix.
    pub fn transposed(self) -> Self {
        Self::new(self.cols, self.rows)
    }

    /// Whether `other` lies inside this rectangle.
    pub fn covers(self, other: Self) -> bool {
        self.rows.covers(other.rows) && self.cols.covers(other.cols)
    }

    /// The cells in both rectangles, if there are any.
    pub fn intersect(self, other: Self) -> Option<Self> {
        let both = Self::new(
            self.rows.intersect(other.rows),
            self.cols.intersect(other.cols),
        );
        (both.shape().cells() > 0).then_some(both)
    }

    /// This rectangle, counted from the corner of `outer`, which covers it.
    pub fn relative_to(self, outer: Self) -> Self {
        let from = |span: Span, origin: Span| span.start - origin.start..span.end - origin.start;
        Self::new(from(self.rows, outer.rows), from(self.cols, outer.cols))
    }

    /// This rectangle, moved `by` positions along `axis`.
    pub fn shifted(self, axis: Axis, by: usize) -> Self {
        let span = self.span(axis);
        self.with_span(axis, span.start + by..span.end + by)
    }
}

/// As DML writes an index: from 1, with the end included.
impl fmt::Display for Rect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = |span: Span| span.start.saturating_add(1);
        write!(
            f,
            "[{}:{}, {}:{}]",
            first(self.rows),
            self.rows.end,
            first(self.cols),
            self.cols.end
        )
    }
}
