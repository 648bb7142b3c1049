//! Matrices made from parameters alone.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{Poisson, StandardNormal};

use super::Context;
use crate::matrix::{Dense, Shape};
use crate::ops::{ComputeError, Distribution};

/// Changing this changes the numbers that a seed gives.
const STRETCH_CELLS: usize = 1 << 17;

pub fn seq(from: f64, step: f64, shape: Shape, context: Context) -> Result<Dense, ComputeError> {
    context.build(shape, |rows, out| {
        rows.zip(out)
            .for_each(|(row, out)| *out = from + step * row as f64)
    })
}

/// The rows from `first` of the random matrix with as many columns as `shape`.
pub fn random(
    first: usize,
    shape: Shape,
    distribution: Distribution,
    density: f64,
    seed: u64,
    context: Context,
) -> Result<Dense, ComputeError> {
    let draws = Draws {
        first,
        shape,
        density,
        seed,
        context,
    };
    match distribution {
        Distribution::Uniform(least, most) => {
            draws.fill(move |rng| least.0 + (most.0 - least.0) * rng.random::<f64>())
        }
        Distribution::Normal => draws.fill(|rng| rng.sample(StandardNormal)),
        Distribution::Poisson(mean) => {
            let poisson = Poisson::new(mean.0)
                .map_err(|_| ComputeError::Domain("a Poisson mean must be positive"))?;
            draws.fill(|rng| rng.sample(poisson))
        }
    }
}

struct Draws<'a> {
    first: usize,
    shape: Shape,
    density: f64,
    seed: u64,
    context: Context<'a>,
}

impl Draws<'_> {
    fn fill(
        self,
        draw: impl Fn(&mut Xoshiro256PlusPlus) -> f64 + Sync + Copy,
    ) -> Result<Dense, ComputeError> {
        let Self {
            first,
            shape,
            density,
            seed,
            context,
        } = self;
        // Each stretch has a stream of its own, so that neither threads nor sites change the result.
        let stretch_rows = (STRETCH_CELLS / shape.cols).max(8);
        let mut cells = context.pool.take(shape.cells())?;
        let passed = first % stretch_rows;
        let (top, rest) = cells.split_at_mut((stretch_rows - passed).min(shape.rows) * shape.cols);
        let stretches = std::iter::once(top).chain(rest.chunks_mut(stretch_rows * shape.cols));
        context.map(stretches.enumerate().collect(), |(index, out)| {
            let start = first - passed + index * stretch_rows;
            let stream = Xoshiro256PlusPlus::seed_from_u64(seed)
                .random::<u64>()
                .wrapping_add(start as u64);
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(stream);
            let next = |rng: &mut Xoshiro256PlusPlus| {
                if density >= 1.0 || rng.random::<f64>() < density {
                    draw(rng)
                } else {
                    0.0
                }
            };
            (0..first.saturating_sub(start) * shape.cols).for_each(|_| _ = next(&mut rng));
            // Copies that the stores cannot alias stay in registers.
            let (mut rng, draw) = (rng.clone(), draw);
            match density >= 1.0 {
                true => out.fill_with(|| draw(&mut rng)),
                false => out.fill_with(|| next(&mut rng)),
            }
        })?;
        Ok(Dense::new(shape, cells))
    }
}

pub fn sample(
    population: usize,
    size: usize,
    replace: bool,
    seed: u64,
    context: Context,
) -> Result<Dense, ComputeError> {
    let mut cells = context.pool.take(size)?;
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    if replace {
        cells.fill_with(|| rng.random_range(1..=population) as f64);
    } else {
        let drawn = rand::seq::index::sample(&mut rng, population, size);
        cells
            .iter_mut()
            .zip(drawn)
            .for_each(|(cell, index)| *cell = (index + 1) as f64);
    }
    Ok(Dense::new(Shape::new(size, 1), cells))
}
