//! The buffers that the host can map, through which all bytes travel to and from the card.

use wgpu::BufferUsages;

use super::Result;
use super::queue::guarded;

/// The size of each buffer. Filling it takes long enough to repay a submit and the waking of
/// threads.
pub const STAGING_BYTES: usize = 16 << 20;
/// One buffer for the host to work on, one for the card, and one to spare.
const RING_LENGTH: usize = 3;

/// The staging buffers for one direction. They are created when first needed.
#[derive(Debug)]
pub struct Ring {
    usage: BufferUsages,
    idle: Vec<wgpu::Buffer>,
    lent: usize,
}

impl Ring {
    /// For uploads. An idle buffer is mapped.
    pub fn outbound() -> Self {
        Self {
            usage: BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
            idle: Vec::new(),
            lent: 0,
        }
    }

    /// For downloads. An idle buffer is not mapped.
    pub fn inbound() -> Self {
        Self {
            usage: BufferUsages::MAP_READ | BufferUsages::COPY_DST,
            ..Self::outbound()
        }
    }

    /// Whether a caller should rather wait for a buffer to come back than have another created.
    pub fn is_exhausted(&self) -> bool {
        self.idle.is_empty() && self.lent >= RING_LENGTH
    }

    pub fn take(&mut self, device: &wgpu::Device) -> Result<wgpu::Buffer> {
        let (size, usage) = (STAGING_BYTES as u64, self.usage);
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
