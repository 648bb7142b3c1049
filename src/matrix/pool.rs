//! Memory for matrices: counted against a limit, and reused.
//!
//! Filling fresh pages costs several times as much as filling used ones, so large buffers ask for
//! huge pages and return to their pool when dropped.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use memmap2::MmapMut;
use parking_lot::Mutex;

/// Below this size the allocator's own free lists are quick enough.
const MIN_MAPPING: usize = 1 << 20;
const HUGE_PAGE: usize = 2 << 20;

/// A buffer did not fit in the memory that is left.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "{}: {wanted} more bytes are needed, with {in_use} of at most {limit} in use",
    Self::TEXT
)]
pub struct OutOfMemory {
    /// The bytes asked for.
    pub wanted: usize,
    /// The bytes held at the time.
    pub in_use: usize,
    /// The pool's limit.
    pub limit: usize,
}

impl OutOfMemory {
    /// How its message starts.
    pub(crate) const TEXT: &str = "out of memory";
}

/// A source of buffers with a limit on their total size. Clones share one pool.
#[derive(Clone, Debug)]
pub struct Pool(Arc<Mutex<Stock>>);

#[derive(Debug)]
struct Stock {
    limit: usize,
    in_use: usize,
    peak: usize,
    idle: Vec<MmapMut>,
}

impl Stock {
    fn refusal(&self, wanted: usize) -> OutOfMemory {
        OutOfMemory {
            wanted,
            in_use: self.in_use,
            limit: self.limit,
        }
    }

    fn check(&self, wanted: usize) -> Result<(), OutOfMemory> {
        if wanted <= self.limit - self.in_use {
            Ok(())
        } else {
            Err(self.refusal(wanted))
        }
    }

    /// Counts `bytes` more as in use. Idle buffers are resident too, so they go if the limit would
    /// be passed.
    fn charge(&mut self, bytes: usize) {
        self.in_use += bytes;
        self.peak = self.peak.max(self.in_use);
        self.shed_idle(self.limit - self.in_use);
    }

    fn shed_idle(&mut self, room: usize) {
        while self.idle.iter().map(|map| map.len()).sum::<usize>() > room {
            self.idle.remove(0);
        }
    }

    fn mapping(&mut self, bytes: usize) -> Option<MmapMut> {
        let size = if bytes < HUGE_PAGE {
            bytes
        } else {
            bytes.checked_next_multiple_of(HUGE_PAGE)?
        };
        let fits = |map: &MmapMut| map.len() >= size && map.len() - size <= size / 8;
        if let Some(index) = self.idle.iter().position(fits) {
            return Some(self.idle.remove(index));
        }
        // Idle buffers make way for the new one, so that reuse never raises the peak.
        self.shed_idle(self.peak.saturating_sub(self.in_use + bytes));
        let map = MmapMut::map_anon(size).ok()?;
        // A huge page for the last few bytes could nearly double the memory in use.
        #[cfg(target_os = "linux")]
        map.advise_range(memmap2::Advice::HugePage, 0, bytes / HUGE_PAGE * HUGE_PAGE)
            .ok();
        Some(map)
    }
}

impl Default for Pool {
    /// A pool that only the operating system limits.
    fn default() -> Self {
        Self::with_limit(isize::MAX as usize)
    }
}

impl Pool {
    /// A pool whose buffers may total `limit` bytes.
    pub fn with_limit(limit: usize) -> Self {
        Self(Arc::new(Mutex::new(Stock {
            limit,
            in_use: 0,
            peak: 0,
            idle: Vec::new(),
        })))
    }

    /// A buffer of `len` values. It may hold an earlier user's numbers, so write every cell.
    pub fn take(&self, len: usize) -> Result<Buffer, OutOfMemory> {
        let bytes = len.saturating_mul(size_of::<f64>());
        let mut stock = self.0.lock();
        stock.check(bytes)?;
        let memory = if bytes < MIN_MAPPING {
            // Tests then show any cell that a kernel leaves unwritten, which in a large buffer
            // would be a leak.
            Memory::Heap(vec![
                if cfg!(debug_assertions) {
                    -7.7e177
                } else {
                    0.0
                };
                len
            ])
        } else {
            Memory::Mapped(stock.mapping(bytes).ok_or_else(|| stock.refusal(bytes))?)
        };
        stock.charge(bytes);
        Ok(Buffer {
            memory,
            len,
            pool: Some(self.clone()),
        })
    }

    /// A buffer of `len` copies of `value`.
    pub fn filled(&self, len: usize, value: f64) -> Result<Buffer, OutOfMemory> {
        let mut buffer = self.take(len)?;
        buffer.fill(value);
        Ok(buffer)
    }

    /// Counts `bytes` against the limit for as long as the reservation lives. Whatever grows with a
    /// request or a file, and is no [`Buffer`], reserves this way before it allocates.
    pub fn reserve(&self, bytes: usize) -> Result<Reservation, OutOfMemory> {
        let mut reservation = Reservation {
            bytes: 0,
            pool: self.clone(),
        };
        reservation.grow(bytes).map(|()| reservation)
    }

    /// Fails unless `bytes` more would fit now. It reserves nothing, so it only serves to refuse
    /// early.
    pub fn check(&self, bytes: usize) -> Result<(), OutOfMemory> {
        self.0.lock().check(bytes)
    }

    /// Gives the system what other libraries have freed. glibc would keep that for each thread, and so
    /// hold several times what was ever reserved.
    pub(crate) fn return_freed() {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: it touches only memory that is free, and takes the allocator's own locks.
        unsafe {
            libc::malloc_trim(0);
        }
    }

    /// The bytes in buffers and reservations that have not been dropped.
    pub fn in_use(&self) -> usize {
        self.0.lock().in_use
    }

    /// The most bytes that may be in use.
    pub fn limit(&self) -> usize {
        self.0.lock().limit
    }

    /// Returns idle buffers to the operating system.
    pub fn trim(&self) {
        let mut stock = self.0.lock();
        stock.idle.clear();
        stock.peak = stock.in_use;
    }
}

/// Part of a [`Pool`]'s limit, held for memory that is allocated elsewhere.
#[derive(Debug)]
#[must_use]
pub struct Reservation {
    bytes: usize,
    pool: Pool,
}

impl Reservation {
    /// Reserves `bytes` more.
    pub fn grow(&mut self, bytes: usize) -> Result<(), OutOfMemory> {
        let mut stock = self.pool.0.lock();
        stock.check(bytes)?;
        stock.charge(bytes);
        self.bytes += bytes;
        Ok(())
    }

    /// Gives back `bytes` of it.
    pub fn shrink(&mut self, bytes: usize) {
        self.bytes -= bytes;
        self.pool.0.lock().in_use -= bytes;
    }

    /// Reserves what it lacks of `bytes`.
    pub fn grow_to(&mut self, bytes: usize) -> Result<(), OutOfMemory> {
        if bytes > self.bytes {
            self.grow(bytes - self.bytes)
        } else {
            Ok(())
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.pool.0.lock().in_use -= self.bytes;
    }
}

#[derive(Debug)]
enum Memory {
    Heap(Vec<f64>),
    Mapped(MmapMut),
}

/// Float64 values that go back to their [`Pool`], if they have one, when dropped.
#[derive(Debug)]
pub struct Buffer {
    memory: Memory,
    len: usize,
    pool: Option<Pool>,
}

impl From<Vec<f64>> for Buffer {
    fn from(values: Vec<f64>) -> Self {
        Self {
            len: values.len(),
            memory: Memory::Heap(values),
            pool: None,
        }
    }
}

impl Deref for Buffer {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        match &self.memory {
            Memory::Heap(values) => values,
            Memory::Mapped(map) => bytemuck::cast_slice(&map[..self.len * size_of::<f64>()]),
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f64] {
        match &mut self.memory {
            Memory::Heap(values) => values,
            Memory::Mapped(map) => {
                bytemuck::cast_slice_mut(&mut map[..self.len * size_of::<f64>()])
            }
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let Some(pool) = &self.pool else { return };
        let mut stock = pool.0.lock();
        stock.in_use -= self.len * size_of::<f64>();
        if let Memory::Mapped(map) = std::mem::replace(&mut self.memory, Memory::Heap(Vec::new())) {
            stock.idle.push(map);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_buffer_is_reused_and_no_longer_counted() {
        let pool = Pool::with_limit(3 << 20);
        let first = pool.take(1 << 18).unwrap();
        let address = first.as_ptr();
        assert_eq!(pool.take(1 << 18).unwrap_err().in_use, 2 << 20);
        drop(first);
        assert_eq!(pool.in_use(), 0);
        assert_eq!(pool.take(1 << 18).unwrap().as_ptr(), address);
    }

    #[test]
    fn reservations_and_buffers_share_the_limit() {
        let pool = Pool::with_limit(3 << 20);
        drop(pool.take(1 << 18).unwrap());
        let mut reservation = pool.reserve(1 << 20).unwrap();
        reservation.grow_to(2 << 20).unwrap();
        assert!(pool.0.lock().idle.is_empty());
        assert!(pool.take(1 << 18).is_err() && pool.reserve(2 << 20).is_err());
        drop(reservation);
        assert_eq!(pool.in_use(), 0);
    }

    #[test]
    fn an_absurd_size_is_an_error() {
        assert!(Pool::default().take(usize::MAX).is_err());
        assert!(Pool::default().take(1 << 58).is_err());
    }
}
