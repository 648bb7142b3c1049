//! Finds the values at given ranks without sorting or moving a column.
//!
//! In each round trip the sites count what lies below a bracket around each rank, and send a few
//! values from inside it. Those give a narrower bracket, or the answer once they are all there is.
//! A sample only steers the search: every answer rests on exact counts.

use crate::coordinator::graph::node::{Node, Place};
use crate::coordinator::{Error, Matrix, Result};
use crate::matrix::{Axis, Dense, Rect, Shape};
use crate::ops::Op;

/// Three or four are usual. Each rules out at least one value, so only a faulty site needs this many.
const MAX_ROUNDS: usize = 200;
/// The values that a site sends in one round trip, where many brackets share them.
const POINTS_A_ROUND: usize = 1 << 15;
const POINTS_A_BRACKET: std::ops::RangeInclusive<usize> = 32..=256;
/// A bracket reaches this many standard errors of a sample's quantile to each side.
const MARGIN: f64 = 3.5;

/// The search for one rank in one column.
#[derive(Clone, Copy)]
struct Search {
    rank: f64,
    /// The value is known to lie within these, ends included.
    known: [f64; 2],
    /// The bracket to ask about next.
    ends: [f64; 2],
    found: Option<f64>,
}

/// What all sites have said of one bracket.
struct Answer {
    /// The first five totals of [`Op::Brackets`].
    totals: [f64; 5],
    /// Ascending values from between the ends, each with the weight up to it that it stands for.
    points: Vec<(f64, f64)>,
    /// Whether those are all such values.
    is_whole: bool,
    /// The weight by which the points can be off for being few, and the largest variance that
    /// sampling adds.
    spacing: f64,
    variance: f64,
}

impl Answer {
    fn of<'a>(rows: impl Iterator<Item = &'a [f64]>, is_weighted: bool) -> Self {
        let mut answer = Self {
            totals: [0.0; 5],
            points: Vec::new(),
            is_whole: !is_weighted,
            spacing: 0.0,
            variance: 0.0,
        };
        for row in rows {
            let (totals, points) = row.split_at(Op::BRACKET_TOTALS);
            answer
                .totals
                .iter_mut()
                .zip(totals)
                .for_each(|(sum, total)| *sum += total);
            let points = &points[..points.partition_point(|point| !point.is_nan())];
            let (between, sampled) = (totals[2] - totals[1], totals[5]);
            let each = between / points.len().max(1) as f64;
            answer
                .points
                .extend(points.iter().map(|&point| (point, each)));
            answer.is_whole &= between == points.len() as f64;
            answer.spacing += each;
            answer.variance += (between * (between / sampled - 1.0) / 4.0).max(0.0);
        }
        answer.points.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut reached = answer.totals[1];
        for (_, weight) in &mut answer.points {
            reached += *weight;
            *weight = reached;
        }
        answer
    }
}

impl Search {
    fn narrow(&mut self, answer: &Answer) {
        let ([below, up_to_low, below_high, up_to_high, total], [low, high]) =
            (answer.totals, self.ends);
        // Fractional weights add up a little differently in each round.
        let rank = self.rank.min(total) - (total * 1e-12).min(0.5);
        let first_reaching = |weight: f64| {
            answer
                .points
                .partition_point(|&(_, reached)| reached < weight)
        };
        let point = |index: usize| answer.points.get(index).map(|&(value, _)| value);

        match () {
            () if rank <= below && low > self.known[0] => self.known[1] = low,
            () if rank > up_to_high && high < self.known[1] => self.known[0] = high,
            () if rank <= up_to_low => self.found = Some(low),
            () if rank > up_to_high && high == f64::INFINITY => self.found = Some(f64::NAN),
            () if rank > below_high || answer.points.is_empty() => self.found = Some(high),
            () if answer.is_whole => self.found = point(first_reaching(rank)).or(Some(high)),
            () => {
                let (margin, last) = (
                    answer.spacing + MARGIN * answer.variance.sqrt(),
                    answer.points.len() - 1,
                );
                let (first, end) = (
                    first_reaching(rank - margin).checked_sub(1),
                    first_reaching(rank + margin),
                );
                self.known = self.ends;
                self.ends = match (first.and_then(point), point(end)) {
                    // Too few points to close in from both sides.
                    (None, None) => [answer.points[first_reaching(rank).min(last)].0; 2],
                    (from, to) => [from.unwrap_or(low), to.unwrap_or(high)],
                };
                return;
            }
        }
        self.ends = self.known;
    }
}

/// The brackets that the open `searches` of one column need, with near neighbours made one.
fn brackets(searches: &mut [Search]) -> Vec<[f64; 2]> {
    let mut open = Vec::from_iter(searches.iter_mut().filter(|search| search.found.is_none()));
    let share_one = |a: &&mut Search, b: &&mut Search| {
        a.known == b.known && b.rank - a.rank <= 1.0 && b.ends[0] <= a.ends[1]
    };
    open.sort_by(|a, b| a.rank.total_cmp(&b.rank));
    let mut brackets = Vec::new();
    for neighbours in open
        .chunk_by_mut(share_one)
        .flat_map(|run| run.chunks_mut(2))
    {
        let joined = |[low, high]: [f64; 2], search: &&mut Search| {
            [low.min(search.ends[0]), high.max(search.ends[1])]
        };
        let ends = neighbours.iter().fold(neighbours[0].ends, joined);
        if ends != neighbours[0].known {
            neighbours.iter_mut().for_each(|search| search.ends = ends);
        }
        brackets.extend(neighbours.iter().map(|search| search.ends));
    }
    brackets.dedup();
    brackets
}

impl Matrix {
    /// For each of `ranks`, a row with the least value of each column that has at least that much
    /// weight at or below it. NaN is the largest value. A session that only plans may give nothing.
    pub(super) fn select(&self, weights: Option<&Self>, ranks: &[f64]) -> Result<Option<Vec<f64>>> {
        let (cols, everything) = (self.shape().cols, [f64::NEG_INFINITY, f64::INFINITY]);
        let search = |&rank: &f64| Search {
            rank,
            known: everything,
            ends: everything,
            found: None,
        };
        let mut searches = vec![Vec::from_iter(ranks.iter().map(search)); cols];
        let operands = |(rect, place): (Rect, Place)| {
            let weights = weights.map(|weights| weights.gather(Rect::new(rect.rows, 0..1), place));
            Ok((rect, self.gather(rect, place)?, weights.transpose()?))
        };
        let parts: Vec<(Rect, Node, Option<Node>)> =
            self.tiles().map(operands).collect::<Result<_>>()?;
        let tallest = parts
            .iter()
            .map(|(rect, ..)| rect.rows.len())
            .max()
            .unwrap_or(0);

        for _ in 0..MAX_ROUNDS {
            let asked = Vec::from_iter(searches.iter_mut().map(|column| brackets(column)));
            let Some(in_a_column @ 1..) = asked.iter().map(Vec::len).max() else {
                let row = |index: usize| {
                    searches
                        .iter()
                        .filter_map(move |column| Some(column[index].found? + 0.0))
                };
                return Ok(Some((0..ranks.len()).flat_map(row).collect()));
            };
            // A round trip moves a small share of a column, unless so many ranks need most of it.
            let points = match tallest / ranks.len() {
                ..64 if weights.is_none() && in_a_column == 1 => tallest,
                _ => (POINTS_A_ROUND / cols)
                    .min(tallest / 24)
                    .div_ceil(in_a_column)
                    .clamp(
                        *POINTS_A_BRACKET.start() / in_a_column.min(4),
                        *POINTS_A_BRACKET.end(),
                    ),
            };
            let ask = |(rect, x, weights): &(Rect, Node, Option<Node>)| {
                let padded = |col: usize| {
                    asked[col]
                        .iter()
                        .copied()
                        .chain(std::iter::repeat([f64::NAN; 2]))
                        .take(in_a_column)
                };
                let ends = Vec::from_iter(rect.cols.range().flat_map(padded).flatten());
                let ends = self
                    .session
                    .constant(Dense::new(Shape::new(ends.len() / 2, 2), ends));
                let inputs = Vec::from_iter([x.clone(), ends].into_iter().chain(weights.clone()));
                let node = self
                    .session
                    .node(x.place(), Op::Brackets { points }, inputs)?;
                Ok(Self::of_node(&self.session, self.session.fetched(node)))
            };
            let replies = parts.iter().map(ask).collect::<Result<Vec<_>>>()?;
            let Some(cells) = Self::bind(Axis::Rows, &replies)?.peek()? else {
                return Ok(None);
            };
            let (mut rows, mut by_column) = (
                cells.chunks(in_a_column * (Op::BRACKET_TOTALS + points)),
                vec![Vec::new(); cols],
            );
            for col in parts.iter().flat_map(|(rect, ..)| rect.cols.range()) {
                by_column[col].extend(rows.next());
            }
            for ((searches, asked), replies) in searches.iter_mut().zip(&asked).zip(by_column) {
                let answer = |index: usize| {
                    let rows = replies
                        .iter()
                        .filter_map(|reply| reply.chunks(Op::BRACKET_TOTALS + points).nth(index));
                    Answer::of(rows, weights.is_some())
                };
                let answers = Vec::from_iter((0..asked.len()).map(answer));
                for search in searches.iter_mut().filter(|search| search.found.is_none()) {
                    if let Some(index) = asked.iter().position(|&ends| ends == search.ends) {
                        search.narrow(&answers[index]);
                    }
                }
            }
        }
        Err(Error::value(
            "the search for a quantile does not end: the sites' counts contradict each other",
        ))
    }
}
