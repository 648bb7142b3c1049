//! Recorded work, and the one place where it is compiled and submitted.
//!
//! Uploads, parameters and results pass through three buffers that live as long as the queue, so a request that
//! fits them is one submit and allocates nothing.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::time::Instant;

use rustc_hash::FxHashMap;
use wgpu::{BufferUsages, MapMode};

use super::kernel::{Launch, Shader};
use super::{ALIGNMENT, Counters, GpuError, Result};

/// The most bytes that one submit carries to the card, and back.
pub const STAGING_BYTES: usize = 16 << 20;
/// The parameters of a thousand kernels, which ride behind the uploads.
const PARAMETER_BYTES: usize = 256 << 10;
/// The arithmetic in one submit: half a second on a card with weak float64, well inside drivers' watchdogs.
pub const LONGEST_SUBMIT: usize = 1 << 36;
/// A program that keeps making new shaders must not fill the memory with them.
const MOST_PIPELINES: usize = 1024;

/// Runs calls to wgpu so that their failure is an error, which neither panics nor reaches a host's own handler.
pub fn guarded<T>(device: &wgpu::Device, calls: impl FnOnce() -> T) -> Result<T> {
    use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
    let scopes = [Validation, Internal, OutOfMemory].map(|filter| device.push_error_scope(filter));
    // Waiting on a lost device panics.
    let outcome = catch_unwind(AssertUnwindSafe(calls));
    let errors: Vec<_> = scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())).collect();
    match errors.first() {
        Some(wgpu::Error::OutOfMemory { .. }) => Err(GpuError::OutOfMemory),
        Some(error) => Err(GpuError::Lost(error.to_string())),
        None => outcome.map_err(|_| GpuError::Lost("its driver has stopped answering".to_owned())),
    }
}

#[derive(Clone, Debug)]
struct Pipeline {
    pipeline: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
}

#[derive(Debug)]
enum Command {
    Dispatch { pipeline: Pipeline, launch: Launch, parameters: Range<usize> },
    Copy { from: wgpu::Buffer, bytes: Range<usize>, to: wgpu::Buffer, at: usize },
}

#[derive(Debug)]
pub struct Queue {
    device: wgpu::Device,
    queue: wgpu::Queue,
    pipelines: FxHashMap<Shader, Pipeline>,
    /// Mapped between submits.
    outbound: wgpu::Buffer,
    inbound: wgpu::Buffer,
    uniforms: wgpu::Buffer,
    commands: Vec<Command>,
    parameters: Vec<u8>,
    staged_bytes: usize,
    cost: usize,
    lost: Option<String>,
    pub counters: Counters,
}

impl Queue {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Result<Self> {
        let create = |size: usize, usage: BufferUsages| {
            let mapped_at_creation = usage.contains(BufferUsages::MAP_WRITE);
            let descriptor = wgpu::BufferDescriptor { label: None, size: size as u64, usage, mapped_at_creation };
            guarded(&device, || device.create_buffer(&descriptor))
        };
        Ok(Self {
            outbound: create(STAGING_BYTES + PARAMETER_BYTES, BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC)?,
            inbound: create(STAGING_BYTES, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?,
            uniforms: create(PARAMETER_BYTES, BufferUsages::UNIFORM | BufferUsages::COPY_DST)?,
            device,
            queue,
            pipelines: FxHashMap::default(),
            commands: Vec::new(),
            parameters: Vec::new(),
            staged_bytes: 0,
            cost: 0,
            lost: None,
            counters: Counters::default(),
        })
    }

    pub fn check(&self) -> Result<()> {
        self.lost.clone().map_or(Ok(()), |cause| Err(GpuError::Lost(cause)))
    }

    /// Runs `calls`. If they fail, recorded work is missing and no value on the card can be trusted again.
    fn or_lose(&mut self, calls: impl FnOnce(&mut Self) -> Result<(), Box<dyn std::error::Error>>) -> Result<()> {
        self.check()?;
        self.lost = match guarded(&self.device.clone(), || calls(self)) {
            Ok(outcome) => outcome.err().map(|cause| cause.to_string()),
            Err(GpuError::Lost(cause)) => Some(cause),
            Err(error) => Some(error.to_string()),
        };
        self.check().inspect_err(|_| self.commands.clear())
    }

    pub fn dispatch(&mut self, shader: Shader, launch: Launch, cost: usize) -> Result<()> {
        self.check()?;
        let pipeline = self.pipeline(shader)?;
        let size = launch.parameters.len().next_multiple_of(ALIGNMENT);
        if self.parameters.len() + size > PARAMETER_BYTES || self.cost.saturating_add(cost) > LONGEST_SUBMIT {
            self.flush()?;
        }
        let parameters = self.parameters.len()..self.parameters.len() + size;
        self.parameters.extend(&launch.parameters);
        self.parameters.resize(parameters.end, 0);
        self.commands.push(Command::Dispatch { pipeline, launch, parameters });
        self.cost += cost;
        self.counters.dispatches += 1;
        Ok(())
    }

    /// Records that `bytes` go to position `at` of a buffer.
    pub fn upload(&mut self, bytes: &[u8], to: &wgpu::Buffer, at: usize) -> Result<()> {
        for (index, piece) in bytes.chunks(STAGING_BYTES).enumerate() {
            if self.staged_bytes + piece.len() > STAGING_BYTES {
                self.flush()?;
            }
            let staged = self.staged_bytes..self.staged_bytes + piece.len();
            self.or_lose(|queue| Ok(queue.stage(staged.start, piece)?))?;
            self.staged_bytes = staged.end.next_multiple_of(wgpu::MAP_ALIGNMENT as usize);
            let (from, at) = (self.outbound.clone(), at + index * STAGING_BYTES);
            self.commands.push(Command::Copy { from, bytes: staged, to: to.clone(), at });
        }
        self.counters.bytes_uploaded += bytes.len() as u64;
        Ok(())
    }

    fn stage(&self, at: usize, bytes: &[u8]) -> Result<(), wgpu::MapRangeError> {
        self.outbound.get_mapped_range_mut(at as u64..(at + bytes.len()) as u64)?.copy_from_slice(bytes);
        Ok(())
    }

    /// Submits the recorded work, and hands `receive` the `pieces`, end to end. They must fit [`STAGING_BYTES`].
    pub fn download(&mut self, pieces: &[(&wgpu::Buffer, Range<usize>)], receive: impl FnOnce(&[u8])) -> Result<()> {
        let mut total = 0;
        for (from, bytes) in pieces {
            let (from, to) = ((*from).clone(), self.inbound.clone());
            self.commands.push(Command::Copy { from, bytes: bytes.clone(), to, at: total });
            total += bytes.len();
        }
        self.counters.read_backs += 1;
        self.counters.bytes_downloaded += total as u64;
        self.or_lose(|queue| {
            queue.submit(total as u64)?;
            receive(&queue.inbound.get_mapped_range(..total as u64)?);
            queue.inbound.unmap();
            Ok(())
        })
    }

    /// Submits the recorded work and waits for it.
    pub fn flush(&mut self) -> Result<()> {
        if self.commands.is_empty() { self.check() } else { self.or_lose(|queue| queue.submit(0)) }
    }

    fn submit(&mut self, inbound_bytes: u64) -> Result<(), Box<dyn std::error::Error>> {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        if !self.parameters.is_empty() {
            self.stage(STAGING_BYTES, &self.parameters)?;
            let size = self.parameters.len() as u64;
            encoder.copy_buffer_to_buffer(&self.outbound, STAGING_BYTES as u64, &self.uniforms, 0, size);
        }
        self.outbound.unmap();
        self.encode(&mut encoder);
        let (recorded, submitted) = (encoder.finish(), Instant::now());
        let submission_index = self.queue.submit([recorded]);
        self.commands.clear();
        self.parameters.clear();
        (self.staged_bytes, self.cost) = (0, 0);
        self.counters.submits += 1;

        let (sender, mapped) = mpsc::channel();
        let report = |sender: mpsc::Sender<_>| move |outcome| drop(sender.send(outcome));
        if inbound_bytes > 0 {
            self.inbound.map_async(MapMode::Read, ..inbound_bytes, report(sender.clone()));
        }
        self.outbound.map_async(MapMode::Write, .., report(sender));
        self.device.poll(wgpu::PollType::Wait { submission_index, timeout: None })?;
        self.counters.waited += submitted.elapsed();
        Ok(mapped.iter().collect::<Result<(), _>>()?)
    }

    fn encode(&self, encoder: &mut wgpu::CommandEncoder) {
        // Neighbouring dispatches share a compute pass, which ends when it is dropped.
        let mut pass = None;
        for command in &self.commands {
            match command {
                Command::Copy { from, bytes, to, at } => {
                    pass = None;
                    encoder.copy_buffer_to_buffer(from, bytes.start as u64, to, *at as u64, bytes.len() as u64);
                }
                Command::Dispatch { pipeline, launch, parameters } => {
                    let storage = launch.buffers.iter().map(|(buffer, bytes)| (buffer, bytes));
                    let bindings = [(&self.uniforms, parameters)].into_iter().chain(storage).zip(0..);
                    let entry = |((buffer, bytes), binding): ((_, &Range<usize>), u32)| {
                        let (offset, size) = (bytes.start as u64, wgpu::BufferSize::new(bytes.len() as u64));
                        let resource = wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset, size });
                        wgpu::BindGroupEntry { binding, resource }
                    };
                    let (layout, entries) = (&pipeline.layout, &bindings.map(entry).collect::<Vec<_>>());
                    let group =
                        self.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries });
                    let pass =
                        pass.get_or_insert_with(|| encoder.begin_compute_pass(&Default::default()).forget_lifetime());
                    pass.set_pipeline(&pipeline.pipeline);
                    pass.set_bind_group(0, &group, &[]);
                    pass.dispatch_workgroups(launch.grid[0], launch.grid[1], 1);
                }
            }
        }
    }

    fn pipeline(&mut self, shader: Shader) -> Result<Pipeline> {
        if let Some(pipeline) = self.pipelines.get(&shader) {
            return Ok(pipeline.clone());
        }
        self.counters.compilations += 1;
        let pipeline = guarded(&self.device, || compile(&self.device, &shader)).map_err(|error| match error {
            GpuError::Lost(cause) => GpuError::Shader(cause),
            other => other,
        })?;
        if self.pipelines.len() == MOST_PIPELINES {
            self.pipelines.clear();
        }
        self.pipelines.insert(shader, pipeline.clone());
        Ok(pipeline)
    }
}

fn compile(device: &wgpu::Device, shader: &Shader) -> Pipeline {
    let label = Some(shader.template.file);
    let source =
        wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(shader.template.source().into()) };
    let module = if shader.trusted {
        // SAFETY: our shaders clamp or test each index against the shapes of their tiles, which lie inside their
        // bindings, never divide an integer by 0, and loop only to bounds that the host sets.
        unsafe { device.create_shader_module_trusted(source, wgpu::ShaderRuntimeChecks::unchecked()) }
    } else {
        device.create_shader_module(source)
    };
    let storage = shader.writes.iter().map(|&writes| wgpu::BufferBindingType::Storage { read_only: !writes });
    let entry = |(ty, binding)| {
        let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
        wgpu::BindGroupLayoutEntry { binding, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None }
    };
    let entries: Vec<_> = [wgpu::BufferBindingType::Uniform].into_iter().chain(storage).zip(0..).map(entry).collect();
    let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
    let groups = wgpu::PipelineLayoutDescriptor { label, bind_group_layouts: &[Some(&layout)], immediate_size: 0 };
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&device.create_pipeline_layout(&groups)),
        module: &module,
        entry_point: None,
        compilation_options: wgpu::PipelineCompilationOptions {
            constants: &[],
            zero_initialize_workgroup_memory: !shader.trusted,
        },
        cache: None,
    });
    Pipeline { pipeline, layout }
}
