//! Kernels for the named exits.

use super::Context;
use crate::matrix::{Dense, Shape};
use crate::ops::{ComputeError, Exit};

/// Runs `exit`, whose result has `shape`.
pub fn run(exit: &Exit, _inputs: &[Dense], _shape: Shape, _context: Context) -> Result<Dense, ComputeError> {
    match *exit {}
}
