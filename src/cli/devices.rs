//! `fedmat devices`.

use std::io::{self, Write};

use super::Outcome;
use super::device_args::DeviceArgs;
use crate::engine::{DeviceChoice, DeviceOptions, Engine, EngineOptions};
use crate::gpu::Survey;

/// Lists the adapters, says which one `auto` takes, and tests the one that `--device gpu` would
/// take.
pub(super) fn run(args: &DeviceArgs) -> Outcome {
    let (DeviceOptions { choice, gpu }, survey, mut out) =
        (args.options(), Survey::take(), io::stdout());
    for (index, adapter) in survey.adapters().iter().enumerate() {
        let has = |present| if present { "with" } else { "no" };
        writeln!(out, "{index}  {adapter}")?;
        writeln!(
            out,
            "   {}; {} float64; {} subgroups",
            adapter.driver,
            has(adapter.float64),
            has(adapter.subgroups)
        )?;
    }
    match survey.choose(gpu.index, gpu.precision, false) {
        Ok(index) => writeln!(
            out,
            "auto takes adapter {index} for the work that is quicker there"
        )?,
        Err(reason) => writeln!(out, "auto takes the CPU: {reason}")?,
    }
    let index = match survey.choose(gpu.index, gpu.precision, true) {
        Ok(index) => index,
        Err(reason) if choice == DeviceChoice::Gpu || gpu.index.is_some() => {
            return Err(reason.into());
        }
        Err(_) => return Ok(()),
    };

    writeln!(out, "\nself-test of adapter {index}")?;
    let device = DeviceOptions {
        choice: DeviceChoice::Gpu,
        gpu,
    };
    let engine = Engine::new(EngineOptions {
        device,
        ..EngineOptions::default()
    })?;
    if let Some(variant) = engine.devices().variant() {
        writeln!(out, "   the kernel variant has {variant}")?;
    }
    if let Some(problem) = engine.devices().variant_caution() {
        writeln!(
            out,
            "   it is a cautious one, because the quickest failed: {problem}"
        )?;
    }
    let checks = engine.devices().self_test()?;
    for check in &checks {
        match &check.problem {
            None => writeln!(out, "   ok      {}", check.name)?,
            Some(problem) => writeln!(out, "   FAILED  {}: {problem}", check.name)?,
        }
    }
    match checks
        .iter()
        .filter(|check| check.problem.is_some())
        .count()
    {
        0 => Ok(()),
        failed => Err(format!(
            "{failed} of {} checks failed: use --device cpu on this machine",
            checks.len()
        )
        .into()),
    }
}
