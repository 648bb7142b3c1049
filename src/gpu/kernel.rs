//! One run of a shader, written down as plain data.
//!
//! The shader's bindings and its struct of parameters are generated from the same calls that supply their values,
//! so the two sides cannot disagree about a layout. Only constants and generated code decide the shader's source.

use std::ops::Range;

use super::memory::Tile;
use super::template::Template;
use super::{ALIGNMENT, Gpu, GpuError, Precision, Result, Target};

/// The threads in a workgroup, which every adapter allows.
pub const THREADS: usize = 256;
const MOST_GROUPS_IN_A_DIMENSION: usize = 65_535;

/// What a compiled pipeline is looked up by.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shader {
    pub template: Template,
    /// For each storage binding, whether it is written.
    pub writes: Vec<bool>,
    pub trusted: bool,
}

/// A shader's arguments.
#[derive(Debug, Default)]
pub struct Launch {
    /// Each storage binding, with its bytes.
    pub buffers: Vec<(wgpu::Buffer, Range<usize>)>,
    pub parameters: Vec<u8>,
    pub grid: [u32; 2],
}

/// A kernel whose arguments are being gathered.
pub struct Kernel<'a> {
    gpu: &'a Gpu,
    threads: usize,
    shader: Shader,
    launch: Launch,
    fields: String,
}

impl Gpu {
    /// Starts a run of `shaders/{file}.wgsl`, in workgroups of `threads`.
    pub(super) fn kernel(&self, file: &'static str, threads: usize) -> Kernel<'_> {
        let template = Template { file, ..Template::default() };
        let shader = Shader { template, writes: Vec::new(), trusted: self.variant.trusted };
        let mut kernel = Kernel { gpu: self, threads, shader, launch: Launch::default(), fields: String::new() };
        kernel.constant("THREADS", threads).constant("F64", self.settings.precision == Precision::F64);
        kernel
    }
}

impl Kernel<'_> {
    pub fn constant(&mut self, name: &'static str, value: impl Into<usize>) -> &mut Self {
        self.shader.template.constants.push((name, value.into()));
        self
    }

    pub fn insert(&mut self, name: &'static str, code: String) -> &mut Self {
        self.shader.template.insertions.push((name, code));
        self
    }

    /// Keeps wgpu's index and loop checks, for code that is not ours.
    pub fn distrust(&mut self) -> &mut Self {
        self.shader.trusted = false;
        self
    }

    /// Sets up `common/team.wgsl` for teams of `lanes` threads, a power of two.
    pub fn teams(&mut self, lanes: usize) -> &mut Self {
        let subgroup = if self.gpu.variant.subgroups { self.gpu.limits.subgroup } else { 1 };
        let team_steps = (self.threads / lanes).ilog2() as usize;
        self.constant("LANES", lanes).constant("LANE_STEPS", lanes.ilog2() as usize).constant("TEAM_STEPS", team_steps);
        self.constant("SUBGROUP", subgroup).constant("SHUFFLES", subgroup > 1)
    }

    /// Supplies `p.{name}`, a `u32`.
    pub fn parameter(&mut self, name: &str, value: usize) -> &mut Self {
        let value = u32::try_from(value).expect("a tile's cells can be counted in 32 bits");
        self.field(name, "u32", &value.to_ne_bytes())
    }

    /// Supplies `p.{name}`, a `real`.
    pub fn number(&mut self, name: &str, value: f64) -> &mut Self {
        match self.gpu.settings.precision {
            Precision::F64 => self.field(name, "real", &value.to_ne_bytes()),
            Precision::F32 => self.field(name, "real", &(value as f32).to_ne_bytes()),
        }
    }

    fn field(&mut self, name: &str, kind: &str, bytes: &[u8]) -> &mut Self {
        let parameters = &mut self.launch.parameters;
        parameters.resize(parameters.len().next_multiple_of(bytes.len()), 0);
        parameters.extend(bytes);
        self.fields.extend([name, ": ", kind, ", "]);
        self
    }

    /// Supplies `{name}(row, col)`.
    pub fn read(&mut self, name: &str, tile: &Tile) -> &mut Self {
        self.matrix(name, tile, false)
    }

    /// Supplies `set_{name}(row, col, value)` as well.
    pub fn write(&mut self, name: &str, tile: &Tile) -> &mut Self {
        self.matrix(name, tile, true)
    }

    fn matrix(&mut self, name: &str, tile: &Tile, writes: bool) -> &mut Self {
        let offset = self.bind(&format!("{name}_cells"), "real", tile, writes);
        let [down, across] = tile.steps();
        for (field, value) in [("offset", offset), ("down", down), ("across", across)] {
            self.parameter(&format!("{name}_{field}"), value);
        }
        // A step of 1 that the compiler knows of turns a thread's addresses into one base and constant offsets.
        let col = if across == 1 { "col".to_owned() } else { format!("col * p.{name}_across") };
        let cell = format!("{name}_cells[p.{name}_offset + row * p.{name}_down + {col}]");
        let code = &mut self.shader.template.declarations;
        *code += &format!("fn {name}(row: u32, col: u32) -> real {{ return {cell}; }}\n");
        if writes {
            *code += &format!("fn set_{name}(row: u32, col: u32, value: real) {{ {cell} = value; }}\n");
        }
        self
    }

    /// Supplies the buffer of a whole `tile` as an array of `u32`.
    pub fn indexes(&mut self, name: &str, tile: &Tile) -> &mut Self {
        self.bind(name, "u32", tile, false);
        self
    }

    /// Supplies the buffer of a whole `tile` as an array of `atomic<u32>`.
    pub fn counters(&mut self, name: &str, tile: &Tile) -> &mut Self {
        self.bind(name, "atomic<u32>", tile, true);
        self
    }

    /// Binds as little of the buffer as covers `tile`, and returns the position of its first cell in that.
    fn bind(&mut self, name: &str, element: &str, tile: &Tile, writes: bool) -> usize {
        self.shader.writes.push(writes);
        let (binding, access) = (self.shader.writes.len(), if writes { "read_write" } else { "read" });
        self.shader.template.declarations +=
            &format!("@group(0) @binding({binding}) var<storage, {access}> {name}: array<{element}>;\n");
        let (size, extent) = (self.gpu.settings.precision.bytes(), tile.extent());
        let start = extent.start * size / ALIGNMENT * ALIGNMENT;
        self.launch.buffers.extend(tile.buffer().map(|buffer| (buffer.clone(), start..extent.end * size)));
        extent.start - start / size
    }

    /// Records the run with a thread for each of `items`.
    pub fn run_threads(&mut self, items: usize, cost: usize) -> Result<()> {
        self.run(items.div_ceil(self.threads), cost)
    }

    /// Records the run. `cost` is roughly its arithmetic, by which submits are kept short.
    pub fn run(&mut self, groups: usize, cost: usize) -> Result<()> {
        if self.shader.writes.len() > self.gpu.limits.bindings {
            return Err(GpuError::Unfit("a kernel needs more bindings than the adapter has"));
        }
        let height = groups.div_ceil(MOST_GROUPS_IN_A_DIMENSION);
        let width = groups.div_ceil(height);
        self.launch.grid = [width as u32, height as u32];
        self.parameter("groups", groups).parameter("grid_width", width).parameter("zero", 0);
        self.shader.template.declarations +=
            &format!("struct Parameters {{ {} }}\n@group(0) @binding(0) var<uniform> p: Parameters;\n", self.fields);
        let (shader, launch) = (std::mem::take(&mut self.shader), std::mem::take(&mut self.launch));
        match &*self.gpu.target {
            Target::Device(queue) => queue.lock().dispatch(shader, launch, cost),
            Target::Paper(sources) => {
                sources.lock().insert(shader.template.source());
                Ok(())
            }
        }
    }
}
