//! Means, variances and moments, built from sums so that they work on any split and device.
//!
//! Squares are taken around the pooled mean, and the sum of the deviations, which is 0 but for the
//! rounding of that mean, corrects them. A mean of 1e9 therefore costs no digits.

use crate::coordinator::{Error, Matrix, Result};
use crate::matrix::Shape;
use crate::ops::{ArgRule, Binary, Op, Over, ShapeError, Unary};

impl Matrix {
    fn count(&self, over: Over) -> f64 {
        let Shape { rows, cols } = self.shape();
        match over {
            Over::All => rows as f64 * cols as f64,
            Over::Rows => rows as f64,
            Over::Cols => cols as f64,
        }
    }

    /// The mean of all cells, of each column ([`Over::Rows`]) or of each row ([`Over::Cols`]).
    pub fn mean(&self, over: Over) -> Result<Self> {
        self.sum(over)? / self.count(over)
    }

    /// The sample variance. That of a single value is 0.
    pub fn var(&self, over: Over) -> Result<Self> {
        let count = self.count(over);
        let (drift, squares) = self.deviation_sums(&self.mean(over)?, over)?;
        // Where the squares overflow, so may the correction, and their difference would be NaN.
        let correction = squares
            .unary(Unary::IsInfinite)?
            .if_else(0.0, (drift.unary(Unary::Square)? / count)?)?;
        let squares = (squares - correction)?;
        squares.binary(Binary::Max, 0.0)? / (count - 1.0).max(1.0)
    }

    /// The sums of the deviations from `mean`, and of their squares.
    fn deviation_sums(&self, mean: &Self, over: Over) -> Result<(Self, Self)> {
        /// Up to here the plain way is cheap, and it releases no count of zeros.
        const MAX_CELLS_MADE_DENSE: usize = 1 << 22;
        let sums = |deviations: Self| {
            Ok((
                deviations.sum(over)?,
                deviations.unary(Unary::Square)?.sum(over)?,
            ))
        };
        if self.shape().cells() <= MAX_CELLS_MADE_DENSE
            || !self.nodes().any(|node| node.facts.may_be_sparse)
        {
            return sums((self - mean)?);
        }
        // The zeros stay zeros, and are counted instead. So they do where a missing cell has made
        // the mean NaN.
        let stored = self.binary(Binary::Ne, 0.0)?;
        let (drift, squares) = sums((self - stored.if_else(mean, 0.0)?)?)?;
        let drift_of_zeros = ((stored.sum(over)? - self.count(over))? * mean)?;
        Ok((
            (drift + &drift_of_zeros)?,
            (squares - (drift_of_zeros * mean)?)?,
        ))
    }

    /// The sample standard deviation.
    pub fn sd(&self, over: Over) -> Result<Self> {
        self.var(over)?.unary(Unary::Sqrt)
    }

    /// Fails unless this matrix and `others` are columns of one length.
    pub(crate) fn expect_columns(&self, op: &str, others: &[Option<&Self>]) -> Result<()> {
        let shapes: Vec<Shape> = [self]
            .into_iter()
            .chain(others.iter().flatten().copied())
            .map(Self::shape)
            .collect();
        match shapes
            .iter()
            .all(|&shape| shape == Shape::new(self.shape().rows, 1))
        {
            true => Ok(()),
            false => Err(ShapeError::new(op, "single columns of one length", &shapes).into()),
        }
    }

    fn total_weight(&self, weights: Option<&Self>) -> Result<Self> {
        weights.map_or_else(
            || Ok(self.session.scalar(self.count(Over::All))),
            |weights| weights.sum(Over::All),
        )
    }

    pub(crate) fn weighted_mean(&self, weights: Option<&Self>) -> Result<Self> {
        let weighted = weights.map_or_else(|| Ok(self.clone()), |weights| self * weights)?;
        weighted.sum(Over::All)? / self.total_weight(weights)?
    }

    /// The central moment of a column, of order 0 to 4: the mean of that power of the deviations.
    pub fn moment(&self, order: u32, weights: Option<&Self>) -> Result<Self> {
        self.expect_columns("moment", &[weights])?;
        if order > 4 {
            return Err(Error::value(format!(
                "`moment` needs an order from 0 to 4, but got {order}"
            )));
        }
        let deviations = (self - self.weighted_mean(weights)?)?;
        let error = (deviations.weighted_mean(weights)? * -1.0)?;
        // The binomial expansion of (deviation + error) ^ order, by Horner's rule in the error.
        let (mut moment, mut choices) = (self.session.scalar(1.0), 1.0);
        for power in (1..=order).map(f64::from) {
            choices *= (f64::from(order) + 1.0 - power) / power;
            let raw = deviations
                .binary(Binary::Pow, power)?
                .weighted_mean(weights)?;
            moment = ((moment * &error)? + (raw * choices)?)?;
        }
        Ok(moment)
    }

    /// The sample covariance of two columns. Weights count as repeats.
    pub fn cov(&self, other: &Self, weights: Option<&Self>) -> Result<Self> {
        self.expect_columns("cov", &[Some(other), weights])?;
        let (a, b) = (
            (self - self.weighted_mean(weights)?)?,
            (other - other.weighted_mean(weights)?)?,
        );
        let correction = (a.weighted_mean(weights)? * b.weighted_mean(weights)?)?;
        let total = self.total_weight(weights)?;
        (((a * b)?.weighted_mean(weights)? - correction)? * &total)? / (total - 1.0)?
    }

    /// For each row, the column number, from 1, of its largest cell. The last of a tie wins, and
    /// NaN is skipped.
    pub fn row_index_max(&self) -> Result<Self> {
        self.row_arg_extreme(true, ArgRule::Last)
    }

    /// Like [`Self::row_index_max`], for the smallest cell.
    pub fn row_index_min(&self) -> Result<Self> {
        self.row_arg_extreme(false, ArgRule::Last)
    }

    /// For each row, the column number, from 1, of its `largest` or else its smallest cell.
    pub fn row_arg_extreme(&self, largest: bool, rule: ArgRule) -> Result<Self> {
        Self::map_records(
            &Op::ArgExtreme {
                largest,
                rule,
                set: self.shape().cols,
            },
            &[self],
        )
    }
}
