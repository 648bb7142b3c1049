//! A sparse matrix on the card, times a dense one.

use std::ops::Range;
use std::sync::Arc;

use super::data::{Collector, Data, Destination, stretches};
use super::graph::{Graph, Want};
use super::kernel::THREADS;
use super::memory::Tile;
use super::{Gpu, GpuError, Result};
use crate::matrix::{Shape, Sparse, View};
use crate::ops::{Binary, Op, Over, Reduction, Unary};

/// The entries that one thread adds up serially.
const MAX_SUM_LEN: usize = 1 << 14;

#[derive(Debug)]
struct Panel {
    /// Where each row's entries start, and then their total.
    starts: Vec<u32>,
    columns: Tile,
    values: Tile,
    starts_on_card: Tile,
    longest_row: usize,
}

/// A sparse matrix on the card, as panels of rows. Clones share storage.
#[derive(Clone, Debug)]
pub struct SparseMatrix {
    rows: usize,
    panels: Arc<[Panel]>,
}

impl Gpu {
    /// The bytes that `sparse` takes on the card, in either orientation.
    pub fn sparse_bytes(&self, sparse: &Sparse) -> usize {
        let indexes = sparse.nonzeros() + sparse.shape().rows.max(sparse.shape().cols);
        self.bytes(Shape::new(sparse.nonzeros(), 1)) + indexes * size_of::<u32>()
    }

    pub fn upload_sparse(&self, sparse: &Sparse) -> Result<SparseMatrix> {
        let (starts, rows, most) = (sparse.starts(), sparse.shape().rows, self.panel_rows(1));
        let (mut panels, mut first) = (Vec::new(), 0);
        while first < rows {
            let fitting = starts[first + 1..].partition_point(|&end| end - starts[first] <= most);
            let end = first + fitting.min(most - 1).max(1);
            panels.push(self.upload_panel(sparse, first..end)?);
            first = end;
        }
        Ok(SparseMatrix {
            rows,
            panels: panels.into(),
        })
    }

    fn upload_panel(&self, sparse: &Sparse, rows: Range<usize>) -> Result<Panel> {
        let all = &sparse.starts()[rows.start..=rows.end];
        let longest_row = all
            .windows(2)
            .map(|pair| pair[1] - pair[0])
            .fold(0, usize::max);
        if longest_row > THREADS * MAX_SUM_LEN {
            return Err(GpuError::Unfit("a sparse row has too many entries"));
        }
        let entries = all[0]..all[rows.len()];
        // A binding cannot be empty.
        let (columns, values) = match entries.is_empty() {
            true => (&[0][..], &[0.0][..]),
            false => (
                &sparse.columns()[entries.clone()],
                &sparse.values()[entries],
            ),
        };
        let starts: Vec<u32> = all.iter().map(|start| (start - all[0]) as u32).collect();
        Ok(Panel {
            columns: self.upload_indexes(columns)?,
            values: self.upload_tile(View::new(values, Shape::new(values.len(), 1)))?,
            starts_on_card: self.upload_indexes(&starts)?,
            starts,
            longest_row,
        })
    }

    /// `left %*% right`, where `right` may be read transposed.
    pub fn multiply_sparse(
        &self,
        left: &SparseMatrix,
        right: (&Data, bool),
        to: Destination,
    ) -> Result<Data> {
        let dense = right.0.whole(self)?.transposed_if(right.1);
        let (cols, irregular) = (dense.shape.cols, self.count_irregular(&dense)?);
        let mut result = Collector::new(self, Shape::new(left.rows, cols), to)?;
        for panel in left.panels.iter() {
            for rows in stretches(panel.starts.len() - 1, self.panel_rows(cols), []) {
                let entries = (panel.starts[rows.end] - panel.starts[rows.start]) as usize;
                // Neighbouring threads take neighbouring columns first, and share a row where
                // columns are few.
                let lanes = (entries / rows.len() / (2 * cols))
                    .min(32)
                    .max(panel.longest_row.div_ceil(MAX_SUM_LEN));
                let (lanes, cells) = (
                    lanes.next_power_of_two(),
                    self.tile(Shape::new(rows.len(), cols))?,
                );
                let mut kernel = self.kernel("sparse", THREADS);
                kernel
                    .lane_groups(lanes)
                    .indexes("starts", &panel.starts_on_card)
                    .indexes("columns", &panel.columns);
                kernel
                    .read("values", &panel.values)
                    .read("dense", &dense)
                    .read("irregular", &irregular);
                kernel
                    .write("result", &cells)
                    .parameter("first", rows.start);
                kernel.parameter("rows", rows.len()).parameter("cols", cols);
                kernel.run_threads(rows.len() * cols * lanes, entries * cols)?;
                result.push(cells)?;
            }
        }
        result.finish()
    }

    /// For each column, the cells that are NaN or infinite.
    fn count_irregular(&self, dense: &Tile) -> Result<Tile> {
        let mut graph = Graph::new(self, dense.shape.rows);
        let cells = [graph.cells(dense.clone())];
        let kinds = [
            graph.map(Op::Unary(Unary::IsNan), &cells)?,
            graph.map(Op::Unary(Unary::IsInfinite), &cells)?,
        ];
        let either = graph.map(Op::Binary(Binary::Add), &kinds)?;
        Ok(graph
            .evaluate(&[(either, Want::Fold(Reduction::Sum, Over::Rows))])?
            .remove(0))
    }
}
