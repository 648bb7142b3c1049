//! The parameters of the kernels that are worth tuning for a card.

use serde::{Deserialize, Serialize};

/// One choice of each kernel parameter. All choices give the same results, up to rounding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variant {
    /// Whether threads fold through subgroup shuffles, where the adapter has them, or through workgroup memory.
    pub subgroups: bool,
    /// Whether our own shaders drop wgpu's index and loop checks. The host bounds every index and loop itself.
    pub trusted: bool,
    /// The cells that a thread of a sweep keeps in flight.
    pub sweep_cells: usize,
    /// The workgroups that fill the card.
    pub workgroups: usize,
    /// The side of a thread's register tile in GEMM. A workgroup's tile is 16 times that.
    pub gemm_tile: usize,
    /// The side of a thread's register tile in tsmm and `t(A) %*% B`.
    pub crossprod_tile: usize,
    /// Whether those products pass their operands through workgroup memory, past 16 columns, or rely on the cache.
    pub crossprod_staged: bool,
    /// The rows that a thread of a scan takes.
    pub scan_chunk: usize,
}

impl Default for Variant {
    fn default() -> Self {
        Self {
            subgroups: true,
            trusted: true,
            sweep_cells: 4,
            workgroups: 1024,
            gemm_tile: 4,
            crossprod_tile: 4,
            crossprod_staged: true,
            scan_chunk: 16,
        }
    }
}

impl Variant {
    /// The number of parameters.
    pub const PARAMETERS: usize = 8;

    /// This variant with each choice for one parameter, counted in the order of the fields.
    pub fn choices(self, parameter: usize) -> Vec<Self> {
        match parameter {
            0 => [true, false].map(|subgroups| Self { subgroups, ..self }).into(),
            1 => [true, false].map(|trusted| Self { trusted, ..self }).into(),
            2 => [2, 4, 8].map(|sweep_cells| Self { sweep_cells, ..self }).into(),
            3 => [256, 1024, 4096].map(|workgroups| Self { workgroups, ..self }).into(),
            4 => [4, 8].map(|gemm_tile| Self { gemm_tile, ..self }).into(),
            5 => [4, 8].map(|crossprod_tile| Self { crossprod_tile, ..self }).into(),
            6 => [true, false].map(|crossprod_staged| Self { crossprod_staged, ..self }).into(),
            _ => [8, 16, 32].map(|scan_chunk| Self { scan_chunk, ..self }).into(),
        }
    }

    /// Whether each parameter has one of its choices, as the kernels' bounds assume.
    pub fn is_offered(self) -> bool {
        (0..Self::PARAMETERS).all(|parameter| self.choices(parameter).contains(&self))
    }
}
