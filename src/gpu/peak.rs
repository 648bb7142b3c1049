//! Times work on a card, and measures the card itself: its roofline and its multiprocessors.

use std::time::{Duration, Instant};

use super::kernel::THREADS;
use super::memory::Tile;
use super::{Gpu, Result, Variant};
use crate::matrix::Shape;

const TRIES: usize = 3;
/// Work is repeated until it takes this long, which hides the start of a submit and the ramp of the
/// card's clock.
const MIN_TIMING: Duration = Duration::from_millis(5);
const MAX_REPEATS: usize = 256;
const CHAINS: usize = 8;
const REPEATS: usize = 8;
const PHASES: &[&str] = &["COMPUTE", "READ"];

/// A card's measured limits.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Peaks {
    /// Of a copy within the card, read plus written.
    pub bytes_per_second: f64,
    /// Of reading alone.
    pub read_bytes_per_second: f64,
    /// Of multiply-adds, at two operations each.
    pub flops_per_second: f64,
}

/// The quickest of a few tries of `run`, after one to warm up.
fn quickest(mut run: impl FnMut() -> Result<Duration>) -> Result<Duration> {
    run()?;
    (0..TRIES).try_fold(Duration::MAX, |best, _| Ok(best.min(run()?)))
}

impl Gpu {
    /// The seconds from the start of `record` until the card has done it.
    pub fn time(&self, mut record: impl FnMut() -> Result<()>) -> Result<f64> {
        Ok(quickest(|| self.elapsed(&mut record))?.as_secs_f64())
    }

    fn elapsed(&self, record: impl FnOnce() -> Result<()>) -> Result<Duration> {
        let start = Instant::now();
        record()?;
        self.wait()?;
        Ok(start.elapsed())
    }

    /// The seconds that the kernels of `record` take, by the card's own clock where it has one.
    pub fn time_on_card(&self, mut record: impl FnMut() -> Result<()>) -> Result<f64> {
        let mut run = |repeats: usize| {
            let (elapsed, on_card) =
                self.time_kernels(|| self.elapsed(|| (0..repeats).try_for_each(|_| record())))?;
            elapsed.map(|elapsed| on_card.unwrap_or(elapsed))
        };
        self.wait_for_boost();
        run(1)?;
        let repeats = (MIN_TIMING.div_duration_f64(run(1)?).ceil() as usize).clamp(1, MAX_REPEATS);
        Ok(quickest(|| run(repeats))?.as_secs_f64() / repeats as f64)
    }

    pub fn peaks(&self) -> Result<Peaks> {
        let (cells, workgroups) = if self.limits.is_software {
            (1 << 20, 1)
        } else {
            (1 << 27, 32)
        };
        let source = self.tile(Shape::new(self.panel_rows(1).min(cells), 1))?;
        let copying = self.time_on_card(|| self.packed(&source).map(drop))?;
        let (multiply_adds, computing) =
            self.time_multiply_adds(workgroups * self.variant.multiprocessors)?;
        Ok(Peaks {
            bytes_per_second: (2 * self.bytes(source.shape)) as f64 / copying,
            read_bytes_per_second: self.read_bandwidth(&source)?,
            flops_per_second: (2 * multiply_adds) as f64 / computing,
        })
    }

    fn read_bandwidth(&self, source: &Tile) -> Result<f64> {
        let steps = (source.shape.rows / (CHAINS * THREADS)).clamp(1, 16);
        let workgroups = source.shape.rows / (steps * CHAINS * THREADS);
        let (result, read) = (
            self.tile(Shape::new(workgroups.max(1), THREADS))?,
            Shape::new(workgroups * steps * CHAINS, THREADS),
        );
        let seconds = self.time_on_card(|| {
            let mut kernel = self.kernel("peak", THREADS);
            kernel
                .phase(PHASES, "READ")
                .constant("CHAINS", CHAINS)
                .read("source", source)
                .write("result", &result);
            kernel
                .parameter("steps", steps)
                .run(workgroups, read.cells())
        })?;
        Ok(self.bytes(read) as f64 / seconds)
    }

    /// The multiply-adds that this many workgroups do, and the seconds that they take.
    fn time_multiply_adds(&self, workgroups: usize) -> Result<(usize, f64)> {
        let steps = if self.limits.is_software { 64 } else { 512 };
        let result = self.tile(Shape::new(workgroups, THREADS))?;
        let multiply_adds = workgroups * THREADS * steps * CHAINS * REPEATS;
        let seconds = self.time_on_card(|| {
            let mut kernel = self.kernel("peak", THREADS);
            kernel
                .phase(PHASES, "COMPUTE")
                .constant("CHAINS", CHAINS)
                .constant("REPEATS", REPEATS)
                .write("result", &result);
            kernel
                .number("factor", 0.5)
                .parameter("steps", steps)
                .run(workgroups, multiply_adds)
        })?;
        Ok((multiply_adds, seconds))
    }

    /// wgpu does not tell how many multiprocessors a card has. One workgroup of multiply-adds keeps
    /// one busy, so the time doubles as soon as there is one workgroup more than there are
    /// multiprocessors.
    pub fn count_multiprocessors(&self) -> Result<usize> {
        let alone = self.time_multiply_adds(1)?.1;
        let (mut side_by_side, mut too_many) = (1, Variant::MAX_MULTIPROCESSORS + 1);
        while side_by_side + 1 < too_many {
            let workgroups = usize::midpoint(side_by_side, too_many).min(2 * side_by_side);
            let is_side_by_side = self.time_multiply_adds(workgroups)?.1 < 1.4 * alone;
            *(if is_side_by_side {
                &mut side_by_side
            } else {
                &mut too_many
            }) = workgroups;
        }
        Ok(side_by_side)
    }
}
