//! The first table of a clinical paper: each variable within each group, and how the groups differ.

use std::fmt;

use serde::Serialize;

use super::distributions::{chi_squared_tail, f_tail, quadratic_form};
use super::expression::Scope;
use super::report::{hiding_note, spell, take_warnings};
use super::{Grid, Report};
use crate::coordinator::{ColumnStatistics, ColumnSummary, Counts, Frame, Matrix, Withholding};
use crate::dml::report::significant;
use crate::dml::{Error, Result};
use crate::matrix::{Axis, ColumnKind, date};
use crate::ops::Coding;
use crate::policy::Level;

const MAX_GROUPS: usize = 20;

/// Each column of a frame within each level of one of them.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TableOne {
    /// The column whose levels are the groups.
    pub by: String,
    /// Its levels.
    pub groups: Vec<String>,
    /// The records in each group, unless a site hides its part.
    pub sizes: Vec<Option<usize>>,
    /// Whether the quartiles were estimated from counts in bins, as they are at `summaries`.
    pub approximate: bool,
    /// The other columns.
    pub columns: Vec<Variable>,
    /// The sites that hide a count.
    pub hidden_by: Vec<String>,
    /// What there was to report.
    pub warnings: Vec<String>,
}

/// One column of a [`TableOne`]. A figure that needs a hidden one is NaN.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Variable {
    /// Its name.
    pub name: String,
    /// Whether it holds dates, whose figures are days since 1970.
    pub is_date: bool,
    /// For a column of numbers, its statistics in each group, unless a site withholds them.
    pub statistics: Vec<Option<ColumnStatistics>>,
    /// For a column of text, its levels.
    pub levels: Vec<LevelCounts>,
    /// The sites that withhold statistics.
    pub withheld: Vec<Withholding>,
    /// The size of the standardised difference, averaged over the pairs of groups. For levels it is
    /// Yang and Dalton's.
    pub smd: f64,
    /// `Welch's t`, `ANOVA` or `chi-squared`.
    pub test: &'static str,
    /// The test's statistic.
    pub statistic: f64,
    /// Its p-value.
    pub p_value: f64,
}

/// One level of a [`Variable`], in each group.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LevelCounts {
    /// The level, or `(other)` for the values that no site names.
    pub level: String,
    /// The records, unless a site hides its part.
    pub counts: Vec<Option<usize>>,
    /// The total of the sites that give their part.
    pub at_least: Vec<usize>,
    /// The percentage of the group's records that have a value.
    pub percentages: Vec<f64>,
}

impl TableOne {
    /// Describes each of `columns` within the levels of `by`. With no `columns`, it describes all the
    /// others.
    pub fn of(data: &Frame, by: &str, columns: &[impl AsRef<str>]) -> Result<Self> {
        let (scope, mut parts) = (Scope(data), vec![Scope(data).named(by)?]);
        let by = parts[0].names()[0].clone();
        let all = data
            .names()
            .iter()
            .map(String::as_str)
            .filter(|_| columns.is_empty());
        for name in columns.iter().map(AsRef::as_ref).chain(all) {
            parts.extend(Some(scope.named(name)?).filter(|column| column.names()[0] != by));
        }
        let data = Frame::bind(Axis::Cols, &parts)?;
        let (texts, numbers): (Vec<usize>, Vec<usize>) =
            (1..parts.len()).partition(|&col| data.kinds()[col] == ColumnKind::Text);
        let mut levels = data.common_levels(&[&[0], &texts[..]].concat())?;
        let groups = levels.remove(0);
        if !(1..=MAX_GROUPS).contains(&groups.len()) {
            return Err(Error::invalid(format!(
                "a table has 1 to {MAX_GROUPS} groups, but the sites name {} levels of `{by}`",
                groups.len()
            ))
            .help("put numbers into bands with `cut`"));
        }
        let sizes = data.counts((0, &groups), None)?;
        let ask = |(&col, levels): (&usize, &Vec<String>)| {
            let present = data.select(&[col, 0])?;
            Ok::<_, Error>((
                data.counts((col, levels), Some((0, &groups)))?,
                summarise(&present, &[0], 1, &groups)?,
            ))
        };
        let tallies = texts
            .iter()
            .zip(&levels)
            .map(ask)
            .collect::<Result<Vec<_>>>()?;
        let summaries = if numbers.is_empty() {
            Vec::new()
        } else {
            summarise(&data, &numbers, 0, &groups)?.column_summary()?
        };

        let sizes = sizes()?;
        let mut table = Self {
            sizes: sizes.cells[..groups.len()]
                .iter()
                .map(|row| row[0].exact())
                .collect(),
            approximate: data.cells().release_level() != Level::Rows,
            columns: Vec::new(),
            hidden_by: sizes.hiding.clone(),
            warnings: take_warnings(&data),
            by,
            groups,
        };
        if !sizes.cells[table.groups.len()][0].is_zero() {
            table.warnings.push(format!(
                "records at rare levels of `{}` are in no group",
                table.by
            ));
        }
        let (mut tallies, mut numbered) = (tallies.into_iter(), 0..);
        for (name, kind) in data.names().iter().zip(data.kinds()).skip(1) {
            let variable = match (kind == &ColumnKind::Text)
                .then(|| tallies.next())
                .flatten()
            {
                Some((counts, presence)) => {
                    let counts = counts()?;
                    table.hidden_by.extend(counts.hiding.iter().cloned());
                    Variable::of_levels(name, &counts, &presence.value_counts()?)
                }
                None => {
                    let own = summaries
                        .iter()
                        .skip(numbered.next().unwrap_or(0))
                        .step_by(numbers.len());
                    Variable {
                        is_date: *kind == ColumnKind::Dates,
                        ..Variable::of_numbers(name, own, &table.sizes)
                    }
                }
            };
            table.columns.push(variable);
        }
        table.hidden_by.sort_unstable();
        table.hidden_by.dedup();
        Ok(table)
    }
}

/// For each of the `groups` of the column `by`: `cols`, with NaN for the records outside the group.
fn summarise(data: &Frame, cols: &[usize], by: usize, groups: &[String]) -> Result<Matrix> {
    let columns = data.select(cols)?;
    let values = match columns.kinds() {
        [ColumnKind::Text] => columns.missing()?.if_else(f64::NAN, 0.0)?,
        _ => columns.to_matrix()?,
    };
    let within = |group| {
        data.encode(&[Coding::of_levels(by, group).one_hot()])?
            .if_else(&values, f64::NAN)
    };
    Ok(Matrix::bind(
        Axis::Cols,
        &groups
            .chunks(1)
            .map(within)
            .collect::<crate::Result<Vec<_>>>()?,
    )?)
}

/// The mean of `difference` over the pairs of `groups`.
fn over_pairs<T>(groups: &[T], difference: impl Fn(&T, &T) -> f64) -> f64 {
    let pairs = groups
        .iter()
        .enumerate()
        .flat_map(|(at, a)| groups[..at].iter().map(move |b| (a, b)));
    pairs.clone().map(|(a, b)| difference(a, b)).sum::<f64>() / pairs.count() as f64
}

impl Variable {
    fn new(name: &str, smd: f64, (test, statistic, p_value): (&'static str, f64, f64)) -> Self {
        Self {
            name: name.to_owned(),
            is_date: false,
            statistics: Vec::new(),
            levels: Vec::new(),
            withheld: Vec::new(),
            smd,
            test,
            statistic,
            p_value,
        }
    }

    fn of_numbers<'a>(
        name: &str,
        summaries: impl Iterator<Item = &'a ColumnSummary> + Clone,
        sizes: &[Option<usize>],
    ) -> Self {
        // The count of a group whose size is hidden would give that size away.
        let shown = |(summary, size): (&ColumnSummary, &Option<usize>)| {
            let statistics = summary.clone().ok()?;
            Some(ColumnStatistics {
                missing: size.as_ref()?.saturating_sub(statistics.count),
                ..statistics
            })
        };
        let statistics = Vec::from_iter(summaries.clone().zip(sizes).map(shown));
        let moments = |group: &Option<ColumnStatistics>| {
            group.as_ref().map_or([f64::NAN; 3], |group| {
                [group.count as f64, group.mean, group.sd.powi(2)]
            })
        };
        let groups = Vec::from_iter(statistics.iter().map(moments));
        let smd = over_pairs(&groups, |a, b| {
            (a[1] - b[1]).abs() / a[2].midpoint(b[2]).sqrt()
        });
        let mut withheld = Vec::from_iter(
            summaries
                .filter_map(|summary| summary.clone().err())
                .flatten(),
        );
        withheld.dedup();
        Self {
            statistics,
            withheld,
            ..Self::new(name, smd, compare_means(&groups))
        }
    }

    /// `present` has each group's records with a value, where that is known.
    fn of_levels(name: &str, counts: &Counts, present: &[Option<usize>]) -> Self {
        let (names, rows) = counts.rows();
        let as_number = |count: Option<usize>| count.map_or(f64::NAN, |count| count as f64);
        let groups = Vec::from_iter(
            (0..present.len())
                .map(|group| Vec::from_iter(rows.iter().map(|row| as_number(row[group].exact())))),
        );
        let total = |group: usize| {
            Some(groups[group].iter().sum::<f64>())
                .filter(|total| !total.is_nan())
                .unwrap_or(as_number(present[group]))
        };
        let shares =
            Vec::from_iter((0..groups.len()).map(|group| {
                Vec::from_iter(groups[group].iter().map(|count| count / total(group)))
            }));
        let level = |(at, level): (usize, String)| LevelCounts {
            level,
            counts: rows[at][..groups.len()]
                .iter()
                .map(|count| count.exact())
                .collect(),
            at_least: rows[at][..groups.len()]
                .iter()
                .map(|count| count.given)
                .collect(),
            percentages: shares.iter().map(|shares| 100.0 * shares[at]).collect(),
        };
        let levels = names.into_iter().enumerate().map(level).collect();
        Self {
            levels,
            ..Self::new(
                name,
                over_pairs(&shares, |a, b| share_difference(a, b)),
                compare_counts(&groups),
            )
        }
    }
}

/// From each group's count, mean and variance.
fn compare_means(groups: &[[f64; 3]]) -> (&'static str, f64, f64) {
    if let [a, b] = groups {
        let (first, second) = (a[2] / a[0], b[2] / b[0]);
        let df = (first + second).powi(2)
            / (first.powi(2) / (a[0] - 1.0) + second.powi(2) / (b[0] - 1.0));
        let t = (a[1] - b[1]) / (first + second).sqrt();
        return ("Welch's t", t, f_tail(t * t, [1.0, df]));
    }
    let total = |of: &dyn Fn(&[f64; 3]) -> f64| groups.iter().map(of).sum::<f64>();
    let (count, df) = (total(&|group| group[0]), groups.len() as f64 - 1.0);
    let mean = total(&|group| group[0] * group[1]) / count;
    let between = total(&|group| group[0] * (group[1] - mean).powi(2)) / df;
    let f = between / (total(&|group| (group[0] - 1.0) * group[2]) / (count - df - 1.0));
    ("ANOVA", f, f_tail(f, [df, count - df - 1.0]))
}

/// Pearson's test of each group's counts, with Yates's correction for two by two, as in R.
fn compare_counts(groups: &[Vec<f64>]) -> (&'static str, f64, f64) {
    let levels = Vec::from_iter(
        (0..groups[0].len()).map(|level| groups.iter().map(|group| group[level]).sum::<f64>()),
    );
    let (count, sizes) = (
        levels.iter().sum::<f64>(),
        Vec::from_iter(groups.iter().map(|group| group.iter().sum::<f64>())),
    );
    let filled = |totals: &[f64]| totals.iter().filter(|&&total| total != 0.0).count() as f64 - 1.0;
    let (df, mut statistic) = (filled(&levels) * filled(&sizes), 0.0);
    for (group, size) in groups.iter().zip(&sizes) {
        for (observed, expected) in group
            .iter()
            .zip(levels.iter().map(|level| level * size / count))
            .filter(|&(_, expected)| expected != 0.0)
        {
            let gap = (observed - expected).abs();
            statistic += (gap - if df == 1.0 { gap.min(0.5) } else { 0.0 }).powi(2) / expected;
        }
    }
    ("chi-squared", statistic, chi_squared_tail(statistic, df))
}

/// The Mahalanobis distance between two groups' shares of the levels.
fn share_difference(a: &[f64], b: &[f64]) -> f64 {
    if a.iter().chain(b).any(|share| share.is_nan()) {
        return f64::NAN;
    }
    let covariance =
        |shares: &[f64], i: usize, j: usize| shares[i] * (f64::from(i == j) - shares[j]);
    let row = |i: usize| {
        (0..a.len())
            .map(|j| covariance(a, i, j).midpoint(covariance(b, i, j)))
            .collect()
    };
    quadratic_form(
        (0..a.len()).map(row).collect(),
        a.iter().zip(b).map(|(a, b)| a - b).collect(),
    )
    .0
    .sqrt()
}

impl Variable {
    fn rows(&self, groups: usize, median: &str) -> Vec<Vec<String>> {
        let row =
            |name: String, cells: Vec<String>| Vec::from_iter([name].into_iter().chain(cells));
        let value = |number: f64| {
            date::of_days(number)
                .filter(|_| self.is_date)
                .unwrap_or_else(|| significant(number, 4))
        };
        let each = |cell: &dyn Fn(&ColumnStatistics) -> String| {
            Vec::from_iter(
                self.statistics
                    .iter()
                    .map(|group| group.as_ref().map_or_else(|| "withheld".to_owned(), cell)),
            )
        };
        let mut rows = Vec::new();
        if self.statistics.is_empty() {
            rows.push(row(
                format!("{}, n (%)", self.name),
                vec![String::new(); groups],
            ));
        } else {
            rows.push(row(
                format!("{}, mean (sd)", self.name),
                each(&|group| format!("{} ({})", value(group.mean), significant(group.sd, 4))),
            ));
            rows.push(row(
                format!("  {median}"),
                each(&|group| {
                    format!(
                        "{1} [{0}, {2}]",
                        value(group.quartiles[0]),
                        value(group.quartiles[1]),
                        value(group.quartiles[2])
                    )
                }),
            ));
            if self
                .statistics
                .iter()
                .flatten()
                .any(|group| group.missing > 0)
            {
                rows.push(row(
                    "  missing".to_owned(),
                    each(&|group| group.missing.to_string()),
                ));
            }
        }
        rows[0].extend([
            significant(self.smd, 3),
            significant(self.p_value, 3),
            self.test.to_owned(),
        ]);
        for level in &self.levels {
            let cell = |group: usize| match (
                spell(level.counts[group], level.at_least[group]),
                level.percentages[group],
            ) {
                (count, percentage) if percentage.is_nan() => count,
                (count, percentage) => format!("{count} ({percentage:.1})"),
            };
            rows.push(row(
                format!("  {}", level.level),
                (0..groups).map(cell).collect(),
            ));
        }
        rows
    }
}

impl Report for TableOne {
    fn grid(&self) -> Grid {
        let headings = [self.by.as_str()]
            .into_iter()
            .chain(self.groups.iter().map(String::as_str))
            .chain(["SMD", "p", "test"]);
        let sizes = Vec::from_iter(
            ["records".to_owned()]
                .into_iter()
                .chain(self.sizes.iter().map(|&size| spell(size, 0))),
        );
        let median = if self.approximate {
            "~median [quartiles]"
        } else {
            "median [quartiles]"
        };
        let rows = self
            .columns
            .iter()
            .flat_map(|column| column.rows(self.groups.len(), median));
        let withheld = self.columns.iter().flat_map(|column| {
            column.withheld.iter().map(|by| {
                format!(
                    "`{}` is withheld in a group by site `{}`: {}.",
                    column.name, by.site, by.reason
                )
            })
        });
        let has_quartiles = self
            .columns
            .iter()
            .any(|column| !column.statistics.is_empty());
        let approximate = (self.approximate && has_quartiles).then(|| {
            "Medians and quartiles (~) are approximate: they come from counts in bins.".to_owned()
        });
        Grid::new(headings, [sizes].into_iter().chain(rows)).with_notes(
            approximate
                .into_iter()
                .chain(hiding_note(&self.hidden_by))
                .chain(withheld),
        )
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl fmt::Display for TableOne {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.grid().fmt(f)
    }
}
