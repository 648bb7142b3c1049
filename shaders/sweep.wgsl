// One sweep down the rows: chains of maps, folds across each row, and closing folds down the rows.
//
// A team of LANES threads takes a row, and each thread keeps CELLS of its cells in registers. So a value can be
// folded across the row and used again without a second read, as `t(X) %*% f(X %*% v)` needs. A team takes ROWS
// rows a step, to keep enough loads in flight where rows are short. Rows too long for one team are cut into strips.
// Loads past an edge are clamped rather than skipped, so that all threads reach every barrier.

#import team

fn run(group: u32, thread: u32) {
    let strip = group % p.strips;
    let part = group / p.strips;
    let lane = thread % LANES;
    let team = thread / LANES;
#for k CELLS
    let has_col_$k = (strip * CELLS + $ku) * LANES + lane < p.cols;
    let col_$k = min((strip * CELLS + $ku) * LANES + lane, p.cols - 1u);
#end

#insert BEFORE

    for (var first = part * TEAMS * ROWS; first < p.rows; first += p.parts * TEAMS * ROWS) {
#for r ROWS
        let has_row_$r = first + $ru * TEAMS + team < p.rows;
        let row_$r = min(first + $ru * TEAMS + team, p.rows - 1u);
#end
#insert EACH
    }

#insert AFTER
}
