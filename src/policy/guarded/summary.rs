//! Each column's moments, without its missing values, and the screen that withholds a column.

use serde::Serialize;

use super::{Context, Result};
use crate::cpu::Tally;
use crate::engine::Value;
use crate::matrix::{Dense, Rect, Shape};
use crate::ops::{Binary, Op, Over, Program, Reduction, Unary};
use crate::policy::Thresholds;

/// Most columns show in this many records that they have no rare value.
const HEAD_ROWS: usize = 256;

/// Why a site withholds a column's summary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Withheld {
    /// Rule 4.
    #[error("too few records have a value")]
    FewValues = 1,
    /// Rule 5.
    #[error("too few records differ from the commonest value")]
    RareValue,
    /// Rule 9.
    #[error("one record makes up nearly all of the total")]
    Dominated,
    /// Rule 8.
    #[error("it rests on a condition with too few records on one side")]
    RareCondition,
}

impl Withheld {
    /// In place of a reason, this says that a column is given, and holds whole numbers.
    pub(crate) const WHOLE_NUMBERS: f64 = -1.0;

    /// The reason that a summary's last row holds as `code`.
    pub(crate) fn from_code(code: f64) -> Option<Self> {
        [
            Self::FewValues,
            Self::RareValue,
            Self::Dominated,
            Self::RareCondition,
        ]
        .into_iter()
        .find(|&reason| f64::from(reason as u8) == code)
    }

    /// Why a column may not be described, of whose `values` so many are `non_modal`.
    fn of(values: usize, non_modal: usize, thresholds: Thresholds) -> Option<Self> {
        let Thresholds {
            min_group,
            min_records,
            ..
        } = thresholds;
        let checks = [
            (values, min_records.max(min_group), Self::FewValues),
            (non_modal, min_group, Self::RareValue),
        ];
        checks
            .into_iter()
            .find(|&(size, smallest, _)| (1..smallest).contains(&size))
            .map(|(.., reason)| reason)
    }
}

impl Context<'_> {
    /// Rows of counts, means, squared deviations and reasons to withhold.
    pub(super) fn summary(&self, x: &Value) -> Result<Dense> {
        let inputs = vec![
            x.clone(),
            Dense::scalar(0.0).into(),
            Dense::scalar(1.0).into(),
        ];
        let [
            counts,
            means,
            drifts,
            squares,
            fractions,
            largest,
            magnitudes,
        ] = self.run(inputs, |program| {
            let [x, zero, one] = [0, 1, 2];
            let sum = |program: &mut Program, terms| {
                program.push(Op::Reduce(Reduction::Sum, Over::Rows), [terms])
            };
            // Each of the two passes tests for itself, so that nothing as large as `x` is stored
            // between them.
            let without_missing = |program: &mut Program, terms| {
                let is_missing = program.push(Op::Unary(Unary::IsNan), [x]);
                program.push(Op::IfElse, [is_missing, zero, terms])
            };
            let (ones, values) = (without_missing(program, one), without_missing(program, x));
            let (counts, totals) = (sum(program, ones), sum(program, values));
            let floors = program.push(Op::Unary(Unary::Floor), [values]);
            let is_fraction = program.push(Op::Binary(Binary::Ne), [values, floors]);
            let fractions = sum(program, is_fraction);
            let magnitudes = program.push(Op::Unary(Unary::Abs), [values]);
            let divisors = program.push(Op::Binary(Binary::Max), [counts, one]);
            let means = program.push(Op::Binary(Binary::Div), [totals, divisors]);
            let deviations = program.push(Op::Binary(Binary::Sub), [x, means]);
            let deviations = without_missing(program, deviations);
            let squares = program.push(Op::Unary(Unary::Square), [deviations]);
            [
                counts,
                means,
                sum(program, deviations),
                sum(program, squares),
                fractions,
                program.push(Op::Reduce(Reduction::Max, Over::Rows), [magnitudes]),
                sum(program, magnitudes),
            ]
        })?;

        let _reserved = self
            .engine
            .pool()
            .reserve(counts.shape().bytes().saturating_mul(6))?;
        let (cols, counts) = (x.shape().cols, counts.to_vec());
        let mut cells = vec![0.0; 4 * cols];
        for (col, withheld) in self
            .screen(x, counts.iter().map(|&count| count as usize))?
            .into_iter()
            .enumerate()
        {
            let [mean, drift, squares] =
                [&means, &drifts, &squares].map(|row| row.view().at(0, col));
            // The deviations sum to 0 but for the rounding of the mean, which they therefore
            // correct.
            let error = if drift.is_finite() {
                drift / counts[col].max(1.0)
            } else {
                0.0
            };
            // Fewer fractions than a group do not show.
            let is_whole = fractions.view().at(0, col) < self.min_group() as f64;
            let code = if is_whole {
                Withheld::WHOLE_NUMBERS
            } else {
                0.0
            };
            let is_dominated = |thresholds: Thresholds| {
                thresholds.is_dominated(largest.view().at(0, col), magnitudes.view().at(0, col))
            };
            let column = match withheld.or(self
                .thresholds
                .is_some_and(is_dominated)
                .then_some(Withheld::Dominated))
            {
                Some(reason) => [f64::NAN, f64::NAN, f64::NAN, f64::from(reason as u8)],
                None => [
                    counts[col],
                    mean + error,
                    (squares - error * drift).abs(),
                    code,
                ],
            };
            column
                .into_iter()
                .enumerate()
                .for_each(|(row, cell)| cells[row * cols + col] = cell);
        }
        Ok(Dense::new(Shape::new(4, cols), cells))
    }

    /// For each column of `x`, given its number of `values`: why it may not be described.
    pub(super) fn screen(
        &self,
        x: &Value,
        values: impl Iterator<Item = usize>,
    ) -> Result<Vec<Option<Withheld>>> {
        let Some(thresholds) = self.thresholds else {
            return Ok(values.map(|_| None).collect());
        };
        let (Shape { rows, cols }, group) = (x.shape(), thresholds.min_group);
        let slice = |rect| {
            self.run(vec![x.clone()], |program| {
                [program.push(Op::Slice(rect), [0])]
            })
        };
        let non_modal = |cells: &Dense, col: usize| {
            let (mut tally, mut cells) =
                (Tally::default(), cells.view().rows().map(|row| row[col]));
            while let Some(cell) = cells
                .find(|cell| !cell.is_nan())
                .filter(|_| tally.non_modal_count() < group)
            {
                tally.add(cell, 1);
            }
            tally.non_modal_count()
        };
        let [head] = slice(Rect::new(0..rows.min(HEAD_ROWS), 0..cols))?;
        let screen = |(col, values): (usize, usize)| {
            let mut count = non_modal(&head, col);
            if count < group && rows > HEAD_ROWS {
                count = non_modal(&slice(Rect::new(0..rows, col..col + 1))?[0], 0);
            }
            Ok(Withheld::of(values, count, thresholds))
        };
        values.enumerate().map(screen).collect()
    }
}
