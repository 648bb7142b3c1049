//! Serves a site's data.
