//! A host shares its own wgpu device with the worker, serves a buffer that is already on it, and
//! adds a WGSL operation.

use fedmat::coordinator::Session;
use fedmat::engine::{CustomOp, DeviceChoice, DeviceOptions, GpuOptions, Value};
use fedmat::gpu::Precision;
use fedmat::gpu::wgpu::{self, util::DeviceExt};
use fedmat::matrix::Shape;
use fedmat::net::Identity;
use fedmat::ops::{Extent, Over, ReleaseClass, Signature};
use fedmat::worker::Worker;

fn fahrenheit() -> CustomOp {
    let (rows, cols) = (Extent::RowsOf(0), Extent::ColsOf(0));
    let signature = Signature {
        name: "fahrenheit".to_owned(),
        inputs: 1,
        rows,
        cols,
        class: ReleaseClass::PerRecord,
    };
    let on_cpu = CustomOp::new(signature, |inputs, mut out| {
        out.zip_mut_with(&inputs[0], |out, celsius| *out = celsius * 9.0 / 5.0 + 32.0);
        Ok(())
    });
    on_cpu.with_wgsl(
        "fn cell(row: u32, col: u32) -> real { return input0(row, col) * 9.0 / 5.0 + 32.0; }",
    )
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let adapter =
        pollster::block_on(wgpu::Instance::default().request_adapter(&Default::default()))?;
    let required_features = wgpu::Features::SHADER_F64 | wgpu::Features::SHADER_INT64;
    let (device, queue) = pollster::block_on(adapter.request_device(&wgpu::DeviceDescriptor {
        required_features,
        ..Default::default()
    }))?;
    let buffer = device.create_buffer_init(&wgpu::util::BufferInitDescriptor {
        label: Some("temperatures"),
        contents: bytemuck::cast_slice(&[20.0_f64; 2000]),
        usage: wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC,
    });

    let analyst = Identity::generate();
    let temperatures = Value::from_buffer(
        (&device, &queue),
        buffer,
        Shape::new(1000, 2),
        Precision::F64,
    )?;
    let gpu = GpuOptions {
        device: Some((device, queue)),
        ..GpuOptions::default()
    };
    let worker = Worker::builder()
        .device(DeviceOptions {
            choice: DeviceChoice::Gpu,
            gpu,
        })
        .dataset("temperatures", temperatures)
        .operation(fahrenheit())
        .allow(analyst.id())
        .release(fedmat::Level::Summaries)
        .start()?;

    let session = Session::builder()
        .identity(analyst)
        .site(worker.site("lab")?)
        .build()?;
    let mean = session
        .federated(&["lab/temperatures"])?
        .call("fahrenheit", &[])?
        .mean(Over::All)?
        .to_scalar()?;
    assert!((mean - 68.0).abs() < 1e-12);
    assert!(worker.metrics().gpu_kernels > 0);
    Ok(())
}
