//! Quantiles of every column at once, from counts in bins that close in on each.

use super::curve::Curve;
use super::summary::Moments;
use crate::coordinator::{Error, Matrix, Result};
use crate::matrix::{Dense, Shape};
use crate::ops::math::{from_sort_key, sort_key};
use crate::ops::{Guarded, Op};

/// The bins that one round trip cuts the range of a quantile into.
const BINS: usize = 64;
const MAX_ROUNDS: usize = 12;
/// A range this narrow, beside its values or the first range, holds one value that many records
/// share.
const SHARED_VALUE: [f64; 2] = [1e-6, 1e-18];
const MAX_PROBABILITIES: usize = 1000;

/// What is known of one column.
struct Search {
    curves: Vec<Curve>,
    targets: Vec<Target>,
    mean: f64,
    is_whole: bool,
}

/// The value at `rank` lies above `low`, and at or below `high`.
struct Target {
    probability: f64,
    rank: f64,
    low: f64,
    high: f64,
    first_width: f64,
    is_narrowing: bool,
}

impl Target {
    fn is_shared_value(&self) -> bool {
        self.high - self.low
            <= (SHARED_VALUE[0] * self.high.abs()).max(SHARED_VALUE[1] * self.first_width)
    }

    /// The number with the fewest digits in the range.
    fn roundest(&self) -> f64 {
        let middle = self.low.midpoint(self.high);
        let rounded = (0..17).filter_map(|digits| format!("{middle:.digits$e}").parse().ok());
        std::iter::once(0.0)
            .chain(rounded)
            .find(|&x| self.low < x && x <= self.high)
            .unwrap_or(self.high)
    }
}

impl Search {
    fn new(moments: &Moments, probabilities: &[f64]) -> Self {
        let Moments { count, mean, .. } = *moments;
        let spread = moments.sd().max(0.0);
        let target = |&probability: &f64| {
            let rank = (probability * count).ceil().max(1.0);
            // Cantelli's inequality bounds how far from the mean a quantile can be.
            let reach = |beyond: f64| {
                1.01 * spread * ((count - beyond) / beyond).sqrt() + 1e-9 * mean.abs()
            };
            let (low, high) = (mean - reach(rank), mean + reach(count + 1.0 - rank));
            let is_known =
                moments.withheld.is_empty() && (count == 1.0 || moments.sd().is_finite());
            let (low, high) = if is_known && (high - low).is_finite() {
                (low, high)
            } else {
                (f64::NAN, f64::NAN)
            };
            Target {
                probability,
                rank,
                low,
                high,
                first_width: high - low,
                is_narrowing: low < high,
            }
        };
        let curves = moments
            .sites
            .iter()
            .map(|&[count, mean, squares]| Curve::new(count, mean, squares))
            .collect();
        Self {
            mean,
            is_whole: moments.fractional_sites == 0,
            curves,
            targets: probabilities.iter().map(target).collect(),
        }
    }

    fn is_narrowing(&self) -> bool {
        self.targets.iter().any(|target| target.is_narrowing)
    }

    fn edges(&self) -> Vec<f64> {
        let steps = (0..=BINS).map(|step| step as f64 / BINS as f64);
        let cut = |&Target { low, high, .. }: &Target| {
            steps.clone().map(move |step| low + (high - low) * step)
        };
        let mut edges: Vec<f64> = self
            .targets
            .iter()
            .flat_map(cut)
            .map(|x| if x.is_nan() { 0.0 } else { x })
            .collect();
        edges.sort_unstable_by(f64::total_cmp);
        // An edge just under 0 lets a site tell that its values start there.
        let negative = edges.partition_point(|&edge| edge < 0.0);
        if (1..edges.len()).contains(&negative) {
            edges[negative - 1] = edges[negative - 1].max(-f64::MIN_POSITIVE);
        }
        edges
    }

    fn narrow(&mut self, edges: &[f64]) {
        for target in self.targets.iter_mut().filter(|target| target.is_narrowing) {
            let width = target.high - target.low;
            for &edge in edges {
                let [least, _, most] = pooled(&self.curves, edge);
                target.low = if most < target.rank {
                    target.low.max(edge)
                } else {
                    target.low
                };
                target.high = if least >= target.rank {
                    target.high.min(edge)
                } else {
                    target.high
                };
            }
            target.is_narrowing =
                target.high - target.low < width / 4.0 && !target.is_shared_value();
        }
    }

    fn estimates(mut self) -> Vec<f64> {
        // The values are known to reach from `least` to `greatest`. Beyond those the curves are
        // only guessed.
        let spans = || self.curves.iter().map(Curve::known_span);
        let least = spans().map(|span| span.0).fold(self.mean, f64::min);
        let greatest = spans().map(|span| span.1).fold(self.mean, f64::max);
        self.curves.iter_mut().for_each(Curve::close_tails);
        let estimate = |target: &Target| {
            let (mut low, mut high) = (target.low, target.high);
            for _ in 0..60 {
                let middle = low.midpoint(high);
                *(if pooled(&self.curves, middle)[1] < target.rank - 0.5 {
                    &mut low
                } else {
                    &mut high
                }) = middle;
            }
            if target.is_shared_value() {
                return target.roundest();
            }
            // A guess can lie past every record. A quartile is within a bin of the known span, so
            // that span's end serves for it.
            let estimate = match high {
                inside if inside.is_nan() || (least..=greatest).contains(&inside) => inside,
                outside if (0.25..=0.75).contains(&target.probability) => {
                    outside.max(least).min(greatest)
                }
                _ => f64::NAN,
            };
            if self.is_whole {
                estimate.round() + 0.0
            } else {
                estimate
            }
        };
        self.targets.iter().map(estimate).collect()
    }
}

/// [`Curve::at`], over all sites.
fn pooled(curves: &[Curve], x: f64) -> [f64; 3] {
    curves
        .iter()
        .map(|curve| curve.at(x))
        .fold([0.0; 3], |sum, more| {
            std::array::from_fn(|i| sum[i] + more[i])
        })
}

/// For each of `ranks`, the least value up to `highest` with at least that much weight at or below
/// it.
///
/// This is a many-way bisection over the bits of a float64, in which all ranks share each round
/// trip. The ranks come `ranks_a_column` at a time. `weigh` is given the ascending probes of each
/// column in turn, and gives the weight at or below each, or `None` in a session that only plans.
fn search_ranks(
    ranks: &[f64],
    ranks_a_column: usize,
    probes_a_rank: usize,
    highest: f64,
    mut weigh: impl FnMut(&[f64]) -> Result<Option<Vec<f64>>>,
) -> Result<Vec<f64>> {
    let (steps, probes_a_column) = (probes_a_rank as u128, ranks_a_column * probes_a_rank);
    let mut ranges = vec![(sort_key(f64::NEG_INFINITY), sort_key(highest)); ranks.len()];
    while ranges.iter().any(|(low, high)| low < high) {
        let spread = |&(low, high): &(u64, u64)| {
            (0..steps).map(move |step| low + (u128::from(high - low) * step / steps) as u64)
        };
        let mut keys: Vec<u64> = ranges.iter().flat_map(spread).collect();
        keys.chunks_mut(probes_a_column)
            .for_each(<[u64]>::sort_unstable);
        let Some(weights) = weigh(&Vec::from_iter(keys.iter().map(|&key| from_sort_key(key))))?
        else {
            break;
        };
        for (index, ((low, high), &rank)) in ranges.iter_mut().zip(ranks).enumerate() {
            let first = index / ranks_a_column * probes_a_column;
            let (keys, weights) = (
                &keys[first..][..probes_a_column],
                &weights[first..][..probes_a_column],
            );
            let inside =
                keys.partition_point(|key| key < low)..keys.partition_point(|key| key < high);
            for (&key, &weight) in keys[inside.clone()].iter().zip(&weights[inside]) {
                if weight < rank {
                    *low = key + 1;
                } else {
                    *high = key.max(*low);
                    break;
                }
            }
        }
    }
    Ok(ranges
        .into_iter()
        .map(|(_, key)| from_sort_key(key) + 0.0)
        .collect())
}

impl Matrix {
    /// A row for each of `probabilities`, with an estimate of that quantile of each column. Missing
    /// values are skipped, and a column that a site withholds gives NaN. At `summaries`, an
    /// estimate is off by at most the few records that each site merges into a bin, and one beyond
    /// the quartiles is NaN if it lies in an outermost bin, since no site tells where that ends.
    pub fn approximate_quantiles(&self, probabilities: &[f64]) -> Result<Self> {
        if probabilities.len() > MAX_PROBABILITIES
            || probabilities.iter().any(|p| !(0.0..=1.0).contains(p))
        {
            return Err(Error::value(format!(
                "quantiles need up to {MAX_PROBABILITIES} probabilities from 0 to 1"
            )));
        }
        let shape = Shape::new(self.shape().cols, probabilities.len());
        Ok(self
            .session
            .matrix(Dense::new(
                shape,
                self.search_bins(&self.moments()?, probabilities)?,
            ))
            .t())
    }

    /// The exact quantiles of one column, as R gives them. They need `rows`.
    pub(crate) fn interpolated_quantiles(&self, probabilities: &[f64]) -> Result<Vec<f64>> {
        self.exact_quantiles(&self.moments()?, probabilities)
    }

    /// For each site, how many values of each column are at or below each of that column's `edges`.
    pub(crate) fn bin_counts(&self, edges: &[f64]) -> Result<Vec<Vec<f64>>> {
        let row = self
            .session
            .matrix(Dense::new(Shape::new(1, edges.len()), edges.to_vec()));
        let sites = Self::by_site(Op::Guarded(Guarded::Bins), &[self, &row])?;
        sites
            .iter()
            .map(|(_, counts)| Ok(counts.to_dense()?.to_vec()))
            .collect()
    }

    /// The estimates for each column in turn.
    pub(super) fn search_bins(
        &self,
        columns: &[Moments],
        probabilities: &[f64],
    ) -> Result<Vec<f64>> {
        let mut searches: Vec<Search> = columns
            .iter()
            .map(|moments| Search::new(moments, probabilities))
            .collect();
        let each = probabilities.len() * (BINS + 1);
        for _ in 0..MAX_ROUNDS {
            if !searches.iter().any(Search::is_narrowing) {
                break;
            }
            let edges: Vec<f64> = searches.iter().flat_map(Search::edges).collect();
            for (site, counts) in self.bin_counts(&edges)?.into_iter().enumerate() {
                let columns = searches
                    .iter_mut()
                    .zip(edges.chunks(each))
                    .zip(counts.chunks(each));
                for ((search, edges), counts) in
                    columns.filter(|((search, _), _)| search.is_narrowing())
                {
                    search.curves[site].learn(edges, counts);
                }
            }
            searches
                .iter_mut()
                .zip(edges.chunks(each))
                .for_each(|(search, edges)| search.narrow(edges));
        }
        Ok(searches.into_iter().flat_map(Search::estimates).collect())
    }

    /// The quantiles of each column in turn, as R and NumPy give them: on a line between the two
    /// nearest values.
    pub(super) fn exact_quantiles(
        &self,
        columns: &[Moments],
        probabilities: &[f64],
    ) -> Result<Vec<f64>> {
        let places = columns
            .iter()
            .flat_map(|column| probabilities.iter().map(|p| p * (column.count - 1.0)));
        let ranks: Vec<f64> = places
            .clone()
            .flat_map(|place| [place.floor() + 1.0, place.ceil() + 1.0])
            .collect();
        if columns.iter().all(|column| column.count == 0.0) {
            return Ok(vec![f64::NAN; places.count()]);
        }
        let values = search_ranks(
            &ranks,
            2 * probabilities.len(),
            BINS,
            f64::INFINITY,
            |edges| {
                let add = |sums: Vec<f64>, counts: Vec<f64>| {
                    sums.iter()
                        .zip(counts)
                        .map(|(sum, count)| sum + count)
                        .collect()
                };
                Ok(self.bin_counts(edges)?.into_iter().reduce(add))
            },
        )?;
        let between = |(place, &[low, high]): (f64, &[f64; 2])| match place {
            ..0.0 => f64::NAN,
            _ if low == high || (low.is_infinite() && high.is_finite()) => low,
            _ => low + (high - low) * place.fract(),
        };
        Ok(places.zip(values.as_chunks().0).map(between).collect())
    }
}
