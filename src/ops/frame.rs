//! Operations on frames.

use serde::{Deserialize, Serialize};

use super::Fate;
use crate::matrix::{Axis, Shape};

/// An operation that reads or makes a frame.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameOp {}

impl FrameOp {
    /// The name that a script's author knows the operation by.
    pub fn name(&self) -> &'static str {
        match *self {}
    }

    /// What becomes of the positions along `axis` of the input at `position`.
    pub(super) fn fate(&self, _position: usize, _axis: Axis) -> Fate {
        match *self {}
    }

    /// The shape of the result, or what the operation needs of its inputs.
    pub(super) fn shape_or_need(&self, _inputs: &[Shape]) -> Result<Shape, String> {
        match *self {}
    }
}
