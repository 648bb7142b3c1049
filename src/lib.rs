//! A GPU-accelerated federated worker runtime.

#![warn(missing_docs)]

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod bench;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
pub mod coordinator;
pub mod cpu;
pub mod dml;
pub mod engine;
#[cfg(feature = "gpu")]
pub mod gpu;
pub mod io;
pub mod matrix;
pub mod models;
pub mod net;
pub mod ops;
pub mod policy;
pub mod worker;

pub use coordinator::{Error, ErrorKind, Frame, Matrix, Result, Session};
pub use matrix::{Axis, Rect, Shape};
pub use ops::{Binary, Over, Reduction, Scan, Unary};
pub use policy::Level;
pub use worker::Worker;
