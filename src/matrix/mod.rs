//! Shapes and the blocks of values that one machine holds.

mod block;
pub(crate) mod date;
mod dense;
mod frame;
mod parallel;
mod pool;
mod pooled;
mod shape;
mod sparse;
mod view;

pub use block::{Block, DensifyError};
pub use dense::Dense;
#[doc(hidden)]
pub use frame::Labels;
pub use frame::{Column, ColumnKind, Columns, Text};
#[doc(hidden)]
pub use pool::Buffer;
pub use pool::{OutOfMemory, Pool, Reservation};
#[doc(hidden)]
pub use pooled::Pooled;
pub use shape::{Axis, Rect, Shape, Span};
#[doc(hidden)]
pub use sparse::SparseRow;
pub use sparse::{Malformed, Sparse};
pub use view::View;
