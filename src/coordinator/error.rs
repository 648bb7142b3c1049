//! What can go wrong for an analyst.

use std::fmt;

use crate::net::{FailureKind, LinkError};
use crate::ops::{ComputeError, ShapeError};

/// The result of a call on a [`Session`](super::Session) or [`Matrix`](super::Matrix).
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The sorts of failure that a caller may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Shapes do not fit together, or an index is out of bounds.
    Shape,
    /// An operation is not defined for these values or arguments.
    Value,
    /// A dataset is missing, unreadable, or does not fit the others.
    Data,
    /// A site's release policy forbids it.
    Refused,
    /// It is past a limit, such as that on memory.
    Limit,
    /// A site is unknown, cannot be reached, or was lost.
    Connection,
    /// The caller cancelled it.
    Cancelled,
    /// A session that only plans was asked for a value.
    Unknown,
}

/// A failure, with its cause and the site and operation to blame.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    cause: Box<dyn std::error::Error + Send + Sync>,
    site: Option<String>,
    origin: Option<u32>,
}

impl Error {
    /// A failure of this kind.
    pub fn new(
        kind: ErrorKind,
        cause: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        Self(Box::new(Details {
            kind,
            cause: cause.into(),
            site: None,
            origin: None,
        }))
    }

    pub(super) fn value(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Value, message.into())
    }

    pub(crate) fn at_site(mut self, site: &str) -> Self {
        self.0.site = Some(site.to_owned());
        self
    }

    pub(super) fn with_origin(mut self, origin: Option<u32>) -> Self {
        self.0.origin = origin;
        self
    }

    /// What sort of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The site to blame, if one is.
    pub fn site(&self) -> Option<&str> {
        self.0.site.as_deref()
    }

    /// For a failure that showed only when the graph ran: the [origin](super::Session::set_origin)
    /// of the operation to blame. Other failures belong to the call that returned them.
    pub fn origin(&self) -> Option<u32> {
        self.0.origin
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.cause.fmt(f)
    }
}

impl std::error::Error for Error {}

impl From<ShapeError> for Error {
    fn from(cause: ShapeError) -> Self {
        Self::new(ErrorKind::Shape, cause)
    }
}

impl From<ComputeError> for Error {
    fn from(cause: ComputeError) -> Self {
        let kind = match cause {
            ComputeError::Shape(_) => ErrorKind::Shape,
            ComputeError::Memory(_) => ErrorKind::Limit,
            ComputeError::Cancelled => ErrorKind::Cancelled,
            _ => ErrorKind::Value,
        };
        Self::new(kind, cause)
    }
}

impl From<LinkError> for Error {
    fn from(cause: LinkError) -> Self {
        let kind = match (&cause, cause.failure().map(|failure| failure.kind)) {
            (_, Some(FailureKind::Refused)) => ErrorKind::Refused,
            (_, Some(FailureKind::Compute)) | (LinkError::Address(_), _) => ErrorKind::Value,
            (_, Some(FailureKind::Dataset)) | (LinkError::DataChanged { .. }, _) => ErrorKind::Data,
            (_, Some(FailureKind::Limit)) | (LinkError::Memory(_), _) => ErrorKind::Limit,
            (LinkError::Cancelled, _) => ErrorKind::Cancelled,
            _ => ErrorKind::Connection,
        };
        let site = cause.site().map(str::to_owned);
        let mut error = Self::new(kind, cause);
        error.0.site = site;
        error
    }
}
