//! `exp`, `log` and what is built from them, without branches or tables, so that a loop over them
//! vectorises.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, LOG10_E};

/// Adding this to a small number rounds it to an integer and leaves that in the low bits.
pub(super) const ROUNDER: f64 = (3u64 << 51) as f64;
/// ln 2 in two parts, the first short enough that its product with an exponent is exact.
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() & !0xffff_ffff);
const LN_2_LOW: f64 = (LN_2 - LN_2_HIGH) + 2.319_046_813_846_299_6e-17;

/// 1/2!, 1/3!, ...: the series of (e^r - 1 - r) / r^2.
const EXP_SERIES: [f64; 12] = {
    let mut terms = [0.5; 12];
    let mut i = 1;
    while i < 12 {
        terms[i] = terms[i - 1] / (i + 2) as f64;
        i += 1;
    }
    terms
};

/// 2/5, 2/7, ...: the series of (2 atanh(s) - 2s - 2s^3/3) / s^5 in s^2.
const LOG_SERIES: [f64; 10] = {
    let mut terms = [0.0; 10];
    let mut i = 0;
    while i < 10 {
        terms[i] = 2.0 / (2 * i + 5) as f64;
        i += 1;
    }
    terms
};

/// Evaluates a polynomial as its even and odd halves, which run side by side.
#[inline(always)]
pub(super) fn polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    let square = x * x;
    let (mut even, mut odd) = (coefficients[N - 2], coefficients[N - 1]);
    for pair in (0..N / 2 - 1).rev() {
        even = even.mul_add(square, coefficients[2 * pair]);
        odd = odd.mul_add(square, coefficients[2 * pair + 1]);
    }
    odd.mul_add(x, even)
}

/// The rounded sum of a larger and a smaller number, and what the rounding lost.
#[inline(always)]
fn exact_sum(larger: f64, smaller: f64) -> (f64, f64) {
    let sum = larger + smaller;
    (sum, (larger - sum) + smaller)
}

/// The rounded product, and what the rounding lost.
#[inline(always)]
pub(super) fn exact_product(a: f64, b: f64) -> (f64, f64) {
    let product = a * b;
    (product, a.mul_add(b, -product))
}

#[inline(always)]
fn two_to_the(whole: f64) -> f64 {
    f64::from_bits((whole + (ROUNDER + 1023.0)).to_bits() << 52)
}

/// Splits e^(x + extra), for a tiny `extra`, into 2^power * (1 + first + rest).
#[inline(always)]
fn split_exp(x: f64, extra: f64) -> (f64, f64, f64) {
    let power = x.mul_add(LOG2_E, ROUNDER) - ROUNDER;
    let (first, lost) = exact_sum(
        power.mul_add(-LN_2_HIGH, x),
        power.mul_add(-LN_2_LOW, extra),
    );
    (
        power,
        first,
        (first * first).mul_add(polynomial(first, EXP_SERIES), lost),
    )
}

#[inline(always)]
fn exp_of_sum(x: f64, extra: f64) -> f64 {
    joined(split_exp(x.clamp(-750.0, 710.0), extra))
}

/// The number that [`split_exp`] has split.
#[inline(always)]
fn joined((power, first, rest): (f64, f64, f64)) -> f64 {
    let (leading, lost) = exact_sum(1.0, first);
    // Two factors, because the power alone may lie outside the range of normal numbers.
    let half = power.mul_add(0.5, ROUNDER) - ROUNDER;
    (leading + (lost + rest)) * two_to_the(half) * two_to_the(power - half)
}

/// That number less 1, unless its power of 2 is out of range.
#[inline(always)]
fn joined_less_one((power, first, rest): (f64, f64, f64)) -> f64 {
    let scale = two_to_the(power);
    scale.mul_add(rest, scale.mul_add(first, scale - 1.0))
}

/// e to the power `x`, within 1 unit in the last place.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    exp_of_sum(x, 0.0)
}

/// The hyperbolic tangent, within 3 units in the last place.
#[inline(always)]
pub fn tanh(x: f64) -> f64 {
    let exp_minus_one = joined_less_one(split_exp((2.0 * x.abs()).clamp(0.0, 40.0), 0.0));
    (exp_minus_one / (exp_minus_one + 2.0)).copysign(x)
}

/// e to the power `x`, less 1, within 2 units in the last place.
#[inline(always)]
pub fn expm1(x: f64) -> f64 {
    let split = split_exp(x.clamp(-40.0, 710.0), 0.0);
    if x > 40.0 {
        joined(split)
    } else {
        joined_less_one(split).copysign(x)
    }
}

/// The hyperbolic sine, within 3 units in the last place.
#[inline(always)]
pub fn sinh(x: f64) -> f64 {
    let split @ (power, first, rest) = split_exp(x.abs().clamp(0.0, 711.0), 0.0);
    let less_one = joined_less_one(split);
    let near = 0.5 * (less_one + less_one / (less_one + 1.0));
    (if x.abs() > 20.0 {
        joined((power - 1.0, first, rest))
    } else {
        near
    })
    .copysign(x)
}

/// The hyperbolic cosine, within 2 units in the last place.
#[inline(always)]
pub fn cosh(x: f64) -> f64 {
    let (power, first, rest) = split_exp(x.abs().clamp(0.0, 711.0), 0.0);
    let half = joined((power - 1.0, first, rest));
    half + 0.25 / half
}

/// Splits a positive `x` into 2^power * (1 + fraction), with 1 + fraction between the roots of 1/2
/// and 2.
#[inline(always)]
fn split_log(x: f64) -> (f64, f64) {
    const ONE: u64 = 1f64.to_bits();
    let subnormal = x < f64::MIN_POSITIVE;
    let bits = if subnormal {
        x * (1u64 << 54) as f64
    } else {
        x
    }
    .to_bits();
    let biased = bits.wrapping_add(ONE - FRAC_1_SQRT_2.to_bits()) >> 52;
    let bias = if subnormal {
        ROUNDER + 1077.0
    } else {
        ROUNDER + 1023.0
    };
    let fraction = f64::from_bits(bits.wrapping_sub(biased << 52).wrapping_add(ONE)) - 1.0;
    (f64::from_bits(ROUNDER.to_bits() | biased) - bias, fraction)
}

/// `value` if `x` is positive and finite, and otherwise the logarithm of `x`.
#[inline(always)]
fn or_log_of_edge(value: f64, x: f64) -> f64 {
    let edge = if x < 0.0 { f64::NAN } else { x };
    let edge = if x == 0.0 { f64::NEG_INFINITY } else { edge };
    if (x > 0.0) & (x < f64::INFINITY) {
        value
    } else {
        edge
    }
}

/// Splits the logarithm of a positive `x` into power * ln 2 + f - half_square + s * tail.
#[inline(always)]
fn log_terms(x: f64) -> [f64; 5] {
    let (power, f) = split_log(x);
    let (s, half_square) = (f / (2.0 + f), 0.5 * f * f);
    let tail = (s * s)
        .mul_add(polynomial(s * s, LOG_SERIES), 2.0 / 3.0)
        .mul_add(s * s, half_square);
    [power, f, half_square, s, tail]
}

/// The natural logarithm, within 1 unit in the last place.
#[inline(always)]
pub fn log(x: f64) -> f64 {
    let [power, f, half_square, s, tail] = log_terms(x);
    or_log_of_edge(
        power.mul_add(
            LN_2_HIGH,
            f - (half_square - s.mul_add(tail, power * LN_2_LOW)),
        ),
        x,
    )
}

/// The logarithm of `1 + x`, within 2 units in the last place.
#[inline(always)]
pub fn log1p(x: f64) -> f64 {
    let sum = 1.0 + x;
    let lost = if (sum > 0.0) & (sum < 1e15) {
        (x - (sum - 1.0)) / sum
    } else {
        0.0
    };
    (log(sum) + lost).copysign(x)
}

/// The logarithm times a factor that is given in two parts.
#[inline(always)]
fn scaled_log(x: f64, factor: f64, factor_low: f64) -> f64 {
    let [power, f, half_square, s, tail] = log_terms(x);
    let (leading, lost) = exact_sum(f, -half_square);
    let (high, high_lost) = exact_sum(power * LN_2_HIGH, leading);
    let low = s.mul_add(tail, power.mul_add(LN_2_LOW, lost + high_lost));
    or_log_of_edge(
        high.mul_add(factor, high.mul_add(factor_low, low * factor)),
        x,
    )
}

/// The logarithm to base 2, within 1 unit in the last place, and exact for a power of 2.
#[inline(always)]
pub fn log2(x: f64) -> f64 {
    scaled_log(x, LOG2_E, 2.0355273740931033e-17)
}

/// The same to base 10.
#[inline(always)]
pub fn log10(x: f64) -> f64 {
    scaled_log(x, LOG10_E, 1.098319650216765e-17)
}

/// The logarithm of a positive, finite `x` as a sum of two numbers, since `pow` magnifies its error
/// up to 700 times.
#[inline(always)]
fn long_log(x: f64) -> (f64, f64) {
    const TWO_THIRDS_LOW: f64 = f64::EPSILON / 6.0;
    let (power, f) = split_log(x);
    let (divisor, divisor_low) = exact_sum(2.0, f);
    let inverse = 1.0 / divisor;
    let s = f * inverse;
    let s_low = s.mul_add(-divisor_low, s.mul_add(-divisor, f)) * inverse;
    let (square, square_low) = exact_product(s, s);
    let (cube, cube_low) = exact_product(square, s);
    let (third, third_low) = exact_product(cube, 2.0 / 3.0);
    let series = square.mul_add(polynomial(square, LOG_SERIES), TWO_THIRDS_LOW);
    let low = cube.mul_add(
        series,
        square_low
            .mul_add(s, cube_low)
            .mul_add(2.0 / 3.0, third_low),
    );
    // The slope of 2 atanh(s) is 2 (1 + s^2 + s^4 + ...).
    let low = (2.0 * s_low).mul_add(
        square.mul_add(square, square) + 1.0,
        power.mul_add(LN_2_LOW, low),
    );
    let (atanh, atanh_low) = exact_sum(2.0 * s, third);
    let (high, high_low) = exact_sum(power * LN_2_HIGH, atanh);
    exact_sum(high, high_low + (atanh_low + low))
}

/// `a` to the power `b`, within 1 unit in the last place, and exact where the result can be.
#[inline(always)]
pub fn pow(a: f64, b: f64) -> f64 {
    let size = a.abs();
    let (high, low) = long_log(size);
    let (exponent, lost) = exact_product(or_log_of_edge(high, size), b);
    let extra = if exponent.abs() < 750.0 {
        low.mul_add(b, lost)
    } else {
        0.0
    };
    let is_one = (b == 0.0) | ((size == 1.0) & !b.is_nan());
    let magnitude = if is_one {
        1.0
    } else {
        exp_of_sum(exponent, extra)
    };
    let (is_whole, is_even) = (b.floor() == b, (0.5 * b).floor() * 2.0 == b);
    let signed = if is_whole & !is_even {
        magnitude.copysign(a)
    } else {
        magnitude
    };
    if (a < 0.0) & (size < f64::INFINITY) & !is_whole {
        f64::NAN
    } else {
        signed
    }
}

/// The standard normal distribution function, to a relative error of 4 epsilon.
#[inline(always)]
pub fn normal_cdf(value: f64) -> f64 {
    /// The Chebyshev fit of (x + 5) exp(x^2 / 2) pnorm(-x) in (x - 5) / (x + 5), for x from 0 to 40.
    const FIT: [f64; 22] = [
        0.769193049750063,
        -0.6653825028900567,
        0.49530561596997386,
        -0.31353315667129955,
        0.16502036617051113,
        -0.06911863870640436,
        0.020795066797416595,
        -0.0029933767701593532,
        -0.0007978693739469138,
        0.0005448990707733159,
        -5.937586780212169e-05,
        -4.976288868029808e-05,
        1.6681694446690882e-05,
        3.981274923141603e-06,
        -2.770264894685992e-06,
        -3.376318795644607e-07,
        4.343124300104718e-07,
        4.385236079192329e-08,
        -6.65400740125251e-08,
        -1.0623937439932971e-08,
        7.573702456952603e-09,
        2.2061860857956886e-09,
    ];
    let x = value.abs().clamp(0.0, 40.0);
    let t = (x - 5.0) / (x + 5.0);
    // The terms alternate and cancel, so summing the even and the odd ones apart would lose digits.
    let mut fit = 0.0f64;
    for power in (0..FIT.len()).rev() {
        fit = fit.mul_add(t, FIT[power]);
    }
    let (exponent, lost) = exact_product(-0.5 * x, x);
    let tail = fit / (x + 5.0) * exp_of_sum(exponent, lost);
    let tail = if x == 0.0 { 0.5 } else { tail };
    if value < 0.0 { tail } else { 1.0 - tail }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    const EDGES: [f64; 15] = {
        let infinity = f64::INFINITY;
        [
            0.0,
            -0.0,
            0.5,
            -0.5,
            1.0,
            -1.0,
            2.0,
            -2.0,
            3.0,
            -3.0,
            5e-324,
            f64::MAX,
            infinity,
            -infinity,
            f64::NAN,
        ]
    };

    pub fn arguments() -> impl Iterator<Item = f64> {
        (-80_000..80_000)
            .map(|i| f64::from(i) * 0.009_371)
            .chain(EDGES)
    }

    pub fn assert_within(units: u64, ours: f64, reference: f64, input: impl std::fmt::Debug) {
        let close = ours.is_nan() && reference.is_nan()
            || ours.to_bits().abs_diff(reference.to_bits()) <= units;
        assert!(close, "{input:?} gave {ours:e}, not {reference:e}");
    }

    #[test]
    fn the_functions_of_one_number_keep_their_stated_errors() {
        for x in arguments() {
            assert_within(1, exp(x), x.exp(), x);
            for y in [x, x.exp(), 1.0 + x * 1e-4, x * 1e-3, x * 0.03] {
                assert_within(1, log(y), y.ln(), y);
                assert_within(3, tanh(y), y.tanh(), y);
                assert_within(3, sinh(y), y.sinh(), y);
                assert_within(2, cosh(y), y.cosh(), y);
                assert_within(2, expm1(y), y.exp_m1(), y);
                assert_within(2, log1p(y), y.ln_1p(), y);
                assert_within(1, log2(y), y.log2(), y);
                // glibc's own is up to 2 units off.
                assert_within(2, log10(y), y.log10(), y);
            }
        }
    }

    #[test]
    fn pow_keeps_its_stated_error() {
        let edges = EDGES.into_iter().flat_map(|a| EDGES.map(|b| (a, b)));
        let pairs = arguments().flat_map(|x| {
            [
                (x, 1.7),
                (x, -7.0),
                (x.exp(), 0.9),
                (2.5, x),
                (1.0 + x * 6e-4, 1200.3),
            ]
        });
        for (a, b) in pairs.chain(edges) {
            assert_within(1, pow(a, b), if b.is_nan() { b } else { a.powf(b) }, (a, b));
        }
    }

    #[test]
    fn the_logarithm_of_a_power_of_its_base_is_whole() {
        assert!(
            (-1074..1024)
                .map(f64::from)
                .all(|power| log2(power.exp2()) == power)
        );
        assert!(
            (-307..309)
                .all(|power| log10(format!("1e{power}").parse().unwrap()) == f64::from(power))
        );
    }

    #[test]
    fn pow_is_exact_where_it_can_be() {
        for base in 2..2000u64 {
            for power in (1..).take_while(|&power| base.pow(power) < 1 << 52) {
                assert_eq!(pow(base as f64, f64::from(power)), base.pow(power) as f64);
            }
            assert_eq!(pow((base * base) as f64, 0.5), base as f64);
        }
        assert!((-1074..1024).all(|power| pow(2.0, f64::from(power)) == f64::from(power).exp2()));
    }
}
