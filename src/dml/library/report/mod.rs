//! The tables that `formatTable` and `columnSummary` print.

mod description;
mod table;
mod text;

pub use description::{ColumnDescription, Description};
pub use table::{Coefficient, ModelTable};
pub(super) use text::significant;
