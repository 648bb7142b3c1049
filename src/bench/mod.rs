//! Kernels and whole algorithms, timed on the CPU and the GPU and checked against a reference.
//!
//! `fedmat bench` runs these. [`Case`] and [`Device`] are public so that the criterion benchmarks
//! time the same work.

mod algorithms;
mod case;
mod compare;
mod device;
mod figures;
mod kernels;
pub(crate) mod page;
mod plot;
mod report;
mod script;
mod series;
pub(crate) mod text;

pub use case::{Case, Cost, Expected, Family};
pub(crate) use compare::Comparison;
pub use device::Device;
pub(crate) use report::Report;
pub(crate) use script::ScriptReport;
pub(crate) use series::Measurements;

use crate::engine::{DeviceChoice, DeviceOptions};
use crate::matrix::Shape;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum SizeError {
    #[error("`{case}` needs X to be at least {least}")]
    TooSmall { case: &'static str, least: Shape },
    #[error("`{case}` at {shape} needs about {:.0} GB of memory, and {:.0} GB may be used", needed / 1e9, limit / 1e9)]
    TooLarge {
        case: &'static str,
        shape: Shape,
        needed: f64,
        limit: f64,
    },
}

/// The CPU, and then an adapter or else why there is none.
pub(crate) fn open_devices(options: DeviceOptions) -> Outcome<(Vec<Device>, Option<String>)> {
    let cpu = Device::cpu()?;
    let choice = options.choice;
    if choice == DeviceChoice::Cpu {
        return Ok((vec![cpu], Some("--device cpu was given".to_owned())));
    }
    match Device::adapter(options) {
        Ok(adapter) => Ok((vec![cpu, adapter], None)),
        Err(why) if choice == DeviceChoice::Auto => Ok((vec![cpu], Some(why.to_string()))),
        Err(why) => Err(why.into()),
    }
}
