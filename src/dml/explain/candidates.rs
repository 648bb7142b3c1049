//! Values that a plan knows only in part, and how two of them join where paths meet.

use std::sync::Arc;

use crate::coordinator::ErrorKind;
use crate::coordinator::Session;
use crate::dml::error::Result;
use crate::dml::value::{List, Pending, Value};

/// The most placements that a plan follows for one variable.
const MAX_PLACEMENTS: usize = 6;

/// The values that a plan tries in place of one that it does not know.
#[derive(Clone, Default)]
pub struct Candidates {
    /// There are none where not even the type is known.
    pub(in crate::dml) values: Vec<Value>,
    /// Whether the real value is one of them. If not, they are examples, and sizes that follow are
    /// estimates.
    pub(super) is_complete: bool,
    /// The steps that it was computed from.
    pub(super) sources: Vec<usize>,
}

impl Candidates {
    pub(super) fn of(value: Value) -> Self {
        match value {
            Value::OneOf(candidates) => Arc::unwrap_or_clone(candidates),
            known => Self {
                values: vec![known],
                is_complete: true,
                sources: Vec::new(),
            },
        }
    }

    pub(super) fn into_value(mut self) -> Value {
        match self.values.as_slice() {
            [_] if self.is_complete => return self.values.remove(0),
            [Value::Bool(_), ..] if !self.is_complete => {
                self.values = vec![true.into(), false.into()]
            }
            _ => {}
        }
        Value::OneOf(Arc::new(self))
    }

    /// Gives whether anything changed.
    pub(super) fn add(&mut self, other: Self) -> bool {
        let was_complete = self.is_complete;
        self.is_complete &= other.is_complete;
        self.sources.extend(other.sources);
        self.sources.sort_unstable();
        self.sources.dedup();
        let mut changed = false;
        for value in other.values {
            if let Some(widened) = self
                .values
                .iter_mut()
                .find_map(|known| absorb(known, &value))
            {
                changed |= widened;
            } else if self.values.len() < MAX_PLACEMENTS
                && self
                    .values
                    .iter()
                    .filter(|known| alike(known, &value))
                    .count()
                    < 2
            {
                self.values.push(value);
                changed = true;
            } else {
                self.is_complete = false;
            }
        }
        changed || was_complete != self.is_complete
    }
}

/// Widens `known` to stand for `other` too, and gives whether that changed it.
pub(super) fn join(known: &mut Value, other: Value) -> bool {
    let mut candidates = Candidates::of(known.clone());
    let changed = candidates.add(Candidates::of(other));
    *known = candidates.into_value();
    changed
}

/// If both are planned in the same way, makes `known` stand for both, and gives whether that
/// changed it.
fn absorb(known: &mut Value, other: &Value) -> Option<bool> {
    match (&mut *known, other) {
        (Value::Matrix(known), Value::Matrix(other)) => known.absorb(other),
        (Value::Frame(known), Value::Frame(other)) => known.absorb(other),
        (Value::List(list), Value::List(others)) if list.items().len() == others.items().len() => {
            let mut items = list.items().to_vec();
            let mut changed = false;
            for ((name, item), (other_name, other)) in items.iter_mut().zip(others.items()) {
                changed |= absorb(item, other).filter(|_| name == other_name)?;
            }
            *known = List::new(items).ok()?.into();
            Some(changed)
        }
        (known, _) => {
            (alike(known, other) && known.text().ok()? == other.text().ok()?).then_some(false)
        }
    }
}

/// Whether they differ at most in size or in value, so that two such examples stand for any more.
fn alike(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Matrix(a), Value::Matrix(b)) => a.is_placed_like(b),
        (Value::Frame(a), Value::Frame(b)) => a.cells().is_placed_like(b.cells()),
        _ => std::mem::discriminant(a) == std::mem::discriminant(b),
    }
}

/// A value of which nothing is known.
pub fn unknown() -> Value {
    Candidates::default().into_value()
}

/// A value of which `example` is only an example.
pub fn unforeseen(example: Value) -> Value {
    Candidates {
        is_complete: false,
        ..Candidates::of(example)
    }
    .into_value()
}

/// The scalar, if small local work has already given it, and otherwise an example.
pub fn foresee(pending: Pending) -> Result<Value> {
    match pending.cell.to_scalar() {
        Err(error) if error.kind() == ErrorKind::Unknown && pending.is_bool => {
            Ok(unforeseen(true.into()))
        }
        // As a size, this is 3. Its tail keeps two unknowns from passing for a common
        // subexpression.
        Err(error) if error.kind() == ErrorKind::Unknown => Ok(unforeseen(
            (3.0 + (pending.cell.identity() % 1_000_003 + 1) as f64 * 1e-12).into(),
        )),
        _ => Value::Pending(pending).settled(),
    }
}

/// `value` without the cells of its matrices. A frame keeps its own, since the shape of an encoding
/// follows from them.
pub fn forgotten(value: Value) -> Value {
    with_members(value, &|member| match member {
        Value::Matrix(matrix) => matrix.forgotten().into(),
        other => other,
    })
}

/// `value` with its matrices and frames in `planner`, the session that plans the script.
pub fn moved_to(planner: &Session, value: Value) -> Value {
    with_members(value, &|member| match member {
        Value::Matrix(matrix) => matrix.moved_to(planner).into(),
        Value::Frame(frame) => frame.moved_to(planner).into(),
        other => other,
    })
}

/// `replace` applied to `value`, or to each value in it if it is a list.
fn with_members(value: Value, replace: &impl Fn(Value) -> Value) -> Value {
    let Value::List(list) = &value else {
        return replace(value);
    };
    let items = list
        .items()
        .iter()
        .map(|(name, item)| (name.clone(), with_members(item.clone(), replace)));
    List::new(items).map_or(value, Value::from)
}
