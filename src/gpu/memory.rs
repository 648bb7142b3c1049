//! The card's memory: pooled buffers, and the tiles that kernels see of them.
//!
//! A buffer returns to the pool while recorded kernels may still use it. That is safe, because
//! whatever is recorded for its next user runs after them. It is not cleared: every kernel writes
//! each cell of its result.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::queue::guarded;
use super::{ALIGNMENT, Counters, Gpu, GpuError, Result};
use crate::matrix::{Pool, Rect, Reservation, Shape};

/// Idle buffers may take this much even where little has been in use.
const IDLE_ALLOWANCE: usize = 64 << 20;
const SOFTWARE_DRIVER_BYTES: usize = 128 << 20;

pub fn shares_host_memory(adapter: &wgpu::AdapterInfo) -> bool {
    use wgpu::DeviceType::{Cpu, IntegratedGpu};
    matches!(adapter.device_type, Cpu | IntegratedGpu)
}

/// Under a memory limit a panel takes at most this share, which leaves room for a kernel's working
/// set.
const PANELS_IN_MEMORY: usize = 16;
const MAX_BIND_GROUPS: usize = 4096;

/// A bind group's layout, and the bytes of each buffer that it binds.
type Bindings = (wgpu::BindGroupLayout, Vec<(wgpu::Buffer, Range<usize>)>);

#[derive(Debug)]
pub struct Stock {
    pub device: Option<wgpu::Device>,
    /// For all its buffers, where the adapter's memory is the host's.
    in_host_memory: Option<Reservation>,
    /// The limit that was asked for.
    allowed: usize,
    /// The same, or less once the card has refused a buffer.
    limit: usize,
    in_use: usize,
    most_in_use: usize,
    idle: Vec<wgpu::Buffer>,
    idle_bytes: usize,
    peak: usize,
    allocations: u64,
    /// They keep their buffers alive, so they are dropped whenever a buffer is.
    bind_groups: FxHashMap<Bindings, wgpu::BindGroup>,
}

impl Stock {
    pub fn new(device: Option<wgpu::Device>, limit: Option<usize>, pool: &Pool) -> Self {
        let adapter = device.as_ref().map(wgpu::Device::adapter_info);
        let shares_memory = adapter.as_ref().is_some_and(shares_host_memory);
        // A software driver keeps a compiler and its shaders in this process.
        let is_software =
            adapter.is_some_and(|adapter| adapter.device_type == wgpu::DeviceType::Cpu);
        let driver = usize::from(is_software) * SOFTWARE_DRIVER_BYTES.min(pool.limit() / 2);
        let in_host_memory = pool
            .reserve(driver)
            .or_else(|_| pool.reserve(0))
            .ok()
            .filter(|_| shares_memory);
        // The other half is for the data, which the host holds too.
        let limit = limit.unwrap_or(usize::MAX).min(if shares_memory {
            pool.limit() / 2
        } else {
            usize::MAX
        });
        let (in_use, most_in_use, idle, idle_bytes, peak, allocations, bind_groups) =
            Default::default();
        Self {
            device,
            in_host_memory,
            allowed: limit,
            limit,
            in_use,
            most_in_use,
            idle,
            idle_bytes,
            peak,
            allocations,
            bind_groups,
        }
    }

    pub fn count(&self, counters: Counters) -> Counters {
        let (bytes_in_use, peak_bytes) = (self.in_use as u64, self.peak as u64);
        Counters {
            allocations: self.allocations,
            bytes_in_use,
            peak_bytes,
            ..counters
        }
    }

    fn idle_of_size(&self, bytes: usize) -> Option<usize> {
        self.idle
            .iter()
            .rposition(|buffer| buffer.size() == bytes as u64)
    }

    /// The idle bytes that may stay beside a new buffer of `bytes`, if there is room for that
    /// buffer at all.
    fn idle_allowance(&self, bytes: usize) -> Option<usize> {
        Some(
            self.limit
                .checked_sub(self.in_use + bytes)?
                .min(IDLE_ALLOWANCE.max(2 * self.most_in_use)),
        )
    }

    fn must_shed_for(&self, bytes: usize) -> bool {
        self.idle_of_size(bytes).is_none()
            && self
                .idle_allowance(bytes)
                .is_some_and(|kept| self.idle_bytes > kept)
    }

    fn take(&mut self, bytes: usize) -> Result<Option<wgpu::Buffer>> {
        let buffer = match self.idle_of_size(bytes) {
            Some(index) => Some(self.wake(index)),
            None => self.create(bytes)?,
        };
        self.in_use += bytes;
        self.most_in_use = self.most_in_use.max(self.in_use);
        self.peak = self.peak.max(self.in_use + self.idle_bytes);
        Ok(buffer)
    }

    fn wake(&mut self, index: usize) -> wgpu::Buffer {
        self.idle_bytes -= self.idle[index].size() as usize;
        self.idle.remove(index)
    }

    fn create(&mut self, bytes: usize) -> Result<Option<wgpu::Buffer>> {
        self.shed(self.idle_allowance(bytes).ok_or(GpuError::OutOfMemory)?);
        if !self.reserve(bytes) {
            self.shed(0);
            self.reserve(bytes)
                .then_some(())
                .ok_or(GpuError::OutOfMemory)?;
        }
        let Some(device) = &self.device else {
            return Ok(None);
        };
        // The driver takes its buffers from the heap, where those that were shed stay resident.
        if self.in_host_memory.is_some() && bytes >= 1 << 20 {
            Pool::return_freed();
        }
        use wgpu::BufferUsages as Usages;
        let usage = Usages::STORAGE | Usages::UNIFORM | Usages::COPY_SRC | Usages::COPY_DST;
        let descriptor = wgpu::BufferDescriptor {
            label: None,
            size: bytes as u64,
            usage,
            mapped_at_creation: false,
        };
        self.allocations += 1;
        let created = guarded(device, || device.create_buffer(&descriptor));
        if created.is_err() {
            self.release(bytes);
        }
        if matches!(created, Err(GpuError::OutOfMemory)) {
            // wgpu does not tell a card's size, so this is how it is learnt.
            self.limit = self
                .limit
                .min((self.in_use + self.idle_bytes).max(IDLE_ALLOWANCE));
            self.shed(0);
        }
        created.map(Some)
    }

    fn reserve(&mut self, bytes: usize) -> bool {
        self.in_host_memory
            .as_mut()
            .is_none_or(|reservation| reservation.grow(bytes).is_ok())
    }

    fn release(&mut self, bytes: usize) {
        self.in_host_memory
            .iter_mut()
            .for_each(|reservation| reservation.shrink(bytes));
    }

    fn shed(&mut self, keep_bytes: usize) {
        while self.idle_bytes > keep_bytes {
            let bytes = self.wake(0).size() as usize;
            self.release(bytes);
            self.bind_groups.clear();
        }
    }
}

/// A buffer that goes back to its pool, if it has one, when dropped.
#[derive(Debug)]
struct Lease {
    /// Missing on paper.
    buffer: Option<wgpu::Buffer>,
    pool: Option<(Arc<Mutex<Stock>>, usize)>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some((stock, bytes)) = &self.pool else {
            return;
        };
        let mut stock = stock.lock();
        stock.in_use -= bytes;
        if let Some(buffer) = self.buffer.take() {
            stock.idle_bytes += bytes;
            stock.idle.push(buffer);
        }
    }
}

/// Cells in one buffer, few enough for one binding. Clones, slices and transposes share the buffer.
#[derive(Clone, Debug)]
pub struct Tile {
    lease: Arc<Lease>,
    pub shape: Shape,
    /// The position of the first cell in the buffer.
    pub offset: usize,
    /// The distances to the cell below and to the cell on the right.
    steps: [usize; 2],
}

impl Tile {
    /// The first cells of a buffer that belongs to the host, row by row.
    pub fn adopted(buffer: wgpu::Buffer, shape: Shape) -> Self {
        Self::packed(
            Lease {
                buffer: Some(buffer),
                pool: None,
            },
            shape,
        )
    }

    fn packed(lease: Lease, shape: Shape) -> Self {
        Self {
            lease: Arc::new(lease),
            shape,
            offset: 0,
            steps: [shape.cols, 1],
        }
    }

    pub fn buffer(&self) -> Option<&wgpu::Buffer> {
        self.lease.buffer.as_ref()
    }

    /// The distances to the cell below and to the cell on the right. A single row or column
    /// repeats.
    pub fn steps(&self) -> [usize; 2] {
        [
            self.steps[0] * usize::from(self.shape.rows > 1),
            self.steps[1] * usize::from(self.shape.cols > 1),
        ]
    }

    /// The positions in the buffer from the first cell to the last.
    pub fn extent(&self) -> Range<usize> {
        let last = (self.shape.rows - 1) * self.steps[0] + (self.shape.cols - 1) * self.steps[1];
        self.offset..self.offset + last + 1
    }

    /// Whether the cells of a row are neighbours.
    pub fn is_row_major(&self) -> bool {
        self.steps()[1] <= 1
    }

    /// Whether the cells lie row by row with no gaps.
    pub fn is_packed(&self) -> bool {
        self.is_row_major() && self.extent().len() == self.shape.cells()
    }

    pub fn slice(&self, rect: Rect) -> Self {
        assert!(
            self.shape.rect().covers(rect),
            "{rect} lies outside {}",
            self.shape
        );
        let offset =
            self.offset + rect.rows.start * self.steps[0] + rect.cols.start * self.steps[1];
        Self {
            shape: rect.shape(),
            offset,
            ..self.clone()
        }
    }

    pub fn rows(&self, rows: Range<usize>) -> Self {
        self.slice(Rect::new(rows, 0..self.shape.cols))
    }

    pub fn transposed(&self) -> Self {
        Self {
            shape: self.shape.transposed(),
            steps: [self.steps[1], self.steps[0]],
            ..self.clone()
        }
    }

    pub fn transposed_if(&self, transpose: bool) -> Self {
        if transpose {
            self.transposed()
        } else {
            self.clone()
        }
    }

    pub fn reshaped(&self, shape: Shape) -> Self {
        assert!(self.is_packed() && shape.cells() == self.shape.cells());
        Self {
            shape,
            steps: [shape.cols, 1],
            ..self.clone()
        }
    }
}

impl Gpu {
    /// A tile that may hold an earlier user's numbers, so write every cell.
    pub(super) fn tile(&self, shape: Shape) -> Result<Tile> {
        let bytes = self.bytes(shape);
        if bytes > self.limits.tile_bytes {
            return Err(GpuError::Unfit("a value is larger than one binding"));
        }
        // Eight sizes between two powers of two, so that values of similar sizes share buffers.
        let bytes = bytes.next_multiple_of(ALIGNMENT.max(bytes.next_power_of_two() / 16));
        // A buffer that recorded work still uses would stay allocated, past the limit.
        if self.stock.lock().must_shed_for(bytes) {
            self.wait()?;
        }
        let buffer = self.stock.lock().take(bytes)?;
        Ok(Tile::packed(
            Lease {
                buffer,
                pool: Some((self.stock.clone(), bytes)),
            },
            shape,
        ))
    }

    /// A tile for data that is not cells.
    pub(super) fn tile_of_bytes(&self, bytes: usize) -> Result<Tile> {
        self.tile(Shape::new(
            bytes.div_ceil(self.settings.precision.bytes()),
            1,
        ))
    }

    /// The bind group for these bytes of each tile's buffer. A loop is handed the same buffers
    /// again and again.
    pub(super) fn bind_group(
        &self,
        layout: &wgpu::BindGroupLayout,
        tiles: &[(Tile, Range<usize>)],
    ) -> Result<wgpu::BindGroup> {
        let buffers = tiles
            .iter()
            .filter_map(|(tile, bytes)| Some((tile.buffer()?.clone(), bytes.clone())));
        let bindings: Bindings = (layout.clone(), buffers.collect());
        let mut stock = self.stock.lock();
        if let Some(group) = stock.bind_groups.get(&bindings) {
            return Ok(group.clone());
        }
        let entries: Vec<_> = (bindings.1.iter().zip(0..))
            .map(|((buffer, bytes), binding)| {
                let (offset, size) = (
                    bytes.start as u64,
                    wgpu::BufferSize::new(bytes.len() as u64),
                );
                let resource = wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                    buffer,
                    offset,
                    size,
                });
                wgpu::BindGroupEntry { binding, resource }
            })
            .collect();
        let device = stock
            .device
            .as_ref()
            .ok_or(GpuError::Unfit("nothing is bound on paper"))?;
        let descriptor = wgpu::BindGroupDescriptor {
            label: None,
            layout,
            entries: &entries,
        };
        let group = guarded(device, || device.create_bind_group(&descriptor))?;
        // Nothing tells us when another owner wants its buffer gone.
        let is_ours = |tile: &Tile| {
            tile.lease
                .pool
                .as_ref()
                .is_some_and(|pool| Arc::ptr_eq(&pool.0, &self.stock))
        };
        if tiles.iter().all(|(tile, _)| is_ours(tile)) {
            if stock.bind_groups.len() == MAX_BIND_GROUPS {
                stock.bind_groups.clear();
            }
            stock.bind_groups.insert(bindings, group.clone());
        }
        Ok(group)
    }

    /// The rows of this width in a panel.
    pub(super) fn panel_rows(&self, cols: usize) -> usize {
        let bytes = self
            .limits
            .tile_bytes
            .min(self.memory_limit() / PANELS_IN_MEMORY);
        (bytes.min(self.settings.panel_bytes.unwrap_or(bytes)) / self.bytes(Shape::new(1, cols)))
            .max(1)
    }

    pub(super) fn memory_limit(&self) -> usize {
        self.stock.lock().limit
    }

    /// The bytes that may still be filled with values that stay. The other half of the memory is
    /// for working in.
    pub fn room(&self) -> usize {
        let stock = self.stock.lock();
        (stock.limit / 2).saturating_sub(stock.in_use)
    }

    /// The most that [`Self::room`] can be.
    pub fn capacity(&self) -> usize {
        self.memory_limit() / 2
    }

    /// Returns idle buffers to the driver. A learnt limit is forgotten, since another program may
    /// have been the cause.
    pub fn trim(&self) {
        let mut stock = self.stock.lock();
        stock.shed(0);
        (stock.most_in_use, stock.limit) = (stock.in_use, stock.allowed);
    }
}
