//! Run-time choice of the instruction set, and memory that suits it.

use bytemuck::{Pod, Zeroable};

/// Compiles `body` once for each instruction set, and runs the best that this processor has. Only code that is
/// inlined into `body` gains from it.
macro_rules! vectorized {
    ($body:expr) => {
        pulp::Arch::new().dispatch(
            #[inline(always)]
            || $body,
        )
    };
}
pub(super) use vectorized;

/// The values in a cache line.
pub const LINE: usize = 8;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([f64; LINE]);

/// Working memory that starts on a cache line, so that whole vectors do not straddle two.
#[derive(Default)]
pub struct Scratch(Vec<Line>);

impl Scratch {
    /// The first `len` values, which start as zeros.
    pub fn get_mut(&mut self, len: usize) -> &mut [f64] {
        if self.0.len() * LINE < len {
            self.0.resize(len.div_ceil(LINE), Line::zeroed());
        }
        &mut bytemuck::cast_slice_mut(&mut self.0)[..len]
    }

    /// All values.
    pub fn get(&self) -> &[f64] {
        bytemuck::cast_slice(&self.0)
    }
}

/// Memory that will be read next. Kernels that work from cache fetch it a line at a time, so that waiting for
/// memory overlaps their arithmetic.
#[derive(Clone, Copy, Default)]
pub struct Upcoming<'a> {
    values: &'a [f64],
    fetched: usize,
}

impl<'a> Upcoming<'a> {
    pub fn new(values: &'a [f64]) -> Self {
        Self { values, fetched: 0 }
    }

    /// Starts to fetch the next line, if any is left.
    #[inline(always)]
    pub fn fetch_line(&mut self) {
        if let Some(_value) = self.values.get(self.fetched) {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: every x86-64 processor has SSE, and a prefetch changes nothing that a program can see.
            unsafe {
                use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
                _mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(_value).cast());
            }
            self.fetched += LINE;
        }
    }
}
