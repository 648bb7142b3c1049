//! Statistics over a rolling window, by the method of `cpu/rolling.rs`.

use super::data::{Collector, Data, Destination, stretches};
use super::kernel::{Kernel, THREADS};
use super::memory::Tile;
use super::{Gpu, GpuError, Result};
use crate::matrix::{Axis, Dense, Shape};
use crate::ops::{Op, Reduction, Window};

/// The windows that one thread takes.
const CHUNK: usize = 8;

impl Gpu {
    /// `above` has the rows before those of `x`, fewer than a `window`.
    pub(super) fn rolling(
        &self,
        member: Window,
        window: usize,
        x: &Data,
        above: Option<&Data>,
        result: &mut Collector,
    ) -> Result<()> {
        let (Shape { rows, cols }, reach) = (x.shape(), window - 1);
        let known = above.map_or(0, |above| above.shape().rows);
        let (unfilled, longest) = (rows.min(reach - known), self.panel_rows(cols));
        if unfilled < rows && 2 * reach > longest {
            return Err(GpuError::Unfit("a window is longer than half a panel"));
        }
        for band in stretches(unfilled, longest, []) {
            let (op, shape) = (
                Op::Repeat(Shape::new(band.len(), cols)),
                Shape::new(band.len(), cols),
            );
            let (nan, to) = (
                Data::Host(Dense::scalar(f64::NAN)),
                Destination {
                    host: None,
                    cancel: result.cancel,
                },
            );
            result.push(self.run_whole(&op, &[nan], shape, to)?.whole(self)?)?;
        }
        // Only the windows that reach into the panel above need their rows copied together.
        let starts = std::iter::once(0).chain(x.boundaries(self));
        let cuts = starts
            .flat_map(|start| [start, start.saturating_add(reach)])
            .chain([unfilled]);
        let bands = stretches(
            rows,
            longest.saturating_sub(reach).max(1),
            cuts.filter(|&cut| cut < rows),
        );
        for band in bands.filter(|band| band.start >= unfilled) {
            let own = x.rows(self, band.start.saturating_sub(reach)..band.end)?;
            let source = match above.filter(|_| band.start < reach) {
                Some(above) => {
                    let earlier = above.rows(self, known + band.start - reach..known)?;
                    self.joined(&[earlier, own], Axis::Rows)?
                }
                None => own,
            };
            result.push(self.windows(
                member.reduction(),
                window,
                &source,
                member.divisor(window),
            )?)?;
        }
        Ok(())
    }

    /// A row for each window that lies within `source`.
    fn windows(
        &self,
        reduction: Reduction,
        window: usize,
        source: &Tile,
        divisor: Option<f64>,
    ) -> Result<Tile> {
        let (Shape { rows, cols }, chunk) = (source.shape, 1 << window.min(CHUNK).ilog2());
        let start = |phase: &str, chunks: usize, result: &Tile| -> Kernel {
            let mut kernel = self.kernel("rolling", THREADS);
            kernel
                .phase(&["TOTALS", "APPLY"], phase)
                .constant("HOW", reduction as usize)
                .constant("CHUNK", chunk);
            kernel
                .read("source", source)
                .size("source", source)
                .write("result", result)
                .parameter("chunks", chunks);
            kernel
        };
        let spanned = (window >= 2 * chunk).then(|| {
            let totals = self.tile(Shape::new(rows / chunk - 1, cols))?;
            start("TOTALS", totals.shape.rows, &totals)
                .run_threads(totals.shape.cells(), rows * cols)?;
            self.windows(reduction, window / chunk - 1, &totals, None)
        });
        let result = self.tile(Shape::new(rows + 1 - window, cols))?;
        let chunks = result.shape.rows.div_ceil(chunk);
        let mut kernel = start("APPLY", chunks, &result);
        kernel
            .constant("SPANS", spanned.is_some())
            .constant("DIVIDES", divisor.is_some());
        if let Some(spanned) = spanned.transpose()? {
            kernel.read("spanned", &spanned);
        }
        kernel
            .parameter("window", window)
            .parameter("windows", result.shape.rows)
            .number("divisor", divisor.unwrap_or(1.0));
        kernel.run_threads(chunks * cols, 3 * rows * cols)?;
        Ok(result)
    }
}
