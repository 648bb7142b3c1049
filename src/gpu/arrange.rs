//! Operations that take their inputs whole, and those among them that only move cells.

use super::data::{Collector, Data, Destination, stretches};
use super::graph::{Graph, Want};
use super::kernel::THREADS;
use super::memory::Tile;
use super::product::Symmetry;
use super::shader::Code;
use super::{Gpu, GpuError, Result};
use crate::matrix::{Axis, Rect, Shape};
use crate::ops::{Op, Pass};

/// The side of the square that a workgroup transposes.
const SIDE: usize = 32;
/// A slice of less than this share of a matrix is copied, so that it does not keep the rest alive.
const MIN_VIEW: usize = 4;

impl Gpu {
    /// Computes one operation for which [`Self::has_kernel`] holds.
    pub fn run_whole(
        &self,
        op: &Op,
        inputs: &[Data],
        shape: Shape,
        to: Destination,
    ) -> Result<Data> {
        let alone = Pass::single(op, inputs.iter().map(Data::shape).collect(), shape);
        if let Some(pass) = alone.filter(|_| !matches!(op, Op::Slice(_))) {
            return Ok(self.run_pass(&pass, inputs, to)?.remove(0));
        }
        let mut result = Collector::new(self, shape, to)?;
        match (op, inputs) {
            (&Op::Slice(rect), [x]) => self.slice(x, rect, &mut result)?,
            (Op::Bind(Axis::Rows), _) => inputs
                .iter()
                .try_for_each(|x| self.slice(x, x.shape().rect(), &mut result))?,
            (Op::Transpose, [x]) => self.transpose(x, &mut result)?,
            (&Op::Scan(scan), [x, carry @ ..]) => {
                self.scan(scan, x, None, carry.first(), &mut result)?
            }
            (&Op::ScanBy(scan), [x, keys, carry @ ..]) => {
                self.scan(scan, x, Some(keys), carry.first(), &mut result)?
            }
            (&Op::Rolling(member, window), [x, above @ ..]) => {
                self.rolling(member, window, x, above.first(), &mut result)?
            }
            (
                &Op::MatMul {
                    transpose_left,
                    transpose_right,
                },
                [left, right],
            ) => {
                self.multiply(
                    (left, transpose_left),
                    (right, transpose_right),
                    Symmetry::None,
                    &mut result,
                )?;
            }
            (&Op::Gram(axis), [x]) => self.multiply(
                (x, axis == Axis::Rows),
                (x, axis == Axis::Cols),
                Symmetry::OneOperand,
                &mut result,
            )?,
            _ => return Err(GpuError::Unfit("the operation has no WGSL kernel")),
        }
        result.finish()
    }

    /// `t(a) %*% b`, which the caller knows to be symmetric.
    pub fn symmetric_crossprod(&self, a: &Data, b: &Data, to: Destination) -> Result<Data> {
        let mut result = Collector::new(self, Shape::new(a.shape().cols, b.shape().cols), to)?;
        self.multiply((a, true), (b, false), Symmetry::TwoOperands, &mut result)?;
        result.finish()
    }

    /// Computes a host's own operation, whose `wgsl` defines `cell(row, col)`.
    pub fn run_custom(
        &self,
        wgsl: &str,
        inputs: &[Data],
        shape: Shape,
        to: Destination,
    ) -> Result<Data> {
        let inputs = inputs
            .iter()
            .map(|input| input.whole(self))
            .collect::<Result<Vec<_>>>()?;
        let (cells, mut kernel) = (self.tile(shape)?, self.kernel("custom", THREADS));
        for (index, input) in inputs.iter().enumerate() {
            kernel
                .read(("input", index), input)
                .size(("input", index), input);
        }
        kernel
            .code(Code::Custom(wgsl.to_owned()))
            .write("result", &cells);
        kernel
            .parameter("rows", shape.rows)
            .parameter("cols", shape.cols)
            .run_threads(shape.cells(), shape.cells())?;
        let mut result = Collector::new(self, shape, to)?;
        result.push(cells)?;
        result.finish()
    }

    fn slice(&self, x: &Data, rect: Rect, result: &mut Collector) -> Result<()> {
        let copies =
            matches!(x, Data::Card(_)) && rect.shape().cells() * MIN_VIEW < x.shape().cells();
        let panels = stretches(x.shape().rows, usize::MAX, x.boundaries(self));
        for part in panels.filter_map(|rows| rect.intersect(rect.with_span(Axis::Rows, rows))) {
            let view = x.block(self, part)?;
            result.push(if copies { self.packed(&view)? } else { view })?;
        }
        Ok(())
    }

    fn transpose(&self, x: &Data, result: &mut Collector) -> Result<()> {
        let Shape { rows, cols } = x.shape();
        for band in stretches(cols, self.panel_rows(rows), []) {
            let panel = self.tile(Shape::new(band.len(), rows))?;
            for part in stretches(rows, usize::MAX, x.boundaries(self)) {
                let source = x.block(self, Rect::new(part.clone(), band.clone()))?;
                self.copy(
                    &source.transposed(),
                    &panel.slice(Rect::new(0..band.len(), part)),
                )?;
            }
            result.push(panel)?;
        }
        Ok(())
    }

    /// `parts` one after another along `axis`. A single part is not copied.
    pub(super) fn joined(&self, parts: &[Tile], axis: Axis) -> Result<Tile> {
        if let [only] = parts {
            return Ok(only.clone());
        }
        let whole = self.tile(
            parts[0]
                .shape
                .with_len(axis, parts.iter().map(|part| part.shape.len(axis)).sum()),
        )?;
        let mut at = 0;
        for part in parts {
            self.copy(part, &whole.slice(part.shape.rect().shifted(axis, at)))?;
            at += part.shape.len(axis);
        }
        Ok(whole)
    }

    /// A copy of `tile`, row by row with no gaps.
    pub(super) fn packed(&self, tile: &Tile) -> Result<Tile> {
        let copy = self.tile(tile.shape)?;
        self.copy(tile, &copy)?;
        Ok(copy)
    }

    fn copy(&self, from: &Tile, to: &Tile) -> Result<()> {
        let Shape { rows, cols } = from.shape;
        // The squares would be mostly empty on a thin matrix, whose strided loads the cache serves
        // well enough.
        if from.is_row_major() || rows.min(cols) < SIDE / 4 {
            let mut graph = Graph::new(self, rows);
            let cells = graph.cells(from.clone());
            return graph.evaluate(&[(cells, Want::Into(to.clone()))]).map(drop);
        }
        let mut kernel = self.kernel("transpose", THREADS);
        kernel
            .constant("SIDE", SIDE)
            .constant("BANDS", SIDE * SIDE / THREADS)
            .read("source", from)
            .write("result", to);
        kernel
            .parameter("rows", rows)
            .parameter("cols", cols)
            .parameter("squares_across", cols.div_ceil(SIDE));
        kernel.run(rows.div_ceil(SIDE) * cols.div_ceil(SIDE), rows * cols)
    }
}
