//! Engines to test, data to give them, and the comparison with the reference.

use std::io::Write;
use std::sync::LazyLock;

use fedmat::engine::{
    Cancel, DeviceChoice, DeviceOptions, Engine, EngineOptions, GpuOptions, Value,
};
use fedmat::gpu::{Precision, Variant};
use fedmat::matrix::{Dense, Shape};
use fedmat::ops::{Op, Program, Slot};

use crate::reference;

pub const NAN: f64 = f64::NAN;
pub const INF: f64 = f64::INFINITY;

/// Runs each `fn(&Rig)` as three tests: on the CPU, on the GPU, and on the GPU with small panels
/// and other variants. A body whose numbers are all exact in float32 can ask for a fourth.
macro_rules! on_each_device {
    (in_both_precisions: $($body:ident),* $(,)?) => {
        $(on_each_device!(@tests $body: gpu GPU, gpu_in_panels GPU_IN_PANELS, gpu_in_float32 GPU_IN_FLOAT32);)*
    };
    ($($body:ident),* $(,)?) => {
        $(on_each_device!(@tests $body: gpu GPU, gpu_in_panels GPU_IN_PANELS);)*
    };
    (@tests $body:ident: $($test:ident $rig:ident),*) => {
        mod $body {
            #[test]
            fn cpu() {
                super::$body(&crate::harness::CPU);
            }

            $(#[test]
            fn $test() {
                crate::harness::present(&crate::harness::$rig).map(super::$body);
            })*
        }
    };
}

pub struct Rig {
    pub engine: Engine,
    on_gpu: bool,
}

// The tests share these, so each also runs on buffers that are full of the others' numbers.
pub static CPU: LazyLock<Rig> =
    LazyLock::new(|| Rig::new(DeviceChoice::Cpu, GpuOptions::default()).unwrap());
pub static GPU: LazyLock<Result<Rig, String>> =
    LazyLock::new(|| Rig::new(DeviceChoice::Gpu, GpuOptions::default()));
pub static GPU_IN_PANELS: LazyLock<Result<Rig, String>> = LazyLock::new(|| {
    let options = GpuOptions {
        panel_bytes: Some(PANEL_BYTES),
        variant: Some(OTHER_VARIANT),
        ..GpuOptions::default()
    };
    Rig::new(DeviceChoice::Gpu, options)
});
pub static GPU_IN_FLOAT32: LazyLock<Result<Rig, String>> = LazyLock::new(|| {
    Rig::new(
        DeviceChoice::Gpu,
        GpuOptions {
            precision: Precision::F32,
            ..GpuOptions::default()
        },
    )
});

const PANEL_BYTES: usize = 40_000;
/// Differs from the default in every parameter.
const OTHER_VARIANT: Variant = Variant {
    multiprocessors: 3,
    subgroups: false,
    trusted: false,
    loads: 8,
    gemm_sums: 16,
    gram_tile: 6,
    scan_chunk: 16,
    corrects_division: true,
};

/// Without an adapter a GPU test fails in CI, and elsewhere says that it was skipped.
pub fn present<T>(found: &Result<T, String>) -> Option<&T> {
    if let Err(reason) = found {
        assert!(
            std::env::var_os("CI").is_none(),
            "CI must run the GPU tests, but {reason}"
        );
        // The test runner would swallow `eprintln!`.
        let test = std::thread::current();
        writeln!(
            std::io::stderr(),
            "\n*** SKIPPED {}: {reason} ***",
            test.name().unwrap_or_default()
        )
        .unwrap();
    }
    found.as_ref().ok()
}

impl Rig {
    pub fn new(choice: DeviceChoice, mut gpu: GpuOptions) -> Result<Self, String> {
        // On a real card the first engine tunes, and the others read its results.
        gpu.cache
            .get_or_insert_with(|| std::env::temp_dir().join("fedmat-kernels-tests"));
        let engine = Engine::new(EngineOptions {
            device: DeviceOptions { choice, gpu },
            ..EngineOptions::default()
        });
        Ok(Self {
            engine: engine.map_err(|error| error.to_string())?,
            on_gpu: choice == DeviceChoice::Gpu,
        })
    }

    pub fn is_in_small_panels(&self) -> bool {
        self.engine.devices().variant() == Some(OTHER_VARIANT)
    }

    /// An engine on the GPU that no other test uses.
    pub fn private(options: GpuOptions) -> Option<Self> {
        present(&GPU)?;
        Some(Self::new(DeviceChoice::Gpu, options).unwrap())
    }

    /// Runs a program, and makes sure that the device under test ran all of it.
    pub fn start(&self, program: &Program, inputs: &[Value], outputs: &[Slot]) -> Vec<Value> {
        let before = self.engine.devices().thread_counts();
        let results = self
            .engine
            .run(program, inputs.to_vec(), outputs, &Cancel::default())
            .unwrap();
        let shapes = program.shapes(inputs.iter().map(Value::shape)).unwrap();
        if self.on_gpu && shapes.iter().all(|shape| shape.cells() > 0) {
            let after = self.engine.devices().thread_counts();
            assert!(
                after.gpu > before.gpu && after.cpu == before.cpu,
                "the CPU ran part of {program:?} on {shapes:?}"
            );
        }
        results
    }

    pub fn fetch(&self, values: &[Value]) -> Vec<Dense> {
        self.engine
            .fetch(values)
            .unwrap()
            .iter()
            .map(|block| block.to_dense(self.engine.pool()).unwrap())
            .collect()
    }

    pub fn run(&self, program: &Program, inputs: &[&Dense], outputs: &[Slot]) -> Vec<Dense> {
        self.fetch(&self.start(program, &values(inputs), outputs))
    }

    /// Compares the slots that `build` returns with the reference, to a relative `tolerance`.
    pub fn check_program(
        &self,
        inputs: &[&Dense],
        tolerance: f64,
        build: impl FnOnce(&mut Program) -> Vec<Slot>,
    ) {
        let mut program = Program::new(inputs.len());
        let (outputs, expected) = (build(&mut program), reference::run(&program, inputs));
        for (&slot, result) in outputs.iter().zip(self.run(&program, inputs, &outputs)) {
            let what = format!("slot {slot} of {program:?}, from {inputs:?}");
            assert_close(&result, &expected[slot], tolerance, &what);
        }
    }

    /// One operation must give exactly the reference's result.
    pub fn check(&self, op: Op, inputs: &[&Dense]) {
        self.check_program(inputs, 0.0, |program| {
            vec![program.push(op, Vec::from_iter(0..inputs.len()))]
        });
    }
}

pub fn one_step(op: Op, inputs: usize) -> (Program, [Slot; 1]) {
    let mut program = Program::new(inputs);
    let outputs = [program.push(op, Vec::from_iter(0..inputs))];
    (program, outputs)
}

pub fn values(inputs: &[&Dense]) -> Vec<Value> {
    inputs.iter().map(|&input| input.clone().into()).collect()
}

/// NaN must meet NaN, and an infinity its equal.
pub fn assert_close(result: &Dense, expected: &Dense, tolerance: f64, what: &str) {
    assert_eq!(result.shape(), expected.shape(), "{what}");
    for (index, (ours, right)) in result
        .to_vec()
        .into_iter()
        .zip(expected.to_vec())
        .enumerate()
    {
        let is_close = right.is_finite() && (ours - right).abs() <= tolerance * right.abs();
        let agrees = ours == right || is_close || (ours.is_nan() && right.is_nan());
        assert!(agrees, "{what}: cell {index} is {ours:e}, not {right:e}");
    }
}

pub fn matrix(rows: usize, cols: usize, cell: impl Fn(usize, usize) -> f64) -> Dense {
    Dense::new(
        Shape::new(rows, cols),
        (0..rows * cols)
            .map(|at| cell(at / cols, at % cols))
            .collect::<Vec<_>>(),
    )
}

/// An evenly spread number from 0 to 1, which its arguments fix.
pub fn noise(index: usize, seed: usize) -> f64 {
    let mix = |bits: u64| (bits ^ (bits >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (mix(mix(mix(index as u64 + 1) ^ seed as u64)) >> 11) as f64 / (1u64 << 53) as f64
}

/// Quarters from -4 to 4. Their sums and sums of products are exact in any order, so a test can ask
/// for equality.
pub fn quarters(rows: usize, cols: usize) -> Dense {
    matrix(rows, cols, |row, col| {
        (noise(row * cols + col, 31 * rows + cols) * 33.0).floor() / 4.0 - 4.0
    })
}

/// `x` with some cells replaced.
pub fn planted(x: &Dense, cells: &[(usize, usize, f64)]) -> Dense {
    let mut values = x.to_vec();
    cells
        .iter()
        .for_each(|&(row, col, value)| values[row * x.shape().cols + col] = value);
    Dense::new(x.shape(), values)
}
