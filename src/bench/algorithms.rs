//! The cases that time a whole algorithm, each with its twin in plain ndarray. X has n rows and d
//! columns.

use faer::linalg::solvers::Solve;
use faer::{Mat, Side};
use ndarray::{Array2, ArrayView2, Axis, arr2};

use super::case::Fill::{Features, Signed};
use super::case::{Case, Cost, Family, Form, Input};
use super::kernels::{gram, plain_sigmoid, sigmoid};
use crate::{Binary, Matrix, Over, Reduction, Result, Shape, Unary, matrix};

const GRADIENT_STEPS: usize = 20;
const NEWTON_STEPS: usize = 5;
const LLOYD_STEPS: usize = 10;
const CENTRES: usize = 8;
const AXES: usize = 5;

const RIDGE: Case = Case {
    name: "ridge_cg",
    family: Family::Algorithms,
    formula: "ridge regression by 20 steps of conjugate gradients",
    form: Form::Tall,
    // With less, a cluster can be empty and a residual can reach 0, and both end in 0 / 0.
    least: Shape::new(200, 7),
    inputs: |n, d| vec![Input(n, d, Features), Input(n, 1, Signed)],
    work: |n, d| {
        let steps = GRADIENT_STEPS as f64;
        Cost {
            read: (steps + 1.0) * n * d,
            written: d,
            flops: (4.0 * steps + 2.0) * n * d,
        }
    },
    compute: |x| ridge(&x[0], &x[1]),
    reference: |x| plain_ridge(x[0], x[1]),
};

pub(super) const CASES: &[Case] = &[
    RIDGE,
    Case {
        name: "logistic_newton",
        formula: "logistic regression by 5 Newton steps",
        work: |n, d| {
            let (steps, hessian) = (NEWTON_STEPS as f64, gram(n, d));
            let flops = steps * (hessian.flops + 5.0 * n * d + d * d * d / 3.0);
            Cost {
                read: steps * hessian.read,
                written: steps * hessian.written,
                flops,
            }
        },
        compute: |x| logistic(&x[0], &x[1]),
        reference: |x| plain_logistic(x[0], x[1]),
        ..RIDGE
    },
    Case {
        name: "lloyd",
        formula: "10 steps of k-means with 8 centres",
        inputs: |n, d| vec![Input(n, d, Features)],
        work: |n, d| {
            let (read, centres) = (LLOYD_STEPS as f64 * n * d, CENTRES as f64);
            Cost {
                read,
                written: centres * d,
                flops: 4.0 * centres * read,
            }
        },
        compute: |x| lloyd(&x[0]),
        reference: |x| plain_lloyd(x[0]),
        ..RIDGE
    },
    Case {
        name: "principal_axes",
        formula: "centre X and project it onto its 5 leading principal axes",
        inputs: |n, d| vec![Input(n, d, Features)],
        work: |n, d| {
            let flops = gram(n, d).flops + (3.0 + 2.0 * AXES as f64) * n * d + 4.0 * d * d * d;
            Cost {
                read: 3.0 * n * d,
                written: d * d,
                flops,
            }
        },
        compute: |x| principal_axes(&x[0]),
        reference: |x| plain_principal_axes(x[0]),
        ..RIDGE
    },
    Case {
        name: "standardize",
        formula: "Z = (X - colMeans(X)) / colSds(X); sum(abs(Z) * (Z > 0.1))",
        inputs: |n, d| vec![Input(n, d, Features)],
        work: |n, d| Cost {
            read: 2.0 * n * d,
            written: d,
            flops: 10.0 * n * d,
        },
        compute: |x| {
            let z = ((&x[0] - x[0].mean(Over::Rows)?)? / x[0].sd(Over::Rows)?)?;
            (z.unary(Unary::Abs)? * z.binary(Binary::Gt, 0.1)?)?.sum(Over::All)
        },
        reference: |x| {
            let z = centred(x[0]) / x[0].std_axis(Axis(0), 1.0);
            arr2(&[[z
                .mapv_into(|cell| if cell > 0.1 { cell } else { 0.0 })
                .sum()]])
        },
        ..RIDGE
    },
];

fn squares(x: &Matrix, over: Over) -> Result<Matrix> {
    x.unary(Unary::Square)?.sum(over)
}

fn ridge(x: &Matrix, y: &Matrix) -> Result<Matrix> {
    let mut residual = x.t().matmul(y)?;
    let mut weights = x.session().fill(residual.shape(), 0.0)?;
    let (mut direction, mut norm) = (residual.clone(), squares(&residual, Over::All)?);
    for _ in 0..GRADIENT_STEPS {
        let image = (x.t().matmul(&x.matmul(&direction)?)? + &direction)?;
        let step = (&norm / (&direction * &image)?.sum(Over::All)?)?;
        weights = (weights + (&direction * &step)?)?;
        residual = (residual - (image * step)?)?;
        let before = std::mem::replace(&mut norm, squares(&residual, Over::All)?);
        direction = (&residual + (direction * (&norm / before)?)?)?;
    }
    Ok(weights)
}

fn plain_ridge(x: ArrayView2<f64>, y: ArrayView2<f64>) -> Array2<f64> {
    let mut residual = x.t().dot(&y.column(0));
    let (mut weights, mut direction) = (&residual * 0.0, residual.clone());
    for _ in 0..GRADIENT_STEPS {
        // Row by row, because ndarray's product with a transpose would stride through X once for
        // each column.
        let mut image = direction.clone();
        x.rows()
            .into_iter()
            .for_each(|row| image.scaled_add(row.dot(&direction), &row));
        let norm = residual.dot(&residual);
        let step = norm / direction.dot(&image);
        weights.scaled_add(step, &direction);
        residual.scaled_add(-step, &image);
        direction = &residual + direction * (residual.dot(&residual) / norm);
    }
    weights.insert_axis(Axis(1))
}

fn logistic(x: &Matrix, y: &Matrix) -> Result<Matrix> {
    let (session, column) = (x.session(), Shape::new(x.shape().cols, 1));
    let (label, penalty) = (
        y.binary(Binary::Gt, 0.0)?,
        session.fill(column, 1.0)?.diag()?,
    );
    let mut weights = session.fill(column, 0.0)?;
    for _ in 0..NEWTON_STEPS {
        let chance = sigmoid(&x.matmul(&weights)?)?;
        let variance = (&chance * (session.scalar(1.0) - &chance)?)?;
        let hessian = (x.t().matmul(&(x * variance)?)? + &penalty)?;
        let gradient = (x.t().matmul(&(&label - chance)?)? - &weights)?;
        weights = (weights + hessian.solve(&gradient)?)?;
    }
    Ok(weights)
}

fn plain_logistic(x: ArrayView2<f64>, y: ArrayView2<f64>) -> Array2<f64> {
    let label = y.mapv(|cell| f64::from(cell > 0.0));
    let mut weights = Array2::zeros((x.ncols(), 1));
    for _ in 0..NEWTON_STEPS {
        let chance = plain_sigmoid(x.dot(&weights).view());
        let hessian =
            x.t().dot(&(&x * &chance.mapv(|p| p * (1.0 - p)))) + Array2::<f64>::eye(x.ncols());
        let gradient = x.t().dot(&(&label - chance)) - &weights;
        let step = to_faer(&hessian)
            .partial_piv_lu()
            .solve(to_faer(&gradient).as_ref());
        weights
            .indexed_iter_mut()
            .for_each(|(at, weight)| *weight += step[at]);
    }
    weights
}

/// The first rows are the first centres, so no cluster starts empty.
fn lloyd(x: &Matrix) -> Result<Matrix> {
    let mut centres = x.slice_axis(matrix::Axis::Rows, 0..CENTRES)?;
    for _ in 0..LLOYD_STEPS {
        let distances = ((x.matmul(&centres.t())? * -2.0)? + squares(&centres, Over::Cols)?.t())?;
        let nearest =
            distances.binary(Binary::Le, distances.reduce(Reduction::Min, Over::Cols)?)?;
        let shares = (&nearest / nearest.sum(Over::Cols)?)?;
        centres = (shares.t().matmul(x)? / shares.sum(Over::Rows)?.t())?;
    }
    squares(&centres, Over::All)
}

fn plain_lloyd(x: ArrayView2<f64>) -> Array2<f64> {
    let mut centres = x.slice_axis(Axis(0), (..CENTRES).into()).to_owned();
    for _ in 0..LLOYD_STEPS {
        let distances = x.dot(&centres.t()) * -2.0 + centres.pow2().sum_axis(Axis(1));
        let mut members = Array2::<f64>::zeros((CENTRES, 1));
        centres.fill(0.0);
        for (row, distances) in x.rows().into_iter().zip(distances.rows()) {
            let nearest = (0..CENTRES).fold(0, |best, next| {
                if distances[next] < distances[best] {
                    next
                } else {
                    best
                }
            });
            centres.row_mut(nearest).scaled_add(1.0, &row);
            members[(nearest, 0)] += 1.0;
        }
        centres /= &members;
    }
    arr2(&[[centres.pow2().sum()]])
}

fn principal_axes(x: &Matrix) -> Result<Matrix> {
    let (z, Shape { rows, cols }) = ((x - x.mean(Over::Rows)?)?, x.shape());
    let (_, vectors) = (z.t().matmul(&z)? / (rows - 1) as f64)?.eigen()?;
    squares(
        &z.matmul(&vectors.slice_axis(matrix::Axis::Cols, cols - AXES..cols)?)?,
        Over::All,
    )
}

/// The squared length of the projection is the sum of the leading eigenvalues of `t(Z) %*% Z`.
fn plain_principal_axes(x: ArrayView2<f64>) -> Array2<f64> {
    let z = centred(x);
    let values = to_faer(&z.t().dot(&z)).self_adjoint_eigenvalues(Side::Lower);
    arr2(&[[values.map_or(f64::NAN, |ascending| {
        ascending.iter().rev().take(AXES).sum()
    })]])
}

fn centred(x: ArrayView2<f64>) -> Array2<f64> {
    &x - &(x.sum_axis(Axis(0)) / x.nrows() as f64)
}

fn to_faer(x: &Array2<f64>) -> Mat<f64> {
    Mat::from_fn(x.nrows(), x.ncols(), |row, col| x[(row, col)])
}
