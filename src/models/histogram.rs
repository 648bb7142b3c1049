//! Counts of a column's values in bins.

use std::fmt;

use serde::Serialize;

use super::expression::Scope;
use super::report::{budget, take_warnings};
use super::{Grid, Report};
use crate::coordinator::{Frame, Matrix, Scale, Withholding};
use crate::dml::report::{noise_note, significant};
use crate::dml::{Error, Result};
use crate::matrix::{ColumnKind, date};
use crate::ops::{Code, Coding, Number};

const MAX_BINS: usize = 1000;
/// Bins of one width reach this many standard deviations from the mean.
const REACH: f64 = 3.0;
/// The most of its budget that a noisy histogram spends on finding where the values lie.
const SCALE_SHARE: f64 = 0.4;
const BAR_WIDTH: f64 = 40.0;

/// Where a [`Histogram`] has its edges.
#[derive(Clone, Debug, PartialEq)]
pub enum Bins {
    /// At round numbers, for about this many bins.
    About(usize),
    /// At these ascending values. Those beyond them count in the outermost bins, whose edges move
    /// out unless the counts are noisy.
    Edges(Vec<f64>),
}

impl Default for Bins {
    fn default() -> Self {
        Self::About(12)
    }
}

/// Counts in bins, each of which includes its upper edge. The first includes its lower edge too.
///
/// A bin in which a site has one to four records is merged with a neighbour, so widths can differ.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Histogram {
    /// The column.
    pub column: String,
    /// Whether it holds dates, whose edges are days since 1970.
    pub is_date: bool,
    /// One more than there are bins.
    pub edges: Vec<f64>,
    /// The records in each bin.
    pub counts: Vec<usize>,
    /// Whether some bins were merged.
    pub merged: bool,
    /// The sites that add nothing.
    pub withheld: Vec<Withholding>,
    /// What it cost, if its counts are noisy.
    pub epsilon: Option<f64>,
    /// The standard deviation of the noise in each count.
    pub noise_sd: Option<f64>,
    /// What there was to report.
    pub warnings: Vec<String>,
}

impl Bins {
    fn check(&self) -> Result<()> {
        match self {
            Self::About(1..=MAX_BINS) => Ok(()),
            Self::Edges(edges)
                if (2..=MAX_BINS).contains(&edges.len())
                    && edges.is_sorted_by(|a, b| a < b)
                    && edges.iter().all(|edge| edge.is_finite()) =>
            {
                Ok(())
            }
            _ => Err(Error::invalid(format!(
                "a histogram has 1 to {MAX_BINS} bins, with finite edges in ascending order"
            ))),
        }
    }

    /// For values that lie from about `low` to `high`.
    fn edges(&self, low: f64, high: f64) -> Vec<f64> {
        let bins = match self {
            Self::Edges(edges) => return edges.clone(),
            &Self::About(bins) => bins as f64,
        };
        let wanted = if high > low {
            (high - low) / bins
        } else {
            low.abs().max(1.0)
        };
        let power = 10f64.powf(wanted.log10().floor());
        let miss = |step: &f64| (step / wanted).ln().abs();
        let step = [1.0, 2.0, 5.0, 10.0]
            .map(|digit| digit * power)
            .into_iter()
            .min_by(|a, b| miss(a).total_cmp(&miss(b)))
            .unwrap_or(power);
        let (first, last) = ((low / step).floor(), (high / step).ceil());
        let mut edges = Vec::from_iter(
            (0..=(last - first).clamp(1.0, 3.0 * bins + 2.0) as usize)
                .map(|index| rounded((first + index as f64) * step)),
        );
        edges.dedup();
        edges
    }
}

/// Without the rounding error of a multiple of a decimal step.
fn rounded(edge: f64) -> f64 {
    format!("{edge:.14e}").parse().unwrap_or(edge) + 0.0
}

fn numbers(data: &Frame, column: &str) -> Result<(Frame, Matrix)> {
    let named = Scope(data).named(column)?;
    if named.kinds() == [ColumnKind::Text] {
        return Err(
            Error::invalid(format!("`{column}` holds text, which has no histogram"))
                .help("`fedmat table` counts its levels"),
        );
    }
    let values = named.to_matrix()?;
    Ok((named, values))
}

impl Histogram {
    fn new(named: &Frame, edges: Vec<f64>, counts: Vec<usize>) -> Self {
        Self {
            column: named.names()[0].clone(),
            is_date: named.kinds() == [ColumnKind::Dates],
            edges,
            counts,
            merged: false,
            withheld: Vec::new(),
            epsilon: None,
            noise_sd: None,
            warnings: take_warnings(named),
        }
    }

    /// The exact counts, with small ones merged.
    pub fn of(data: &Frame, column: &str, bins: &Bins) -> Result<Self> {
        bins.check()?;
        let (named, values) = numbers(data, column)?;
        let ([count, mean, sd], withheld, sizes) = values.partial_moments()?;
        let sd = if count == 1.0 { 0.0 } else { sd };
        if count == 0.0 || !(mean + sd).is_finite() {
            let causes = String::from_iter(
                withheld
                    .iter()
                    .map(|by| format!("; at site `{}`, {}", by.site, by.reason)),
            );
            return Err(Error::invalid(format!(
                "`{column}` has no values that can be counted, or has infinite ones{causes}"
            )));
        }
        // No value lies further from the mean than this, by Samuelson's inequality.
        let furthest = sd * count.sqrt() + 1e-9 * mean.abs();
        let [low, high] = [-1.0, 1.0].map(|side| end(&values, &sizes, mean, side, sd, furthest));
        let (low, high) = (low?, high?);
        let mut edges = bins.edges(low.max(mean - REACH * sd), high.min(mean + REACH * sd));
        let step = edges[edges.len() - 1] - edges[edges.len().saturating_sub(2)];
        // What lies beyond the even bins goes into one more at each end.
        let outward = |from: f64, to: f64| {
            rounded(from + ((to - from) / step).abs().ceil().copysign(to - from) * step)
        };
        let (first, last) = (edges[0], edges[edges.len() - 1]);
        edges.splice(..0, (low < first).then(|| outward(first, low)));
        edges.extend((high > last).then(|| outward(last, high)));

        let mut asked = edges.clone();
        asked[0] = asked[0].next_down();
        let sites = values.bin_counts(&asked)?;
        let giving = || sites.iter().zip(&sizes).filter(|(_, size)| size.is_some());
        let below = |at: usize| giving().map(|(below, _)| below[at]).sum::<f64>();
        let mut known = Vec::from_iter(
            (0..edges.len())
                .map(|at| (edges[at], below(at)))
                .filter(|(_, below)| !below.is_nan()),
        );
        let merged = known.len() < edges.len();
        // Empty bins at either end are left out, unless their edges were asked for.
        let is_asked =
            |edge: f64| !matches!(bins, Bins::About(_)) && (first..=last).contains(&edge);
        while matches!(known[..], [(edge, _), (_, 0.0), ..] if !is_asked(edge)) {
            known.remove(0);
        }
        while matches!(known[..], [.., (_, below), (edge, _)] if below == count && !is_asked(edge))
        {
            known.pop();
        }
        if known.len() < 2 {
            return Err(Error::invalid(format!(
                "the sites give no counts of `{column}`"
            )));
        }
        let counts = known
            .windows(2)
            .map(|pair| (pair[1].1 - pair[0].1) as usize)
            .collect();
        Ok(Self {
            merged,
            withheld,
            ..Self::new(
                &named,
                known.iter().map(|&(edge, _)| edge).collect(),
                counts,
            )
        })
    }

    /// Counts with differential privacy, at a cost of `epsilon`. The outermost bins hold whatever
    /// lies beyond them.
    pub fn noisy(data: &Frame, column: &str, bins: &Bins, epsilon: f64) -> Result<Self> {
        bins.check()?;
        let ((named, values), whole) = (numbers(data, column)?, budget(data, epsilon)?);
        let (edges, cost) = match bins {
            Bins::Edges(edges) => (edges.clone(), whole),
            Bins::About(_) => {
                let (scales, spent) = values.noisy_scales(whole.share(SCALE_SHARE))?;
                let lost = || {
                    Error::invalid(format!(
                        "the noise hides where the values of `{column}` lie"
                    ))
                    .help("give --edges, or raise epsilon")
                };
                let Scale { centre, spread } = scales[0].ok_or_else(lost)?;
                (
                    bins.edges(centre - REACH * spread, centre + REACH * spread),
                    whole - spent,
                )
            }
        };
        let coding = Coding {
            source: 0,
            fill: None,
            code: Code::Bins(edges.iter().copied().map(Number).collect()),
            one_hot: false,
        };
        let noisy = (named.encode(&[coding])? - 1.0)?
            .noisy_bins(edges.len() - 1, cost)?
            .to_dense()?;
        let counts = noisy
            .view()
            .cells()
            .take(edges.len() - 1)
            .map(|count| count.round() as usize)
            .collect();
        Ok(Self {
            epsilon: Some(epsilon),
            noise_sd: Some(values.noise_sd(1.0, cost)?),
            ..Self::new(&named, edges, counts)
        })
    }

    /// An edge as text.
    pub(super) fn spell(&self, edge: f64) -> String {
        date::of_days(edge)
            .filter(|_| self.is_date)
            .unwrap_or_else(|| significant(edge, 12))
    }

    /// For each bin, its count for each width of the narrowest bin. Areas then show the counts.
    pub(super) fn heights(&self) -> Vec<f64> {
        let widths = || self.edges.windows(2).map(|ends| ends[1] - ends[0]);
        let narrowest = widths().fold(f64::INFINITY, f64::min);
        self.counts
            .iter()
            .zip(widths())
            .map(|(&count, width)| count as f64 * narrowest / width)
            .collect()
    }
}

/// A value on one `side` of the mean that no site has a record beyond. A site tells only that there
/// are none beyond the outermost of some edges, so each candidate is asked about on its own.
fn end(
    values: &Matrix,
    sizes: &[Option<f64>],
    mean: f64,
    side: f64,
    sd: f64,
    furthest: f64,
) -> Result<f64> {
    let mut candidates = Vec::from_iter(
        [2.0, 3.0, 4.5, 8.0, 16.0, 50.0]
            .map(|reach| reach * sd)
            .into_iter()
            .filter(|&reach| reach < furthest)
            .map(|reach| mean + side * reach),
    );
    // Many amounts start at 0.
    if side < 0.0 && mean > 0.0 && mean < furthest {
        candidates.insert(
            candidates.partition_point(|&candidate| candidate > 0.0),
            0.0,
        );
    }
    for candidate in candidates {
        let sites = values.bin_counts(&[if side < 0.0 {
            candidate.next_down()
        } else {
            candidate
        }])?;
        let is_clear = |(below, size): (&Vec<f64>, &Option<f64>)| {
            size.is_none_or(|size| below[0] == if side < 0.0 { 0.0 } else { size })
        };
        if sites.iter().zip(sizes).all(is_clear) {
            return Ok(candidate);
        }
    }
    Ok(mean + side * furthest)
}

impl Report for Histogram {
    fn grid(&self) -> Grid {
        let row = |(ends, count): (&[f64], &usize)| {
            [self.spell(ends[0]), self.spell(ends[1]), count.to_string()]
        };
        let merged = self
            .merged
            .then(|| "Bins in which a site has too few records are merged.".to_owned());
        let withheld = self
            .withheld
            .iter()
            .map(|by| format!("Site `{}` adds nothing: {}.", by.site, by.reason));
        let noise = self.noise_sd.map(|sd| format!("The noise in each count has a standard deviation of {}. The outermost bins hold all that lies beyond them.", significant(sd, 3)));
        let notes = merged
            .into_iter()
            .chain(withheld)
            .chain(self.epsilon.map(noise_note))
            .chain(noise);
        Grid::new(
            [&format!("{} above", self.column), "up to", "count"],
            self.edges.windows(2).zip(&self.counts).map(row),
        )
        .with_notes(notes)
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    #[cfg(feature = "plots")]
    fn to_svg(&self) -> Option<String> {
        super::plot::histogram(self)
    }
}

/// The table, with a bar for each bin.
impl fmt::Display for Histogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut grid, heights) = (self.grid(), self.heights());
        let tallest = heights.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        grid.headings.push(String::new());
        for (row, height) in grid.rows.iter_mut().zip(heights) {
            row.push(format!(
                "{:1$}",
                "█".repeat((BAR_WIDTH * height / tallest).ceil().min(BAR_WIDTH) as usize),
                BAR_WIDTH as usize
            ));
        }
        grid.fmt(f)
    }
}
