// For each column, the number of values in each bin between its `p.edges` ascending edges.
//
// CLEAR zeroes the counters. COUNT finds each value's bin by binary search. Whole numbers add up to the same in any
// order, so it may use atomics, and `p.copies` sets of counters keep threads from queueing for a full bin. REPORT adds
// the copies up.

#if COUNT
#insert OPERANDS
#end

fn run(workgroup: u32, thread: u32) {
    let index = workgroup * THREADS + thread;
    let bins = p.cols * (p.edges + 1u);
#if CLEAR
    if index < p.copies * bins {
        atomicStore(&counts[index], 0u);
    }
#end
#if COUNT
    let row = index / p.cols;
    let col = index % p.cols;
    if row >= p.rows {
        return;
    }
    let value = x(row, col);
    var bin = 0u;
    for (var candidates = p.edges + 1u; candidates > 1u; candidates -= candidates / 2u) {
        bin += select(0u, candidates / 2u, less(edges(col, bin + candidates / 2u - 1u), value));
    }
    if !is_nan(value) {
        atomicAdd(&counts[row % p.copies * bins + col * (p.edges + 1u) + bin], 1u);
    }
#end
#if REPORT
    if index < bins {
        var total = 0u;
        for (var copy = 0u; copy < p.copies; copy++) {
            total += atomicLoad(&counts[copy * bins + index]);
        }
        set_result(0u, index, real(total));
    }
#end
}
