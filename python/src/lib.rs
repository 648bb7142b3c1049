//! `fedmat._native`: plain functions over the Rust API, from which the Python package builds its
//! classes.
//!
//! `fedmat/_native.pyi` gives each one's signature as Python sees it.

mod failure;
mod fork;
mod frame;
mod gate;
mod hooks;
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
    use crate::fork::count_forks;
    #[pymodule_export]
    use crate::frame::{
        collect_frame, complete, constant_column, equals, federated_frame, filter_frame,
        frame_cells, frame_columns, levels, local_frame, missing, read_frame, select, slice_frame,
        to_frame, to_matrix, transform_apply, transform_encode, with_column, with_levels,
        write_frame,
    };
    #[pymodule_export]
    use crate::matrix::{
        aggregate, assign, binary, bind, call_at_sites, cholesky, collect, count_edges, diag,
        eigen, federated, filter_rows, if_else, inverse, lag, local, matmul, mean, noisy_sum,
        operation_names, pieces, positions, qr_factor, quantiles, read, reduce, reshape, reverse,
        roll, rolling, row_arg_extreme, save_at_sites, scalar, scan, seq, shape, slice, solve,
        sort_index, tabulate, take_rows, transpose, triangle, unary, unary_names, unique_rows,
        variance, write,
    };
    #[pymodule_export]
    use crate::models::{
        cross_table, derive, describe, fit, fit_by_site, histogram, model_table, subset, survival,
        table_one,
    };
    #[pymodule_export]
    use crate::script::{call_function, explain_script, run_script};
    #[pymodule_export]
    use crate::session::{
        close_session, compute, identity, identity_id, open_session, site_names, start_profile,
        stats, stop_profile,
    };
    #[pymodule_export]
    use crate::worker::{close_worker, metrics, set_dataset, set_grants, start_worker};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn command(py: Python, args: Vec<OsString>) -> u8 {
        py.detach(|| fedmat::cli::main(args))
    }
}
