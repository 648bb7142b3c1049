//! Element-wise operators and functions on every mix of scalars and matrices, and the types of
//! their results.

use std::cmp::Ordering;

use super::Interpreter;
use crate::coordinator::{Matrix, Session};
use crate::dml::error::{Error, Result};
use crate::dml::explain;
use crate::dml::value::{Pending, Value};
use crate::ops::{Binary, Unary};

/// The result for a number or boolean that is at hand.
#[inline]
pub fn unary_on_scalar(operator: Unary, operand: &Value) -> Option<Value> {
    let x = number(operand)?;
    Some(match (operator, operand) {
        (Unary::Neg, Value::Int(whole)) if *whole != i64::MIN => Value::Int(-whole),
        (Unary::Not, _) => Value::Bool(x == 0.0),
        // The kernels trade the last bit for speed, which a printed scalar would show.
        (Unary::Exp, _) => Value::Double(x.exp()),
        (Unary::Log, _) => Value::Double(x.ln()),
        _ => Value::Double(operator.apply(x)),
    })
}

/// The result for numbers or booleans that are at hand, unless it is an integer that does not
/// exist.
#[inline]
pub fn binary_on_numbers(operator: Binary, left: &Value, right: &Value) -> Option<Value> {
    if let (&Value::Int(a), &Value::Int(b)) = (left, right) {
        match operator {
            Binary::Add => return a.checked_add(b).map(Value::Int),
            Binary::Sub => return a.checked_sub(b).map(Value::Int),
            Binary::Mul => return a.checked_mul(b).map(Value::Int),
            Binary::Mod => return a.checked_rem(b).map(Value::Int),
            Binary::IntDiv => return a.checked_div(b).map(Value::Int),
            Binary::Min => return Some(Value::Int(a.min(b))),
            Binary::Max => return Some(Value::Int(a.max(b))),
            _ if is_comparison(operator) => return Some(compare(operator, a.cmp(&b))),
            _ => {}
        }
    }
    let result = operator.apply((number(left)?, number(right)?));
    Some(if gives_bool(operator) {
        Value::Bool(result != 0.0)
    } else {
        Value::Double(result)
    })
}

#[inline]
fn number(value: &Value) -> Option<f64> {
    match *value {
        Value::Double(number) => Some(number),
        Value::Int(whole) => Some(whole as f64),
        Value::Bool(flag) => Some(flag.into()),
        _ => None,
    }
}

fn is_comparison(operator: Binary) -> bool {
    matches!(
        operator,
        Binary::Eq | Binary::Ne | Binary::Lt | Binary::Le | Binary::Gt | Binary::Ge
    )
}

fn gives_bool(operator: Binary) -> bool {
    is_comparison(operator) || matches!(operator, Binary::And | Binary::Or | Binary::Xor)
}

fn compare(comparison: Binary, order: Ordering) -> Value {
    Value::Bool(comparison.apply((f64::from(order as i8), 0.0)) != 0.0)
}

/// A matrix, or a number as a 1 x 1 matrix.
pub fn operand(session: &Session, value: &Value) -> Result<Matrix> {
    match value {
        Value::Matrix(matrix) | Value::Pending(Pending { cell: matrix, .. }) => Ok(matrix.clone()),
        _ => Ok(
            session.scalar(number(value).ok_or_else(|| value.mismatch("a number or a matrix"))?)
        ),
    }
}

pub fn product(factors: &[Value]) -> Result<Value> {
    let matrix = |factor: &Value| match factor {
        Value::Matrix(matrix) => Ok(matrix.clone()),
        _ => Err(factor
            .mismatch("a matrix")
            .help("`*` multiplies by a number")),
    };
    Ok(Matrix::chain(&factors.iter().map(matrix).collect::<Result<Vec<_>>>()?)?.into())
}

impl Interpreter<'_> {
    pub fn unary(&self, operator: Unary, value: &Value) -> Result<Value> {
        if let Some(result) = unary_on_scalar(operator, value) {
            return Ok(result);
        }
        self.like(
            &[value],
            operand(self.session, value)?.unary(operator)?,
            operator == Unary::Not,
        )
    }

    pub fn binary(&self, operator: Binary, left: &Value, right: &Value) -> Result<Value> {
        match (binary_on_numbers(operator, left, right), left, right) {
            (Some(result), ..) => Ok(result),
            (_, Value::Int(_), Value::Int(0)) => {
                Err(Error::invalid("an integer is divided by zero"))
            }
            (_, Value::Int(_), Value::Int(_)) => Err(Error::invalid(
                "the result does not fit in a 64-bit integer",
            )
            .help("`as.double` widens the range")),
            (_, Value::Frame(frame), label) | (_, label, Value::Frame(frame))
                if label.is_scalar() && matches!(operator, Binary::Eq | Binary::Ne) =>
            {
                let equal = frame.equals(&label.text()?)?;
                Ok(if operator == Binary::Eq {
                    equal
                } else {
                    equal.unary(Unary::Not)?
                }
                .into())
            }
            (_, Value::Str(_), _) | (_, _, Value::Str(_)) => match operator {
                Binary::Add => left.joined("", right),
                _ if is_comparison(operator) => {
                    Ok(compare(operator, left.text()?.cmp(&right.text()?)))
                }
                _ => Err(Error::invalid(format!(
                    "`{}` does not work on strings",
                    operator.name()
                ))),
            },
            _ => {
                let result =
                    operand(self.session, left)?.binary(operator, operand(self.session, right)?)?;
                self.like(&[left, right], result, gives_bool(operator))
            }
        }
    }

    /// `result` as a scalar if the `operands` all are, and otherwise as a matrix.
    pub fn like(&self, operands: &[&Value], result: Matrix, is_bool: bool) -> Result<Value> {
        if operands.iter().all(|operand| operand.is_scalar()) {
            self.scalar(result, is_bool)
        } else {
            Ok(result.into())
        }
    }

    /// The number in a 1 x 1 matrix. It stays in the graph for as long as getting it would mean
    /// asking the sites.
    pub fn scalar(&self, cell: Matrix, is_bool: bool) -> Result<Value> {
        if self.planner.is_some() {
            return explain::foresee(Pending { cell, is_bool });
        }
        let can_wait = cell.awaits_sites() && !cell.is_federated();
        let pending = Value::Pending(Pending { cell, is_bool });
        if can_wait {
            Ok(pending)
        } else {
            pending.settled()
        }
    }
}
