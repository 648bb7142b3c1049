//! Noisy sums, and what the commands build from them: counts, and a column's centre and spread.

use std::ops::Range;

use crate::coordinator::graph::node::Place;
use crate::coordinator::{Error, ErrorKind, Matrix, Result};
use crate::matrix::Axis;
use crate::ops::{Binary, Guarded, Number, Op, Unary};
use crate::policy::{Level, Noise, Rho};

/// Sizes are counted in powers of 4, from this one's negative up to it.
const MAX_POWER: f64 = 31.0;
/// The shares of a column's budget for its sizes, and then for each closer look at its values.
const SIZE_SHARE: f64 = 0.35;
const ZOOM_SHARES: [f64; 3] = [0.35, 0.15, 0.15];

/// Roughly where a column's values lie.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale {
    pub centre: f64,
    pub spread: f64,
}

impl Matrix {
    /// `t(self) %*% y`, or the sum of each column without `y`, with differential privacy.
    ///
    /// Each site scales a record's contribution down to a Euclidean length of `bound`, takes that of
    /// a record with NaN or an infinity as 0, and adds [noise](Self::noise_sd) to each cell. It takes
    /// `cost` from its budget, unless it releases rows.
    pub fn noisy_sum(&self, y: Option<&Self>, bound: f64, cost: Rho) -> Result<Self> {
        let op = Guarded::NoisySum {
            bound: Number(bound),
            cost: cost.0,
            draw: rand::random(),
        };
        crate::policy::private::check_terms(&op)?;
        self.note_spending(cost);
        Self::sum_over_records(
            &Op::Guarded(op),
            &Vec::from_iter([self].into_iter().chain(y)),
        )
    }

    /// The standard deviation of the noise in each cell of a [noisy sum](Self::noisy_sum) over these
    /// records, from all sites together.
    pub fn noise_sd(&self, bound: f64, cost: Rho) -> Result<f64> {
        let bands = self.by_sites(Axis::Rows)?.bands(Axis::Rows);
        let variance = |(band, _): (crate::matrix::Rect, _)| {
            Noise::of_sum(band.rows.len(), 1, bound, cost).sd.powi(2)
        };
        Ok(bands.into_iter().map(variance).sum::<f64>().sqrt())
    }

    /// The sites that charge for noisy values of it.
    fn charging_sites(&self) -> std::collections::BTreeSet<crate::net::SiteId> {
        let charging = self.nodes().filter(|node| node.facts.level != Level::Rows);
        charging
            .filter_map(|node| {
                if let Place::Site(site) = node.place() {
                    Some(site)
                } else {
                    None
                }
            })
            .collect()
    }

    pub(crate) fn note_spending(&self, cost: Rho) {
        for site in self
            .charging_sites()
            .into_iter()
            .filter(|_| !self.session.is_planning())
        {
            let mut sites = self.session.0.resources.sites.lock();
            sites
                .entry(site)
                .and_modify(|terms| terms.budget = terms.budget.map(|left| left - cost));
        }
    }

    /// Fails if a site cannot pay `cost`, so that an analysis spends nothing unless it can finish.
    pub(crate) fn require_budget(&self, cost: Rho) -> Result<()> {
        let sites = self.session.0.resources.sites.lock();
        let short = |site| {
            let left = sites.get(&site)?.budget.filter(|&left| left < cost)?;
            Some(format!(
                "{left} at site `{}`",
                self.session.links().name(site)
            ))
        };
        match Vec::from_iter(self.charging_sites().into_iter().filter_map(short)) {
            short if short.is_empty() => Ok(()),
            short => Err(Error::new(
                ErrorKind::Refused,
                format!(
                    "this costs {cost}, but the privacy budget has only {}. Nothing was spent: choose a smaller epsilon, or ask the owner for a larger budget or for `summaries`",
                    short.join(", and ")
                ),
            )),
        }
    }

    /// A row for each record with 1 in the column that this one names, from 0.
    pub(crate) fn indicators(&self, count: usize) -> Result<Self> {
        self.binary(Binary::Eq, (self.session.counting(count)? - 1.0)?.t())
    }

    /// Noisy counts of the whole numbers in a column, from 0 to at least `bins`, in the order of the
    /// result's cells. As a product of two short rows of indicators, it takes little work a record.
    pub(crate) fn noisy_bins(&self, bins: usize, cost: Rho) -> Result<Self> {
        let side = (bins as f64).sqrt().ceil();
        let high = (self / side)?.unary(Unary::Floor)?;
        let low = (self - (&high * side)?)?.indicators(side as usize)?;
        high.indicators(bins.div_ceil(side as usize))?
            .noisy_sum(Some(&low), 1.0, cost)
    }

    /// The whole part of each cell, kept within `range`.
    pub(crate) fn floor_within(&self, range: Range<usize>) -> Result<Self> {
        self.unary(Unary::Floor)?
            .binary(Binary::Max, range.start as f64)?
            .binary(Binary::Min, range.end as f64 - 1.0)
    }

    /// The scale of each column, unless the noise hides it, and what that took of the `budget`.
    ///
    /// Counts by powers of 4 show how large the values are. Counts in equal bins then show where
    /// they lie, and close in for as long as they all fall together.
    pub(crate) fn noisy_scales(&self, budget: Rho) -> Result<(Vec<Option<Scale>>, Rho)> {
        let cols = self.shape().cols;
        let columns = (0..cols)
            .map(|col| self.slice_axis(Axis::Cols, col..col + 1))
            .collect::<Result<Vec<_>>>()?;
        let share = |share: f64| budget.share(share / cols as f64);
        let reaches = self.noisy_reaches(&columns, share(SIZE_SHARE))?;
        let mut spent: Rho = columns.iter().map(|_| share(SIZE_SHARE)).sum();
        let mut scales = Vec::from_iter(reaches.iter().map(|reach| {
            reach.map(|reach| Scale {
                centre: 0.0,
                spread: reach / 3.0,
            })
        }));
        let mut open = Vec::from_iter(
            reaches
                .iter()
                .enumerate()
                .filter_map(|(col, &reach)| Some((col, -reach?..reach?))),
        );
        for cost in ZOOM_SHARES.map(share) {
            let sd = self.noise_sd(1.0, cost)?;
            // An odd number, so that 0 is the middle of a bin.
            let bins = ((1.5 * self.shape().rows as f64 / sd) as usize).clamp(11, 63) | 1;
            let width = |range: &Range<f64>| (range.end - range.start) / (bins - 1) as f64;
            let count = |(col, range): &(usize, Range<f64>)| {
                let places = ((&columns[*col] - range.start)? / width(range))?;
                (places + 0.5)?
                    .floor_within(0..bins)?
                    .noisy_bins(bins, cost)
            };
            let counts = open.iter().map(count).collect::<Result<Vec<_>>>()?;
            spent = spent + counts.iter().map(|_| cost).sum();
            for ((col, range), counts) in std::mem::take(&mut open).into_iter().zip(counts) {
                let (counts, width) = (counts.peek()?.unwrap_or_default(), width(&range));
                let (Some(seen), Some(scale)) = (
                    look(&counts[..bins.min(counts.len())], sd),
                    &mut scales[col],
                ) else {
                    continue;
                };
                match seen {
                    Seen::Spread { mean, variance } => {
                        *scale = Scale {
                            centre: range.start + mean * width,
                            spread: width * variance.sqrt(),
                        }
                    }
                    Seen::Peak(place) => {
                        scale.centre = range.start + place * width;
                        // A peak at 0 is one of zeros, beside values of the size that was found.
                        if scale.centre.abs() > width {
                            open.push((
                                col,
                                scale.centre - 1.5 * width..scale.centre + 1.5 * width,
                            ));
                        }
                    }
                }
            }
        }
        Ok((scales, spent))
    }

    /// For each of `columns`, a power of 4 that most of its values lie within.
    fn noisy_reaches(&self, columns: &[Self], cost: Rho) -> Result<Vec<Option<f64>>> {
        let (bins, sd) = (2 * MAX_POWER as usize + 1, self.noise_sd(1.0, cost)?);
        let count = |column: &Self| {
            let powers =
                (column.unary(Unary::Abs)?.unary(Unary::Log2)? / 2.0)?.unary(Unary::Ceil)?;
            (powers + MAX_POWER)?
                .floor_within(0..bins)?
                .noisy_bins(bins, cost)
        };
        let reach = |counts: Self| {
            let Some(counts) = counts.peek()? else {
                return Ok(Some(1.0));
            };
            // The first bin holds the zeros, which have no size.
            let (run, total) = densest_run(&counts[1..bins], 2.0 * sd);
            Ok(match total > 4.0 * sd * (run.len() as f64).sqrt() {
                true => Some(4f64.powf(run.end as f64 - MAX_POWER)),
                false => (counts[0] > 4.0 * sd).then_some(1.0),
            })
        };
        columns
            .iter()
            .map(count)
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .map(reach)
            .collect()
    }
}

/// The run of `counts` with the greatest total once each has paid a `toll`, and its total.
fn densest_run(counts: &[f64], toll: f64) -> (Range<usize>, f64) {
    let (mut best, mut start, mut gain) = ((0..0, 0.0), 0, 0.0);
    for (index, count) in counts.iter().enumerate() {
        if gain <= 0.0 {
            (start, gain) = (index, 0.0);
        }
        gain += count - toll;
        if gain > best.1 {
            best = (start..index + 1, gain);
        }
    }
    (best.0.clone(), counts[best.0].iter().sum())
}

/// What counts in equal bins show, in terms of the bins' positions.
enum Seen {
    /// Most values lie too close to this one to tell their spread.
    Peak(f64),
    Spread {
        mean: f64,
        variance: f64,
    },
}

/// Missing if none of the `counts` stands out from noise of `sd`.
fn look(counts: &[f64], sd: f64) -> Option<Seen> {
    let (run, _) = densest_run(counts, 1.5 * sd);
    let stands_out = |&(index, &count): &(usize, &f64)| {
        count > 4.0 * sd || (run.contains(&index) && count > 0.0)
    };
    let kept = Vec::from_iter(
        counts
            .iter()
            .enumerate()
            .filter(stands_out)
            .map(|(index, &count)| (index as f64, count)),
    );
    let total: f64 = kept.iter().map(|(_, count)| count).sum();
    let mean = kept.iter().map(|(place, count)| place * count).sum::<f64>() / total;
    let variance = kept
        .iter()
        .map(|(place, count)| (place - mean).powi(2) * count)
        .sum::<f64>()
        / total;
    let &(top, most) = kept.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    (total > 3.0 * sd * (kept.len() as f64).sqrt()).then_some(
        match variance < 0.3 || most > 0.6 * total {
            true => Seen::Peak(if (mean - top).abs() < 0.6 { mean } else { top }),
            false => Seen::Spread { mean, variance },
        },
    )
}
