// The five scans, in chunks of CHUNK rows. A thread takes one column of one chunk.
//
// TOTALS folds each chunk. The host scans those totals, with this same kernel, into `ends`: the value predicted for
// each chunk's last row. APPLY then scans each chunk from the end before it. A chunk's own total can overflow or meet
// 0 x Inf where the serial loop does not, so APPLY flags each prediction that it does not arrive at, and REPAIR scans
// again from there, serially, until the predictions hold. `cumsumprod` (PAIRS) scans pairs of offset and multiplier.

#if STAGED
// With few columns neighbouring threads are a chunk apart, so cells pass through workgroup memory in their order.
const CHUNKS = THREADS / COLS;
const SOURCE_COLS = COLS + PAIRS;
var<workgroup> stage: array<real, CHUNKS * SOURCE_COLS * (CHUNK + 1u)>;

fn staged(row: u32, col: u32) -> u32 {
    return ((row / CHUNK) % CHUNKS * SOURCE_COLS + col) * (CHUNK + 1u) + row % CHUNK;
}

fn load(row: u32, col: u32) -> real { return stage[staged(row, col)]; }
#else
fn load(row: u32, col: u32) -> real { return source(min(row, p.rows - 1u), col); }
#end

// A row's cell, and for PAIRS its multiplier.
fn entry(row: u32, col: u32) -> vec2<real> { return vec2(load(row, col), load(row, col + PAIRS)); }

fn advance(so_far: real, next: vec2<real>) -> real {
#if PAIRS
    return keep(next.x + keep(next.y * so_far));
#else
    return keep(merge(HOW, so_far, next.x));
#end
}

#if CHECKED
// Row 0 of `flags` says whether any chunk of a column starts from a wrong prediction. Each later row says so for
// BLOCK chunks.
fn flag_row(chunk: u32) -> u32 { return 1u + chunk / BLOCK; }
#end

#if TOTALS
fn take(chunk: u32, col: u32) {
    var total = entry(chunk * CHUNK, col);
#for i LATER_ROWS
    let next_$i = entry(chunk * CHUNK + $iu + 1u, col);
    total = vec2(advance(total.x, next_$i), total.y * next_$i.y);
#end
    set_totals(chunk, col, total.x);
#if PAIRS
    set_totals(chunk, 1u, total.y);
#end
#if CHECKED
    if chunk == 0u {
        set_flags(0u, col, ZERO);
    }
    if chunk == 0u || (chunk + 1u) % BLOCK == 0u {
        set_flags(flag_row(chunk + 1u), col, ZERO);
    }
#end
}
#else
fn store(row: u32, col: u32, value: real) {
#if STAGED
    stage[staged(row, col)] = value;
#else
    if row < p.rows {
        set_result(row, col, value);
    }
#end
}

#if CHECKED
// Whether the prediction for the end of `chunk` can stand for the value arrived at, as in `Scan::accepts_carry`.
fn accepts(chunk: u32, col: u32, arrived: real) -> bool {
    let predicted = ends(chunk, col);
    var size = abs(arrived);
#if PAIRS
    // A sum that passes near 0 keeps the rounding of its terms. That is common, and a repair is slow.
    if !is_zero(arrived) & !same(predicted, arrived) {
        size = max(size, abs(source(chunk * CHUNK + LATER_ROWS, 0u)));
    }
#end
    let close = MULTIPLIES == 0u || abs(predicted - arrived) <= p.tolerance * size;
    return same(predicted, arrived) | (is_finite(predicted) & is_finite(arrived) & close);
}
#end

// Returns the value in the chunk's last row.
fn scan_chunk(chunk: u32, col: u32, start: real) -> real {
#for i CHUNK
    let next_$i = entry(chunk * CHUNK + $iu, col);
#end
    var value = start;
#for i CHUNK
    value = advance(value, next_$i);
    store(chunk * CHUNK + $iu, col, value);
#end
    return value;
}
#end

#if APPLY
fn take(chunk: u32, col: u32) {
    var start = identity(HOW);
    if chunk > 0u {
        start = ends(chunk - 1u, col);
    } else if p.carried == 1u {
        start = carry(0u, col);
    }
    let end = scan_chunk(chunk, col, start);
#if CHECKED
    if chunk + 1u < p.chunks && !accepts(chunk, col, end) {
        set_flags(0u, col, ONE);
        set_flags(flag_row(chunk + 1u), col, ONE);
    }
#end
}
#end

#if REPAIR
// One thread a column, for the chunks from `p.first` to `p.chunks`.
fn run(group: u32, thread: u32) {
    let col = group * THREADS + thread;
    if col >= p.cols || is_zero(flags(0u, col)) {
        return;
    }
    for (var chunk = p.first; chunk < p.chunks; chunk++) {
        let start = result(chunk * CHUNK - 1u, col);
        if !accepts(chunk - 1u, col, start) {
            scan_chunk(chunk, col, start);
        } else if is_zero(flags(flag_row(chunk), col)) {
            chunk |= BLOCK - 1u;
        }
    }
}
#else
#if STAGED
fn run(group: u32, thread: u32) {
    let top = group * CHUNKS * CHUNK;
    let bottom = min(top + CHUNKS * CHUNK, p.rows);
#for n LOADS
    let from_$n = vec2(top + ($nu * THREADS + thread) / SOURCE_COLS, ($nu * THREADS + thread) % SOURCE_COLS);
    let cell_$n = source(min(from_$n.x, bottom - 1u), from_$n.y);
#end
#for n LOADS
    if from_$n.x < bottom {
        stage[staged(from_$n.x, from_$n.y)] = cell_$n;
    }
#end
    workgroupBarrier();
    let chunk = group * CHUNKS + thread / COLS;
    if thread / COLS < CHUNKS && chunk < p.chunks {
        take(chunk, thread % COLS);
    }
#if APPLY
    workgroupBarrier();
#for n CHUNK
    let to_$n = vec2(top + ($nu * THREADS + thread) / COLS, ($nu * THREADS + thread) % COLS);
    if to_$n.x < bottom {
        set_result(to_$n.x, to_$n.y, load(to_$n.x, to_$n.y));
    }
#end
#end
}
#else
fn run(group: u32, thread: u32) {
    let index = group * THREADS + thread;
    if index / p.cols < p.chunks {
        take(index / p.cols, index % p.cols);
    }
}
#end
#end
