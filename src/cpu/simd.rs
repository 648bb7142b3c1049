//! Run-time choice of the instruction set, and memory that suits it.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::matrix::View;

/// Compiles `body` once for each instruction set, and runs the best that this processor has. Only
/// code that is inlined into `body` gains from it.
macro_rules! vectorized {
    ($body:expr) => {
        $crate::cpu::simd::dispatch(
            #[inline(always)]
            || $body,
        )
    };
}
pub(super) use vectorized;

/// Compiles `narrow` for each width below a cache line, with that width as a constant. A loop over
/// such short rows then runs its vectors across them. Other widths take `wide`.
macro_rules! by_width {
    ($cols:expr, $name:ident => $narrow:expr, _ => $wide:expr $(,)?) => {
        by_width!(@each $cols, $name, $narrow, $wide, 1 2 3 4 5 6 7)
    };
    (@each $cols:expr, $name:ident, $narrow:expr, $wide:expr, $($width:literal)*) => {
        match $cols {
            $($width => {
                const $name: usize = $width;
                $narrow
            })*
            _ => $wide,
        }
    };
}
pub(super) use by_width;

/// The `FnOnce` bound matters: any other closure is called through a shim, which a long body is not
/// inlined past.
#[inline(always)]
pub fn dispatch<T>(body: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(body)
}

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

/// The positions below `count` in groups with one from each quarter, and those left over. Memory
/// comes a third sooner as four streams than as one.
#[inline(always)]
pub fn far_apart(count: usize) -> (impl Iterator<Item = [usize; 4]>, Range<usize>) {
    let quarter = count / 4;
    (
        (0..quarter).map(move |at| [at, at + quarter, at + 2 * quarter, at + 3 * quarter]),
        4 * quarter..count,
    )
}

/// Fills a stretch of a result from its start. One too large for the caches goes straight to
/// memory, which spares reading in the lines that it replaces.
pub struct Writer<'a> {
    rest: &'a mut [f64],
    bypasses_caches: bool,
}

impl<'a> Writer<'a> {
    /// For `stretch`, which is part of a result of `cells` cells.
    pub fn new(stretch: &'a mut [f64], cells: usize) -> Self {
        Self {
            rest: stretch,
            bypasses_caches: cells >= 1 << 21,
        }
    }

    pub fn append(&mut self, values: &[f64]) {
        self.append_fetching(values, &mut Prefetcher::default());
    }

    /// Reads and writes of memory overlap, so this also ticks once for each cache line that it sends there.
    pub fn append_fetching(&mut self, values: &[f64], prefetcher: &mut Prefetcher) {
        let out = self
            .rest
            .split_off_mut(..values.len())
            .expect("the values fit in the stretch");
        if !self.bypasses_caches {
            return out.copy_from_slice(values);
        }
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::x86_64::{__m128d, _mm_stream_pd};
            let (head, lines, tail) = bytemuck::pod_align_to_mut::<_, Line>(out);
            head.copy_from_slice(&values[..head.len()]);
            tail.copy_from_slice(&values[values.len() - tail.len()..]);
            let mut fetching = *prefetcher;
            for (out, line) in lines
                .iter_mut()
                .zip(values[head.len()..].as_chunks::<LINE>().0)
            {
                fetching.advance(LINE);
                let pairs: &mut [__m128d; LINE / 2] = bytemuck::cast_mut(out);
                for (out, &pair) in pairs.iter_mut().zip(line.as_chunks::<2>().0) {
                    // SAFETY: `out` is aligned, and stays borrowed until `drop` has fenced the store.
                    unsafe { _mm_stream_pd(std::ptr::from_mut(out).cast(), bytemuck::cast(pair)) };
                }
            }
            *prefetcher = fetching;
        }
        #[cfg(not(target_arch = "x86_64"))]
        {
            let _ = prefetcher;
            out.copy_from_slice(values);
        }
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has SSE.
        unsafe {
            std::arch::x86_64::_mm_sfence();
        }
    }
}

/// Memory that will be read next. Kernels that work from cache fetch a little of it at each tick of
/// their loops, so that waiting for memory overlaps their arithmetic.
#[derive(Clone, Copy)]
pub struct Prefetcher {
    start: usize,
    next: usize,
    bytes_a_tick: usize,
    /// The distance to a second panel of the same layout, or 0.
    twin: usize,
}

impl Default for Prefetcher {
    /// One that stays on a line of the program's own, since fetching an unmapped one is slow.
    fn default() -> Self {
        static IDLE: u8 = 0;
        let start = std::ptr::from_ref(&IDLE).addr();
        Self {
            start,
            next: start,
            bytes_a_tick: 0,
            twin: 0,
        }
    }
}

impl Prefetcher {
    /// Spreads `panel` over as many ticks as the one before it got. Fetching any sooner would stall
    /// the kernel.
    pub fn move_to(&mut self, panel: View, twin: Option<View>) {
        let is_mostly_gaps = panel.stride() > 2 * panel.shape().cols;
        let values = if is_mostly_gaps {
            &panel.with_gaps()[..0]
        } else {
            panel.with_gaps()
        };
        let ticks = (self.next - self.start) / self.bytes_a_tick.max(1);
        let start = values.as_ptr().addr();
        // The first panel only counts the ticks.
        let bytes_a_tick = if ticks == 0 {
            1
        } else {
            size_of_val(values)
                .div_ceil(ticks)
                .clamp(1, 2 * size_of::<Line>())
        };
        *self = Self {
            start,
            next: start,
            bytes_a_tick,
            twin: twin.map_or(0, |twin| {
                twin.with_gaps().as_ptr().addr().wrapping_sub(start)
            }),
        };
    }

    /// Does as much as a tick for each cache line of so many `cells`, and the same in the twin.
    #[inline(always)]
    pub fn advance(&mut self, cells: usize) {
        let end = self.next + self.bytes_a_tick * (cells / LINE);
        for line in self.next.div_ceil(size_of::<Line>())..end.div_ceil(size_of::<Line>()) {
            prefetch(line * size_of::<Line>());
            if self.twin != 0 {
                prefetch((line * size_of::<Line>()).wrapping_add(self.twin));
            }
        }
        self.next = end;
    }

    /// Starts to fetch a little more.
    #[inline(always)]
    pub fn tick(&mut self) {
        self.next += self.bytes_a_tick;
        prefetch(self.next);
    }
}

/// Starts to fetch the cache line at an address, which need not be valid.
#[inline(always)]
pub fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch of any address changes nothing that a
    // program can see.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(std::ptr::without_provenance(address));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
