//! Each column's summary from noisy sums.

use crate::coordinator::{ColumnStatistics, Matrix, Result, Scale};
use crate::matrix::{Axis, ColumnKind};
use crate::ops::{Binary, Unary};
use crate::policy::Rho;

/// The share of the budget that finding the columns' scales may take.
const SCALE_SHARE: f64 = 0.45;
/// A column of text has only a count, so it gets this much of what a column of numbers does.
const TEXT_WEIGHT: f64 = 0.15;
/// Bins are even in `asinh` of the standardised values, up to this. They are narrow near the centre,
/// and reach far into a long tail.
const REACH: f64 = 8.0;

/// `cells` has a number or NaN for each cell of a frame with these `kinds`.
pub fn summarise(
    cells: &Matrix,
    kinds: &[ColumnKind],
    budget: Rho,
) -> Result<Vec<ColumnStatistics>> {
    let records = cells.shape().rows;
    let columns = (0..kinds.len())
        .map(|col| cells.slice_axis(Axis::Cols, col..col + 1))
        .collect::<Result<Vec<_>>>()?;
    let numeric = Vec::from_iter((0..kinds.len()).filter(|&col| kinds[col] != ColumnKind::Text));
    let (mut scales, mut left) = (vec![None; kinds.len()], budget);
    if !numeric.is_empty() {
        let numbers = Matrix::bind(
            Axis::Cols,
            &Vec::from_iter(numeric.iter().map(|&col| columns[col].clone())),
        )?;
        let (found, spent) = numbers.noisy_scales(budget.share(SCALE_SHARE))?;
        numeric
            .into_iter()
            .zip(found)
            .for_each(|(col, scale)| scales[col] = scale);
        left = left - spent;
    }
    let weight = |scale: &Option<Scale>| if scale.is_some() { 1.0 } else { TEXT_WEIGHT };
    let whole: f64 = scales.iter().map(weight).sum();
    let start = |(column, scale): (&Matrix, &Option<Scale>)| {
        Estimate::start(column, *scale, left.share(weight(scale) / whole))
    };
    // All columns share each round trip, since their sums are asked for before any is awaited.
    let estimates = columns
        .iter()
        .zip(&scales)
        .map(start)
        .collect::<Result<Vec<_>>>()?;
    let moments = estimates
        .iter()
        .map(Estimate::moments)
        .collect::<Result<Vec<_>>>()?;
    estimates
        .iter()
        .zip(moments)
        .map(|(estimate, moments)| estimate.finish(moments, records))
        .collect()
}

struct Estimate {
    count: Matrix,
    shape: Option<Shape>,
}

/// What is asked of a column whose scale is known.
struct Shape {
    column: Matrix,
    scale: Scale,
    bins: usize,
    counts: Matrix,
    noise: f64,
    budget: Rho,
}

/// The sums of the clipped values and of their squares, both scaled to lie between -1 and 1.
struct Moments {
    middle: f64,
    radius: f64,
    sums: [Matrix; 2],
}

impl Estimate {
    fn start(column: &Matrix, scale: Option<Scale>, budget: Rho) -> Result<Self> {
        // Halves on either side of 0 need half the noise that a count of ones does.
        let presence = (column.session().scalar(0.5) - column.unary(Unary::IsNan)?)?;
        let count = presence.noisy_sum(
            None,
            0.5,
            if scale.is_some() {
                budget.share(0.08)
            } else {
                budget
            },
        )?;
        let shape = |scale: Scale| {
            let cost = budget.share(0.27);
            let noise = column.noise_sd(1.0, cost)?;
            let bins = 2 * ((0.2 * column.shape().rows as f64 / noise) as usize).clamp(12, 200);
            let z = ((column - scale.centre)? / scale.spread)?;
            let asinh = ((z.unary(Unary::Square)? + 1.0)?.unary(Unary::Sqrt)?
                + z.unary(Unary::Abs)?)?
            .unary(Unary::Log)?
                * z.unary(Unary::Sign)?;
            let places = ((asinh? + REACH)? * (bins as f64 / (2.0 * REACH)))?;
            let counts = places.floor_within(0..bins)?.noisy_bins(bins, cost)?;
            Ok::<_, crate::Error>(Shape {
                column: column.clone(),
                scale,
                bins,
                counts,
                noise,
                budget,
            })
        };
        Ok(Self {
            count,
            shape: scale.map(shape).transpose()?,
        })
    }

    fn moments(&self) -> Result<Option<Moments>> {
        let Some(shape) = &self.shape else {
            return Ok(None);
        };
        let (counts, Scale { centre, spread }) = (shape.counts()?, shape.scale);
        let filled = || (0..shape.bins).filter(|&bin| counts[bin] > 0.0);
        let low = shape
            .edge(filled().next().unwrap_or(shape.bins / 2) as f64 - 1.0)
            .min(centre - 3.5 * spread);
        let high = shape
            .edge(filled().next_back().unwrap_or(shape.bins / 2) as f64 + 2.0)
            .max(centre + 3.5 * spread);
        let (middle, radius) = (low.midpoint(high), (high - low) / 2.0);
        let unit = ((&shape.column - middle)? / radius)?
            .binary(Binary::Max, -1.0)?
            .binary(Binary::Min, 1.0)?;
        let squares = ((unit.unary(Unary::Square)? * 2.0)? - 1.0)?;
        let sums = [
            unit.noisy_sum(None, 1.0, shape.budget.share(0.25))?,
            squares.noisy_sum(None, 1.0, shape.budget.share(0.4))?,
        ];
        Ok(Some(Moments {
            middle,
            radius,
            sums,
        }))
    }

    fn finish(&self, moments: Option<Moments>, records: usize) -> Result<ColumnStatistics> {
        let count = (self.count.to_scalar()? + records as f64 / 2.0)
            .round()
            .clamp(0.0, records as f64);
        let mut statistics = ColumnStatistics {
            count: count as usize,
            missing: records - count as usize,
            mean: f64::NAN,
            sd: f64::NAN,
            quartiles: [f64::NAN; 3],
            approximate: true,
        };
        if let Some((
            shape,
            Moments {
                middle,
                radius,
                sums,
            },
        )) = self.shape.as_ref().zip(moments).filter(|_| count > 0.0)
        {
            let mean = (sums[0].to_scalar()? / count).clamp(-1.0, 1.0);
            let variance = (sums[1].to_scalar()? / count + 1.0) / 2.0 - mean * mean;
            statistics.mean = middle + radius * mean;
            statistics.sd = if variance > 0.0 {
                radius * variance.sqrt()
            } else {
                f64::NAN
            };
            let counts = shape.counts()?;
            statistics.quartiles =
                [0.25, 0.5, 0.75].map(|share| shape.edge(place_of(share, &counts)));
        }
        Ok(statistics)
    }
}

impl Shape {
    /// The value at which the bin `place` starts.
    fn edge(&self, place: f64) -> f64 {
        self.scale.centre
            + self.scale.spread * (REACH * (2.0 * place / self.bins as f64 - 1.0)).sinh()
    }

    /// The counts, with 0 where only noise is likely. Far out, one false count would spoil the mean.
    fn counts(&self) -> Result<Vec<f64>> {
        let is_near = |bin: usize| {
            (self.edge(bin as f64 + 0.5) - self.scale.centre).abs() < 2.5 * self.scale.spread
        };
        let kept = |(bin, count): (usize, f64)| {
            if count
                > if is_near(bin) {
                    0.0
                } else {
                    4.0 * self.noise + 0.5
                }
            {
                count
            } else {
                0.0
            }
        };
        Ok(self
            .counts
            .to_dense()?
            .view()
            .cells()
            .take(self.bins)
            .enumerate()
            .map(kept)
            .collect())
    }
}

/// How many bins hold this `share` of the `counts`.
fn place_of(share: f64, counts: &[f64]) -> f64 {
    let mut wanted = share * counts.iter().sum::<f64>();
    for (bin, &count) in counts.iter().enumerate() {
        if count > 0.0 && wanted <= count {
            return bin as f64 + wanted / count;
        }
        wanted -= count;
    }
    f64::NAN
}
