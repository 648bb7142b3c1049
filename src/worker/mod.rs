//! Serves a site's data: the program behind `fedmat worker`, and the way to embed one in a host.
//!
//! Start from [`Worker::builder`].

mod audit;
mod builder;
mod catalog;
mod connection;
pub mod datasets;
#[cfg(test)]
mod fuzz;
mod grants;
mod handle;
mod limits;
mod metrics;
#[cfg(test)]
mod neighbours;
mod server;
mod shared;
mod source;

pub use audit::{Action, AuditEvent, AuditLog, Verdict};
pub use builder::{StartError, WorkerBuilder};
pub use datasets::DatasetError;
pub use grants::{Access, Admission, ColumnRef, Grant, Grants};
pub use handle::Worker;
pub use limits::{ByteSize, InvalidSize, Limits};
pub use metrics::{Latencies, Metrics};
pub use source::{AsyncDataSource, DataSource, Dataset, SourceError};
