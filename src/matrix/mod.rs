//! Shapes and the blocks of values that one machine holds.

mod block;
mod dense;
mod pool;
mod shape;
mod view;

pub use block::Block;
pub use dense::Dense;
pub use pool::{Buffer, OutOfMemory, Pool};
pub use shape::{Axis, Rect, Shape, Span};
pub use view::View;
