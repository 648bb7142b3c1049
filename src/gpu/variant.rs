//! The parameters of the kernels that are worth tuning for a card.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::matrix::Shape;

/// One choice of each kernel parameter. All choices give the same results, up to rounding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variant {
    /// The card's multiprocessors, from 1 to 1,024. Kernels that walk all rows start whole waves of
    /// workgroups.
    pub multiprocessors: usize,
    /// Whether threads fold through subgroup shuffles, where the adapter has them, or through
    /// workgroup memory.
    pub subgroups: bool,
    /// Whether our own shaders drop wgpu's index and loop checks. The host bounds every index and
    /// loop itself.
    pub trusted: bool,
    /// The loads that a thread of a reduction keeps in flight.
    pub loads: usize,
    /// The most sums that a thread of GEMM keeps in registers.
    pub gemm_sums: usize,
    /// The longest side of a thread's register tile in tsmm.
    pub gram_tile: usize,
    /// The rows that a thread of a scan takes at a time.
    pub scan_chunk: usize,
    /// Whether division and square roots are corrected, for a driver whose own are not exact.
    pub corrects_division: bool,
}

/// A parameter of a [`Variant`] that has a few choices to try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is the field of that name")]
pub enum Parameter {
    Subgroups,
    Trusted,
    Loads,
    GemmSums,
    GramTile,
    ScanChunk,
}

impl Parameter {
    /// Every parameter.
    pub const ALL: [Self; 6] = [
        Self::Subgroups,
        Self::Trusted,
        Self::Loads,
        Self::GemmSums,
        Self::GramTile,
        Self::ScanChunk,
    ];
}

impl Default for Variant {
    fn default() -> Self {
        Self {
            multiprocessors: 4,
            subgroups: true,
            trusted: true,
            loads: 16,
            gemm_sums: 64,
            gram_tile: 8,
            scan_chunk: 8,
            corrects_division: false,
        }
    }
}

impl Variant {
    pub(crate) const MAX_MULTIPROCESSORS: usize = 1024;

    /// This variant with each choice for one parameter.
    pub fn choices(self, parameter: Parameter) -> Vec<Self> {
        match parameter {
            Parameter::Subgroups => [true, false]
                .map(|subgroups| Self { subgroups, ..self })
                .into(),
            Parameter::Trusted => [true, false].map(|trusted| Self { trusted, ..self }).into(),
            Parameter::Loads => [8, 16].map(|loads| Self { loads, ..self }).into(),
            Parameter::GemmSums => [16, 32, 64]
                .map(|gemm_sums| Self { gemm_sums, ..self })
                .into(),
            Parameter::GramTile => [6, 8].map(|gram_tile| Self { gram_tile, ..self }).into(),
            Parameter::ScanChunk => [8, 16].map(|scan_chunk| Self { scan_chunk, ..self }).into(),
        }
    }

    /// Whether each parameter has one of its choices, as the kernels' bounds assume.
    pub fn is_offered(self) -> bool {
        (1..=Self::MAX_MULTIPROCESSORS).contains(&self.multiprocessors)
            && Parameter::ALL
                .into_iter()
                .all(|parameter| self.choices(parameter).contains(&self))
    }

    /// The largest register tile of a thread of GEMM.
    pub(super) fn gemm_tile(self) -> Shape {
        let cols = if self.gemm_sums == 64 { 8 } else { 4 };
        Shape::new(self.gemm_sums / cols, cols)
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            multiprocessors,
            loads,
            gram_tile,
            scan_chunk,
            ..
        } = self;
        let (subgroups, checks) = (
            if self.subgroups { "with" } else { "no" },
            if self.trusted { "no" } else { "with" },
        );
        let Shape { rows, cols } = self.gemm_tile();
        write!(
            f,
            "{multiprocessors} multiprocessors, {subgroups} subgroups, {checks} bounds checks, {loads} loads, "
        )?;
        write!(
            f,
            "GEMM tiles of {rows}x{cols}, tsmm tiles to {gram_tile}x{gram_tile}, scan chunks of {scan_chunk}"
        )?;
        f.write_str(if self.corrects_division {
            ", corrected division"
        } else {
            ""
        })
    }
}
