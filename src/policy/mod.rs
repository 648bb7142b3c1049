//! The one gate through which values leave a worker.
