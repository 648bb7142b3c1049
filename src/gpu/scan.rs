//! The five scans: fold chunks, scan their totals, then scan each chunk from the total before it.

use super::data::{Collector, Data, stretches};
use super::kernel::{Kernel, THREADS};
use super::memory::Tile;
use super::{Gpu, Precision, Result};
use crate::matrix::Shape;
use crate::ops::{Reduction, Scan};

/// Up to this many columns, cells pass through workgroup memory, in workgroups small enough for it.
const MOST_STAGED_COLUMNS: usize = 4;
const STAGED_THREADS: usize = 64;
const LONGEST_STAGED_CHUNK: usize = 16;
/// The chunks that share a flag. A power of two.
const BLOCK: usize = 512;

/// One level of a scan.
struct Level<'a> {
    gpu: &'a Gpu,
    scan: Scan,
    source: &'a Tile,
    /// The columns of the result.
    cols: usize,
    chunk: usize,
    /// Where wrong predictions are marked, if they are looked for.
    flags: Option<Tile>,
}

impl Gpu {
    pub(super) fn scan(&self, scan: Scan, x: &Data, carry: Option<&Data>, result: &mut Collector) -> Result<()> {
        let mut carry = carry.map(|carry| carry.whole(self)).transpose()?;
        for rows in stretches(x.shape().rows, usize::MAX, x.boundaries(self)) {
            // A minimum or maximum is the same in any order.
            let checked = !matches!(scan, Scan::Min | Scan::Max);
            let panel = self.scan_tile(scan, &x.rows(self, rows.clone())?, carry.as_ref(), checked)?;
            carry = Some(panel.rows(rows.len() - 1..rows.len()));
            result.push(panel)?;
        }
        Ok(())
    }

    fn scan_tile(&self, scan: Scan, source: &Tile, carry: Option<&Tile>, checked: bool) -> Result<Tile> {
        let cols = if scan == Scan::SumProd { 1 } else { source.shape.cols };
        let longest =
            if cols > MOST_STAGED_COLUMNS { usize::MAX } else { LONGEST_STAGED_CHUNK * cols / source.shape.cols };
        let chunk = self.variant.scan_chunk.min(longest);
        let chunks = source.shape.rows.div_ceil(chunk);
        let flags = (checked && chunks > 1).then(|| self.tile(Shape::new(1 + chunks.div_ceil(BLOCK), cols)));
        let level = Level { gpu: self, scan, source, cols, chunk, flags: flags.transpose()? };

        let mut ends = None;
        if chunks > 1 {
            let totals = self.tile(Shape::new(chunks - 1, source.shape.cols))?;
            level.run("TOTALS", chunks - 1, |kernel| kernel.write("totals", &totals))?;
            ends = Some(self.scan_tile(scan, &totals, carry, false)?);
        }
        let result = self.tile(Shape::new(source.shape.rows, cols))?;
        level.run("APPLY", chunks, |kernel| {
            // The source stands in for what is not read, so that every level runs the same shader.
            kernel.read("carry", carry.unwrap_or(source)).parameter("carried", carry.is_some().into());
            kernel.read("ends", ends.as_ref().unwrap_or(source)).write("result", &result)
        })?;
        if let Some(ends) = ends.filter(|_| checked) {
            for span in stretches(chunks, self.limits.loop_steps, []) {
                level.run("REPAIR", span.end, |kernel| {
                    kernel.read("ends", &ends).write("result", &result).parameter("first", span.start.max(1))
                })?;
            }
        }
        Ok(result)
    }
}

impl<'a> Level<'a> {
    /// Records one phase of the shader, for the chunks before `chunks`.
    fn run(
        &self,
        phase: &'static str,
        chunks: usize,
        arguments: impl for<'k> FnOnce(&'k mut Kernel<'a>) -> &'k mut Kernel<'a>,
    ) -> Result<()> {
        let Self { gpu, scan, source, cols, chunk, .. } = *self;
        let staged = cols <= MOST_STAGED_COLUMNS && phase != "REPAIR";
        let mut kernel = gpu.kernel("scan", if staged { STAGED_THREADS } else { THREADS });
        kernel.constant(phase, true).constant("CHUNK", chunk).constant("LATER_ROWS", chunk - 1);
        kernel.constant("HOW", scan.reduction().unwrap_or(Reduction::Sum) as usize);
        kernel.constant("PAIRS", scan == Scan::SumProd).read("source", source);
        kernel.parameter("rows", source.shape.rows).parameter("cols", cols).parameter("chunks", chunks);
        if let Some(flags) = &self.flags {
            let tolerance = if gpu.settings.precision == Precision::F64 { 1e-11 } else { 1e-4 };
            kernel.constant("CHECKED", true).constant("BLOCK", BLOCK).constant("MULTIPLIES", scan.multiplies());
            kernel.number("tolerance", tolerance).write("flags", flags);
        }
        arguments(&mut kernel);
        if staged {
            kernel.constant("STAGED", true).constant("COLS", cols).constant("LOADS", chunk * source.shape.cols / cols);
            kernel.run(chunks.div_ceil(STAGED_THREADS / cols), source.shape.cells())
        } else {
            kernel.run_threads(if phase == "REPAIR" { cols } else { chunks * cols }, source.shape.cells())
        }
    }
}
