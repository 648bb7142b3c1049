//! Counts by one category, or by two.

use std::fmt;

use serde::Serialize;

use super::expression::Scope;
use super::report::{OTHER, budget, hiding_note, spell, take_warnings};
use super::{Grid, Report};
use crate::coordinator::{Count, Counts, Frame, Matrix};
use crate::dml::report::{noise_note, significant};
use crate::dml::{Error, Result};
use crate::matrix::Axis;
use crate::ops::{Coding, Over, Unary};

/// The most of its budget that a noisy table spends on the names of levels that nobody has listed.
const LEVELS_SHARE: f64 = 0.5;

/// The records at each level of a column, or at each pair of levels of two. Records that lack one
/// of the values are not counted.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CrossTable {
    /// The name of the column down the side, and of the one along the top if there is one.
    pub variables: Vec<String>,
    /// The levels down the side. A last one called `(other)` holds the values that no site names.
    pub rows: Vec<String>,
    /// The levels along the top, likewise, or `count`.
    pub columns: Vec<String>,
    /// A list of rows. A count is missing if a site hides its part.
    pub counts: Vec<Vec<Option<usize>>>,
    /// Laid out in the same way: the total of the sites that give their part.
    pub at_least: Vec<Vec<usize>>,
    /// The sites that hide a count.
    pub hidden_by: Vec<String>,
    /// What it cost, if its counts are noisy.
    pub epsilon: Option<f64>,
    /// The standard deviation of the noise in each count.
    pub noise_sd: Option<f64>,
    /// What there was to report.
    pub warnings: Vec<String>,
}

fn variables(data: &Frame, row: &str, column: Option<&str>) -> Result<Frame> {
    let columns = [row]
        .into_iter()
        .chain(column)
        .map(|name| Scope(data).named(name));
    Ok(Frame::bind(
        Axis::Cols,
        &columns.collect::<Result<Vec<_>>>()?,
    )?)
}

impl CrossTable {
    /// The exact counts, but for those that a site hides because they are small or would give a
    /// small one away.
    pub fn of(data: &Frame, row: &str, column: Option<&str>) -> Result<Self> {
        let both = variables(data, row, column)?;
        let levels = both.common_levels(&Vec::from_iter(0..both.shape().cols))?;
        let groups = levels.get(1).map(|groups| (1, &groups[..]));
        let counts = both.counts((0, &levels[0]), groups)?()?;
        Ok(Self::new(&both, counts, levels.get(1)))
    }

    /// Counts with differential privacy, at a cost of `epsilon`. The levels are those that are
    /// [listed](Frame::with_levels), or else those whose noisy counts stand out.
    pub fn noisy(data: &Frame, row: &str, column: Option<&str>, epsilon: f64) -> Result<Self> {
        let (both, whole) = (variables(data, row, column)?, budget(data, epsilon)?);
        let (levels, spent) = both.noisy_levels(
            &Vec::from_iter(0..both.shape().cols),
            whole.share(LEVELS_SHARE),
        )?;
        if let Some(col) = levels.iter().position(Vec::is_empty) {
            let name = &both.names()[col];
            return Err(
                Error::invalid(format!("the noise hides the levels of `{name}`"))
                    .help(format!("name them with `--levels {name}=A,B`")),
            );
        }
        let indicators = |col: usize| {
            let listed = both.encode(&[Coding::of_levels(col, &levels[col]).one_hot()])?;
            let other =
                (both.select(&[col])?.missing()?.unary(Unary::Not)? - listed.sum(Over::Cols)?)?;
            Matrix::bind(Axis::Cols, &[listed, other])
        };
        let (rows, cols, cost) = (
            indicators(0)?,
            column.map(|_| indicators(1)).transpose()?,
            whole - spent,
        );
        let (noisy, sd) = (
            rows.noisy_sum(cols.as_ref(), 1.0, cost)?
                .to_dense()?
                .to_vec(),
            rows.noise_sd(1.0, cost)?,
        );
        let width = cols.map_or(1, |cols| cols.shape().cols);
        // The unnamed values are shown only where they stand out.
        let count = |(index, noisy): (usize, &f64)| {
            let is_other =
                index / width == levels[0].len() || (width > 1 && index % width == width - 1);
            Count {
                given: if is_other && *noisy < 3.0 * sd {
                    0
                } else {
                    noisy.round() as usize
                },
                is_hidden: false,
            }
        };
        let cells = Vec::from_iter(noisy.iter().enumerate().map(count))
            .chunks(width)
            .map(<[Count]>::to_vec)
            .collect();
        let counts = Counts {
            levels: levels[0].clone(),
            cells,
            hiding: Vec::new(),
        };
        Ok(Self {
            epsilon: Some(epsilon),
            noise_sd: Some(sd),
            ..Self::new(&both, counts, levels.get(1))
        })
    }

    fn new(both: &Frame, mut counts: Counts, groups: Option<&Vec<String>>) -> Self {
        let mut columns = groups.cloned().unwrap_or_else(|| vec!["count".to_owned()]);
        if groups.is_some() && !counts.cells.iter().all(|row| row[columns.len()].is_zero()) {
            columns.push(OTHER.to_owned());
        }
        counts
            .cells
            .iter_mut()
            .for_each(|row| row.truncate(columns.len()));
        let (rows, cells) = counts.rows();
        Self {
            variables: both.names().to_vec(),
            rows,
            columns,
            counts: cells
                .iter()
                .map(|row| row.iter().map(|count| count.exact()).collect())
                .collect(),
            at_least: cells
                .iter()
                .map(|row| row.iter().map(|count| count.given).collect())
                .collect(),
            hidden_by: counts.hiding.clone(),
            epsilon: None,
            noise_sd: None,
            warnings: take_warnings(both),
        }
    }
}

impl Counts {
    /// The levels and their rows, with those that no site names only if there are any.
    pub(super) fn rows(&self) -> (Vec<String>, &[Vec<Count>]) {
        let has_others = !self.cells[self.levels.len()]
            .iter()
            .all(|count| count.is_zero());
        let levels = Vec::from_iter(
            self.levels
                .iter()
                .cloned()
                .chain(has_others.then(|| OTHER.to_owned())),
        );
        let cells = &self.cells[..levels.len()];
        (levels, cells)
    }
}

impl Report for CrossTable {
    fn grid(&self) -> Grid {
        let row = |(level, (counts, at_least)): (&String, (&Vec<_>, &Vec<_>))| {
            let cells = counts
                .iter()
                .zip(at_least)
                .map(|(&count, &least)| spell(count, least));
            Vec::from_iter([level.clone()].into_iter().chain(cells))
        };
        let rows = self
            .rows
            .iter()
            .zip(self.counts.iter().zip(&self.at_least))
            .map(row);
        let noise = self.noise_sd.map(|sd| {
            format!(
                "The noise in each count has a standard deviation of {}.",
                significant(sd, 3)
            )
        });
        let notes = hiding_note(&self.hidden_by)
            .into_iter()
            .chain(self.epsilon.map(noise_note))
            .chain(noise);
        Grid::new(
            [&self.variables.join(" by ")]
                .into_iter()
                .chain(&self.columns),
            rows,
        )
        .with_notes(notes)
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl fmt::Display for CrossTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.grid().fmt(f)
    }
}
