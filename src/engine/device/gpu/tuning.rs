//! Finds the quickest correct kernel variant for a card, measures both devices, and keeps the
//! results in a file.

use std::hash::BuildHasher;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io};

use rayon::current_num_threads;
use serde::{Deserialize, Serialize};

use super::placement::{Load, Rates, Speeds};
use super::probe::{Probe, sample, self_test};
use crate::engine::Value;
use crate::engine::device::work::Cpu;
use crate::gpu::{AdapterReport, Data, Gpu, GpuError, Parameter, Variant};
use crate::matrix::{Pool, Shape};
use crate::ops::{Cancel, Op, Unary};

const FORMAT_VERSION: u32 = 2;
/// Well past a card's cache, and quick on a weak card. A software adapter gets a token amount.
const PROBE_CELLS: usize = 1 << 24;
const SOFTWARE_PROBE_CELLS: usize = 1 << 14;
/// One width that every tile divides, and one that none does.
const PROBE_WIDTHS: [usize; 2] = [64, 101];
/// A variant must be this much quicker to displace the one before, so that noise does not choose.
const CLEAR_WIN: f64 = 0.97;

/// Why an adapter is not used, as the end of a sentence about it.
#[derive(Debug, thiserror::Error)]
pub enum Untuned {
    #[error("failed its self-test: {}", .0.join("; "))]
    Wrong(Vec<String>),
    #[error("could not be tuned: {0}")]
    Failed(#[from] GpuError),
    #[error("was still being tuned when the work ended; `fedmat devices` tunes it ahead of time")]
    Cancelled,
}

/// What was found for one adapter, which has passed its self-test with this variant.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tuning {
    version: u32,
    /// Everything that the results depend on.
    measured_on: String,
    pub variant: Variant,
    /// What the self-test found wrong with the quickest variant, if this is the cautious one.
    pub caution: Option<String>,
    pub speeds: Speeds,
}

impl Tuning {
    /// The results in `cache`, or new ones if those are missing, damaged or stale.
    pub fn load_or_measure(
        gpu: &Gpu,
        adapter: &AdapterReport,
        cache: Option<&Path>,
        cpu: &Cpu,
        cancel: &Cancel,
    ) -> Result<Self, Untuned> {
        let cells = if adapter.software {
            SOFTWARE_PROBE_CELLS
        } else {
            PROBE_CELLS
        };
        let cells = cells
            .min(gpu.capacity() / Shape::new(1, 4).bytes())
            .max(PROBE_WIDTHS[1]);
        let (driver, precision, threads) = (
            &adapter.driver,
            gpu.precision(),
            cpu.threads.install(current_num_threads),
        );
        let version = env!("CARGO_PKG_VERSION");
        let measured_on = format!(
            "{adapter}, {driver}, {precision:?}, {cells} cells, {threads} threads, {version}"
        );
        // Workers that start together would time each other, so one tunes and the others read its
        // results.
        let _turn = cache.map(|folder| wait_for_turn(folder, cancel));
        let name = format!(
            "tuning-{:016x}.json",
            rustc_hash::FxBuildHasher.hash_one(&measured_on)
        );
        let stored = cache
            .and_then(|folder| serde_json::from_slice(&fs::read(folder.join(&name)).ok()?).ok());
        let holds = |tuning: &Self| {
            let is_current = tuning.version == FORMAT_VERSION && tuning.measured_on == measured_on;
            is_current && tuning.variant.is_offered() && tuning.speeds.are_plausible()
        };
        if let Some(tuning) = stored.filter(holds) {
            return Ok(tuning);
        }

        proceed(cancel)?;
        tracing::info!("testing and tuning the kernels on {adapter}");
        // The probes are not the analysts' memory, so they do not count against the limit.
        let cpu = &Cpu {
            pool: Pool::default(),
            ..cpu.clone()
        };
        let measured = measure(gpu, cpu, cells, cancel);
        gpu.trim();
        let (variant, caution, speeds) = measured?;
        let tuning = Self {
            version: FORMAT_VERSION,
            measured_on,
            variant,
            caution,
            speeds,
        };
        if let Some(Err(cause)) = cache.map(|folder| tuning.save(folder, &name)) {
            tracing::warn!("the results of tuning could not be kept: {cause}");
        }
        Ok(tuning)
    }

    fn save(&self, folder: &Path, name: &str) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&serde_json::to_vec_pretty(self)?)?;
        Ok(draft.persist(folder.join(name)).map(drop)?)
    }
}

/// Holds the cache for as long as the file is open.
fn wait_for_turn(folder: &Path, cancel: &Cancel) -> io::Result<fs::File> {
    fs::create_dir_all(folder)?;
    let file = fs::File::create(folder.join("lock"))?;
    while matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) && !cancel.is_cancelled() {
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(file)
}

fn proceed(cancel: &Cancel) -> Result<(), Untuned> {
    cancel.check().map_err(|_| Untuned::Cancelled)
}

/// The work that decides `parameter`.
fn probes(parameter: Parameter, cells: usize) -> [Probe; 2] {
    let at_each_width =
        |probe: fn(usize, usize) -> Probe| PROBE_WIDTHS.map(|cols| probe(cells / cols, cols));
    let [even, odd] = PROBE_WIDTHS;
    match parameter {
        Parameter::Subgroups | Parameter::Trusted | Parameter::Loads => at_each_width(Probe::chain),
        Parameter::GemmSums => [
            Probe::gemm(cells.isqrt() / 2),
            Probe::tall_product(cells / odd, odd, even),
        ],
        Parameter::GramTile => at_each_width(Probe::tsmm),
        Parameter::ScanChunk => [Probe::cumsum(cells / 8, 8), Probe::cumsum(cells / odd, odd)],
    }
}

fn measure(
    gpu: &Gpu,
    cpu: &Cpu,
    cells: usize,
    cancel: &Cancel,
) -> Result<(Variant, Option<String>, Speeds), Untuned> {
    let untuned = Variant {
        multiprocessors: gpu.count_multiprocessors()?,
        corrects_division: Probe::division(gpu.precision()).run(gpu, cpu).is_err(),
        ..Variant::default()
    };
    let mut tuned = untuned;
    for parameter in Parameter::ALL {
        proceed(cancel)?;
        tuned = quickest(
            &gpu.with_variant(tuned),
            parameter,
            &probes(parameter, cells),
            cpu,
        )?;
    }

    let test = |variant| {
        let gpu = gpu.with_variant(variant);
        let checks = self_test(&gpu, cpu).take_while(|_| !cancel.is_cancelled());
        let problems: Vec<_> = checks
            .filter_map(|check| Some(format!("{}: {}", check.name, check.problem?)))
            .collect();
        proceed(cancel)?;
        if problems.is_empty() {
            Ok(())
        } else {
            Err(Untuned::Wrong(problems))
        }
    };
    let (variant, caution) = match test(tuned) {
        Err(Untuned::Wrong(problems)) => {
            let cautious = Variant {
                subgroups: false,
                trusted: false,
                ..untuned
            };
            test(cautious)?;
            (cautious, Some(problems.join("; ")))
        }
        outcome => outcome.map(|()| (tuned, None))?,
    };
    let (chain, gemm) = (
        Probe::chain(cells / PROBE_WIDTHS[0], PROBE_WIDTHS[0]),
        Probe::gemm(cells.isqrt() / 2),
    );
    Ok((
        variant,
        caution,
        speeds(&gpu.with_variant(variant), cpu, &chain, &gemm)?,
    ))
}

/// The variant of `gpu` with the quickest choice for one parameter, among those that give the right
/// results.
fn quickest(
    gpu: &Gpu,
    parameter: Parameter,
    probes: &[Probe],
    cpu: &Cpu,
) -> Result<Variant, GpuError> {
    let mut choices = gpu.variant.choices(parameter);
    choices.sort_by_key(|&variant| variant != gpu.variant);
    // The product of the probes' times, so that each counts alike.
    let mut scores = vec![1.0; choices.len()];
    for probe in probes {
        let (inputs, expected) = (probe.upload(gpu)?, probe.on_cpu(cpu)?);
        for (gpu, score) in choices
            .iter()
            .map(|&variant| gpu.with_variant(variant))
            .zip(&mut scores)
        {
            *score *= match probe.check(&gpu, &inputs, &expected) {
                Ok(()) => gpu.time_on_card(|| probe.on_gpu(&gpu, &inputs).map(drop))?,
                Err(_) => f64::INFINITY,
            };
        }
    }
    let margin = CLEAR_WIN.powi(probes.len() as i32);
    let best = choices
        .into_iter()
        .zip(scores)
        .reduce(|best, next| if next.1 < best.1 * margin { next } else { best });
    Ok(best.map_or(gpu.variant, |(variant, _)| variant))
}

/// Both devices run the same two probes: one that memory bounds, and one that arithmetic does.
fn speeds(
    gpu: &Gpu,
    cpu: &Cpu,
    by_memory: &Probe,
    by_arithmetic: &Probe,
) -> Result<Speeds, GpuError> {
    let download = |results: Vec<Data>| {
        let on_card = |result| {
            if let Data::Card(matrix) = result {
                Some(matrix)
            } else {
                None
            }
        };
        gpu.download(
            &results.into_iter().filter_map(on_card).collect::<Vec<_>>(),
            &cpu.pool,
        )
        .map(drop)
    };
    let on_gpu = |probe: &Probe| {
        let inputs = probe.upload(gpu)?;
        gpu.time_on_card(|| probe.on_gpu(gpu, &inputs).map(drop))
    };
    let on_cpu = |probe: &Probe| gpu.time(|| probe.on_cpu(cpu).map(drop));
    let load = |probe: &Probe| {
        Load::of(
            &probe.work,
            &probe
                .inputs
                .iter()
                .cloned()
                .map(Value::from)
                .collect::<Vec<_>>(),
        )
    };
    let rates = |memory_seconds: f64, arithmetic_seconds: f64| Rates {
        bytes_per_second: load(by_memory).bytes as f64 / memory_seconds,
        operations_per_second: load(by_arithmetic).operations as f64 / arithmetic_seconds,
    };

    let least = Probe::whole("latency", Op::Unary(Unary::Exp), vec![sample(3, 3)]);
    let round_trip = || download(least.on_gpu(gpu, &least.upload(gpu)?)?);
    let start = Instant::now();
    round_trip()?;
    let compile_seconds = start.elapsed().as_secs_f64();
    let (resident, bytes) = (
        by_memory.upload(gpu)?,
        gpu.bytes(by_memory.inputs[0].shape()) as f64,
    );
    Ok(Speeds {
        cpu: rates(on_cpu(by_memory)?, on_cpu(by_arithmetic)?),
        gpu: rates(on_gpu(by_memory)?, on_gpu(by_arithmetic)?),
        upload_bytes_per_second: bytes / gpu.time(|| by_memory.upload(gpu).map(drop))?,
        download_bytes_per_second: bytes / gpu.time(|| download(resident.clone()))?,
        latency_seconds: gpu.time(round_trip)?,
        compile_seconds,
    })
}
