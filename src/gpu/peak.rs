//! The most that a card can do, measured: the roofline that kernels are held against.

use std::time::{Duration, Instant};

use super::kernel::THREADS;
use super::{Gpu, Result};
use crate::matrix::Shape;

const TRIES: usize = 3;
/// Enough runs in one submit to hide what the submit costs.
const RUNS: usize = 8;
const CHAINS: usize = 8;
const REPEATS: usize = 8;

/// A card's measured limits.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Peaks {
    /// Of a copy within the card, read plus written.
    pub bytes_per_second: f64,
    /// Of multiply-adds, at two operations each.
    pub flops_per_second: f64,
}

impl Gpu {
    /// The seconds that the quickest of a few tries of `record` takes to run, after one try to warm up.
    pub fn time(&self, record: impl FnMut() -> Result<()>) -> Result<f64> {
        let start = Instant::now();
        self.time_by(|| start.elapsed(), record)
    }

    /// The same without the host's recording, which can take longer than a quick card does to run the work.
    pub fn time_on_card(&self, record: impl FnMut() -> Result<()>) -> Result<f64> {
        self.time_by(|| self.counters().waited, record)
    }

    fn time_by(&self, clock: impl Fn() -> Duration, mut record: impl FnMut() -> Result<()>) -> Result<f64> {
        let mut run = || -> Result<f64> {
            let start = clock();
            record()?;
            self.wait()?;
            Ok((clock() - start).as_secs_f64())
        };
        run()?;
        (0..TRIES).try_fold(f64::INFINITY, |best, _| Ok(best.min(run()?)))
    }

    /// A software adapter is given less to do.
    pub fn peaks(&self, software: bool) -> Result<Peaks> {
        let (cells, groups, steps) = if software { (1 << 21, 16, 64) } else { (1 << 26, 4096, 128) };
        let source = self.tile(Shape::new(self.panel_rows(1).min(cells), 1))?;
        let copies = self.time_on_card(|| (0..RUNS).try_for_each(|_| self.packed(&source).map(drop)))?;

        let (result, multiply_adds) =
            (self.tile(Shape::new(groups, THREADS))?, groups * THREADS * steps * CHAINS * REPEATS);
        let compute = |_| {
            let mut kernel = self.kernel("peak", THREADS);
            kernel.constant("CHAINS", CHAINS).constant("REPEATS", REPEATS).write("result", &result);
            kernel.number("factor", 0.5).parameter("steps", steps).run(groups, multiply_adds)
        };
        let arithmetic = self.time_on_card(|| (0..RUNS).try_for_each(compute))?;
        Ok(Peaks {
            bytes_per_second: (2 * RUNS * self.bytes(source.shape)) as f64 / copies,
            flops_per_second: (2 * RUNS * multiply_adds) as f64 / arithmetic,
        })
    }
}
