//! faer's decompositions, on the job's own threads. Its ready-made solvers take their threads from a
//! global setting, which belongs to the host.

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::linalg::cholesky::llt;
use faer::linalg::lu::partial_pivoting as lu;
use faer::linalg::qr::no_pivoting as qr;
use faer::linalg::svd::ComputeSvdVectors;
use faer::linalg::{evd, svd};
use faer::perm::PermRef;
use faer::{Mat, MatMut, MatRef, Par};

use super::Context;

/// faer cuts its work by the number of threads that it is told of. That number follows from the shape
/// alone here, so the bits are the same on any number of cores.
pub fn shares(a: MatRef<f64>, context: Context) -> Par {
    const CELLS_A_SHARE: usize = 1 << 16;
    match (a.nrows() * a.ncols() / CELLS_A_SHARE).isqrt().min(16) {
        shares @ 2.. if context.parallel => Par::rayon(shares.next_power_of_two()),
        _ => Par::Seq,
    }
}

fn with_stack<T>(needed: StackReq, work: impl FnOnce(&mut MemStack) -> T) -> T {
    work(MemStack::new(&mut MemBuffer::new(needed)))
}

/// L below the diagonal and U from there up, for the rows in another order.
pub struct Lu {
    pub packed: Mat<f64>,
    order: [Vec<usize>; 2],
    par: Par,
}

impl Lu {
    pub fn of(a: MatRef<f64>, par: Par) -> Self {
        let (mut packed, side) = (a.to_owned(), a.nrows());
        let [mut forward, mut backward] = [vec![0; side], vec![0; side]];
        let needed =
            lu::factor::lu_in_place_scratch::<usize, f64>(side, side, par, Default::default());
        with_stack(needed, |stack| {
            lu::factor::lu_in_place(
                packed.as_mut(),
                &mut forward,
                &mut backward,
                par,
                stack,
                Default::default(),
            );
        });
        Self {
            packed,
            order: [forward, backward],
            par,
        }
    }

    fn order(&self) -> PermRef<'_, usize> {
        PermRef::new_checked(&self.order[0], &self.order[1], self.packed.nrows())
    }

    pub fn solve(&self, b: MatRef<f64>) -> Mat<f64> {
        let (mut x, both) = (b.to_owned(), self.packed.as_ref());
        let needed =
            lu::solve::solve_in_place_scratch::<usize, f64>(b.nrows(), b.ncols(), self.par);
        with_stack(needed, |stack| {
            lu::solve::solve_in_place(both, both, self.order(), x.as_mut(), self.par, stack)
        });
        x
    }

    pub fn inverse(&self) -> Mat<f64> {
        let (both, side) = (self.packed.as_ref(), self.packed.nrows());
        let mut inverse = Mat::zeros(side, side);
        let needed = lu::inverse::inverse_scratch::<usize, f64>(side, self.par);
        with_stack(needed, |stack| {
            lu::inverse::inverse(inverse.as_mut(), both, both, self.order(), self.par, stack)
        });
        inverse
    }
}

/// The Householder vectors below the diagonal, each without its leading 1, and R from there up.
pub struct Qr {
    pub packed: Mat<f64>,
    /// The number of vectors. A column that depends on earlier ones gets none.
    pub rank: usize,
    coefficients: Mat<f64>,
    par: Par,
}

impl Qr {
    pub fn of(a: MatRef<f64>, par: Par) -> Self {
        let (mut packed, (rows, cols)) = (a.to_owned(), a.shape());
        let block = qr::factor::recommended_block_size::<f64>(rows, cols);
        let mut coefficients = Mat::zeros(block, rows.min(cols));
        let needed =
            qr::factor::qr_in_place_scratch::<f64>(rows, cols, block, par, Default::default());
        let found = with_stack(needed, |stack| {
            qr::factor::qr_in_place(
                packed.as_mut(),
                coefficients.as_mut(),
                par,
                stack,
                Default::default(),
            )
        });
        Self {
            packed,
            rank: found.rank,
            coefficients,
            par,
        }
    }

    /// The least-squares solution, for a tall matrix.
    pub fn solve(&self, b: MatRef<f64>) -> Mat<f64> {
        let (mut x, (rows, cols), par) = (b.to_owned(), self.packed.shape(), self.par);
        let (basis, coefficients) = (self.packed.as_ref(), self.coefficients.as_ref());
        let needed = qr::solve::solve_lstsq_in_place_scratch::<f64>(
            rows,
            cols,
            coefficients.nrows(),
            b.ncols(),
            par,
        );
        with_stack(needed, |stack| {
            qr::solve::solve_lstsq_in_place(
                basis,
                coefficients,
                basis.subrows(0, cols),
                x.as_mut(),
                par,
                stack,
            )
        });
        x.truncate(cols, b.ncols());
        x
    }
}

fn clear_above_diagonal(x: MatMut<f64>) {
    for (index, col) in x.col_iter_mut().enumerate() {
        col.subrows_mut(0, index).fill(0.0);
    }
}

/// The lower factor, if `a` is positive definite.
pub fn cholesky(a: MatRef<f64>, par: Par) -> Option<Mat<f64>> {
    let mut lower = a.to_owned();
    let needed = llt::factor::cholesky_in_place_scratch::<f64>(a.nrows(), par, Default::default());
    with_stack(needed, |stack| {
        llt::factor::cholesky_in_place(
            lower.as_mut(),
            Default::default(),
            par,
            stack,
            Default::default(),
        )
    })
    .ok()?;
    clear_above_diagonal(lower.as_mut());
    Some(lower)
}

/// The ascending eigenvalues of a symmetric matrix and their vectors, unless that does not converge.
pub fn eigen(a: MatRef<f64>, par: Par) -> Option<(Diag<f64>, Mat<f64>)> {
    let side = a.nrows();
    let (mut values, mut vectors) = (Diag::zeros(side), Mat::zeros(side, side));
    let needed = evd::self_adjoint_evd_scratch::<f64>(
        side,
        evd::ComputeEigenvectors::Yes,
        par,
        Default::default(),
    );
    with_stack(needed, |stack| {
        evd::self_adjoint_evd(
            a,
            values.as_mut(),
            Some(vectors.as_mut()),
            par,
            stack,
            Default::default(),
        )
    })
    .ok()?;
    Some((values, vectors))
}

/// The descending singular values, and the thin U and V, unless that does not converge.
pub fn singular_values(a: MatRef<f64>, par: Par) -> Option<(Diag<f64>, [Mat<f64>; 2])> {
    let ((rows, cols), thin) = (a.shape(), ComputeSvdVectors::Thin);
    let mut values = Diag::zeros(rows.min(cols));
    let [mut left, mut right] = [rows, cols].map(|len| Mat::zeros(len, rows.min(cols)));
    let needed = svd::svd_scratch::<f64>(rows, cols, thin, thin, par, Default::default());
    with_stack(needed, |stack| {
        svd::svd(
            a,
            values.as_mut(),
            Some(left.as_mut()),
            Some(right.as_mut()),
            par,
            stack,
            Default::default(),
        )
    })
    .ok()?;
    Some((values, [left, right]))
}
