//! Matrices as lists of row panels, and operands and results that may stream from and to host
//! memory instead.

use std::ops::Range;
use std::sync::Arc;

use super::memory::Tile;
use super::{Gpu, Result};
use crate::matrix::{Axis, Buffer, Dense, Pool, Rect, Shape};
use crate::ops::{Cancel, ComputeError};

/// Cuts `0..len` at each of `boundaries`, and then into stretches of at most `longest`.
pub fn stretches(
    len: usize,
    longest: usize,
    boundaries: impl IntoIterator<Item = usize>,
) -> impl Iterator<Item = Range<usize>> {
    let mut ends: Vec<usize> = boundaries.into_iter().chain([len]).collect();
    ends.sort_unstable();
    let spans = ends
        .into_iter()
        .scan(0, |start, end| Some(std::mem::replace(start, end)..end));
    spans.flat_map(move |span| {
        span.clone()
            .step_by(longest)
            .map(move |at| at..span.end.min(at.saturating_add(longest)))
    })
}

/// A matrix on the card. It is never empty. Clones share storage.
#[derive(Clone, Debug)]
pub struct Matrix {
    panels: Arc<[Tile]>,
    /// The row after each panel's last.
    ends: Arc<[usize]>,
}

impl Matrix {
    pub(super) fn new(panels: Vec<Tile>) -> Self {
        let ends = panels.iter().scan(0, |end, panel| {
            *end += panel.shape.rows;
            Some(*end)
        });
        Self {
            ends: ends.collect(),
            panels: panels.into(),
        }
    }

    pub fn shape(&self) -> Shape {
        Shape::new(self.ends[self.ends.len() - 1], self.panels[0].shape.cols)
    }

    pub(super) fn panels(&self) -> &[Tile] {
        &self.panels
    }

    /// The part of each panel that lies in `rect`.
    pub(super) fn views(&self, rect: Rect) -> Vec<Tile> {
        let first = self.ends.partition_point(|&end| end <= rect.rows.start);
        let view = |(panel, &end): (&Tile, &usize)| {
            let place = Rect::new(end - panel.shape.rows..end, 0..panel.shape.cols);
            Some(panel.slice(place.intersect(rect)?.relative_to(place)))
        };
        self.panels[first..]
            .iter()
            .zip(&self.ends[first..])
            .map_while(view)
            .collect()
    }
}

/// An operand or a result.
#[derive(Clone, Debug)]
pub enum Data {
    /// In host memory. It passes through the card a panel at a time.
    Host(Dense),
    Card(Matrix),
}

impl From<Tile> for Data {
    fn from(tile: Tile) -> Self {
        Self::Card(Matrix::new(vec![tile]))
    }
}

impl Data {
    pub fn shape(&self) -> Shape {
        match self {
            Self::Host(dense) => dense.shape(),
            Self::Card(matrix) => matrix.shape(),
        }
    }

    /// The rows at which its panels end.
    pub(super) fn boundaries(&self, gpu: &Gpu) -> Vec<usize> {
        let Shape { rows, cols } = self.shape();
        match self {
            Self::Host(_) => stretches(rows, gpu.panel_rows(cols), [])
                .map(|rows| rows.end)
                .collect(),
            Self::Card(matrix) => matrix.ends.to_vec(),
        }
    }

    /// The cells in `rect` as one tile: a view where they lie in one panel, and otherwise a copy.
    pub(super) fn block(&self, gpu: &Gpu, rect: Rect) -> Result<Tile> {
        match self {
            Self::Host(dense) => gpu.upload_tile(dense.view().slice(rect)),
            Self::Card(matrix) => gpu.joined(&matrix.views(rect), Axis::Rows),
        }
    }

    pub(super) fn rows(&self, gpu: &Gpu, rows: Range<usize>) -> Result<Tile> {
        self.block(gpu, Rect::new(rows, 0..self.shape().cols))
    }

    pub(super) fn whole(&self, gpu: &Gpu) -> Result<Tile> {
        self.block(gpu, self.shape().rect())
    }
}

/// Where an operation's results go.
#[derive(Clone, Copy, Debug)]
pub struct Destination<'a> {
    /// Host memory for results that the card has no room for. Without it they stay on the card.
    pub host: Option<&'a Pool>,
    /// Checked between panels.
    pub cancel: &'a Cancel,
}

/// Gathers a result from the top down.
pub struct Collector<'a> {
    gpu: &'a Gpu,
    shape: Shape,
    pub cancel: &'a Cancel,
    panels: Vec<Tile>,
    /// Host memory, and how much of it is filled.
    host: Option<(Buffer, usize)>,
}

impl<'a> Collector<'a> {
    pub fn new(gpu: &'a Gpu, shape: Shape, to: Destination<'a>) -> Result<Self> {
        let host = to
            .host
            .map(|pool| pool.take(shape.cells()))
            .transpose()
            .map_err(ComputeError::from)?;
        Ok(Self {
            gpu,
            shape,
            cancel: to.cancel,
            panels: Vec::new(),
            host: host.map(|cells| (cells, 0)),
        })
    }

    pub fn push(&mut self, panel: Tile) -> Result<()> {
        self.cancel.check()?;
        match &mut self.host {
            Some((cells, filled)) => {
                self.gpu
                    .download_tiles(vec![(&panel, &mut cells[*filled..][..panel.shape.cells()])])?;
                *filled += panel.shape.cells();
            }
            None => self.panels.push(panel),
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Data> {
        if let Some((cells, _)) = self.host {
            return Ok(Data::Host(Dense::new(self.shape, cells)));
        }
        // Operands that are cut in different places leave slivers, and a loop would leave ever more
        // of them.
        const SPARE_PANELS: usize = 16;
        let (rows, longest) = (self.shape.rows, self.gpu.panel_rows(self.shape.cols));
        let is_tidy = self.panels.len() <= 2 * rows.div_ceil(longest) + SPARE_PANELS;
        let matrix = Data::Card(Matrix::new(self.panels));
        if is_tidy {
            return Ok(matrix);
        }
        let panels = stretches(rows, longest, []).map(|rows| matrix.rows(self.gpu, rows));
        Ok(Data::Card(Matrix::new(panels.collect::<Result<_>>()?)))
    }
}
