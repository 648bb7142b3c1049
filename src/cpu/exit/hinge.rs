//! A hinge that never rests on fewer than five records.
//!
//! `max(x, 0)` is the projection of a column onto the cone of those with no negative entry. This projects onto the
//! smaller cone in which no entry exceeds a fifth of the total. Half its squared length is then still a convex loss,
//! whose gradient is the projection itself.

use super::{Context, Result};
use crate::matrix::{Shape, View};
use crate::ops::math::{max, min};

const GROUP: usize = 5;

pub fn share(x: View, context: Context) -> Result<Vec<f64>> {
    let Shape { rows, cols } = x.shape();
    let limits = context.map((0..cols).collect(), |col| lift_and_cap((0..rows).map(|row| x.at(row, col)).collect()))?;
    Ok(x.cells().zip(limits.iter().cycle()).map(|(cell, &(lift, cap))| min(max(cell + lift, 0.0), cap)).collect())
}

/// The projection adds a lift to each value, and then clamps it between 0 and a cap.
fn lift_and_cap(mut values: Vec<f64>) -> (f64, f64) {
    values.sort_unstable_by(|a, b| b.total_cmp(a));
    let positive: f64 = values.iter().map(|&value| max(value, 0.0)).sum();
    if !positive.is_finite() || values[0] * GROUP as f64 <= positive {
        return (0.0, f64::INFINITY);
    }
    let leading: f64 = values.iter().take(GROUP).sum();
    if values.len() < GROUP || leading <= 0.0 {
        return (0.0, 0.0);
    }
    // Each split of the sorted values into capped, lifted and zeroed ones fixes both numbers. The right split is the
    // one that they then agree with, which rounding can hide, so the least disagreement wins.
    let at = |index: usize| values.get(index).copied().unwrap_or(f64::NEG_INFINITY);
    let cap = leading / GROUP as f64;
    let lift = cap - at(GROUP - 1);
    let mut best = (at(GROUP) + lift, lift, cap);
    for capped in 1..GROUP {
        let (top, mut middle): (f64, f64) = (values[..capped].iter().sum(), 0.0);
        for (last, value) in values.iter().enumerate().skip(capped) {
            middle += value;
            let [capped_count, free, lifted] = [capped, GROUP - capped, last + 1 - capped].map(|count| count as f64);
            let scale = free * free + capped_count * lifted;
            let (lift, cap) = ((free * top - capped_count * middle) / scale, (free * middle + lifted * top) / scale);
            let misfits = [cap - at(capped - 1) - lift, at(capped) + lift - cap, -value - lift, at(last + 1) + lift];
            let misfit = misfits.into_iter().fold(-lift, f64::max);
            if misfit < best.0 {
                best = (misfit, lift, cap);
            }
        }
    }
    (best.1, best.2)
}
