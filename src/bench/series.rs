//! Decides which shapes are measured, and in what order.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::case::{Case, Form};
use super::device::{Device, MIN_LAPS, Trial};
use super::report::{Kind, Point, Report, Series, Timing};
use super::{Outcome, SizeError};
use crate::matrix::Shape;
use crate::worker::Limits;

/// The measurements still to make.
pub(crate) struct Measurements {
    ladders: Vec<Ladder>,
    deadline: Option<Instant>,
    notes: Vec<String>,
}

/// One case at growing shapes.
struct Ladder {
    case: &'static Case,
    shapes: Vec<Shape>,
    points: Vec<Point>,
    /// How long the next shape is expected to take. It is zero until one has been measured.
    forecast: Duration,
}

impl Measurements {
    /// The standard sizes, as far as memory and `deadline` allow.
    pub fn of_standard_sizes(
        cases: &[&'static Case],
        cols: &[u32],
        deadline: Instant,
    ) -> Result<Self, SizeError> {
        let limit = memory_limit();
        Self::new(cases, Some(deadline), |case| {
            let at = |cols: u32| {
                (0..Case::SIZES).map(move |size| case.standard_shape(size, cols as usize))
            };
            Ok(cols
                .iter()
                .flat_map(|&cols| at(cols))
                .filter(|&shape| case.bytes_needed(shape) <= limit)
                .collect())
        })
    }

    /// Exactly these shapes, however long they take.
    pub fn of_shapes(cases: &[&'static Case], shapes: &[Shape]) -> Result<Self, SizeError> {
        let limit = memory_limit();
        Self::new(cases, None, |case| {
            let fit = |&shape: &Shape| {
                let shape = if case.form == Form::Pairs {
                    Shape::new(shape.rows, 2)
                } else {
                    shape
                };
                let needed = case.bytes_needed(shape);
                let too_large = SizeError::TooLarge {
                    case: case.name,
                    shape,
                    needed,
                    limit,
                };
                if needed <= limit {
                    Ok(shape)
                } else {
                    Err(too_large)
                }
            };
            shapes.iter().map(fit).collect()
        })
    }

    fn new(
        cases: &[&'static Case],
        deadline: Option<Instant>,
        shapes_for: impl Fn(&'static Case) -> Result<Vec<Shape>, SizeError>,
    ) -> Result<Self, SizeError> {
        let (mut ladders, mut notes) = (Vec::new(), Vec::new());
        let too_small = |case: &Case| SizeError::TooSmall {
            case: case.name,
            least: case.least,
        };
        for &case in cases {
            let mut shapes = shapes_for(case)?;
            shapes.sort_by_key(|shape| (shape.cols, shape.rows));
            shapes.dedup();
            let asked = shapes.len();
            shapes.retain(|&shape| case.accepts(shape));
            if shapes.is_empty() || (deadline.is_none() && shapes.len() < asked) {
                notes.push(format!(
                    "{}, so smaller shapes are left out.",
                    too_small(case)
                ));
            }
            let is_square = |shape: &Shape| case.form == Form::Square && shape.rows == shape.cols;
            for shapes in shapes.chunk_by(|a, b| a.cols == b.cols || (is_square(a) && is_square(b)))
            {
                ladders.push(Ladder {
                    case,
                    shapes: shapes.to_vec(),
                    points: Vec::new(),
                    forecast: Duration::ZERO,
                });
            }
        }
        if ladders.is_empty() {
            Err(too_small(cases[0]))
        } else {
            Ok(Self {
                ladders,
                deadline,
                notes,
            })
        }
    }

    /// Measures into `report`. The quickest measurement always goes next, so a deadline costs only
    /// the slowest ones.
    pub fn run(mut self, devices: &[Device], report: &mut Report) -> Outcome {
        let progress = progress_bar(self.shapes_left());
        for device in devices {
            progress.set_message(format!("the roofline of the {} device", device.label()));
            report.add_device(device.probe()?);
        }
        while let Some(ladder) = self
            .ladders
            .iter_mut()
            .filter(|ladder| !ladder.shapes.is_empty())
            .min_by_key(|ladder| ladder.forecast)
        {
            let started = Instant::now();
            let is_late = self
                .deadline
                .is_some_and(|deadline| started + ladder.forecast > deadline);
            if is_late && !ladder.points.is_empty() {
                break;
            }
            let shape = ladder.shapes.remove(0);
            progress.set_message(format!("{} at {shape}", ladder.case.name));
            let (trial, preparing) = (Trial::new(ladder.case, shape), started.elapsed());
            let point = measure(&trial, devices, report);
            if let Some(&next) = ladder.shapes.first() {
                // The time that has passed would count compiling shaders, which does not grow with
                // the size.
                let lap: f64 = point
                    .timings
                    .iter()
                    .map(Timing::seconds_with_transfer)
                    .sum();
                let growing = preparing + Duration::from_secs_f64(lap * (MIN_LAPS + 1) as f64);
                ladder.forecast =
                    growing.mul_f64(ladder.case.work(next).flops / ladder.case.work(shape).flops);
            }
            ladder.points.push(point);
            progress.inc(1);
        }
        let left = self.shapes_left();
        if left > 0 {
            self.notes.push(format!(
                "{left} of the larger sizes did not fit in the time; raise --seconds for them."
            ));
        }
        report.notes.append(&mut self.notes);
        report.series = self
            .ladders
            .into_iter()
            .map(|ladder| Series::new(ladder.case, ladder.points))
            .collect();
        Ok(())
    }

    fn shapes_left(&self) -> usize {
        self.ladders.iter().map(|ladder| ladder.shapes.len()).sum()
    }
}

/// A device that fails, is wrong or leaves the work to the CPU gets a line in the report's failures
/// and no timing.
fn measure(trial: &Trial, devices: &[Device], report: &mut Report) -> Point {
    let mut timings = Vec::new();
    for (device, record) in devices.iter().zip(&report.devices) {
        let failure = match device.measure(trial, record.roofline) {
            Err(error) => error.to_string(),
            Ok(timing) if timing.error > record.tolerance => {
                format!(
                    "WRONG, with an error of {:.1e} where {:.0e} is allowed",
                    timing.error, record.tolerance
                )
            }
            Ok(timing) if record.kind != Kind::Cpu && timing.gpu_kernels == 0 => {
                "no kernel ran there".to_owned()
            }
            Ok(timing) => {
                timings.push(timing);
                continue;
            }
        };
        report.failures.push(format!(
            "{} at {} on the {} device: {failure}",
            trial.case.name,
            trial.shape,
            device.label()
        ));
    }
    Point::new(trial.case, trial.shape, trial.expected.checksum(), timings)
}

fn memory_limit() -> f64 {
    Limits::default().memory_bytes() as f64
}

/// It draws on standard error, and only if that is a terminal.
fn progress_bar(measurements: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{elapsed:>4} {bar:24} {pos}/{len}  {wide_msg}");
    ProgressBar::new(measurements as u64)
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear)
}
