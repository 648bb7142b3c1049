//! Kernels that sort rows or cells into groups: arg-min and arg-max, sums by label, and counts in
//! bins.

use super::Result;
use super::expression::Accessor;
use super::graph::{Graph, Id};
use super::kernel::THREADS;
use super::memory::Tile;
use crate::matrix::{Axis, Rect, Shape};
use crate::ops::{ArgRule, Over, Reduction};

/// One thread loops over a set.
pub const MAX_SET: usize = 1 << 13;
pub const MAX_RESULT_CELLS: usize = 1 << 21;
/// The threads of a workgroup that sums, each of which has three numbers a centre in workgroup
/// memory.
const SUMMING_THREADS: usize = 32;
const MAX_BAND: usize = 16;
/// The rows whose loads a summing thread has in flight.
const SUMMING_ROWS: usize = 16;
/// Summing workgroups for each multiprocessor.
const WAVES: usize = 48;
/// The most rows that a thread adds up serially.
const MAX_SERIAL_ROWS: usize = 1 << 16;
/// The counters of all copies of the bins, which should stay in the card's cache.
const MAX_COUNTERS: usize = 1 << 20;
const MAX_COPIES: usize = 256;

impl Graph<'_> {
    pub fn arg_extreme(&mut self, id: Id, largest: bool, rule: ArgRule, set: usize) -> Result<Id> {
        self.make_loadable(id)?;
        let result = self.gpu.tile(Shape::new(self.rows, self.width(id) / set))?;
        let mut kernel = self.gpu.kernel("arg_extreme", THREADS);
        self.provide(&[Accessor::of("x", id)], &mut kernel);
        kernel
            .constant("LARGEST", largest)
            .constant("LAST", rule == ArgRule::Last);
        kernel
            .constant("NAN_WINS", rule == ArgRule::FirstOrNan)
            .write("result", &result);
        kernel
            .parameter("rows", self.rows)
            .parameter("sets", result.shape.cols)
            .parameter("members", set);
        kernel.run_threads(result.shape.cells(), self.rows * self.width(id))?;
        Ok(self.cells(result))
    }

    pub fn group_deviations(&self, [x, labels]: [Id; 2], centres: &Tile) -> Result<Tile> {
        let (gpu, rows, sets) = (self.gpu, self.rows, self.width(labels));
        let Shape { rows: count, cols } = centres.shape;
        let band = (count / sets).next_multiple_of(4).min(MAX_BAND);
        let (bands, strips) = (
            sets * (count / sets).div_ceil(band),
            (cols + 1).div_ceil(SUMMING_THREADS),
        );
        let filling =
            (gpu.variant.multiprocessors * WAVES / (bands * strips)).min(rows / (4 * SUMMING_ROWS));
        let parts = filling.max(rows.div_ceil(MAX_SERIAL_ROWS));
        let partial = gpu.tile(Shape::new(parts, count * 2 * (cols + 1)))?;

        let mut kernel = gpu.kernel("group_deviations", SUMMING_THREADS);
        self.provide(
            &[Accessor::of("x", x), Accessor::of("labels", labels)],
            &mut kernel,
        );
        kernel
            .constant("BAND", band)
            .constant("ROWS", SUMMING_ROWS)
            .write("partial", &partial)
            .read("centres", centres);
        kernel
            .parameter("rows", rows)
            .parameter("cols", cols)
            .parameter("members", count / sets);
        kernel
            .parameter("bands", bands)
            .parameter("strips", strips)
            .parameter("parts", parts);
        kernel.run(parts * strips * bands, 4 * rows * cols * bands)?;

        // Each centre's row has its deviations and count, and then the squares of those.
        let sums = gpu
            .folded(Reduction::Sum, Over::Rows, partial)?
            .reshaped(Shape::new(count, 2 * (cols + 1)));
        let columns = |cols| sums.slice(Rect::new(0..count, cols));
        let mut graph = Graph::new(gpu, count);
        let squares = graph.cells(columns(cols + 1..2 * cols + 1));
        let distances = graph.across(Reduction::Sum, squares)?;
        gpu.joined(&[columns(0..cols + 1), graph.store(distances)?], Axis::Cols)
    }

    pub fn bin_counts(&self, x: Id, edges: &Tile) -> Result<Tile> {
        let (gpu, shape) = (self.gpu, Shape::new(edges.shape.rows, edges.shape.cols + 1));
        let copies = (MAX_COUNTERS / shape.cells())
            .clamp(1, MAX_COPIES)
            .min(self.rows.div_ceil(THREADS));
        let counts = gpu.tile_of_bytes(copies * shape.cells() * size_of::<u32>())?;
        let start = |phase| {
            let mut kernel = gpu.kernel("bin_counts", THREADS);
            kernel
                .phase(&["CLEAR", "COUNT", "REPORT"], phase)
                .counters("counts", &counts)
                .parameter("copies", copies);
            kernel
                .parameter("cols", shape.rows)
                .parameter("edges", edges.shape.cols);
            kernel
        };
        start("CLEAR").run_threads(copies * shape.cells(), copies * shape.cells())?;
        let (mut kernel, cells) = (start("COUNT"), self.rows * shape.rows);
        self.provide(&[Accessor::of("x", x)], &mut kernel);
        kernel
            .read("edges", edges)
            .parameter("rows", self.rows)
            .run_threads(cells, 32 * cells)?;
        let result = gpu.tile(Shape::new(1, shape.cells()))?;
        start("REPORT")
            .write("result", &result)
            .run_threads(shape.cells(), copies * shape.cells())?;
        Ok(result.reshaped(shape))
    }
}
