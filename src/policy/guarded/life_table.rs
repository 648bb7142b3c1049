//! Times to events and to censoring, merged into steps of at least a group.

use rayon::prelude::*;

use super::{Context, Result};
use crate::engine::Value;
use crate::matrix::{Dense, Shape};
use crate::ops::{Coding, Guarded};

const STEPS: usize = Guarded::LIFE_TABLE_STEPS;

impl Context<'_> {
    pub(super) fn life_table(&self, x: &Value, groups: &Coding) -> Result<Dense> {
        let (columns, pool) = (self.columns(x)?, self.engine.pool());
        let (time, event) = (
            columns.columns()[0].to_numbers(pool)?,
            columns.columns()[1].to_numbers(pool)?,
        );
        let (places, with_others) = self.places(x, groups)?;
        let shape = Shape::new((with_others - 1) * STEPS, 4);
        let (mut cells, _reserved) = (
            pool.filled(shape.cells(), 0.0)?,
            pool.reserve(time.shape().bytes().saturating_mul(2))?,
        );
        let mut times = vec![[Vec::new(), Vec::new()]; with_others];
        for ((place, time), event) in places.zip(time.view().cells()).zip(event.view().cells()) {
            if let Some(place) = place.filter(|_| time.is_finite() && !event.is_nan()) {
                times[place][usize::from(event == 0.0)].push(time);
            }
        }
        self.engine.install(|| {
            times
                .par_iter_mut()
                .flatten()
                .for_each(|times| times.sort_unstable_by(f64::total_cmp))
        });
        for (series, rows) in times.iter().zip(cells.chunks_mut(4 * STEPS)) {
            // Without its events, a group's other records would look like survivors.
            let is_group_withheld =
                self.is_too_few(x.shape().rows) || self.is_small(series[0].len());
            for (times, col) in series.iter().zip([0, 2]) {
                if is_group_withheld || self.is_small(times.len()) {
                    rows[col + 1] = f64::NAN;
                    continue;
                }
                let steps = (times.len() / self.min_group()).min(STEPS);
                for (index, row) in rows.chunks_mut(4).take(steps).enumerate() {
                    let step =
                        &times[index * times.len() / steps..(index + 1) * times.len() / steps];
                    (row[col], row[col + 1]) = (rounded_mean(step), step.len() as f64);
                }
            }
        }
        Ok(Dense::new(shape, cells))
    }
}

/// The mean of ascending `times`, too coarse to give one of them away beside others that are tied.
fn rounded_mean(times: &[f64]) -> f64 {
    let (first, last) = (times[0], times[times.len() - 1]);
    if first == last {
        return first;
    }
    let grid = ((last - first) / 2.0).log2().floor().exp2();
    (times.iter().sum::<f64>() / times.len() as f64 / grid).round() * grid
}
