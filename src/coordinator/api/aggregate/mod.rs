//! Aggregates over records that are more than a reduction: what each site computes, and how the
//! parts merge.

mod curve;
mod noisy;
mod quantiles;
mod summary;

pub(crate) use self::noisy::Scale;
pub use self::summary::{ColumnStatistics, ColumnSummary, Withholding};
use crate::coordinator::{Matrix, Result};
use crate::matrix::{Axis, Rect, Shape};
pub use crate::ops::Ties;
use crate::ops::{Binary, CoxMatrix, Guarded, Op, ShapeError};
use crate::policy::Level;
pub use crate::policy::Withheld;

/// What [`Matrix::nearest_centre_sums`] gives, with one row for each centre.
#[derive(Clone, Debug)]
pub struct CentreSums {
    /// The sums of the records that are nearest to it.
    pub sums: Matrix,
    /// How many records those are.
    pub counts: Matrix,
    /// The sum of their squared distances from it.
    pub squares: Matrix,
    /// 1 if some site moved the records of a small cluster in this centre's set to their nearest
    /// large one.
    pub moved: Matrix,
}

/// What [`Matrix::cox_sums`] gives.
#[derive(Clone, Debug)]
pub struct CoxSums {
    /// The partial log-likelihood, 1 x 1.
    pub likelihood: Matrix,
    /// Its gradient, as a column.
    pub score: Matrix,
    /// The negative of its Hessian, or the cross-products of the score residuals where those were
    /// asked for.
    pub information: Matrix,
}

/// What [`Matrix::cox_sums_with`] takes beyond a plain Cox model's.
#[derive(Clone, Debug, Default)]
pub struct CoxOptions {
    /// A weight for each record.
    pub weights: Option<Matrix>,
    /// A number for each record. Those with the same one at a site share a baseline hazard.
    pub strata: Option<Matrix>,
    /// Whether to give the cross-products of the score residuals in place of the information.
    pub residuals: bool,
}

impl Matrix {
    /// The strictest level at which a site holds a part of it. A local matrix is at
    /// [`Level::Rows`].
    pub fn release_level(&self) -> Level {
        self.nodes()
            .map(|node| node.facts.level)
            .min()
            .unwrap_or(Level::Rows)
    }

    fn as_row(&self) -> Result<Self> {
        self.reshape(Shape::new(1, self.shape().cells()))
    }

    /// What `op` gives for each site's records.
    pub(super) fn by_site(op: Op, operands: &[&Self]) -> Result<Vec<(Option<String>, Self)>> {
        let session = &operands[0].session;
        let result = |node| {
            let at_site = Self::of_node(session, node);
            Ok((
                at_site.pieces().remove(0).site,
                at_site.with_parts(|node| Ok(node.clone()))?,
            ))
        };
        Self::partials_by_site(&op, operands)?
            .into_iter()
            .map(result)
            .collect()
    }

    /// The square R factor of a QR decomposition, merged from each site's own. No pivot is
    /// negative, and a column that depends on earlier ones to working precision has a row of zeros.
    pub fn qr_factor(&self) -> Result<Self> {
        let factors: Vec<Self> = Self::by_site(Op::QrFactor, &[self])?
            .into_iter()
            .map(|(_, r)| r)
            .collect();
        match &factors[..] {
            [only] => Ok(only.clone()),
            _ => Self::sum_over_records(&Op::QrFactor, &[&Self::bind(Axis::Rows, &factors)?]),
        }
    }

    /// Sums the records by their nearest centre. The rows of `centres` are one or more sets of
    /// `in_a_set`, and each record counts once in each set.
    pub fn nearest_centre_sums(&self, centres: &Self, in_a_set: usize) -> Result<CentreSums> {
        let (op, cols) = (
            Guarded::NearestCentre { centres: in_a_set },
            self.shape().cols,
        );
        if centres.shape().cols != cols {
            let needs = "centres with as many columns as the records";
            return Err(ShapeError::new(op.name(), needs, &[self.shape(), centres.shape()]).into());
        }
        let packed = Self::sum_over_records(&Op::Guarded(op), &[self, &centres.as_row()?])?;
        let column = |col: usize| packed.slice_axis(Axis::Cols, col..col + 1);
        Ok(CentreSums {
            sums: packed.slice_axis(Axis::Cols, 0..cols)?,
            counts: column(cols)?,
            squares: column(cols + 1)?,
            moved: column(cols + 2)?.binary(Binary::Gt, 0.0)?,
        })
    }

    /// The Cox model's sums at the coefficients `beta`, with each site's records as one stratum.
    /// `event` is 0 for a record that was censored at its `time`, which is one column, or a start and
    /// a stop.
    pub fn cox_sums(&self, time: &Self, event: &Self, beta: &Self, ties: Ties) -> Result<CoxSums> {
        self.cox_sums_with(time, event, beta, ties, &CoxOptions::default())
    }

    /// [`Self::cox_sums`] with weights, strata or residuals.
    pub fn cox_sums_with(
        &self,
        time: &Self,
        event: &Self,
        beta: &Self,
        ties: Ties,
        options: &CoxOptions,
    ) -> Result<CoxSums> {
        let (cols, one) = (self.shape().cols, self.session.scalar(1.0));
        let [weights, strata] =
            [&options.weights, &options.strata].map(|column| column.as_ref().unwrap_or(&one));
        let matrix = if options.residuals {
            CoxMatrix::Residuals
        } else {
            CoxMatrix::Information
        };
        let packed = Self::sum_over_records(
            &Op::Cox(ties, matrix),
            &[self, time, event, weights, strata, &beta.as_row()?],
        )?;
        Ok(CoxSums {
            likelihood: packed.slice(Rect::new(cols + 1..cols + 2, 0..1))?,
            score: packed.slice_axis(Axis::Rows, cols..cols + 1)?.t(),
            information: packed.slice_axis(Axis::Rows, 0..cols)?,
        })
    }

    /// A column that spreads each site's records evenly between 0 and 1, in an order that only the
    /// site knows. Unlike random numbers from the analyst, it may select records at `summaries`. A
    /// seed repeats it.
    pub fn site_folds(&self, seed: Option<u64>) -> Result<Self> {
        let op = Guarded::Folds {
            seed: seed.unwrap_or_else(rand::random),
        };
        Self::map_records(
            &Op::Guarded(op),
            &[&self.slice_axis(Axis::Cols, 0..self.shape().cols.min(1))?],
        )
    }

    /// `max(self, 0)`, except where one record would carry too much of a column's total at its
    /// site. There the nearest records share the load, so a sum of the result never rests on fewer
    /// than the owner's `min_group`.
    pub fn shared_hinge(&self) -> Result<Self> {
        Self::map_records(&Op::Guarded(Guarded::SharedHinge), &[self])
    }
}
