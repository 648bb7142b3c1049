// One walk down the rows: chains of maps, folds across each row, and folds down the rows.
//
// A group of LANES threads takes ROWS rows a step and keeps them in registers. So a row can be folded and used again
// without a second read, as `t(X) %*% f(X %*% W)` needs. The group holds a value in one of four forms:
//
//   wide       Each lane has CELLS cells of every row. Rows too long for that are cut into strips.
//   column     One cell a row, as a row fold leaves it. RUN lanes have a row each, so a costly map runs once for them all.
//   narrow     A few cells a row, as `X %*% W` leaves them. The same, with NARROW_LANES columns side by side.
//   broadcast  One cell a row, in every lane, to combine with a wide value.
//
// Loads past an edge are clamped rather than skipped, so that all threads reach every barrier. A kernel with too many
// registers for other threads to hide its loads PREFETCHES the next step's cells.

#import lane_groups

const STEP_ROWS = GROUPS * ROWS;

// A group's rows lie in runs, so that its columns and narrow values are neighbours in memory.
fn row_in_step(group: u32, i: u32) -> u32 { return (i / RUN * GROUPS + group) * RUN + i % RUN; }

#if GRAM
#import gram
#end

fn run(workgroup: u32, thread: u32) {
    let strip = select(0u, workgroup % p.strips, HAS_STRIPS == 1u);
    let part = select(workgroup, workgroup / p.strips, HAS_STRIPS == 1u);
#if COLUMN_MAJOR
    // Neighbouring threads take neighbouring rows. Lanes cannot exchange values then.
    let lane = thread / GROUPS;
    let group = thread % GROUPS;
#else
    let lane = thread % LANES;
    let group = thread / LANES;
#end
#for j CELLS
    let place_$j = (strip * CELLS + $ju) * LANES + lane;
    let has_col_$j = (HAS_STRIPS == 0u && $ju + 1u < CELLS) | (place_$j < p.cols);
    let col_$j = select(p.cols - 1u, place_$j, has_col_$j);
#end
#for j NARROW_CELLS
    let narrow_place_$j = $ju * NARROW_LANES + lane / RUN % NARROW_LANES;
    let has_narrow_col_$j = narrow_place_$j < NARROW_WIDTH;
    let narrow_col_$j = min(narrow_place_$j, NARROW_WIDTH - 1u);
#end
#if GRAM
    let slice = thread / SLICE_THREADS;
    let tile = tile_of(thread);
    var half = 0u;
#for i SIDE
#for j SIDE
    var sum_$i_$j = ZERO;
#end
#end
#end

#insert BEFORE

    let stride = p.parts * STEP_ROWS;
#if PREFETCHES
    {
        let top = part * STEP_ROWS;
#import step_rows
#insert FETCH
    }
#end
    for (var first = part * STEP_ROWS; first < p.rows; first += stride) {
        let top = first;
#import step_rows
#insert TAKE
#if GRAM
        // The cells are done with once they are staged, so the next ones can take their registers.
#insert EACH
#end
#if PREFETCHES
        {
            let top = first + stride;
#import step_rows
#insert FETCH
        }
#end
#if GRAM
        workgroupBarrier();
        if after_loads(first) & (slice < SLICES) {
#for turn TURNS
            if (($turnu + 1u) * SLICES <= STEP_ROWS) | ($turnu * SLICES + slice < STEP_ROWS) {
                let left = half + staged_at(0u, $turnu * SLICES + slice, tile.x);
                let right = half + staged_at(OPERANDS - 1u, $turnu * SLICES + slice, tile.y);
#for j SIDE
                let right_$j = stage[right + $ju * TILES];
#end
#for i SIDE
                let left_$i = stage[left + $iu * TILES];
#for j SIDE
                sum_$i_$j = fma(left_$i, right_$j, sum_$i_$j);
#end
#end
            }
#end
        }
        half = HALF - half;
#else
        if (PREFETCHES == 0u) | after_loads(first) {
#insert EACH
        }
#end
    }

#insert AFTER
#if GRAM
    if slice < SLICES {
#for i SIDE
#for j SIDE
        set_gram_partial(part * SLICES + slice, ($iu * SIDE + $ju) * SLICE_THREADS + thread % SLICE_THREADS, sum_$i_$j);
#end
#end
    }
#end
}
