//! Which product kernel suits a shape, and how it shares the result and the sums among threads.

use super::Gpu;
use super::kernel::{Kernel, THREADS};
use super::product::Side;
use crate::matrix::Shape;

/// The longest sum that one thread adds up serially.
const LONGEST_SUM: usize = 8192;
/// The shortest that is worth a partial result.
const SHORTEST_SUM: usize = 64;
/// A result that is this small, or this thin, would leave most of a workgroup's tile empty.
pub const SMALL_SIDE: usize = 128;
const THIN_SIDE: usize = 16;
const LARGEST_THIN_RESULT: usize = 1 << 17;
/// The cells of one operand that a thread holds on their way to the stage.
const MOST_LOADS: usize = 8;
/// The cells after each step of a stage, as in `gemm.wgsl`.
const PADDING: usize = 2;

/// A product kernel that lacks only its operands and its result.
pub struct Plan<'a> {
    pub kernel: Kernel<'a>,
    /// The partial sums that it leaves for each cell.
    pub parts: usize,
    pub groups: usize,
}

/// How a result is cut into tiles.
#[derive(Clone, Copy)]
struct Tiling {
    down: usize,
    across: usize,
    symmetric: bool,
}

impl Tiling {
    fn new(result: Shape, tile: Shape, symmetric: bool) -> Self {
        Self { down: result.rows.div_ceil(tile.rows), across: result.cols.div_ceil(tile.cols), symmetric }
    }

    fn count(self) -> usize {
        if self.symmetric { self.down * (self.down + 1) / 2 } else { self.down * self.across }
    }

    /// The smallest tile with which this tiling covers `result`.
    fn tile(self, result: Shape) -> Shape {
        Shape::new(result.rows.div_ceil(self.down), result.cols.div_ceil(self.across))
    }
}

/// About `wanted` parts of a sum of `depth` terms.
fn parts(depth: usize, wanted: usize) -> usize {
    wanted.clamp(depth.div_ceil(LONGEST_SUM), depth.div_ceil(SHORTEST_SUM))
}

/// The constants of `gemm.wgsl`.
struct Stage {
    /// A workgroup's tile, in threads.
    threads: Shape,
    /// A thread's tile, in cells.
    each: Shape,
    depth: usize,
    slices: usize,
    shared: bool,
}

impl Gpu {
    pub(super) fn plan_product(&self, sides @ [left, right]: [Side; 2], depth: usize, symmetric: bool) -> Plan<'_> {
        let shape = Shape::new(left.len, right.len);
        let (short, long) = (shape.rows.min(shape.cols), shape.rows.max(shape.cols));
        let is_small = long <= SMALL_SIDE || (short <= THIN_SIDE && shape.cells() <= LARGEST_THIN_RESULT);
        // Without a stage, many threads wait for the same few cells, or neighbours read cells that lie far apart.
        let wants_stage = long <= SMALL_SIDE && (short > THIN_SIDE || left.along_rows || right.along_rows);
        if !is_small || depth < long {
            self.in_workgroup_tiles(sides, depth, symmetric)
        } else if wants_stage && self.variant.crossprod_staged {
            self.in_one_tile(sides, depth, symmetric)
        } else {
            self.in_registers(shape, depth, symmetric)
        }
    }

    fn product_kernel(&self, file: &'static str, tiling: Tiling, each: Shape) -> Kernel<'_> {
        let mut kernel = self.kernel(file, THREADS);
        kernel.constant("ROWS", each.rows).constant("COLS", each.cols);
        kernel.parameter("tiles", tiling.count()).parameter("tiles_across", tiling.across);
        kernel
    }

    fn in_registers(&self, shape: Shape, depth: usize, symmetric: bool) -> Plan<'_> {
        let side = self.variant.crossprod_tile;
        let tiling = Tiling::new(shape, Shape::new(side, side), symmetric);
        // A larger register tile leaves room for fewer threads.
        let parts = parts(depth, self.variant.workgroups * THREADS * 8 / (side * side) / tiling.count());
        let mut kernel = self.product_kernel("crossprod", tiling, tiling.tile(shape));
        kernel.parameter("parts", parts).parameter("tiles_down", tiling.down);
        Plan { kernel, parts, groups: (parts * tiling.count()).div_ceil(THREADS) }
    }

    /// Each workgroup computes the whole of a small result, over its own span of the sum.
    fn in_one_tile(&self, sides @ [left, right]: [Side; 2], depth: usize, symmetric: bool) -> Plan<'_> {
        let shape = Shape::new(left.len, right.len);
        let mut tilings = (self.variant.crossprod_tile..).map(|n| Tiling::new(shape, Shape::new(n, n), symmetric));
        let tiling = tilings.find(|tiling| tiling.count() <= THREADS).expect("a large enough tile covers the result");
        let (each, shared) = (tiling.tile(shape), left == right);
        let (height, width) = (tiling.down * each.rows, tiling.across * each.cols);
        let step_bytes = self.bytes(Shape::new(1, height + PADDING + if shared { 0 } else { width + PADDING }));
        let steps = (MOST_LOADS * THREADS / height.max(width)).min(self.limits.workgroup_bytes / step_bytes);
        let slices = (THREADS / tiling.count()).min(steps);
        let threads = Shape::new(tiling.down, tiling.across);
        let stage = Stage { threads, each, depth: steps / slices * slices, slices, shared };

        let (mut kernel, groups) = self.staged(stage, tiling, sides, depth, self.variant.workgroups / 4);
        kernel.constant("WHOLE", true);
        Plan { kernel, parts: groups * slices, groups }
    }

    /// A thin result gets a tall, thin tile.
    fn in_workgroup_tiles(&self, sides @ [left, right]: [Side; 2], depth: usize, symmetric: bool) -> Plan<'_> {
        let (side, square) = (self.variant.gemm_tile, THREADS.isqrt());
        let cols = if symmetric || right.len > 4 * square { side } else { right.len.min(4) };
        let across = if symmetric { square } else { right.len.div_ceil(cols).next_power_of_two().min(square) };
        let (threads, each) = (Shape::new(THREADS / across, across), Shape::new(side.min(across), cols));
        let tile = Shape::new(threads.rows * each.rows, across * cols);
        let fits = self.bytes(Shape::new(8, tile.rows + tile.cols + 2 * PADDING)) <= self.limits.workgroup_bytes;
        let stage = Stage { threads, each, depth: if fits { 8 } else { 4 }, slices: 1, shared: false };

        let tiling = Tiling::new(Shape::new(left.len, right.len), tile, symmetric);
        let (kernel, parts) = self.staged(stage, tiling, sides, depth, self.variant.workgroups / 4 / tiling.count());
        Plan { kernel, parts, groups: parts * tiling.count() }
    }

    /// Sets up `gemm.wgsl`, and returns it with the number of spans, about `wanted`, that the sums are cut into.
    fn staged(
        &self,
        stage: Stage,
        tiling: Tiling,
        [left, right]: [Side; 2],
        depth: usize,
        wanted: usize,
    ) -> (Kernel<'_>, usize) {
        let Stage { threads, each, slices, shared, .. } = stage;
        let span = depth.div_ceil(parts(depth.div_ceil(slices), wanted)).next_multiple_of(stage.depth);
        let loads = |extent: usize| (stage.depth * extent).div_ceil(THREADS);
        let mut kernel = self.product_kernel("gemm", tiling, each);
        kernel.constant("DOWN", threads.rows).constant("ACROSS", threads.cols).constant("DEPTH", stage.depth);
        kernel.constant("SLICES", slices).constant("SHARED", shared).parameter("span", span);
        kernel.constant("LEFT_LOADS", loads(threads.rows * each.rows)).constant("LEFT_ALONG_K", left.along_rows);
        kernel.constant("RIGHT_LOADS", if shared { 0 } else { loads(threads.cols * each.cols) });
        kernel.constant("RIGHT_ALONG_K", right.along_rows);
        (kernel, depth.div_ceil(span))
    }
}
