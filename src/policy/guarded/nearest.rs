//! Sums and counts by nearest centre, in which no cluster is smaller than a group unless it is its
//! set's only one.

use super::{Context, Result};
use crate::engine::Value;
use crate::matrix::{Dense, Shape, View};
use crate::ops::{ArgRule, Binary, ComputeError, Op};

impl Context<'_> {
    pub(super) fn nearest_centre_sums(
        &self,
        x: &Value,
        row: &Dense,
        in_a_set: usize,
    ) -> Result<Dense> {
        let cols = x.shape().cols;
        // The centres are copied a few times over.
        let _reserved = self
            .engine
            .pool()
            .reserve(row.shape().bytes().saturating_mul(8))?;
        let (cells, count) = (row.to_vec(), row.shape().cols / cols);
        let centres = View::new(&cells, Shape::new(count, cols));
        let (mut is_open, mut moved) = (vec![true; count], vec![false; count / in_a_set]);
        loop {
            let totals = self.tally(x, centres, &is_open, in_a_set)?;
            let sizes: Vec<usize> = totals.iter().map(|totals| totals[cols] as usize).collect();
            let mut is_settled = true;
            for ((sizes, is_open), moved) in sizes
                .chunks(in_a_set)
                .zip(is_open.chunks_mut(in_a_set))
                .zip(&mut moved)
            {
                if close_small_clusters(sizes, is_open, self.min_group()) {
                    (*moved, is_settled) = (true, false);
                }
            }
            if is_settled {
                let finish = |(index, mut totals): (usize, Vec<f64>)| {
                    let size = totals[cols];
                    totals
                        .iter_mut()
                        .zip(centres.row(index))
                        .for_each(|(sum, centre)| *sum += size * centre);
                    totals.into_iter().chain([moved[index / in_a_set].into()])
                };
                let cells: Vec<f64> = totals.into_iter().enumerate().flat_map(finish).collect();
                return Ok(Dense::new(Shape::new(count, cols + 3), cells));
            }
        }
    }

    /// For each centre: the sums of its records' deviations from it, their count, and their squared
    /// distances.
    ///
    /// A record's score for a centre is its product with that centre's slopes, plus an offset. That
    /// is the squared distance, less a term that is the same for the whole set.
    fn tally(
        &self,
        x: &Value,
        centres: View,
        is_open: &[bool],
        in_a_set: usize,
    ) -> Result<Vec<Vec<f64>>> {
        let Shape { rows: count, cols } = centres.shape();
        // A record with a missing value goes to the first centre of its set, so that has to be an
        // open one.
        let mut order = Vec::from_iter(0..count);
        order.sort_by_key(|&index| (index / in_a_set, !is_open[index]));
        let (mut slopes, mut offsets) = (vec![0.0; cols * count], vec![0.0; count]);
        for (place, &index) in order.iter().enumerate() {
            // Measuring from one of the set's centres keeps a far origin from swamping the
            // distances.
            let (centre, origin) = (centres.row(index), centres.row(index - index % in_a_set));
            for col in 0..cols {
                let step = centre[col] - origin[col];
                slopes[col * count + place] = -2.0 * step;
                offsets[place] += step * (centre[col] + origin[col]);
            }
            if !offsets[place].is_finite() {
                return Err(ComputeError::Domain(
                    "a centre is missing, infinite or too large",
                ));
            }
            if !is_open[index] {
                offsets[place] = f64::NAN;
            }
        }
        let ordered: Vec<f64> = order
            .iter()
            .flat_map(|&index| centres.row(index))
            .copied()
            .collect();
        let parameters = [
            (cols, count, slopes),
            (1, count, offsets),
            (count, cols, ordered),
        ];
        let parameters =
            parameters.map(|(rows, cols, cells)| Dense::new(Shape::new(rows, cols), cells).into());
        let [totals] = self.run(
            [x.clone()].into_iter().chain(parameters).collect(),
            |program| {
                let [x, slopes, offsets, centres] = [0, 1, 2, 3];
                let products = program.push(Op::MATMUL, [x, slopes]);
                let scores = program.push(Op::Binary(Binary::Add), [products, offsets]);
                let nearest = program.push(
                    Op::ArgExtreme {
                        largest: false,
                        rule: ArgRule::First,
                        set: in_a_set,
                    },
                    [scores],
                );
                [program.push(Op::GroupDeviations, [x, nearest, centres])]
            },
        )?;
        let mut by_centre = vec![Vec::new(); count];
        order
            .into_iter()
            .zip(totals.view().rows())
            .for_each(|(index, totals)| by_centre[index] = totals.to_vec());
        Ok(by_centre)
    }
}

/// If some cluster has fewer than `group` records but not none, closes all but the large ones, or
/// but the largest if there is none. Tells whether that closed a cluster with records.
fn close_small_clusters(sizes: &[usize], is_open: &mut [bool], group: usize) -> bool {
    let largest = (0..sizes.len()).max_by_key(|&index| sizes[index]);
    let closes = |index: &usize| sizes[*index] < group && Some(*index) != largest;
    let moves = (0..sizes.len())
        .filter(closes)
        .any(|index| sizes[index] > 0);
    if moves {
        (0..sizes.len())
            .filter(closes)
            .for_each(|index| is_open[index] = false);
    }
    moves
}
