//! Every variant of every shader is valid WGSL, which needs no GPU. And float32 runs from the same
//! sources.

use std::collections::BTreeSet;

use fedmat::engine::{GpuOptions, shader_sources};
use fedmat::gpu::wgpu::naga;
use fedmat::gpu::{Parameter, Precision, Variant};
use fedmat::matrix::Dense;
use fedmat::ops::{Binary, Op, Program};

use crate::harness::{GPU, Rig, present};

#[test]
fn naga_accepts_every_variant() {
    use naga::valid::{Capabilities, ValidationFlags, Validator};
    let variants = Parameter::ALL
        .into_iter()
        .flat_map(|parameter| Variant::default().choices(parameter));
    let variants: Vec<Variant> = variants
        .filter(|&variant| variant != Variant::default())
        .chain([false, true].map(|corrects_division| Variant {
            corrects_division,
            ..Variant::default()
        }))
        .collect();
    let wide = Capabilities::FLOAT64 | Capabilities::SHADER_INT64;
    for (precision, needs) in [
        (Precision::F64, wide),
        (Precision::F32, Capabilities::empty()),
    ] {
        let sources: BTreeSet<String> = variants
            .iter()
            .flat_map(|&variant| shader_sources(precision, variant).unwrap())
            .collect();
        for source in &sources {
            let module = naga::front::wgsl::parse_str(source)
                .unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
            let uses_subgroups = source.contains("const SHUFFLES = 1u");
            let subgroups = if uses_subgroups {
                Capabilities::SUBGROUP
            } else {
                Capabilities::empty()
            };
            let verdict = Validator::new(
                ValidationFlags::all(),
                needs | subgroups | Capabilities::IMMEDIATES,
            )
            .validate(&module);
            verdict.unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
        }
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../shaders");
        for file in [folder.join("common"), folder]
            .iter()
            .flat_map(|folder| folder.read_dir().unwrap())
        {
            let Ok(text) = std::fs::read_to_string(file.unwrap().path()) else {
                continue;
            };
            let title = text.lines().next().unwrap();
            assert!(
                sources.iter().any(|source| source.contains(title)),
                "no variant uses the file that starts {title}"
            );
        }
    }
}

fn assert_passes_self_test(rig: &Rig) {
    let checks = rig.engine.devices().self_test().unwrap();
    assert!(
        checks.len() > 10 && checks.iter().all(|check| check.problem.is_none()),
        "{checks:#?}"
    );
}

#[test]
fn the_self_test_passes() {
    present(&GPU).map(assert_passes_self_test);
}

#[test]
fn float32_runs_every_kernel_and_only_when_asked_for() {
    let Some(rig) = Rig::private(GpuOptions {
        precision: Precision::F32,
        ..GpuOptions::default()
    }) else {
        return;
    };
    assert_passes_self_test(&rig);
    let mut program = Program::new(2);
    let outputs = [program.push(Op::Binary(Binary::Div), [0, 1])];
    let third = |rig: &Rig| {
        rig.run(
            &program,
            &[&Dense::column(vec![1.0; 3]), &Dense::scalar(3.0)],
            &outputs,
        )[0]
        .to_vec()[2]
    };
    assert_eq!(third(&rig), f64::from(1f32 / 3.0));
    assert_eq!(present(&GPU).map(third), Some(1.0 / 3.0));
}
