//! The buffers that the host can map, through which all bytes travel to and from the card.

use std::ops::Range;

use wgpu::BufferUsages;
use wgpu::util::{BufferInitDescriptor, DeviceExt};

use super::Result;
use super::queue::guarded;
use crate::matrix::Pool;

/// One buffer for the host to work on, one for the card, and one to spare.
const RING_LENGTH: usize = 3;

/// The size of each buffer. Filling the largest takes long enough to repay a submit and the waking
/// of threads. They lie in the host's memory, and together take under a twentieth of its limit.
pub fn staging_bytes(pool: &Pool) -> usize {
    1 << (pool.limit() / 128).clamp(1 << 20, 16 << 20).ilog2()
}

/// The number that ends a read-back. Metal reports a failed submit as a success, and the buffer
/// would then still hold an earlier read-back, perhaps another analyst's.
pub type Stamp = u32;

/// The stamps in turn, on the card, so that putting one in a read-back takes no upload.
#[derive(Debug, Default)]
pub struct Stamps {
    table: Option<wgpu::Buffer>,
    last: Stamp,
}

impl Stamps {
    const COUNT: Stamp = 1 << 14;

    /// The next stamp, with the buffer and the bytes that hold it. It is never 0, which a new
    /// buffer holds.
    pub fn next(&mut self, device: &wgpu::Device) -> Result<(Stamp, wgpu::Buffer, Range<usize>)> {
        let create = || {
            let contents = Vec::from_iter((0..=Self::COUNT).flat_map(Stamp::to_ne_bytes));
            device.create_buffer_init(&BufferInitDescriptor {
                label: None,
                contents: &contents,
                usage: BufferUsages::COPY_SRC,
            })
        };
        let table = self
            .table
            .take()
            .map_or_else(|| guarded(device, create), Ok)?;
        self.last = self.last % Self::COUNT + 1;
        let at = self.last as usize * size_of::<Stamp>();
        Ok((
            self.last,
            self.table.insert(table).clone(),
            at..at + size_of::<Stamp>(),
        ))
    }
}

/// The staging buffers for one direction. They are created when first needed.
#[derive(Debug)]
pub struct Ring {
    usage: BufferUsages,
    pub bytes: usize,
    idle: Vec<wgpu::Buffer>,
    lent: usize,
}

impl Ring {
    /// For uploads. An idle buffer is mapped.
    pub fn outbound(bytes: usize) -> Self {
        Self {
            bytes,
            usage: BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
            idle: Vec::new(),
            lent: 0,
        }
    }

    /// For downloads. An idle buffer is not mapped.
    pub fn inbound(bytes: usize) -> Self {
        Self {
            usage: BufferUsages::MAP_READ | BufferUsages::COPY_DST,
            ..Self::outbound(bytes)
        }
    }

    /// Whether a caller should rather wait for a buffer to come back than have another created.
    pub fn is_exhausted(&self) -> bool {
        self.idle.is_empty() && self.lent >= RING_LENGTH
    }

    pub fn take(&mut self, device: &wgpu::Device) -> Result<wgpu::Buffer> {
        let (size, usage) = ((self.bytes + size_of::<Stamp>()) as u64, self.usage);
        let mapped_at_creation = usage.contains(BufferUsages::MAP_WRITE);
        let descriptor = wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation,
        };
        let buffer = self
            .idle
            .pop()
            .map_or_else(|| guarded(device, || device.create_buffer(&descriptor)), Ok)?;
        self.lent += 1;
        Ok(buffer)
    }

    pub fn put_back(&mut self, buffer: wgpu::Buffer) {
        self.lent -= 1;
        if self.idle.len() < RING_LENGTH {
            self.idle.push(buffer);
        }
    }
}
