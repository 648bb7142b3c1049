//! The library of algorithms, against the figures that `reference.py` takes from statsmodels and
//! scikit-learn.

mod aggregates;
mod algorithms;
mod commands;
mod disclosure;
mod edges;
mod noise;
mod problems;
mod round_trips;
mod tables;
mod trial;
mod typed;

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use fedmat::coordinator::SessionBuilder;
use fedmat::dml::{self, Script, Value};
use fedmat::engine::{DeviceChoice, DeviceOptions};
use fedmat::net::Identity;
use fedmat::policy::Thresholds;
use fedmat::{Frame, Level, Matrix, Session, Worker};
use ndarray::{Array2, s};
use tempfile::TempDir;

/// The records at each site, as in `reference.py`.
const SITES: [(&str, usize); 3] = [("east", 70), ("north", 290), ("west", 140)];

static REFERENCE: LazyLock<serde_json::Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("reference.json")).unwrap());

/// The numbers in a part of the reference, row by row.
fn figures(value: &serde_json::Value) -> Vec<f64> {
    value.as_array().map_or_else(
        || vec![value.as_f64().unwrap()],
        |items| items.iter().flat_map(figures).collect(),
    )
}

/// Asserts that the values agree to `tolerance`, relative to each expected one or to a thousandth
/// of the largest.
#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    let floor = expected
        .iter()
        .fold(0.0, |largest: f64, value| largest.max(value.abs()))
        / 1000.0;
    let agrees = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * b.abs().max(floor);
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(agrees),
        "{found:?}\nis not\n{expected:?}"
    );
}

fn cells(matrix: &Matrix) -> Vec<f64> {
    matrix.to_dense().unwrap().to_vec()
}

/// Writes each site's share of `study.csv` into a folder of its own.
fn write_study(root: &Path) {
    let mut lines = include_str!("study.csv").lines();
    let header = lines.next().unwrap();
    for (site, records) in SITES {
        fs::create_dir_all(root.join(site)).unwrap();
        let text: Vec<&str> = [header]
            .into_iter()
            .chain(lines.by_ref().take(records))
            .collect();
        fs::write(root.join(site).join("study.csv"), text.join("\n")).unwrap();
    }
}

/// `study.csv` at three uneven sites.
struct Study {
    session: Session,
    data: Frame,
    _workers: Vec<Worker>,
    _folder: TempDir,
}

/// What a script left in `out`, and its warnings.
struct Answer {
    out: Vec<f64>,
    warnings: String,
}

impl Study {
    fn new() -> Self {
        Self::at(Level::Summaries)
    }

    fn at(level: Level) -> Self {
        Self::with(
            level,
            Thresholds::default(),
            DeviceChoice::Cpu,
            DeviceChoice::Cpu,
        )
    }

    fn with_min_group(min_group: usize) -> Self {
        let thresholds = Thresholds {
            min_group,
            ..Thresholds::default()
        };
        Self::with(
            Level::Summaries,
            thresholds,
            DeviceChoice::Cpu,
            DeviceChoice::Cpu,
        )
    }

    /// `largest` is the device of the largest site. The others use the CPU, since each would
    /// compile the same shaders.
    fn with(
        level: Level,
        thresholds: Thresholds,
        largest: DeviceChoice,
        coordinator: DeviceChoice,
    ) -> Self {
        let (folder, analyst) = (tempfile::tempdir().unwrap(), Identity::generate());
        write_study(folder.path());
        let device = |choice| DeviceOptions {
            choice,
            ..DeviceOptions::default()
        };
        let worker = |site| {
            Worker::builder()
                .data(folder.path().join(site))
                .allow(analyst.id())
                .release(level)
                .thresholds(thresholds)
        };
        let choice = |site| {
            if site == "north" {
                largest
            } else {
                DeviceChoice::Cpu
            }
        };
        let workers = Vec::from(
            SITES.map(|(site, _)| worker(site).device(device(choice(site))).start().unwrap()),
        );
        let builder = Session::builder()
            .identity(analyst)
            .device(device(coordinator));
        let known = workers
            .iter()
            .zip(SITES)
            .map(|(worker, (site, _))| worker.site(site).unwrap());
        let session = known.fold(builder, SessionBuilder::site).build().unwrap();
        let data = session
            .federated_frame(&SITES.map(|(site, _)| format!("{site}/study.csv")))
            .unwrap();
        Self {
            session,
            data,
            _workers: workers,
            _folder: folder,
        }
    }

    fn columns(&self, names: &[&str]) -> Matrix {
        self.data.columns(names).unwrap().to_matrix().unwrap()
    }

    /// Each column of numbers, and four of them as X.
    fn inputs(&self) -> Vec<(&str, Matrix)> {
        let names = self.data.names().iter().filter(|name| *name != "arm");
        let columns = names.map(|name| (name.as_str(), self.columns(&[name])));
        columns
            .chain([("X", self.columns(&["a", "b", "flag", "age"]))])
            .collect()
    }

    fn try_run(&self, text: &str) -> Result<Answer, dml::Error> {
        run(&self.session, text, &self.inputs())
    }

    #[track_caller]
    fn run(&self, text: &str) -> Answer {
        self.try_run(text).unwrap()
    }

    /// Asserts that `text` leaves `expected` in `out`, with no warning.
    #[track_caller]
    fn check(&self, text: &str, expected: &[f64], tolerance: f64) {
        let Answer { out, warnings } = self.run(text);
        assert_eq!(warnings, "");
        assert_close(&out, expected, tolerance);
    }
}

fn run(session: &Session, text: &str, inputs: &[(&str, Matrix)]) -> Result<Answer, dml::Error> {
    let (script, mut warnings) = (Script::parse(text)?, String::new());
    let run = script
        .on(session)
        .on_warning(|warning| warnings += &(warning.message() + "\n"));
    let out = match inputs
        .iter()
        .fold(run, |run, (name, x)| run.input(*name, x.clone()))
        .run(&["out"])?
        .remove(0)
    {
        Value::Matrix(matrix) => cells(&matrix),
        Value::Double(number) => vec![number],
        other => panic!("`out` is {other:?}"),
    };
    Ok(Answer { out, warnings })
}

/// `records` at sites that hold so many each.
fn spread(records: &Array2<f64>, sizes: &[usize], level: Level) -> Matrix {
    let mut builder = Session::builder()
        .identity(Identity::generate())
        .release(level);
    let mut start = 0;
    for (site, size) in sizes.iter().enumerate() {
        builder = builder.dataset(
            format!("site{site}"),
            "x",
            records.slice(s![start..start + size, ..]).to_owned(),
        );
        start += size;
    }
    let addresses: Vec<String> = (0..sizes.len())
        .map(|site| format!("site{site}/x"))
        .collect();
    builder.build().unwrap().federated(&addresses).unwrap()
}

/// Numbers from -1 to 1 with no pattern, which are the same in every run.
fn noise(rows: usize, cols: usize) -> Array2<f64> {
    Array2::from_shape_fn((rows, cols), |(row, col)| {
        (((row * cols + col + 1) as f64).sin() * 43758.5453).fract()
    })
}

/// Makes a test on the CPU from each function of a [`Study`], one that runs them all at other
/// thresholds, and one with a site on the GPU. They share that one because compiling shaders takes
/// most of their time.
macro_rules! on_each_device {
    ($($test:ident),* $(,)?) => {
        mod cpu {
            $(#[test]
            fn $test() {
                super::$test(&super::Study::new());
            })*
        }

        #[test]
        fn at_other_thresholds() {
            for study in [3, 10].map($crate::library::Study::with_min_group) {
                $($test(&study);)*
            }
        }

        #[test]
        #[cfg(feature = "gpu")]
        fn on_the_gpu() {
            $crate::library::on_gpu(fedmat::engine::DeviceChoice::Cpu, &[$($test),*]);
        }
    };
}
use on_each_device;

#[cfg(feature = "gpu")]
fn on_gpu(coordinator: DeviceChoice, tests: &[fn(&Study)]) {
    if crate::support::has_adapter() {
        let study = Study::with(
            Level::Summaries,
            Thresholds::default(),
            DeviceChoice::Gpu,
            coordinator,
        );
        tests.iter().for_each(|test| test(&study));
        assert!(
            study
                .session
                .stats()
                .sites
                .iter()
                .any(|site| site.gpu_kernels > 0)
        );
    }
}
