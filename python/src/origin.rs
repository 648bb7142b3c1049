//! Numbers the lines of Python that ask for operations, so that a failure that shows later can name
//! its line.

use std::sync::Arc;

use parking_lot::Mutex;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;
use rustc_hash::FxHashMap;

/// Scripts number their own operations from 1, in the same session.
const FIRST: u32 = 1 << 31;

#[derive(Default)]
pub struct Origins(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// By the address of a code object and the position of an instruction in it.
    numbers: FxHashMap<(usize, i64), u32>,
    /// Each origin's line, and its code object, whose address must not be used again.
    lines: Vec<(Arc<Line>, Py<PyAny>)>,
}

pub struct Line {
    pub file: String,
    pub number: u32,
    pub text: String,
}

impl Origins {
    /// The origin for the innermost call from outside the package.
    pub fn of_caller(&self, py: Python) -> PyResult<u32> {
        static GET_FRAME: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let mut frame = GET_FRAME.import(py, "sys", "_getframe")?.call0()?;
        while is_ours(&frame)? {
            match frame.getattr(intern!(py, "f_back"))? {
                outer if outer.is_none() => break,
                outer => frame = outer,
            }
        }
        let code = frame.getattr(intern!(py, "f_code"))?;
        let key = (
            code.as_ptr() as usize,
            frame.getattr(intern!(py, "f_lasti"))?.extract()?,
        );
        if let Some(&number) = self.0.lock().numbers.get(&key) {
            return Ok(number);
        }
        let (file, number): (String, Option<u32>) = (
            code.getattr("co_filename")?.extract()?,
            frame.getattr("f_lineno")?.extract()?,
        );
        let number = number.unwrap_or(0);
        let text: String = py
            .import("linecache")?
            .call_method1("getline", (&file, number))?
            .extract()?;
        let line = Arc::new(Line {
            file,
            number,
            text: text.trim().to_owned(),
        });
        let known = &mut *self.0.lock();
        let number = FIRST + known.lines.len() as u32;
        known.lines.push((line, code.unbind()));
        known.numbers.insert(key, number);
        Ok(number)
    }

    pub fn line(&self, origin: u32) -> Option<Arc<Line>> {
        Some(
            self.0
                .lock()
                .lines
                .get(origin.checked_sub(FIRST)? as usize)?
                .0
                .clone(),
        )
    }
}

/// `contextlib` stands between a `with` statement and the package's context managers.
fn is_ours(frame: &Bound<PyAny>) -> PyResult<bool> {
    let py = frame.py();
    let globals = frame.getattr(intern!(py, "f_globals"))?;
    let has = |key, value| match globals.cast::<PyDict>()?.get_item(key)? {
        Some(found) => found.eq(value),
        None => Ok(false),
    };
    Ok(has(intern!(py, "__package__"), intern!(py, "fedmat"))?
        || has(intern!(py, "__name__"), intern!(py, "contextlib"))?)
}
