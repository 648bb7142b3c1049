//! `fedmat bench`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::builder::PossibleValuesParser;

use super::Outcome;
use super::device_args::DeviceArgs;
use crate::bench::{Case, Measurements, Report, open_devices, page, text};
use crate::matrix::Shape;

/// The name by which a report goes to standard output.
const STANDARD_OUTPUT: &str = "-";

#[derive(clap::Args)]
#[command(mut_arg("device", |device| device.hide_possible_values(true).help(
    "auto: the CPU and any adapter; cpu: the CPU alone; gpu: as auto, but no adapter is an error [default: auto]"
)))]
pub(super) struct BenchArgs {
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
    json: Option<PathBuf>,
    /// Write the results as one self-contained page of plots
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "fedmat-bench.html")]
    html: Option<PathBuf>,
    /// A heading for the JSON and the page
    #[arg(long, value_name = "TEXT", default_value = "fedmat bench")]
    title: String,
    #[command(flatten)]
    device: DeviceArgs,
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
        // A path that cannot be written should not cost a whole run.
        let is_file = |path: &&PathBuf| *path != Path::new(STANDARD_OUTPUT);
        for path in self.json.iter().chain(&self.html).filter(is_file) {
            File::options()
                .create(true)
                .append(true)
                .open(path)
                .map_err(|why| BenchError::Write(path.clone(), why))?;
        }

        let (devices, no_adapter) = open_devices(self.device.options())?;
        let mut report = Report::new(self.title, no_adapter);
        measurements.run(&devices, &mut report)?;

        if let Some(path) = &self.json {
            write(path, serde_json::to_string_pretty(&report)? + "\n")?;
        }
        if let Some(path) = &self.html {
            write(path, page::render(&report))?;
        }
        let printed = match self
            .json
            .iter()
            .chain(&self.html)
            .all(|path| is_file(&path))
        {
            true => text::write(&mut io::stdout().lock(), &report),
            false => Ok(()),
        };
        if report.failures.is_empty() {
            Ok(printed?)
        } else {
            Err(BenchError::Failed(report.failures).into())
        }
    }
}

fn write(path: &Path, contents: String) -> Outcome {
    if path == Path::new(STANDARD_OUTPUT) {
        return Ok(io::stdout().write_all(contents.as_bytes())?);
    }
    Ok(fs::write(path, contents).map_err(|why| BenchError::Write(path.to_owned(), why))?)
}
