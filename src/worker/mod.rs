//! Serves a site's data.

pub mod datasets;
