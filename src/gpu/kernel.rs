//! Gathers the arguments of one run of a shader, and records it.
//!
//! The shader's bindings and its struct of parameters are generated from the same calls that supply
//! their values, so the two sides cannot disagree about a layout.

use std::ops::Range;

use super::memory::Tile;
use super::queue::Dispatch;
use super::shader::{Argument, Code, Name, Shader};
use super::{ALIGNMENT, Gpu, GpuError, Precision, Result, Target};

/// The most threads in a workgroup that every adapter allows.
pub const THREADS: usize = 256;
const MAX_GROUPS_IN_A_DIMENSION: usize = 65_535;
/// A uniform binding's size is a multiple of this.
const PARAMETER_ALIGNMENT: usize = 16;

/// A kernel whose arguments are being gathered.
pub struct Kernel<'a> {
    gpu: &'a Gpu,
    threads: usize,
    shader: Shader,
    /// Each binding, with its bytes in the tile's buffer.
    bindings: Vec<(Tile, Range<usize>)>,
    parameters: Vec<u8>,
}

impl Gpu {
    /// Starts a run of `shaders/{file}.wgsl`, in workgroups of `threads`.
    pub(super) fn kernel(&self, file: &'static str, threads: usize) -> Kernel<'_> {
        let (constants, arguments) = (Vec::with_capacity(24), Vec::with_capacity(16));
        let shader = Shader {
            file,
            constants,
            arguments,
            trusted: self.variant.trusted,
            ..Shader::default()
        };
        let mut kernel = Kernel {
            gpu: self,
            threads,
            shader,
            bindings: Vec::new(),
            parameters: Vec::with_capacity(128),
        };
        kernel
            .constant("THREADS", threads)
            .constant("CORRECT_DIVISION", self.variant.corrects_division)
            .constant("F64", self.settings.precision == Precision::F64);
        kernel
            .constant("SUBGROUP", self.subgroup())
            .constant("SHUFFLES", self.subgroup() > 1);
        kernel
    }

    /// The threads that can exchange values by shuffles.
    pub(super) fn subgroup(&self) -> usize {
        if self.variant.subgroups {
            self.limits.subgroup
        } else {
            1
        }
    }
}

impl Kernel<'_> {
    pub fn constant(&mut self, name: &'static str, value: impl Into<usize>) -> &mut Self {
        self.shader.constants.push((name, value.into()));
        self
    }

    /// Gives each of a shader's `phases` as a constant that holds for the `chosen` one alone.
    pub fn phase(&mut self, phases: &[&'static str], chosen: &str) -> &mut Self {
        phases.iter().fold(self, |kernel, &phase| {
            kernel.constant(phase, phase == chosen)
        })
    }

    /// Code that is not ours keeps wgpu's index and loop checks.
    pub fn code(&mut self, code: Code) -> &mut Self {
        self.shader.trusted &= !matches!(code, Code::Custom(_));
        self.shader.code = code;
        self
    }

    /// Sets up `common/lane_groups.wgsl` for groups of `lanes` threads, a power of two.
    pub fn lane_groups(&mut self, lanes: usize) -> &mut Self {
        let group_levels = (self.threads / lanes).next_power_of_two().ilog2() as usize;
        self.constant("LANES", lanes)
            .constant("LANE_LEVELS", lanes.ilog2() as usize)
            .constant("GROUP_LEVELS", group_levels)
    }

    /// Supplies `p.{name}`, a `u32`.
    pub fn parameter(&mut self, name: impl Into<Name>, value: usize) -> &mut Self {
        self.argument(name, Argument::Index).push_index(value)
    }

    /// Supplies `p.{name}`, a `real`.
    pub fn number(&mut self, name: impl Into<Name>, value: f64) -> &mut Self {
        self.argument(name, Argument::Number);
        match self.gpu.settings.precision {
            Precision::F64 => self.push(&value.to_ne_bytes()),
            Precision::F32 => self.push(&(value as f32).to_ne_bytes()),
        }
    }

    /// Supplies `p.{name}_rows` and `p.{name}_cols`.
    pub fn size(&mut self, name: impl Into<Name>, tile: &Tile) -> &mut Self {
        self.argument(name, Argument::Size)
            .push_index(tile.shape.rows)
            .push_index(tile.shape.cols)
    }

    /// Supplies `{name}(row, col)`.
    pub fn read(&mut self, name: impl Into<Name>, tile: &Tile) -> &mut Self {
        self.matrix(name.into(), tile, false)
    }

    /// Supplies `set_{name}(row, col, value)` as well.
    pub fn write(&mut self, name: impl Into<Name>, tile: &Tile) -> &mut Self {
        self.matrix(name.into(), tile, true)
    }

    /// Supplies the buffer of a whole `tile` as an array of `u32`.
    pub fn indexes(&mut self, name: &'static str, tile: &Tile) -> &mut Self {
        self.argument(name, Argument::Indexes).bind(tile);
        self
    }

    /// Supplies the buffer of a whole `tile` as an array of `atomic<u32>`.
    pub fn counters(&mut self, name: &'static str, tile: &Tile) -> &mut Self {
        self.argument(name, Argument::Counters).bind(tile);
        self
    }

    fn argument(&mut self, name: impl Into<Name>, argument: Argument) -> &mut Self {
        self.shader.arguments.push((name.into(), argument));
        self
    }

    fn push_index(&mut self, value: usize) -> &mut Self {
        self.push(
            &u32::try_from(value)
                .expect("a tile's cells can be counted in 32 bits")
                .to_ne_bytes(),
        )
    }

    /// Adds a field's value, aligned as WGSL does.
    fn push(&mut self, bytes: &[u8]) -> &mut Self {
        self.parameters
            .resize(self.parameters.len().next_multiple_of(bytes.len()), 0);
        self.parameters.extend(bytes);
        self
    }

    fn matrix(&mut self, name: Name, tile: &Tile, writes: bool) -> &mut Self {
        let ([down, across], offset) = (tile.steps(), self.bind(tile));
        self.argument(
            name,
            Argument::Matrix {
                writes,
                has_unit_stride: across == 1,
            },
        );
        self.push_index(offset).push_index(down);
        if across == 1 {
            self
        } else {
            self.push_index(across)
        }
    }

    /// Binds as little of the buffer as covers `tile`, and returns the position of its first cell
    /// in that.
    fn bind(&mut self, tile: &Tile) -> usize {
        let (size, extent) = (self.gpu.settings.precision.bytes(), tile.extent());
        let start = extent.start * size / ALIGNMENT * ALIGNMENT;
        self.bindings.push((tile.clone(), start..extent.end * size));
        extent.start - start / size
    }

    /// Records the run with a thread for each of `items`.
    pub fn run_threads(&mut self, items: usize, cost: usize) -> Result<()> {
        self.run(items.div_ceil(self.threads), cost)
    }

    /// Records the run. `cost` is roughly its arithmetic, which decides when work is submitted.
    pub fn run(&mut self, workgroups: usize, cost: usize) -> Result<()> {
        let gpu = self.gpu;
        if self.bindings.len() > gpu.limits.bindings {
            return Err(GpuError::Unfit(
                "a kernel needs more bindings than the adapter has",
            ));
        }
        let height = workgroups.div_ceil(MAX_GROUPS_IN_A_DIMENSION);
        let width = workgroups.div_ceil(height);
        self.parameter("groups", workgroups)
            .parameter("grid_width", width)
            .parameter("zero", 0);
        let (mut shader, mut parameters) = (
            std::mem::take(&mut self.shader),
            std::mem::take(&mut self.parameters),
        );
        parameters.resize(parameters.len().next_multiple_of(PARAMETER_ALIGNMENT), 0);
        if parameters.len() <= gpu.limits.immediate_bytes {
            shader.immediate_bytes = Some(parameters.len());
        } else {
            self.bindings
                .push((gpu.upload_parameters(&parameters)?, 0..parameters.len()));
            parameters.clear();
        }
        match &*gpu.target {
            Target::Device(queue) => {
                let pipeline = queue.lock().pipeline(shader)?;
                let bind_group = gpu.bind_group(&pipeline.layout, &self.bindings)?;
                let (pipeline, grid) = (pipeline.pipeline, [width as u32, height as u32]);
                queue.lock().dispatch(
                    Dispatch {
                        pipeline,
                        bind_group,
                        immediates: parameters,
                        grid,
                    },
                    cost,
                )
            }
            Target::Paper(sources) => {
                sources.lock().insert(shader.source());
                Ok(())
            }
        }
    }
}
