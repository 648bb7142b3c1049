//! The most that this processor's memory and arithmetic can do: the two sides of its roofline.

use std::hint::black_box;
use std::time::{Duration, Instant};

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::simd::Writer;
use super::threads::TASK_CELLS;
use crate::matrix::{OutOfMemory, Pool};

/// 256 MiB a side, which is past most last-level caches.
const COPIED_CELLS: usize = 1 << 25;
/// Enough independent chains to hide the latency of two multiply-add units, and few enough for 16
/// registers.
const CHAINS: usize = 12;
const STEPS_BETWEEN_CLOCK_READS: usize = 1 << 13;
const BURST: Duration = Duration::from_millis(40);
const TRIES: usize = 5;

/// The bytes a second of a copy, read plus written, and of reading alone, on the current rayon threads.
pub fn bandwidths(pool: &Pool) -> Result<[f64; 2], OutOfMemory> {
    let (mut from, mut to) = (pool.take(COPIED_CELLS)?, pool.take(COPIED_CELLS)?);
    // Pages that were never written all map to one page of zeros, which stays in cache.
    from.par_chunks_mut(TASK_CELLS)
        .for_each(|cells| bytemuck::cast_slice_mut::<_, u8>(cells).fill(1));
    let bytes = 2 * COPIED_CELLS * size_of::<f64>();
    let mut copying = |copy: fn(&mut [f64], &[f64])| {
        best_rate(|| {
            to.par_chunks_mut(TASK_CELLS)
                .zip(from.par_chunks(TASK_CELLS))
                .for_each(|(to, from)| copy(to, from));
            black_box(&mut to);
            bytes
        })
    };
    // Which is quicker, with the caches or past them, depends on the machine.
    let copy = copying(<[f64]>::copy_from_slice).max(copying(|to, from| {
        Writer::new(to, COPIED_CELLS).append(from)
    }));
    let reading = |streams: usize| {
        best_rate(|| {
            let tasks = from
                .par_chunks(8 * TASK_CELLS)
                .chain(to.par_chunks(8 * TASK_CELLS));
            tasks.for_each(|cells| touch_lines(cells, streams));
            bytes
        })
    };
    Ok([copy, [1, 4, 8].map(reading).into_iter().fold(0.0, f64::max)])
}

/// Loads each cache line of `cells`, from so many places in turn.
fn touch_lines(cells: &[f64], streams: usize) {
    let length = cells.len() / streams;
    let mut bits = 0;
    for at in (0..length).step_by(8) {
        (0..streams).for_each(|stream| bits ^= cells[stream * length + at].to_bits());
    }
    black_box(bits);
}

/// The float64 operations in a second, by multiply-adds in registers on the current rayon threads.
pub fn multiply_add_peak() -> f64 {
    best_rate(|| {
        let until = Instant::now() + BURST;
        rayon::broadcast(|_| pulp::Arch::new().dispatch(MultiplyAdds { until }))
            .iter()
            .sum()
    })
}

/// The highest rate of a few tries. `work` returns how much it did.
fn best_rate(mut work: impl FnMut() -> usize) -> f64 {
    let rate = |_| {
        let started = Instant::now();
        work() as f64 / started.elapsed().as_secs_f64()
    };
    (0..TRIES).map(rate).fold(0.0, f64::max)
}

struct MultiplyAdds {
    until: Instant,
}

impl WithSimd for MultiplyAdds {
    /// The operations done.
    type Output = usize;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> usize {
        let mut operations = 0;
        loop {
            let (factor, offset) = (
                simd.splat_f64s(black_box(0.5)),
                simd.splat_f64s(black_box(1.0)),
            );
            let mut chains = black_box([offset; CHAINS]);
            for _ in 0..STEPS_BETWEEN_CLOCK_READS {
                for chain in &mut chains {
                    *chain = simd.mul_add_e_f64s(*chain, factor, offset);
                }
            }
            black_box(
                chains
                    .into_iter()
                    .fold(offset, |total, chain| simd.add_f64s(total, chain)),
            );
            operations += 2 * S::F64_LANES * CHAINS * STEPS_BETWEEN_CLOCK_READS;
            if Instant::now() >= self.until {
                return operations;
            }
        }
    }
}
