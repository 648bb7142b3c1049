// Division and square roots, rounded correctly.
//
// Some drivers lower them to a product with a reciprocal, and flush subnormal numbers on the way. With CORRECT_DIVISION
// such a product only serves as an estimate, on operands scaled to near 1. Its residual is then computed in whole
// numbers, which are exact on every driver, and steps the estimate to the true digits.

#if CORRECT_DIVISION
// An estimate may be off by half as many units in the last place.
const MAX_STEPS = 32;

// A finite number other than 0, with its leading bit where a normal number has it.
fn normalized(x: real) -> Parts {
    var found = parts(x);
    for (var step = select(16u, 32u, F64 == 1u); step > 0u; step /= 2u) {
        if (found.digits >> (MANTISSA + 1u - step)) == bits(0) {
            found = Parts(found.digits << step, found.exponent - i32(step));
        }
    }
    return found;
}

// `digits` as a number from 1 to 4.
fn near_one(digits: bits) -> real {
    let is_doubled = (digits >> (MANTISSA + 1u)) != bits(0);
    return from_bits((digits >> u32(is_doubled)) + (bits(BIAS - 1 + i32(is_doubled)) << MANTISSA));
}

// The digits of an `estimate` near the range from 1 to 2, with one more bit for rounding.
fn guarded_digits(estimate: real) -> bits {
    let found = parts(keep(estimate));
    return found.digits << u32(found.exponent + i32(MANTISSA) + 1);
}

// Rounds such `digits`, whose leading bit stands for 2 to the power `exponent`. Halves go to the even neighbour.
fn rounded(digits: bits, is_inexact: bool, exponent: i32) -> real {
    let biased = exponent + BIAS;
    let shift = u32(clamp(2 - biased, 1, i32(MANTISSA) + 3));
    let kept = digits >> shift;
    let rest = digits - (kept << shift);
    let half = bits(1) << (shift - 1u);
    let goes_up = (rest > half) | ((rest == half) & (is_inexact | ((kept & bits(1)) != bits(0))));
    let pattern = kept + select(bits(0), bits(1), goes_up) + (bits(max(biased, 1) - 1) << MANTISSA);
    return from_bits(select(pattern, INFINITY_BITS, biased > 2 * BIAS));
}

fn quotient_of(a: real, b: real) -> real {
    let is_negated = is_negative(a) != is_negative(b);
    if is_nan(a) | is_nan(b) | (is_zero(a) & is_zero(b)) | (is_infinite(a) & is_infinite(b)) {
        return nan();
    }
    if is_infinite(a) | is_zero(b) | is_zero(a) | is_infinite(b) {
        return negated_if(select(ZERO, infinity(), is_infinite(a) | is_zero(b)), is_negated);
    }
    let top = normalized(a);
    let bottom = normalized(b);
    let is_smaller = top.digits < bottom.digits;
    let dividend = top.digits << u32(is_smaller);
    var digits = guarded_digits(near_one(dividend) * keep(ONE / near_one(bottom.digits)));
    // Both terms overflow, but their small difference does not.
    var residual = (dividend << (MANTISSA + 1u)) - digits * bottom.digits;
    for (var step = 0; (step < MAX_STEPS) & (residual >= bottom.digits); step++) {
        let is_too_large = residual >= SIGN_BIT;
        residual = select(residual - bottom.digits, residual + bottom.digits, is_too_large);
        digits = select(digits + bits(1), digits - bits(1), is_too_large);
    }
    let exponent = top.exponent - bottom.exponent - i32(is_smaller);
    return negated_if(rounded(digits, residual != bits(0), exponent), is_negated);
}

// For a finite `x` that is not below 0.
fn square_root(x: real) -> real {
    if is_zero(x) {
        return x;
    }
    let found = normalized(x);
    let exponent = found.exponent + i32(MANTISSA);
    let square = found.digits << u32(exponent & 1);
    var digits = guarded_digits(near_one(square) * keep(ONE / keep(sqrt(near_one(square)))));
    var residual = (square << (MANTISSA + 2u)) - digits * digits;
    for (var step = 0; (step < MAX_STEPS) & (residual > digits + digits); step++) {
        let is_too_large = residual >= SIGN_BIT;
        let next = select(digits + bits(1), digits - bits(1), is_too_large);
        residual = select(residual - (digits + next), residual + (digits + next), is_too_large);
        digits = next;
    }
    return rounded(digits, residual != bits(0), exponent >> 1u);
}
#else
// NVIDIA's compiler turns x / x into 1, which is wrong for 0, infinity and NaN.
fn quotient_of(a: real, b: real) -> real { return a / keep(b); }
fn square_root(x: real) -> real { return sqrt(x); }
#end
