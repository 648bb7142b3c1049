//! The library of algorithms as typed functions, and models from R's formulas.
//!
//! Each function gives a builder whose settings have DML's defaults, and whose `run` gives the
//! result:
//!
//! ```
//! use fedmat::{Session, models};
//! use ndarray::array;
//!
//! let session = Session::builder().build()?;
//! let x = session.matrix(array![[0.0, 0.1], [0.1, 0.0], [9.0, 9.1], [9.1, 9.0]]);
//! let clusters = models::kmeans(&x).k(2).seed(1).run()?;
//! let labels = clusters.labels.to_dense()?.to_vec();
//! assert!(labels[0] == labels[1] && labels[1] != labels[2]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Model`] builds its terms from the columns of a frame, and gives the table that R prints:
//!
//! ```no_run
//! use fedmat::Session;
//! use fedmat::models::{Family, Model};
//!
//! let session = Session::builder().folder("north", "data/north").folder("south", "data/south").build()?;
//! let patients = session.federated_frame(&["north/patients.csv", "south/patients.csv"])?;
//! let table = Model::new("diabetes ~ sex * bmi + log(hdl)", Family::Binomial)?.fit(&patients)?;
//! println!("{table}");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`derive()`] and [`subset`] prepare a frame in the same language. [`Description`], [`TableOne`],
//! [`CrossTable`], [`Histogram`] and [`Survival`] describe one, and each is a [`Report`].

mod algorithms;
mod by_site;
mod call;
mod cohort;
mod cross_table;
mod design;
mod distributions;
mod expression;
mod formula;
mod histogram;
mod model;
mod objections;
#[cfg(feature = "plots")]
mod plot;
mod report;
mod results;
mod spline;
mod survival;
mod table_one;
mod terms;

pub use algorithms::*;
pub use by_site::{BySite, Pooled, SiteFit};
#[cfg(feature = "cli")]
pub(crate) use cohort::columns_needed;
pub use cohort::{derive, subset, subset_for_noise};
pub use cross_table::CrossTable;
pub use histogram::{Bins, Histogram};
pub use model::{Family, Model};
pub use report::Report;
pub use results::*;
pub use survival::{Curve, LogRank, Survival};
pub use table_one::{LevelCounts, TableOne, Variable};

pub use crate::dml::report::{Coefficient, ColumnDescription, Description, Grid, ModelTable};
