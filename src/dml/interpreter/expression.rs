//! Evaluates expressions, left to right.

use super::{Frame, Interpreter, index, operators};
use crate::dml::error::{Error, Result};
use crate::dml::source::Span;
use crate::dml::syntax::ast::{Expr, ExprKind, Slot};
use crate::dml::value::Value;
use crate::ops::Binary;

impl Interpreter<'_> {
    pub fn evaluate(&mut self, frame: &Frame, expr: &Expr) -> Result<Value> {
        let span = expr.span;
        match &expr.kind {
            ExprKind::Literal(value) => Ok(value.clone()),
            ExprKind::Variable { slot, last } => self.variable(frame, *slot, *last, span),
            ExprKind::Exists(slot) => Ok(Value::Bool(self.slots[frame.base + slot].is_some())),
            ExprKind::Argument(name, default) => match (self.argument(name), default) {
                (Some(value), _) => Ok(value.clone()),
                (None, Some(default)) => self.evaluate(frame, default),
                (None, None) => Err(self.missing_argument(name, span)),
            },
            ExprKind::Unary(operator, operand) => {
                let operand = self.evaluate(frame, operand)?;
                match operators::unary_on_scalar(*operator, &operand) {
                    Some(result) => Ok(result),
                    None => self.operate(span, vec![operand], &|this, operands| {
                        this.unary(*operator, &operands[0])
                    }),
                }
            }
            ExprKind::Chain(first, rest) => self.chain(frame, first, rest),
            ExprKind::Product(factors) => {
                let factors = self.evaluate_all(frame, factors)?;
                self.operate(span, factors, &|_, factors| operators::product(&factors))
            }
            ExprKind::Index(indexed, index) => {
                let mut operands = vec![self.evaluate(frame, indexed)?];
                operands.extend(self.evaluate_all(frame, &index.bounds)?);
                self.operate(span, operands, &|_, all| {
                    index::select(&all[0], all[1..].split_at(index.row_bounds))
                })
            }
            ExprKind::Call(call) => Ok(self.call(frame, call)?.swap_remove(0)),
            ExprKind::Keep(kept) => {
                let value = self.evaluate(frame, &kept.1)?;
                self.store(frame, &kept.0, value.clone())?;
                Ok(value)
            }
        }
    }

    pub fn evaluate_all(&mut self, frame: &Frame, exprs: &[Expr]) -> Result<Vec<Value>> {
        exprs
            .iter()
            .map(|expr| self.evaluate(frame, expr))
            .collect()
    }

    /// A variable's value, which leaves its slot at its `last` use.
    pub fn variable(&mut self, frame: &Frame, slot: Slot, last: bool, span: Span) -> Result<Value> {
        let held = &mut self.slots[frame.base + slot];
        let unset = || {
            Error::invalid(format!(
                "`{}` has not been given a value",
                frame.function.variables[slot].name
            ))
        };
        if last { held.take() } else { held.clone() }.ok_or_else(|| unset().at(span))
    }

    fn chain(&mut self, frame: &Frame, first: &Expr, rest: &[(Binary, Expr)]) -> Result<Value> {
        let mut left = self.evaluate(frame, first)?;
        for (operator, operand) in rest {
            let right = self.evaluate(frame, operand)?;
            left = match operators::binary_on_numbers(*operator, &left, &right) {
                Some(result) => result,
                None => self.operate(
                    first.span.to(operand.span),
                    vec![left, right],
                    &|this, operands| this.binary(*operator, &operands[0], &operands[1]),
                )?,
            };
        }
        Ok(left)
    }
}
