//! Why a script was refused or failed, shown with the line that caused it.

use std::fmt;
use std::path::PathBuf;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use super::source::{Origin, Sources, Span};
use crate::coordinator;
use crate::matrix::Shape;
use crate::ops::ShapeError;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// How many of the calls that led to an error are shown, beside the outermost.
const CALLS_SHOWN: usize = 3;

/// The cause of an [`Error`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The text is not DML.
    #[error("{0}")]
    Syntax(String),
    /// A name has no meaning where it is used.
    #[error("cannot find {what} `{name}`")]
    Undefined {
        /// What the name should stand for, such as "the variable".
        what: &'static str,
        /// The name.
        name: String,
    },
    /// The script calls a function that SystemDS has and fedmat does not.
    #[error("`{0}` is a SystemDS function that fedmat does not have")]
    Unsupported(String),
    /// A value has the wrong type.
    #[error("expected {expected}, found {found}")]
    Type {
        /// What would have done.
        expected: &'static str,
        /// What was there.
        found: String,
    },
    /// A call or an operator was given something that it cannot work with.
    #[error("{0}")]
    Invalid(String),
    /// The script goes past one of the stated limits.
    #[error("more than {most} {what}")]
    Limit {
        /// What is counted.
        what: &'static str,
        /// The limit.
        most: usize,
    },
    /// The script called `stop`, or an `assert` failed.
    #[error("{0}")]
    Stopped(String),
    /// The session's [cancel flag](coordinator::Session::cancel) was set.
    #[error("the script was cancelled")]
    Cancelled,
    /// A script could not be read.
    #[error("cannot read {}: {cause}", .path.display())]
    Read {
        /// The script.
        path: PathBuf,
        /// Why not.
        cause: std::io::Error,
    },
    /// Printed text could not be written, or the system refused a thread.
    #[error(transparent)]
    System(#[from] std::io::Error),
    /// An operation on matrices failed, here or at a site.
    #[error(transparent)]
    Matrix(#[from] coordinator::Error),
}

/// A failure with its place in the script. It displays as rustc's errors do.
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    span: Option<Span>,
    label: Option<String>,
    help: Option<String>,
    /// The calls that led here, innermost first.
    calls: Vec<Span>,
    is_late: bool,
    sources: Option<Sources>,
}

impl Error {
    /// The cause.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// The name of the file and the line, from 1, that caused it.
    pub fn location(&self) -> Option<(&str, usize)> {
        let span = self.0.span?;
        let source = self.0.sources.as_ref()?.of(span);
        Some((&source.name, source.line(span)))
    }

    /// The report with colours, for a terminal.
    pub fn styled(&self) -> String {
        self.render(Level::ERROR, &Renderer::styled())
    }

    pub(super) fn syntax(message: impl Into<String>, span: Span) -> Self {
        Self::from(ErrorKind::Syntax(message.into())).at(span)
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        ErrorKind::Invalid(message.into()).into()
    }

    pub(super) fn shapes(function: &str, needs: &str, got: &[Shape]) -> Self {
        coordinator::Error::from(ShapeError::new(function, needs, got)).into()
    }

    /// `name` is unknown. The help offers the most similar of the `known` names.
    pub(crate) fn undefined<'a>(
        what: &'static str,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let error = Self::from(ErrorKind::Undefined {
            what,
            name: name.to_owned(),
        });
        let lower = name.to_lowercase();
        let near = known
            .into_iter()
            .filter(|other| *other != name && other.len().abs_diff(name.len()) <= 3)
            .map(|other| (strsim::osa_distance(&lower, &other.to_lowercase()), other))
            .filter(|(distance, _)| *distance <= (name.len() + 1) / 3);
        match near.min() {
            Some((_, nearest)) => error.help(format!("did you mean `{nearest}`?")),
            None => error,
        }
    }

    /// Places the error, unless something nearer to its cause has.
    pub(super) fn at(mut self, span: Span) -> Self {
        self.0.span = self
            .0
            .span
            .or(Some(span).filter(|span| *span != Span::NOWHERE));
        self
    }

    /// Places an error that surfaced after the code that caused it, so the calls in progress say
    /// nothing about it.
    pub(super) fn made_at(
        self,
        Origin {
            span,
            outermost_call,
        }: Origin,
    ) -> Self {
        let mut error = self.at(span);
        error.0.calls = outermost_call
            .into_iter()
            .filter(|call| ![span, Span::NOWHERE].contains(call))
            .collect();
        error.0.is_late = true;
        error
    }

    /// Without its place, for a caller who wrote no script.
    pub(crate) fn unplaced(mut self) -> Self {
        (self.0.span, self.0.calls) = (None, Vec::new());
        self
    }

    pub(super) fn span(&self) -> Option<Span> {
        self.0.span
    }

    /// Sets the words beside the marked span, unless there are some.
    pub(super) fn label(mut self, label: impl Into<String>) -> Self {
        self.0.label.get_or_insert_with(|| label.into());
        self
    }

    /// Sets the advice under the excerpt, unless there is some.
    pub(crate) fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help.get_or_insert_with(|| help.into());
        self
    }

    /// Notes a call on the way out. Past the first few, only the outermost is kept.
    pub(super) fn called_from(mut self, call: Span) -> Self {
        if self.0.span.is_none() {
            return self.at(call);
        }
        if !self.0.is_late && self.0.span != Some(call) && !self.0.calls.contains(&call) {
            self.0.calls.truncate(CALLS_SHOWN);
            self.0.calls.push(call);
        }
        self
    }

    pub(super) fn with_sources(mut self, sources: &Sources) -> Self {
        self.0.sources = Some(sources.clone());
        self
    }

    fn render(&self, level: Level, renderer: &Renderer) -> String {
        let Details {
            kind,
            span,
            label,
            help,
            calls,
            sources,
            ..
        } = &*self.0;
        let excerpt = |span: Span, label: Option<&str>| {
            let source = sources.as_ref()?.of(span);
            let mark = AnnotationKind::Primary
                .span(source.range(span))
                .label(label.map(str::to_owned));
            Some(
                Snippet::source(&source.text)
                    .path(&source.name)
                    .annotation(mark),
            )
        };
        let cause = level
            .primary_title(kind.to_string())
            .elements(span.and_then(|span| excerpt(span, label.as_deref())))
            .elements(help.as_ref().map(|help| Level::HELP.message(help)));
        let calls = calls.iter().map(|&call| {
            Level::NOTE
                .secondary_title("called from here")
                .elements(excerpt(call, None))
        });
        renderer.render(&std::iter::once(cause).chain(calls).collect::<Vec<_>>())
    }
}

impl<Cause: Into<ErrorKind>> From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self(Box::new(Details {
            kind: cause.into(),
            span: None,
            label: None,
            help: None,
            calls: vec![],
            is_late: false,
            sources: None,
        }))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(Level::ERROR, &Renderer::plain()))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Something that the analyst should know of, such as a step that collects a federated matrix.
#[derive(Debug)]
pub struct Warning(Error);

impl Warning {
    pub(super) fn new(message: String, origin: Origin, sources: &Sources) -> Self {
        Self(
            Error::invalid(message)
                .made_at(origin)
                .with_sources(sources),
        )
    }

    /// What it says, without its place.
    pub fn message(&self) -> String {
        self.0.kind().to_string()
    }

    /// The report with colours, for a terminal.
    pub fn styled(&self) -> String {
        self.0.render(Level::WARNING, &Renderer::styled())
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.render(Level::WARNING, &Renderer::plain()))
    }
}
