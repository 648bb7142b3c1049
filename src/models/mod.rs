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

mod algorithms;
mod call;
mod design;
mod formula;
mod model;
mod results;
mod terms;

pub use algorithms::*;
pub use model::{Family, Model};
pub use results::*;

pub use crate::dml::report::{Coefficient, ColumnDescription, Description, ModelTable};
