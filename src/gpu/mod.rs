//! WGSL kernels, and the only user of wgpu.
//!
//! A matrix on the card is a list of row panels. An operation cuts its operands into stretches of
//! rows that each lie in one buffer, and records kernels on those tiles as plain data. The host
//! waits only when a result is needed. An operand may also stay in host memory, and then each
//! stretch is uploaded in its turn.

mod adapter;
mod arrange;
mod clocks;
mod data;
mod diagnosis;
mod expression;
mod gemm;
mod graph;
mod groups;
mod kernel;
mod map_reduce;
mod memory;
mod non_modal;
mod pass;
mod peak;
mod pipeline;
mod product;
mod queue;
mod rolling;
mod scan;
mod shader;
mod sparse;
mod staging;
mod stopwatch;
mod template;
mod transfer;
mod variant;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

#[doc(hidden)]
pub use adapter::{AdapterReport, Survey};
pub(crate) use data::{Data, Destination, Matrix};
use parking_lot::Mutex;
#[doc(hidden)]
pub use peak::Peaks;
pub(crate) use sparse::SparseMatrix;
#[doc(hidden)]
pub use variant::{Parameter, Variant};
/// The version of wgpu that a host's own device must come from.
pub use wgpu;
/// What a host can share with fedmat. Other layers pass these on, and do not use them.
pub(crate) use wgpu::{Buffer as SharedBuffer, Device as SharedDevice, Queue as SharedQueue};

use self::memory::Stock;
use self::queue::Queue;
use crate::cpu::Threads;
use crate::matrix::Shape;
use crate::ops::{ComputeError, Op};

/// Indexes are 32 bits wide, and NVIDIA binds less than 2 GiB.
const MAX_BUFFER_BYTES: u64 = 1 << 30;
/// The strictest alignment that an adapter may ask of a binding's start.
const ALIGNMENT: usize = 256;
/// Beyond this a row would not fit in the smallest binding that adapters offer.
const MAX_COLUMNS: usize = 1 << 23;
/// More bindings than this in one shader cost more in registers than fusing saves.
const MAX_BINDINGS: u32 = 24;

/// The numbers that the GPU computes in. The CPU always computes in float64.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// About 16 digits. Only Vulkan adapters have it.
    #[default]
    F64,
    /// About 7 digits, on any adapter.
    F32,
}

impl Precision {
    fn bytes(self) -> usize {
        match self {
            Self::F64 => size_of::<f64>(),
            Self::F32 => size_of::<f32>(),
        }
    }
}

/// The GPU could not do a piece of work.
#[derive(Clone, Debug, thiserror::Error)]
pub enum GpuError {
    /// The card's memory, or the share of it that may be used, is full.
    #[error("the GPU is out of memory")]
    OutOfMemory,
    /// The device has stopped working, and what it held is gone.
    #[error("the GPU was lost: {0}")]
    Lost(String),
    /// The work is past a limit of the adapter or of a kernel.
    #[error("the work does not fit the GPU: {0}")]
    Unfit(&'static str),
    /// A shader did not compile.
    #[error("the GPU refused a shader: {0}")]
    Shader(String),
    /// The cause lies outside the GPU.
    #[error(transparent)]
    Host(#[from] ComputeError),
}

type Result<T, E = GpuError> = std::result::Result<T, E>;

/// What a GPU has been asked to do so far. The counts are the same on every adapter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Counters {
    /// Command buffers submitted.
    pub submits: u64,
    /// Submits that brought values back.
    pub read_backs: u64,
    /// Shaders started.
    pub dispatches: u64,
    /// Shaders compiled.
    pub compilations: u64,
    /// Buffers created.
    pub allocations: u64,
    /// Bytes of matrices sent to the card.
    pub bytes_uploaded: u64,
    /// Bytes of matrices brought back.
    pub bytes_downloaded: u64,
    /// Bytes in buffers that hold a value now.
    pub bytes_in_use: u64,
    /// The most bytes that buffers for values have taken at once, idle ones included.
    pub peak_bytes: u64,
    /// The time during which some submit was not yet seen to have ended.
    pub waited: Duration,
}

/// What kernels must keep within.
#[derive(Clone, Copy, Debug)]
struct Limits {
    tile_bytes: usize,
    bindings: usize,
    workgroup_bytes: usize,
    /// 0 without immediates.
    immediate_bytes: usize,
    /// The fewest threads in a subgroup, or 1 without subgroups.
    subgroup: usize,
    /// The steps that one thread may loop for. Mesa's software driver silently ends loops after
    /// 65,535, and a display driver resets a card that cannot be interrupted for 2 s.
    loop_steps: usize,
    is_software: bool,
}

impl Limits {
    fn new(limits: &wgpu::Limits, subgroup: u32, is_software: bool) -> Self {
        let buffer = limits
            .max_storage_buffer_binding_size
            .min(limits.max_buffer_size)
            .min(MAX_BUFFER_BYTES);
        Self {
            tile_bytes: (1 << buffer.ilog2()) - ALIGNMENT,
            bindings: limits
                .max_storage_buffers_per_shader_stage
                .min(MAX_BINDINGS) as usize,
            workgroup_bytes: limits.max_compute_workgroup_storage_size as usize,
            immediate_bytes: limits.max_immediate_size as usize,
            subgroup: subgroup.max(1) as usize,
            loop_steps: if is_software { 1 << 14 } else { 1 << 20 },
            is_software,
        }
    }
}

#[derive(Debug)]
enum Target {
    Device(Box<Mutex<Queue>>),
    /// Kernels are only written down, so that their shaders can be checked with no GPU.
    Paper(Mutex<BTreeSet<String>>),
}

/// The settings of a [`Gpu`].
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub precision: Precision,
    pub memory_limit: Option<usize>,
    pub panel_bytes: Option<usize>,
    /// They fill and empty the staging buffers.
    pub threads: Arc<Threads>,
    /// The host's memory, which some adapters share.
    pub pool: crate::matrix::Pool,
}

/// One device with its memory and its queue of recorded work. Clones share those.
#[derive(Clone, Debug)]
pub(crate) struct Gpu {
    target: Arc<Target>,
    stock: Arc<Mutex<Stock>>,
    limits: Limits,
    settings: Settings,
    pub variant: Variant,
}

impl Gpu {
    /// Kernels on `device`, which is the host's own or comes from a [`Survey`].
    pub fn new(device: wgpu::Device, queue: wgpu::Queue, settings: Settings) -> Self {
        let (info, features) = (device.adapter_info(), device.features());
        let subgroup = if features.contains(wgpu::Features::SUBGROUP) {
            info.subgroup_min_size
        } else {
            1
        };
        let mut limits = Limits::new(
            &device.limits(),
            subgroup,
            info.device_type == wgpu::DeviceType::Cpu,
        );
        limits.immediate_bytes *= usize::from(features.contains(wgpu::Features::IMMEDIATES));
        let queue = Queue::new(
            device.clone(),
            queue,
            limits.is_software,
            staging::staging_bytes(&settings.pool),
        );
        Self::over(
            Target::Device(Box::new(Mutex::new(queue))),
            Some(device),
            limits,
            settings,
        )
    }

    /// Kernels that run nowhere, for an adapter with the limits of NVIDIA's cards.
    pub fn on_paper(settings: Settings) -> Self {
        let limits = wgpu::Limits {
            max_compute_workgroup_storage_size: 48 << 10,
            max_storage_buffers_per_shader_stage: MAX_BINDINGS,
            max_immediate_size: 256,
            ..wgpu::Limits::default()
        };
        Self::over(
            Target::Paper(Mutex::default()),
            None,
            Limits::new(&limits, 32, false),
            settings,
        )
    }

    fn over(
        target: Target,
        device: Option<wgpu::Device>,
        limits: Limits,
        settings: Settings,
    ) -> Self {
        let stock = Arc::new(Mutex::new(Stock::new(
            device,
            settings.memory_limit,
            &settings.pool,
        )));
        Self {
            target: Arc::new(target),
            stock,
            limits,
            settings,
            variant: Variant::default(),
        }
    }

    /// The same device with other kernel variants.
    pub fn with_variant(&self, variant: Variant) -> Self {
        Self {
            variant,
            ..self.clone()
        }
    }

    /// Whether the two share their device and memory.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.target, &other.target)
    }

    /// Whether kernels here can read what `holder` has put on its device, which may be a host's own
    /// that both use.
    pub fn can_read(&self, holder: &Self) -> bool {
        let shares_device =
            || self.device() == holder.device() && self.precision() == holder.precision();
        // Work that the holder has only recorded has to reach the device first.
        self.is(holder) || (shares_device() && holder.wait().is_ok())
    }

    fn device(&self) -> Option<wgpu::Device> {
        self.stock.lock().device.clone()
    }

    pub fn precision(&self) -> Precision {
        self.settings.precision
    }

    /// The source of each shader that was written down on paper.
    pub fn written_shaders(&self) -> BTreeSet<String> {
        match &*self.target {
            Target::Paper(sources) => sources.lock().clone(),
            Target::Device(_) => BTreeSet::new(),
        }
    }

    /// Whether `op` has a kernel for dense values of these shapes, in a pass or alone.
    pub fn has_kernel(op: &Op, inputs: &[Shape], output: Shape) -> bool {
        let fits = inputs
            .iter()
            .chain([&output])
            .all(|&shape| Self::holds(shape));
        fits && match op {
            &Op::NonModalCount { enough } => (1..=non_modal::MAX_COUNTED).contains(&enough),
            Op::Reduce(..) | Op::MatMul { .. } | Op::Gram(_) | Op::Scan(_) => true,
            &Op::ArgExtreme { set, .. } => set <= groups::MAX_SET,
            Op::GroupDeviations | Op::BinCounts => output.cells() <= groups::MAX_RESULT_CELLS,
            Op::Slice(_) | Op::Transpose | Op::Bind(_) => true,
            Op::ScanBy(_) | Op::Rolling(..) => true,
            _ => op.is_elementwise(),
        }
    }

    /// Whether a matrix of this shape can lie on a card.
    pub fn holds(shape: Shape) -> bool {
        shape.cells() > 0 && shape.cols <= MAX_COLUMNS
    }

    /// The bytes that a matrix of this shape takes on the card.
    pub fn bytes(&self, shape: Shape) -> usize {
        shape
            .cells()
            .saturating_mul(self.settings.precision.bytes())
    }

    /// Submits the recorded work and waits for it.
    pub fn wait(&self) -> Result<()> {
        self.with_queue(Queue::flush)
    }

    /// Waits until the card's clock has been raised, where fedmat has to ask for that.
    pub fn wait_for_boost(&self) {
        if let Target::Device(queue) = &*self.target {
            queue
                .lock()
                .clocks
                .iter()
                .for_each(clocks::Clocks::wait_for_boost);
        }
    }

    /// Whether the device has stopped working.
    pub fn is_lost(&self) -> bool {
        self.with_queue(|queue| queue.check()).is_err()
    }

    pub fn counters(&self) -> Counters {
        let queued = match &*self.target {
            Target::Device(queue) => queue.lock().counters(),
            Target::Paper(_) => Counters::default(),
        };
        self.stock.lock().count(queued)
    }

    /// Unlike the counters, this does not wait for a thread that records work.
    pub fn bytes_in_use(&self) -> u64 {
        self.stock.lock().count(Counters::default()).bytes_in_use
    }

    /// On paper nothing is done, and the result is a default.
    fn with_queue<T: Default>(&self, work: impl FnOnce(&mut Queue) -> Result<T>) -> Result<T> {
        match &*self.target {
            Target::Device(queue) => work(&mut queue.lock()),
            Target::Paper(_) => Ok(T::default()),
        }
    }
}
