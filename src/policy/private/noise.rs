//! The discrete Gaussian mechanism, for sums and for the names of categories.

use num_bigint::BigInt;
use prio::dp::Rational;
use prio::dp::distributions::DiscreteGaussian;
use rand::SeedableRng;
use rand::distr::Distribution;
use rand::rngs::{StdRng, SysRng};
use rayon::prelude::*;

use super::Rho;
use crate::engine::{Cancel, Engine};
use crate::matrix::Dense;
use crate::ops::{ComputeError, Guarded};

/// Within these, the clipping kernels neither overflow nor lose digits.
const BOUNDS: std::ops::RangeInclusive<f64> = 1e-50..=1e50;
/// What rounding can add to the length of a clipped contribution, with much to spare.
const CLIPPING_ERROR: f64 = 1e-6;
/// A list of levels adds at most this times its rho to delta.
const DELTA_A_RHO: f64 = 1e-8;
/// At most so many levels get noise, which bounds the time that a column of identifiers takes.
const MAX_CANDIDATES: usize = 20_000;
const DRAWS_A_TASK: usize = 32;

#[cfg(test)]
thread_local! {
    /// Lets a test see what the noise is added to.
    pub static IS_SILENT: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// Refuses a noisy operation whose parameters are out of range.
pub fn check_terms(op: &Guarded) -> Result<(), ComputeError> {
    match op {
        Guarded::NoisySum { bound, .. } if !BOUNDS.contains(&bound.0) => Err(ComputeError::Domain(
            "the bound of a noisy sum must lie between 1e-50 and 1e50",
        )),
        _ if op.cost() == Some(0) => Err(ComputeError::Domain(
            "this share of epsilon is too small to give any answer",
        )),
        _ => Ok(()),
    }
}

/// The noise that a site adds to each cell of a sum. It follows from public figures alone.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Noise {
    /// The power of two that the total and the noise are whole multiples of.
    pub grid: f64,
    /// The most Euclidean distance by which replacing one record can move the rounded total.
    pub sensitivity: f64,
    /// The standard deviation.
    pub sd: f64,
}

impl Noise {
    /// For a sum with so many `cells`, over `records` contributions of length at most `bound`.
    pub fn of_sum(records: usize, cells: usize, bound: f64, cost: Rho) -> Self {
        let (records, root) = (records as f64, (cells.max(1) as f64).sqrt());
        let finest = bound * (2.0 / cost.value()).sqrt().min(1.0) / (1024.0 * root);
        let grid = finest.log2().floor().exp2();
        // In whatever order a device adds, its total is this near to the true one.
        let summation = records * (records + 2.0) * f64::EPSILON;
        Self::new(
            grid,
            2.0 * bound * (1.0 + CLIPPING_ERROR + summation) + grid * root,
            cost,
        )
    }

    fn new(grid: f64, sensitivity: f64, cost: Rho) -> Self {
        let steps = sensitivity / grid / (2.0 * cost.value()).sqrt();
        Self {
            grid,
            sensitivity,
            sd: (steps.floor() + 1.0) * grid,
        }
    }

    /// `totals` rounded to the grid, with noise that is drawn and added in whole numbers.
    fn perturb(
        self,
        totals: &mut [f64],
        engine: &Engine,
        cancel: &Cancel,
    ) -> Result<(), ComputeError> {
        let failed = || ComputeError::Domain("the site cannot draw noise");
        let steps = Rational::from_unsigned((self.sd / self.grid) as u128, 1);
        let gaussian = steps
            .and_then(DiscreteGaussian::new)
            .map_err(|_| failed())?;
        #[cfg(test)]
        let gaussian = match IS_SILENT.get() {
            true => Rational::from_unsigned(0u128, 1)
                .and_then(DiscreteGaussian::new)
                .unwrap(),
            false => gaussian,
        };
        let perturb = |totals: &mut [f64]| {
            cancel.check()?;
            let mut secret = StdRng::try_from_rng(&mut SysRng).map_err(|_| failed())?;
            for total in totals {
                let noise: BigInt = gaussian.sample(&mut secret);
                let steps = i128::try_from(noise + (*total / self.grid).round() as i128);
                *total = steps.map_err(|_| failed())? as f64 * self.grid;
            }
            Ok(())
        };
        match totals.len() {
            ..=DRAWS_A_TASK => perturb(totals),
            _ => engine.install(|| totals.par_chunks_mut(DRAWS_A_TASK).try_for_each(perturb)),
        }
    }

    /// A clipped `total` with this noise in each cell.
    pub(in crate::policy) fn add_to(
        self,
        total: &Dense,
        engine: &Engine,
        cancel: &Cancel,
    ) -> Result<Dense, ComputeError> {
        let mut cells = total.to_vec();
        self.perturb(&mut cells, engine, cancel)?;
        Ok(Dense::new(total.shape(), cells))
    }
}

/// The `levels` of a column of so many `records` whose noisy counts pass a threshold, the commonest
/// first.
pub fn frequent_levels(
    mut levels: Vec<(String, usize)>,
    records: usize,
    cost: Rho,
    engine: &Engine,
    cancel: &Cancel,
) -> Result<Vec<String>, ComputeError> {
    let least = records / MAX_CANDIDATES + 1;
    levels.retain(|&(_, count)| count >= least);
    // Replacing a record lowers one count and raises another.
    let noise = Noise::new(1.0, 2f64.sqrt(), cost);
    // A level that is a candidate only thanks to one record passes with no more than this chance.
    let chance = (DELTA_A_RHO * cost.value()).min(Rho::DELTA);
    let threshold = least as f64 + noise.sd * (-2.0 * chance.ln()).sqrt();
    let mut counts = Vec::from_iter(levels.iter().map(|&(_, count)| count as f64));
    noise.perturb(&mut counts, engine, cancel)?;
    let mut passed = Vec::from_iter(
        counts
            .into_iter()
            .zip(levels)
            .filter(|&(count, _)| count > threshold),
    );
    passed.sort_by(|(a, (first, _)), (b, (second, _))| {
        b.total_cmp(a).then_with(|| first.cmp(second))
    });
    Ok(passed.into_iter().map(|(_, (level, _))| level).collect())
}
