//! Kernels for blocks that are not dense.

use super::Context;
use crate::matrix::{Block, Shape};
use crate::ops::{ComputeError, Op};

/// Runs `op` on inputs of which at least one is not dense. Where there is no kernel for them, this returns `None`
/// and the caller makes them dense.
pub fn run(_op: &Op, _inputs: &[Block], _shape: Shape, _context: Context) -> Option<Result<Block, ComputeError>> {
    None
}
