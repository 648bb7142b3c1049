//! Calls functions, native or written in DML.

use std::sync::Arc;

use super::{Frame, Interpreter, index};
use crate::dml::builtins::{Args, Native};
use crate::dml::error::{Error, ErrorKind, Result};
use crate::dml::explain;
use crate::dml::program::{Callee, Entry, FunctionId, ModuleId};
use crate::dml::signature::Signature;
use crate::dml::source::Span;
use crate::dml::syntax::ast::{Call, Parameter, Type};
use crate::dml::value::Value;

/// How many calls may be in progress.
const MAX_CALL_DEPTH: usize = 5_000;
/// Address space, of which only the pages that a script reaches are ever touched.
const STACK_BYTES: usize = 256 << 20;
/// More than one function's deepest nesting and the session's own work need.
const STACK_RESERVE: usize = 32 << 20;

/// Runs `work` on a thread whose stack holds the deepest script allowed, whatever the caller's
/// stack is.
pub fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .name("dml".to_owned())
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, work)?;
        thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

pub(super) fn stack_position() -> usize {
    let marker = 0u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}

impl Interpreter<'_> {
    pub(super) fn call(&mut self, frame: &Frame, call: &Call) -> Result<Vec<Value>> {
        let site = &frame.function.calls[call.site];
        let arguments = self.evaluate_all(frame, &call.arguments)?;
        let callee = &frame.callees[call.site];
        let called = self.invoke(
            callee,
            frame.module,
            &site.argument_names,
            arguments,
            call.span,
        );
        let (signature, results) = called.map_err(|error| error.called_from(call.span))?;
        signature
            .gives(site.results)
            .map_err(|error| error.at(call.span))?;
        Ok(results)
    }

    /// Calls `callee` for the code at `span` in `module`. Gives the signature of the version that
    /// ran.
    pub fn invoke(
        &mut self,
        callee: &Callee,
        module: ModuleId,
        names: &[Option<Arc<str>>],
        arguments: Vec<Value>,
        span: Span,
    ) -> Result<(Arc<Signature>, Vec<Value>)> {
        match callee {
            Callee::Native(native) => Ok((
                native.signature.clone(),
                self.native(native, module, names, arguments, span)?,
            )),
            Callee::Script(versions) => {
                let first = arguments.first().map_or(Type::Any, Value::family);
                let (_, id) = *versions
                    .iter()
                    .find(|(takes, _)| *takes == first)
                    .unwrap_or(&versions[0]);
                let signature = self.program.functions[id].signature.clone();
                let arguments = signature.bind(names, arguments)?;
                Ok((signature, self.function(id, arguments, span)?))
            }
        }
    }

    fn native(
        &mut self,
        native: &'static Native,
        module: ModuleId,
        names: &[Option<Arc<str>>],
        arguments: Vec<Value>,
        span: Span,
    ) -> Result<Vec<Value>> {
        let result = self.operate(span, arguments, &|interpreter, arguments| {
            let values = native.signature.bind(names, arguments)?;
            (native.run)(&mut Args {
                interpreter,
                native,
                values,
                names,
                module,
                span,
            })
        })?;
        match native.signature.results.len() {
            0 => Ok(Vec::new()),
            1 => Ok(vec![result]),
            count => (0..count)
                .map(|at| {
                    self.operate(span, vec![result.clone()], &|_, all| {
                        index::item(&all[0], at)
                    })
                })
                .collect(),
        }
    }

    fn function(
        &mut self,
        id: FunctionId,
        arguments: Vec<Option<Value>>,
        span: Span,
    ) -> Result<Vec<Value>> {
        if self.calls.len() == MAX_CALL_DEPTH
            || self.stack_top.abs_diff(stack_position()) > STACK_BYTES - STACK_RESERVE
        {
            return Err(ErrorKind::Limit {
                what: "calls in progress",
                most: self.calls.len(),
            }
            .into());
        }
        let Entry {
            function,
            module,
            callees,
            ..
        } = self.program.functions[id].clone();
        // Twice through the same call shows what recursion does to placement. A plan leaves the
        // rest to the run.
        if self.planner.is_some() && self.calls.iter().filter(|&&call| call == span).count() == 2 {
            return Ok(vec![explain::unknown(); function.results.len()]);
        }
        let unlinked = || Error::invalid(format!("`{}` could not be loaded", function.name));
        let frame = Frame {
            function: &function,
            callees: &callees.ok_or_else(unlinked)?,
            module,
            base: self.slots.len(),
        };
        self.slots
            .resize(frame.base + function.variables.len(), None);
        self.calls.push(span);
        let results = self.body(&frame, arguments, span);
        self.calls.pop();
        self.slots.truncate(frame.base);
        results
    }

    fn body(
        &mut self,
        frame: &Frame,
        arguments: Vec<Option<Value>>,
        span: Span,
    ) -> Result<Vec<Value>> {
        let function = frame.function;
        let name = |parameter: &Parameter| &function.variables[parameter.slot].name;
        for (parameter, argument) in function.parameters.iter().zip(arguments) {
            let value = match (argument, &parameter.default) {
                (Some(value), _) => value,
                (None, Some(default)) => self.evaluate(frame, default)?,
                (None, None) => continue,
            };
            let label =
                |error: Error| error.label(format!("for the parameter `{}`", name(parameter)));
            self.slots[frame.base + parameter.slot] = Some(
                self.declared(value, parameter.declared, span)
                    .map_err(label)?,
            );
        }
        self.block(frame, &function.body)?;
        let results = function.results.iter().map(|result| {
            let value = self.variable(frame, result.slot, false, result.span)?;
            self.declared(value, result.declared, result.span)
        });
        results.collect()
    }

    fn declared(&mut self, value: Value, declared: Type, span: Span) -> Result<Value> {
        match (&value, declared) {
            (Value::Int(_), Type::Int)
            | (Value::Double(_), Type::Double)
            | (Value::Matrix(_), Type::Matrix) => Ok(value),
            _ => self.operate(span, vec![value], &|_, mut operands| {
                operands.swap_remove(0).cast(declared)
            }),
        }
    }
}
