// The product in workgroup tiles: square shapes, tall times skinny, and tsmm past a few columns.
//
// A workgroup stages DEPTH steps of both operands in workgroup memory while it fetches the next. Each thread keeps
// ROWS x COLS sums in registers, interleaved with its neighbours', so that reads of the stage have no bank conflicts
// and stores are coalesced. A long inner dimension is split into parts of `p.span`.
//
// A small result fits one workgroup's tile WHOLE. Then threads take only the register tiles that are needed, which is
// one triangle for tsmm, and SLICES sets of them share out the steps of each stage. Where both operands are one value,
// the stage is SHARED.

#import product

const HEIGHT = DOWN * ROWS;
const WIDTH = ACROSS * COLS;

// Two cells of padding spread a stretch that was read along k over the banks.
var<workgroup> left_stage: array<real, DEPTH * (HEIGHT + 2u)>;
#if SHARED
fn staged_right(step: u32, col: u32) -> real { return left_stage[step * (HEIGHT + 2u) + col]; }
#else
var<workgroup> right_stage: array<real, DEPTH * (WIDTH + 2u)>;
fn staged_right(step: u32, col: u32) -> real { return right_stage[step * (WIDTH + 2u) + col]; }
#end

// The step and the position that a thread's load covers. Neighbouring threads read neighbouring addresses.
fn load_at(load: u32, thread: u32, extent: u32, along_k: u32) -> vec2u {
    let index = min(load * THREADS + thread, DEPTH * extent - 1u);
    return select(vec2(index / extent, index % extent), vec2(index % DEPTH, index / DEPTH), along_k == 1u);
}

// Past the end of the sum both operands are 0, so that no infinity meets a 0.
fn fetch_left(k: u32, end: u32, row: u32) -> real {
    return select(ZERO, left(min(k, end - 1u), min(row, p.rows - 1u)), k < end);
}

fn fetch_right(k: u32, end: u32, col: u32) -> real {
    return select(ZERO, right(min(k, end - 1u), min(col, p.cols - 1u)), k < end);
}

fn run(group: u32, thread: u32) {
#if WHOLE
    let part = group;
    let tile = tile_at(thread % p.tiles, ACROSS);
    let corner = vec2(0u);
    let own = tile;
    let slice = thread / p.tiles;
#else
    let part = group / p.tiles;
    let tile = tile_at(group % p.tiles, p.tiles_across);
    let corner = tile * vec2(HEIGHT, WIDTH);
    let own = vec2(thread / ACROSS, thread % ACROSS);
    let slice = 0u;
#end
    let start = part * p.span;
    let end = min(start + p.span, p.depth);

#for i ROWS
#for j COLS
    var sum_$i_$j = ZERO;
#end
#end
#for n LEFT_LOADS
    let left_at_$n = load_at($nu, thread, HEIGHT, LEFT_ALONG_K);
    var left_$n = fetch_left(start + left_at_$n.x, end, corner.x + left_at_$n.y);
#end
#for n RIGHT_LOADS
    let right_at_$n = load_at($nu, thread, WIDTH, RIGHT_ALONG_K);
    var right_$n = fetch_right(start + right_at_$n.x, end, corner.y + right_at_$n.y);
#end

    for (var k = start; k < end; k += DEPTH) {
        workgroupBarrier();
#for n LEFT_LOADS
        left_stage[left_at_$n.x * (HEIGHT + 2u) + left_at_$n.y] = left_$n;
        left_$n = fetch_left(k + DEPTH + left_at_$n.x, end, corner.x + left_at_$n.y);
#end
#for n RIGHT_LOADS
        right_stage[right_at_$n.x * (WIDTH + 2u) + right_at_$n.y] = right_$n;
        right_$n = fetch_right(k + DEPTH + right_at_$n.x, end, corner.y + right_at_$n.y);
#end
        workgroupBarrier();

        if slice < SLICES {
            for (var turn = 0u; turn < DEPTH / SLICES; turn++) {
                let step = turn * SLICES + slice;
#for j COLS
                let b_$j = staged_right(step, own.y + $ju * ACROSS);
#end
#for i ROWS
                let a_$i = left_stage[step * (HEIGHT + 2u) + own.x + $iu * DOWN];
#for j COLS
                sum_$i_$j = fma(a_$i, b_$j, sum_$i_$j);
#end
#end
            }
        }
    }

    if slice >= SLICES {
        return;
    }
    let first = corner + own;
#for i ROWS
#for j COLS
    finish(part * SLICES + slice, tile, first.x + $iu * DOWN, first.y + $ju * ACROSS, sum_$i_$j);
#end
#end
}
