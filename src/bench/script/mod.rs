//! A user's own script, timed line by line on the CPU and on an adapter.

mod results;

use std::io::{self, Write};
use std::time::{Duration, Instant};

use serde::Serialize;

use self::results::{Agreement, Results};
use super::device::{Device, MIN_LAPS};
use super::figures::{Table, number, ratio, row};
use super::report::Kind;
use super::{Outcome, Report, figures, page, text};
use crate::Session;
use crate::coordinator::{LineProfile, Profile};
use crate::dml::{self, Run};

/// A quick script is repeated for this long, so that its median is steady.
const MIN_TIMING: Duration = Duration::from_millis(300);
const MAX_LAPS: usize = 25;
const LINES_SHOWN: usize = 20;
/// An iteration can magnify rounding, so a script may stray this much further than one kernel may.
const LEEWAY: f64 = 30.0;

/// A script's runs on one device.
#[derive(Serialize)]
struct Laps {
    device: Kind,
    /// With reading files, compiling shaders and uploading.
    first_seconds: f64,
    /// The uploads of that first run.
    upload_seconds: f64,
    laps: usize,
    /// The median of the later runs.
    #[serde(flatten)]
    median: Profile,
}

fn upload_seconds(profile: &Profile) -> f64 {
    profile.lines.iter().map(|line| line.upload_seconds).sum()
}

impl Laps {
    fn of<'a>(
        device: Kind,
        session: &'a Session,
        run: impl Fn(&'a Session) -> Run<'a>,
    ) -> Result<Self, dml::Error> {
        let lap = || {
            session.start_profile();
            run(session).run(&[]).map(|_| session.stop_profile())
        };
        let (first, started, mut laps) = (lap()?, Instant::now(), Vec::new());
        while laps.len() < MIN_LAPS || (laps.len() < MAX_LAPS && started.elapsed() < MIN_TIMING) {
            laps.push(lap()?);
        }
        laps.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        Ok(Self {
            device,
            first_seconds: first.seconds,
            upload_seconds: upload_seconds(&first),
            laps: laps.len(),
            median: laps.swap_remove(laps.len() / 2),
        })
    }

    fn line(&self, like: &LineProfile) -> Option<&LineProfile> {
        let mut lines = self.median.lines.iter();
        lines.find(|line| (&line.place, &line.code) == (&like.place, &like.code))
    }
}

/// What `fedmat bench SCRIPT` found.
#[derive(Serialize)]
pub(crate) struct ScriptReport {
    /// The devices and the remarks. It has no series.
    #[serde(flatten)]
    pub report: Report,
    /// On the CPU, and then on the adapter if there is one.
    runs: Vec<Laps>,
    agreement: Option<Agreement>,
    /// The passes of the script after which the adapter has made up for the upload.
    repaid_after: Option<u64>,
}

impl ScriptReport {
    /// `sessions` has one for each of `devices`, and `run` prepares the script on one.
    pub fn measure<'a>(
        mut report: Report,
        devices: &[Device],
        sessions: &'a [Session],
        run: impl Fn(&'a Session) -> Run<'a>,
    ) -> Outcome<Self> {
        // Planning opens the datasets and releases nothing. Its own errors will show in the run.
        sessions[0].start_profile();
        run(&sessions[0]).explain().ok();
        if let Some(site) = sessions[0].stop_profile().untimed_sites.first() {
            return Err(format!(
                "site `{site}` is at `private`: it reports no timings, and each lap would spend its budget"
            ).into());
        }
        let mut runs = Vec::new();
        for (device, session) in devices.iter().zip(sessions) {
            let record = device.probe()?;
            runs.push(Laps::of(record.kind, session, &run)?);
            report.add_device(record);
        }
        let (mut agreement, mut repaid_after) = (None, None);
        if let ([cpu, adapter], [_, device]) = (&runs[..], devices) {
            let [once, again, other] =
                [0, 0, 1].map(|position| Results::of(run(&sessions[position])));
            let found = once?.against(&again?, &other?, LEEWAY * device.tolerance());
            let resident = adapter.median.seconds - upload_seconds(&adapter.median);
            let saving = cpu.median.seconds - resident;
            repaid_after =
                (saving > 0.0).then(|| ((adapter.upload_seconds / saving).ceil() as u64).max(1));
            remark(&mut report, &found, adapter, (saving, repaid_after));
            agreement = Some(found);
        }
        Ok(Self {
            report,
            runs,
            agreement,
            repaid_after,
        })
    }

    fn lines(&self) -> Table {
        let mut table = vec![row(["line"])];
        table[0].extend(
            self.runs
                .iter()
                .map(|laps| format!("{} ms", laps.device.label())),
        );
        if self.runs.len() > 1 {
            table[0].extend(row(["speed-up", "ran on"]));
        }
        let mut add = |name: String, seconds: Vec<f64>, device: &str| {
            let mut cells = vec![name];
            cells.extend(
                seconds
                    .iter()
                    .map(|seconds| format!("{:.2}", seconds * 1e3)),
            );
            if let [cpu, adapter] = seconds[..] {
                cells.extend([
                    ratio((cpu.min(adapter) > 0.0).then(|| cpu / adapter)),
                    device.to_owned(),
                ]);
            }
            table.push(cells);
        };
        let share = |(laps, line): &(&Laps, &LineProfile)| line.seconds() / laps.median.seconds;
        let mut dearest = Vec::from_iter(
            self.runs
                .iter()
                .flat_map(|laps| laps.median.lines.iter().map(move |line| (laps, line))),
        );
        dearest.sort_by(|a, b| share(b).total_cmp(&share(a)));
        let mut seen = std::collections::HashSet::new();
        dearest.retain(|(_, line)| seen.insert((&line.place, &line.code)));
        for (_, like) in dearest.into_iter().take(LINES_SHOWN) {
            let found = Vec::from_iter(self.runs.iter().map(|laps| laps.line(like)));
            let seconds = found
                .iter()
                .map(|line| line.map_or(0.0, LineProfile::seconds));
            let device = found[found.len() - 1].map_or("-", LineProfile::device);
            add(
                format!("{}  {}", like.place, like.short_code()),
                seconds.collect(),
                device,
            );
        }
        add(
            "in all".to_owned(),
            self.runs.iter().map(|laps| laps.median.seconds).collect(),
            "",
        );
        add(
            "the first run, with reading and compiling".to_owned(),
            self.runs.iter().map(|laps| laps.first_seconds).collect(),
            "",
        );
        table
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let Report {
            notes, warnings, ..
        } = &self.report;
        text::write_tables(
            out,
            [self.lines(), figures::devices(&self.report)],
            notes.iter().chain(warnings),
        )
    }

    pub fn page(&self) -> String {
        let report = &self.report;
        let body = [
            page::paragraphs("failure", &report.failures),
            page::paragraphs("warning", &report.warnings),
            page::paragraphs("summary", &report.notes),
            page::section("The dearest lines, in a median run", self.lines()),
            page::section("Devices", figures::devices(report)),
        ];
        page::document(&report.title, &body)
    }
}

fn remark(
    report: &mut Report,
    agreement: &Agreement,
    adapter: &Laps,
    (saving, repaid_after): (f64, Option<u64>),
) {
    let listed = |names: &[String]| match names.split_at_checked(5) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    };
    let Agreement {
        compared,
        largest_difference,
        differing,
        near_zero,
        varying,
    } = agreement;
    let (label, upload) = (adapter.device.label(), number(adapter.upload_seconds * 1e3));
    match (compared, &differing[..]) {
        (0, _) => report
            .warnings
            .push("The script has no result to compare.".to_owned()),
        (_, []) if !near_zero.is_empty() => report.notes.push(format!(
            "{} of {compared} results agree, to {largest_difference:.0e}.",
            compared - near_zero.len()
        )),
        (_, []) => report.notes.push(format!(
            "All {compared} results agree, to {largest_difference:.0e}."
        )),
        _ => report.failures.push(format!(
            "the {label} adapter disagrees with the CPU on {}",
            listed(differing)
        )),
    }
    if !near_zero.is_empty() {
        report.warnings.push(format!(
            "These small results differ, which is only rounding if they should be 0: {}.",
            listed(near_zero)
        ));
    }
    if !varying.is_empty() {
        report.warnings.push(format!(
            "These vary from run to run, and were not compared: {}.",
            listed(varying)
        ));
    }
    report.notes.push(match repaid_after {
        Some(passes) => format!(
            "The upload takes {upload} ms and each pass of the script saves {} ms, so it is repaid after {passes}.",
            number(saving * 1e3)
        ),
        None => format!("The upload takes {upload} ms and is never repaid: the CPU is quicker even without it."),
    });
}
