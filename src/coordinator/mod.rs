//! The analyst's side: a lazy graph over federated matrices, and the Rust API to it.
//!
//! An operation on a [`Matrix`] applies its placement rule at once, which adds nodes that each
//! belong to one machine. Nothing runs until a value is needed. DML, Python and `explain` all go
//! through this API.

mod api;
mod error;
mod graph;
mod placement;
mod profile;

pub(crate) use api::aggregate::Scale;
pub use api::aggregate::{
    CentreSums, ColumnStatistics, ColumnSummary, CoxOptions, CoxSums, Ties, Withheld, Withholding,
};
pub use api::builder::*;
pub(crate) use api::frame::{Count, Counts};
pub use api::frame::{Frame, TransformSpec};
pub use api::matrix::{Matrix, Piece};
pub use api::session::{Notice, Session};
pub use error::{Error, ErrorKind, Result};
pub(crate) use graph::plan::{Action, PlannedStep};
pub use placement::arithmetic::Operand;
pub use placement::arrange::Triangle;
pub use placement::tabulate::Aggregate;
pub use profile::{LineProfile, Profile};
