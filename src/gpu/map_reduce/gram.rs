//! Chooses the register tiles of `common/gram.wgsl`, and turns their partial sums into a matrix.

use super::layout::{Demand, LaneLayout, lanes_for, previous_power_of_two};
use crate::gpu::gemm::BANKS;
use crate::gpu::kernel::{Kernel, THREADS};
use crate::gpu::memory::Tile;
use crate::gpu::{Gpu, Result};
use crate::matrix::Shape;
use crate::ops::{Over, Reduction};

/// The cells that a thread fetches for the next step while it multiplies.
const MAX_PREFETCHED: usize = 8;
/// The most cells of one row that a thread takes.
const MAX_CELLS: usize = 32;
/// The most multiply-adds in the shader's text, which keeps it quick to compile.
const MAX_UNROLLED: usize = 1024;
/// Arithmetic that takes no longer than this for a thousand cells is hidden behind their loads.
const HIDDEN_CYCLES: usize = 350;
/// Threads that read one operand column by column take this many rows side by side.
const COLUMN_MAJOR_ROWS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GramTiling {
    /// Of a thread's square of sums.
    pub side: usize,
    /// The blocks of 2 x 2 tiles along one side of the result.
    blocks: usize,
    pub slices: usize,
    /// From one staged row to the next.
    stride: usize,
    operands: usize,
}

impl GramTiling {
    /// Whether a workgroup can hold the sums and the stages for this many different `operands` of
    /// `width` columns.
    pub fn fits(gpu: &Gpu, width: usize, operands: usize) -> bool {
        Self::candidates(gpu, width, operands, false)
            .next()
            .is_some()
    }

    /// The layout that should be quickest, if there is a Gram matrix to compute.
    pub(super) fn layout(gpu: &Gpu, demand: &Demand) -> Option<LaneLayout> {
        if demand.gram_operands == 0 {
            return None;
        }
        // The tuned side is a limit only where some tiling keeps within it. Among those that memory
        // bounds, the first has the smallest tiles and so the most loads in flight.
        let rank = |(layout, tiling): &(LaneLayout, Self)| {
            (
                tiling.side.max(gpu.variant.gram_tile),
                tiling.cycles(*layout).max(demand.width * HIDDEN_CYCLES),
            )
        };
        let best = |by_columns| {
            Self::candidates(gpu, demand.width, demand.gram_operands, by_columns).min_by_key(rank)
        };
        best(demand.is_plain && demand.is_column_major)
            .or_else(|| best(false))
            .map(|(layout, _)| layout)
    }

    fn candidates(
        gpu: &Gpu,
        width: usize,
        operands: usize,
        is_column_major: bool,
    ) -> impl Iterator<Item = (LaneLayout, Self)> {
        // With larger tiles a multiprocessor holds 8 warps, and workgroups of 6 would leave two of
        // them unused.
        let sizes = (1..=8).flat_map(|side| [128, 192, 256].map(|threads| (side, threads)));
        sizes
            .filter(|&(side, threads)| side <= 6 || threads != 192)
            .filter_map(move |(side, threads)| {
                let lanes = if is_column_major {
                    threads / COLUMN_MAJOR_ROWS
                } else {
                    lanes_for(width)
                };
                let mut tiling = Self {
                    side,
                    blocks: width.div_ceil(2 * side),
                    slices: 0,
                    stride: 0,
                    operands,
                };
                let (groups, cells, tiles) =
                    (threads / lanes, width.div_ceil(lanes), 2 * tiling.blocks);
                tiling.slices = threads / tiling.threads();
                // Neighbouring slices then read different banks. An odd stride does the same for
                // stores down a column.
                let padding = if tiling.slices > 1 {
                    (BANKS - tiles * (side - 1) % BANKS) % BANKS
                } else {
                    0
                };
                tiling.stride = (tiles * side + padding) | usize::from(is_column_major);

                let room = gpu.limits.workgroup_bytes / gpu.settings.precision.bytes() - threads;
                let by_memory = room / (2 * operands * tiling.stride * groups);
                let by_text = MAX_UNROLLED / (side * side) * tiling.slices / groups;
                if tiling.slices == 0
                    || by_memory == 0
                    || !lanes.is_power_of_two()
                    || cells > MAX_CELLS
                {
                    return None;
                }
                let rows =
                    previous_power_of_two((MAX_PREFETCHED / cells).min(by_memory).min(by_text));
                tiling.slices = tiling.slices.min(groups * rows);
                let (narrow_width, has_strips, prefetches, gram) = (0, false, true, Some(tiling));
                let layout = LaneLayout {
                    threads,
                    lanes,
                    cells,
                    rows,
                    narrow_width,
                    has_strips,
                    prefetches,
                    is_column_major,
                    gram,
                };
                Some((layout, tiling))
            })
    }

    /// The threads of one slice.
    fn threads(self) -> usize {
        2 * self.blocks * (self.blocks + 1)
    }

    /// A forecast of a multiprocessor's cycles for a thousand rows.
    fn cycles(self, layout: LaneLayout) -> usize {
        const BARRIER: usize = 60;
        // For one warp and row. Workgroup memory also serves the loads and the staging, so it
        // counts for more.
        let (multiplying, reading) = (self.side * self.side * 1000 / 2, 2 * self.side * 1400);
        let turns = layout.step_rows().div_ceil(self.slices);
        let cycles = layout.threads / 32 * turns * multiplying.max(reading) + BARRIER * 1000;
        // One workgroup alone on a multiprocessor leaves it idle at each barrier.
        let is_alone = self.side > 4 && layout.threads == THREADS;
        cycles * if is_alone { 6 } else { 5 } / 5 / layout.step_rows()
    }

    pub(super) fn describe(self, kernel: &mut Kernel, step_rows: usize) {
        kernel
            .constant("SIDE", self.side)
            .constant("TILES", 2 * self.blocks)
            .constant("SLICE_THREADS", self.threads());
        kernel
            .constant("SLICES", self.slices)
            .constant("TURNS", step_rows.div_ceil(self.slices));
        kernel
            .constant("STRIDE", self.stride)
            .constant("OPERANDS", self.operands);
    }

    /// Gives `kernel` a row for the sums of each slice of each of its `parts`.
    pub(super) fn partials(self, gpu: &Gpu, kernel: &mut Kernel, parts: usize) -> Result<Tile> {
        let partials = gpu.tile(Shape::new(
            parts * self.slices,
            self.side * self.side * self.threads(),
        ))?;
        kernel.write("gram_partial", &partials);
        Ok(partials)
    }

    /// The Gram matrix of `width` columns, as one row.
    pub(super) fn finish(self, gpu: &Gpu, partials: Tile, width: usize) -> Result<Tile> {
        let sums = gpu.folded(Reduction::Sum, Over::Rows, partials)?;
        let (result, mut kernel) = (
            gpu.tile(Shape::new(1, width * width))?,
            gpu.kernel("gram_unpack", THREADS),
        );
        kernel
            .parameter("side", self.side)
            .parameter("tiles", 2 * self.blocks)
            .parameter("slice_threads", self.threads());
        kernel
            .read("sums", &sums)
            .write("result", &result)
            .parameter("cols", width);
        kernel.run_threads(width * width, width * width)?;
        Ok(result)
    }
}
