//! A hinge that never rests on fewer records than a group has.
//!
//! `max(x, 0)` is the projection of a column onto the cone of those with no negative entry. This
//! projects onto the smaller cone in which no entry exceeds the total divided by the group's size.
//! Half its squared length is then still a convex loss, whose gradient is the projection itself.

use rayon::prelude::*;

use super::{Context, Result};
use crate::matrix::{Dense, Pooled, Shape};
use crate::ops::math::{max, min};

impl Context<'_> {
    pub(super) fn shared_hinge(&self, x: &Dense, group: usize) -> Result<Dense> {
        let (shape @ Shape { rows, cols }, x, pool) = (x.shape(), x.view(), self.engine.pool());
        let limits_of = |col| {
            Ok(lift_and_cap(
                &mut Pooled::collect(pool, (0..rows).map(|row| x.at(row, col)))?,
                group.max(1),
            ))
        };
        let limits: Vec<_> = self.engine.install(|| {
            (0..cols)
                .into_par_iter()
                .map(limits_of)
                .collect::<Result<_>>()
        })?;
        let mut cells = pool.take(shape.cells())?;
        for (out, (cell, &(lift, cap))) in
            cells.iter_mut().zip(x.cells().zip(limits.iter().cycle()))
        {
            *out = min(max(cell + lift, 0.0), cap);
        }
        Ok(Dense::new(shape, cells))
    }
}

/// The projection adds a lift to each value, and then clamps it between 0 and a cap.
fn lift_and_cap(values: &mut [f64], group: usize) -> (f64, f64) {
    values.sort_unstable_by(|a, b| b.total_cmp(a));
    let positive: f64 = values.iter().map(|&value| max(value, 0.0)).sum();
    if !positive.is_finite()
        || values
            .first()
            .is_none_or(|largest| largest * group as f64 <= positive)
    {
        return (0.0, f64::INFINITY);
    }
    let leading: f64 = values.iter().take(group).sum();
    if values.len() < group || leading <= 0.0 {
        return (0.0, 0.0);
    }
    // Each split of the sorted values into capped, lifted and zeroed ones fixes both numbers. The
    // right split is the one that they then agree with, which rounding can hide, so the least
    // disagreement wins.
    let at = |index: usize| values.get(index).copied().unwrap_or(f64::NEG_INFINITY);
    let cap = leading / group as f64;
    let lift = cap - at(group - 1);
    let mut best = (at(group) + lift, lift, cap);
    for capped in 1..group {
        let (top, mut middle): (f64, f64) = (values[..capped].iter().sum(), 0.0);
        for (last, value) in values.iter().enumerate().skip(capped) {
            middle += value;
            let [capped_count, free, lifted] =
                [capped, group - capped, last + 1 - capped].map(|count| count as f64);
            let scale = free * free + capped_count * lifted;
            let (lift, cap) = (
                (free * top - capped_count * middle) / scale,
                (free * middle + lifted * top) / scale,
            );
            let misfits = [
                cap - at(capped - 1) - lift,
                at(capped) + lift - cap,
                -value - lift,
                at(last + 1) + lift,
            ];
            let misfit = misfits.into_iter().fold(-lift, f64::max);
            if misfit < best.0 {
                best = (misfit, lift, cap);
            }
        }
    }
    (best.1, best.2)
}
