//! Recorded work, and the one place where it is submitted and waited for.
//!
//! A small request is one submit. A large one is submitted in batches as it is recorded, so that
//! the card works while the host goes on recording.

use std::collections::VecDeque;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use wgpu::MapMode;

use super::clocks::Clocks;
use super::pipeline::{Pipeline, Pipelines};
use super::shader::Shader;
use super::staging::{Ring, Stamp, Stamps};
use super::stopwatch::Stopwatch;
use super::{Counters, GpuError, Result};

/// The most arithmetic in one submit: half a second on a card with weak float64, well inside
/// drivers' watchdogs.
pub const MAX_SUBMIT_COST: usize = 1 << 36;
/// Work that costs this much keeps a quick card busy for longer than a submit takes.
const EARLY_SUBMIT_COST: usize = 1 << 25;
/// So do this many kernels, however small.
const MAX_SUBMIT_DISPATCHES: usize = 32;
/// More would not keep the card busier, and would delay a cancellation.
const MAX_IN_FLIGHT: usize = 4;
/// A sleeping thread wakes tens of microseconds late, which only a wait as short as this notices.
const SPIN: Duration = Duration::from_millis(2);

type Fallible<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Runs calls to wgpu so that their failure is an error, which neither panics nor reaches a host's
/// own handler.
pub fn guarded<T>(device: &wgpu::Device, calls: impl FnOnce() -> T) -> Result<T> {
    use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
    let scopes = [Validation, Internal, OutOfMemory].map(|filter| device.push_error_scope(filter));
    // Waiting on a lost device panics.
    let outcome = catch_unwind(AssertUnwindSafe(calls));
    let errors: Vec<_> = scopes
        .into_iter()
        .rev()
        .filter_map(|scope| pollster::block_on(scope.pop()))
        .collect();
    match errors.first() {
        Some(wgpu::Error::OutOfMemory { .. }) => Err(GpuError::OutOfMemory),
        Some(error) => Err(GpuError::Lost(error.to_string())),
        None => outcome.map_err(|_| GpuError::Lost("its driver has stopped answering".to_owned())),
    }
}

/// One run of a shader.
#[derive(Debug)]
pub struct Dispatch {
    pub pipeline: wgpu::ComputePipeline,
    pub bind_group: wgpu::BindGroup,
    pub immediates: Vec<u8>,
    pub grid: [u32; 2],
}

#[derive(Debug)]
enum Command {
    Dispatch(Dispatch),
    Copy {
        from: wgpu::Buffer,
        bytes: Range<usize>,
        to: wgpu::Buffer,
        at: usize,
    },
    Resolve {
        queries: wgpu::QuerySet,
        count: u32,
        to: wgpu::Buffer,
    },
}

/// The work that is not submitted yet.
#[derive(Debug, Default)]
struct Batch {
    commands: Vec<Command>,
    dispatches: usize,
    cost: usize,
    /// The staging buffers that its uploads lie in, and how full the last one is.
    outbound: Vec<wgpu::Buffer>,
    staged_bytes: usize,
}

#[derive(Debug)]
struct Submission {
    /// Counts this queue's submits from 1.
    serial: u64,
    index: Option<wgpu::SubmissionIndex>,
    /// When it was submitted, or when the one before it was seen to end.
    since: Instant,
    outbound: Vec<wgpu::Buffer>,
    /// Tells how the mapping of each of its staging buffers went.
    mapped: mpsc::Receiver<Result<(), wgpu::BufferAsyncError>>,
}

/// Bytes on their way to the host.
#[derive(Debug)]
pub struct ReadBack {
    pub buffer: wgpu::Buffer,
    /// The bytes asked for. The stamp follows them.
    pub len: usize,
    stamp: Stamp,
    serial: u64,
}

#[derive(Debug)]
pub struct Queue {
    device: wgpu::Device,
    queue: wgpu::Queue,
    pipelines: Pipelines,
    outbound: Ring,
    inbound: Ring,
    stamps: Stamps,
    batch: Batch,
    in_flight: VecDeque<Submission>,
    /// The cost of what has been submitted since the card was last seen idle.
    backlog: usize,
    spin: Duration,
    pub clocks: Option<Clocks>,
    stopwatch: Option<Stopwatch>,
    lost: Option<String>,
    counters: Counters,
}

impl Queue {
    pub fn new(
        device: wgpu::Device,
        queue: wgpu::Queue,
        is_software: bool,
        staging_bytes: usize,
    ) -> Self {
        // A software adapter needs the core that would spin.
        let spin = if is_software { Duration::ZERO } else { SPIN };
        let (outbound, inbound, clocks) = (
            Ring::outbound(staging_bytes),
            Ring::inbound(staging_bytes),
            Clocks::of(&device.adapter_info()),
        );
        let (pipelines, batch, in_flight, backlog, stopwatch, lost, counters) = Default::default();
        Self {
            device,
            queue,
            pipelines,
            outbound,
            inbound,
            stamps: Stamps::default(),
            batch,
            in_flight,
            backlog,
            spin,
            clocks,
            stopwatch,
            lost,
            counters,
        }
    }

    pub fn counters(&self) -> Counters {
        Counters {
            compilations: self.pipelines.compilations,
            ..self.counters
        }
    }

    pub fn check(&self) -> Result<()> {
        self.lost
            .clone()
            .map_or(Ok(()), |cause| Err(GpuError::Lost(cause)))
    }

    /// Runs `calls`. If they fail, recorded work is missing and no value on the card can be trusted
    /// again.
    fn or_lose(&mut self, calls: impl FnOnce(&mut Self) -> Fallible) -> Result<()> {
        self.check()?;
        self.lost = match guarded(&self.device.clone(), || calls(self)) {
            Ok(outcome) => outcome.err().map(|cause| cause.to_string()),
            Err(GpuError::Lost(cause)) => Some(cause),
            Err(error) => Some(error.to_string()),
        };
        self.check()
            .inspect_err(|_| (self.batch, self.in_flight) = Default::default())
    }

    pub fn pipeline(&mut self, shader: Shader) -> Result<Pipeline> {
        self.check()?;
        self.pipelines.get_or_compile(&self.device, shader)
    }

    pub fn dispatch(&mut self, dispatch: Dispatch, cost: usize) -> Result<()> {
        if self.batch.cost.saturating_add(cost) > MAX_SUBMIT_COST {
            self.submit(None)?;
        }
        self.batch.commands.push(Command::Dispatch(dispatch));
        self.batch.dispatches += 1;
        self.batch.cost += cost;
        self.counters.dispatches += 1;
        // The longer the card has work for, the larger the next batch may grow.
        let is_due = self.batch.cost >= EARLY_SUBMIT_COST.max(self.backlog)
            || self.batch.dispatches >= MAX_SUBMIT_DISPATCHES;
        if is_due {
            self.submit(None)
        } else {
            self.check()
        }
    }

    /// Records that a few `bytes` go to position `at` of a buffer. They share a staging buffer with
    /// other uploads.
    pub fn write(&mut self, bytes: &[u8], to: &wgpu::Buffer, at: usize) -> Result<()> {
        if self.batch.outbound.is_empty()
            || self.batch.staged_bytes + bytes.len() > self.outbound.bytes
        {
            let staging = self.take_outbound()?;
            self.batch.outbound.push(staging);
            self.batch.staged_bytes = 0;
        }
        self.or_lose(|queue| {
            let (staging, start) = (
                &queue.batch.outbound[queue.batch.outbound.len() - 1],
                queue.batch.staged_bytes,
            );
            staging
                .get_mapped_range_mut(start as u64..(start + bytes.len()) as u64)?
                .copy_from_slice(bytes);
            Ok(())
        })?;
        self.copy_staged(bytes.len(), to, at);
        Ok(())
    }

    /// A mapped staging buffer for the caller alone, to fill and hand to [`Self::send`].
    pub fn take_outbound(&mut self) -> Result<wgpu::Buffer> {
        if !self.batch.outbound.is_empty() {
            self.submit(None)?;
        }
        while self.outbound.is_exhausted() && !self.in_flight.is_empty() {
            self.wait_for(self.in_flight[0].serial)?;
        }
        self.check()?;
        self.outbound.take(&self.device)
    }

    /// Records that the first `len` bytes of `staging` go to position `at` of a buffer.
    pub fn send(
        &mut self,
        staging: wgpu::Buffer,
        len: usize,
        to: &wgpu::Buffer,
        at: usize,
    ) -> Result<()> {
        self.check()?;
        self.batch.outbound.push(staging);
        self.batch.staged_bytes = 0;
        self.copy_staged(len, to, at);
        Ok(())
    }

    fn copy_staged(&mut self, len: usize, to: &wgpu::Buffer, at: usize) {
        let Batch {
            commands,
            outbound,
            staged_bytes,
            ..
        } = &mut self.batch;
        let (from, bytes) = (
            outbound[outbound.len() - 1].clone(),
            *staged_bytes..*staged_bytes + len,
        );
        *staged_bytes = bytes.end.next_multiple_of(wgpu::MAP_ALIGNMENT as usize);
        commands.push(Command::Copy {
            from,
            bytes,
            to: to.clone(),
            at,
        });
    }

    pub fn count_upload(&mut self, bytes: usize) {
        self.counters.bytes_uploaded += bytes as u64;
    }

    /// Submits the recorded work, and a copy of `pieces`, end to end. They must fit
    /// a staging buffer.
    pub fn request(&mut self, pieces: &[(&wgpu::Buffer, Range<usize>)]) -> Result<ReadBack> {
        self.check()?;
        let (stamp, stamps, stamp_bytes) = self.stamps.next(&self.device)?;
        let (buffer, mut len) = (self.inbound.take(&self.device)?, 0);
        for (from, bytes) in pieces.iter().chain([&(&stamps, stamp_bytes)]) {
            let (from, to) = ((*from).clone(), buffer.clone());
            self.batch.commands.push(Command::Copy {
                from,
                bytes: bytes.clone(),
                to,
                at: len,
            });
            len += bytes.len();
        }
        self.submit(Some(buffer.slice(..len as u64)))?;
        len -= size_of::<Stamp>();
        self.counters.read_backs += 1;
        self.counters.bytes_downloaded += len as u64;
        Ok(ReadBack {
            buffer,
            len,
            stamp,
            serial: self.counters.submits,
        })
    }

    /// Waits until the buffer of `read_back` is mapped, and checks that the card has filled it.
    pub fn await_read_back(&mut self, read_back: &ReadBack) -> Result<()> {
        self.wait_for(read_back.serial)?;
        let (stamp, mut is_filled) = (read_back.stamp.to_ne_bytes(), false);
        self.or_lose(|_| {
            let mapped = read_back
                .buffer
                .get_mapped_range(..(read_back.len + stamp.len()) as u64)?;
            is_filled = mapped.ends_with(&stamp);
            Ok(())
        })?;
        if !is_filled {
            self.lost = Some("the card did not run what was submitted".to_owned());
        }
        self.check()
    }

    pub fn recycle(&mut self, read_back: ReadBack) -> Result<()> {
        self.or_lose(|queue| {
            read_back.buffer.unmap();
            queue.inbound.put_back(read_back.buffer);
            Ok(())
        })
    }

    /// Submits the recorded work and waits for it.
    pub fn flush(&mut self) -> Result<()> {
        self.submit(None)?;
        self.wait_for(self.counters.submits)
    }

    /// Has `stopwatch` time the work from here on, and returns the one that has timed it so far.
    pub fn swap_stopwatch(&mut self, stopwatch: Option<Stopwatch>) -> Result<Option<Stopwatch>> {
        self.flush()?;
        Ok(std::mem::replace(&mut self.stopwatch, stopwatch))
    }

    /// Records that the first `count` timestamps go to a buffer, and returns the nanoseconds in a
    /// tick.
    pub fn resolve(&mut self, queries: wgpu::QuerySet, count: u32, to: &wgpu::Buffer) -> f32 {
        self.batch.commands.push(Command::Resolve {
            queries,
            count,
            to: to.clone(),
        });
        self.queue.get_timestamp_period()
    }

    /// Hands the recorded work to the card, and has `inbound` mapped once it is done.
    fn submit(&mut self, inbound: Option<wgpu::BufferSlice>) -> Result<()> {
        if self.batch.commands.is_empty() {
            return self.check();
        }
        self.clocks.iter().for_each(Clocks::note_work);
        if self.in_flight.len() >= MAX_IN_FLIGHT {
            self.wait_for(self.in_flight[0].serial)?;
        }
        self.or_lose(|queue| {
            let Batch {
                commands,
                cost,
                outbound,
                ..
            } = std::mem::take(&mut queue.batch);
            outbound.iter().for_each(wgpu::Buffer::unmap);
            let encoded = queue.encode(&commands);
            let (since, index) = (Instant::now(), queue.queue.submit([encoded]));
            queue.counters.submits += 1;
            queue.backlog = queue.backlog.saturating_add(cost);

            let (sender, mapped) = mpsc::channel();
            let to_write = outbound
                .iter()
                .map(|buffer| (buffer.slice(..), MapMode::Write));
            for (slice, mode) in to_write.chain(inbound.map(|slice| (slice, MapMode::Read))) {
                let sender = sender.clone();
                slice.map_async(mode, move |outcome| drop(sender.send(outcome)));
            }
            queue.in_flight.push_back(Submission {
                serial: queue.counters.submits,
                index,
                since,
                outbound,
                mapped,
            });
            Ok(())
        })
    }

    fn encode(&mut self, commands: &[Command]) -> wgpu::CommandBuffer {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        // Neighbouring dispatches share a compute pass, which ends when it is dropped.
        let mut pass = None;
        for command in commands {
            match command {
                Command::Copy {
                    from,
                    bytes,
                    to,
                    at,
                } => {
                    pass = None;
                    encoder.copy_buffer_to_buffer(
                        from,
                        bytes.start as u64,
                        to,
                        *at as u64,
                        bytes.len() as u64,
                    );
                }
                Command::Resolve { queries, count, to } => {
                    pass = None;
                    encoder.resolve_query_set(queries, 0..*count, to, 0);
                }
                Command::Dispatch(Dispatch {
                    pipeline,
                    bind_group,
                    immediates,
                    grid,
                }) => {
                    let pass = pass.get_or_insert_with(|| {
                        let timestamp_writes =
                            self.stopwatch.as_mut().and_then(Stopwatch::next_pass);
                        let descriptor = wgpu::ComputePassDescriptor {
                            label: None,
                            timestamp_writes,
                        };
                        encoder.begin_compute_pass(&descriptor).forget_lifetime()
                    });
                    pass.set_pipeline(pipeline);
                    pass.set_bind_group(0, bind_group, &[]);
                    if !immediates.is_empty() {
                        pass.set_immediates(0, immediates);
                    }
                    pass.dispatch_workgroups(grid[0], grid[1], 1);
                }
            }
        }
        drop(pass);
        encoder.finish()
    }

    /// Waits until the submits up to `serial` are done, and takes their staging buffers back.
    fn wait_for(&mut self, serial: u64) -> Result<()> {
        let awaited = self
            .in_flight
            .partition_point(|submission| submission.serial <= serial);
        if awaited == 0 {
            return self.check();
        }
        self.or_lose(|queue| {
            let (started, index) = (Instant::now(), &queue.in_flight[awaited - 1].index);
            loop {
                let timeout = (started.elapsed() < queue.spin).then_some(Duration::ZERO);
                match queue.device.poll(wgpu::PollType::Wait {
                    submission_index: index.clone(),
                    timeout,
                }) {
                    Err(wgpu::PollError::Timeout) => std::hint::spin_loop(),
                    outcome => break outcome.map(drop)?,
                }
            }
            queue.counters.waited += queue.in_flight[0].since.elapsed();
            for Submission {
                outbound, mapped, ..
            } in queue.in_flight.drain(..awaited)
            {
                mapped.iter().collect::<Result<(), _>>()?;
                outbound
                    .into_iter()
                    .for_each(|buffer| queue.outbound.put_back(buffer));
            }
            match queue.in_flight.front_mut() {
                Some(next) => next.since = Instant::now(),
                None => queue.backlog = 0,
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_back_that_the_card_did_not_fill_is_never_returned() {
        let instance = wgpu::Instance::default();
        let Ok(adapter) = pollster::block_on(instance.request_adapter(&Default::default())) else {
            return assert!(std::env::var_os("CI").is_none(), "there is no adapter");
        };
        let (device, queue) =
            pollster::block_on(adapter.request_device(&Default::default())).unwrap();
        let mut queue = Queue::new(device, queue, true, 1 << 20);
        let earlier = queue.request(&[]).unwrap();
        queue.await_read_back(&earlier).unwrap();
        // A submit that silently does nothing leaves the buffer as the earlier read-back had it.
        let (stamp, ..) = queue.stamps.next(&queue.device).unwrap();
        let outcome = queue.await_read_back(&ReadBack { stamp, ..earlier });
        assert!(matches!(outcome, Err(GpuError::Lost(_))), "{outcome:?}");
    }
}
