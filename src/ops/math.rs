//! Scalar functions as DML defines them, without branches where a loop over them should vectorise.

/// 1 for true and 0 for false.
#[inline(always)]
pub fn flag(condition: bool) -> f64 {
    if condition { 1.0 } else { 0.0 }
}

/// The smaller number, or NaN if either is.
#[inline(always)]
pub fn min(a: f64, b: f64) -> f64 {
    if (a < b) | a.is_nan() { a } else { b }
}

/// The larger number, or NaN if either is.
#[inline(always)]
pub fn max(a: f64, b: f64) -> f64 {
    if (a > b) | a.is_nan() { a } else { b }
}

/// -1, 0 or 1, and NaN for NaN.
#[inline(always)]
pub fn sign(x: f64) -> f64 {
    if x.is_nan() { x } else { flag(x > 0.0) - flag(x < 0.0) }
}

/// Rounds halves up. Adding 0.5 first would round 0.49999999999999994 to 1.
#[inline(always)]
pub fn round(x: f64) -> f64 {
    let below = x.floor();
    below + flag(x - below >= 0.5)
}

/// An integer that sorts as `x` does, with both zeros equal and NaN last.
#[inline]
pub fn sort_key(x: f64) -> u64 {
    let bits = if x.is_nan() { f64::INFINITY.to_bits() + 1 } else { (x + 0.0).to_bits() };
    if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }
}

/// The number with this [`sort_key`].
pub fn from_sort_key(key: u64) -> f64 {
    f64::from_bits(if key >> 63 == 1 { key ^ 1 << 63 } else { !key })
}

/// Adding this to a small number rounds it to an integer and leaves that in the low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;
/// ln 2 in two parts, the first short enough that its product with an exponent is exact.
const LN_2_HIGH: f64 = f64::from_bits(std::f64::consts::LN_2.to_bits() & !0xffff_ffff);
const LN_2_LOW: f64 = (std::f64::consts::LN_2 - LN_2_HIGH) + 2.319_046_813_846_299_6e-17;

#[inline(always)]
fn two_to_the(whole: f64) -> f64 {
    f64::from_bits((whole + (ROUNDER + 1023.0)).to_bits() << 52)
}

/// Evaluates a polynomial as its even and odd halves, which run side by side.
#[inline(always)]
fn polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    let square = x * x;
    let (mut even, mut odd) = (coefficients[N - 2], coefficients[N - 1]);
    for pair in (0..N / 2 - 1).rev() {
        even = even * square + coefficients[2 * pair];
        odd = odd * square + coefficients[2 * pair + 1];
    }
    even + odd * x
}

/// e to the power `x`, within 2 units in the last place.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    // 1/2!, 1/3!, ..., 1/13!
    const TAYLOR: [f64; 12] = {
        let mut terms = [0.5; 12];
        let mut i = 1;
        while i < 12 {
            terms[i] = terms[i - 1] / (i + 2) as f64;
            i += 1;
        }
        terms
    };
    let x = x.clamp(-750.0, 710.0);
    let power = (x * std::f64::consts::LOG2_E + ROUNDER) - ROUNDER;
    let rest = (x - power * LN_2_HIGH) - power * LN_2_LOW;
    // Two factors, because the power alone may lie outside the range of normal numbers.
    let half = (power * 0.5 + ROUNDER) - ROUNDER;
    (1.0 + (rest + rest * rest * polynomial(rest, TAYLOR))) * two_to_the(half) * two_to_the(power - half)
}

/// The natural logarithm, within 2 units in the last place.
#[inline(always)]
pub fn log(x: f64) -> f64 {
    // 2/3, 2/5, ...: the series of 2 atanh(s) / s^3 - 2 / s^2 in s^2.
    const SERIES: [f64; 10] = {
        let mut terms = [0.0; 10];
        let mut i = 0;
        while i < 10 {
            terms[i] = 2.0 / (2 * i + 3) as f64;
            i += 1;
        }
        terms
    };
    const ONE: u64 = 1f64.to_bits();
    let subnormal = x < f64::MIN_POSITIVE;
    let bits = if subnormal { x * (1u64 << 54) as f64 } else { x }.to_bits();
    // Splits x into 2^power * (1 + f), with 1 + f between the roots of 1/2 and 2.
    let biased = bits.wrapping_add(ONE - std::f64::consts::FRAC_1_SQRT_2.to_bits()) >> 52;
    let f = f64::from_bits(bits.wrapping_sub(biased << 52).wrapping_add(ONE)) - 1.0;
    let power = f64::from_bits(ROUNDER.to_bits() | biased) - ROUNDER - if subnormal { 1077.0 } else { 1023.0 };
    let s = f / (2.0 + f);
    let tail = s * s * polynomial(s * s, SERIES);
    let value = power * LN_2_HIGH + (f - (s * (f - tail) - power * LN_2_LOW));
    let special = if x == 0.0 {
        f64::NEG_INFINITY
    } else if x < 0.0 {
        f64::NAN
    } else {
        x
    };
    if (x > 0.0) & (x < f64::INFINITY) { value } else { special }
}

/// The standard normal distribution function.
pub fn normal_cdf(x: f64) -> f64 {
    0.5 * statrs::function::erf::erfc(-x * std::f64::consts::FRAC_1_SQRT_2)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_close(ours: f64, reference: f64, input: f64) {
        let same = ours.is_nan() && reference.is_nan() || ours.to_bits().abs_diff(reference.to_bits()) <= 2;
        assert!(same, "{input:e} gave {ours:e}, not {reference:e}");
    }

    #[test]
    fn exp_and_log_are_within_two_units_in_the_last_place() {
        let edges = [0.0, -0.0, 1.0, -1.0, 5e-324, f64::MAX, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
        let sweep = (-80_000..80_000).map(|i| f64::from(i) * 0.009_371);
        for x in sweep.chain(edges) {
            assert_close(exp(x), x.exp(), x);
            for y in [x, x.exp(), 1.0 + x * 1e-4] {
                assert_close(log(y), y.ln(), y);
            }
        }
    }

    #[test]
    fn round_takes_halves_up() {
        assert_eq!([-2.5, 2.5, 0.499_999_999_999_999_94, f64::INFINITY].map(round), [-2.0, 3.0, 0.0, f64::INFINITY]);
        assert!(round(f64::NAN).is_nan());
    }
}
