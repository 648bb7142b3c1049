//! The analyst's side: a lazy graph over federated matrices, and the Rust API to it.
//!
//! An operation on a [`Matrix`] applies its placement rule at once, which adds nodes that each belong to one machine.
//! Nothing runs until a value is needed. DML, Python and `explain` all go through this API.

mod arithmetic;
mod arrange;
mod builder;
mod error;
mod evaluate;
mod exit;
mod frame;
mod graph;
mod layout;
mod linear_algebra;
mod matrix;
mod node;
mod open;
mod plan;
mod product;
mod quantile;
mod scan;
mod session;
mod sites;
mod statistics;
mod tabulate;

pub use arithmetic::Operand;
pub use arrange::Triangle;
pub use builder::*;
pub use error::{Error, ErrorKind, Result};
pub use exit::{CentreSums, ColumnStatistics, ColumnSummary, CoxSums, Ties, Withheld, Withholding};
pub use frame::{Frame, TransformSpec};
pub use matrix::{Matrix, Piece};
pub(crate) use plan::*;
pub use session::{Notice, Session};
pub use tabulate::Aggregate;
