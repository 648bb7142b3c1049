//! Runs a program on one machine: fuses its steps into passes, and gives each to a device.

mod custom;
mod device;
mod fusion;
mod schedule;
mod stopwatch;
mod stream;
mod value;

use std::num::NonZeroUsize;

pub use custom::CustomOp;
pub use device::*;
#[doc(hidden)]
pub use stopwatch::{Stopwatch, TaskTime, Timing};
pub(crate) use stream::RowSource;
pub use value::Value;

use crate::matrix::{Block, Pool};
pub use crate::ops::Cancel;
use crate::ops::{ComputeError, Guarded, Program, ProgramError, Signature, Slot};

type Compute<'a> = dyn Fn(Slot, &Guarded, Vec<Value>) -> Result<Value, ComputeError> + 'a;

/// What the release policy asks of one run.
pub(crate) struct Policy<'a> {
    /// Computes each [`Guarded`] step from its slot and its inputs.
    pub compute: &'a Compute<'a>,
    /// No matrix is stored sparse, so memory and the choice of kernels follow from shapes alone.
    pub is_dense: bool,
    /// A GPU that computes in float32 is passed over.
    pub needs_float64: bool,
    /// Times the tasks of the run.
    pub stopwatch: Option<&'a Stopwatch>,
}

impl Policy<'_> {
    const NONE: Self = Self {
        compute: &|_, _, _| {
            Err(ComputeError::Domain(
                "only the release policy computes this operation",
            ))
        },
        is_dense: false,
        needs_float64: false,
        stopwatch: None,
    };
}

/// The settings of an [`Engine`].
#[derive(Clone, Debug, Default)]
pub struct EngineOptions {
    /// Where kernels run.
    pub device: DeviceOptions,
    /// The most bytes that matrices may take in host memory. By default only the operating system
    /// limits them.
    pub memory_limit: Option<usize>,
    /// The threads for one job. The default is one for each core. Results do not depend on it.
    pub threads: Option<NonZeroUsize>,
    /// The host's own operations.
    pub operations: Vec<CustomOp>,
}

/// The kernels of one machine, with no network. It can run several programs at once.
///
/// ```
/// use fedmat::engine::{Cancel, Engine, EngineOptions};
/// use fedmat::matrix::{Axis, Dense};
/// use fedmat::ops::{Op, Program};
///
/// let engine = Engine::new(EngineOptions::default())?;
/// let mut program = Program::new(1);
/// let gram = program.push(Op::Gram(Axis::Rows), [0]);
/// let x = Dense::column(vec![3.0, 4.0]);
/// let results = engine.run(&program, vec![x.into()], &[gram], &Cancel::default())?;
/// assert_eq!(engine.fetch(&results)?[0].to_dense(engine.pool())?.to_vec(), [25.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Engine {
    devices: Devices,
    operations: Vec<CustomOp>,
}

impl Engine {
    /// An engine with these settings. Threads start when they are first needed.
    pub fn new(options: EngineOptions) -> Result<Self, DeviceError> {
        let pool = options
            .memory_limit
            .map_or_else(Pool::default, Pool::with_limit);
        let devices = Devices::new(
            options.device,
            pool,
            crate::cpu::Threads::new(options.threads),
        )?;
        Ok(Self {
            devices,
            operations: options.operations,
        })
    }

    /// Computes the slots in `outputs`. The program is checked first, so it may come from a peer.
    pub fn run(
        &self,
        program: &Program,
        inputs: Vec<Value>,
        outputs: &[Slot],
        cancel: &Cancel,
    ) -> Result<Vec<Value>, ProgramError> {
        self.run_guarded(program, inputs, outputs, cancel, &Policy::NONE)
    }

    /// The same, on the terms of a `policy`.
    pub(crate) fn run_guarded(
        &self,
        program: &Program,
        inputs: Vec<Value>,
        outputs: &[Slot],
        cancel: &Cancel,
        policy: &Policy,
    ) -> Result<Vec<Value>, ProgramError> {
        schedule::run(
            self,
            program,
            inputs,
            outputs,
            cancel,
            policy,
            policy.stopwatch,
        )
    }

    /// Brings `values` to host memory, with at most one read-back.
    pub fn fetch(&self, values: &[Value]) -> Result<Vec<Block>, ComputeError> {
        let runner = stream::Runner {
            engine: self,
            policy: &Policy::NONE,
            cancel: &Cancel::default(),
        };
        let stored = values
            .iter()
            .map(|value| stream::store(runner, value, "this step"));
        self.devices.fetch(&stored.collect::<Result<Vec<_>, _>>()?)
    }

    /// Where host memory for matrices comes from.
    pub fn pool(&self) -> &Pool {
        self.devices.pool()
    }

    /// The CPU and GPU behind this engine.
    pub fn devices(&self) -> &Devices {
        &self.devices
    }

    /// Runs `work` so that rayon's parallel iterators inside it use this engine's threads.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.devices.threads().install(work)
    }

    /// The host's own operations.
    pub fn signatures(&self) -> impl Iterator<Item = &Signature> {
        self.operations.iter().map(CustomOp::signature)
    }
}
