// The part of `map_reduce` that sums one triangle of a Gram matrix.
//
// Each step's rows are staged in workgroup memory, in two halves that take turns, so a step needs one barrier. A thread
// keeps SIDE x SIDE sums in registers. Its tile takes every TILES-th column, so neighbours read neighbouring banks.
// Four threads form a block of 2 x 2 tiles, in which each read is shared by two neighbours and costs half as much.
// The blocks of one triangle are a slice, and SLICES of them take turns at the staged rows.

#import triangle

const HALF = OPERANDS * STEP_ROWS * STRIDE;

var<workgroup> stage: array<real, 2u * HALF>;

fn staged_at(operand: u32, row: u32, col: u32) -> u32 { return (operand * STEP_ROWS + row) * STRIDE + col; }

// The first row and column of a thread's tile.
fn tile_of(thread: u32) -> vec2u {
    return 2u * in_triangle(thread % SLICE_THREADS / 4u) + vec2((thread >> 1u) & 1u, thread & 1u);
}
