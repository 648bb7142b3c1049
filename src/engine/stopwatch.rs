//! Times the tasks of one program, for a profile.

use std::cell::RefCell;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::Devices;
use crate::ops::Slot;

/// Where the time of one request went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// The whole.
    pub seconds: f32,
    /// Its kernels, in the order in which they ran.
    pub tasks: Vec<TaskTime>,
}

/// A pass, or an operation that ran alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskTime {
    /// The seconds from the start of the request.
    pub start: f32,
    /// How long it took.
    pub seconds: f32,
    /// The part of that which went into moving its operands to the GPU.
    pub upload_seconds: f32,
    /// Whether any of it ran on the GPU.
    pub on_gpu: bool,
    /// Its steps, each with its estimated cost, since fused steps cannot be timed apart.
    pub steps: Vec<(Slot, f32)>,
}

/// Collects a [`Timing`].
#[derive(Debug)]
pub struct Stopwatch {
    started: Instant,
    tasks: RefCell<Vec<TaskTime>>,
}

impl Stopwatch {
    /// Starts the clock of a request.
    pub fn start() -> Self {
        Self {
            started: Instant::now(),
            tasks: RefCell::default(),
        }
    }

    /// Ends the request.
    pub fn stop(self) -> Timing {
        Timing {
            seconds: self.started.elapsed().as_secs_f32(),
            tasks: self.tasks.into_inner(),
        }
    }
}

/// Runs `task`, and notes it if there is a `stopwatch`. The GPU then finishes each task before the
/// next is recorded, or all its time would fall on the last.
pub(super) fn timed<T>(
    stopwatch: Option<&Stopwatch>,
    devices: &Devices,
    steps: impl FnOnce() -> Vec<(Slot, usize)>,
    task: impl FnOnce() -> T,
) -> T {
    let Some(stopwatch) = stopwatch else {
        return task();
    };
    let start = stopwatch.started.elapsed();
    let (kernels, uploading) = (devices.thread_counts(), devices.thread_upload_time());
    let outcome = task();
    let on_gpu = devices.thread_counts().gpu > kernels.gpu;
    #[cfg(feature = "gpu")]
    if on_gpu {
        // A fault of the card shows again when the results are read, and is dealt with there.
        devices.wait().ok();
    }
    let steps = steps().into_iter().map(|(slot, cost)| (slot, cost as f32));
    stopwatch.tasks.borrow_mut().push(TaskTime {
        start: start.as_secs_f32(),
        seconds: (stopwatch.started.elapsed() - start).as_secs_f32(),
        upload_seconds: (devices.thread_upload_time() - uploading).as_secs_f32(),
        on_gpu,
        steps: steps.collect(),
    });
    outcome
}
