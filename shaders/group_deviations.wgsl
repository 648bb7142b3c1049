// For each centre, the sums of the deviations from it, and of their squares, over the rows that are labelled with it.
//
// A workgroup takes a part of the rows, a strip of the columns, and a band of up to BAND centres of one set. A thread
// has one column, and its sums for each centre lie in workgroup memory, where a label can pick them. Nothing is shared,
// so there is no barrier and every order is fixed.

#insert OPERANDS

var<workgroup> middles: array<real, BAND * THREADS>;
var<workgroup> sums: array<vec2<real>, BAND * THREADS>;

fn run(workgroup: u32, thread: u32) {
    // Neighbouring workgroups read the same rows, so the cache serves all but one.
    let band = workgroup % p.bands;
    let place = workgroup / p.bands % p.strips * THREADS + thread;
    let part = workgroup / p.bands / p.strips;
    // The column after the last one counts the rows.
    if place > p.cols {
        return;
    }
    let col = min(place, p.cols - 1u);
    let bands_in_a_set = (p.members + BAND - 1u) / BAND;
    let label_col = band / bands_in_a_set;
    let first = label_col * p.members + band % bands_in_a_set * BAND;
    let size = min(BAND, p.members - band % bands_in_a_set * BAND);
    for (var member = 0u; member < size; member++) {
        middles[member * THREADS + thread] = centres(first + member, col);
        sums[member * THREADS + thread] = vec2(ZERO);
    }

    for (var top = part * ROWS; top < p.rows; top += p.parts * ROWS) {
#for i ROWS
        let label_$i = labels(min(top + $iu, p.rows - 1u), label_col);
        let is_named_$i = less(label_$i, real(p.members + 1u)) & !less(label_$i, ONE);
        let member_$i = label_col * p.members + u32(select(ONE, label_$i, is_named_$i)) - 1u - first;
        let cell_$i = x(min(top + $iu, p.rows - 1u), col);
#end
#for i ROWS
        let at_$i = min(member_$i, size - 1u) * THREADS + thread;
        let deviation_$i = select(keep(cell_$i - middles[at_$i]), ONE, place == p.cols);
        let term_$i = select(ZERO, deviation_$i, is_named_$i & (member_$i < size) & (top + $iu < p.rows));
        sums[at_$i] += vec2(term_$i, term_$i * term_$i);
#end
    }

    for (var member = 0u; member < size; member++) {
        let at = (first + member) * 2u * (p.cols + 1u) + place;
        set_partial(part, at, sums[member * THREADS + thread].x);
        set_partial(part, at + p.cols + 1u, sums[member * THREADS + thread].y);
    }
}
