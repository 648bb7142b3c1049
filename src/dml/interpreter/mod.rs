//! Walks the tree. Scalars are computed here; everything about matrices becomes a node of the
//! session's graph.

mod call;
mod expression;
pub mod index;
pub mod operators;
mod statement;

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use rustc_hash::FxHashMap;

pub use call::on_large_stack;
pub use statement::Counter;

use super::error::{Error, ErrorKind, Result, Warning};
use super::explain::Planner;
use super::program::{Callee, ModuleId, Program};
use super::source::{Origin, Span};
use super::syntax::ast::{Function, Slot};
use super::value::Value;
use crate::coordinator::Session;

pub struct Interpreter<'a> {
    /// A copy, since `eval` can load more files.
    pub program: Program,
    pub session: &'a Session,
    pub output: &'a mut (dyn Write + Send),
    /// Set while a script is planned and not run.
    pub planner: Option<Planner>,
    /// The variables of every call in progress.
    pub slots: Vec<Option<Value>>,
    warn: &'a mut (dyn FnMut(Warning) + Send),
    /// Takes the status line of a long fit, which is empty once that has ended.
    pub progress: &'a mut (dyn FnMut(&str) + Send),
    pub started: Instant,
    arguments: &'a [(String, Value)],
    /// The calls in progress, outermost first.
    pub calls: Vec<Span>,
    origins: FxHashMap<u32, Origin>,
    /// By origin and by the line that a profile lists it under.
    origin_ids: FxHashMap<(Origin, Span), u32>,
    statements_run: u64,
    stack_top: usize,
}

/// Something done to values.
pub type Operation<'a> = &'a dyn Fn(&mut Interpreter, Vec<Value>) -> Result<Value>;

/// The function being run.
pub struct Frame<'a> {
    pub function: &'a Function,
    pub callees: &'a [Callee],
    pub module: ModuleId,
    /// Where its variables start in [`Interpreter::slots`].
    pub base: usize,
}

impl<'a> Interpreter<'a> {
    /// Must be made on the thread of [`on_large_stack`].
    pub fn new(
        program: Program,
        session: &'a Session,
        output: &'a mut (dyn Write + Send),
        arguments: &'a [(String, Value)],
        warn: &'a mut (dyn FnMut(Warning) + Send),
        progress: &'a mut (dyn FnMut(&str) + Send),
    ) -> Self {
        Self {
            program,
            session,
            output,
            planner: None,
            slots: Vec::new(),
            started: Instant::now(),
            arguments,
            warn,
            progress,
            calls: Vec::new(),
            origins: FxHashMap::default(),
            origin_ids: FxHashMap::default(),
            statements_run: 0,
            stack_top: call::stack_position(),
        }
    }

    /// Tells the session that the code at `span` is running.
    fn enter(&mut self, span: Span) -> Origin {
        let origin = Origin {
            span,
            outermost_call: self.calls.first().copied(),
        };
        let line = if self.session.profiler().is_on() {
            self.own_line(span)
        } else {
            span
        };
        let id = *self.origin_ids.entry((origin, line)).or_insert_with(|| {
            // A session outlives a run, so no two runs share an id.
            static NEXT: AtomicU32 = AtomicU32::new(1);
            let id = NEXT.fetch_add(1, Ordering::Relaxed);
            self.origins.insert(id, origin);
            if line != Span::NOWHERE {
                self.session.name_origin(id, || {
                    let source = self.program.sources.of(line);
                    (
                        format!("{}:{}", source.name, source.line(line)),
                        source.line_text(line).to_owned(),
                    )
                });
            }
            id
        });
        self.session.set_origin(id);
        origin
    }

    /// The innermost line on the way to `span` that the user wrote, if there is one.
    fn own_line(&self, span: Span) -> Span {
        let is_own =
            |&span: &Span| span != Span::NOWHERE && !self.program.sources.of(span).is_library();
        let mut way = std::iter::once(span).chain(self.calls.iter().rev().copied());
        way.find(is_own).unwrap_or(span)
    }

    /// Does something to values, as the code at `span` asks. This is the one way to the session, so
    /// that its nodes know their line, and so that a plan can try each value that an operand may
    /// have.
    pub fn operate(
        &mut self,
        span: Span,
        operands: Vec<Value>,
        operation: Operation,
    ) -> Result<Value> {
        let origin = self.enter(span);
        let result = match self.planner {
            Some(_) => self.plan_operation(origin, operands, operation),
            None => operation(self, operands),
        };
        for notice in self
            .session
            .take_notices()
            .into_iter()
            .filter(|_| self.planner.is_none())
        {
            (self.warn)(Warning::new(notice.message, origin, &self.program.sources));
        }
        result.map_err(|error| self.place(error).at(span))
    }

    /// Gives a warning about the code at `span`, unless that is only being planned.
    pub fn warn(&mut self, message: String, span: Span) {
        if self.planner.is_none() {
            (self.warn)(Warning::new(
                message,
                Origin {
                    span,
                    outermost_call: None,
                },
                &self.program.sources,
            ));
        }
    }

    /// Points an error that surfaced late at the code that caused it.
    pub fn place(&self, error: Error) -> Error {
        let ErrorKind::Matrix(cause) = error.kind() else {
            return error;
        };
        match cause
            .origin()
            .and_then(|id| self.origins.get(&id))
            .filter(|_| error.span().is_none())
        {
            Some(origin) => error.made_at(*origin),
            None => error,
        }
    }

    /// Computes every variable that is still to be read.
    pub fn barrier(&self) -> Result<()> {
        let mut live = Vec::new();
        self.slots
            .iter()
            .flatten()
            .for_each(|value| value.matrices(&mut live));
        Ok(self.session.compute(&live)?)
    }

    pub fn argument(&self, name: &str) -> Option<&Value> {
        self.arguments
            .iter()
            .rev()
            .find(|(given, _)| given == name)
            .map(|(_, value)| value)
    }

    pub fn missing_argument(&self, name: &Arc<str>, span: Span) -> Error {
        let given = self.arguments.iter().map(|(name, _)| name.as_str());
        let help = match name.parse::<usize>() {
            Ok(count) => format!("pass {count} or more values after `-args`"),
            Err(_) => format!("pass `-nvargs {name}=VALUE`, or write `ifdef(${name}, DEFAULT)`"),
        };
        Error::undefined("the argument", name, given)
            .help(help)
            .at(span)
    }

    pub fn release(&mut self, frame: &Frame, slots: &[Slot]) {
        for slot in slots {
            self.slots[frame.base + slot] = None;
        }
    }

    fn check_cancelled(&self) -> Result<()> {
        if self.session.cancel().is_cancelled() {
            Err(ErrorKind::Cancelled.into())
        } else {
            Ok(())
        }
    }
}
