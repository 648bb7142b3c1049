//! The lazy graph and the Rust API.
