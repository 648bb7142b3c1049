//! Rust values that Python holds.

use std::any::Any;
use std::ffi::CStr;
use std::ops::Deref;
use std::sync::Arc;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

const NAME: &CStr = c"fedmat._native.Capsule";

type Contents = Arc<dyn Any + Send + Sync>;

/// A value that is opaque to Python, and lives as long as Python refers to it.
pub struct Capsule<T>(pub Arc<T>);

impl<T> Capsule<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Deref for Capsule<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<'py, T: Any + Send + Sync> IntoPyObject<'py> for Capsule<T> {
    type Target = PyCapsule;
    type Output = Bound<'py, PyCapsule>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        PyCapsule::new_with_value::<Contents>(py, self.0, NAME)
    }
}

impl<T: Any + Send + Sync> FromPyObject<'_, '_> for Capsule<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        let pointer = object.cast::<PyCapsule>()?.pointer_checked(Some(NAME))?;
        // SAFETY: every capsule with this name was made above, and `object` keeps this one alive.
        let contents = unsafe { pointer.cast::<Contents>().as_ref() }.clone();
        contents.downcast().map(Self).map_err(|_| PyTypeError::new_err("this handle is of another kind"))
    }
}
