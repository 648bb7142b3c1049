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
    origin_ids: FxHashMap<Origin, u32>,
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
            stack_top: call::stack_position(),
        }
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
        let origin = Origin {
            span,
            outermost_call: self.calls.first().copied(),
        };
        let id = *self.origin_ids.entry(origin).or_insert_with(|| {
            // A session outlives a run, so no two runs share an id.
            static NEXT: AtomicU32 = AtomicU32::new(1);
            let id = NEXT.fetch_add(1, Ordering::Relaxed);
            self.origins.insert(id, origin);
            id
        });
        self.session.set_origin(id);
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
