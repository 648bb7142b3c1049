//! [`Session`](session::Session), [`Matrix`](matrix::Matrix) and [`Frame`](frame::Frame), and the
//! statistics that are composed from placed operations.

pub(super) mod aggregate;
pub(super) mod builder;
pub(super) mod frame;
pub(super) mod matrix;
mod open;
mod quantile;
mod select;
pub(super) mod session;
mod statistics;
