//! Quantiles of every column at once, from counts in bins that close in on each.

use super::NO_GROUPING;
use super::curve::Curve;
use super::summary::Moments;
use crate::coordinator::{Error, Matrix, Result};
use crate::matrix::{Axis, Dense, Shape};
use crate::ops::Exit;

/// The bins that one round trip cuts the range of a quantile into.
const BINS: usize = 64;
const MOST_ROUNDS: usize = 12;
/// A range this narrow, beside its values or the first range, holds one value that many records share.
const SHARED_VALUE: [f64; 2] = [1e-6, 1e-18];
const MOST_PROBABILITIES: usize = 1000;

/// What is known of one column.
struct Search {
    curves: Vec<Curve>,
    targets: Vec<Target>,
}

/// The value at `rank` lies above `low`, and at or below `high`.
struct Target {
    rank: f64,
    low: f64,
    high: f64,
    first_width: f64,
    is_narrowing: bool,
}

impl Target {
    fn is_shared_value(&self) -> bool {
        self.high - self.low <= (SHARED_VALUE[0] * self.high.abs()).max(SHARED_VALUE[1] * self.first_width)
    }

    /// The number with the fewest digits in the range.
    fn roundest(&self) -> f64 {
        let middle = self.low.midpoint(self.high);
        let rounded = (0..17).filter_map(|digits| format!("{middle:.digits$e}").parse().ok());
        std::iter::once(0.0).chain(rounded).find(|&x| self.low < x && x <= self.high).unwrap_or(self.high)
    }
}

impl Search {
    fn new(moments: &Moments, probabilities: &[f64]) -> Self {
        let Moments { count, mean, .. } = *moments;
        let spread = moments.sd().max(0.0);
        let target = |&probability: &f64| {
            let rank = (probability * count).ceil().max(1.0);
            // Cantelli's inequality bounds how far from the mean a quantile can be.
            let reach = |beyond: f64| 1.01 * spread * ((count - beyond) / beyond).sqrt() + 1e-9 * mean.abs();
            let (low, high) = (mean - reach(rank), mean + reach(count + 1.0 - rank));
            let is_known = moments.withheld.is_empty() && count > 0.0 && moments.sd() != f64::INFINITY;
            let (low, high) = if is_known && (high - low).is_finite() { (low, high) } else { (f64::NAN, f64::NAN) };
            Target { rank, low, high, first_width: high - low, is_narrowing: low < high }
        };
        let curves = moments.sites.iter().map(|&[count, mean, squares]| Curve::new(count, mean, squares)).collect();
        Self { curves, targets: probabilities.iter().map(target).collect() }
    }

    fn is_narrowing(&self) -> bool {
        self.targets.iter().any(|target| target.is_narrowing)
    }

    fn edges(&self) -> Vec<f64> {
        let steps = (0..=BINS).map(|step| step as f64 / BINS as f64);
        let cut = |&Target { low, high, .. }: &Target| steps.clone().map(move |step| low + (high - low) * step);
        let mut edges: Vec<f64> = self.targets.iter().flat_map(cut).map(|x| if x.is_nan() { 0.0 } else { x }).collect();
        edges.sort_unstable_by(f64::total_cmp);
        edges
    }

    fn narrow(&mut self, edges: &[f64]) {
        for target in self.targets.iter_mut().filter(|target| target.is_narrowing) {
            let width = target.high - target.low;
            for &edge in edges {
                let [least, _, most] = pooled(&self.curves, edge);
                target.low = if most < target.rank { target.low.max(edge) } else { target.low };
                target.high = if least >= target.rank { target.high.min(edge) } else { target.high };
            }
            target.is_narrowing = target.high - target.low < width / 4.0 && !target.is_shared_value();
        }
    }

    fn estimates(mut self) -> Vec<f64> {
        self.curves.iter_mut().for_each(Curve::close_tails);
        let estimate = |target: &Target| {
            let (mut low, mut high) = (target.low, target.high);
            for _ in 0..60 {
                let middle = low.midpoint(high);
                *(if pooled(&self.curves, middle)[1] < target.rank - 0.5 { &mut low } else { &mut high }) = middle;
            }
            if target.is_shared_value() { target.roundest() } else { high }
        };
        self.targets.iter().map(estimate).collect()
    }
}

/// [`Curve::at`], over all sites.
fn pooled(curves: &[Curve], x: f64) -> [f64; 3] {
    curves.iter().map(|curve| curve.at(x)).fold([0.0; 3], |sum, more| std::array::from_fn(|i| sum[i] + more[i]))
}

impl Matrix {
    /// A row for each of `probabilities`, with an estimate of that quantile of each column. Missing values are skipped,
    /// and a column that a site withholds gives NaN. At `summaries`, an estimate is off by at most the few records that
    /// each site merges into a bin.
    pub fn approximate_quantiles(&self, probabilities: &[f64]) -> Result<Self> {
        if probabilities.len() > MOST_PROBABILITIES || probabilities.iter().any(|p| !(0.0..=1.0).contains(p)) {
            return Err(Error::value(format!("quantiles need up to {MOST_PROBABILITIES} probabilities from 0 to 1")));
        }
        let shape = Shape::new(self.shape().cols, probabilities.len());
        Ok(self.session.matrix(Dense::new(shape, self.search_bins(&self.moments()?, probabilities)?)).t())
    }

    /// The estimates for each column in turn.
    pub(super) fn search_bins(&self, columns: &[Moments], probabilities: &[f64]) -> Result<Vec<f64>> {
        let mut searches: Vec<Search> = columns.iter().map(|moments| Search::new(moments, probabilities)).collect();
        let each = probabilities.len() * (BINS + 1);
        for _ in 0..MOST_ROUNDS {
            if !searches.iter().any(Search::is_narrowing) {
                break;
            }
            let edges: Vec<f64> = searches.iter().flat_map(Search::edges).collect();
            let row = self.session.matrix(Dense::new(Shape::new(1, edges.len()), edges.clone()));
            let exit = Exit::Bins { group: NO_GROUPING, least: NO_GROUPING };
            for (site, (_, counts)) in Self::by_site(exit, &[self, &row])?.into_iter().enumerate() {
                let counts = counts.to_dense()?;
                let columns = searches.iter_mut().zip(edges.chunks(each)).zip(counts.view().rows());
                for ((search, edges), counts) in columns.filter(|((search, _), _)| search.is_narrowing()) {
                    search.curves[site].learn(edges, counts);
                }
            }
            searches.iter_mut().zip(edges.chunks(each)).for_each(|(search, edges)| search.narrow(edges));
        }
        Ok(searches.into_iter().flat_map(Search::estimates).collect())
    }

    /// The quantiles of each column in turn, as R and NumPy give them: on a line between the two nearest values.
    pub(super) fn exact_quantiles(&self, columns: &[Moments], probabilities: &[f64]) -> Result<Vec<f64>> {
        let mut quantiles = Vec::new();
        for (col, Moments { count, .. }) in columns.iter().enumerate() {
            if *count == 0.0 {
                quantiles.extend(probabilities.iter().map(|_| f64::NAN));
                continue;
            }
            // Missing values sort last, so a rank among the values is also one among all rows.
            let places = probabilities.iter().map(|probability| probability * (count - 1.0));
            let nearest = places.clone().flat_map(|place| [place.floor(), place.ceil()]);
            let shares: Vec<f64> = nearest.map(|place| (place + 0.5) / self.shape().rows as f64).collect();
            let values = self.slice_axis(Axis::Cols, col..col + 1)?.quantiles(&shares, None)?.to_dense()?.to_vec();
            for (place, &[low, high]) in places.zip(values.as_chunks().0) {
                quantiles.push(if low == high { low } else { low + (high - low) * place.fract() });
            }
        }
        Ok(quantiles)
    }
}
