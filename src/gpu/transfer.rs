//! Moves cells between host memory and the card, converting them where the card works in float32.
//!
//! One thread cannot fill the bus, so several share each staging buffer. They work outside the
//! queue's lock, while the card copies the buffer before.

use std::ops::Range;

use rayon::prelude::*;
use wgpu::WriteOnly;

use super::data::{Matrix, stretches};
use super::memory::Tile;
use super::queue::{ReadBack, guarded};
use super::staging::staging_bytes;
use super::{Gpu, GpuError, Precision, Result};
use crate::matrix::{Dense, Pool, Shape, View};
use crate::ops::ComputeError;

/// What one thread moves at a time. A transfer of no more than this wakes no other thread.
const TASK_BYTES: usize = 256 << 10;

/// Host memory to fill, from a position in a tile's buffer.
struct Piece<'a> {
    tile: Tile,
    at: usize,
    cells: &'a mut [f64],
}

impl Precision {
    /// Writes the cells of `view` from the one numbered `first`, row by row, until `out` is full.
    fn encode(self, view: View, mut first: usize, mut out: WriteOnly<[u8]>) {
        let cols = view.shape().cols;
        while !out.is_empty() {
            let rest = view.as_slice().map_or_else(
                || &view.row(first / cols)[first % cols..],
                |all| &all[first..],
            );
            let cells = &rest[..rest.len().min(out.len() / self.bytes())];
            let mut place = out
                .split_off(..cells.len() * self.bytes())
                .expect("the cells fit");
            match self {
                Self::F64 => place.copy_from_slice(bytemuck::cast_slice(cells)),
                Self::F32 => place
                    .into_chunks()
                    .0
                    .write_iter(cells.iter().map(|&cell| (cell as f32).to_ne_bytes())),
            }
            first += cells.len();
        }
    }

    fn decode(self, bytes: &[u8], cells: &mut [f64]) {
        match self {
            Self::F64 => bytemuck::cast_slice_mut(cells).copy_from_slice(bytes),
            Self::F32 => {
                let narrow: &[f32] = bytemuck::cast_slice(bytes);
                cells
                    .iter_mut()
                    .zip(narrow)
                    .for_each(|(cell, &value)| *cell = value.into());
            }
        }
    }
}

impl Gpu {
    /// A copy of `dense` on the card.
    pub fn upload(&self, dense: &Dense) -> Result<Matrix> {
        let panels = stretches(dense.shape().rows, self.panel_rows(dense.shape().cols), []);
        Ok(Matrix::new(
            panels
                .map(|rows| self.upload_tile(dense.view().slice_rows(rows)))
                .collect::<Result<_>>()?,
        ))
    }

    /// The start of a host's own `buffer` as a matrix, stored row by row in this device's
    /// precision.
    pub fn adopt(&self, buffer: wgpu::Buffer, shape: Shape) -> Result<Matrix> {
        if !buffer
            .usage()
            .contains(wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC)
        {
            return Err(GpuError::Unfit(
                "the buffer needs the usages STORAGE and COPY_SRC",
            ));
        }
        if !Self::holds(shape) || self.bytes(shape) as u64 > buffer.size() {
            return Err(GpuError::Unfit(
                "the shape is empty, too wide or larger than the buffer",
            ));
        }
        let whole = Tile::adopted(buffer, shape);
        Ok(Matrix::new(
            stretches(shape.rows, self.panel_rows(shape.cols), [])
                .map(|rows| whole.rows(rows))
                .collect(),
        ))
    }

    pub(super) fn upload_tile(&self, view: View) -> Result<Tile> {
        let (tile, precision) = (self.tile(view.shape())?, self.settings.precision);
        self.fill(&tile, self.bytes(view.shape()), |at, out| {
            precision.encode(view, at / precision.bytes(), out)
        })?;
        Ok(tile)
    }

    /// `indexes` in a buffer of their own.
    pub(super) fn upload_indexes(&self, indexes: &[u32]) -> Result<Tile> {
        let (tile, bytes) = (
            self.tile_of_bytes(size_of_val(indexes))?,
            bytemuck::cast_slice(indexes),
        );
        self.fill(&tile, bytes.len(), |at, mut out| {
            out.copy_from_slice(&bytes[at..at + out.len()])
        })?;
        Ok(tile)
    }

    /// A kernel's parameters in a buffer of their own.
    pub(super) fn upload_parameters(&self, bytes: &[u8]) -> Result<Tile> {
        let tile = self.tile_of_bytes(bytes.len())?;
        tile.buffer().map_or(Ok(()), |buffer| {
            self.with_queue(|queue| queue.write(bytes, buffer, 0))
        })?;
        Ok(tile)
    }

    /// Records the upload of `len` bytes to a new `tile`. `write` is given each piece with its
    /// position.
    fn fill(
        &self,
        tile: &Tile,
        len: usize,
        write: impl Fn(usize, WriteOnly<[u8]>) + Sync,
    ) -> Result<()> {
        let Some((buffer, device)) = tile.buffer().zip(self.device()) else {
            return Ok(());
        };
        if len <= TASK_BYTES {
            let mut bytes = vec![0; len];
            write(0, WriteOnly::from_mut(&mut bytes[..]));
            self.with_queue(|queue| queue.write(&bytes, buffer, 0))?;
        } else {
            for span in stretches(len, staging_bytes(&self.settings.pool), []) {
                let Some(staging) = self.with_queue(|queue| queue.take_outbound().map(Some))?
                else {
                    break;
                };
                let mut mapped = guarded(&device, || {
                    staging.get_mapped_range_mut(..span.len() as u64)
                })?
                .map_err(lost)?;
                let mut rest = mapped.slice(..);
                let task = |piece: Range<usize>| {
                    Some((span.start + piece.start, rest.split_off(..piece.len())?))
                };
                let tasks = stretches(span.len(), TASK_BYTES, [])
                    .map_while(task)
                    .collect();
                self.share_out(tasks, |(at, out)| write(at, out));
                drop(mapped);
                self.with_queue(|queue| queue.send(staging, span.len(), buffer, span.start))?;
            }
        }
        self.with_queue(|queue| {
            queue.count_upload(len);
            Ok(())
        })
    }

    fn share_out<T: Send>(&self, tasks: Vec<T>, work: impl Fn(T) + Send + Sync) {
        self.settings
            .threads
            .install(|| tasks.into_par_iter().for_each(work));
    }

    /// Submits the recorded work and brings `matrices` back, in as few read-backs as their size
    /// allows.
    pub fn download(&self, matrices: &[Matrix], pool: &Pool) -> Result<Vec<Dense>> {
        let take = |matrix: &Matrix| {
            pool.take(matrix.shape().cells())
                .map_err(ComputeError::from)
        };
        let mut buffers = matrices.iter().map(take).collect::<Result<Vec<_>, _>>()?;
        let mut panels = Vec::new();
        for (matrix, buffer) in matrices.iter().zip(&mut buffers) {
            let mut rest = &mut buffer[..];
            for panel in matrix.panels() {
                panels.push((
                    panel,
                    rest.split_off_mut(..panel.shape.cells())
                        .expect("the panels fill the matrix"),
                ));
            }
        }
        self.download_tiles(panels)?;
        Ok(matrices
            .iter()
            .zip(buffers)
            .map(|(matrix, cells)| Dense::new(matrix.shape(), cells))
            .collect())
    }

    /// Fills each slice with the cells of its tile, row by row.
    pub(super) fn download_tiles(&self, tiles: Vec<(&Tile, &mut [f64])>) -> Result<()> {
        let capacity = staging_bytes(&self.settings.pool) / self.settings.precision.bytes();
        let (mut batch, mut filled, mut under_way) = (Vec::new(), 0, None);
        // Each batch is asked for before the one ahead of it is unloaded.
        let mut advance = |batch: Vec<_>| {
            let next = (self.request(&batch)?, batch);
            under_way
                .replace(next)
                .map_or(Ok(()), |(read_back, batch)| self.unload(read_back, batch))
        };
        for (tile, cells) in tiles {
            let tile = if tile.is_packed() {
                tile.clone()
            } else {
                self.packed(tile)?
            };
            for (index, cells) in cells.chunks_mut(capacity).enumerate() {
                if filled + cells.len() > capacity {
                    advance(std::mem::take(&mut batch))?;
                    filled = 0;
                }
                filled += cells.len();
                batch.push(Piece {
                    tile: tile.clone(),
                    at: tile.offset + index * capacity,
                    cells,
                });
            }
        }
        if !batch.is_empty() {
            advance(batch)?;
        }
        under_way.map_or_else(
            || self.wait(),
            |(read_back, batch)| self.unload(read_back, batch),
        )
    }

    fn request(&self, batch: &[Piece]) -> Result<Option<ReadBack>> {
        let size = self.settings.precision.bytes();
        let bytes = |piece: &Piece| piece.at * size..(piece.at + piece.cells.len()) * size;
        let sources: Vec<_> = batch
            .iter()
            .filter_map(|piece| Some((piece.tile.buffer()?, bytes(piece))))
            .collect();
        self.with_queue(|queue| queue.request(&sources).map(Some))
    }

    fn unload(&self, read_back: Option<ReadBack>, batch: Vec<Piece>) -> Result<()> {
        let precision = self.settings.precision;
        self.receive(read_back, |mut bytes| {
            let is_small = bytes.len() <= TASK_BYTES;
            let pieces = batch
                .into_iter()
                .flat_map(|piece| piece.cells.chunks_mut(TASK_BYTES / precision.bytes()));
            let tasks = pieces.map_while(|cells| {
                Some((bytes.split_off(..cells.len() * precision.bytes())?, cells))
            });
            let decode = |(bytes, cells)| precision.decode(bytes, cells);
            if is_small {
                tasks.for_each(decode)
            } else {
                self.share_out(tasks.collect(), decode)
            }
        })
    }

    /// Waits for `read_back`, which is missing on paper, and hands its bytes to `read`.
    pub(super) fn receive(
        &self,
        read_back: Option<ReadBack>,
        read: impl FnOnce(&[u8]),
    ) -> Result<()> {
        let Some((read_back, device)) = read_back.zip(self.device()) else {
            return Ok(());
        };
        self.with_queue(|queue| queue.await_read_back(&read_back))?;
        read(
            &guarded(&device, || {
                read_back.buffer.get_mapped_range(..read_back.len as u64)
            })?
            .map_err(lost)?,
        );
        self.with_queue(|queue| queue.recycle(read_back))
    }
}

/// A staging buffer is unmapped behind our back only when its device is destroyed.
fn lost(cause: wgpu::MapRangeError) -> GpuError {
    GpuError::Lost(cause.to_string())
}
