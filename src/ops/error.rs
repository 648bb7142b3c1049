//! Why an operation cannot run. No message quotes a cell, since errors leave the site.

use crate::matrix::{DensifyError, Malformed, OutOfMemory, Shape};

/// An operation was given inputs of the wrong shapes.
#[derive(Clone, Debug, thiserror::Error)]
#[error("`{op}` needs {needs}, but got {}", list(.got))]
pub struct ShapeError {
    /// The operation's name.
    pub op: String,
    /// What it needs.
    pub needs: String,
    /// The shapes that it got.
    pub got: Vec<Shape>,
}

impl ShapeError {
    /// `op` needs something other than the shapes it `got`.
    pub fn new(op: impl ToString, needs: impl Into<String>, got: &[Shape]) -> Self {
        Self {
            op: op.to_string(),
            needs: needs.into(),
            got: got.to_vec(),
        }
    }
}

fn list(shapes: &[Shape]) -> String {
    match shapes {
        [] => "nothing".to_owned(),
        _ => shapes
            .iter()
            .map(Shape::to_string)
            .collect::<Vec<_>>()
            .join(" and "),
    }
}

/// A kernel could not produce its result.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ComputeError {
    /// The inputs have the wrong shapes.
    #[error(transparent)]
    Shape(#[from] ShapeError),
    /// The result does not fit in memory.
    #[error(transparent)]
    Memory(#[from] OutOfMemory),
    /// The inputs hold values that the operation is not defined for.
    #[error("{0}")]
    Domain(&'static str),
    /// A host's own operation is missing or has failed.
    #[error("the host's operation `{name}` {problem}")]
    Custom {
        /// The operation.
        name: String,
        /// What went wrong.
        problem: String,
    },
    /// This needs a value in memory, where the value is streamed and does not fit.
    #[error(
        "{0} needs all of its data in memory, and cannot stream it: select fewer rows or columns first, or ask the site's owner for a higher --memory"
    )]
    CannotStream(String),
    /// The files of a streamed value cannot be read.
    #[error("{0}")]
    Unreadable(String),
    /// Whoever asked for the work no longer wants it.
    #[error("the work was cancelled")]
    Cancelled,
}

impl From<Malformed> for ComputeError {
    fn from(Malformed(how): Malformed) -> Self {
        Self::Domain(how)
    }
}

impl From<DensifyError> for ComputeError {
    fn from(error: DensifyError) -> Self {
        match error {
            DensifyError::Memory(error) => Self::Memory(error),
            DensifyError::Text => Self::Domain(DensifyError::TEXT),
        }
    }
}
