//! Runs cases on one device, through the same API as a user's program, and times them.

use std::time::{Duration, Instant};

use sysinfo::{CpuRefreshKind, RefreshKind, System};

use super::Outcome;
use super::case::{Case, Expected};
use super::report::{DeviceRecord, Kind, Roofline, Timing};
use crate::cpu::peak;
use crate::engine::{DeviceChoice, DeviceOptions, Devices};
use crate::matrix::{Dense, Shape};
use crate::net::Identity;
use crate::{Matrix, Result, Session};

pub(super) const MIN_LAPS: usize = 3;
/// Quick work is repeated for this long, so that its median is steady.
const MIN_TIMING: Duration = Duration::from_millis(30);
/// Slow work gets no new lap after this long.
const MAX_TIMING: Duration = Duration::from_millis(500);

/// The CPU or an adapter, with a session whose kernels run there.
#[derive(Debug)]
pub struct Device {
    session: Session,
    kind: Kind,
    name: String,
    details: String,
    is_single_precision: bool,
}

impl Device {
    /// The CPU, with a thread for each core.
    pub fn cpu() -> Result<Self> {
        Self::open(DeviceChoice::Cpu, DeviceOptions::default())
    }

    /// The adapter that `--device gpu` takes, which may be a software one.
    pub fn adapter(options: DeviceOptions) -> Result<Self> {
        Self::open(DeviceChoice::Gpu, options)
    }

    fn open(choice: DeviceChoice, mut options: DeviceOptions) -> Result<Self> {
        options.choice = choice;
        // With a key of its own, the session stores none and reads no list of sites.
        let session = Session::builder()
            .identity(Identity::generate())
            .device(options.clone())
            .build()?;
        #[cfg(feature = "gpu")]
        if let Some(adapter) = session.engine().devices().adapter() {
            return Ok(Self {
                kind: if adapter.software {
                    Kind::Software
                } else {
                    Kind::Gpu
                },
                name: adapter.name.clone(),
                details: format!("{}, {}", adapter.backend, adapter.driver),
                is_single_precision: options.gpu.precision == crate::gpu::Precision::F32,
                session,
            });
        }
        let system =
            System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
        let model = system
            .cpus()
            .first()
            .map(|cpu| cpu.brand().trim())
            .filter(|model| !model.is_empty());
        let name = model.unwrap_or(std::env::consts::ARCH).to_owned();
        let details = format!(
            "{} threads",
            session.engine().install(rayon::current_num_threads)
        );
        Ok(Self {
            session,
            kind: Kind::Cpu,
            name,
            details,
            is_single_precision: false,
        })
    }

    /// `CPU`, `GPU` or `software`.
    pub fn label(&self) -> &'static str {
        self.kind.label()
    }

    /// The largest [error](Expected::error_of) that counts as right.
    pub fn tolerance(&self) -> f64 {
        if self.is_single_precision { 1e-3 } else { 1e-9 }
    }

    /// `inputs` as matrices of this device. They move to a GPU when first read, and stay there.
    pub fn load(&self, inputs: &[Dense]) -> Vec<Matrix> {
        inputs
            .iter()
            .map(|input| self.session.matrix(input.clone()))
            .collect()
    }

    /// Computes `case` afresh and waits for it. A large result stays on the device.
    pub fn lap(&self, case: &Case, inputs: &[Matrix]) -> Result<Matrix> {
        let result = (case.compute)(inputs)?;
        self.session.compute([&result])?;
        Ok(result)
    }

    fn devices(&self) -> &Devices {
        self.session.engine().devices()
    }

    fn waited(&self) -> Duration {
        #[cfg(feature = "gpu")]
        return self.devices().gpu_counters().waited;
        #[cfg(not(feature = "gpu"))]
        return Duration::ZERO;
    }

    /// Describes the device, and measures its roofline.
    pub(super) fn probe(&self) -> Outcome<DeviceRecord> {
        #[cfg(feature = "gpu")]
        let (variant, variant_caution) = (
            self.devices().variant().map(|variant| variant.to_string()),
            self.devices().variant_caution().map(str::to_owned),
        );
        #[cfg(not(feature = "gpu"))]
        let (variant, variant_caution) = (None, None);
        Ok(DeviceRecord {
            variant,
            variant_caution,
            kind: self.kind,
            name: self.name.clone(),
            details: self.details.clone(),
            precision: if self.is_single_precision {
                "f32"
            } else {
                "f64"
            },
            tolerance: self.tolerance(),
            roofline: self.roofline()?,
        })
    }

    fn roofline(&self) -> Outcome<Roofline> {
        #[cfg(feature = "gpu")]
        if let Some(peaks) = self.devices().gpu_peaks()? {
            return Ok(Roofline {
                copy_gbs: peaks.bytes_per_second / 1e9,
                read_gbs: peaks.read_bytes_per_second / 1e9,
                peak_gflops: peaks.flops_per_second / 1e9,
            });
        }
        let engine = self.session.engine();
        let [copy_gbs, read_gbs] = engine
            .install(|| peak::bandwidths(engine.pool()))?
            .map(|rate| rate / 1e9);
        Ok(Roofline {
            copy_gbs,
            read_gbs,
            peak_gflops: engine.install(peak::multiply_add_peak) / 1e9,
        })
    }

    /// Times a case on resident inputs, times the transfers apart, and checks the last lap's
    /// result.
    pub(super) fn measure(&self, trial: &Trial, roofline: Roofline) -> Outcome<Timing> {
        // This also wakes a card that has idled while the reference was computed.
        let roofline = if self.kind == Kind::Gpu {
            self.roofline()?
        } else {
            roofline
        };
        #[cfg(feature = "gpu")]
        let upload = (self.kind != Kind::Cpu)
            .then(|| self.time_upload(&trial.inputs))
            .transpose()?;
        #[cfg(not(feature = "gpu"))]
        let upload = None;
        let inputs = self.load(&trial.inputs);
        // This lap compiles shaders, tunes them and fills the buffer pools.
        let mut result = self.lap(trial.case, &inputs)?;

        let (started, before) = (Instant::now(), self.devices().kernel_counts());
        let mut laps = Vec::new();
        let time_for = |laps: usize| {
            if laps < MIN_LAPS {
                MAX_TIMING
            } else {
                MIN_TIMING
            }
        };
        while laps.is_empty() || started.elapsed() < time_for(laps.len()) {
            // Its buffer is then free for the next lap, as in any loop.
            drop(result);
            let waited = self.waited();
            let seconds;
            (result, seconds) = timed(|| self.lap(trial.case, &inputs))?;
            laps.push((seconds, self.waited() - waited));
        }
        let after = self.devices().kernel_counts();
        #[cfg(feature = "gpu")]
        let kernel_time = match self.kind {
            Kind::Cpu => None,
            _ => {
                let (lap, time) = self
                    .devices()
                    .time_kernels(|| self.lap(trial.case, &inputs))?;
                lap.map(|_| time)?
            }
        };
        #[cfg(not(feature = "gpu"))]
        let kernel_time: Option<Duration> = None;
        let (cells, download) = timed(|| result.to_dense())?;

        laps.sort_by(|a, b| a.0.total_cmp(&b.0));
        let ((seconds, waited), work) = (laps[laps.len() / 2], trial.case.work(trial.shape));
        let cell_bytes = if self.is_single_precision {
            size_of::<f32>()
        } else {
            size_of::<f64>()
        };
        let [read, written] = [work.read, work.written].map(|cells| cells * cell_bytes as f64);
        let gbs = (read + written) / seconds / 1e9;
        let gflops = work.flops / seconds / 1e9;
        Ok(Timing {
            device: self.kind,
            seconds,
            adapter_seconds: upload.map(|_| waited.as_secs_f64()),
            kernel_seconds: kernel_time.map(|time| time.as_secs_f64()),
            laps: laps.len(),
            gbs,
            gflops,
            roofline_share: roofline.seconds(read, written, work.flops) / seconds,
            roofline,
            upload_seconds: upload,
            download_seconds: upload.map(|_| download),
            error: trial.expected.error_of(&cells),
            cpu_kernels: (after.cpu - before.cpu) / laps.len() as u64,
            gpu_kernels: (after.gpu - before.gpu) / laps.len() as u64,
        })
    }

    /// The quicker of two uploads, since the first may have to allocate its buffers.
    #[cfg(feature = "gpu")]
    fn time_upload(&self, inputs: &[Dense]) -> Result<f64, crate::gpu::GpuError> {
        let upload = || {
            inputs
                .iter()
                .try_for_each(|input| self.devices().upload(&input.clone().into()))
        };
        Ok(timed(upload)?.1.min(timed(upload)?.1))
    }
}

/// A case at one shape, with what every device is given and must give.
pub(super) struct Trial {
    pub case: &'static Case,
    pub shape: Shape,
    inputs: Vec<Dense>,
    pub expected: Expected,
}

impl Trial {
    pub fn new(case: &'static Case, shape: Shape) -> Self {
        let inputs = case.generate(shape);
        Self {
            case,
            shape,
            expected: case.expected(&inputs),
            inputs,
        }
    }
}

fn timed<T, E>(work: impl FnOnce() -> Result<T, E>) -> Result<(T, f64), E> {
    let started = Instant::now();
    let result = work()?;
    Ok((result, started.elapsed().as_secs_f64()))
}
