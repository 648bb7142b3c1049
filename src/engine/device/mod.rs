//! Chooses the device for each pass and operation, and runs it there.

#[cfg(feature = "gpu")]
mod gpu;
mod work;

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[cfg(feature = "gpu")]
pub(super) use self::gpu::Residence;
#[cfg(feature = "gpu")]
pub use self::gpu::{Check, GpuOptions, shader_sources};
use self::work::Cpu;
pub(super) use self::work::Work;
use super::Value;
use crate::cpu::Threads;
use crate::matrix::{Block, Pool};
use crate::ops::{Cancel, ComputeError, Program};

/// Which devices kernels may run on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum DeviceChoice {
    /// A hardware GPU for the work that is quicker there, and otherwise the CPU.
    #[default]
    Auto,
    /// The CPU alone.
    Cpu,
    /// Any adapter, for everything that has a WGSL kernel.
    Gpu,
}

/// Where kernels run.
#[derive(Clone, Debug, Default)]
pub struct DeviceOptions {
    /// Which devices may be used.
    pub choice: DeviceChoice,
    /// How the GPU is used.
    #[cfg(feature = "gpu")]
    pub gpu: GpuOptions,
}

/// The device that was asked for cannot be had.
#[derive(Clone, Debug, thiserror::Error)]
pub enum DeviceError {
    /// There is no usable adapter.
    #[error("no GPU can be used: {0}")]
    NoAdapter(String),
}

/// The kernels that each device has run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelCounts {
    /// On the CPU.
    pub cpu: u64,
    /// On the GPU.
    pub gpu: u64,
}

thread_local! {
    static STARTED_HERE: Cell<KernelCounts> = const { Cell::new(KernelCounts { cpu: 0, gpu: 0 }) };
    static SPENT_UPLOADING: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// The CPU, and the GPU if there is one.
#[derive(Debug)]
pub struct Devices {
    cpu: Cpu,
    #[cfg(feature = "gpu")]
    gpu: gpu::Accelerator,
    cpu_kernels: AtomicU64,
    gpu_kernels: AtomicU64,
}

impl Devices {
    pub(super) fn new(
        options: DeviceOptions,
        pool: Pool,
        threads: Threads,
    ) -> Result<Self, DeviceError> {
        #[cfg(not(feature = "gpu"))]
        if options.choice == DeviceChoice::Gpu {
            return Err(DeviceError::NoAdapter(
                "this build has no GPU kernels".to_owned(),
            ));
        }
        let cpu = Cpu {
            pool,
            threads: threads.into(),
        };
        Ok(Self {
            #[cfg(feature = "gpu")]
            gpu: gpu::Accelerator::new(options, &cpu)?,
            cpu,
            cpu_kernels: AtomicU64::new(0),
            gpu_kernels: AtomicU64::new(0),
        })
    }

    pub(super) fn pool(&self) -> &Pool {
        &self.cpu.pool
    }

    pub(super) fn threads(&self) -> &std::sync::Arc<Threads> {
        &self.cpu.threads
    }

    /// The device in use, in a few words.
    pub fn name(&self) -> String {
        #[cfg(feature = "gpu")]
        if let Some(adapter) = self.adapter() {
            return format!("gpu: {adapter}");
        }
        "cpu".to_owned()
    }

    /// One line on which device is used and why. This starts the GPU, which `auto` otherwise leaves
    /// until it would pay.
    pub fn start(&self) -> String {
        #[cfg(feature = "gpu")]
        return self.gpu.start_and_explain();
        #[cfg(not(feature = "gpu"))]
        return "using the CPU: this build has no GPU kernels".to_owned();
    }

    /// Returns idle memory, on the host and on the card, to the system.
    pub fn trim(&self) {
        self.cpu.pool.trim();
        #[cfg(feature = "gpu")]
        self.gpu.trim();
    }

    /// The kernels run so far.
    pub fn kernel_counts(&self) -> KernelCounts {
        KernelCounts {
            cpu: self.cpu_kernels.load(Ordering::Relaxed),
            gpu: self.gpu_kernels.load(Ordering::Relaxed),
        }
    }

    /// The kernels that the calling thread has started, on any engine. The difference across a call
    /// to [`Engine::run`](super::Engine::run) is that program's own, whatever else the engine is
    /// running.
    pub fn thread_counts(&self) -> KernelCounts {
        STARTED_HERE.get()
    }

    /// The time that the calling thread has spent moving operands to a GPU.
    pub(super) fn thread_upload_time(&self) -> Duration {
        SPENT_UPLOADING.get()
    }

    fn count(&self, on_gpu: bool) {
        (if on_gpu {
            &self.gpu_kernels
        } else {
            &self.cpu_kernels
        })
        .fetch_add(1, Ordering::Relaxed);
        let KernelCounts { cpu, gpu } = STARTED_HERE.get();
        STARTED_HERE.set(KernelCounts {
            cpu: cpu + u64::from(!on_gpu),
            gpu: gpu + u64::from(on_gpu),
        });
    }

    /// Computes the outputs of `work` on the device that suits it.
    pub(super) fn run(
        &self,
        work: &Work,
        inputs: Vec<Value>,
        #[cfg_attr(not(feature = "gpu"), expect(unused_variables))] needs_float64: bool,
        cancel: &Cancel,
    ) -> Result<Vec<Value>, ComputeError> {
        #[cfg(feature = "gpu")]
        if let Some(outputs) = self.gpu.try_run(work, &inputs, needs_float64, cancel)? {
            self.count(true);
            return Ok(outputs);
        }
        self.count(false);
        let blocks = self.fetch(&inputs)?;
        // An input that nothing else shares must reach the kernel unshared, so that it can be
        // written in place.
        drop(inputs);
        Ok(self
            .cpu
            .run(work, blocks, cancel)?
            .into_iter()
            .map(Value::from)
            .collect())
    }

    /// The last value of `program`, from the cells that its first input stores, if that is possible.
    pub(super) fn run_masked(
        &self,
        program: &Program,
        inputs: &[Value],
        cancel: &Cancel,
    ) -> Result<Option<Value>, ComputeError> {
        let Some(nonzeros) = inputs[0].on_host().and_then(|mask| mask.nonzeros()) else {
            return Ok(None);
        };
        let (blocks, Cpu { pool, threads }) = (self.fetch(inputs)?, &self.cpu);
        let result = threads.run(nonzeros.saturating_mul(16), pool, cancel, |context| {
            crate::cpu::sparse::masked(program, &blocks, context)
        })?;
        Ok(result.inspect(|_| self.count(false)).map(Value::from))
    }

    /// Ends a program whose results are `outputs`.
    pub(super) fn finish(&self, outputs: &[Value], cancel: &Cancel) -> Result<(), ComputeError> {
        cancel.check()?;
        #[cfg(feature = "gpu")]
        gpu::settle(outputs, &self.cpu)?;
        #[cfg(not(feature = "gpu"))]
        let _ = outputs;
        Ok(())
    }

    pub(super) fn fetch(&self, values: &[Value]) -> Result<Vec<Block>, ComputeError> {
        #[cfg(feature = "gpu")]
        gpu::bring_to_host(values, &self.cpu)?;
        Ok(values
            .iter()
            .map(|value| {
                value
                    .on_host()
                    .expect("every value has been brought to the host")
            })
            .collect())
    }
}
