//! A card that is small, shared, lost, or the host's own.

use fedmat::engine::{
    Cancel, CustomOp, DeviceChoice, DeviceOptions, Engine, EngineOptions, GpuOptions, Value,
};
use fedmat::gpu::{Precision, wgpu};
use fedmat::matrix::{Axis, Dense, Shape};
use fedmat::ops::{
    Binary, Extent, Op, Over, Program, Reduction, ReleaseClass, Scan, Signature, Unary,
};

use crate::harness::{GPU, NAN, Rig, assert_close, matrix, one_step, present, quarters, values};
use crate::passes::{newton, newton_inputs};
use crate::reference;

fn limited(bytes: usize) -> Option<Rig> {
    Rig::private(GpuOptions {
        memory_limit: Some(bytes),
        ..GpuOptions::default()
    })
}

/// A device as a host would make it, with wgpu's default limits and no subgroups, and an engine on
/// it.
pub fn hosts_own() -> Option<(wgpu::Device, wgpu::Queue, Rig)> {
    present(&GPU)?;
    let required_features = wgpu::Features::SHADER_F64 | wgpu::Features::SHADER_INT64;
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let adapters = ready(instance.enumerate_adapters(wgpu::Backends::PRIMARY));
    let adapter = adapters
        .iter()
        .find(|adapter| adapter.features().contains(required_features))?;
    let (device, queue) = ready(adapter.request_device(&wgpu::DeviceDescriptor {
        required_features,
        ..Default::default()
    }))
    .unwrap();
    let rig = Rig::private(GpuOptions {
        device: Some((device.clone(), queue.clone())),
        ..GpuOptions::default()
    })?;
    Some((device, queue, rig))
}

/// Outside a browser, wgpu's futures are ready at once.
fn ready<T>(future: impl Future<Output = T>) -> T {
    match std::pin::pin!(future).poll(&mut std::task::Context::from_waker(std::task::Waker::noop()))
    {
        std::task::Poll::Ready(value) => value,
        std::task::Poll::Pending => panic!("wgpu made the caller wait"),
    }
}

#[test]
fn data_larger_than_the_memory_streams_through_it() {
    let Some(rig) = limited(400_000) else { return };
    rig.check_program(&newton_inputs(20_001, 7).each_ref(), 1e-12, newton);
    let x = quarters(20_001, 7);
    rig.check(Op::Scan(Scan::Sum), &[&x]);
    rig.check(Op::Binary(Binary::Sub), &[&x, &quarters(1, 7)]);
    rig.check(Op::MATMUL, &[&quarters(3, 20_001), &x]);
    rig.check(Op::Transpose, &[&quarters(301, 301)]);
    rig.check(Op::Gram(Axis::Cols), &[&quarters(301, 67)]);
    assert!(rig.engine.devices().gpu_counters().peak_bytes <= 400_000);
}

#[test]
fn values_that_no_longer_fit_move_to_the_host() {
    let Some(rig) = limited(8 << 20) else { return };
    let (program, outputs) = one_step(Op::Binary(Binary::Add), 2);
    let x = quarters(20_001, 7);
    let resident = Value::from(x.clone());
    let shifted = |by: usize| {
        rig.start(
            &program,
            &[resident.clone(), Dense::scalar(by as f64).into()],
            &outputs,
        )
        .remove(0)
    };
    let results: Vec<Value> = (0..10).map(shifted).collect();
    let counters = rig.engine.devices().gpu_counters();
    assert!(
        counters.peak_bytes <= 8 << 20 && counters.bytes_uploaded == x.shape().bytes() as u64,
        "{counters:?}"
    );
    assert!(results[0].on_host().is_some() && results[9].on_host().is_none());
    for (by, result) in rig.fetch(&results).iter().enumerate() {
        assert_close(
            result,
            &matrix(20_001, 7, |row, col| x.view().at(row, col) + by as f64),
            0.0,
            "a moved value",
        );
    }
}

#[test]
fn work_that_runs_out_of_memory_is_redone_on_the_cpu() {
    let Some(rig) = limited(20_000) else { return };
    let ((program, outputs), x) = (one_step(Op::Gram(Axis::Rows), 1), quarters(9, 133));
    let results = rig
        .engine
        .run(&program, values(&[&x]), &outputs, &Cancel::default())
        .unwrap();
    assert_close(
        &rig.fetch(&results)[0],
        &reference::run(&program, &[&x])[1],
        0.0,
        "tsmm",
    );
    assert_eq!(rig.engine.devices().kernel_counts().cpu, 1);
    rig.check(Op::Unary(Unary::Neg), &[&quarters(9, 7)]);
}

#[test]
fn values_on_a_lost_device_are_computed_again_on_the_cpu() {
    let Some((device, _, rig)) = hosts_own() else {
        return;
    };
    let ((program, outputs), x) = (one_step(Op::Binary(Binary::Add), 2), quarters(20_001, 7));
    let add_one = |value: Value| {
        rig.engine
            .run(
                &program,
                vec![value, Dense::scalar(1.0).into()],
                &outputs,
                &Cancel::default(),
            )
            .unwrap()
            .remove(0)
    };
    // More steps than a value remembers, so the chain has been cut once on the way.
    let before = (0..230).fold(Value::from(x.clone()), |value, _| add_one(value));
    assert!(before.on_host().is_none());
    assert_eq!(rig.engine.devices().gpu_counters().read_backs, 1);

    device.destroy();
    let after = (0..3).fold(before.clone(), |value, _| add_one(value));
    for (result, added) in rig.fetch(&[before, after]).iter().zip([230.0, 233.0]) {
        assert_close(
            result,
            &matrix(20_001, 7, |row, col| x.view().at(row, col) + added),
            0.0,
            "a lost value",
        );
    }
    assert_eq!(rig.engine.devices().name(), "cpu");
}

#[test]
fn a_hosts_buffer_is_read_in_place() {
    let Some((device, queue, rig)) = hosts_own() else {
        return;
    };
    let x = quarters(1501, 7);
    let buffer = |usage| {
        let usage = usage | wgpu::BufferUsages::COPY_DST;
        device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: x.shape().bytes() as u64,
            usage,
            mapped_at_creation: false,
        })
    };
    let adopt =
        |buffer, shape| Value::from_buffer((&device, &queue), buffer, shape, Precision::F64);
    let filled = buffer(wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC);
    queue.write_buffer(
        &filled,
        0,
        &x.view()
            .cells()
            .flat_map(f64::to_ne_bytes)
            .collect::<Vec<_>>(),
    );
    assert!(
        adopt(buffer(wgpu::BufferUsages::STORAGE), x.shape())
            .unwrap_err()
            .to_string()
            .contains("COPY_SRC")
    );
    assert!(
        adopt(filled.clone(), Shape::new(1502, 7))
            .unwrap_err()
            .to_string()
            .contains("larger than the buffer")
    );

    let (value, (program, outputs)) = (
        [adopt(filled, x.shape()).unwrap()],
        one_step(Op::Gram(Axis::Rows), 1),
    );
    let result = rig.fetch(&rig.start(&program, &value, &outputs));
    assert_close(
        &result[0],
        &reference::run(&program, &[&x])[1],
        0.0,
        "tsmm of a host's buffer",
    );
    assert_eq!(rig.engine.devices().gpu_counters().bytes_uploaded, 0);
    assert_close(
        &crate::harness::CPU.fetch(&value)[0],
        &x,
        0.0,
        "the buffer, through another engine",
    );
    rig.check_program(&newton_inputs(201, 133).each_ref(), 1e-13, newton);
}

/// Each buffer that the second analyst is given was last filled with the first one's NaN, which
/// would spread.
#[test]
fn no_value_leaks_through_a_reused_buffer() {
    let Some(rig) = Rig::private(GpuOptions::default()) else {
        return;
    };
    let build = |program: &mut Program| {
        let ops = [
            Op::Scan(Scan::Sum),
            Op::Transpose,
            Op::Gram(Axis::Cols),
            Op::Reduce(Reduction::Max, Over::Cols),
        ];
        [newton(program), ops.map(|op| program.push(op, [0])).into()].concat()
    };
    let secrets = newton_inputs(303, 7).map(|x| matrix(x.shape().rows, x.shape().cols, |_, _| NAN));
    rig.check_program(&secrets.each_ref(), 0.0, build);
    let allocations = rig.engine.devices().gpu_counters().allocations;
    rig.check_program(&newton_inputs(301, 7).each_ref(), 1e-13, build);
    assert_eq!(
        rig.engine.devices().gpu_counters().allocations,
        allocations,
        "every buffer was a reused one"
    );
}

#[test]
fn a_hosts_operation_runs_as_wgsl_or_else_on_the_cpu() {
    let Some(_) = present(&GPU) else { return };
    let (rows, cols, class) = (Extent::RowsOf(0), Extent::Fixed(1), ReleaseClass::PerRecord);
    let signature = Signature {
        name: "ends".to_owned(),
        inputs: 1,
        rows,
        cols,
        class,
    };
    let op = CustomOp::new(signature.clone(), |inputs, mut out| {
        out.column_mut(0)
            .assign(&(&inputs[0].column(0) + &inputs[0].column(inputs[0].ncols() - 1)));
        Ok(())
    });
    let right = "fn cell(row: u32, col: u32) -> real { return input0(row, 0u) + input0(row, p.input0_cols - 1u); }";
    let ((program, outputs), x) = (one_step(Op::Custom(signature.into()), 1), quarters(301, 7));
    for (wgsl, on_gpu) in [(right, 1), ("not WGSL", 0)] {
        let device = DeviceOptions {
            choice: DeviceChoice::Gpu,
            ..DeviceOptions::default()
        };
        let operations = vec![op.clone().with_wgsl(wgsl)];
        let engine = Engine::new(EngineOptions {
            device,
            operations,
            ..EngineOptions::default()
        })
        .unwrap();
        let results = engine
            .run(&program, values(&[&x]), &outputs, &Cancel::default())
            .unwrap();
        let result = engine.fetch(&results).unwrap()[0]
            .to_dense(engine.pool())
            .unwrap();
        assert_close(
            &result,
            &matrix(301, 1, |row, _| x.view().at(row, 0) + x.view().at(row, 6)),
            0.0,
            wgsl,
        );
        assert_eq!(engine.devices().kernel_counts().gpu, on_gpu);
    }
}

#[test]
fn an_adapter_in_the_hosts_memory_counts_against_its_limit() {
    use fedmat::engine::{Cancel, DeviceChoice, DeviceOptions, Engine, EngineOptions};
    const LIMIT: usize = 16 << 20;
    let Some(shared) = present(&crate::harness::GPU) else {
        return;
    };
    if !shared.engine.devices().name().contains("llvmpipe") {
        return eprintln!("SKIPPED: the adapter has memory of its own");
    }
    let device = DeviceOptions {
        choice: DeviceChoice::Gpu,
        ..DeviceOptions::default()
    };
    let engine = Engine::new(EngineOptions {
        device,
        memory_limit: Some(LIMIT),
        ..EngineOptions::default()
    })
    .unwrap();
    let (program, outputs) = one_step(Op::Unary(fedmat::ops::Unary::Abs), 1);
    let driver = engine.pool().in_use();
    assert_eq!(driver, LIMIT / 2);
    // The test's own matrix is not in the pool, so all that is counted lies on the adapter.
    let x = quarters(1000, 100);
    let held = engine
        .run(&program, values(&[&x]), &outputs, &Cancel::default())
        .unwrap();
    assert_eq!(engine.devices().kernel_counts().cpu, 0);
    assert!((driver + x.shape().bytes()..LIMIT).contains(&engine.pool().in_use()));
    drop(held);
    engine.devices().trim();
    assert_eq!(engine.pool().in_use(), driver);
}
