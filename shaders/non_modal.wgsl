// For each column, the number of cells that differ from its commonest value, counted up to `p.enough`.
//
// If fewer than `enough` cells differ, the commonest value is among the first `enough` rows and holds the majority of
// twice as many. So HEAD elects it from those rows, and settles most columns of real data there and then. COUNT reads
// the other rows of the columns that are still open. REPORT turns the counts into numbers.

#if REPORT
fn run(workgroup: u32, thread: u32) {
    let col = workgroup * THREADS + thread;
    if col < p.cols {
        set_result(0u, col, real(min(atomicLoad(&counts[col]), p.enough)));
    }
}
#else
#insert OPERANDS
#end

#if HEAD
fn run(workgroup: u32, thread: u32) {
    let col = workgroup * THREADS + thread;
    if col >= p.cols {
        return;
    }
    var fewest = p.rows;
    for (var candidate_row = 0u; candidate_row < min(p.enough, p.rows); candidate_row++) {
        let candidate = cell(candidate_row, col);
        var differing = 0u;
        for (var row = 0u; row < p.rows; row++) {
            differing += u32(!same(cell(row, col), candidate));
        }
        if differing < fewest {
            fewest = differing;
            set_commonest(0u, col, candidate);
        }
    }
    atomicStore(&counts[col], fewest);
}
#end

#if COUNT
fn run(workgroup: u32, thread: u32) {
    let index = workgroup * THREADS + thread;
    let col = index % p.cols;
    if index / p.cols >= p.parts || atomicLoad(&counts[col]) >= p.enough {
        return;
    }
    let expected = commonest(0u, col);
    var differing = 0u;
    for (var row = p.first + index / p.cols; row < p.rows && differing < p.enough; row += p.parts) {
        differing += u32(!same(cell(row, col), expected));
    }
    if differing > 0u {
        atomicAdd(&counts[col], differing);
    }
}
#end
