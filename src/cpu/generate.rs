//! Matrices made from parameters alone.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{Poisson, StandardNormal};

use super::Context;
use crate::matrix::{Dense, Shape};
use crate::ops::{ComputeError, Distribution};

pub fn seq(from: f64, step: f64, shape: Shape, context: Context) -> Result<Dense, ComputeError> {
    context.build(shape, |rows, out| {
        rows.zip(out)
            .for_each(|(row, out)| *out = from + step * row as f64)
    })
}

pub fn random(
    shape: Shape,
    distribution: Distribution,
    density: f64,
    seed: u64,
    context: Context,
) -> Result<Dense, ComputeError> {
    let fill = |draw: &(dyn Fn(&mut Xoshiro256PlusPlus) -> f64 + Sync)| {
        context.build(shape, |rows, out| {
            // Each stretch has a stream of its own, so that threads do not change the result.
            let stream = Xoshiro256PlusPlus::seed_from_u64(seed)
                .random::<u64>()
                .wrapping_add(rows.start as u64);
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(stream);
            out.fill_with(|| {
                if density >= 1.0 || rng.random::<f64>() < density {
                    draw(&mut rng)
                } else {
                    0.0
                }
            });
        })
    };
    match distribution {
        Distribution::Uniform(least, most) => {
            fill(&|rng| least.0 + (most.0 - least.0) * rng.random::<f64>())
        }
        Distribution::Normal => fill(&|rng| rng.sample(StandardNormal)),
        Distribution::Poisson(mean) => {
            let poisson = Poisson::new(mean.0)
                .map_err(|_| ComputeError::Domain("a Poisson mean must be positive"))?;
            fill(&|rng| rng.sample(poisson))
        }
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
