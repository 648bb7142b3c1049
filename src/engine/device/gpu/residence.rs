//! A value's copies on the card, and which of them give way when it is full.

use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

use super::placement::Stake;
use super::recovery::{Source, bring_to_host};
use crate::engine::Value;
use crate::engine::device::work::Cpu;
use crate::engine::value::Held;
use crate::gpu::{Gpu, Matrix, SparseMatrix};
use crate::ops::ComputeError;

/// The part of a value that concerns a GPU.
#[derive(Debug, Default)]
pub struct Residence {
    pub(super) dense: Option<(Gpu, Matrix)>,
    /// As it is stored, and transposed.
    pub(super) sparse: [Option<(Gpu, SparseMatrix)>; 2],
    /// How to compute it again, for as long as only the card has it.
    pub(super) source: Option<Source>,
    /// The seconds that a GPU would have saved so far, had the value been on it.
    pub(super) forgone: f64,
    /// Who pays if it has to come back, where `auto` chose to compute it on the card.
    pub(super) stake: Option<Stake>,
    last_use: u64,
}

/// A value that only the card holds.
pub fn on_card(gpu: &Gpu, matrix: Matrix, source: Option<Source>) -> Value {
    let value = Value::new(matrix.shape(), OnceLock::new());
    *value.0.card.lock() = Residence {
        dense: Some((gpu.clone(), matrix)),
        source,
        ..Residence::default()
    };
    value
}

/// The copy in `place`, if `gpu` can read it.
pub fn readable<T: Clone>(place: &Option<(Gpu, T)>, gpu: &Gpu) -> Option<T> {
    place
        .as_ref()
        .filter(|(holder, _)| gpu.can_read(holder))
        .map(|(_, copy)| copy.clone())
}

/// The values that take up one card's memory.
#[derive(Debug, Default)]
pub struct Residents(Mutex<Roll>);

#[derive(Debug, Default)]
struct Roll {
    values: Vec<Weak<Held>>,
    clock: u64,
}

impl Residents {
    /// Notes that `value` has just been given a copy on the card.
    pub fn admit(&self, value: &Value) {
        self.touch(value);
        let values = &mut self.0.lock().values;
        if values.len() == values.capacity() {
            values.retain(|held| held.strong_count() > 0);
        }
        values.push(Arc::downgrade(&value.0));
    }

    pub fn touch(&self, value: &Value) {
        let mut roll = self.0.lock();
        roll.clock += 1;
        value.0.card.lock().last_use = roll.clock;
    }

    /// Moves values other than `needed` off the card, the longest unused first, and says whether
    /// `bytes` then fit.
    pub fn make_room(
        &self,
        gpu: &Gpu,
        bytes: usize,
        needed: &[Value],
        cpu: &Cpu,
    ) -> Result<bool, ComputeError> {
        if gpu.room() >= bytes {
            return Ok(true);
        }
        let mut values: Vec<Value> = self
            .0
            .lock()
            .values
            .iter()
            .filter_map(Weak::upgrade)
            .map(Value)
            .collect();
        values.retain(|value| !needed.iter().any(|other| Arc::ptr_eq(&value.0, &other.0)));
        values.sort_by_cached_key(|value| value.0.card.lock().last_use);
        for value in values {
            bring_to_host(std::slice::from_ref(&value), cpu)?;
            *value.0.card.lock() = Residence::default();
            self.0
                .lock()
                .values
                .retain(|held| held.as_ptr() != Arc::as_ptr(&value.0));
            if gpu.room() >= bytes {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
