//! The choice of device, as flags and as keys of the worker's configuration file.

use serde::Deserialize;

use crate::engine::{DeviceChoice, DeviceOptions};
#[cfg(feature = "gpu")]
use crate::{engine::GpuOptions, gpu::Precision, net::Home, worker::ByteSize};

#[derive(Clone, Debug, Default, PartialEq, clap::Args, Deserialize)]
pub(super) struct DeviceArgs {
    /// Where kernels run [default: auto]
    #[arg(long, value_enum)]
    device: Option<DeviceChoice>,
    /// The numbers that the GPU computes in [default: f64]
    #[cfg(feature = "gpu")]
    #[arg(long, value_enum)]
    precision: Option<Precision>,
    /// The adapter to take, as `fedmat devices` numbers them [default: the best]
    #[cfg(feature = "gpu")]
    #[arg(long, value_name = "INDEX")]
    gpu: Option<usize>,
    /// The most GPU memory to use, such as 8GiB. Larger data streams through it [default: all]
    #[cfg(feature = "gpu")]
    #[arg(long, value_name = "SIZE")]
    gpu_memory: Option<ByteSize>,
}

impl DeviceArgs {
    /// These settings, with those of `other` where they are open.
    pub fn or(self, other: Self) -> Self {
        Self {
            device: self.device.or(other.device),
            #[cfg(feature = "gpu")]
            precision: self.precision.or(other.precision),
            #[cfg(feature = "gpu")]
            gpu: self.gpu.or(other.gpu),
            #[cfg(feature = "gpu")]
            gpu_memory: self.gpu_memory.or(other.gpu_memory),
        }
    }

    pub fn options(&self) -> DeviceOptions {
        DeviceOptions {
            choice: self.device.unwrap_or_default(),
            #[cfg(feature = "gpu")]
            gpu: GpuOptions {
                precision: self.precision.unwrap_or_default(),
                index: self.gpu,
                memory_limit: self.gpu_memory.map(ByteSize::bytes),
                cache: Home::from_env().ok().map(|home| home.path().join("gpu")),
                ..GpuOptions::default()
            },
        }
    }
}
