//! A borrowed rectangle of row-major values: what kernels read.

use super::{Rect, Shape};

/// Row-major values whose rows start `stride` values apart.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    values: &'a [f64],
    shape: Shape,
    stride: usize,
}

/// The number of values from the first cell of a strided matrix to its last.
fn extent(shape: Shape, stride: usize) -> usize {
    if shape.cells() == 0 {
        0
    } else {
        (shape.rows - 1) * stride + shape.cols
    }
}

impl<'a> View<'a> {
    /// The leading values of `values`, as rows with no gaps.
    ///
    /// # Panics
    /// If there are too few values.
    #[inline]
    pub fn new(values: &'a [f64], shape: Shape) -> Self {
        Self::strided(values, shape, shape.cols)
    }

    /// Rows that start `stride` values apart.
    ///
    /// # Panics
    /// If there are too few values.
    #[inline]
    pub fn strided(values: &'a [f64], shape: Shape, stride: usize) -> Self {
        let stride = if shape.cells() == 0 { 0 } else { stride };
        Self {
            values: &values[..extent(shape, stride)],
            shape,
            stride,
        }
    }

    /// Its size.
    #[inline]
    pub fn shape(self) -> Shape {
        self.shape
    }

    /// The distance between the starts of two neighbouring rows.
    #[inline]
    pub fn stride(self) -> usize {
        self.stride
    }

    /// Everything from the first cell to the last, with the gaps between rows.
    #[inline]
    pub fn with_gaps(self) -> &'a [f64] {
        self.values
    }

    /// All cells as one slice, unless there are gaps between rows.
    #[inline]
    pub fn as_slice(self) -> Option<&'a [f64]> {
        (self.values.len() == self.shape.cells()).then_some(self.values)
    }

    /// One cell.
    #[inline]
    pub fn at(self, row: usize, col: usize) -> f64 {
        self.values[row * self.stride + col]
    }

    /// One row.
    #[inline]
    pub fn row(self, row: usize) -> &'a [f64] {
        &self.values[row * self.stride..][..self.shape.cols]
    }

    /// Each row in turn.
    #[inline]
    pub fn rows(self) -> impl DoubleEndedIterator<Item = &'a [f64]> + ExactSizeIterator {
        (0..self.shape.rows).map(move |row| self.row(row))
    }

    /// Each cell in turn, row by row.
    pub fn cells(self) -> impl Iterator<Item = f64> {
        self.rows().flatten().copied()
    }

    /// The cells in `rect`, which must lie inside this view.
    #[inline]
    pub fn slice(self, rect: Rect) -> Self {
        debug_assert!(self.shape.rect().covers(rect));
        let start = (rect.rows.start * self.stride + rect.cols.start).min(self.values.len());
        Self::strided(&self.values[start..], rect.shape(), self.stride)
    }

    /// The given rows, with all columns.
    #[inline]
    pub fn slice_rows(self, rows: std::ops::Range<usize>) -> Self {
        self.slice(Rect::new(rows, 0..self.shape.cols))
    }

    /// Copies the cells to the start of `out`, whose rows start `stride` values apart.
    #[inline]
    pub fn copy_to(self, out: &mut [f64], stride: usize) {
        match (self.as_slice(), self.shape.cols) {
            (Some(all), cols) if cols == stride || all.is_empty() => {
                out[..all.len()].copy_from_slice(all)
            }
            (_, 1) => (0..self.shape.rows).for_each(|row| out[row * stride] = self.at(row, 0)),
            (_, cols) => {
                for (to, from) in out.chunks_mut(stride).zip(self.rows()) {
                    to[..cols].copy_from_slice(from);
                }
            }
        }
    }
}
