//! The pass over the records for sums by nearest centre: a product, an arg-min, and sums by label.

use super::data::{Data, Matrix, stretches};
use super::graph::Graph;
use super::kernel::THREADS;
use super::memory::Tile;
use super::queue::MAX_SUBMIT_COST;
use super::{Gpu, Result};
use crate::matrix::{Dense, Pool, Shape, View};
use crate::ops::nearest::{Centres, EXTRA_COLUMNS};
use crate::ops::{Binary, Cancel, Over, Reduction};

/// One thread loops over a set, and a label is a number that float32 must hold.
const MAX_IN_A_SET: usize = 1 << 13;
const MAX_RESULT_CELLS: usize = 1 << 21;
/// The threads of a workgroup that sums, each of which has three numbers a centre in workgroup memory.
const SUMMING_THREADS: usize = 32;
const MAX_BAND: usize = 16;
/// The rows whose loads a summing thread has in flight.
const SUMMING_ROWS: usize = 16;
/// Summing workgroups for each multiprocessor.
const WAVES: usize = 48;
/// The most rows that a thread adds up serially. It also keeps their count exact in float32.
const MAX_SERIAL_ROWS: usize = 1 << 16;
const MAX_STRETCH_ROWS: usize = 1 << 24;

/// Whether the kernels take sets of this size and a result of this shape.
pub fn fits(in_a_set: usize, result: Shape) -> bool {
    in_a_set <= MAX_IN_A_SET && result.cells() <= MAX_RESULT_CELLS
}

impl Gpu {
    /// The result comes to the host at once, because its counts decide whether another pass is needed.
    pub(super) fn nearest_centre_sums(
        &self,
        x: &Data,
        cells: &Data,
        in_a_set: usize,
        group: usize,
        cancel: &Cancel,
    ) -> Result<Dense> {
        let (cols, cells) = (x.shape().cols, self.to_host(cells)?);
        let centres = Centres::new(&cells, cols, in_a_set)?;
        let totals = centres.sums(group, |centres| self.tally(x, centres, cancel))?;
        Ok(Dense::new(Shape::new(cells.len() / cols, cols + EXTRA_COLUMNS), totals))
    }

    fn to_host(&self, data: &Data) -> Result<Vec<f64>> {
        Ok(match data {
            Data::Host(dense) => dense.to_vec(),
            Data::Card(matrix) => self.download(std::slice::from_ref(matrix), &Pool::default())?[0].to_vec(),
        })
    }

    fn tally(&self, x: &Data, centres: &Centres, cancel: &Cancel) -> Result<Vec<f64>> {
        let Shape { rows: count, cols } = centres.cells.shape();
        let (cells, slopes) = (self.upload_tile(centres.cells)?, self.upload_tile(centres.slopes())?);
        let offsets = self.upload_tile(View::new(&centres.offsets, Shape::new(1, count)))?;
        let longest = self.panel_rows(count).min(MAX_SUBMIT_COST / (count * cols)).min(MAX_STRETCH_ROWS);
        let mut total = None;
        for rows in stretches(x.shape().rows, longest, x.boundaries(self)) {
            cancel.check()?;
            let records = x.rows(self, rows)?;
            let labels = self.nearest(&records, &slopes, &offsets, centres.in_a_set)?;
            total = Some(self.merged(Binary::Add, total, self.grouped_deviations(&records, &labels, &cells)?)?);
        }
        let sums = self.to_host(&Data::Card(Matrix::new(Vec::from_iter(total))))?;
        let row = |sums: &[f64]| {
            let (deviations_and_count, squares) = sums.split_at(cols + 1);
            [deviations_and_count, &[squares[..cols].iter().sum(), 0.0]].concat()
        };
        Ok(sums.chunks(2 * (cols + 1)).flat_map(row).collect())
    }

    /// For each record and each set, the number of the nearest centre among all.
    fn nearest(&self, records: &Tile, slopes: &Tile, offsets: &Tile, in_a_set: usize) -> Result<Tile> {
        let mut graph = Graph::new(self, records.shape.rows);
        let cells = graph.cells(records.clone());
        let product = graph.times(cells, slopes)?;
        let scores = graph.store(product)?;
        let labels = self.tile(Shape::new(graph.rows, scores.shape.cols / in_a_set))?;
        let mut kernel = self.kernel("arg_min", THREADS);
        kernel.read("scores", &scores).read("offsets", offsets).write("labels", &labels);
        kernel.parameter("rows", graph.rows).parameter("sets", labels.shape.cols).parameter("members", in_a_set);
        kernel.run_threads(labels.shape.cells(), scores.shape.cells())?;
        Ok(labels)
    }

    /// One row with, for each centre, its records' deviations and count, and then the squares of those.
    fn grouped_deviations(&self, records: &Tile, labels: &Tile, centres: &Tile) -> Result<Tile> {
        let (Shape { rows, cols }, count, sets) = (records.shape, centres.shape.rows, labels.shape.cols);
        let band = (count / sets).next_multiple_of(4).min(MAX_BAND);
        let (bands, strips) = (sets * (count / sets).div_ceil(band), (cols + 1).div_ceil(SUMMING_THREADS));
        let filling = (self.variant.multiprocessors * WAVES / (bands * strips)).min(rows / (4 * SUMMING_ROWS));
        let parts = filling.max(rows.div_ceil(MAX_SERIAL_ROWS));
        let partial = self.tile(Shape::new(parts, count * 2 * (cols + 1)))?;

        let mut kernel = self.kernel("grouped_deviations", SUMMING_THREADS);
        kernel.constant("BAND", band).constant("ROWS", SUMMING_ROWS).write("partial", &partial);
        kernel.read("x", records).read("labels", labels).read("centres", centres);
        kernel.parameter("rows", rows).parameter("cols", cols).parameter("members", count / sets);
        kernel.parameter("bands", bands).parameter("strips", strips).parameter("parts", parts);
        kernel.run(parts * strips * bands, 4 * records.shape.cells() * bands)?;
        self.folded(Reduction::Sum, Over::Rows, partial)
    }
}
