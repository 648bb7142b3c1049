//! Times work by the card's own clock, with a timestamp at each end of every compute pass.

use std::time::Duration;

use wgpu::BufferUsages;

use super::queue::guarded;
use super::{Gpu, Result};

const TIMESTAMPS: u32 = wgpu::QUERY_SET_MAX_QUERIES;

#[derive(Debug)]
pub struct Stopwatch {
    queries: wgpu::QuerySet,
    /// The timestamps asked for so far, which may be more than there is room for.
    used: u32,
}

impl Stopwatch {
    fn new(device: &wgpu::Device) -> Result<Self> {
        let descriptor = wgpu::QuerySetDescriptor {
            label: None,
            ty: wgpu::QueryType::Timestamp,
            count: TIMESTAMPS,
        };
        Ok(Self {
            queries: guarded(device, || device.create_query_set(&descriptor))?,
            used: 0,
        })
    }

    pub fn next_pass(&mut self) -> Option<wgpu::ComputePassTimestampWrites<'_>> {
        self.used = self.used.saturating_add(2);
        (self.used <= TIMESTAMPS).then(|| wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: Some(self.used - 2),
            end_of_pass_write_index: Some(self.used - 1),
        })
    }
}

/// The ticks that lie in some pass, from each one's first and last timestamp. Passes may overlap.
fn busy_ticks(timestamps: &[u64]) -> u64 {
    let add = |(total, reached): (u64, u64), pass: &[u64]| {
        (
            total + pass[1].saturating_sub(pass[0].max(reached)),
            reached.max(pass[1]),
        )
    };
    timestamps.chunks_exact(2).fold((0, 0), add).0
}

impl Gpu {
    /// Runs `work`, and gives the time that the card spent in the kernels that were recorded
    /// meanwhile. There is no time if the device has no timestamps, or the work has thousands of
    /// submits.
    pub fn time_kernels<T>(&self, work: impl FnOnce() -> T) -> Result<(T, Option<Duration>)> {
        let Some(device) = self
            .device()
            .filter(|device| device.features().contains(wgpu::Features::TIMESTAMP_QUERY))
        else {
            return Ok((work(), None));
        };
        let stopwatch = Stopwatch::new(&device)?;
        self.with_queue(|queue| queue.swap_stopwatch(Some(stopwatch)))?;
        let outcome = work();
        let stopwatch = self.with_queue(|queue| queue.swap_stopwatch(None))?;
        let Some(Stopwatch {
            queries,
            used: used @ 1..=TIMESTAMPS,
        }) = stopwatch
        else {
            return Ok((outcome, None));
        };

        let (bytes, usage) = (
            used as usize * size_of::<u64>(),
            BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC,
        );
        let descriptor = wgpu::BufferDescriptor {
            label: None,
            size: bytes as u64,
            usage,
            mapped_at_creation: false,
        };
        let resolved = guarded(&device, || device.create_buffer(&descriptor))?;
        let nanoseconds_a_tick =
            self.with_queue(|queue| Ok(queue.resolve(queries, used, &resolved)))?;
        let mut ticks = 0;
        let read_back =
            self.with_queue(|queue| queue.request(&[(&resolved, 0..bytes)]).map(Some))?;
        self.receive(read_back, |bytes| {
            ticks = busy_ticks(bytemuck::cast_slice(bytes))
        })?;
        Ok((
            outcome,
            Some(Duration::from_nanos(
                (ticks as f64 * f64::from(nanoseconds_a_tick)) as u64,
            )),
        ))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn gaps_between_passes_do_not_count_and_overlaps_count_once() {
        assert_eq!(super::busy_ticks(&[10, 20, 50, 60, 55, 70, 56, 58]), 30);
    }
}
