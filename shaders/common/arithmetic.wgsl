// The element-wise operations that are exact or correctly rounded, and the reductions built on them.
// `op_NAME` is the member NAME of `Unary` or `Binary`.

#import division

fn ordered(a: real, b: real) -> bool { return !is_nan(a) & !is_nan(b); }
fn less(a: real, b: real) -> bool { return ordered(a, b) & (a < b); }
fn equal(a: real, b: real) -> bool { return ordered(a, b) & (a == b); }
fn same(a: real, b: real) -> bool { return equal(a, b) | (is_nan(a) & is_nan(b)); }

fn op_neg(x: real) -> real { return negated_if(x, true); }
fn op_not(x: real) -> real { return flag(is_zero(x)); }
fn op_abs(x: real) -> real { return from_bits(magnitude(x)); }
fn op_sign(x: real) -> real { return select(flag(x > ZERO) - flag(x < ZERO), x, is_nan(x)); }
fn op_square(x: real) -> real { return x * x; }
fn op_sqrt(x: real) -> real { return select(select(x, square_root(x), is_finite(x)), nan(), less(x, ZERO)); }
fn op_floor(x: real) -> real { return select(x, floor(x), is_finite(x)); }
fn op_ceil(x: real) -> real { return select(x, ceil(x), is_finite(x)); }
fn op_isnan(x: real) -> real { return flag(is_nan(x)); }
fn op_isinfinite(x: real) -> real { return flag(is_infinite(x)); }

// Halves go up, where WGSL's own `round` takes them to the even neighbour.
fn op_round(x: real) -> real {
    let below = keep(floor(x));
    return select(x, below + flag(keep(x - below) >= 0.5), is_finite(x));
}

// Halves go to the even neighbour.
fn op_rint(x: real) -> real {
    let up = op_round(op_abs(x));
    let is_odd_half = (keep(up - op_abs(x)) == 0.5) & (keep(2.0 * floor(0.5 * up)) != up);
    return select(x, negated_if(up - flag(is_odd_half), is_negative(x)), is_finite(x));
}

fn op_add(a: real, b: real) -> real { return a + b; }
fn op_sub(a: real, b: real) -> real { return a + op_neg(b); }
fn op_mul(a: real, b: real) -> real { return a * b; }
fn op_div(a: real, b: real) -> real { return quotient_of(a, b); }
fn op_min(a: real, b: real) -> real { return select(b, a, is_nan(a) | less(a, b)); }
fn op_max(a: real, b: real) -> real { return select(b, a, is_nan(a) | less(b, a)); }
fn op_eq(a: real, b: real) -> real { return flag(equal(a, b)); }
fn op_ne(a: real, b: real) -> real { return flag(!equal(a, b)); }
fn op_lt(a: real, b: real) -> real { return flag(less(a, b)); }
fn op_le(a: real, b: real) -> real { return flag(ordered(a, b) & (a <= b)); }
fn op_gt(a: real, b: real) -> real { return op_lt(b, a); }
fn op_ge(a: real, b: real) -> real { return op_le(b, a); }
fn op_same(a: real, b: real) -> real { return flag(same(a, b)); }
fn op_and(a: real, b: real) -> real { return flag(!is_zero(a) & !is_zero(b)); }
fn op_or(a: real, b: real) -> real { return flag(!is_zero(a) | !is_zero(b)); }
fn op_xor(a: real, b: real) -> real { return flag(is_zero(a) != is_zero(b)); }
fn op_ifelse(test: real, yes: real, no: real) -> real { return select(yes, no, is_zero(test)); }

// On lavapipe WGSL's own `trunc` leaves a float64 past 2^24 as it is.
fn op_intdiv(a: real, b: real) -> real {
    let quotient = keep(op_div(a, b));
    return negated_if(op_floor(op_abs(quotient)), is_negative(quotient));
}

// Exactly 2 to the power `n`, for any `n` that leaves it a normal number.
fn two_to_the(n: i32) -> real { return from_bits(bits(n + BIAS) << MANTISSA); }

// x times 2 to the power `n`. Two factors, because the power alone may be out of range.
fn scaled(x: real, n: i32) -> real { return keep(x * two_to_the(n / 2)) * two_to_the(n - n / 2); }

// A finite number's magnitude is `digits` times 2 to the power `exponent`.
struct Parts { digits: bits, exponent: i32 }

fn parts(x: real) -> Parts {
    let biased = max(i32(magnitude(x) >> MANTISSA), 1);
    return Parts(magnitude(x) - (bits(biased - 1) << MANTISSA), biased - BIAS - i32(MANTISSA));
}

// The exact remainder, by long division. WGSL's own `%` rounds the quotient.
fn op_mod(a: real, b: real) -> real {
    if !is_finite(a) | is_nan(b) | is_zero(b) {
        return nan();
    }
    if magnitude(a) < magnitude(b) {
        return a;
    }
    let spare_bits = select(8, 11, F64 == 1u);
    let dividend = parts(a);
    let divisor = parts(b);
    var rest = dividend.digits % divisor.digits;
    for (var shift = dividend.exponent - divisor.exponent; shift > 0; shift -= spare_bits) {
        rest = (rest << u32(min(shift, spare_bits))) % divisor.digits;
    }
    return negated_if(scaled(real(rest), divisor.exponent), is_negative(a));
}

fn is_opposed(remainder: real, divisor: real) -> bool {
    return !is_zero(remainder) & (less(remainder, ZERO) != less(divisor, ZERO));
}

fn op_floormod(a: real, b: real) -> real {
    let remainder = op_mod(a, b);
    return select(remainder, remainder + b, is_opposed(remainder, b));
}

fn op_floordiv(a: real, b: real) -> real {
    let remainder = op_mod(a, b);
    let quotient = op_round(keep(op_div(keep(a - remainder), b))) - flag(is_opposed(remainder, b));
    return select(quotient, op_div(a, b), is_zero(b));
}

// The members of `Reduction`, in its order.
const SUM = 0u;
const PROD = 1u;
const MIN = 2u;
const MAX = 3u;

// `how` is always a constant, so the choices cost nothing.
fn identity(how: u32) -> real {
    return select(flag(how == PROD), negated_if(infinity(), how == MAX), how >= MIN);
}

fn merge(how: u32, a: real, b: real) -> real {
    return select(select(a + b, a * b, how == PROD), select(op_min(a, b), op_max(a, b), how == MAX), how >= MIN);
}
