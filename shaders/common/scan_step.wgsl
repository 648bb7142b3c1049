// One step of a scan, and the test of a prediction. `cumsumprod` (PAIRS) scans pairs of offset and multiplier.

// What a row, or a stretch of rows, does to the running value. Only PAIRS uses the second number. In a GROUPED scan the
// third is 1 if a group starts there, and the first is then the new running value.
alias Effect = vec3<real>;

fn effect_of(first: real, second: real, row: u32) -> Effect {
#if GROUPED
    if restarts(min(row, p.rows - 1u), 0u) == ONE {
        let fresh = Effect(first, second, ZERO);
        return Effect(advance(keep(identity(HOW)), fresh), ZERO, ONE);
    }
#end
    return Effect(first, second, ZERO);
}

fn effect_at(row: u32, col: u32) -> Effect {
    let at = min(row, p.rows - 1u);
    return effect_of(source(at, col), source(at, col + PAIRS), at);
}

fn advance(so_far: real, next: Effect) -> real {
#if PAIRS
    let continued = keep(next.x + keep(next.y * so_far));
#else
    let continued = keep(merge(HOW, so_far, next.x));
#end
    return select(continued, next.x, GROUPED == 1u && next.z == ONE);
}

fn compose(first: Effect, next: Effect) -> Effect {
#if GROUPED
    let restarted = max(first.z, next.z);
    return Effect(advance(first.x, next), select(first.y * next.y, ZERO, restarted == ONE), restarted);
#else
    return Effect(advance(first.x, next), first.y * next.y, ZERO);
#end
}

#if CHECKED
// Whether a prediction can stand for the value arrived at through `last`, as in `Scan::accepts_carry`.
fn accepts(predicted: real, arrived: real, last: Effect) -> bool {
    var size = abs(arrived);
#if PAIRS
    // A sum that passes near 0 keeps the rounding of its terms. That is common, and a repair is slow.
    size = select(max(size, abs(last.x)), ZERO, is_zero(arrived));
#end
    let close = MULTIPLIES == 0u || abs(predicted - arrived) <= p.tolerance * size;
    return same(predicted, arrived) | (is_finite(predicted) & is_finite(arrived) & close);
}

// `marks` has a row for the whole column and then one for each span. A mark is the last row in that span that was
// started from a wrong prediction, or 0.
fn mark_at(span: u32, col: u32) -> u32 { return (1u + span) * p.cols + col; }

fn mark(row: u32, col: u32) {
    if row < p.rows {
        atomicMax(&marks[col], 1u);
        atomicMax(&marks[mark_at(row / p.span_rows, col)], row);
    }
}
#end
