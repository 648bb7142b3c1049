//! Matrices in compressed sparse row form.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::{Dense, OutOfMemory, Pool, Pooled, Shape, View, parallel};

/// Rows that one thread takes at a time.
const ROWS_A_TASK: usize = 2048;

/// Parts that do not make up a block.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("a malformed block: {0}")]
pub struct Malformed(pub &'static str);

struct Storage {
    starts: Pooled<usize>,
    columns: Pooled<u32>,
    values: Pooled<f64>,
}

/// A matrix whose cells are 0 unless stored. Within a row, columns ascend. Clones share storage.
#[derive(Clone)]
pub struct Sparse {
    storage: Arc<Storage>,
    cols: usize,
}

/// Where a kernel writes the stored cells of one row, in ascending order of column.
pub struct SparseRow<'a> {
    columns: &'a mut [u32],
    values: &'a mut [f64],
    len: usize,
}

impl SparseRow<'_> {
    /// Adds a cell, unless it is 0.
    #[inline]
    pub fn push(&mut self, col: usize, value: f64) {
        if value != 0.0 {
            self.columns[self.len] = col as u32;
            self.values[self.len] = value;
            self.len += 1;
        }
    }
}

impl Sparse {
    /// A matrix whose row `r` holds the entries `starts[r]..starts[r + 1]` of `columns` and
    /// `values`.
    pub fn new(
        cols: usize,
        starts: Pooled<usize>,
        columns: Pooled<u32>,
        values: Pooled<f64>,
    ) -> Result<Self, Malformed> {
        let tiled = starts.first() == Some(&0)
            && starts.last() == Some(&values.len())
            && starts.is_sorted();
        if !tiled || columns.len() != values.len() || u32::try_from(cols).is_err() {
            return Err(Malformed("the rows do not divide up the entries"));
        }
        let in_order = |row: &[u32]| {
            row.is_sorted_by(|a, b| a < b) && row.last().is_none_or(|&c| (c as usize) < cols)
        };
        let rows = starts.len() - 1;
        let are_in_order = |first: usize| {
            (first..rows.min(first + ROWS_A_TASK))
                .all(|row| in_order(&columns[starts[row]..starts[row + 1]]))
        };
        if parallel::map((0..rows).step_by(ROWS_A_TASK), are_in_order).contains(&false) {
            return Err(Malformed(
                "a row's columns are out of order or out of bounds",
            ));
        }
        Ok(Self {
            storage: Arc::new(Storage {
                starts,
                columns,
                values,
            }),
            cols,
        })
    }

    /// Builds the rows in parallel: `fill` pushes at most `most(row)` cells of each.
    pub fn from_rows(
        shape: Shape,
        pool: &Pool,
        most: impl Fn(usize) -> usize + Sync,
        fill: impl Fn(usize, &mut SparseRow<'_>) + Sync,
    ) -> Result<Self, OutOfMemory> {
        let mut starts = Pooled::<usize>::take(pool, shape.rows.saturating_add(1))?;
        starts[0] = 0;
        let rows_of = |task: usize| task * ROWS_A_TASK..shape.rows.min((task + 1) * ROWS_A_TASK);
        let tasks = 0..shape.rows.div_ceil(ROWS_A_TASK);
        let rooms: Vec<usize> = parallel::map(tasks, |task| rows_of(task).map(&most).sum());
        let total = rooms.iter().sum();
        let (mut columns, mut values) = (Pooled::take(pool, total)?, Pooled::take(pool, total)?);

        let (mut free_columns, mut free_values) = (&mut columns[..], &mut values[..]);
        let writer = |&room: &usize| SparseRow {
            columns: free_columns
                .split_off_mut(..room)
                .expect("the rooms add up"),
            values: free_values.split_off_mut(..room).expect("the rooms add up"),
            len: 0,
        };
        let writers: Vec<_> = rooms.iter().map(writer).collect();
        let tasks = starts[1..].chunks_mut(ROWS_A_TASK).zip(writers).enumerate();
        parallel::map(tasks, |(task, (ends, mut out))| {
            for (row, end) in rows_of(task).zip(ends) {
                fill(row, &mut out);
                *end = out.len;
            }
        });

        // Each task counted from the start of its own room, which it may not have filled.
        let (mut from, mut to) = (0, 0);
        for (ends, room) in starts[1..].chunks_mut(ROWS_A_TASK).zip(rooms) {
            let used = ends[ends.len() - 1];
            if from != to {
                columns.copy_within(from..from + used, to);
                values.copy_within(from..from + used, to);
            }
            ends.iter_mut().for_each(|end| *end += to);
            (from, to) = (from + room, to + used);
        }
        columns.truncate(to);
        values.truncate(to);
        Ok(Self {
            storage: Arc::new(Storage {
                starts,
                columns,
                values,
            }),
            cols: shape.cols,
        })
    }

    /// The matrix of `entries`, each a row, a column and a value inside `shape`. Those for one cell
    /// add up, in order.
    pub fn from_entries(
        shape: Shape,
        mut entries: Vec<(u32, u32, f64)>,
        pool: &Pool,
    ) -> Result<Self, OutOfMemory> {
        parallel::sort_by_key(&mut entries, |&(row, col, _)| (row, col));
        let mut starts = Pooled::filled(pool, shape.rows.saturating_add(1), 0usize)?;
        let starts = &mut starts[..];
        entries
            .iter()
            .for_each(|entry| starts[entry.0 as usize + 1] += 1);
        (0..shape.rows).for_each(|row| starts[row + 1] += starts[row]);
        let of_row = |row: usize| &entries[starts[row]..starts[row + 1]];
        let fill = |row, out: &mut SparseRow<'_>| {
            for run in of_row(row).chunk_by(|a, b| a.1 == b.1) {
                out.push(run[0].1 as usize, run.iter().map(|entry| entry.2).sum());
            }
        };
        Self::from_rows(shape, pool, |row| of_row(row).len(), fill)
    }

    /// The cells of `dense` other than 0.
    pub fn from_dense(dense: View<'_>, pool: &Pool) -> Result<Self, OutOfMemory> {
        let count = |row| dense.row(row).iter().filter(|&&value| value != 0.0).count();
        Self::from_rows(dense.shape(), pool, count, |row, out| {
            dense
                .row(row)
                .iter()
                .enumerate()
                .for_each(|(col, &value)| out.push(col, value));
        })
    }

    /// Whether a matrix of `shape` with this many cells other than 0 is better kept sparse.
    pub fn suits(shape: Shape, nonzeros: usize) -> bool {
        shape.cols >= 32 && nonzeros.saturating_mul(8) <= shape.cells()
    }

    /// Its size.
    pub fn shape(&self) -> Shape {
        Shape::new(self.starts().len() - 1, self.cols)
    }

    /// The number of cells that are stored.
    pub fn nonzeros(&self) -> usize {
        self.values().len()
    }

    /// Where each row's entries start, and then their total.
    pub fn starts(&self) -> &[usize] {
        &self.storage.starts
    }

    /// The column of each entry, row by row.
    pub fn columns(&self) -> &[u32] {
        &self.storage.columns
    }

    /// The value of each entry, row by row.
    pub fn values(&self) -> &[f64] {
        &self.storage.values
    }

    /// The columns and values that one row stores.
    #[inline]
    pub fn row(&self, row: usize) -> (&[u32], &[f64]) {
        let (starts, columns, values) = (self.starts(), self.columns(), self.values());
        (
            &columns[starts[row]..starts[row + 1]],
            &values[starts[row]..starts[row + 1]],
        )
    }

    /// The columns and values that each of these rows stores.
    #[inline]
    pub fn rows(&self, rows: Range<usize>) -> impl ExactSizeIterator<Item = (&[u32], &[f64])> {
        let (columns, values) = (self.columns(), self.values());
        self.starts()[rows.start..=rows.end]
            .windows(2)
            .map(|ends| (&columns[ends[0]..ends[1]], &values[ends[0]..ends[1]]))
    }

    /// Each stored cell of one row, as its column and value.
    #[inline]
    pub fn entries(&self, row: usize) -> impl ExactSizeIterator<Item = (usize, f64)> {
        let (columns, values) = self.row(row);
        columns
            .iter()
            .zip(values)
            .map(|(&col, &value)| (col as usize, value))
    }

    /// The same matrix with every cell stored.
    pub fn to_dense(&self, pool: &Pool) -> Result<Dense, OutOfMemory> {
        let mut cells = pool.take(self.shape().cells())?;
        const ROWS: usize = 64;
        let cols = self.cols.max(1);
        parallel::map(cells.chunks_mut(ROWS * cols).enumerate(), |(task, out)| {
            for (row, out) in (task * ROWS..).zip(out.chunks_mut(cols)) {
                out.fill(0.0);
                self.entries(row).for_each(|(col, value)| out[col] = value);
            }
        });
        Ok(Dense::new(self.shape(), cells))
    }
}

/// Shows no cell, so that none can reach a log or an error message.
impl fmt::Debug for Sparse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sparse({})", self.shape())
    }
}
