//! Moves cells between host memory and the card, converting them where the card works in float32.

use std::ops::Range;

use super::data::{Matrix, stretches};
use super::memory::Tile;
use super::queue::STAGING_BYTES;
use super::{Gpu, GpuError, Precision, Result};
use crate::matrix::{Dense, Pool, Shape, View};
use crate::ops::ComputeError;

impl Gpu {
    /// A copy of `dense` on the card.
    pub fn upload(&self, dense: &Dense) -> Result<Matrix> {
        let panels = stretches(dense.shape().rows, self.panel_rows(dense.shape().cols), []);
        Ok(Matrix::new(panels.map(|rows| self.upload_tile(dense.view().slice_rows(rows))).collect::<Result<_>>()?))
    }

    /// The start of a host's own `buffer` as a matrix, stored row by row in this device's precision.
    pub fn adopt(&self, buffer: wgpu::Buffer, shape: Shape) -> Result<Matrix> {
        if !buffer.usage().contains(wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC) {
            return Err(GpuError::Unfit("the buffer needs the usages STORAGE and COPY_SRC"));
        }
        if !Self::holds(shape) || self.bytes(shape) as u64 > buffer.size() {
            return Err(GpuError::Unfit("the shape is empty, too wide or larger than the buffer"));
        }
        let whole = Tile::adopted(buffer, shape);
        Ok(Matrix::new(stretches(shape.rows, self.panel_rows(shape.cols), []).map(|rows| whole.rows(rows)).collect()))
    }

    pub(super) fn upload_tile(&self, view: View) -> Result<Tile> {
        let (tile, shape) = (self.tile(view.shape())?, view.shape());
        let row_bytes = self.bytes(Shape::new(1, shape.cols));
        let mut gathered = Vec::new();
        for rows in stretches(shape.rows, (STAGING_BYTES / row_bytes).max(1), []) {
            let (at, piece) = (rows.start * row_bytes, view.slice_rows(rows));
            let cells = piece.as_slice().unwrap_or_else(|| {
                gathered.resize(piece.shape().cells(), 0.0);
                piece.copy_to(&mut gathered, shape.cols);
                &gathered
            });
            match self.settings.precision {
                Precision::F64 => self.write(cells, &tile, at)?,
                Precision::F32 => self.write(&cells.iter().map(|&cell| cell as f32).collect::<Vec<_>>(), &tile, at)?,
            }
        }
        Ok(tile)
    }

    /// `indexes` in a buffer of their own.
    pub(super) fn upload_indexes(&self, indexes: &[u32]) -> Result<Tile> {
        let cells = size_of_val(indexes).div_ceil(self.settings.precision.bytes());
        let tile = self.tile(Shape::new(cells, 1))?;
        self.write(indexes, &tile, 0)?;
        Ok(tile)
    }

    fn write<T: bytemuck::Pod>(&self, values: &[T], tile: &Tile, at: usize) -> Result<()> {
        let Some(buffer) = tile.buffer() else { return Ok(()) };
        self.with_queue(|queue| queue.upload(bytemuck::cast_slice(values), buffer, at))
    }

    /// Submits the recorded work and brings `matrices` back, in as few read-backs as their size allows.
    pub fn download(&self, matrices: &[Matrix], pool: &Pool) -> Result<Vec<Dense>> {
        let take = |matrix: &Matrix| pool.take(matrix.shape().cells()).map_err(ComputeError::from);
        let mut buffers = matrices.iter().map(take).collect::<Result<Vec<_>, _>>()?;
        let mut panels = Vec::new();
        for (matrix, buffer) in matrices.iter().zip(&mut buffers) {
            let mut rest = &mut buffer[..];
            for panel in matrix.panels() {
                panels.push((panel, rest.split_off_mut(..panel.shape.cells()).expect("the panels fill the matrix")));
            }
        }
        self.download_tiles(panels)?;
        Ok(matrices.iter().zip(buffers).map(|(matrix, cells)| Dense::new(matrix.shape(), cells)).collect())
    }

    /// Fills each slice with the cells of its tile, row by row.
    pub(super) fn download_tiles(&self, tiles: Vec<(&Tile, &mut [f64])>) -> Result<()> {
        let capacity = STAGING_BYTES / self.settings.precision.bytes();
        let (mut batch, mut filled) = (Vec::new(), 0);
        for (tile, cells) in tiles {
            let tile = if tile.is_packed() { tile.clone() } else { self.packed(tile)? };
            for (index, piece) in cells.chunks_mut(capacity).enumerate() {
                if filled + piece.len() > capacity {
                    self.read_back(std::mem::take(&mut batch))?;
                    filled = 0;
                }
                filled += piece.len();
                batch.push((tile.clone(), tile.offset + index * capacity, piece));
            }
        }
        if batch.is_empty() { self.wait() } else { self.read_back(batch) }
    }

    /// Fills each slice from a position in a tile's buffer.
    fn read_back(&self, mut batch: Vec<(Tile, usize, &mut [f64])>) -> Result<()> {
        let size = self.settings.precision.bytes();
        let sources: Vec<(Tile, Range<usize>)> =
            batch.iter().map(|(tile, at, cells)| (tile.clone(), at * size..(at + cells.len()) * size)).collect();
        let pieces: Vec<_> = sources.iter().filter_map(|(tile, bytes)| Some((tile.buffer()?, bytes.clone()))).collect();
        let receive = |mut bytes: &[u8]| {
            for (_, _, cells) in &mut batch {
                let piece = bytes.split_off(..cells.len() * size).expect("every piece has come back");
                match self.settings.precision {
                    Precision::F64 => bytemuck::cast_slice_mut(cells).copy_from_slice(piece),
                    Precision::F32 => {
                        let narrow: &[f32] = bytemuck::cast_slice(piece);
                        cells.iter_mut().zip(narrow).for_each(|(cell, &value)| *cell = value.into());
                    }
                }
            }
        };
        self.with_queue(|queue| queue.download(&pieces, receive))
    }
}
