//! Chooses the device for each pass and operation, and runs it there.

use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use super::{CustomOp, Value};
use crate::cpu::{self, Threads};
use crate::matrix::{Block, Pool, Shape};
use crate::ops::{Cancel, ComputeError, Op, Pass};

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

/// The CPU, and the GPU if there is one.
#[derive(Debug)]
pub struct Devices {
    pool: Pool,
    threads: Threads,
    cpu_kernels: AtomicU64,
}

impl Devices {
    pub(super) fn new(options: DeviceOptions, pool: Pool, threads: Threads) -> Result<Self, DeviceError> {
        if options.choice == DeviceChoice::Gpu {
            return Err(DeviceError::NoAdapter("this build has no GPU kernels".to_owned()));
        }
        Ok(Self { pool, threads, cpu_kernels: AtomicU64::new(0) })
    }

    pub(super) fn pool(&self) -> &Pool {
        &self.pool
    }

    pub(super) fn threads(&self) -> &Threads {
        &self.threads
    }

    /// The device in use, in a few words.
    pub fn name(&self) -> String {
        "cpu".to_owned()
    }

    /// The kernels run so far.
    pub fn kernel_counts(&self) -> KernelCounts {
        KernelCounts { cpu: self.cpu_kernels.load(Ordering::Relaxed), gpu: 0 }
    }

    /// Computes the outputs of `pass`, from dense inputs.
    pub(super) fn run_pass(
        &self,
        pass: &Pass,
        inputs: Vec<Value>,
        cancel: &Cancel,
    ) -> Result<Vec<Value>, ComputeError> {
        let inputs = inputs.iter().map(|input| input.0.to_dense(&self.pool)).collect::<Result<_, _>>()?;
        self.cpu_kernels.fetch_add(1, Ordering::Relaxed);
        let outputs =
            self.threads.run(pass.cost(), &self.pool, cancel, |context| cpu::run_pass(pass, inputs, context))?;
        Ok(outputs.into_iter().map(Value::from).collect())
    }

    /// Computes one operation: a slice, one that needs its inputs whole, or one with an input that is not dense.
    /// An input that nothing else shares must reach the CPU kernel unshared, so that it can be written in place.
    pub(super) fn run_whole(
        &self,
        op: &Op,
        inputs: Vec<Value>,
        shape: Shape,
        cancel: &Cancel,
    ) -> Result<Value, ComputeError> {
        let cost = op.cost(&inputs.iter().map(Value::shape).collect::<Vec<_>>(), shape);
        let inputs = inputs.into_iter().map(|input| input.0).collect();
        self.cpu_kernels.fetch_add(1, Ordering::Relaxed);
        self.threads
            .run(cost, &self.pool, cancel, |context| cpu::run_whole(op, inputs, shape, context))
            .map(Value::from)
    }

    /// Computes an operation of the host's own.
    pub(super) fn run_custom(&self, op: &CustomOp, inputs: Vec<Value>, shape: Shape) -> Result<Value, ComputeError> {
        self.cpu_kernels.fetch_add(1, Ordering::Relaxed);
        op.run_on_cpu(&self.fetch(&inputs)?, shape, &self.pool).map(Value::from)
    }

    /// Ends a program whose results are `outputs`.
    pub(super) fn finish(&self, _outputs: &[Value], cancel: &Cancel) -> Result<(), ComputeError> {
        cancel.check()
    }

    pub(super) fn fetch(&self, values: &[Value]) -> Result<Vec<Block>, ComputeError> {
        Ok(values.iter().map(|value| value.0.clone()).collect())
    }
}
