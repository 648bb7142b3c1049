//! The one way from Python into a session. It releases the interpreter lock, honours Ctrl-C, turns
//! failures into exceptions and notices into warnings.

use std::any::Any;
use std::ops::Deref;
use std::sync::Arc;

use fedmat::Session;
use fedmat::engine::Cancel;
use parking_lot::Mutex;
use pyo3::prelude::*;
use rustc_hash::FxHashMap;

use crate::failure::Failure;
use crate::fork::Owner;
use crate::interrupt;
use crate::origin::Origins;

/// A session as Python holds it. Clones share one session.
#[pyclass(frozen, module = "fedmat._native")]
#[derive(Clone)]
pub struct Gate(Arc<Shared>);

struct Shared {
    /// `None` once the session is closed.
    open: Mutex<Option<Open>>,
    /// It is never freed, because a signal handler on another thread may still be reading it.
    cancel: &'static Cancel,
    origins: Origins,
    owner: Owner,
}

struct Open {
    session: Session,
    /// The matrices and frames that Python refers to. Each keeps the session alive, so closing must
    /// reach them all.
    values: FxHashMap<u64, Box<dyn Any + Send>>,
    next_key: u64,
}

fn closed() -> PyErr {
    Failure::argument("the session is closed: get the values that you need before it closes").into()
}

impl Gate {
    pub fn new(session: Session) -> Self {
        let cancel = Box::leak(Box::new(session.cancel().clone()));
        let open = Open {
            session,
            values: FxHashMap::default(),
            next_key: 0,
        };
        Self(Arc::new(Shared {
            open: Mutex::new(Some(open)),
            cancel,
            origins: Origins::default(),
            owner: Owner::current(),
        }))
    }

    /// Every operation comes through here, since any of them may start work to keep the graph
    /// small.
    pub fn run<T: Send, E: Into<Failure>>(
        &self,
        py: Python,
        work: impl FnOnce(&Session) -> Result<T, E> + Send,
    ) -> PyResult<T> {
        if !self.0.owner.is_current() {
            return Err(Failure::argument(
                "a session does not survive a fork: make one in each process",
            )
            .into());
        }
        let session = self.0.open.lock().as_ref().map(|open| open.session.clone());
        let session = session.ok_or_else(closed)?;
        let origin = self.0.origins.of_caller(py)?;
        let origins = &self.0.origins;
        let (outcome, notices) = interrupt::cancelling(py, self.0.cancel, move || {
            session.name_origin(origin, || {
                let line = origins
                    .line(origin)
                    .expect("the origin has just been numbered");
                (format!("{}:{}", line.file, line.number), line.text.clone())
            });
            session.set_origin(origin);
            let outcome = work(&session).map_err(Into::into);
            // The time until the next call is Python's own.
            session.set_origin(0);
            (outcome, session.take_notices())
        })?;
        let value = outcome.map_err(|failure| self.blame(py, failure, origin))?;
        notices
            .into_iter()
            .try_for_each(|notice| warn(py, &notice.message))?;
        Ok(value)
    }

    /// The exception for `failure`, which names the line that asked for the operation if that is
    /// not this call's.
    fn blame(&self, py: Python, failure: Failure, current: u32) -> PyErr {
        let line = failure
            .origin
            .filter(|&origin| origin != current)
            .and_then(|origin| self.0.origins.line(origin));
        let error = PyErr::from(failure);
        let noted = line.map(|line| {
            error.add_note(
                py,
                format!(
                    "The operation that failed comes from {}, line {}.",
                    line.file, line.number
                ),
            )
        });
        noted.and_then(Result::err).unwrap_or(error)
    }

    /// Frees everything, at the sites too, and stops the embedded workers.
    pub fn close(&self, py: Python) {
        self.0.close(py);
    }

    pub fn keep(&self, value: impl Any + Send) -> PyResult<Handle> {
        let key = self.0.open.lock().as_mut().map(|open| {
            open.next_key += 1;
            open.values.insert(open.next_key, Box::new(value));
            open.next_key
        });
        Ok(Handle {
            gate: self.clone(),
            key: key.ok_or_else(closed)?,
        })
    }

    /// [Runs](Gate::run) work that gives a matrix or frame.
    pub fn make<T: Any + Send>(
        &self,
        py: Python,
        work: impl FnOnce(&Session) -> fedmat::Result<T> + Send,
    ) -> PyResult<Handle> {
        self.keep(self.run(py, work)?)
    }
}

impl Shared {
    fn close(&self, py: Python) {
        let open = self.open.lock().take();
        py.detach(|| self.owner.release(open));
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        Python::try_attach(|py| self.close(py));
        // While Python exits, there is nothing to attach to.
        self.owner.release(self.open.get_mut().take());
    }
}

pub fn warn(py: Python, message: &str) -> PyResult<()> {
    py.import("fedmat._errors")?
        .call_method1("warn", (message,))
        .map(drop)
}

/// How Python refers to a matrix or frame.
#[pyclass(frozen, module = "fedmat._native")]
pub struct Handle {
    gate: Gate,
    key: u64,
}

impl Drop for Handle {
    fn drop(&mut self) {
        let value = self
            .gate
            .0
            .open
            .lock()
            .as_mut()
            .and_then(|open| open.values.remove(&self.key));
        drop(value);
    }
}

/// The matrix or frame behind a [`Handle`], as an argument.
pub struct Held<T> {
    pub gate: Gate,
    pub value: T,
}

impl<T: Sync> Held<T> {
    pub fn run<U: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&T) -> fedmat::Result<U> + Send,
    ) -> PyResult<U> {
        self.gate.run(py, |_| work(&self.value))
    }

    pub fn make<U: Any + Send>(
        &self,
        py: Python,
        work: impl FnOnce(&T) -> fedmat::Result<U> + Send,
    ) -> PyResult<Handle> {
        self.gate.keep(self.run(py, work)?)
    }
}

impl<T> Deref for Held<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Any + Clone> FromPyObject<'_, '_> for Held<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        let handle = object.cast::<Handle>()?;
        let Handle { gate, key } = handle.get();
        let value = gate
            .0
            .open
            .lock()
            .as_ref()
            .map(|open| open.values[key].downcast_ref::<T>().cloned());
        let value = value
            .ok_or_else(closed)?
            .ok_or_else(|| Failure::argument("a frame and a matrix are mixed up"))?;
        Ok(Self {
            gate: gate.clone(),
            value,
        })
    }
}
