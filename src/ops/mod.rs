//! The closed set of operations, each defined once: its shape, how it flows through row panels,
//! and its release class. Element-wise operations, reductions and scans are families.

mod axis_effect;
mod cancel;
#[cfg(feature = "gpu")]
mod clipping;
mod codes;
mod custom;
mod elementwise;
mod error;
mod exponential;
pub(crate) mod frame;
mod guarded;
pub(crate) mod math;
mod op;
mod pass;
mod program;
mod reduction;
#[cfg(test)]
pub(crate) mod samples;
mod scan;
mod shape_rule;
mod trigonometry;
mod window;

#[doc(hidden)]
pub use axis_effect::AxisEffect;
pub use cancel::Cancel;
pub use custom::{Extent, ReleaseClass, Signature};
pub use elementwise::{Binary, Unary};
#[doc(hidden)]
pub use elementwise::{BinaryKernel, UnaryKernel};
pub use error::{ComputeError, ShapeError};
#[doc(hidden)]
pub use frame::{Code, Coding, FrameOp};
#[doc(hidden)]
pub use guarded::Guarded;
pub use op::{ArgRule, CoxMatrix, Distribution, Factor, Number, Op, Ties};
pub(crate) use pass::{Flow, Pass};
pub use program::{Program, ProgramError, Slot, Step};
pub use reduction::{Over, Reduction};
pub use scan::Scan;
pub(crate) use shape_rule::broadcast;
pub use window::Window;
