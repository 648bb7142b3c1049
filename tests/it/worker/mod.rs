//! The worker, the network and the commands around them.

mod arrow;
mod audit;
mod budget;
mod client;
mod commands;
mod faults;
mod formats;
mod grants;
mod hosts;
mod limits;
#[cfg(target_os = "linux")]
mod memory;
mod privacy;
mod relay;
mod runs;
mod streaming;
mod transport;
