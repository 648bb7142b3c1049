//! Shapes and the blocks of values that one machine holds.

mod block;
mod dense;
mod frame;
mod pool;
mod pooled;
mod shape;
mod sparse;
mod view;

pub use block::{Block, DensifyError};
pub use dense::{Dense};
pub use frame::{Column, ColumnKind, Columns, Text};
#[doc(hidden)]
pub use frame::{Labels};
pub use pool::{OutOfMemory, Pool};
#[doc(hidden)]
pub use pool::{Buffer};
#[doc(hidden)]
pub use pooled::{Pooled};
pub use shape::{Axis, Rect, Shape, Span};
pub use sparse::{Malformed, Sparse};
#[doc(hidden)]
pub use sparse::{SparseRow};
pub use view::{View};
