//! Indexes and codes in pooled memory, so that they count against the same limit as numbers.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use super::{Buffer, OutOfMemory, Pool};

/// A slice of plain values of at most eight bytes each, in a [`Buffer`].
pub struct Pooled<T> {
    buffer: Buffer,
    len: usize,
    item: PhantomData<T>,
}

impl<T: Pod> Pooled<T> {
    /// Room for `len` values. It may hold an earlier user's bytes, so write every one.
    pub fn take(pool: &Pool, len: usize) -> Result<Self, OutOfMemory> {
        let words = len
            .saturating_mul(size_of::<T>())
            .div_ceil(size_of::<f64>());
        Ok(Self {
            buffer: pool.take(words)?,
            len,
            item: PhantomData,
        })
    }

    /// `len` copies of `value`.
    pub fn filled(pool: &Pool, len: usize, value: T) -> Result<Self, OutOfMemory> {
        let mut values = Self::take(pool, len)?;
        values.fill(value);
        Ok(values)
    }

    /// The values that `items` yields.
    pub fn collect(
        pool: &Pool,
        items: impl ExactSizeIterator<Item = T>,
    ) -> Result<Self, OutOfMemory> {
        let mut values = Self::take(pool, items.len())?;
        values
            .iter_mut()
            .zip(items)
            .for_each(|(value, item)| *value = item);
        Ok(values)
    }

    /// Forgets all but the first `len` values.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

impl<T: Pod> Deref for Pooled<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &bytemuck::cast_slice(&self.buffer)[..self.len]
    }
}

impl<T: Pod> DerefMut for Pooled<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut bytemuck::cast_slice_mut(&mut self.buffer)[..self.len]
    }
}

impl From<Pooled<f64>> for Buffer {
    /// The values must not have been truncated.
    fn from(values: Pooled<f64>) -> Self {
        values.buffer
    }
}
