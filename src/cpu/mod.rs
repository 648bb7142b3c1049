//! Threaded SIMD kernels, dispatched at run time.
//!
//! Work is cut up by shape alone and merged in a fixed order, so a result has the same bits
//! whatever the number of threads.

mod arrange;
mod brackets;
mod clipping;
mod cox;
mod decompose;
mod factor;
mod fold;
mod frame;
mod generate;
mod groups;
mod magnitudes;
mod map;
mod non_modal;
mod order;
mod panel_product;
mod pass;
#[cfg(feature = "cli")]
pub(crate) mod peak;
mod product;
mod qr;
mod reduce;
mod rolling;
mod scan;
mod simd;
pub(crate) mod sparse;
mod threads;
mod whole;

pub(crate) use frame::value_counts;
pub(crate) use non_modal::Tally;
pub(crate) use pass::run_pass;
pub(crate) use product::symmetric_crossprod;
pub use threads::{Context, Threads};
pub(crate) use whole::run_whole;
