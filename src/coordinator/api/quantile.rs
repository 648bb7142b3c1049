//! Exact quantiles. Each site sorts its own part, and the coordinator narrows in on a value by
//! asking how much weight lies at or below some probes, so the column never moves.

use crate::coordinator::{Error, Matrix, Result};
use crate::matrix::{Axis, Dense};
use crate::ops::math::{from_sort_key, sort_key};
use crate::ops::{Binary, Op, Over, Scan};

/// The probes of one round trip, shared among the ranks. One rank then takes six round trips.
const PROBES: usize = 4096;

/// For each of `ranks`, the least value up to `highest` with at least that much weight at or below
/// it.
///
/// This is a many-way bisection over the bits of a float64, in which all ranks share each round
/// trip. The ranks come `ranks_a_column` at a time. `weigh` is given the ascending probes of each
/// column in turn, and gives the weight at or below each, or `None` in a session that only plans.
pub(crate) fn search_ranks(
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
    /// For each of `ranks`, the least value with at least that much weight at or below it.
    fn order_statistics(&self, weights: Option<&Self>, ranks: &[f64]) -> Result<Vec<f64>> {
        let session = &self.session;
        let mut sorted = Vec::new();
        for (rect, place) in self.tiles() {
            let values = self.slice(rect)?;
            let order = values.sort_index(&[0], false)?;
            let running = weights.map(|weights| {
                let zero = session.scalar(0.0);
                let in_order =
                    Self::at_one_place(place, Op::TakeRows, &[&weights.slice(rect)?, &order])?;
                Self::at_one_place(place, Op::Bind(Axis::Rows), &[&zero, &in_order])?
                    .scan(Scan::Sum)
            });
            sorted.push((place, values.take_rows(&order)?, running.transpose()?));
        }
        let probes_a_rank = (PROBES / ranks.len().max(1)).max(16);
        search_ranks(ranks, ranks.len(), probes_a_rank, f64::NAN, |probes| {
            let probes = session.matrix(Dense::column(probes.to_vec()));
            let mut below = session.scalar(0.0);
            for (place, values, running) in &sorted {
                let mut weight = Self::at_one_place(*place, Op::Rank, &[values, &probes])?;
                if let Some(running) = running {
                    let picked =
                        Self::at_one_place(*place, Op::TakeRows, &[running, &(weight + 1.0)?])?;
                    weight = Self::of_node(session, session.fetched(picked.whole(*place)?));
                }
                below = (below + weight)?;
            }
            below.peek()
        })
    }

    /// The values at the ranks that `ranks` works out from the total weight. A session that only
    /// plans gets unknowns.
    fn at_ranks(
        &self,
        op: &str,
        weights: Option<&Self>,
        ranks: impl Fn(f64) -> Vec<f64>,
    ) -> Result<Self> {
        self.expect_columns(op, &[weights])?;
        if self.shape().rows == 0 {
            return Err(Error::value(format!("`{op}` needs at least one value")));
        }
        let total = self
            .total_weight(weights)?
            .peek()?
            .map_or(1.0, |total| total[0]);
        let ranks: Vec<f64> = ranks(total)
            .into_iter()
            .map(|rank| rank.max(1.0).min(total))
            .collect();
        let values = self
            .session
            .matrix(Dense::column(self.order_statistics(weights, &ranks)?));
        if !self.session.is_planning() {
            return Ok(values);
        }
        Ok(Self::of_node(
            &self.session,
            self.session.unknown(values.shape()),
        ))
    }

    /// The quantile of a column at probability `p`. With an even count, it is the mean of the value
    /// at rank `ceil(p * count)` and the next. Weights count as repeats.
    pub fn quantile(&self, p: f64, weights: Option<&Self>) -> Result<Self> {
        check_probabilities(&[p])?;
        let ranks = |total: f64| {
            vec![
                (p * total).ceil(),
                (p * total).ceil() + if total % 2.0 == 0.0 { 1.0 } else { 0.0 },
            ]
        };
        (self.at_ranks("quantile", weights, ranks)? * 0.5)?.sum(Over::All)
    }

    /// The values of a column at rank `ceil(p * count)` for each of `ps`, as a column.
    pub fn quantiles(&self, ps: &[f64], weights: Option<&Self>) -> Result<Self> {
        check_probabilities(ps)?;
        self.at_ranks("quantile", weights, |total| {
            ps.iter().map(|p| (p * total).ceil()).collect()
        })
    }

    /// The mean of the middle half of a column.
    pub fn inter_quartile_mean(&self, weights: Option<&Self>) -> Result<Self> {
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
