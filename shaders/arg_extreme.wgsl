// For each row and each set of `p.members` neighbouring columns, the position, from 1, of the least or LARGEST cell.
// The first of equals wins unless it is to be the LAST. NaN is passed over unless NAN_WINS.

#insert OPERANDS

fn run(workgroup: u32, thread: u32) {
    let index = workgroup * THREADS + thread;
    let row = index / p.sets;
    if row >= p.rows {
        return;
    }
    let first = index % p.sets * p.members;
    var best = 0u;
    var least = negated_if(x(row, first), LARGEST == 1u);
    for (var member = 1u; member < p.members; member++) {
        let cell = negated_if(x(row, first + member), LARGEST == 1u);
        let is_lower = less(cell, least) | ((LAST == 1u) & equal(cell, least));
        let wins_by_nan = (is_nan(cell) != is_nan(least)) & (is_nan(cell) == (NAN_WINS == 1u));
        best = select(best, member, is_lower | wins_by_nan);
        least = select(least, cell, is_lower | wins_by_nan);
    }
    set_result(row, index % p.sets, real(best + 1u));
}
