//! Counts the cells of each column that differ from its commonest value, and stops once there are
//! enough.

use crate::matrix::View;

/// The values seen in one column. They stop being recorded once `enough` cells differ, so there are
/// few.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    counts: Vec<(u64, usize)>,
    total: usize,
    commonest: usize,
}

/// Equal for equal numbers, and for all NaNs.
fn key(value: f64) -> u64 {
    if value.is_nan() {
        u64::MAX
    } else {
        (value + 0.0).to_bits()
    }
}

impl Tally {
    /// The cells that differ from the commonest value. More cells never lower it.
    pub fn non_modal_count(&self) -> usize {
        self.total - self.commonest
    }

    /// Records `times` cells that hold `value`.
    pub fn add(&mut self, value: f64, times: usize) {
        self.add_key(key(value), times);
    }

    fn add_key(&mut self, key: u64, times: usize) {
        let index = self
            .counts
            .iter()
            .position(|&(seen, _)| seen == key)
            .unwrap_or_else(|| {
                self.counts.push((key, 0));
                self.counts.len() - 1
            });
        self.counts[index].1 += times;
        self.total += times;
        self.commonest = self.commonest.max(self.counts[index].1);
    }

    /// Adds the cells that `other` has seen.
    pub fn merge(&mut self, other: &Self, enough: usize) {
        for &(key, times) in &other.counts {
            if self.non_modal_count() < enough {
                self.add_key(key, times);
            }
        }
    }

    /// Records column `col` of `x` until `enough` cells differ.
    pub fn add_column(&mut self, x: View, col: usize, enough: usize) {
        let (mut row, rows) = (0, x.shape().rows);
        while row < rows && self.non_modal_count() < enough {
            let value = x.at(row, col);
            let run = 1
                + (row + 1..rows)
                    .take_while(|&next| x.at(next, col).to_bits() == value.to_bits())
                    .count();
            self.add(value, run);
            row += run;
        }
    }
}
