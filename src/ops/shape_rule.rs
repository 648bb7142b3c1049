//! The shape of each operation's result.

use super::{Factor, Op, Scan, ShapeError};
use crate::matrix::{Axis, Shape};

/// The most positions along one axis: row numbers travel as float64 values and 32-bit indexes.
const MAX_AXIS_LEN: usize = u32::MAX as usize;

/// The shape that all of `shapes` fit when single rows and columns are repeated.
pub fn broadcast(shapes: &[Shape]) -> Option<Shape> {
    let len = |axis| {
        let mut lens = shapes
            .iter()
            .map(|shape| shape.len(axis))
            .filter(|&len| len != 1);
        let first = lens.next().unwrap_or(1);
        lens.all(|len| len == first).then_some(first)
    };
    Some(Shape::new(len(Axis::Rows)?, len(Axis::Cols)?))
}

/// The shape of a [clipped sum](Op::ClippedSum) of `operands`, or what it needs of them.
pub(super) fn clipped_sum(operands: &[Shape]) -> Result<Shape, String> {
    /// Exact noise takes some microseconds a cell, and a partial result has to fit in cache.
    const MAX_CELLS: usize = 1 << 17;
    let shape = match *operands {
        [x] => Shape::new(1, x.cols),
        [x, y] if x.rows == y.rows => Shape::new(x.cols, y.cols),
        _ => return Err("one matrix, or two with as many rows".to_owned()),
    };
    let fits = shape.cells() <= MAX_CELLS;
    fits.then_some(shape)
        .ok_or_else(|| format!("a result of at most {MAX_CELLS} cells"))
}

impl Op {
    /// The shape of the result. Kernels rely on every check made here.
    pub fn shape(&self, inputs: &[Shape]) -> Result<Shape, ShapeError> {
        let shape = self.shape_or_need(inputs).and_then(|shape| {
            let fits = shape.rows.max(shape.cols) <= MAX_AXIS_LEN;
            fits.then_some(shape)
                .ok_or_else(|| format!("a result with at most {MAX_AXIS_LEN} rows and columns"))
        });
        shape.map_err(|needs| match (self, inputs) {
            (
                &Self::MatMul {
                    transpose_left,
                    transpose_right,
                },
                &[left, right],
            ) => ShapeError::new(
                self,
                needs,
                &[
                    left.transposed_if(transpose_left),
                    right.transposed_if(transpose_right),
                ],
            ),
            _ => ShapeError::new(self, needs, inputs),
        })
    }

    fn shape_or_need(&self, inputs: &[Shape]) -> Result<Shape, String> {
        let provided = |holds: bool, need: &str, shape: Shape| {
            holds.then_some(shape).ok_or_else(|| need.to_owned())
        };
        let column = |rows| Shape::new(rows, 1);
        match (self, inputs) {
            (Self::Unary(_) | Self::Reverse, &[x]) => Ok(x),
            (Self::Binary(_), [_, _]) | (Self::IfElse, [_, _, _]) => broadcast(inputs)
                .ok_or_else(|| "equal shapes, or a row, column or number to repeat".to_owned()),
            (&Self::Repeat(shape), &[x]) => provided(
                broadcast(&[x, shape]) == Some(shape),
                "a row, column or number to repeat",
                shape,
            ),
            (Self::Reduce(_, over), &[x]) => Ok(over.shape(x)),
            (Self::NonModalCount { .. }, &[x]) => Ok(Shape::new(1, x.cols)),
            (
                &Self::MatMul {
                    transpose_left,
                    transpose_right,
                },
                &[left, right],
            ) => {
                let (left, right) = (
                    left.transposed_if(transpose_left),
                    right.transposed_if(transpose_right),
                );
                let need = "as many columns on the left as rows on the right";
                provided(
                    left.cols == right.rows,
                    need,
                    Shape::new(left.rows, right.cols),
                )
            }
            (Self::Gram(axis), &[x]) => Ok(Shape::new(x.len(axis.other()), x.len(axis.other()))),
            (Self::Scan(Scan::SumProd), &[x]) => {
                provided(x.cols == 2, "two columns", column(x.rows))
            }
            (Self::Scan(_), &[x]) => Ok(x),
            (Self::Scan(_), &[x, carry]) => {
                let shape = self.shape_or_need(&[x])?;
                provided(carry == Shape::new(1, shape.cols), "one carry row", shape)
            }
            (&Self::ScanBy(member), &[x, keys, ref carry @ ..]) => {
                let shape = Self::Scan(member).shape_or_need(&[&[x], carry].concat())?;
                provided(
                    keys == column(x.rows),
                    "a column with a key for each row",
                    shape,
                )
            }
            (&Self::Rolling(_, rows), &[x]) => {
                provided(rows > 0, "a window of at least one row", x)
            }
            (&Self::Rolling(_, rows), &[x, above]) => provided(
                above.cols == x.cols && above.rows < rows,
                "fewer rows above than a window has",
                x,
            ),
            (&Self::Brackets { points }, &[x, ends, ref weights @ ..]) => {
                let fits = ends.cols == 2 && ends.rows.checked_rem(x.cols) == Some(0) && points > 0;
                provided(
                    fits && (weights.is_empty() || weights == [column(x.rows)]),
                    "brackets for each column, and a weight for each row",
                    Shape::new(ends.rows, points.saturating_add(Self::BRACKET_TOTALS)),
                )
            }
            (&Self::RandomRows { first, shape, .. }, []) => provided(
                first <= MAX_AXIS_LEN,
                "a first row that a matrix can have",
                shape,
            ),
            (&Self::Slice(rect), &[x]) if x.rect().covers(rect) => Ok(rect.shape()),
            (Self::Slice(rect), [_]) => {
                Err(format!("a matrix in which {rect} is not out of bounds"))
            }
            (Self::Transpose, &[x]) => Ok(x.transposed()),
            (&Self::Bind(axis), &[first, ..]) => {
                let len = inputs
                    .iter()
                    .fold(0usize, |len, x| len.saturating_add(x.len(axis)));
                let fit = inputs
                    .iter()
                    .all(|x| x.len(axis.other()) == first.len(axis.other()));
                let need = if axis == Axis::Rows {
                    "equal numbers of columns"
                } else {
                    "equal numbers of rows"
                };
                provided(fit, need, first.with_len(axis, len))
            }
            (&Self::Assign(rect), &[x, patch]) => {
                match (x.rect().covers(rect), patch == rect.shape()) {
                    (true, true) => Ok(x),
                    (false, _) => Err(format!("a matrix in which {rect} is not out of bounds")),
                    (true, false) => Err(format!("a value of {} for {rect}", rect.shape())),
                }
            }
            (&Self::Reshape(shape), &[x]) if x.cells() == shape.cells() => Ok(shape),
            (Self::Reshape(shape), [_]) => Err(format!("as many cells as {shape} has")),
            (Self::Diagonal, &[x]) if x.cols == 1 => Ok(Shape::new(x.rows, x.rows)),
            (Self::Diagonal, &[x]) => provided(
                x.rows == x.cols,
                "a column or a square matrix",
                column(x.rows),
            ),
            (Self::SortIndex { .. }, &[x]) => Ok(column(x.rows)),
            (Self::Sort, &[x]) => provided(x.cols == 1, "a column", x),
            (Self::TakeRows, &[x, index]) => provided(
                index.cols == 1,
                "a column of row numbers",
                Shape::new(index.rows, x.cols),
            ),
            (&Self::Filter { rows }, &[x, mask]) => provided(
                mask == column(x.rows) && rows <= x.rows,
                "one selector for each row",
                Shape::new(rows, x.cols),
            ),
            (Self::Rank, &[x, probes]) => {
                provided(x.cols == 1 && probes.cols == 1, "single columns", probes)
            }
            (&Self::Table(shape), &[i, _, _]) => provided(
                broadcast(inputs) == Some(column(i.rows)),
                "columns of equal length",
                shape,
            ),
            (&Self::Seq { len, .. }, []) => Ok(column(len)),
            (&Self::Random { shape, .. }, []) => Ok(shape),
            (
                &Self::Sample {
                    population,
                    size,
                    replace,
                    ..
                },
                [],
            ) => {
                let enough = if replace {
                    population > 0
                } else {
                    population >= size
                };
                provided(
                    enough,
                    "a range at least as large as the sample",
                    column(size),
                )
            }
            (Self::Solve, &[a, b]) => {
                let need = "a square or tall matrix, and a right-hand side with as many rows";
                provided(
                    a.rows >= a.cols && a.rows == b.rows,
                    need,
                    Shape::new(a.cols, b.cols),
                )
            }
            (Self::Factor(factor), &[x]) => match factor {
                Factor::Inverse | Factor::Cholesky => {
                    provided(x.rows == x.cols, "a square matrix", x)
                }
                Factor::Eigen => provided(
                    x.rows == x.cols,
                    "a square matrix",
                    Shape::new(x.rows + 1, x.cols),
                ),
                Factor::Svd => Ok(Shape::new(1 + x.rows + x.cols, x.rows.min(x.cols))),
                Factor::Qr => Ok(Shape::new(2 * x.rows, x.cols)),
            },
            (Self::Frame(op), _) => op.shape_or_need(inputs),
            (Self::Guarded(op), _) => op.shape_or_need(inputs),
            (Self::QrFactor, &[x]) => Ok(Shape::new(x.cols, x.cols)),
            (Self::Cox(..), &[x, time, event, weights, strata, beta]) => {
                let fits = time.rows == x.rows
                    && (1..=2).contains(&time.cols)
                    && event == column(x.rows)
                    && [weights, strata]
                        .iter()
                        .all(|shape| [event, Shape::SCALAR].contains(shape))
                    && beta == Shape::new(1, x.cols)
                    && x.cols > 0;
                let need =
                    "a time and an event flag for each record, and a coefficient for each column";
                provided(fits, need, Shape::new(x.cols + 2, x.cols))
            }
            (&Self::ArgExtreme { set, .. }, &[x]) => {
                let fits = set > 0 && x.cols % set == 0;
                provided(
                    fits,
                    "whole sets of at least one column",
                    Shape::new(x.rows, x.cols / set.max(1)),
                )
            }
            (&Self::GroupReduce(_, count), &[groups, values]) => provided(
                groups == column(values.rows),
                "a column with a group for each row",
                Shape::new(count, values.cols),
            ),
            (Self::GroupDeviations, &[x, labels, centres]) => {
                let fits = labels.rows == x.rows && centres.cols == x.cols && x.cols > 0;
                let fits = fits && centres.rows.checked_rem(labels.cols) == Some(0);
                provided(
                    fits,
                    "labels for each record, and a set of centres for each",
                    Shape::new(centres.rows, x.cols + 2),
                )
            }
            (Self::BinCounts, &[x, edges]) => {
                let fits = edges.rows == x.cols && edges.cols > 0;
                provided(
                    fits,
                    "a row of edges for each column",
                    Shape::new(x.cols, edges.cols + 1),
                )
            }
            (Self::ClippedSum, [operands @ .., Shape::SCALAR]) => clipped_sum(operands),
            (Self::Custom(signature), _) => signature
                .shape(inputs)
                .ok_or_else(|| format!("{} inputs that fit its shape rule", signature.inputs)),
            _ => Err("another number of inputs".to_owned()),
        }
    }

    /// Roughly the arithmetic for inputs and a result of these shapes, where an addition is 1.
    pub fn cost(&self, inputs: &[Shape], output: Shape) -> usize {
        let largest = inputs
            .iter()
            .map(|x| x.cells())
            .fold(output.cells(), usize::max);
        let (cells, each) = match (self, inputs) {
            (Self::Unary(member), _) => (largest, member.cost()),
            (Self::Binary(member), _) => (largest, member.cost()),
            (Self::Slice(_), _) => (output.cells(), 1),
            (Self::Assign(_), &[_, patch]) => (patch.cells(), 1),
            (&Self::MatMul { transpose_left, .. }, &[left, _]) => {
                (output.cells(), left.transposed_if(transpose_left).cols)
            }
            (&Self::Gram(axis), &[x]) => (output.cells(), x.len(axis).div_ceil(2)),
            (Self::Solve | Self::Factor(_), &[x, ..]) => (largest, x.rows.min(x.cols)),
            (Self::GroupDeviations, &[x, labels, _]) => (x.cells(), 3 * labels.cols),
            (Self::ClippedSum, &[x, ..]) => (output.cells(), x.rows.saturating_mul(2)),
            (Self::BinCounts, &[x, edges]) => (x.cells(), 4 * (edges.cols + 1).ilog2() as usize),
            (Self::Rolling(..) | Self::Brackets { .. } | Self::Rank, _) => (largest, 4),
            (
                Self::Sort
                | Self::SortIndex { .. }
                | Self::Random { .. }
                | Self::RandomRows { .. }
                | Self::Sample { .. },
                _,
            ) => (largest, 20),
            _ => (largest, 1),
        };
        cells.saturating_mul(each)
    }
}
