//! How the threads of `map_reduce.wgsl` share the cells. The shader explains the terms.

use super::gram::GramTiling;
use crate::gpu::Gpu;
use crate::gpu::kernel::{Kernel, THREADS};

/// The most cells of one row that a thread holds.
const MAX_CELLS: usize = 16;
/// The widest row that a workgroup holds in its registers.
pub const MAX_ROW_WIDTH: usize = MAX_CELLS * THREADS;
/// The most columns of a narrow value.
pub const MAX_NARROW_WIDTH: usize = 16;
/// The lanes that exchange values without a barrier on most cards.
const WARP: usize = 32;
/// The weights and sums of narrow products that a thread holds throughout. They take half of its
/// registers.
const MAX_HELD: usize = 64;
/// The cells of a narrow value in one step of a lane group.
const MAX_NARROW_CELLS: usize = 32;
/// Threads with many registers come in small workgroups, so that a multiprocessor can hold several.
const HEAVY_THREADS: usize = 128;
/// Arithmetic bounds a costlier cell, so more loads in flight would only make the shader slow to
/// compile.
const MAX_UNROLLED_COST: usize = 48;
/// The cells that a thread of a pure map takes at once. More only cost registers.
const MAP_LOADS: usize = 4;
/// The most terms that a thread adds up serially.
const MAX_SERIAL_TERMS: usize = 8192;
/// A second kernel to fold partial results costs about as much as this many steps.
const STEPS_OF_A_DISPATCH: usize = 4;
/// Light workgroups for each multiprocessor. They end in full waves whether it holds 2, 3, 4 or 6
/// at once.
const WAVES: usize = 12;

/// What a kernel has to do.
#[derive(Clone, Copy)]
pub struct Demand {
    pub rows: usize,
    pub width: usize,
    /// 0 without narrow values.
    pub narrow_width: usize,
    /// The columns of all narrow products, each of which needs a register for each of a thread's
    /// cells.
    pub held_columns: usize,
    pub folds_rows: bool,
    pub folds_down: bool,
    /// The operands that are loaded for every cell.
    pub streams: usize,
    pub cell_cost: usize,
    /// 0 without a Gram matrix.
    pub gram_operands: usize,
    /// Whether it only loads one operand, for one result.
    pub is_plain: bool,
    pub is_column_major: bool,
}

impl Demand {
    pub fn cost(&self) -> usize {
        let gram = if self.gram_operands > 0 {
            self.width / 2
        } else {
            0
        };
        self.rows * self.width * (self.cell_cost.max(1) + self.held_columns + gram)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LaneLayout {
    pub threads: usize,
    pub lanes: usize,
    pub cells: usize,
    pub rows: usize,
    /// 0 without narrow values.
    pub narrow_width: usize,
    pub has_strips: bool,
    pub prefetches: bool,
    pub is_column_major: bool,
    pub gram: Option<GramTiling>,
}

/// The workgroups: each takes one strip of the columns and one part of the rows.
pub struct Grid {
    pub strips: usize,
    pub parts: usize,
}

/// The lanes that share a whole row of `width` cells.
pub fn lanes_for(width: usize) -> usize {
    if width > MAX_CELLS * WARP {
        return width
            .div_ceil(MAX_CELLS / 2)
            .next_power_of_two()
            .min(THREADS);
    }
    // Four neighbours fill a 32-byte sector.
    width
        .div_ceil(2)
        .max(width.min(4))
        .next_power_of_two()
        .min(WARP)
}

/// Whether threads have the registers for narrow products with this many `columns` in all.
pub fn holds_columns(width: usize, columns: usize, needs_whole_rows: bool) -> bool {
    let lanes = lanes_for(width);
    if needs_whole_rows {
        lanes <= WARP && width.div_ceil(lanes) * columns <= MAX_HELD
    } else {
        columns <= MAX_HELD
    }
}

pub fn previous_power_of_two(number: usize) -> usize {
    1 << number.max(1).ilog2()
}

impl LaneLayout {
    pub fn choose(gpu: &Gpu, demand: &Demand) -> (Self, Grid) {
        let layout =
            GramTiling::layout(gpu, demand).unwrap_or_else(|| Self::without_gram(gpu, demand));
        let strips = demand.width.div_ceil(layout.lanes * layout.cells);
        let steps = demand.rows.div_ceil(layout.step_rows());
        if !demand.folds_down && !layout.prefetches {
            return (
                layout,
                Grid {
                    strips,
                    parts: steps.div_ceil(2),
                },
            );
        }
        let for_each = if layout.prefetches {
            layout.resident_workgroups(gpu, demand)
        } else {
            WAVES
        };
        let wave = (gpu.variant.multiprocessors * for_each / strips).max(1);
        let terms = layout.gram.map_or(layout.rows, |tiling| {
            layout.step_rows().div_ceil(tiling.slices)
        });
        let parts = wave * (steps * terms).div_ceil(wave * MAX_SERIAL_TERMS);
        (
            layout,
            Grid {
                strips,
                parts: if steps <= STEPS_OF_A_DISPATCH {
                    1
                } else {
                    parts.min(steps / 2)
                },
            },
        )
    }

    fn without_gram(gpu: &Gpu, demand: &Demand) -> Self {
        let Demand {
            width,
            narrow_width,
            held_columns,
            ..
        } = *demand;
        let per_stream = gpu.variant.loads / demand.streams.max(1);
        let loads = if demand.cell_cost > MAX_UNROLLED_COST {
            1
        } else if demand.folds_down || demand.folds_rows {
            per_stream
        } else {
            per_stream.min(MAP_LOADS)
        };
        let threads = if held_columns > 0 {
            HEAVY_THREADS
        } else {
            THREADS
        };
        let is_short_fold =
            demand.is_plain && demand.folds_down && demand.rows <= STEPS_OF_A_DISPATCH * 64 * loads;
        let (lanes, max_cells) = if demand.folds_rows {
            (lanes_for(width), MAX_CELLS)
        } else if let Some(cells) = MAX_HELD.checked_div(held_columns) {
            (lanes_for(width).min(WARP), cells.min(4))
        } else if is_short_fold && width > 4 {
            // Partial results are few rows of many columns. Thin strips finish them in one kernel,
            // with many workgroups.
            (if demand.rows <= 8 * loads { WARP } else { 4 }, 1)
        } else {
            (
                lanes_for(width.min(WARP * 2))
                    .max(width.div_ceil(4).next_power_of_two().min(THREADS)),
                loads.clamp(1, 4),
            )
        };
        let strips = width.div_ceil(lanes * max_cells);
        let cells = width.div_ceil(lanes * strips);
        let rows = (loads / cells).min(MAX_NARROW_CELLS / narrow_width.max(1));
        // All the small vectors of an iterative solver then share a shader.
        let rows = if demand.rows <= threads / lanes {
            1
        } else {
            previous_power_of_two(rows)
        };
        let (has_strips, prefetches) = (strips > 1, held_columns > 0);
        Self {
            threads,
            lanes,
            cells,
            rows,
            narrow_width,
            has_strips,
            prefetches,
            is_column_major: false,
            gram: None,
        }
    }

    /// How many workgroups of a heavy kernel fit the 64 Ki registers of a multiprocessor, by an
    /// estimate.
    fn resident_workgroups(self, gpu: &Gpu, demand: &Demand) -> usize {
        const OTHER_REGISTERS: usize = 36;
        let loaded = self.rows * self.cells;
        let narrow =
            self.cells * demand.held_columns + 2 * loaded + self.rows * self.narrow_width / 2;
        let numbers = self
            .gram
            .map_or(narrow, |tiling| tiling.side * (tiling.side + 2) + loaded);
        let registers =
            numbers * gpu.settings.precision.bytes() / size_of::<u32>() + OTHER_REGISTERS;
        ((64 << 10) / (registers.min(256) * self.threads)).clamp(1, 4)
    }

    /// The rows that a workgroup takes in one step.
    pub fn step_rows(self) -> usize {
        self.threads / self.lanes * self.rows
    }

    /// The neighbouring rows of a lane group, which is also how many lanes hold different cells of
    /// a column.
    pub fn run(self) -> usize {
        if self.is_column_major {
            1
        } else {
            self.rows.min(self.lanes)
        }
    }

    /// How many columns of a narrow value lie side by side in a lane group.
    pub fn narrow_lanes(self) -> usize {
        (self.lanes / self.run()).min(self.narrow_width.next_power_of_two())
    }

    /// The columns of a narrow value that a thread holds.
    pub fn narrow_cells(self) -> usize {
        self.narrow_width.div_ceil(self.narrow_lanes())
    }

    pub fn describe(self, kernel: &mut Kernel) {
        kernel
            .lane_groups(self.lanes)
            .constant("CELLS", self.cells)
            .constant("ROWS", self.rows);
        kernel
            .constant("RUN", self.run())
            .constant("OWN_ROWS", self.rows / self.run());
        kernel
            .constant("NARROW_WIDTH", self.narrow_width)
            .constant("NARROW_LANES", self.narrow_lanes());
        kernel
            .constant("NARROW_CELLS", self.narrow_cells())
            .constant("HAS_STRIPS", self.has_strips);
        kernel
            .constant("PREFETCHES", self.prefetches)
            .constant("COLUMN_MAJOR", self.is_column_major);
        kernel.constant("GRAM", self.gram.is_some());
        if let Some(tiling) = self.gram {
            tiling.describe(kernel, self.step_rows());
        }
    }
}
