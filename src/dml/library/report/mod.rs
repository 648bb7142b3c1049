//! The tables that `formatTable` and `columnSummary` print, and the forms that any table is saved in.

mod description;
mod grid;
mod noisy_summary;
mod table;
mod text;

pub use description::{ColumnDescription, Description};
pub use grid::Grid;
pub use table::{Coefficient, ModelTable};
pub(crate) use text::{noise_note, significant};
