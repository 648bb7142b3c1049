//! Selections of records that leave no small group on either side.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Context, Result};
use crate::cpu::value_counts;
use crate::engine::Value;
use crate::matrix::{Column, Dense, Pooled, Shape};

/// Turned by the site's key into the seed of the records that pad a cohort.
const PADDING: u64 = u64::from_be_bytes(*b"cohorts!");

impl Context<'_> {
    /// The records to keep, and how that differs from what was `asked`. A record with one of the
    /// `gaps` can be dropped without counting.
    pub(super) fn cohort(&self, asked: &Value, gaps: &Value) -> Result<(Dense, f64)> {
        let (asked, gaps) = (self.on_host(asked)?, self.on_host(gaps)?);
        let rows = asked.shape().rows;
        let mut keep = Pooled::collect(
            self.engine.pool(),
            (0..rows).map(|row| f64::from(asked.view().at(row, 0) == 1.0)),
        )?;
        let is_dropped = |&(&keep, gap): &(&f64, f64)| keep == 0.0 && gap == 0.0;
        let dropped = keep
            .iter()
            .zip(gaps.view().cells())
            .filter(is_dropped)
            .count();
        let mut change = 0.0;
        if self.is_small(dropped) {
            // Every record has a fixed draw, so the same ones go whatever the condition.
            let mut draws = StdRng::seed_from_u64((self.key_seed)(PADDING));
            let (wanted, mut lowest) = (
                self.min_group() - dropped,
                std::collections::BinaryHeap::new(),
            );
            for (row, &keep) in keep.iter().enumerate() {
                lowest.extend(Some((draws.random::<u64>(), row)).filter(|_| keep != 0.0));
                if lowest.len() > wanted {
                    lowest.pop();
                }
            }
            lowest.into_iter().for_each(|(_, row)| keep[row] = 0.0);
            change = 1.0;
        }
        if self.is_small(keep.iter().filter(|&&keep| keep != 0.0).count()) {
            keep.fill(0.0);
            change = 2.0;
        }
        Ok((Dense::new(asked.shape(), keep), change))
    }

    pub(super) fn is_common(&self, x: &Value) -> Result<Dense> {
        let (rows, pool) = (x.shape().rows, self.engine.pool());
        let _reserved = pool.reserve(rows.saturating_mul(80))?;
        let mut flags = pool.filled(rows, 1.0)?;
        for column in self.columns(x)?.columns() {
            let mut clear = |size: &dyn Fn(usize) -> Option<usize>| {
                let is_rare =
                    |&(row, _): &(usize, _)| size(row).is_some_and(|size| self.is_small(size));
                flags
                    .iter_mut()
                    .enumerate()
                    .filter(is_rare)
                    .for_each(|(_, flag)| *flag = 0.0);
            };
            match column {
                Column::Text(text) => {
                    let counts = text.counts();
                    clear(&|row| counts.get(text.codes()[row] as usize).copied());
                }
                Column::Numbers(numbers) => {
                    let counts = value_counts(numbers);
                    clear(&|row| {
                        counts
                            .get(&(numbers.view().at(row, 0) + 0.0).to_bits())
                            .copied()
                    });
                }
            }
        }
        Ok(Dense::new(Shape::new(rows, 1), flags))
    }
}
