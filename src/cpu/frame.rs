//! Kernels for frames.

use super::Context;
use crate::matrix::{Block, Shape};
use crate::ops::{ComputeError, FrameOp};

/// Runs `op`, whose result has `shape`.
pub fn run(op: &FrameOp, _inputs: &[Block], _shape: Shape, _context: Context) -> Result<Block, ComputeError> {
    match *op {}
}
