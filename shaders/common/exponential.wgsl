// exp, log and what is built on them. WGSL has none of these for float64.
// Each reduces its argument to a small range and sums a series there.

// ln 2 in two parts, the first short enough that its product with an exponent is exact.
#if F64
const LN_2_HIGH = 0.6931471803691238;
const LN_2_LOW = 1.9082149292705877e-10;
// exp overflows above this, and is 0 below its negative.
const EXP_RANGE = 750.0;
#else
const LN_2_HIGH = 0.693115234375;
const LN_2_LOW = 3.1946184945309415e-05;
const EXP_RANGE = 105.0;
#end

const FACTORIAL = array(
    1.0, 1.0, 2.0, 6.0, 24.0, 120.0, 720.0, 5040.0, 40320.0, 362880.0, 3628800.0, 39916800.0, 479001600.0,
    6227020800.0, 87178291200.0, 1307674368000.0, 20922789888000.0, 355687428096000.0, 6402373705728000.0,
    121645100408832000.0,
);

// The leading half of the digits. The product of two such numbers is exact.
fn chop(x: real) -> real {
    return from_bits((bitcast<bits>(x) >> (MANTISSA / 2u + 1u)) << (MANTISSA / 2u + 1u));
}

// A number with more digits than `real` has, as the sum of a large and a small part.
struct Wide { high: real, low: real }

fn exact_sum(a: real, b: real) -> Wide {
    let high = keep(a + b);
    let from_b = keep(high - a);
    return Wide(high, keep(a - keep(high - from_b)) + keep(b - from_b));
}

fn exp_of_wide(x: Wide) -> real {
    let high = clamp(x.high, -EXP_RANGE * ONE, EXP_RANGE * ONE);
    let low = select(ZERO, x.low, abs(high) < EXP_RANGE);
    let power = floor(high * 1.4426950408889634 + 0.5);
    let rest = keep(keep(high - power * LN_2_HIGH) + keep(low - power * LN_2_LOW));
    var series = ZERO;
#for k 12
    series = series * rest + 1.0 / FACTORIAL[13 - $k];
#end
    return scaled(keep(ONE + keep(rest + rest * rest * series)), i32(power));
}

fn op_exp(x: real) -> real { return select(exp_of_wide(Wide(x, ZERO)), x, is_nan(x)); }

// The logarithm of a positive finite number, to about 6 more bits than `real` has.
fn wide_log(x: real) -> Wide {
    // Converting the digits normalises a subnormal number.
    let split = parts(x);
    let whole = real(split.digits);
    let shift = i32(bitcast<bits>(whole * 1.4142135623730951) >> MANTISSA) - BIAS;
    let power = real(split.exponent + shift);
    // x is 2^power * (1 + f), and log(1 + f) is 2 atanh(s) for s = f / (2 + f).
    let f = keep(whole * two_to_the(-shift) - ONE);
    let inverse = ONE / keep(f + 2.0);
    let s = keep(f * inverse);
    let s_high = chop(s);
    let divisor_high = chop(f + 2.0);
    let divisor_low = keep(f - keep(divisor_high - 2.0));
    let s_low = keep(keep(f - s_high * divisor_high) - s_high * divisor_low) * inverse;
    let rounded = keep(s_high + s_low);
    let square = rounded * rounded;
    var series = ZERO;
#for k 11
    series = series * square + 2.0 / (23.0 - 2.0 * $k.0);
#end
    let leading = exact_sum(keep(power * LN_2_HIGH), 2.0 * s_high);
    let small = keep(leading.low + 2.0 * s_low + power * LN_2_LOW);
    return exact_sum(leading.high, keep(small + rounded * square * series));
}

// `logarithm`, where `x` has a finite one.
fn log_or_special(x: real, logarithm: real) -> real {
    let special = select(select(x, nan(), is_negative(x)), -infinity(), is_zero(x));
    return select(special, logarithm, is_finite(x) & !is_negative(x) & !is_zero(x));
}

fn op_log(x: real) -> real { return log_or_special(x, wide_log(x).high); }

// The logarithm times a factor in two parts, the first so short that its product is exact. The spare bits make the
// logarithm of a whole power of the base a whole number.
fn scaled_log(x: real, high: real, low: real) -> real {
    let natural = wide_log(x);
    let leading = chop(natural.high);
    let rest = keep(keep(natural.high - leading) + natural.low);
    return log_or_special(x, keep(leading * high) + keep(leading * low + rest * (high + low)));
}

fn op_log10(x: real) -> real { return scaled_log(x, 0.43408203125, 0.00021245065325182765); }
fn op_log2(x: real) -> real { return scaled_log(x, 1.4423828125, 0.00031222838896340733); }

// The last term undoes the rounding of the sum.
fn op_log1p(x: real) -> real {
    let sum = exact_sum(ONE, x);
    let natural = wide_log(sum.high);
    return log_or_special(sum.high, natural.high + keep(natural.low + keep(sum.low / sum.high)));
}

// Near 0 the subtraction would cancel, so there it is a series.
fn op_expm1(x: real) -> real {
    var series = ZERO;
#for k 18
    series = series * x + 1.0 / FACTORIAL[19 - $k];
#end
    return select(keep(op_exp(x)) - ONE, x + keep(x * keep(x * series)), less(op_abs(x), ONE));
}

// `a` to the power `b`, where `a` is not negative and neither is NaN.
fn power_of_magnitude(a: real, b: real) -> real {
    if equal(a, ONE) {
        return ONE;
    }
    if is_zero(a) | is_infinite(a) | less(real(1e30), op_abs(b)) {
        return select(ZERO, infinity(), less(ONE, a) != is_negative(b));
    }
    if b == 0.5 {
        return square_root(a);
    }
    // Repeated squaring is quick, and exact where the result can be stored exactly.
    if b == floor(b) && abs(b) < 32.0 {
        let count = u32(abs(b));
        var square = a;
        var product = ONE;
#for bit 5
        product = keep(product * select(ONE, square, (count & (1u << $bitu)) != 0u));
        square = keep(square * square);
#end
        if is_finite(product) & (magnitude(product) >> MANTISSA != bits(0)) {
            return select(product, op_div(ONE, product), b < ZERO);
        }
    }
    let logarithm = wide_log(a);
    let log_high = chop(logarithm.high);
    let log_low = keep(keep(logarithm.high - log_high) + logarithm.low);
    let b_high = chop(b);
    return exp_of_wide(exact_sum(keep(b_high * log_high), keep(keep(b - b_high) * log_high + b * log_low)));
}

fn op_pow(a: real, b: real) -> real {
    if is_zero(b) {
        return ONE;
    }
    let whole = equal(op_floor(b), b);
    if !ordered(a, b) | (less(a, ZERO) & is_finite(a) & !whole) {
        return nan();
    }
    let odd = whole & !equal(op_floor(b * 0.5), keep(b * 0.5));
    return negated_if(power_of_magnitude(op_abs(a), b), is_negative(a) & odd);
}

// sinh and cosh of a number that is not negative.
fn hyperbolic(x: real) -> vec2<real> {
    if less(x, real(20.0)) {
        let grown = op_exp(x);
        let shrunk = ONE / grown;
        // Below 1 the difference of the exponentials would cancel.
        var series = ZERO;
#for k 9
        series = series * (x * x) + 1.0 / FACTORIAL[19 - 2 * $k];
#end
        return vec2(select(0.5 * (grown - shrunk), x + keep(x * x * x * series), x < ONE), 0.5 * (grown + shrunk));
    }
    // exp(x) overflows a little sooner than half of it does.
    let root = op_exp(0.5 * x);
    return vec2(keep(0.5 * root) * root);
}

fn op_sinh(x: real) -> real { return negated_if(hyperbolic(op_abs(x)).x, is_negative(x)); }
fn op_cosh(x: real) -> real { return hyperbolic(op_abs(x)).y; }

fn op_tanh(x: real) -> real {
    let both = hyperbolic(op_min(op_abs(x), real(20.0)));
    return negated_if(both.x / both.y, is_negative(x));
}

// The Chebyshev fit, from the highest power down, of (x + 5) exp(x^2 / 2) pnorm(-x) in t = (x - 5) / (x + 5),
// for x from 0 to 40. Its error is below 2e-17.
const NORMAL_TAIL = array(
    2.2061860857956886e-09, 7.573702456952603e-09, -1.0623937439932971e-08, -6.65400740125251e-08,
    4.385236079192329e-08, 4.343124300104718e-07, -3.376318795644607e-07, -2.770264894685992e-06,
    3.981274923141603e-06, 1.6681694446690882e-05, -4.976288868029808e-05, -5.937586780212169e-05,
    0.0005448990707733159, -0.0007978693739469138, -0.0029933767701593532, 0.020795066797416595,
    -0.06911863870640436, 0.16502036617051113, -0.31353315667129955, 0.49530561596997386,
    -0.6653825028900567, 0.769193049750063,
);

fn op_normalcdf(value: real) -> real {
    let x = op_min(op_abs(value), real(40.0));
    let t = (x - 5.0) / (x + 5.0);
    var fit = ZERO;
#for k 22
    fit = fit * t + NORMAL_TAIL[$k];
#end
    let high = chop(x);
    let density = exp_of_wide(exact_sum(keep(-0.5 * high * high), keep(-0.5 * keep(x - high) * (x + high))));
    let tail = select(keep(fit / (x + 5.0)) * density, real(0.5), is_zero(x));
    return select(select(ONE - tail, tail, is_negative(value)), value, is_nan(value));
}
