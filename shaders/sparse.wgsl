// A sparse matrix, stored by rows, times a dense one. A group of LANES threads shares one cell of the result.
//
// A cell that is not stored is 0, and 0 times NaN or infinity is NaN. `irregular` counts those values in each
// column of the dense side, so a row that has met fewer of them has skipped one.

#import lane_groups

fn run(workgroup: u32, thread: u32) {
    let index = workgroup * GROUPS + thread / LANES;
    let row = min(index / p.cols, p.rows - 1u);
    let col = index % p.cols;
    var sum = ZERO;
    var met = ZERO;
    for (var entry = starts[p.first + row] + thread % LANES; entry < starts[p.first + row + 1u]; entry += LANES) {
        let factor = dense(columns[entry], col);
        sum += values(entry, 0u) * factor;
        met += flag(!is_finite(factor));
    }
    // Threads leave the loop at different times, and a shuffle needs them all to be here.
    workgroupBarrier();
    sum = fold_lanes(SUM, sum, thread);
    met = fold_lanes(SUM, met, thread);
    if thread % LANES == 0u && index / p.cols < p.rows {
        set_result(row, col, select(sum, nan(), met < irregular(0u, col)));
    }
}
