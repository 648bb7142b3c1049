// The sums over k of `left(k, row) * right(k, col)`, in workgroup tiles. The host writes both operands: a plain load,
// or a chain of maps. A long inner dimension is split into parts of `p.span`, each with a row of `partial`.
//
// A workgroup stages DEPTH steps of both operands in workgroup memory, in two halves that take turns, so a stage needs
// one barrier. The next stage's loads are under way while it multiplies. Each of DOWN x ACROSS threads keeps
// ROWS x COLS sums in registers, interleaved with its neighbours', so that its stores are coalesced. Four threads form
// a block of 2 x 2, in which each read of the stage is shared by two neighbours and costs half as much.

#import triangle
#insert OPERANDS

const HEIGHT = DOWN * ROWS;
const WIDTH = ACROSS * COLS;
// The threads that load one step.
const LOADERS = THREADS / DEPTH;
const HALF = DEPTH * (LEFT_STRIDE + RIGHT_STRIDE);

var<workgroup> stage: array<real, 2u * HALF>;

// The step and the first position that a thread loads. Neighbouring threads read neighbouring addresses.
fn first_load(thread: u32, along_k: u32) -> vec2u {
    return select(vec2(thread / LOADERS, thread % LOADERS), vec2(thread % DEPTH, thread / DEPTH), along_k == 1u);
}

fn store(part: u32, tile: vec2u, row: u32, col: u32, sum: real) {
    if row >= p.rows || col >= p.cols {
        return;
    }
#if SYMMETRIC
    // A tile on the diagonal holds both a cell and its mirror image, which may be rounded differently.
    if tile.x == tile.y && row > col {
        return;
    }
    set_partial(part, col * p.cols + row, sum);
#end
    set_partial(part, row * p.cols + col, sum);
}

fn run(workgroup: u32, thread: u32) {
    let part = workgroup / p.tiles;
#if SYMMETRIC
    let tile = in_triangle(workgroup % p.tiles);
#else
    let tile = vec2(workgroup % p.tiles / p.tiles_across, workgroup % p.tiles_across);
#end
    let corner = tile * vec2(HEIGHT, WIDTH);
    let block = thread / 4u;
    let own = 2u * vec2(block / (ACROSS / 2u), block % (ACROSS / 2u)) + vec2((thread >> 1u) & 1u, thread & 1u);
    let start = part * p.span;
    let end = min(start + p.span, p.depth);

    let left_at = first_load(thread, LEFT_ALONG_K);
    let right_at = first_load(thread, RIGHT_ALONG_K);
#for n LEFT_LOADS
    let left_row_$n = min(corner.x + left_at.y + $nu * LOADERS, p.rows - 1u);
    var left_$n = fetch_left(min(start + left_at.x, end - 1u), left_row_$n);
#end
#for n RIGHT_LOADS
    let right_col_$n = min(corner.y + right_at.y + $nu * LOADERS, p.cols - 1u);
    var right_$n = fetch_right(min(start + right_at.x, end - 1u), right_col_$n);
#end
#for i ROWS
#for j COLS
    var sum_$i_$j = ZERO;
#end
#end

    var half = 0u;
    for (var k = start; k < end; k += DEPTH) {
        // Past the end of the sum both operands are 0, so that no infinity meets a 0.
#for n LEFT_LOADS
        stage[half + left_at.x * LEFT_STRIDE + left_at.y + $nu * LOADERS] =
            select(ZERO, finish_left(min(k + left_at.x, end - 1u), left_row_$n, left_$n), k + left_at.x < end);
#end
#for n RIGHT_LOADS
        stage[half + DEPTH * LEFT_STRIDE + right_at.x * RIGHT_STRIDE + right_at.y + $nu * LOADERS] =
            select(ZERO, finish_right(min(k + right_at.x, end - 1u), right_col_$n, right_$n), k + right_at.x < end);
#end
#for n LEFT_LOADS
        left_$n = fetch_left(min(k + DEPTH + left_at.x, end - 1u), left_row_$n);
#end
#for n RIGHT_LOADS
        right_$n = fetch_right(min(k + DEPTH + right_at.x, end - 1u), right_col_$n);
#end
        workgroupBarrier();

        if after_loads(k) {
#for step DEPTH
#for j COLS
            let b_$step_$j = stage[half + DEPTH * LEFT_STRIDE + $stepu * RIGHT_STRIDE + own.y + $ju * ACROSS];
#end
#for i ROWS
            let a_$step_$i = stage[half + $stepu * LEFT_STRIDE + own.x + $iu * DOWN];
#for j COLS
            sum_$i_$j = fma(a_$step_$i, b_$step_$j, sum_$i_$j);
#end
#end
#end
        }
        half = HALF - half;
    }

#for i ROWS
#for j COLS
    store(part, tile, corner.x + own.x + $iu * DOWN, corner.y + own.y + $ju * ACROSS, sum_$i_$j);
#end
#end
}
