//! DML, the script language of Apache SystemDS.
//!
//! A [`Script`] is parsed and checked once. Running it adds nodes to a
//! [`Session`](crate::coordinator::Session)'s graph, exactly as the Rust API does, so nothing here
//! knows where a matrix lives or how it is computed.

mod builtins;
mod error;
mod explain;
mod format;
mod interpreter;
mod library;
mod program;
mod script;
mod signature;
mod source;
mod syntax;
mod systemds;
mod value;

pub(crate) use error::Result;
pub use error::{Error, ErrorKind, Warning};
pub use explain::{Outcome, Plan, Step, Way, Work};
pub(crate) use library::report;
pub use script::{Loader, Run, Script};
pub use value::{List, Value};

/// The name of each function that is written in Rust, and of each element-wise operator.
#[doc(hidden)]
pub fn operation_names() -> Vec<&'static str> {
    let operators = crate::Binary::ALL
        .iter()
        .map(|member| member.name())
        .chain(crate::Unary::ALL.iter().map(|member| member.name()));
    builtins::names().chain(operators).collect()
}
