//! The cases that time one kernel each. In all of them X has n rows and d columns.

use ndarray::{Array2, ArrayView2, Axis, arr2, s};

use super::case::Fill::{Positive, Ratios, Signed};
use super::case::{Case, Cost, Family, Form, Input};
use crate::{Over, Rect, Scan, Shape, Unary};

/// The columns of the small matrix that X is multiplied by.
const SKINNY: usize = 64;
/// The columns of the second tall matrix in `t(X) %*% Y`.
const NARROW: usize = 8;

/// One operation for each cell of X, and a result of the same shape. Other cases state how they
/// differ from it.
const CUMSUM: Case = Case {
    name: "cumsum",
    family: Family::Scans,
    formula: "cumsum(X)",
    form: Form::Tall,
    least: Shape::SCALAR,
    inputs: |n, d| vec![Input(n, d, Signed)],
    work: |n, d| Cost {
        read: n * d,
        written: n * d,
        flops: n * d,
    },
    compute: |x| x[0].scan(Scan::Sum),
    reference: |x| running(x[0], |above, cell| above + cell),
};

pub(super) const CASES: &[Case] = &[
    // A slice alone is a view, so it is timed with the lightest consumer that writes it out.
    Case {
        name: "slice",
        family: Family::Slices,
        formula: "abs(X[2:(n-1), 2:(d-1)])",
        least: Shape::new(3, 3),
        work: |n, d| {
            let cells = (n - 2.0) * (d - 2.0);
            Cost {
                read: cells,
                written: cells,
                flops: cells,
            }
        },
        compute: |x| {
            x[0].slice(Rect::new(
                1..x[0].shape().rows - 1,
                1..x[0].shape().cols - 1,
            ))?
            .unary(Unary::Abs)
        },
        reference: |x| {
            x[0].slice(s![1..x[0].nrows() - 1, 1..x[0].ncols() - 1])
                .abs()
        },
        ..CUMSUM
    },
    Case {
        name: "affine",
        family: Family::Maps,
        formula: "2 * X + 1",
        work: |n, d| Cost {
            read: n * d,
            written: n * d,
            flops: 2.0 * n * d,
        },
        compute: |x| (&x[0] * 2.0)? + 1.0,
        reference: |x| x[0].mapv(|cell| 2.0 * cell + 1.0),
        ..CUMSUM
    },
    Case {
        name: "sigmoid",
        family: Family::Maps,
        formula: "1 / (1 + exp(-X))",
        work: |n, d| Cost {
            read: n * d,
            written: n * d,
            flops: 4.0 * n * d,
        },
        compute: |x| sigmoid(&x[0]),
        reference: |x| plain_sigmoid(x[0]),
        ..CUMSUM
    },
    Case {
        name: "sum",
        family: Family::Reductions,
        formula: "sum(X)",
        inputs: |n, d| vec![Input(n, d, Positive)],
        work: |n, d| Cost {
            read: n * d,
            written: 1.0,
            flops: n * d,
        },
        compute: |x| x[0].sum(Over::All),
        reference: |x| arr2(&[[x[0].sum()]]),
        ..CUMSUM
    },
    Case {
        name: "col_sums",
        family: Family::Reductions,
        formula: "colSums(X)",
        inputs: |n, d| vec![Input(n, d, Positive)],
        work: |n, d| Cost {
            read: n * d,
            written: d,
            flops: n * d,
        },
        compute: |x| x[0].sum(Over::Rows),
        reference: |x| x[0].sum_axis(Axis(0)).insert_axis(Axis(0)),
        ..CUMSUM
    },
    Case {
        name: "row_sums",
        family: Family::Reductions,
        formula: "rowSums(X)",
        inputs: |n, d| vec![Input(n, d, Positive)],
        work: |n, d| Cost {
            read: n * d,
            written: n,
            flops: n * d,
        },
        compute: |x| x[0].sum(Over::Cols),
        reference: |x| x[0].sum_axis(Axis(1)).insert_axis(Axis(1)),
        ..CUMSUM
    },
    Case {
        name: "squares",
        family: Family::Reductions,
        formula: "sum((X - 0.5) ^ 2)",
        work: |n, d| Cost {
            read: n * d,
            written: 1.0,
            flops: 3.0 * n * d,
        },
        compute: |x| (&x[0] - 0.5)?.unary(Unary::Square)?.sum(Over::All),
        reference: |x| arr2(&[[x[0].mapv(|cell| (cell - 0.5) * (cell - 0.5)).sum()]]),
        ..CUMSUM
    },
    Case {
        name: "matvec",
        family: Family::Products,
        formula: "X %*% v",
        inputs: |n, d| vec![Input(n, d, Signed), Input(d, 1, Signed)],
        work: |n, d| product(n, d, 1.0),
        compute: |x| x[0].matmul(&x[1]),
        reference: |x| x[0].dot(&x[1]),
        ..CUMSUM
    },
    Case {
        name: "vecmat",
        family: Family::Products,
        formula: "t(X) %*% y",
        inputs: |n, d| vec![Input(n, d, Signed), Input(n, 1, Signed)],
        work: |n, d| product(d, n, 1.0),
        compute: |x| x[0].t().matmul(&x[1]),
        reference: |x| x[0].t().dot(&x[1]),
        ..CUMSUM
    },
    Case {
        name: "matmul",
        family: Family::Products,
        formula: "X %*% W, where W is d x 64",
        inputs: |n, d| vec![Input(n, d, Signed), Input(d, SKINNY, Signed)],
        work: |n, d| product(n, d, SKINNY as f64),
        compute: |x| x[0].matmul(&x[1]),
        reference: |x| x[0].dot(&x[1]),
        ..CUMSUM
    },
    Case {
        name: "crossprod",
        family: Family::Products,
        formula: "t(X) %*% Y, where Y is n x 8",
        inputs: |n, d| vec![Input(n, d, Signed), Input(n, NARROW, Signed)],
        work: |n, d| product(d, n, NARROW as f64),
        compute: |x| x[0].t().matmul(&x[1]),
        reference: |x| x[0].t().dot(&x[1]),
        ..CUMSUM
    },
    Case {
        name: "gemm",
        family: Family::Products,
        formula: "X %*% B, where B is d x d",
        form: Form::Square,
        inputs: |n, d| vec![Input(n, d, Signed), Input(d, d, Signed)],
        work: |n, d| product(n, d, d),
        compute: |x| x[0].matmul(&x[1]),
        reference: |x| x[0].dot(&x[1]),
        ..CUMSUM
    },
    Case {
        name: "tsmm",
        family: Family::Grams,
        formula: "t(X) %*% X",
        work: gram,
        compute: |x| x[0].t().matmul(&x[0]),
        reference: |x| x[0].t().dot(&x[0]),
        ..CUMSUM
    },
    Case {
        name: "tsmm_weighted",
        family: Family::Grams,
        formula: "t(X) %*% (w * X)",
        inputs: |n, d| vec![Input(n, d, Signed), Input(n, 1, Positive)],
        work: |n, d| Cost {
            read: n * d + n,
            written: d * d,
            flops: gram(n, d).flops + n * d,
        },
        compute: |x| x[0].t().matmul(&(&x[0] * &x[1])?),
        reference: |x| x[0].t().dot(&(&x[0] * &x[1])),
        ..CUMSUM
    },
    Case {
        name: "tsmm_outer",
        family: Family::Grams,
        formula: "X %*% t(X), where X is stored d x n",
        inputs: |n, d| vec![Input(d, n, Signed)],
        work: gram,
        compute: |x| x[0].matmul(&x[0].t()),
        reference: |x| x[0].dot(&x[0].t()),
        ..CUMSUM
    },
    CUMSUM,
    Case {
        name: "cumprod",
        formula: "cumprod(X)",
        inputs: |n, d| vec![Input(n, d, Ratios)],
        compute: |x| x[0].scan(Scan::Prod),
        reference: |x| running(x[0], |above, cell| above * cell),
        ..CUMSUM
    },
    Case {
        name: "cummin",
        formula: "cummin(X)",
        compute: |x| x[0].scan(Scan::Min),
        reference: |x| running(x[0], f64::min),
        ..CUMSUM
    },
    Case {
        name: "cummax",
        formula: "cummax(X)",
        compute: |x| x[0].scan(Scan::Max),
        reference: |x| running(x[0], f64::max),
        ..CUMSUM
    },
    Case {
        name: "cumsumprod",
        formula: "cumsumprod(X)",
        form: Form::Pairs,
        inputs: |n, _| vec![Input(n, 2, Ratios)],
        work: |n, _| Cost {
            read: 2.0 * n,
            written: n,
            flops: 2.0 * n,
        },
        compute: |x| x[0].scan(Scan::SumProd),
        reference: |x| {
            let mut total = 0.0;
            Array2::from_shape_fn((x[0].nrows(), 1), |(row, _)| {
                total = x[0][(row, 0)] + x[0][(row, 1)] * total;
                total
            })
        },
        ..CUMSUM
    },
    Case {
        name: "mmchain",
        family: Family::Chains,
        formula: "t(X) %*% (X %*% v)",
        inputs: |n, d| vec![Input(n, d, Signed), Input(d, 1, Signed)],
        work: |n, d| Cost {
            read: n * d + d,
            written: d,
            flops: 4.0 * n * d,
        },
        compute: |x| x[0].t().matmul(&x[0].matmul(&x[1])?),
        reference: |x| x[0].t().dot(&x[0].dot(&x[1])),
        ..CUMSUM
    },
    Case {
        name: "mmchain_weighted",
        family: Family::Chains,
        formula: "t(X) %*% (w * (X %*% v))",
        inputs: |n, d| {
            vec![
                Input(n, d, Signed),
                Input(d, 1, Signed),
                Input(n, 1, Positive),
            ]
        },
        work: |n, d| Cost {
            read: n * d + d + n,
            written: d,
            flops: 4.0 * n * d + n,
        },
        compute: |x| x[0].t().matmul(&(x[0].matmul(&x[1])? * &x[2])?),
        reference: |x| x[0].t().dot(&(x[0].dot(&x[1]) * x[2])),
        ..CUMSUM
    },
];

fn product(rows: f64, inner: f64, cols: f64) -> Cost {
    Cost {
        read: inner * (rows + cols),
        written: rows * cols,
        flops: 2.0 * rows * inner * cols,
    }
}

/// One triangle is enough, so only that counts.
pub(super) fn gram(n: f64, d: f64) -> Cost {
    Cost {
        read: n * d,
        written: d * d,
        flops: n * d * (d + 1.0),
    }
}

pub(super) fn sigmoid(x: &crate::Matrix) -> crate::Result<crate::Matrix> {
    x.session().scalar(1.0) / (x.unary(Unary::Neg)?.unary(Unary::Exp)? + 1.0)?
}

pub(super) fn plain_sigmoid(x: ArrayView2<f64>) -> Array2<f64> {
    x.mapv(|cell| 1.0 / (1.0 + (-cell).exp()))
}

/// The serial loop that defines a scan.
fn running(x: ArrayView2<f64>, combine: fn(f64, f64) -> f64) -> Array2<f64> {
    let mut result = x.to_owned();
    let cells = result
        .as_slice_mut()
        .expect("inputs are in row-major order");
    for index in x.ncols()..cells.len() {
        cells[index] = combine(cells[index - x.ncols()], cells[index]);
    }
    result
}
