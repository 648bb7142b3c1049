//! One step of a search for quantiles: the weight on each side of a bracket, and a sample of what
//! lies inside it.

use std::hint::select_unpredictable;

use super::simd::{LINE, vectorized};
use super::{Context, groups};
use crate::matrix::{Dense, Shape, View};
use crate::ops::math::{from_sort_key, sort_key};
use crate::ops::{ComputeError, Op};

/// The columns that one task reads together, since they share cache lines.
const STRIP: usize = 64;
/// A strip of this many rows stays in cache while each of its columns is read.
const BAND_ROWS: usize = 256;
/// With more brackets in a column, looking each cell up among their ends costs less than reading the
/// column for each.
const FEW_BRACKETS: usize = 6;
const MAX_SAMPLE: usize = 1 << 14;

type Band = [f64; BAND_ROWS];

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
    /// Counts a band of cells.
    #[inline(always)]
    fn add(&mut self, values: &Band, weights: &Band) {
        let (low, high, mut sums) = (self.low, self.high, [[0.0; LINE]; 4]);
        let mut is_between = [0u8; BAND_ROWS];
        let lines = values
            .as_chunks::<LINE>()
            .0
            .iter()
            .zip(weights.as_chunks::<LINE>().0);
        for ((values, weights), is_between) in lines.zip(is_between.as_chunks_mut::<LINE>().0) {
            for lane in 0..LINE {
                let (value, weight) = (values[lane], weights[lane]);
                let between = (value > low) & (value < high) & (weight > 0.0);
                let counts = [
                    value < low,
                    value == low,
                    between,
                    (value == high) & (high != low),
                ];
                for (sums, counts) in sums.iter_mut().zip(counts) {
                    sums[lane] += select_unpredictable(counts, weight, 0.0);
                }
                is_between[lane] = u8::from(between);
            }
        }
        for (total, lanes) in self.weights.iter_mut().zip(sums) {
            *total += lanes.iter().sum::<f64>();
        }
        // Each byte of a word stands for a cell, so that whole runs can be passed over.
        for (line, &bytes) in is_between.as_chunks::<8>().0.iter().enumerate() {
            let mut word = u64::from_le_bytes(bytes);
            if let Some(left) = self.skip.checked_sub(word.count_ones() as usize) {
                self.skip = left;
                continue;
            }
            while word != 0 {
                let row = 8 * line + word.trailing_zeros() as usize / 8;
                self.offer(values[row], weights[row]);
                word &= word - 1;
            }
        }
    }

    /// Counts a cell that lies at an end or between them.
    #[inline(always)]
    fn add_within(&mut self, value: f64, weight: f64) {
        if value == self.low {
            self.weights[1] += weight;
        } else if value == self.high {
            self.weights[3] += weight;
        } else if weight > 0.0 {
            self.weights[2] += weight;
            self.offer(value, weight);
        }
    }

    #[inline(always)]
    fn offer(&mut self, value: f64, weight: f64) {
        if self.skip == 0 {
            self.take((sort_key(value), weight));
        }
        self.skip -= 1;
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
    let room = (rows / in_a_column.max(16))
        .max(MAX_SAMPLE / (4 * shape.rows))
        .min(MAX_SAMPLE)
        .max(2 * points)
        .next_multiple_of(2);
    let is_few = in_a_column <= FEW_BRACKETS;
    let width = if is_few {
        STRIP.min(cols.div_ceil(context.threads()))
    } else {
        1
    };
    // A sample that may have doubled its room, and a band.
    let each = 4 * room.min(rows) + BAND_ROWS;
    let _reserved = context.reserve([context.threads().min(cols), width, in_a_column, each])?;
    let total = weights.map_or(rows as f64, |weights| weights.cells().sum());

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
    context
        .map(strips.collect(), |(strip, out)| {
            let (first_col, out) = (strip * width, out.chunks_mut(shape.cols));
            let mut tallies =
                Vec::from_iter((first_col * in_a_column..).take(out.len()).map(start));
            match is_few {
                true => count_each(
                    x,
                    first_col,
                    weights,
                    tallies.chunks_mut(in_a_column).collect(),
                ),
                false => count_together(x, first_col, weights, &mut tallies, context)?,
            }
            tallies
                .into_iter()
                .zip(out)
                .for_each(|(tally, out)| tally.write(total, weights.is_some(), out));
            Ok(())
        })?
        .into_iter()
        .collect::<Result<(), ComputeError>>()?;
    Ok(Dense::new(shape, cells))
}

/// Reads each band of the columns from `first_col` once for each of that column's tallies.
fn count_each(x: View, first_col: usize, given: Option<View>, mut columns: Vec<&mut [Tally]>) {
    // The padding keeps the columns' cells of one row out of the same set of the cache.
    let (rows, mut bands, mut weights) = (
        x.shape().rows,
        vec![[0.0; BAND_ROWS + LINE]; columns.len()],
        [1.0; BAND_ROWS],
    );
    for top in (0..rows).step_by(BAND_ROWS) {
        let height = BAND_ROWS.min(rows - top);
        if let [only] = &mut bands[..] {
            (0..height).for_each(|row| only[row] = x.at(top + row, first_col));
        } else {
            for row in 0..height {
                let cells = bands.iter_mut().zip(&x.row(top + row)[first_col..]);
                cells.for_each(|(band, &cell)| band[row] = cell);
            }
        }
        given.inspect(|given| (0..height).for_each(|row| weights[row] = given.at(top + row, 0)));
        weights[height..].fill(0.0);
        for (values, tallies) in bands
            .iter()
            .filter_map(|band| band.first_chunk())
            .zip(&mut columns)
        {
            for tally in tallies.iter_mut().filter(|tally| !tally.low.is_nan()) {
                vectorized!(tally.add(values, &weights));
            }
        }
    }
}

/// Finds the gap between two neighbouring ends that each cell of a column lies in.
fn count_together(
    x: View,
    col: usize,
    weights: Option<View>,
    tallies: &mut [Tally],
    context: Context,
) -> Result<(), ComputeError> {
    let ends = tallies.iter().flat_map(|tally| [tally.low, tally.high]);
    let mut ends = Vec::from_iter(ends.filter(|end| !end.is_nan()));
    ends.sort_unstable_by(f64::total_cmp);
    ends.dedup();
    // Gap `i` reaches from end `i - 1` to just short of end `i`.
    let gap_from = |end: f64| ends.partition_point(|&other| other <= end);
    let (mut brackets, mut totals) = (vec![Vec::new(); ends.len() + 1], vec![0.0; ends.len() + 1]);
    let gaps = |tally: &Tally| {
        gap_from(tally.low)..if tally.low <= tally.high {
            gap_from(tally.high) + 1
        } else {
            0
        }
    };
    let _reserved = context.reserve([2, tallies.iter().map(|tally| gaps(tally).len()).sum()])?;
    for (index, tally) in tallies.iter().enumerate() {
        gaps(tally).for_each(|gap| brackets[gap].push(index));
    }
    groups::search(
        x,
        col,
        &ends,
        |end, value| end <= value,
        |row, value, gap| {
            let weight = weights.map_or(1.0, |weights| weights.at(row, 0));
            totals[gap] += if value.is_nan() { 0.0 } else { weight };
            for &index in &brackets[gap] {
                if value <= tallies[index].high {
                    tallies[index].add_within(value, weight);
                }
            }
        },
    );
    let mut reached = 0.0;
    for total in &mut totals {
        (*total, reached) = (reached, reached + *total);
    }
    for tally in tallies {
        tally.weights[0] = totals[gap_from(tally.low)];
    }
    Ok(())
}
