//! The choice of device, as flags and as keys of the worker's configuration file.

use serde::Deserialize;

use crate::engine::{DeviceChoice, DeviceOptions};

#[derive(Clone, Debug, Default, PartialEq, clap::Args, Deserialize)]
pub(super) struct DeviceArgs {
    /// Where kernels run [default: auto]
    #[arg(long, value_enum)]
    device: Option<DeviceChoice>,
}

impl DeviceArgs {
    /// These settings, with those of `other` where they are open.
    pub fn or(self, other: Self) -> Self {
        Self { device: self.device.or(other.device) }
    }

    pub fn options(&self) -> DeviceOptions {
        DeviceOptions { choice: self.device.unwrap_or_default() }
    }
}
