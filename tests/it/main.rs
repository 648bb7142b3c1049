//! Integration tests, in one binary so that they link once.

mod api;
#[cfg(feature = "gpu")]
mod devices;
mod dml;
mod files;
mod layering;
mod library;
mod support;
mod worker;
