//! Compiles shaders, and keeps their pipelines.

use rustc_hash::FxHashMap;

use super::queue::guarded;
use super::shader::Shader;
use super::{GpuError, Result};

/// A program that keeps making new shaders must not fill the memory with them.
const MAX_PIPELINES: usize = 1024;

#[derive(Clone, Debug)]
pub struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

#[derive(Debug, Default)]
pub struct Pipelines {
    compiled: FxHashMap<Shader, Pipeline>,
    pub compilations: u64,
}

impl Pipelines {
    pub fn get_or_compile(&mut self, device: &wgpu::Device, shader: Shader) -> Result<Pipeline> {
        if let Some(pipeline) = self.compiled.get(&shader) {
            return Ok(pipeline.clone());
        }
        self.compilations += 1;
        let source = shader.source();
        let pipeline =
            guarded(device, || compile(device, &shader, source)).map_err(|error| match error {
                GpuError::Lost(cause) => GpuError::Shader(cause),
                other => other,
            })?;
        if self.compiled.len() == MAX_PIPELINES {
            self.compiled.clear();
        }
        self.compiled.insert(shader, pipeline.clone());
        Ok(pipeline)
    }
}

fn compile(device: &wgpu::Device, shader: &Shader, source: String) -> Pipeline {
    let label = Some(shader.file);
    let source = wgpu::ShaderModuleDescriptor {
        label,
        source: wgpu::ShaderSource::Wgsl(source.into()),
    };
    let module = if shader.trusted {
        // SAFETY: our shaders clamp or test each index against the shapes of their tiles, which lie
        // inside their bindings, never divide an integer by 0, and loop only to bounds that the
        // host sets.
        unsafe {
            device.create_shader_module_trusted(source, wgpu::ShaderRuntimeChecks::unchecked())
        }
    } else {
        device.create_shader_module(source)
    };
    let written = shader
        .arguments
        .iter()
        .filter_map(|(_, argument)| argument.writes());
    let storage = written.map(|writes| wgpu::BufferBindingType::Storage { read_only: !writes });
    let parameters = shader
        .immediate_bytes
        .is_none()
        .then_some(wgpu::BufferBindingType::Uniform);
    let entry = |(ty, binding)| {
        let ty = wgpu::BindingType::Buffer {
            ty,
            has_dynamic_offset: false,
            min_binding_size: None,
        };
        wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty,
            count: None,
        }
    };
    let entries: Vec<_> = storage.chain(parameters).zip(0..).map(entry).collect();
    let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label,
        entries: &entries,
    });
    let immediate_size = shader.immediate_bytes.unwrap_or(0) as u32;
    let groups = wgpu::PipelineLayoutDescriptor {
        label,
        bind_group_layouts: &[Some(&layout)],
        immediate_size,
    };
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&device.create_pipeline_layout(&groups)),
        module: &module,
        entry_point: None,
        compilation_options: wgpu::PipelineCompilationOptions {
            constants: &[],
            zero_initialize_workgroup_memory: !shader.trusted,
        },
        cache: None,
    });
    Pipeline { pipeline, layout }
}
