//! One step of a search for quantiles: the weight on each side of a bracket, and a sample of what
//! lies inside it.

use super::Context;
use crate::matrix::{Dense, Shape, View};
use crate::ops::math::{from_sort_key, sort_key};
use crate::ops::{ComputeError, Op};

/// The columns that one task reads together, since they share cache lines.
const STRIP: usize = 16;
/// A strip of this many rows stays in cache while each of its columns is read.
const BAND_ROWS: usize = 256;
/// With more brackets in a column, sorting it costs less than reading it for each.
const MAX_UNSORTED_BRACKETS: usize = 12;
const MAX_SAMPLE: usize = 1 << 14;

/// A value's sort key, and its weight.
type Cell = (u64, f64);

struct Tally {
    low: f64,
    high: f64,
    /// The weight below the low end, at it, between the ends and at the high end.
    weights: [f64; 4],
    /// Every `step`th cell between the ends. The step doubles when the sample is full.
    sample: Vec<Cell>,
    room: usize,
    step: usize,
    /// The cells to pass over before the next is taken.
    skip: usize,
}

impl Tally {
    /// Counts up to a band of cells, each a value and a weight.
    #[inline(always)]
    fn add(&mut self, cells: impl Iterator<Item = (f64, f64)>) {
        let (mut within, mut count, mut below) = ([(0.0, 0.0); BAND_ROWS], 0, 0.0);
        for cell @ (value, weight) in cells {
            below += f64::from_bits(weight.to_bits() * u64::from(value < self.low));
            within[count % BAND_ROWS] = cell;
            count += usize::from((value >= self.low) & (value <= self.high));
        }
        self.weights[0] += below;
        self.add_within(&within[..count]);
    }

    /// Counts cells that lie at the ends or between them.
    fn add_within(&mut self, cells: &[(f64, f64)]) {
        let [_, mut at_low, mut between, mut at_high] = self.weights;
        for &(value, weight) in cells {
            if value == self.low {
                at_low += weight;
            } else if value == self.high {
                at_high += weight;
            } else if weight > 0.0 {
                between += weight;
                if self.skip == 0 {
                    self.take((sort_key(value), weight));
                }
                self.skip -= 1;
            }
        }
        self.weights[1..].copy_from_slice(&[at_low, between, at_high]);
    }

    #[inline(never)]
    fn take(&mut self, cell: Cell) {
        if self.sample.len() == self.room {
            let mut keeps = false;
            self.sample.retain(|_| {
                keeps = !keeps;
                keeps
            });
            self.step *= 2;
        }
        self.sample.push(cell);
        self.skip = self.step;
    }

    fn write(mut self, total: f64, is_weighted: bool, out: &mut [f64]) {
        let (totals, points) = out.split_at_mut(Op::BRACKET_TOTALS);
        let [below, at_low, between, at_high] = self.weights;
        let (up_to_low, size) = (below + at_low, self.sample.len());
        totals.copy_from_slice(&[
            below,
            up_to_low,
            up_to_low + between,
            up_to_low + between + at_high,
            total,
            size as f64,
        ]);
        self.sample.sort_unstable_by_key(|&(key, _)| key);
        if size == 0 || (!is_weighted && size <= points.len()) {
            points.fill(f64::NAN);
            return points
                .iter_mut()
                .zip(self.sample)
                .for_each(|(point, (key, _))| *point = from_sort_key(key));
        }
        let slot = self.sample.iter().map(|&(_, weight)| weight).sum::<f64>() / points.len() as f64;
        let (mut at, mut reached) = (0, self.sample[0].1);
        for (index, point) in points.iter_mut().enumerate() {
            while reached < (index as f64 + 0.5) * slot && at + 1 < size {
                at += 1;
                reached += self.sample[at].1;
            }
            *point = from_sort_key(self.sample[at].0);
        }
    }
}

/// Computes [`Op::Brackets`].
pub fn brackets(
    x: View,
    ends: View,
    weights: Option<View>,
    shape: Shape,
    context: Context,
) -> Result<Dense, ComputeError> {
    let Shape { rows, cols } = x.shape();
    let (in_a_column, points) = (shape.rows / cols, shape.cols - Op::BRACKET_TOTALS);
    let room = (rows / 8)
        .min(MAX_SAMPLE)
        .max(2 * points)
        .next_multiple_of(2);
    let sorts = in_a_column > MAX_UNSORTED_BRACKETS;
    let (width, scratch) = match sorts {
        true => (1, 3 * rows + 4 * room.min(rows)),
        false => (
            STRIP.min(cols.div_ceil(context.threads())),
            4 * STRIP.min(cols) * in_a_column * room.min(rows),
        ),
    };
    let _reserved = context.reserve([context.threads().min(cols), scratch])?;
    let total = weights.map_or(rows as f64, |weights| weights.cells().sum());
    let weight = |row| weights.map_or(1.0, |weights| weights.at(row, 0));
    let start = |bracket: usize| Tally {
        low: ends.at(bracket, 0),
        high: ends.at(bracket, 1),
        weights: [0.0; 4],
        sample: Vec::new(),
        room,
        step: 1,
        skip: 0,
    };

    let mut cells = context.pool.take(shape.cells())?;
    let strips = cells
        .chunks_mut(width * in_a_column * shape.cols)
        .enumerate();
    context.map(strips.collect(), |(strip, out)| {
        let (first_col, out) = (strip * width, out.chunks_mut(shape.cols));
        let tallies = (first_col * in_a_column..).take(out.len()).map(start);
        if sorts {
            let column = Sorted::of((0..rows).map(|row| (x.at(row, first_col), weight(row))));
            let live = tallies
                .zip(out)
                .take_while(|_| !context.cancel.is_cancelled());
            return live.for_each(|(tally, out)| {
                column.counted(tally).write(total, weights.is_some(), out)
            });
        }
        let mut tallies = Vec::from_iter(tallies);
        for top in (0..rows).step_by(BAND_ROWS) {
            let band = top..rows.min(top + BAND_ROWS);
            for (index, tally) in tallies
                .iter_mut()
                .enumerate()
                .filter(|(_, tally)| !tally.low.is_nan())
            {
                let column = &x.with_gaps()[top * x.stride() + first_col + index / in_a_column..];
                let values = column
                    .iter()
                    .step_by(x.stride().max(1))
                    .take(band.len())
                    .copied();
                match weights {
                    Some(_) => tally.add(values.zip(band.clone().map(weight))),
                    None => tally.add(values.map(|value| (value, 1.0))),
                }
            }
        }
        tallies
            .into_iter()
            .zip(out)
            .for_each(|(tally, out)| tally.write(total, weights.is_some(), out));
    })?;
    context.cancel.check()?;
    Ok(Dense::new(shape, cells))
}

/// The cells of a column that are not NaN in ascending order, and the weight in front of each.
struct Sorted {
    cells: Vec<(f64, f64)>,
    weight_before: Vec<f64>,
}

impl Sorted {
    fn of(cells: impl Iterator<Item = (f64, f64)>) -> Self {
        let mut cells = Vec::from_iter(cells.filter(|(value, _)| !value.is_nan()));
        cells.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let running = cells.iter().scan(0.0, |sum, (_, weight)| {
            *sum += weight;
            Some(*sum)
        });
        let weight_before = std::iter::once(0.0).chain(running).collect();
        Self {
            cells,
            weight_before,
        }
    }

    fn counted(&self, mut tally: Tally) -> Tally {
        let first = self.cells.partition_point(|&(value, _)| value < tally.low);
        let end = self
            .cells
            .partition_point(|&(value, _)| value <= tally.high);
        tally.weights[0] = self.weight_before[first];
        tally.add_within(&self.cells[first..end.max(first)]);
        tally
    }
}
