//! One stratum's Cox partial log-likelihood, score and information.
//!
//! Both terms of the information are weighted cross-products, so no matrix is kept for each risk
//! set.

use super::Context;
use crate::cpu::product::{as_faer, multiply};
use crate::matrix::{Buffer, Dense, Shape, View};
use crate::ops::{ComputeError, Ties};

/// Records' total risk, and their covariates summed with their risks as weights.
struct RiskSum {
    risk: f64,
    covariates: Vec<f64>,
}

impl RiskSum {
    fn new(cols: usize) -> Self {
        Self {
            risk: 0.0,
            covariates: vec![0.0; cols],
        }
    }

    fn add(&mut self, risk: f64, record: &[f64]) {
        self.risk += risk;
        self.covariates
            .iter_mut()
            .zip(record)
            .for_each(|(sum, cell)| *sum += risk * cell);
    }
}

/// The information, above the score, above a row that starts with the log-likelihood.
pub fn sums(
    x: View,
    time: View,
    event: View,
    beta: &[f64],
    ties: Ties,
    context: Context,
) -> Result<Vec<f64>, ComputeError> {
    let Shape { rows, cols } = x.shape();
    let _reserved = (
        context.reserve([rows, 8])?,
        context.reserve([cols + 2, cols, 2])?,
    );
    if time.cells().chain(event.cells()).any(f64::is_nan) {
        return Ok(vec![f64::NAN; (cols + 2) * cols]);
    }
    let mut order: Vec<(f64, bool, usize)> = (0..rows)
        .map(|row| (time.at(row, 0), event.at(row, 0) != 0.0, row))
        .collect();
    order.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.2.cmp(&b.2)));
    let mut records = centred(x, order.iter().map(|&(.., row)| row), context)?;
    let linear: Vec<f64> = records
        .chunks(cols)
        .map(|row| row.iter().zip(beta).map(|(a, b)| a * b).sum())
        .collect();
    let highest = linear.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let risks: Vec<f64> = linear
        .iter()
        .map(|linear| (linear - highest).exp())
        .collect();

    let events = order.iter().filter(|&&(_, is_event, _)| is_event).count();
    let mut means = context.pool.take(events * cols)?;
    let (mut next_means, mut at_risk) = (means.chunks_mut(cols), RiskSum::new(cols));
    // The hazard that each time adds, noted at its first record, and what its events are spared of
    // that.
    let (mut hazards, mut spared) = (vec![0.0; rows], vec![0.0; rows]);
    let (mut score, mut likelihood, mut start) = (vec![0.0; cols], 0.0, 0);
    for tied in order.chunk_by(|a, b| a.0 == b.0) {
        let members = start..start + tied.len();
        let failures = members.clone().filter(|&index| order[index].1);
        let (count, mut failed) = (failures.clone().count(), RiskSum::new(cols));
        members.for_each(|index| at_risk.add(risks[index], &records[index * cols..][..cols]));
        failures
            .clone()
            .for_each(|index| failed.add(risks[index], &records[index * cols..][..cols]));
        let mut relief = 0.0;
        for ((place, index), mean) in failures.clone().enumerate().zip(&mut next_means) {
            let gone = if ties == Ties::Efron {
                place as f64 / count as f64
            } else {
                0.0
            };
            let total = at_risk.risk - gone * failed.risk;
            for col in 0..cols {
                mean[col] = (at_risk.covariates[col] - gone * failed.covariates[col]) / total;
                score[col] += records[index * cols + col] - mean[col];
            }
            likelihood += linear[index] - highest - total.ln();
            hazards[start] += 1.0 / total;
            relief += gone / total;
        }
        failures.for_each(|index| spared[index] = relief);
        start += tied.len();
    }

    let mut hazard = 0.0;
    for tied in order.chunk_by(|a, b| a.0 == b.0).rev() {
        start -= tied.len();
        hazard += hazards[start];
        for index in start..start + tied.len() {
            let weight = (risks[index] * (hazard - spared[index])).sqrt();
            records[index * cols..][..cols]
                .iter_mut()
                .for_each(|cell| *cell *= weight);
        }
    }
    let mut cells = gram(&records, cols, context)?.to_vec();
    cells
        .iter_mut()
        .zip(gram(&means, cols, context)?.view().cells())
        .for_each(|(cell, mean)| *cell -= mean);
    cells.extend(
        score
            .into_iter()
            .chain([likelihood])
            .chain(std::iter::repeat_n(0.0, cols - 1)),
    );
    Ok(cells)
}

/// The given rows of `x` less its column means. No result depends on the origin, and this one loses
/// the fewest digits.
fn centred(
    x: View,
    order: impl Iterator<Item = usize>,
    context: Context,
) -> Result<Buffer, ComputeError> {
    let Shape { rows, cols } = x.shape();
    let (mut cells, mut total) = (context.pool.take(rows * cols)?, RiskSum::new(cols));
    // Going by way of one record leaves a constant column exactly 0.
    for (centred, row) in cells.chunks_mut(cols).zip(order) {
        centred
            .iter_mut()
            .zip(x.row(row))
            .zip(x.row(0))
            .for_each(|((out, cell), first)| *out = cell - first);
        total.add(1.0 / rows as f64, centred);
    }
    for centred in cells.chunks_mut(cols) {
        centred
            .iter_mut()
            .zip(&total.covariates)
            .for_each(|(cell, mean)| *cell -= mean);
    }
    Ok(cells)
}

fn gram(cells: &[f64], cols: usize, context: Context) -> Result<Dense, ComputeError> {
    if cells.is_empty() {
        return Ok(Dense::new(Shape::new(cols, cols), vec![0.0; cols * cols]));
    }
    let x = View::new(cells, Shape::new(cells.len() / cols, cols));
    multiply(as_faer(x, true), as_faer(x, false), true, context)
}
