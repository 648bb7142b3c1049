//! The five scans: fold spans of rows, scan their totals, then scan each span from the total before
//! it.

use std::ops::Range;

use super::data::{Collector, Data, stretches};
use super::kernel::{Kernel, THREADS};
use super::memory::Tile;
use super::{Gpu, Precision, Result};
use crate::matrix::Shape;
use crate::ops::{Reduction, Scan};

/// Few, so that several workgroups share a multiprocessor and some load while others scan.
const TILE_THREADS: usize = 128;
/// Up to this many columns, cells pass through workgroup memory.
const MAX_STAGED_WIDTH: usize = 32;
/// Workgroups for each multiprocessor. They end in full waves whether it holds 2, 3, 4 or 6 at
/// once.
const WAVES: usize = 12;

/// How workgroups share a scan. The shader explains the terms.
#[derive(Clone, Copy)]
struct Tiling {
    width: usize,
    chunks: usize,
    chunk: usize,
    is_staged: bool,
    span_rows: usize,
}

/// The scan of one tile of the card's memory.
struct Job<'a> {
    gpu: &'a Gpu,
    scan: Scan,
    source: &'a Tile,
    /// For a scan by groups, a column with 1 in each row that starts one.
    restarts: Option<&'a Tile>,
    /// The columns of the result.
    cols: usize,
    tiling: Tiling,
    /// Where wrong predictions are marked, if they are looked for.
    marks: Option<Tile>,
}

impl Gpu {
    pub(super) fn scan(
        &self,
        scan: Scan,
        x: &Data,
        keys: Option<&Data>,
        carry: Option<&Data>,
        result: &mut Collector,
    ) -> Result<()> {
        let mut carry = carry.map(|carry| carry.whole(self)).transpose()?;
        // The keys of a stretch come with the one above them.
        let longest = keys.map_or(usize::MAX, |_| (self.panel_rows(1) - 1).max(1));
        for rows in stretches(x.shape().rows, longest, x.boundaries(self)) {
            let restarts = keys
                .map(|keys| self.key_changes(keys, rows.clone()))
                .transpose()?;
            let panel = self.scan_tile(
                scan,
                &x.rows(self, rows.clone())?,
                restarts.as_ref(),
                carry.as_ref(),
            )?;
            carry = Some(panel.rows(rows.len() - 1..rows.len()));
            result.push(panel)?;
        }
        Ok(())
    }

    fn key_changes(&self, keys: &Data, rows: Range<usize>) -> Result<Tile> {
        let (above, changes) = (rows.start.min(1), self.tile(Shape::new(rows.len(), 1))?);
        let mut kernel = self.kernel("key_changes", THREADS);
        kernel
            .read("keys", &keys.rows(self, rows.start - above..rows.end)?)
            .write("result", &changes);
        kernel
            .parameter("above", above)
            .parameter("rows", rows.len())
            .run_threads(rows.len(), rows.len())?;
        Ok(changes)
    }

    fn scan_tile(
        &self,
        scan: Scan,
        source: &Tile,
        restarts: Option<&Tile>,
        carry: Option<&Tile>,
    ) -> Result<Tile> {
        let (rows, cols) = (
            source.shape.rows,
            if scan == Scan::SumProd {
                1
            } else {
                source.shape.cols
            },
        );
        let tiling = self.scan_tiling(source.shape, cols, restarts.is_some());
        let spans = rows.div_ceil(tiling.span_rows);
        // A minimum or maximum is the same in any order.
        let is_checked = !matches!(scan, Scan::Min | Scan::Max) && rows > tiling.chunk;
        let marks = is_checked
            .then(|| self.tile_of_bytes((1 + spans) * cols * size_of::<u32>()))
            .transpose()?;
        let job = Job {
            gpu: self,
            scan,
            source,
            restarts,
            cols,
            tiling,
            marks,
        };
        if spans == 1 && !is_checked {
            return job.apply(carry, None);
        }

        let totals = self.tile(Shape::new(spans, source.shape.cols))?;
        let total_restarts = restarts
            .map(|_| self.tile(Shape::new(spans, 1)))
            .transpose()?;
        job.run("TOTALS", |kernel| {
            let kernel = kernel.write("totals", &totals);
            total_restarts
                .iter()
                .fold(kernel, |kernel, tile| kernel.write("total_restarts", tile))
        })?;
        // The totals are few, and lie in the cache. With thin strips one tile holds most of them.
        let width = if cols > WAVES * self.variant.multiprocessors {
            MAX_STAGED_WIDTH
        } else {
            1
        };
        let tiling = Tiling {
            width,
            chunks: TILE_THREADS / width,
            is_staged: false,
            span_rows: spans,
            ..tiling
        };
        let of_totals = Job {
            source: &totals,
            restarts: total_restarts.as_ref(),
            tiling,
            marks: None,
            ..job
        };
        let ends = (spans > 1)
            .then(|| of_totals.apply(carry, None))
            .transpose()?;
        let result = job.apply(carry, ends.as_ref())?;
        if is_checked {
            job.repair(&result)?;
        }
        Ok(result)
    }

    fn scan_tiling(&self, source: Shape, cols: usize, is_grouped: bool) -> Tiling {
        let strips = cols.div_ceil(TILE_THREADS);
        let (width, is_staged) = (cols.div_ceil(strips), cols <= MAX_STAGED_WIDTH);
        let (chunks, numbers) = (TILE_THREADS / width, source.cols / cols);
        let fits = |chunk: usize| {
            self.bytes(Shape::new(
                TILE_THREADS * numbers,
                chunk + 3 + 2 * usize::from(is_grouped),
            )) <= self.limits.workgroup_bytes
        };
        let chunk = self.variant.scan_chunk / numbers;
        let chunk = if is_staged && !fits(chunk) {
            chunk / 2
        } else {
            chunk
        };
        // One thread may have to repair a whole span.
        let tiles = source.rows.div_ceil(chunks * chunk);
        let spans = (self.variant.multiprocessors * WAVES / strips).max(1);
        let span_tiles = tiles
            .div_ceil(spans)
            .min(self.limits.loop_steps / 2 / chunks);
        Tiling {
            width,
            chunks,
            chunk,
            is_staged,
            span_rows: span_tiles * chunks * chunk,
        }
    }
}

impl<'a> Job<'a> {
    fn kernel(&self, file: &'static str, threads: usize) -> Kernel<'a> {
        let Self {
            gpu,
            scan,
            source,
            cols,
            tiling,
            ..
        } = *self;
        let mut kernel = gpu.kernel(file, threads);
        kernel.constant("HOW", scan.reduction().unwrap_or(Reduction::Sum) as usize);
        kernel
            .constant("PAIRS", scan == Scan::SumProd)
            .constant("CHECKED", self.marks.is_some());
        kernel
            .constant("CHUNK", tiling.chunk)
            .read("source", source)
            .parameter("span_rows", tiling.span_rows);
        kernel
            .parameter("rows", source.shape.rows)
            .parameter("cols", cols);
        kernel.constant("GROUPED", self.restarts.is_some());
        if let Some(restarts) = self.restarts {
            kernel.read("restarts", restarts);
        }
        if let Some(marks) = &self.marks {
            let tolerance = if gpu.settings.precision == Precision::F64 {
                1e-11
            } else {
                1e-4
            };
            kernel
                .constant("MULTIPLIES", scan.multiplies())
                .number("tolerance", tolerance)
                .counters("marks", marks);
        }
        kernel
    }

    fn run(
        &self,
        phase: &str,
        arguments: impl for<'k> FnOnce(&'k mut Kernel<'a>) -> &'k mut Kernel<'a>,
    ) -> Result<()> {
        let (
            Tiling {
                width,
                chunks,
                chunk,
                is_staged,
                span_rows,
            },
            shape,
        ) = (self.tiling, self.source.shape);
        let (threads, strips) = (
            (width * chunks).next_multiple_of(32),
            self.cols.div_ceil(width),
        );
        let mut kernel = self.kernel("scan", threads);
        kernel
            .phase(&["TOTALS", "APPLY"], phase)
            .constant("WIDTH", width)
            .constant("CHUNKS", chunks);
        kernel
            .constant("LEVELS", chunks.next_power_of_two().ilog2() as usize)
            .constant("STAGED", is_staged);
        kernel.constant(
            "LOADS",
            (chunks * chunk * width * shape.cols / self.cols).div_ceil(threads),
        );
        arguments(kernel.parameter("strips", strips))
            .run(strips * shape.rows.div_ceil(span_rows), shape.cells())
    }

    fn apply(&self, carry: Option<&Tile>, ends: Option<&Tile>) -> Result<Tile> {
        let result = self
            .gpu
            .tile(Shape::new(self.source.shape.rows, self.cols))?;
        // A corner of the source stands in for what is not used, so that each case runs the same
        // shader.
        let unused = self.source.slice(Shape::new(1, self.cols).rect());
        self.run("APPLY", |kernel| {
            kernel
                .read("carry", carry.unwrap_or(&unused))
                .parameter("carried", carry.is_some().into());
            kernel
                .read("ends", ends.unwrap_or(&unused))
                .write("result", &result)
        })?;
        Ok(result)
    }

    /// Costs next to nothing unless a prediction was wrong.
    fn repair(&self, result: &Tile) -> Result<()> {
        let Tiling {
            span_rows, chunk, ..
        } = self.tiling;
        let spans_a_run = self.gpu.limits.loop_steps / (span_rows / chunk + 1);
        for spans in stretches(result.shape.rows.div_ceil(span_rows), spans_a_run, []) {
            let mut kernel = self.kernel("scan_repair", THREADS);
            kernel
                .write("result", result)
                .parameter("first_span", spans.start)
                .parameter("end_span", spans.end);
            kernel.run_threads(self.cols, self.cols)?;
        }
        Ok(())
    }
}
