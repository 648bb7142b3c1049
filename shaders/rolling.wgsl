// The windows that lie within `source`. A thread takes the CHUNK windows that start in one chunk of one column.
//
// Each is the end of that chunk, some whole chunks, and the start of what follows. TOTALS folds the chunks from the
// second on, and the host rolls a window over those, with this same shader, into `spanned`.

fn cell(row: u32, col: u32) -> real { return source(min(row, p.source_rows - 1u), col); }

fn run(workgroup: u32, thread: u32) {
    let item = workgroup * THREADS + thread;
    let chunk = item / p.source_cols;
    let col = item % p.source_cols;
    if chunk >= p.chunks {
        return;
    }
#if TOTALS
    var total = identity(HOW);
#for i CHUNK
    total = merge(HOW, total, source((chunk + 1u) * CHUNK + $iu, col));
#end
    set_result(chunk, col, total);
#else
    let top = chunk * CHUNK;
    var ends: array<real, CHUNK>;
    var end = identity(HOW);
#for i CHUNK
    end = keep(merge(HOW, source(top + CHUNK - 1u - $iu, col), end));
    ends[CHUNK - 1u - $iu] = end;
    let entering_$i = cell(top + p.window + $iu, col);
#end
    var rest = identity(HOW);
#if SPANS
    rest = spanned(chunk, col);
#end
    for (var row = p.window / CHUNK * CHUNK; row < p.window; row++) {
        rest = keep(merge(HOW, rest, source(top + row, col)));
    }
#for i CHUNK
    if top + $iu < p.windows {
        let folded = merge(HOW, ends[$iu], rest);
#if DIVIDES
        set_result(top + $iu, col, op_div(folded, p.divisor));
#else
        set_result(top + $iu, col, folded);
#end
    }
    rest = keep(merge(HOW, rest, entering_$i));
#end
#end
}
