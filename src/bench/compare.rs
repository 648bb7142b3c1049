//! Two saved reports side by side.

use std::io::{self, Write};
use std::path::Path;

use serde::Deserialize;

use super::figures::{Table, number, ratio, row};
use super::plot::Line;
use super::report::{Kind, VERSION};
use super::{Outcome, page, text};
use crate::matrix::Shape;

/// What a comparison reads of a [`Report`](super::Report).
#[derive(Deserialize)]
struct Saved {
    fedmat: String,
    devices: Vec<SavedDevice>,
    warnings: Vec<String>,
    failures: Vec<String>,
    series: Vec<SavedSeries>,
}

#[derive(Deserialize)]
struct SavedDevice {
    kind: Kind,
    name: String,
    details: String,
    precision: String,
    copy_gbs: f64,
    read_gbs: Option<f64>,
    peak_gflops: f64,
}

#[derive(Deserialize)]
struct SavedSeries {
    case: String,
    formula: String,
    points: Vec<SavedPoint>,
}

#[derive(Deserialize)]
struct SavedPoint {
    #[serde(flatten)]
    shape: Shape,
    timings: Vec<SavedTiming>,
}

#[derive(Deserialize)]
struct SavedTiming {
    device: Kind,
    seconds: f64,
}

impl Saved {
    fn read(path: &Path) -> Outcome<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let text = std::fs::read_to_string(path)?;
        let text = text.trim_start_matches('\u{feff}');
        let Versioned { version } = serde_json::from_str(text)?;
        if version != VERSION {
            return Err(
                format!("it has version {version}, and this release reads {VERSION}").into(),
            );
        }
        let saved: Self = serde_json::from_str(text)?;
        if saved.series.is_empty() {
            return Err(
                "it times none of the standard cases, and a script's report cannot be compared"
                    .into(),
            );
        }
        Ok(saved)
    }

    /// The times of a case on the device at `position`, where the CPU is 0.
    fn times(&self, case: &str, position: usize) -> Vec<(Shape, f64)> {
        let kind = self.devices.get(position).map(|device| device.kind);
        let time = |point: &SavedPoint| {
            let timing = point
                .timings
                .iter()
                .find(|timing| Some(timing.device) == kind)?;
            (timing.seconds > 0.0).then_some((point.shape, timing.seconds))
        };
        let series = self.series.iter().filter(|series| series.case == case);
        series
            .flat_map(|series| &series.points)
            .filter_map(time)
            .collect()
    }
}

/// The reports A and B, each with the name of its file.
pub(crate) struct Comparison([(String, Saved); 2]);

const SIDES: [&str; 2] = ["A", "B"];

impl Comparison {
    pub fn of(a: &Path, b: &Path) -> Outcome<Self> {
        let read = |path: &Path| match Saved::read(path) {
            Ok(saved) => Ok((path.display().to_string(), saved)),
            Err(cause) => Err(format!(
                "{} is no report of `fedmat bench --json`: {cause}",
                path.display()
            )),
        };
        let comparison = Self([read(a)?, read(b)?]);
        match comparison.measurements().len() {
            1 => Err("the reports have no case at the same shape".into()),
            _ => Ok(comparison),
        }
    }

    fn sides(&self) -> impl Iterator<Item = (&'static str, &Saved)> {
        SIDES.into_iter().zip(self.0.iter().map(|(_, saved)| saved))
    }

    /// A device of A and one of B to set against each other. An adapter that has no counterpart
    /// meets the other side's CPU.
    fn pairs(&self) -> Vec<[usize; 2]> {
        let last = self
            .0
            .each_ref()
            .map(|(_, saved)| saved.devices.len().clamp(1, 2) - 1);
        let mut pairs = vec![[0, 0], last];
        pairs.dedup();
        pairs
    }

    fn label(&self, side: usize, position: usize) -> String {
        let kind = self.0[side]
            .1
            .devices
            .get(position)
            .map_or(Kind::Cpu, |device| device.kind);
        format!("{} {}", SIDES[side], kind.label())
    }

    /// The times of both devices of a `pair`, at each shape that both have.
    fn shared(&self, case: &str, pair: [usize; 2]) -> Vec<(Shape, [f64; 2])> {
        let [a, b] = [0, 1].map(|side| self.0[side].1.times(case, pair[side]));
        let with_b =
            |(shape, a): (Shape, f64)| Some((shape, [a, b.iter().find(|b| b.0 == shape)?.1]));
        a.into_iter().filter_map(with_b).collect()
    }

    fn devices(&self) -> Table {
        let mut table = vec![
            [
                row(["report", "fedmat"]),
                row(super::figures::DEVICE_HEADINGS),
            ]
            .concat(),
        ];
        for (side, (file, saved)) in SIDES.iter().zip(&self.0) {
            table.extend(saved.devices.iter().map(|device| {
                row([
                    &format!("{side}: {file}"),
                    &saved.fedmat,
                    device.kind.label(),
                    &device.name,
                    &device.details,
                    &device.precision,
                    &number(device.copy_gbs),
                    &device.read_gbs.map_or("-".to_owned(), number),
                    &number(device.peak_gflops),
                ])
            }));
        }
        table
    }

    fn measurements(&self) -> Table {
        let mut table = vec![row(["case", "shape"])];
        for [a, b] in self.pairs() {
            table[0].extend([
                self.label(0, a) + " ms",
                self.label(1, b) + " ms",
                "B's speed-up".to_owned(),
            ]);
        }
        for series in &self.0[0].1.series {
            let times = Vec::from_iter(
                self.pairs()
                    .into_iter()
                    .map(|pair| self.shared(&series.case, pair)),
            );
            for &(shape, _) in &times[0] {
                let mut cells = row([&series.case, &shape.to_string()]);
                cells.extend(times.iter().flat_map(|times| {
                    match times.iter().find(|time| time.0 == shape) {
                        Some(&(_, [a, b])) => {
                            vec![number(a * 1e3), number(b * 1e3), ratio(Some(a / b))]
                        }
                        None => row(["-"; 3]),
                    }
                }));
                table.push(cells);
            }
        }
        table
    }

    fn summary(&self) -> Vec<String> {
        let line = |pair: [usize; 2]| {
            let times = self.0[0]
                .1
                .series
                .iter()
                .flat_map(|series| self.shared(&series.case, pair));
            let logs = Vec::from_iter(times.map(|(_, [a, b])| (a / b).ln()));
            let mean = (logs.iter().sum::<f64>() / logs.len() as f64).exp();
            (!logs.is_empty()).then(|| {
                format!(
                    "{} has {} the speed of {}, as the geometric mean of {} measurements.",
                    self.label(1, pair[1]),
                    ratio(Some(mean)),
                    self.label(0, pair[0]),
                    logs.len()
                )
            })
        };
        self.pairs().into_iter().filter_map(line).collect()
    }

    fn warnings(&self) -> Vec<String> {
        let of = |(side, saved): (&str, &Saved)| {
            Vec::from_iter(
                saved
                    .failures
                    .iter()
                    .chain(&saved.warnings)
                    .map(|line| format!("{side}: {line}")),
            )
        };
        let in_other_precisions = |pair: [usize; 2]| {
            let [a, b] = [0, 1].map(|side| self.0[side].1.devices.get(pair[side]));
            let (a, b) = (&a?.precision, &b?.precision);
            let labels = [0, 1].map(|side| self.label(side, pair[side]));
            (a != b).then(|| format!("{} computed in {a}, and {} in {b}.", labels[0], labels[1]))
        };
        let mixed = self.pairs().into_iter().filter_map(in_other_precisions);
        self.sides().flat_map(of).chain(mixed).collect()
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let remarks = [self.summary(), self.warnings()].concat();
        text::write_tables(out, [self.measurements(), self.devices()], &remarks)
    }

    pub fn page(&self, title: &str) -> String {
        let classes = [["cpu", "adapter"], ["other", "other-adapter"]];
        let devices = (0..2).flat_map(|side| {
            (0..self.0[side].1.devices.len().min(2)).map(move |position| (side, position))
        });
        let traces = Vec::from_iter(
            devices.map(|(side, position)| (side, position, self.label(side, position))),
        );
        let figure = |series: &SavedSeries| {
            let line = |(side, position, label): &(usize, usize, String)| Line {
                class: classes[*side][*position],
                label: label.clone(),
                points: self.0[*side].1.times(&series.case, *position),
            };
            page::figure(
                &series.case,
                &series.formula,
                &Vec::from_iter(traces.iter().map(line)),
                "",
            )
        };
        let keys = traces
            .iter()
            .map(|(side, position, label)| (classes[*side][*position], &**label));
        let is_shared = |series: &&SavedSeries| {
            self.0[1]
                .1
                .series
                .iter()
                .any(|other| other.case == series.case)
        };
        let body = [
            page::paragraphs("summary", self.summary()),
            page::paragraphs("warning", self.warnings()),
            page::section("Devices", self.devices()),
            page::plots(
                keys,
                self.0[0].1.series.iter().filter(is_shared).map(figure),
            ),
            page::section("All measurements", self.measurements()),
        ];
        page::document(title, &body)
    }
}
