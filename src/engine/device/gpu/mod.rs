//! The engine's use of a GPU: when it starts, what is sent to it, and what happens when it fails.

mod card;
mod placement;
mod probe;
mod recovery;
mod residence;
mod tuning;

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use self::card::Card;
pub use self::probe::{Check, shader_sources};
pub use self::recovery::{bring_to_host, settle};
pub use self::residence::Residence;
use super::work::{Cpu, Work};
use super::{DeviceChoice, DeviceError, DeviceOptions, Devices};
use crate::cpu::Threads;
use crate::engine::Value;
use crate::gpu::{
    AdapterReport, Counters, GpuError, Peaks, Precision, SharedBuffer, SharedDevice, SharedQueue,
    Variant,
};
use crate::matrix::Shape;
use crate::ops::{Cancel, ComputeError};

/// Work of less weight ends on the CPU before a GPU would have started on it.
const MIN_GPU_WORK: usize = 1 << 20;
/// `auto` looks for a GPU once the CPU has done this much work that a GPU could have: about half a
/// second of it.
const WORK_BEFORE_START: usize = 1 << 32;

/// How the GPU is used.
#[derive(Clone, Debug, Default)]
pub struct GpuOptions {
    /// The numbers that it computes in.
    pub precision: Precision,
    /// The adapter to take, counted from 0 as `fedmat devices` lists them. By default it is the
    /// best.
    pub index: Option<usize>,
    /// The host's own device, to use instead of an adapter. For float64 it needs `SHADER_F64` and
    /// `SHADER_INT64`.
    pub device: Option<(SharedDevice, SharedQueue)>,
    /// The most bytes that matrices may take on the card. Larger data streams through it. By
    /// default the limit is learnt when the card first refuses a buffer.
    pub memory_limit: Option<usize>,
    /// The most bytes in a panel of rows. The default is the largest binding, up to 1 GiB.
    pub panel_bytes: Option<usize>,
    /// The folder where the results of tuning are kept. Without one, each start on hardware tunes
    /// for some seconds.
    pub cache: Option<PathBuf>,
    /// The kernel variant to use, whatever tuning finds.
    pub variant: Option<Variant>,
    /// Whether a software adapter is tested, tuned and offered to `auto` as if it were hardware.
    /// This is for tests.
    pub software_counts_as_hardware: bool,
}

#[derive(Debug)]
struct Start {
    options: DeviceOptions,
    cpu: Cpu,
    /// Ends the tuning early.
    cancel: Cancel,
    /// The card, or why there is none.
    outcome: OnceLock<Result<Card, String>>,
}

impl Start {
    fn now(&self) -> &Result<Card, String> {
        self.outcome
            .get_or_init(|| Card::open(&self.options, &self.cpu, &self.cancel))
    }

    fn explain(&self) -> String {
        match self.now() {
            Ok(card) => format!("using the GPU: {}", card.adapter),
            Err(reason) => format!("using the CPU: {reason}"),
        }
    }
}

/// The GPU of an engine, which may not have started yet, or may not exist.
#[derive(Debug)]
pub struct Accelerator {
    start: Arc<Start>,
    starter: OnceLock<Option<JoinHandle<()>>>,
    missed_work: AtomicUsize,
}

impl Accelerator {
    pub fn new(options: DeviceOptions, cpu: &Cpu) -> Result<Self, DeviceError> {
        let choice = options.choice;
        let start = Arc::new(Start {
            options,
            cpu: cpu.clone(),
            cancel: Cancel::default(),
            outcome: OnceLock::new(),
        });
        if choice == DeviceChoice::Gpu {
            start
                .now()
                .as_ref()
                .map_err(|reason| DeviceError::NoAdapter(reason.clone()))?;
        } else if choice == DeviceChoice::Cpu {
            start
                .outcome
                .get_or_init(|| Err("that is the device that was asked for".to_owned()));
        }
        Ok(Self {
            start,
            starter: OnceLock::new(),
            missed_work: AtomicUsize::new(0),
        })
    }

    pub fn start_and_explain(&self) -> String {
        self.start.explain()
    }

    /// The card, if it has started and still works.
    fn card(&self) -> Option<&Card> {
        self.start
            .outcome
            .get()?
            .as_ref()
            .ok()
            .filter(|card| !card.is_given_up())
    }

    fn started_card(&self) -> Result<&Card, DeviceError> {
        self.start
            .now()
            .as_ref()
            .map_err(|reason| DeviceError::NoAdapter(reason.clone()))
    }

    pub fn trim(&self) {
        if let Some(card) = self.card() {
            card.gpu.trim();
        }
    }

    /// Records `work` on the GPU, unless it belongs on the CPU or has to be done there after all.
    pub fn try_run(
        &self,
        work: &Work,
        inputs: &[Value],
        needs_float64: bool,
        cancel: &Cancel,
    ) -> Result<Option<Vec<Value>>, ComputeError> {
        if needs_float64 && self.start.options.gpu.precision != Precision::F64 {
            return Ok(None);
        }
        let spelt_out = match work {
            Work::Pass(pass) => pass.with_clipping_spelt_out(),
            _ => None,
        };
        let spelt_out = spelt_out.map(|pass| Work::Pass(Cow::Owned(pass)));
        let work = spelt_out.as_ref().unwrap_or(work);
        let Some(card) = self.card() else {
            self.consider_starting(work, inputs);
            return Ok(None);
        };
        let is_auto = self.start.options.choice == DeviceChoice::Auto;
        if !card::has_kernel(work, inputs) {
            return Ok(None);
        }
        let stake = is_auto.then(|| card.bid(work, inputs)).flatten();
        if is_auto && stake.is_none() {
            return Ok(None);
        }
        match card.run(work, inputs, &self.start.cpu, cancel) {
            Ok(outputs) => {
                outputs
                    .iter()
                    .for_each(|output| output.0.card.lock().stake = stake.clone());
                return Ok(Some(outputs));
            }
            Err(GpuError::Host(cause)) => return Err(cause),
            Err(GpuError::Unfit(reason)) => tracing::debug!("using the CPU, because {reason}"),
            Err(error) => {
                tracing::warn!("{error}; the work is redone on the CPU");
                card.give_up_if_lost();
            }
        }
        Ok(None)
    }

    /// Starts the GPU on a thread of its own, once enough work has gone by without it.
    fn consider_starting(&self, work: &Work, inputs: &[Value]) {
        if self.start.outcome.get().is_some() {
            return;
        }
        let cost = placement::Load::of(work, inputs).weight();
        if cost < MIN_GPU_WORK || !card::has_kernel(work, inputs) {
            return;
        }
        let cost = cost.min(WORK_BEFORE_START);
        if self.missed_work.fetch_add(cost, Ordering::Relaxed) + cost >= WORK_BEFORE_START {
            self.starter.get_or_init(|| {
                let (start, log) = (
                    self.start.clone(),
                    tracing::dispatcher::get_default(Clone::clone),
                );
                let task = move || {
                    let _log = tracing::dispatcher::set_default(&log);
                    // Outside the macro, which evaluates nothing where no logger listens.
                    let line = start.explain();
                    tracing::info!("{line}");
                };
                std::thread::Builder::new()
                    .name("fedmat-gpu-start".to_owned())
                    .spawn(task)
                    .ok()
            });
        }
    }
}

/// A process that exits while another thread holds a device can crash inside the driver.
impl Drop for Accelerator {
    fn drop(&mut self) {
        self.start.cancel.cancel();
        if let Some(starter) = self.starter.take().flatten() {
            starter.join().ok();
        }
    }
}

/// For hosts with data on the card, and for benchmarks.
impl Devices {
    /// The adapter in use, if the GPU has started and still works.
    pub fn adapter(&self) -> Option<&AdapterReport> {
        self.gpu.card().map(|card| &card.adapter)
    }

    /// The kernel variant in use.
    pub fn variant(&self) -> Option<Variant> {
        self.gpu.card().map(|card| card.gpu.variant)
    }

    /// What the self-test found wrong with the quickest variant, if that has forced a cautious one.
    pub fn variant_caution(&self) -> Option<&str> {
        self.gpu.card()?.caution.as_deref()
    }

    /// Runs `work`, and gives the time that the GPU spent in kernels meanwhile, if it has a clock
    /// of its own.
    pub fn time_kernels<T>(
        &self,
        work: impl FnOnce() -> T,
    ) -> Result<(T, Option<Duration>), GpuError> {
        match self.gpu.card() {
            Some(card) => card.gpu.time_kernels(work),
            None => Ok((work(), None)),
        }
    }

    /// What the GPU has been asked to do so far.
    pub fn gpu_counters(&self) -> Counters {
        self.gpu
            .card()
            .map(|card| card.gpu.counters())
            .unwrap_or_default()
    }

    pub(crate) fn gpu_bytes_in_use(&self) -> u64 {
        self.gpu.card().map_or(0, |card| card.gpu.bytes_in_use())
    }

    /// Puts a dense `value` on the GPU, if one is in use and has room, and waits until it is there.
    /// It stays for as long as there is room, as does any value that a kernel has read there.
    pub fn upload(&self, value: &Value) -> Result<(), GpuError> {
        self.gpu
            .card()
            .map_or(Ok(()), |card| card.upload(value, &self.cpu))
    }

    /// Waits until the GPU has done all that is recorded.
    /// [`Engine::run`](crate::engine::Engine::run) does so too.
    pub fn wait(&self) -> Result<(), GpuError> {
        self.gpu.card().map_or(Ok(()), |card| card.gpu.wait())
    }

    /// Measures the limits of the GPU in use, which takes about 50 ms.
    pub fn gpu_peaks(&self) -> Result<Option<Peaks>, GpuError> {
        self.gpu.card().map(|card| card.gpu.peaks()).transpose()
    }

    /// Runs one of each kernel, with NaN, infinities and subnormal numbers, and compares it with
    /// the CPU's.
    pub fn self_test(&self) -> Result<Vec<Check>, DeviceError> {
        Ok(probe::self_test(&self.gpu.started_card()?.gpu, &self.cpu).collect())
    }
}

impl Value {
    /// A matrix in a buffer that is already on the host's own device, row by row, in `precision`.
    /// Engines that were given that device read it in place. It needs the usages `STORAGE` and
    /// `COPY_SRC`, and must not be written to while the value lives. Nothing can bring it back if
    /// the device is lost.
    pub fn from_buffer(
        (device, queue): (&SharedDevice, &SharedQueue),
        buffer: SharedBuffer,
        shape: Shape,
        precision: Precision,
    ) -> Result<Self, GpuError> {
        let settings = GpuOptions {
            precision,
            ..GpuOptions::default()
        }
        .settings(Threads::new(None).into(), Default::default());
        let gpu = crate::gpu::Gpu::new(device.clone(), queue.clone(), settings);
        Ok(residence::on_card(&gpu, gpu.adopt(buffer, shape)?, None))
    }
}

impl GpuOptions {
    fn settings(&self, threads: Arc<Threads>, pool: crate::matrix::Pool) -> crate::gpu::Settings {
        let Self {
            precision,
            memory_limit,
            panel_bytes,
            ..
        } = *self;
        crate::gpu::Settings {
            precision,
            memory_limit,
            panel_bytes,
            threads,
            pool,
        }
    }
}
