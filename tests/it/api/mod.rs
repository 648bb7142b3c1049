//! The Rust API over real workers.
