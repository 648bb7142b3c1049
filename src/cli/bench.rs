//! `fedmat bench`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::builder::PossibleValuesParser;
use serde::Serialize;

use super::Outcome;
use super::script::RunOptions;
use super::session::report_file;
use crate::bench::{
    Case, Comparison, Device, Measurements, Report, ScriptReport, open_devices, page, text,
};
use crate::engine::{DeviceChoice, DeviceOptions};
use crate::matrix::Shape;

/// The name by which a report goes to standard output.
const STANDARD_OUTPUT: &str = "-";

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("of_a_script").multiple(true).requires("script").args([
"nvargs", "args", "builtins", "embedded", "release", "budget", "site_output", "listen", "wait_for", "retry_for", "stats", "stats_json", "profile", "trace",
])))]
#[command(mut_arg("device", |device| device.hide_possible_values(true).help(
    "auto: the CPU and any adapter; cpu: the CPU alone; gpu: as auto, but no adapter is an error [default: auto]"
)))]
pub(super) struct BenchArgs {
    /// Time this DML script, line by line, in place of the standard cases
    #[arg(conflicts_with_all = ["only", "shape", "cols", "seconds", "stats", "stats_json", "profile", "trace"])]
    script: Option<PathBuf>,
    /// Set two reports that --json has written side by side, and time nothing
    #[arg(long, num_args = 2, value_names = ["A.json", "B.json"])]
    #[arg(conflicts_with_all = ["script", "only", "shape", "cols", "seconds", "json"])]
    compare: Vec<PathBuf>,
    /// Time only these cases or families
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = names())]
    only: Vec<String>,
    /// Time these shapes of X, such as 1000000x30, in place of the standard sizes
    #[arg(long, value_name = "ROWSxCOLS,...", value_delimiter = ',', value_parser = parse_shape)]
    shape: Vec<Shape>,
    /// Time the standard sizes with these numbers of columns
    #[arg(
        long,
        value_name = "N,...",
        value_delimiter = ',',
        default_value = "100",
        conflicts_with = "shape"
    )]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    cols: Vec<u32>,
    /// End in about this time, by leaving out the slowest sizes
    #[arg(long, default_value_t = 60, conflicts_with = "shape")]
    seconds: u32,
    /// Write the results as JSON: to FILE, or without one to standard output in place of the table
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = STANDARD_OUTPUT)]
    #[arg(value_parser = report_file())]
    json: Option<PathBuf>,
    /// Write the results as one self-contained page of plots
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "fedmat-bench.html")]
    #[arg(value_parser = report_file())]
    html: Option<PathBuf>,
    /// A heading for the JSON and the page
    #[arg(long, value_name = "TEXT", default_value = "fedmat bench")]
    title: String,
    #[command(flatten)]
    run: RunOptions,
}

#[derive(Debug, thiserror::Error)]
enum BenchError {
    #[error("a shape is two whole numbers from 1, as in 1000000x30")]
    Shape,
    #[error("cannot write {}: {}", .0.display(), .1)]
    Write(PathBuf, io::Error),
    #[error("some measurements failed:\n{}", .0.join("\n"))]
    Failed(Vec<String>),
}

fn names() -> PossibleValuesParser {
    let mut families: Vec<&str> = Case::all().map(|case| case.family.into()).collect();
    families.dedup();
    PossibleValuesParser::new(
        families
            .into_iter()
            .chain(Case::all().map(|case| case.name)),
    )
}

fn parse_shape(text: &str) -> Result<Shape, BenchError> {
    let length = |text: &str| {
        text.trim()
            .parse()
            .ok()
            .filter(|&length| length > 0)
            .ok_or(BenchError::Shape)
    };
    let (rows, cols) = text.split_once('x').ok_or(BenchError::Shape)?;
    Ok(Shape::new(length(rows)?, length(cols)?))
}

impl BenchArgs {
    pub fn run(self) -> Outcome {
        match (&self.script, &self.compare[..]) {
            (Some(script), _) => self.time_script(script),
            (_, [a, b]) => {
                let comparison = Comparison::of(a, b)?;
                self.show(
                    None::<&()>,
                    || comparison.page(&self.title),
                    |out| comparison.write(out),
                    &[],
                )
            }
            _ => self.time_cases(),
        }
    }

    fn time_script(&self, path: &Path) -> Outcome {
        let script = self.run.load(path)?;
        let (devices, report) = self.start()?;
        let session = |(_, choice)| {
            let mut options: DeviceOptions = self.run.session.device.options();
            options.choice = choice;
            self.run.session.start_on(options)
        };
        let choices = devices.iter().zip([DeviceChoice::Cpu, DeviceChoice::Gpu]);
        let sessions = choices.map(session).collect::<Outcome<Vec<_>>>()?;
        let found = ScriptReport::measure(report, &devices, &sessions, |session| {
            self.run.prepare(&script, session)
        })?;
        self.show(
            Some(&found),
            || found.page(),
            |out| found.write(out),
            &found.report.failures,
        )
    }

    fn time_cases(&self) -> Outcome {
        let deadline = Instant::now() + Duration::from_secs(self.seconds.into());
        let is_named = |case: &&Case| {
            self.only
                .iter()
                .any(|name| [case.name, case.family.into()].contains(&&**name))
        };
        let cases: Vec<&Case> = Case::all()
            .filter(|case| self.only.is_empty() || is_named(case))
            .collect();
        let measurements = match self.shape.as_slice() {
            [] => Measurements::of_standard_sizes(&cases, &self.cols, deadline)?,
            shapes => Measurements::of_shapes(&cases, shapes)?,
        };
        let (devices, mut report) = self.start()?;
        measurements.run(&devices, &mut report)?;
        self.show(
            Some(&report),
            || page::render(&report),
            |out| text::write(out, &report),
            &report.failures,
        )
    }

    fn start(&self) -> Outcome<(Vec<Device>, Report)> {
        // A path that cannot be written should not cost a whole run.
        for path in self.json.iter().chain(&self.html).filter(is_file) {
            File::options()
                .create(true)
                .append(true)
                .open(path)
                .map_err(|why| BenchError::Write(path.clone(), why))?;
        }

        let (devices, no_adapter) = open_devices(self.run.session.device.options())?;
        Ok((devices, Report::new(self.title.clone(), no_adapter)))
    }

    /// Writes the files that were asked for, and the table unless one of them takes its place.
    fn show(
        &self,
        json: Option<&impl Serialize>,
        page: impl FnOnce() -> String,
        table: impl FnOnce(&mut io::StdoutLock) -> io::Result<()>,
        failures: &[String],
    ) -> Outcome {
        if let Some((path, json)) = self.json.as_ref().zip(json) {
            write(path, serde_json::to_string_pretty(json)? + "\n")?;
        }
        if let Some(path) = &self.html {
            write(path, page())?;
        }
        let printed = match self
            .json
            .iter()
            .chain(&self.html)
            .all(|path| is_file(&path))
        {
            true => table(&mut io::stdout().lock()),
            false => Ok(()),
        };
        if failures.is_empty() {
            Ok(printed?)
        } else {
            Err(BenchError::Failed(failures.to_vec()).into())
        }
    }
}

fn is_file(path: &&PathBuf) -> bool {
    *path != Path::new(STANDARD_OUTPUT)
}

fn write(path: &Path, contents: String) -> Outcome {
    if path == Path::new(STANDARD_OUTPUT) {
        return Ok(io::stdout().write_all(contents.as_bytes())?);
    }
    Ok(fs::write(path, contents).map_err(|why| BenchError::Write(path.to_owned(), why))?)
}
