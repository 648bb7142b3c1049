// For each row and each set of `p.members` neighbouring columns, the first column with the least value of `scores`
// plus `offsets`. NaN counts as infinity, and a column whose offset is infinite is passed over.

fn run(workgroup: u32, thread: u32) {
    let index = workgroup * THREADS + thread;
    let row = index / p.sets;
    if row >= p.rows {
        return;
    }
    let first = index % p.sets * p.members;
    var best = first;
    var least = infinity();
    // From the last column to the first, so that the first of equals wins.
    for (var col = first + p.members; col > first; col--) {
        let offset = offsets(0u, col - 1u);
        let score = keep(scores(row, col - 1u) + offset);
        let total = select(score, infinity(), is_nan(score));
        if is_finite(offset) & (total <= least) {
            best = col - 1u;
            least = total;
        }
    }
    set_labels(row, index % p.sets, real(best));
}
