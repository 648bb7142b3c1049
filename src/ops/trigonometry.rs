//! The circular functions and their inverses, without branches or tables, so that a loop over them
//! vectorises.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, SQRT_2};

use super::exponential::{ROUNDER, exact_product, polynomial};

/// A quarter turn in three parts.
const QUARTER: [f64; 3] = [FRAC_PI_2, 6.123233995736766e-17, -1.4973849048591698e-33];
/// Above this, those parts do not hold enough digits.
const LARGEST_ANGLE: f64 = 1e7;

/// 1/first!, -1/(first + 2)!, 1/(first + 4)!, ...
const fn alternating(first: usize) -> [f64; 8] {
    let (mut terms, mut term, mut n) = ([0.0; 8], 1.0, 1);
    while n < first + 16 {
        term /= n as f64;
        if n >= first && (n - first).is_multiple_of(2) {
            terms[(n - first) / 2] = term;
            term = -term;
        }
        n += 1;
    }
    terms
}

/// -1/3, 1/5, -1/7, ...: the series of (atan(t) - t) / t^3 in t^2.
const ATAN_SERIES: [f64; 20] = {
    let (mut terms, mut i) = ([0.0; 20], 0);
    while i < 20 {
        terms[i] = if i % 2 == 0 { -1.0 } else { 1.0 } / (2 * i + 3) as f64;
        i += 1;
    }
    terms
};

/// The sine and the cosine, or NaN for an angle that is too large.
#[inline(always)]
fn circular(angle: f64) -> (f64, f64) {
    let size = if angle.abs() < LARGEST_ANGLE {
        angle.abs()
    } else {
        f64::NAN
    };
    let rounded = size.mul_add(FRAC_2_PI, ROUNDER);
    let (turns, quarters) = (rounded - ROUNDER, rounded.to_bits());
    let (first, (second, second_low)) = (
        turns.mul_add(-QUARTER[0], size),
        exact_product(turns, QUARTER[1]),
    );
    let rest = first - second;
    let low = turns.mul_add(-QUARTER[2], ((first - rest) - second) - second_low);

    let square = rest * rest;
    let sine = rest
        + (rest * square).mul_add(
            -polynomial(square, const { alternating(3) }),
            low.mul_add(-0.5 * square, low),
        );
    let cosine = 1.0
        + square.mul_add(
            square.mul_add(polynomial(square, const { alternating(4) }), -0.5),
            -rest * low,
        );
    let (sine, cosine) = if quarters & 1 == 0 {
        (sine, cosine)
    } else {
        (cosine, -sine)
    };
    let opposite = (quarters & 2) << 62;
    let flipped = |x: f64, sign: u64| f64::from_bits(x.to_bits() ^ sign);
    (
        flipped(sine, opposite ^ (angle.to_bits() & 1 << 63)),
        flipped(cosine, opposite),
    )
}

/// The sine within 1 unit in the last place, or NaN for an angle of ten million or more.
#[inline(always)]
pub fn sin(angle: f64) -> f64 {
    circular(angle).0
}

/// The same for the cosine.
#[inline(always)]
pub fn cos(angle: f64) -> f64 {
    circular(angle).1
}

/// The same for the tangent, within 3 units.
#[inline(always)]
pub fn tan(angle: f64) -> f64 {
    let (sine, cosine) = circular(angle);
    sine / cosine
}

/// The angle of a point with no negative coordinate, measured from the nearest eighth of a turn.
#[inline(always)]
fn angle_of(x: f64, y: f64) -> f64 {
    let (is_steep, is_diagonal) = (y > (SQRT_2 + 1.0) * x, y > (SQRT_2 - 1.0) * x);
    let (rise, run, quarters) = if is_diagonal {
        (y - x, y + x, 0.5)
    } else {
        (y, x, 0.0)
    };
    let (rise, run, quarters) = if is_steep {
        (-x, y, 1.0)
    } else {
        (rise, run, quarters)
    };
    let tangent = rise / run;
    let square = tangent * tangent;
    let beyond = (tangent * square).mul_add(polynomial(square, ATAN_SERIES), quarters * QUARTER[1]);
    quarters * QUARTER[0] + (tangent + beyond)
}

/// The other side of a right triangle with a hypotenuse of 1.
#[inline(always)]
fn other_side(side: f64) -> f64 {
    side.mul_add(-side, 1.0).sqrt()
}

/// The inverse tangent, within 2 units in the last place.
#[inline(always)]
pub fn atan(x: f64) -> f64 {
    angle_of(1.0, x.abs()).copysign(x)
}

/// The inverse sine, within 3 units in the last place.
#[inline(always)]
pub fn asin(x: f64) -> f64 {
    angle_of(other_side(x), x.abs()).copysign(x)
}

/// The inverse cosine, within 3 units in the last place.
#[inline(always)]
pub fn acos(x: f64) -> f64 {
    let angle = angle_of(x.abs(), other_side(x));
    if x < 0.0 {
        2.0 * QUARTER[0] + (2.0 * QUARTER[1] - angle)
    } else {
        angle
    }
}

#[cfg(test)]
mod tests {
    use super::super::exponential::tests::{arguments, assert_within};
    use super::*;

    #[test]
    fn each_keeps_its_stated_error() {
        for x in arguments() {
            for y in [
                x,
                x * 1e-3,
                x * 1e4,
                (x * 8e3).round() * FRAC_PI_2,
                1.0 - x.exp(),
            ] {
                assert_within(2, atan(y), y.atan(), y);
                assert_within(3, asin(y), y.asin(), y);
                assert_within(3, acos(y), y.acos(), y);
                let or_nan = |value: f64| {
                    if y.abs() < LARGEST_ANGLE {
                        value
                    } else {
                        f64::NAN
                    }
                };
                assert_within(1, sin(y), or_nan(y.sin()), y);
                assert_within(1, cos(y), or_nan(y.cos()), y);
                assert_within(3, tan(y), or_nan(y.tan()), y);
            }
        }
    }
}
