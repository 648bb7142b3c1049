//! What a run found. The JSON is these types, and the table and the page are views of them.

use serde::{Deserialize, Serialize};

use super::case::{Case, Family, Input};
use crate::matrix::Shape;

/// The version of the JSON.
pub(super) const VERSION: u32 = 1;

#[derive(Debug, Serialize)]
pub(crate) struct Report {
    version: u32,
    pub fedmat: &'static str,
    pub title: String,
    /// The CPU, and then the adapter if there is one.
    pub devices: Vec<DeviceRecord>,
    /// What a reader must know before quoting a figure.
    pub warnings: Vec<String>,
    /// What was left out.
    pub notes: Vec<String>,
    pub failures: Vec<String>,
    pub series: Vec<Series>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Cpu,
    #[cfg_attr(not(feature = "gpu"), allow(dead_code))]
    Gpu,
    /// An adapter that the CPU imitates.
    Software,
}

impl Kind {
    pub fn label(self) -> &'static str {
        match self {
            Self::Cpu => "CPU",
            Self::Gpu => "GPU",
            Self::Software => "software",
        }
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct DeviceRecord {
    pub kind: Kind,
    pub name: String,
    /// The threads, or the back end and the driver.
    pub details: String,
    pub precision: &'static str,
    pub tolerance: f64,
    /// The kernel variant of an adapter.
    pub variant: Option<String>,
    /// What the self-test found wrong with the quickest variant, if that has forced a cautious one.
    pub variant_caution: Option<String>,
    #[serde(flatten)]
    pub roofline: Roofline,
}

/// A device's measured limits.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Roofline {
    /// Read plus written.
    pub copy_gbs: f64,
    /// Of reading alone.
    pub read_gbs: f64,
    pub peak_gflops: f64,
}

impl Roofline {
    /// The least time for work that reads and writes so many bytes. What it reads beyond what it
    /// writes goes at the speed of reading.
    pub fn seconds(self, read: f64, written: f64, flops: f64) -> f64 {
        let only_read = (read - written).max(0.0);
        let moving = only_read / self.read_gbs + (read + written - only_read) / self.copy_gbs;
        moving.max(flops / self.peak_gflops) / 1e9
    }
}

/// One case at growing shapes.
#[derive(Debug, Serialize)]
pub(crate) struct Series {
    pub case: &'static str,
    pub family: Family,
    pub formula: &'static str,
    /// The smallest shape from which the adapter is quicker at every shape measured, with the data
    /// resident.
    pub wins_from: Option<Shape>,
    /// The same, when each run pays for its upload and download.
    pub wins_with_transfer_from: Option<Shape>,
    pub points: Vec<Point>,
}

/// One case at one shape.
#[derive(Debug, Serialize)]
pub(crate) struct Point {
    #[serde(flatten)]
    pub shape: Shape,
    inputs: Vec<Input>,
    /// The sum of the squared cells of the reference's result.
    checksum: f64,
    /// The CPU's time over the adapter's.
    pub speed_up: Option<f64>,
    pub speed_up_with_transfer: Option<f64>,
    /// Of the devices that gave the right result.
    pub timings: Vec<Timing>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Timing {
    pub device: Kind,
    /// The median lap.
    pub seconds: f64,
    /// The part of that lap from its submits to their ends. The rest is the host's.
    pub adapter_seconds: Option<f64>,
    /// The time that a lap's kernels take by the adapter's own clock, measured in a lap of its own.
    pub kernel_seconds: Option<f64>,
    pub laps: usize,
    pub gbs: f64,
    pub gflops: f64,
    /// The least time that the device's memory or its arithmetic allows, as a share of the lap.
    pub roofline_share: f64,
    /// What that share is of. A GPU's is measured again beside each case, since its clock can
    /// change.
    pub roofline: Roofline,
    pub upload_seconds: Option<f64>,
    pub download_seconds: Option<f64>,
    pub error: f64,
    /// In one lap.
    pub cpu_kernels: u64,
    pub gpu_kernels: u64,
}

impl Report {
    pub fn new(title: String, no_adapter: Option<String>) -> Self {
        let mut warnings =
            Vec::from_iter(no_adapter.map(|why| format!("Only the CPU was timed: {why}.")));
        if cfg!(debug_assertions) {
            warnings.push(
                "This is a debug build, so its times say little. Build with --release.".to_owned(),
            );
        }
        let (devices, notes, failures, series) = Default::default();
        Self {
            version: VERSION,
            fedmat: env!("CARGO_PKG_VERSION"),
            title,
            devices,
            warnings,
            notes,
            failures,
            series,
        }
    }

    pub fn add_device(&mut self, device: DeviceRecord) {
        if device.kind == Kind::Software {
            let warning =
                "is a software adapter. It runs on the CPU, so no figure here is GPU speed.";
            self.warnings.push(format!("{} {warning}", device.name));
        }
        if let Some(problem) = &device.variant_caution {
            let warning =
                "runs a cautious kernel variant, because the quickest one failed the self-test";
            self.warnings
                .push(format!("{} {warning}: {problem}", device.name));
        }
        self.notes.extend(
            device
                .variant
                .iter()
                .map(|variant| format!("The kernel variant has {variant}.")),
        );
        self.devices.push(device);
    }

    /// What the adapter is, if one was timed.
    pub fn adapter(&self) -> Option<Kind> {
        self.devices.get(1).map(|device| device.kind)
    }
}

impl Series {
    pub fn new(case: &Case, points: Vec<Point>) -> Self {
        let wins_from = |speed_up: fn(&Point) -> Option<f64>| {
            let won = points
                .iter()
                .rev()
                .take_while(|point| speed_up(point).is_some_and(|ratio| ratio > 1.0));
            won.last().map(|point| point.shape)
        };
        Self {
            case: case.name,
            family: case.family,
            formula: case.formula,
            wins_from: wins_from(|point| point.speed_up),
            wins_with_transfer_from: wins_from(|point| point.speed_up_with_transfer),
            points,
        }
    }
}

impl Point {
    pub fn new(case: &Case, shape: Shape, checksum: f64, timings: Vec<Timing>) -> Self {
        let speed_up = |seconds: fn(&Timing) -> f64| match timings.as_slice() {
            [cpu, adapter] => Some(cpu.seconds / seconds(adapter)),
            _ => None,
        };
        Self {
            shape,
            inputs: (case.inputs)(shape.rows, shape.cols),
            checksum,
            speed_up: speed_up(|adapter| adapter.seconds),
            speed_up_with_transfer: speed_up(Timing::seconds_with_transfer),
            timings,
        }
    }

    pub fn on(&self, device: Kind) -> Option<&Timing> {
        self.timings.iter().find(|timing| timing.device == device)
    }
}

impl Timing {
    pub fn transfer_seconds(&self) -> f64 {
        self.upload_seconds
            .into_iter()
            .chain(self.download_seconds)
            .sum()
    }

    pub fn seconds_with_transfer(&self) -> f64 {
        self.seconds + self.transfer_seconds()
    }
}

#[cfg(test)]
mod tests {
    use super::super::{page, text};
    use super::*;

    /// A run in which the CPU always takes a second, and the transfers half of one.
    fn report(kind: Kind, name: &str, adapter_seconds: &[f64]) -> Report {
        let case = Case::all().next().unwrap();
        let roofline = Roofline {
            copy_gbs: 2.0,
            read_gbs: 2.0,
            peak_gflops: 2.0,
        };
        let timing = |device, seconds, transfer| Timing {
            device,
            seconds,
            adapter_seconds: None,
            kernel_seconds: None,
            laps: 3,
            gbs: 1.0,
            gflops: 1.0,
            roofline_share: 0.5,
            roofline,
            upload_seconds: transfer,
            download_seconds: transfer,
            error: 0.0,
            cpu_kernels: 0,
            gpu_kernels: 1,
        };
        let point = |(index, &seconds): (usize, &f64)| {
            let timings = vec![
                timing(Kind::Cpu, 1.0, None),
                timing(kind, seconds, Some(0.25)),
            ];
            Point::new(case, Shape::new(1000 << index, 10), 1.0, timings)
        };
        let mut report = Report::new(name.to_owned(), None);
        for kind in [Kind::Cpu, kind] {
            report.add_device(DeviceRecord {
                kind,
                name: name.to_owned(),
                details: name.to_owned(),
                precision: "f64",
                tolerance: 1e-9,
                variant: None,
                variant_caution: None,
                roofline,
            });
        }
        let points = adapter_seconds.iter().enumerate().map(point).collect();
        report.series.push(Series::new(case, points));
        report
    }

    #[test]
    fn a_win_counts_only_if_it_lasts() {
        let rows = |seconds: &[f64]| {
            let series = report(Kind::Gpu, "card", seconds).series.remove(0);
            [series.wins_from, series.wins_with_transfer_from]
                .map(|shape| shape.map(|shape| shape.rows))
        };
        assert_eq!(rows(&[0.9, 2.0, 0.8, 0.1]), [Some(4000), Some(8000)]);
        assert_eq!(rows(&[0.1, 2.0]), [None, None]);
    }

    #[test]
    fn work_that_only_reads_is_held_to_the_speed_of_reading() {
        let roofline = Roofline {
            copy_gbs: 2.0,
            read_gbs: 4.0,
            peak_gflops: 8.0,
        };
        assert_eq!(roofline.seconds(4e9, 0.0, 0.0), 1.0);
        assert_eq!(roofline.seconds(1e9, 1e9, 0.0), 1.0);
        assert_eq!(roofline.seconds(5e9, 1e9, 0.0), 2.0);
        assert_eq!(roofline.seconds(1e9, 1e9, 24e9), 3.0);
    }

    #[test]
    fn names_stay_text() {
        let mut report = report(Kind::Software, "<script>\u{1b}[2J&", &[2.0]);
        report.failures.push("<script>".to_owned());
        let (page, mut table) = (page::render(&report), Vec::new());
        assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
        text::write(&mut table, &report).unwrap();
        assert!(!table.contains(&0x1b));
    }

    #[test]
    fn a_software_adapter_is_never_called_a_gpu() {
        let report = report(Kind::Software, "llvmpipe", &[2.0, 0.1]);
        let mut table = Vec::new();
        text::write(&mut table, &report).unwrap();
        for view in [page::render(&report), String::from_utf8(table).unwrap()] {
            assert!(view.contains("no figure here is GPU speed"));
            assert_eq!(view.matches("GPU").count(), 1, "{view}");
        }
    }
}
