//! Why an analyst got no answer from the sites.

use std::io;
use std::time::Duration;

use crate::matrix::OutOfMemory;
use crate::net::{ConnectionError, Failure, FailureKind};

/// A data address leads nowhere, or a round trip failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LinkError {
    /// A data address has no site or no path.
    #[error("`{0}` is not a data address: write NAME/path or HOST:PORT/path")]
    Address(String),
    /// A data address names a site that is not known.
    #[error("`{name}` is not a known site{}: add it with `fedmat site add`, or pass `--site NAME=DIR`", known_as(.known))]
    UnknownSite {
        /// What the address calls it.
        name: String,
        /// The names of the known sites.
        known: Vec<String>,
    },
    /// A site answered that it could not, or would not, carry out the request.
    #[error("site `{site}`: {failure}{}", our_release(.failure))]
    Failed {
        /// The site's name.
        site: String,
        /// Its answer.
        failure: Failure,
    },
    /// A site cannot be reached, was lost, or broke the protocol.
    #[error("site `{site}`{}: {cause}", .address.as_ref().map(|address| format!(" at {address}")).unwrap_or_default())]
    Connection {
        /// The site's name.
        site: String,
        /// Where it listens, unless it dials in.
        address: Option<String>,
        /// What happened.
        cause: ConnectionError,
    },
    /// A site dials in, and nothing listens for it.
    #[error("site `{0}` has no address, so it must dial in: pass `--listen ADDR`")]
    NotListening(String),
    /// Sites did not dial in.
    #[error("waited {} for these sites to dial in: {}", humantime::format_duration(*.waited), .sites.join(", "))]
    Absent {
        /// Their names.
        sites: Vec<String>,
        /// How long they had.
        waited: Duration,
    },
    /// A site came back with other data than the run began with.
    #[error("site `{site}`: `{path}` changed while the site was away, so the run cannot go on")]
    DataChanged {
        /// The site's name.
        site: String,
        /// The dataset.
        path: String,
    },
    /// A reply does not fit in the analyst's memory.
    #[error(transparent)]
    Memory(#[from] OutOfMemory),
    /// The analyst's own socket or thread cannot be made.
    #[error("cannot start the network: {0}")]
    Start(#[from] io::Error),
    /// The analyst gave up.
    #[error("the work was cancelled")]
    Cancelled,
}

impl LinkError {
    /// The site's own answer, if it gave one.
    pub fn failure(&self) -> Option<&Failure> {
        if let Self::Failed { failure, .. } = self {
            Some(failure)
        } else {
            None
        }
    }

    /// The name of the site that is to blame, if one is.
    pub fn site(&self) -> Option<&str> {
        match self {
            Self::Failed { site, .. }
            | Self::Connection { site, .. }
            | Self::DataChanged { site, .. } => Some(site),
            Self::NotListening(site) => Some(site),
            _ => None,
        }
    }
}

/// The site names its own release where it does not know an operation.
fn our_release(failure: &Failure) -> &'static str {
    const ADVICE: &str = concat!(
        ", and this is fedmat ",
        env!("CARGO_PKG_VERSION"),
        ": ask the site's owner to upgrade"
    );
    if failure.kind == FailureKind::Unknown {
        ADVICE
    } else {
        ""
    }
}

fn known_as(names: &[String]) -> String {
    if names.is_empty() {
        String::new()
    } else {
        format!(" (known: {})", names.join(", "))
    }
}
