//! `fedmat._native`: plain functions over the Rust API, from which the Python package builds its
//! classes.
//!
//! `fedmat/_native.pyi` gives each one's signature as Python sees it.

mod failure;
mod fork;
mod frame;
mod gate;
mod interrupt;
mod matrix;
mod models;
mod origin;
mod script;
mod session;
mod settings;
mod table;
mod worker;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::fork::{count_forks};
    #[pymodule_export]
    use crate::frame::{local_frame, federated_frame, read_frame, write_frame, frame_columns, to_frame, frame_cells, collect_frame, select, slice_frame, filter_frame, complete, missing, equals, levels, to_matrix, transform_encode, transform_apply};
    #[pymodule_export]
    use crate::matrix::{local, federated, read, write, save_at_sites, shape, pieces, collect, scalar, transpose, unary, binary, if_else, reduce, mean, variance, row_arg_extreme, unary_names, quantiles, scan, matmul, slice, assign, take_rows, filter_rows, reverse, bind, reshape, diag, triangle, solve, inverse, cholesky, eigen, call_at_sites};
    #[pymodule_export]
    use crate::models::{fit, model_table, describe};
    #[pymodule_export]
    use crate::script::{run_script, call_function, explain_script};
    #[pymodule_export]
    use crate::session::{identity, identity_id, open_session, close_session, site_names, stats, compute};
    #[pymodule_export]
    use crate::worker::{start_worker, close_worker, set_dataset, set_grants, metrics};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn command(py: Python, args: Vec<OsString>) -> u8 {
        py.detach(|| fedmat::cli::main(args))
    }
}
