//! File formats, frames and sparse data.
