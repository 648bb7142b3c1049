//! Scalar functions as DML defines them, without branches where a loop over them should vectorise.

pub use super::exponential::{
    cosh, exp, expm1, log, log1p, log2, log10, normal_cdf, pow, sinh, tanh,
};
pub use super::trigonometry::{acos, asin, atan, cos, sin, tan};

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
    if x.is_nan() {
        x
    } else {
        flag(x > 0.0) - flag(x < 0.0)
    }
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
    let bits = if x.is_nan() {
        f64::INFINITY.to_bits() + 1
    } else {
        (x + 0.0).to_bits()
    };
    if bits >> 63 == 1 {
        !bits
    } else {
        bits | 1 << 63
    }
}

/// The number with this [`sort_key`].
pub fn from_sort_key(key: u64) -> f64 {
    f64::from_bits(if key >> 63 == 1 { key ^ 1 << 63 } else { !key })
}

/// `a % b` exactly, or NaN where the quotient is too large for that.
#[inline(always)]
pub fn remainder(a: f64, b: f64) -> f64 {
    let (quotient, divisor) = ((a / b).abs().floor(), b.abs());
    let left = quotient.mul_add(-divisor, a.abs());
    // The quotient may have been rounded up to a whole number.
    let left = if left < 0.0 { left + divisor } else { left };
    if quotient < 1e15 {
        left.copysign(a)
    } else {
        f64::NAN
    }
}

/// The quotient rounded down, and the remainder with the sign of the divisor, as Python and NumPy
/// have them, from the `remainder` with the sign of `a`.
#[inline(always)]
pub fn floored_division(a: f64, b: f64, remainder: f64) -> (f64, f64) {
    let is_opposed = (remainder != 0.0) & ((remainder < 0.0) != (b < 0.0));
    let quotient = if b == 0.0 {
        a / b
    } else {
        round((a - remainder) / b) - flag(is_opposed)
    };
    (quotient, if is_opposed { remainder + b } else { remainder })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn round_takes_halves_up() {
        assert_eq!(
            [-2.5, 2.5, 0.499_999_999_999_999_94, f64::INFINITY].map(round),
            [-2.0, 3.0, 0.0, f64::INFINITY]
        );
        assert!(round(f64::NAN).is_nan());
    }
}
