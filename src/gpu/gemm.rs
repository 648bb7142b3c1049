//! Chooses the tiles of `gemm.wgsl` for a product, and records it.

use super::expression::Accessor;
use super::graph::{Graph, Id};
use super::memory::Tile;
use super::{Gpu, GpuError, Result};
use crate::matrix::Shape;
use crate::ops::{Over, Reduction};

/// The longest sum that one thread adds up serially.
const MAX_SPAN: usize = 8192;
/// The shortest that is worth a partial result.
const MIN_SPAN: usize = 64;
/// The threads of a workgroup, down and across its tile.
const WORKGROUPS: [Shape; 7] = [
    Shape::new(16, 8),
    Shape::new(8, 16),
    Shape::new(8, 8),
    Shape::new(16, 16),
    Shape::new(32, 4),
    Shape::new(4, 32),
    Shape::new(64, 2),
];
/// The longest side of a workgroup's tile.
pub const MAX_TILE_SIDE: usize = 128;
/// The cells that a thread holds on their way to the stage.
const MAX_LOADS: usize = 20;
/// The multiply-adds of a thread in a stage. With twice as many an H100 takes a third longer.
const MAX_UNROLLED: usize = 256;
/// The float64 numbers that workgroup memory serves at once.
pub const BANKS: usize = 16;

/// An operand of a product.
#[derive(Clone, Copy)]
pub struct Side {
    pub id: Id,
    /// The length of the axis that is not summed over.
    pub len: usize,
    /// Whether the sum runs along the operand's rows, where neighbouring cells lie.
    pub along_rows: bool,
}

impl Side {
    /// An operand that is summed down its rows.
    pub fn down(graph: &Graph, id: Id) -> Self {
        Self {
            id,
            len: graph.width(id),
            along_rows: false,
        }
    }

    /// A stored operand that is summed down its rows.
    pub fn stored(graph: &mut Graph, tile: &Tile) -> Self {
        let along_rows = !tile.is_row_major();
        Self {
            id: graph.cells(tile.transposed_if(along_rows)),
            len: tile.shape.cols,
            along_rows,
        }
    }
}

#[derive(Clone, Copy)]
struct Tiling {
    threads: Shape,
    /// A thread's sums.
    each: Shape,
    /// The workgroup tiles down and across the result.
    tiles: Shape,
    /// The steps in a stage.
    depth: usize,
}

impl Tiling {
    /// The tiling that should be quickest.
    fn choose(gpu: &Gpu, result: Shape, symmetric: bool) -> Option<Self> {
        let largest = gpu.variant.gemm_tile();
        let largest = if symmetric {
            Shape::new(largest.cols, largest.cols)
        } else {
            largest
        };
        let with_threads = |threads: Shape| {
            let cut = |len: usize, threads: usize, most: usize| {
                let tiles = len.div_ceil((threads * most).min(MAX_TILE_SIDE));
                (tiles, len.div_ceil(tiles * threads))
            };
            let (down, rows) = cut(result.rows, threads.rows, largest.rows);
            let (across, cols) = cut(result.cols, threads.cols, largest.cols);
            let (each, tiles) = (Shape::new(rows, cols), Shape::new(down, across));
            // Small tiles take deeper stages, so that as many loads are in flight.
            let depths = [16, 8, 4]
                .into_iter()
                .filter(|&depth| depth * each.cells() <= MAX_UNROLLED);
            depths
                .map(|depth| Self {
                    threads,
                    each,
                    tiles,
                    depth,
                })
                .find(|tiling| tiling.fits(gpu))
        };
        let workgroups = WORKGROUPS
            .into_iter()
            .filter(|threads| !symmetric || threads.rows == threads.cols);
        workgroups
            .filter_map(with_threads)
            .min_by_key(|tiling| tiling.count(symmetric) * tiling.cycles())
    }

    fn tile(self) -> Shape {
        Shape::new(
            self.threads.rows * self.each.rows,
            self.threads.cols * self.each.cols,
        )
    }

    fn count(self, symmetric: bool) -> usize {
        if symmetric {
            self.tiles.rows * (self.tiles.rows + 1) / 2
        } else {
            self.tiles.cells()
        }
    }

    /// For each operand: the loads of a thread in a stage, and the distance between staged steps.
    fn staging(self) -> [(usize, usize); 2] {
        let loaders = self.threads.cells() / self.depth;
        [self.tile().rows, self.tile().cols].map(|extent| {
            let loads = extent.div_ceil(loaders);
            // The padding spreads a stretch that was read along k over the banks.
            (
                loads,
                (loads * loaders).next_multiple_of(BANKS) + BANKS / self.depth,
            )
        })
    }

    fn fits(self, gpu: &Gpu) -> bool {
        let [left, right] = self.staging();
        let bytes = gpu.bytes(Shape::new(2 * self.depth, left.1 + right.1));
        bytes <= gpu.limits.workgroup_bytes && left.0 + right.0 <= MAX_LOADS
    }

    /// A forecast of the time for one step of a tile: its arithmetic or its reads of the stage, and
    /// its loads.
    fn cycles(self) -> usize {
        let (each, tile, threads) = (self.each, self.tile(), self.threads.cells());
        threads * each.cells().max(3 * (each.rows + each.cols)) + 8 * (tile.rows + tile.cols)
    }
}

impl Graph<'_> {
    /// The sums of `depth` products, for each position of the left side and each of the right.
    pub fn gemm(&self, [left, right]: [Side; 2], depth: usize, symmetric: bool) -> Result<Tile> {
        let (gpu, shape) = (self.gpu, Shape::new(left.len, right.len));
        let tiling = Tiling::choose(gpu, shape, symmetric)
            .ok_or(GpuError::Unfit("workgroup memory is too small"))?;
        let (Tiling { threads, each, .. }, tiles) = (tiling, tiling.count(symmetric));
        // The sums are cut into as many parts as fill the card once, or whole multiples of that.
        let threads_at_once =
            gpu.variant.multiprocessors * if each.cells() > 32 { 256 } else { 512 };
        let wave = (threads_at_once / (threads.cells() * tiles)).max(1);
        let parts = (wave * depth.div_ceil(wave * MAX_SPAN)).min(depth.div_ceil(MIN_SPAN));
        let span = depth.div_ceil(parts).next_multiple_of(tiling.depth);
        let partial = gpu.tile(Shape::new(depth.div_ceil(span), shape.cells()))?;

        let mut kernel = gpu.kernel("gemm", threads.cells());
        let operand = |name, side: Side| {
            (
                Accessor {
                    name,
                    is_transposed: side.along_rows,
                },
                side.id,
            )
        };
        self.provide(
            &[operand("left", left), operand("right", right)],
            &mut kernel,
        );
        let [(left_loads, left_stride), (right_loads, right_stride)] = tiling.staging();
        kernel
            .constant("DOWN", threads.rows)
            .constant("ACROSS", threads.cols)
            .constant("DEPTH", tiling.depth);
        kernel
            .constant("ROWS", each.rows)
            .constant("COLS", each.cols)
            .constant("SYMMETRIC", symmetric);
        kernel
            .constant("LEFT_LOADS", left_loads)
            .constant("LEFT_STRIDE", left_stride);
        kernel
            .constant("RIGHT_LOADS", right_loads)
            .constant("RIGHT_STRIDE", right_stride);
        kernel
            .constant("LEFT_ALONG_K", left.along_rows)
            .constant("RIGHT_ALONG_K", right.along_rows);
        kernel
            .parameter("tiles", tiles)
            .parameter("tiles_across", tiling.tiles.cols)
            .parameter("span", span);
        kernel
            .parameter("rows", shape.rows)
            .parameter("cols", shape.cols)
            .parameter("depth", depth);
        kernel
            .write("partial", &partial)
            .run(partial.shape.rows * tiles, shape.cells() * depth)?;
        Ok(gpu
            .folded(Reduction::Sum, Over::Rows, partial)?
            .reshaped(shape))
    }
}
