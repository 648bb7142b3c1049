// The five scans, by reduce-then-scan. A workgroup takes a strip of WIDTH columns, and a span of rows in tiles.
//
// TOTALS folds each span. The host scans those totals, with this same shader, into `ends`: the value predicted for each
// span's last row. APPLY then scans each span from the end before it. Within a tile, a thread takes CHUNK rows of one
// column, and a scan in workgroup memory predicts the value above them. Every order is fixed, and so are the bits.
//
// A stretch's own total can overflow or meet 0 x Inf where the serial loop does not. So each thread checks that it
// arrives at the next one's prediction, and marks it for `scan_repair` if not.

#import scan_step

const TILE_ROWS = CHUNKS * CHUNK;
const SOURCE_WIDTH = WIDTH + PAIRS;

// Two halves take turns, so that a level of the scan needs one barrier.
var<workgroup> effects: array<real, 2u * (1u + PAIRS + GROUPED) * THREADS>;

fn publish(turn: u32, thread: u32, effect: Effect) {
    effects[turn % 2u * THREADS + thread] = effect.x;
#if PAIRS
    effects[(2u + turn % 2u) * THREADS + thread] = effect.y;
#end
#if GROUPED
    effects[(2u + 2u * PAIRS + turn % 2u) * THREADS + thread] = effect.z;
#end
    workgroupBarrier();
}

fn published(turn: u32, thread: u32) -> Effect {
    let at = turn % 2u * THREADS + thread;
    return Effect(effects[at], effects[at + 2u * PAIRS * THREADS], effects[at + 2u * (PAIRS + GROUPED) * THREADS]);
}

#if STAGED
// With few columns neighbouring threads are a chunk apart, so cells pass through workgroup memory in their order.
// The padding puts each thread's cell in a bank of its own.
var<workgroup> stage: array<real, CHUNKS * SOURCE_WIDTH * (CHUNK + 1u)>;

fn staged(row: u32, col: u32) -> u32 { return (row + row / CHUNK) * SOURCE_WIDTH + col; }
#end

fn run(workgroup: u32, thread: u32) {
    let span = workgroup / p.strips;
    let chunk = min(thread / WIDTH, CHUNKS - 1u);
    let lane = thread % WIDTH;
    let col = min(workgroup % p.strips * WIDTH + lane, p.cols - 1u);
    let is_owner = (thread < CHUNKS * WIDTH) & (workgroup % p.strips * WIDTH + lane < p.cols);
    let start = span * p.span_rows;
    let end = min(start + p.span_rows, p.rows);
#if TOTALS
    var total: Effect;
#else
    var above = identity(HOW);
    if span > 0u {
        above = ends(span - 1u, col);
    } else if p.carried == 1u {
        above = carry(0u, col);
    }
#end

    for (var top = start; top < end; top += TILE_ROWS) {
        let first = top + chunk * CHUNK;
#if STAGED
#for n LOADS
        let from_$n = vec2(min(($nu * THREADS + thread) / SOURCE_WIDTH, TILE_ROWS), ($nu * THREADS + thread) % SOURCE_WIDTH);
        let loaded_$n = source(min(top + min(from_$n.x, TILE_ROWS - 1u), p.rows - 1u), from_$n.y);
#end
        workgroupBarrier();
#for n LOADS
        if from_$n.x < TILE_ROWS {
            stage[staged(from_$n.x, from_$n.y)] = loaded_$n;
        }
#end
        workgroupBarrier();
        let own = staged(chunk * CHUNK, lane);
#for i CHUNK
        let next_$i = effect_of(stage[own + $iu * SOURCE_WIDTH], stage[own + $iu * SOURCE_WIDTH + PAIRS], first + $iu);
#end
#else
#for i CHUNK
        let next_$i = effect_at(first + $iu, col);
#end
        workgroupBarrier();
#end

        // From the top of the tile to the end of this thread's chunk.
        var reach = next_0;
#for i CHUNK
        if $iu > 0u {
            reach = compose(reach, next_$i);
        }
#end
#for level LEVELS
        publish($levelu, thread, reach);
        if chunk >= (1u << $levelu) {
            reach = compose(published($levelu, thread - (WIDTH << $levelu)), reach);
        }
#end
        publish(LEVELS, thread, reach);
        let whole_tile = published(LEVELS, (CHUNKS - 1u) * WIDTH + lane);

#if TOTALS
        total = select(compose(total, whole_tile), whole_tile, top == start);
#else
        var value = above;
        if chunk > 0u {
            value = advance(above, published(LEVELS, thread - WIDTH));
        }
        var last: Effect;
#for i CHUNK
        last = next_$i;
        value = advance(value, last);
        let value_$i = value;
#end
#if CHECKED
        // The last chunk of a span answers for the next span's prediction.
        var predicted = advance(above, reach);
        if first + CHUNK == end {
            predicted = ends(span, col);
        }
        if is_owner & !accepts(predicted, value, last) {
            mark(first + CHUNK, col);
        }
#end
        above = advance(above, whole_tile);

#if STAGED
        if is_owner {
#for i CHUNK
            stage[own + $iu * SOURCE_WIDTH] = value_$i;
#end
        }
        workgroupBarrier();
#for n CHUNK
        let to_$n = vec2(($nu * THREADS + thread) / WIDTH, ($nu * THREADS + thread) % WIDTH);
        if to_$n.x < min(TILE_ROWS, end - top) {
            set_result(top + to_$n.x, to_$n.y, stage[staged(to_$n.x, to_$n.y)]);
        }
#end
#else
#for i CHUNK
        if is_owner & (first + $iu < end) {
            set_result(first + $iu, col, value_$i);
        }
#end
#end
#end
    }

#if TOTALS
    if is_owner & (chunk == 0u) {
        set_totals(span, col, total.x);
#if PAIRS
        set_totals(span, 1u, total.y);
#end
#if GROUPED
        if col == 0u {
            set_total_restarts(span, 0u, total.z);
        }
#end
#if CHECKED
        atomicStore(&marks[mark_at(span, col)], 0u);
        if span == 0u {
            atomicStore(&marks[col], 0u);
        }
#end
    }
#end
}
