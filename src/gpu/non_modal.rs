//! The release policy's check on the data: how many cells of a column differ from its commonest
//! value.

use super::expression::Accessor;
use super::graph::{Graph, Id};
use super::kernel::{Kernel, THREADS};
use super::memory::Tile;
use super::{Gpu, Result};
use crate::matrix::Shape;

/// The election takes time that grows with the square of the count.
pub const MAX_COUNTED: usize = 64;
/// The threads that count, unless each would then loop for too long.
const COUNTING_THREADS: usize = 1 << 16;
const MAX_STEPS: usize = 256;

/// The count over the rows so far.
pub struct Tally {
    commonest: Tile,
    counts: Tile,
    enough: usize,
}

impl Tally {
    /// The rows that the first stretch must have, unless it has them all.
    pub fn head(enough: usize) -> usize {
        2 * enough
    }

    /// Counts the rows of `id` on top of those `so_far`.
    pub fn add(so_far: Option<Self>, graph: &Graph, id: Id, enough: usize) -> Result<Self> {
        let (gpu, cols) = (graph.gpu, graph.width(id));
        let start = |tally: &Self, phase| {
            let mut kernel = tally.kernel(gpu, phase);
            graph.provide(&[Accessor::of("cell", id)], &mut kernel);
            kernel
        };
        let (tally, first) = match so_far {
            Some(tally) => (tally, 0),
            None => {
                let (row, head) = (Shape::new(1, cols), Self::head(enough).min(graph.rows));
                let tally = Self {
                    commonest: gpu.tile(row)?,
                    counts: gpu.tile(row)?,
                    enough,
                };
                let mut kernel = start(&tally, "HEAD");
                kernel
                    .write("commonest", &tally.commonest)
                    .parameter("rows", head)
                    .run_threads(cols, cols * head)?;
                (tally, head)
            }
        };
        if first < graph.rows {
            let parts = (COUNTING_THREADS / cols).clamp(graph.rows.div_ceil(MAX_STEPS), graph.rows);
            let mut kernel = start(&tally, "COUNT");
            kernel
                .read("commonest", &tally.commonest)
                .parameter("first", first)
                .parameter("rows", graph.rows);
            kernel
                .parameter("parts", parts)
                .run_threads(parts * cols, graph.rows * cols)?;
        }
        Ok(tally)
    }

    /// The counts as a row of numbers.
    pub fn report(self, gpu: &Gpu) -> Result<Tile> {
        let (result, cols) = (gpu.tile(self.counts.shape)?, self.counts.shape.cols);
        self.kernel(gpu, "REPORT")
            .write("result", &result)
            .run_threads(cols, cols)?;
        Ok(result)
    }

    fn kernel<'a>(&self, gpu: &'a Gpu, phase: &'static str) -> Kernel<'a> {
        let mut kernel = gpu.kernel("non_modal", THREADS);
        kernel
            .phase(&["HEAD", "COUNT", "REPORT"], phase)
            .counters("counts", &self.counts);
        kernel
            .parameter("cols", self.counts.shape.cols)
            .parameter("enough", self.enough);
        kernel
    }
}
