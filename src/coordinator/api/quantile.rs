//! Exact quantiles, from the values at some ranks.

use crate::coordinator::{Error, Matrix, Result};
use crate::matrix::{Axis, Dense, Shape};
use crate::ops::{Binary, Over, Unary};

impl Matrix {
    /// How many repeats these weights stand for, and the weight of one. Weights that are not whole are
    /// shares of a very large number.
    fn repeats(&self, op: &str) -> Result<(f64, f64)> {
        const MANY: f64 = 1e9;
        let negative = self.binary(Binary::Lt, 0.0)?;
        let fractional = self.binary(Binary::Ne, self.unary(Unary::Floor)?)?;
        let sums = [self, &negative, &fractional].map(|x| x.sum(Over::All));
        let sums = Self::bind(Axis::Cols, &sums.into_iter().collect::<Result<Vec<_>>>()?)?;
        match sums.peek()?.as_deref() {
            None => Ok((1.0, 1.0)),
            Some(&[total, 0.0, fractions]) if total > 0.0 && total.is_finite() => {
                Ok(if fractions == 0.0 {
                    (total, 1.0)
                } else {
                    (MANY, total / MANY)
                })
            }
            Some(_) => Err(Error::value(format!(
                "`{op}` needs weights of 0 or more, with a finite total above 0"
            ))),
        }
    }

    /// The values of each column at the ranks that `ranks` works out from the count. A session
    /// that only plans gets unknowns.
    fn at_ranks(
        &self,
        op: &str,
        weights: Option<&Self>,
        ranks: impl Fn(f64) -> Vec<f64>,
    ) -> Result<Self> {
        let column = self.slice_axis(Axis::Cols, 0..self.shape().cols.min(1))?;
        column.expect_columns(op, &[weights])?;
        if self.shape().rows == 0 {
            return Err(Error::value(format!("`{op}` needs at least one value")));
        }
        let (count, unit) = match weights {
            Some(weights) => weights.repeats(op)?,
            None => (self.shape().rows as f64, 1.0),
        };
        let in_range = |rank: f64| rank.max(1.0).min(count) * unit;
        let ranks = Vec::from_iter(ranks(count).into_iter().map(in_range));
        let shape = Shape::new(ranks.len(), self.shape().cols);
        Ok(match self.select(weights, &ranks)? {
            Some(values) if !self.session.is_planning() => {
                self.session.matrix(Dense::new(shape, values))
            }
            _ => Self::of_node(&self.session, self.session.unknown(shape)),
        })
    }

    /// The quantile of a column at probability `p`. With an even count, it is the mean of the value
    /// at rank `ceil(p * count)` and the next. Whole weights count as repeats, and others as shares.
    pub fn quantile(&self, p: f64, weights: Option<&Self>) -> Result<Self> {
        check_probabilities(&[p])?;
        self.expect_columns("quantile", &[weights])?;
        let ranks = |total: f64| {
            vec![
                (p * total).ceil(),
                (p * total).ceil() + if total % 2.0 == 0.0 { 1.0 } else { 0.0 },
            ]
        };
        (self.at_ranks("quantile", weights, ranks)? * 0.5)?.sum(Over::All)
    }

    /// The values of each column at rank `ceil(p * count)`, with a row for each of `ps`.
    pub fn quantiles(&self, ps: &[f64], weights: Option<&Self>) -> Result<Self> {
        check_probabilities(ps)?;
        self.at_ranks("quantile", weights, |total| {
            ps.iter().map(|p| (p * total).ceil()).collect()
        })
    }

    /// The mean of the middle half of a column.
    pub fn inter_quartile_mean(&self, weights: Option<&Self>) -> Result<Self> {
        self.expect_columns("quantile", &[weights])?;
        let quartiles = self.quantiles(&[0.25, 0.75], weights)?;
        let (low, high) = (
            quartiles.slice_axis(Axis::Rows, 0..1)?,
            quartiles.slice_axis(Axis::Rows, 1..2)?,
        );
        // With the outer quarters moved onto the quartiles, what they add to the mean is known.
        let clamped = self
            .replace(f64::NAN, &high)?
            .binary(Binary::Max, low)?
            .binary(Binary::Min, high)?;
        (clamped.weighted_mean(weights)? * 2.0)? - quartiles.mean(Over::All)?
    }
}

fn check_probabilities(ps: &[f64]) -> Result<()> {
    match ps.iter().find(|p| !(0.0..=1.0).contains(*p)) {
        Some(p) => Err(Error::value(format!(
            "a quantile needs a probability from 0 to 1, but got {p}"
        ))),
        None => Ok(()),
    }
}
