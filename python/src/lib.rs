//! `fedmat._native`: plain functions over the Rust API, from which the Python package builds its classes.
//!
//! `fedmat/_native.pyi` gives each one's signature as Python sees it.

/// Defines functions, and a `register` that adds them to the module. Python passes their arguments by position.
macro_rules! exports {
    ($($(#[$doc:meta])* fn $name:ident($py:ident $(, $arg:ident: $type:ty)* $(,)?) -> $result:ty $body:block)*) => {
        $(
            $(#[$doc])*
            #[allow(clippy::extra_unused_lifetimes, clippy::too_many_arguments)]
            fn $name<'py>($py: Python<'py> $(, $arg: $type)*) -> $result $body
        )*

        pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
            $(module.add(
                stringify!($name),
                pyo3::types::PyCFunction::new_closure(module.py(), None, None, |args, _| {
                    let ($($arg,)*) = args.extract()?;
                    pyo3::IntoPyObjectExt::into_py_any($name(args.py() $(, $arg)*)?, args.py())
                })?,
            )?;)*
            Ok(())
        }
    };
}

mod capsule;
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

use std::ffi::OsString;
use std::ptr::null_mut;

use pyo3::ffi;
use pyo3::prelude::*;

exports! {
    fn command(py, args: Vec<OsString>) -> PyResult<u8> {
        Ok(py.detach(|| fedmat::cli::main(args)))
    }
}

fn populate(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let parts = [
        register,
        fork::register,
        frame::register,
        matrix::register,
        models::register,
        script::register,
        session::register,
        worker::register,
    ];
    parts.iter().try_for_each(|register| register(module))?;
    module.add("VERSION", env!("CARGO_PKG_VERSION"))
}

/// What Python calls to import the module.
#[unsafe(no_mangle)]
extern "C" fn PyInit__native() -> *mut ffi::PyObject {
    let definition = Box::leak(Box::new(ffi::PyModuleDef {
        m_base: ffi::PyModuleDef_HEAD_INIT,
        m_name: c"_native".as_ptr(),
        m_doc: null_mut(),
        m_size: -1,
        m_methods: null_mut(),
        m_slots: null_mut(),
        m_traverse: None,
        m_clear: None,
        m_free: None,
    }));
    Python::attach(|py| {
        // SAFETY: the definition lives for ever, and the call returns a new reference or sets an error.
        let module = unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyModule_Create(definition)) };
        let populated = module.and_then(|module| populate(module.cast()?).map(|()| module));
        populated.map(Bound::into_ptr).unwrap_or_else(|error| {
            error.restore(py);
            null_mut()
        })
    })
}
