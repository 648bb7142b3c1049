//! The named exits: operations that use order or small groups inside, and release only what is safe.

use serde::{Deserialize, Serialize};

use crate::matrix::Shape;

/// A named exit.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Exit {}

impl Exit {
    /// The name that a script's author knows the operation by.
    pub fn name(&self) -> &'static str {
        match *self {}
    }

    /// The shape of the result, or what the operation needs of its inputs.
    pub(super) fn shape_or_need(&self, _inputs: &[Shape]) -> Result<Shape, String> {
        match *self {}
    }
}
