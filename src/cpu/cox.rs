//! A site's Cox partial log-likelihood, score, and information or score residuals.
//!
//! Both terms of the information are weighted cross-products, so no matrix is kept for each risk
//! set.

use super::Context;
use crate::cpu::product::{as_faer, multiply};
use crate::matrix::{Buffer, Dense, Shape, View};
use crate::ops::{ComputeError, CoxMatrix, Ties};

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

    fn clear(&mut self) {
        self.risk = 0.0;
        self.covariates.fill(0.0);
    }

    fn add(&mut self, risk: f64, record: &[f64]) {
        self.risk += risk;
        self.covariates
            .iter_mut()
            .zip(record)
            .for_each(|(sum, cell)| *sum += risk * cell);
    }
}

/// A record is at risk after its start, and up to its stop.
#[derive(Clone, Copy)]
struct Record {
    stratum: f64,
    start: f64,
    stop: f64,
    is_event: bool,
    weight: f64,
    row: usize,
}

/// The square matrix, above the score, above a row that starts with the log-likelihood.
pub fn sums(
    [x, time, event, weights, strata, beta]: [View; 6],
    ties: Ties,
    matrix: CoxMatrix,
    context: Context,
) -> Result<Vec<f64>, ComputeError> {
    let Shape { rows, cols } = x.shape();
    let _reserved = (
        context.reserve([rows, 16 + 4 * cols])?,
        context.reserve([cols + 2, cols, 3])?,
    );
    let at = |column: View, row: usize| {
        column.at(row.min(column.shape().rows - 1), column.shape().cols - 1)
    };
    let record = |row: usize| Record {
        stratum: at(strata, row) + 0.0,
        start: if time.shape().cols == 2 {
            time.at(row, 0)
        } else {
            f64::NEG_INFINITY
        },
        stop: at(time, row) + 0.0,
        is_event: at(event, row) != 0.0,
        weight: at(weights, row),
        row,
    };
    let mut records = Vec::from_iter((0..rows).map(record));
    let is_valid = |record: &Record| {
        record.start < record.stop && record.weight >= 0.0 && !record.stratum.is_nan()
    };
    if !records.iter().all(is_valid) || event.cells().any(f64::is_nan) {
        return Ok(vec![f64::NAN; (cols + 2) * cols]);
    }
    records.retain(|record| record.weight > 0.0);
    records.sort_unstable_by(|a, b| {
        a.stratum
            .total_cmp(&b.stratum)
            .then(b.stop.total_cmp(&a.stop))
            .then(a.row.cmp(&b.row))
    });

    let mut totals = vec![0.0; (cols + 2) * cols];
    for records in records.chunk_by(|a, b| a.stratum == b.stratum) {
        context.cancel.check()?;
        let mut stratum = Stratum::new(x, records, beta.row(0), context)?;
        let (square, rest) = totals.split_at_mut(cols * cols);
        let (score, likelihood) = rest.split_at_mut(cols);
        let hazards = stratum.walk(ties, matrix, score, &mut likelihood[0]);
        stratum.weigh(&hazards, matrix);
        let mut add = |cells: &[f64], sign: f64| {
            let product = gram(cells, cols, context)?;
            square
                .iter_mut()
                .zip(product.view().cells())
                .for_each(|(total, cell)| *total += sign * cell);
            Ok::<_, ComputeError>(())
        };
        add(&stratum.covariates, 1.0)?;
        add(&hazards.means, -1.0)?;
    }
    Ok(totals)
}

/// One stratum's records, the latest stop first.
struct Stratum<'a> {
    records: &'a [Record],
    cols: usize,
    covariates: Buffer,
    /// The linear predictors, less the highest.
    linear: Vec<f64>,
    risks: Vec<f64>,
}

/// What happens at each time with events, the latest first.
#[derive(Default)]
struct Hazards {
    times: Vec<f64>,
    /// For each time, the hazard that it adds, and for residuals that times the mean covariates.
    added: Vec<f64>,
    /// Laid out in the same way: what the events at that time are spared of it.
    spared: Vec<f64>,
    /// For residuals: the mean covariates that each time's events are compared with.
    expected: Vec<f64>,
    /// For the information: each event's mean covariates, times the root of its weight.
    means: Vec<f64>,
}

impl<'a> Stratum<'a> {
    fn new(
        x: View,
        records: &'a [Record],
        beta: &[f64],
        context: Context,
    ) -> Result<Self, ComputeError> {
        let cols = x.shape().cols;
        let covariates = centred(x, records, context)?;
        let mut linear: Vec<f64> = covariates
            .chunks(cols)
            .map(|row| row.iter().zip(beta).map(|(a, b)| a * b).sum())
            .collect();
        let highest = linear.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        linear.iter_mut().for_each(|linear| *linear -= highest);
        let risks = linear.iter().map(|linear| linear.exp()).collect();
        Ok(Self {
            records,
            cols,
            covariates,
            linear,
            risks,
        })
    }

    fn row(&self, index: usize) -> &[f64] {
        &self.covariates[index * self.cols..][..self.cols]
    }

    /// Goes back in time, and adds each event to the `score` and the `likelihood`.
    fn walk(
        &self,
        ties: Ties,
        matrix: CoxMatrix,
        score: &mut [f64],
        likelihood: &mut f64,
    ) -> Hazards {
        let (records, cols) = (self.records, self.cols);
        let risk = |index: usize| records[index].weight * self.risks[index];
        let mut entries =
            Vec::from_iter((0..records.len()).filter(|&index| records[index].start.is_finite()));
        entries.sort_by(|&a, &b| records[a].start.total_cmp(&records[b].start));
        let [mut at_risk, mut failed, mut added, mut spared, mut expected] =
            std::array::from_fn(|_| RiskSum::new(cols));
        let (mut hazards, mut mean, mut first, mut gone) =
            (Hazards::default(), vec![0.0; cols], 0, 0);
        for tied in records.chunk_by(|a, b| a.stop == b.stop) {
            let (time, members) = (tied[0].stop, first..first + tied.len());
            while let Some(index) = entries.pop_if(|index| records[*index].start >= time) {
                at_risk.add(-risk(index), self.row(index));
                gone += 1;
            }
            // Subtraction leaves rounding errors, which an empty risk set can drop.
            if gone == first {
                at_risk.clear();
            }
            first = members.end;
            members
                .clone()
                .for_each(|index| at_risk.add(risk(index), self.row(index)));
            let count = tied.iter().filter(|record| record.is_event).count();
            if count == 0 {
                continue;
            }
            [&mut failed, &mut added, &mut spared, &mut expected]
                .into_iter()
                .for_each(RiskSum::clear);
            let mut weight = 0.0;
            for index in members.filter(|&index| records[index].is_event) {
                let own = records[index].weight;
                failed.add(risk(index), self.row(index));
                score
                    .iter_mut()
                    .zip(self.row(index))
                    .for_each(|(score, cell)| *score += own * cell);
                *likelihood += own * self.linear[index];
                weight += own / count as f64;
            }
            for place in 0..count {
                let left = if ties == Ties::Efron {
                    place as f64 / count as f64
                } else {
                    0.0
                };
                let total = at_risk.risk - left * failed.risk;
                for col in 0..cols {
                    mean[col] = (at_risk.covariates[col] - left * failed.covariates[col]) / total;
                    score[col] -= weight * mean[col];
                }
                *likelihood -= weight * total.ln();
                added.add(weight / total, &mean);
                spared.add(left * weight / total, &mean);
                match matrix {
                    CoxMatrix::Information => hazards
                        .means
                        .extend(mean.iter().map(|mean| mean * weight.sqrt())),
                    CoxMatrix::Residuals => expected.add(1.0 / count as f64, &mean),
                }
            }
            hazards.times.push(time);
            hazards.added.push(added.risk);
            hazards.spared.push(spared.risk);
            if matrix == CoxMatrix::Residuals {
                hazards.added.extend(&added.covariates);
                hazards.spared.extend(&spared.covariates);
                hazards.expected.extend(&expected.covariates);
            }
        }
        hazards
    }

    /// Replaces each record's covariates by the row that it adds to the cross-products.
    fn weigh(&mut self, hazards: &Hazards, matrix: CoxMatrix) {
        let cols = self.cols;
        let width = if matrix == CoxMatrix::Residuals {
            cols + 1
        } else {
            1
        };
        // For each time, the total of that one and all earlier ones.
        let mut running = [&hazards.added[..], &vec![0.0; width]].concat();
        for index in (0..hazards.added.len()).rev() {
            running[index] += running[index + width];
        }
        let (mut at_stop, mut exposure) = (0, vec![0.0; width]);
        for ((record, risk), row) in self
            .records
            .iter()
            .zip(&self.risks)
            .zip(self.covariates.chunks_mut(cols))
        {
            at_stop += hazards.times[at_stop..]
                .iter()
                .take_while(|&&time| time > record.stop)
                .count();
            let at_start = match record.start {
                f64::NEG_INFINITY => hazards.times.len(),
                start => hazards.times.partition_point(|&time| time > start),
            };
            for (offset, exposure) in exposure.iter_mut().enumerate() {
                let spared = if record.is_event {
                    hazards.spared[at_stop * width + offset]
                } else {
                    0.0
                };
                *exposure = risk
                    * (running[at_stop * width + offset]
                        - running[at_start * width + offset]
                        - spared);
            }
            if matrix == CoxMatrix::Information {
                let scale = crate::ops::math::max(record.weight * exposure[0], 0.0).sqrt();
                row.iter_mut().for_each(|cell| *cell *= scale);
                continue;
            }
            for (col, cell) in row.iter_mut().enumerate() {
                let observed = if record.is_event {
                    *cell - hazards.expected[at_stop * cols + col]
                } else {
                    0.0
                };
                *cell = record.weight * (observed - *cell * exposure[0] + exposure[col + 1]);
            }
        }
    }
}

/// The given rows of `x` less its column means. No result depends on the origin, and this one loses
/// the fewest digits.
fn centred(x: View, records: &[Record], context: Context) -> Result<Buffer, ComputeError> {
    let (rows, cols) = (records.len(), x.shape().cols);
    let (mut cells, mut total) = (context.pool.take(rows * cols)?, RiskSum::new(cols));
    // Going by way of one record leaves a constant column exactly 0.
    for (centred, record) in cells.chunks_mut(cols).zip(records) {
        centred
            .iter_mut()
            .zip(x.row(record.row))
            .zip(x.row(records[0].row))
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
