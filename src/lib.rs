//! A GPU-accelerated federated worker runtime for matrices and tables.
//!
//! Sites hold parts of a matrix. Each runs a [`Worker`], which computes on its part with WGSL
//! kernels, or on the CPU where there is no adapter. An analyst's [`Session`] runs a program over
//! the whole. By default a worker releases only noisy sums, and never its records.
//!
//! # Computing over sites
//!
//! Operations on a [`Matrix`] are checked at once, and run when a value is needed. Here both sites
//! are workers inside the process. [`SessionBuilder::site`](coordinator::SessionBuilder::site) adds
//! one on another machine.
//!
//! ```
//! use fedmat::{ErrorKind, Over, Session};
//! use ndarray::Array2;
//!
//! let records = |first: usize| Array2::from_shape_fn((20, 2), |(row, col)| (first + row + col) as f64);
//! let session = Session::builder().dataset("north", "x", records(0)).dataset("south", "x", records(20)).build()?;
//! let x = session.federated(&["north/x", "south/x"])?;
//!
//! assert_eq!(x.mean(Over::Rows)?.to_array()?, ndarray::array![[19.5, 20.5]]);
//! assert_eq!(x.to_array().unwrap_err().kind(), ErrorKind::Refused);
//! # Ok::<(), fedmat::Error>(())
//! ```
//!
//! # Running DML
//!
//! A script adds to the same graph, so it takes and gives matrices.
//!
//! ```
//! use fedmat::Session;
//! use fedmat::dml::{Script, Value};
//!
//! let session = Session::builder().build()?;
//! let x = session.matrix(ndarray::array![[1.0, 2.0], [3.0, 4.0]]);
//! let results = Script::parse("total = sum(t(X) %*% X)")?.on(&session).input("X", x).run(&["total"])?;
//! assert!(matches!(results[..], [Value::Double(58.0)]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Embedding a worker
//!
//! A host serves its own arrays to the analysts whose keys it allows. They get noisy sums alone,
//! unless it names another [`Level`].
//!
//! ```
//! use fedmat::net::Identity;
//! use fedmat::{Level, Over, Session, Worker};
//! use ndarray::Array2;
//!
//! let analyst = Identity::generate();
//! let readings = Array2::from_shape_fn((100, 1), |(row, _)| row as f64);
//! let worker = Worker::builder().dataset("readings", readings).allow(analyst.id());
//! let worker = worker.release(Level::Summaries).start()?;
//!
//! let session = Session::builder().identity(analyst).site(worker.site("plant")?).build()?;
//! assert_eq!(session.federated(&["plant/readings"])?.sum(Over::All)?.to_scalar()?, 4950.0);
//! worker.shutdown();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Where things are
//!
//! | To | See |
//! |---|---|
//! | Compute on matrices and frames | [`Session`], [`Matrix`], [`Frame`] and [`coordinator`] |
//! | Fit a model, cluster, or describe columns | [`models`] |
//! | Run or explain a script | [`dml`] |
//! | Serve data from your own program | [`worker`], with keys from [`net`] and thresholds from [`policy`] |
//! | Choose a device, or run kernels with no network | [`engine`] and [`ops`] |
//! | Read and write files | [`io`] and [`matrix`] |
//!
//! # Features
//!
//! `gpu` brings in wgpu and the WGSL kernels, `plots` the pictures of `models`, `relay` the
//! way round firewalls, and `cli` the `fedmat` command. All are on by default.

#![warn(missing_docs)]

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod bench;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
pub mod coordinator;
mod cpu;
pub mod dml;
pub mod engine;
#[cfg(feature = "gpu")]
pub mod gpu;
pub mod io;
pub mod matrix;
pub mod models;
pub mod net;
pub mod ops;
pub mod policy;
pub mod worker;

/// The release of Arrow's arrays that [`worker::Dataset::from_arrow`] takes.
pub use arrow_array as arrow;
pub use coordinator::{Error, ErrorKind, Frame, Matrix, Result, Session};
pub use matrix::{Axis, Rect, Shape};
pub use ops::{Binary, Over, Reduction, Scan, Unary, Window};
pub use policy::Level;
pub use worker::Worker;
