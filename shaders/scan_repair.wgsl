// Scans again, serially, what `scan` has marked as started from a wrong prediction. A thread takes one column of the
// spans from `p.first_span` to `p.end_span`. In each it goes on until it is past the mark and agrees with the result.

#import scan_step

fn repair(span: u32, col: u32, marked: u32) {
    let end = min((span + 1u) * p.span_rows, p.rows);
    // The very first chunk starts from the carry, which is no prediction.
    var first = max(span * p.span_rows, CHUNK);
    var value = result(first - 1u, col);
    var agrees = false;
    for (; first < end && !(agrees && first > marked); first += CHUNK) {
        let stored = result(min(first + CHUNK, end) - 1u, col);
#for i CHUNK
        let next_$i = effect_at(first + $iu, col);
#end
        var last: Effect;
#for i CHUNK
        if first + $iu < end {
            last = next_$i;
            value = advance(value, last);
            set_result(first + $iu, col, value);
        }
#end
        agrees = accepts(stored, value, last);
    }
    if !agrees {
        mark(end, col);
    }
}

fn run(workgroup: u32, thread: u32) {
    let col = workgroup * THREADS + thread;
    if col >= p.cols || atomicLoad(&marks[col]) == 0u {
        return;
    }
    for (var span = p.first_span; span < p.end_span; span++) {
        let marked = atomicLoad(&marks[mark_at(span, col)]);
        if marked > 0u {
            repair(span, col, marked);
        }
    }
}
