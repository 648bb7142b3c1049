//! Where a session's time goes, by the line that asked for the work.

mod recorder;
mod trace;

use std::fmt;

use serde::Serialize;

pub(crate) use self::recorder::{Profiler, SiteCall, StepSource};
use self::trace::Event;
use crate::net::printable;

const LINES_SHOWN: usize = 12;
const MAX_CODE_CHARS: usize = 60;

/// What a session did between [`Session::start_profile`](super::Session::start_profile) and
/// [`Session::stop_profile`](super::Session::stop_profile). It prints as a table of the dearest
/// lines.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// The whole time, which the lines add up to.
    pub seconds: f64,
    /// The dearest first.
    pub lines: Vec<LineProfile>,
    /// The sites that report no timings. Their time counts as the network's.
    pub untimed_sites: Vec<String>,
    #[serde(skip)]
    events: Vec<Event>,
}

/// What one line cost. Steps that are fused share their pass's time by their estimated work.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LineProfile {
    /// `FILE:LINE`, or `-` for work that no line is known for.
    pub place: String,
    /// The line's text, or else the name of the operation.
    pub code: String,
    /// At the coordinator.
    pub coordinator_seconds: f64,
    /// In round trips, less the slowest site's time.
    pub network_seconds: f64,
    /// At the slowest site of each round trip.
    pub site_seconds: f64,
    /// The part of those that went into moving operands to a GPU.
    pub upload_seconds: f64,
    /// Whether any of its kernels ran on a CPU.
    pub on_cpu: bool,
    /// Whether any ran on a GPU.
    pub on_gpu: bool,
    /// The round trips that it waited for.
    pub round_trips: u64,
    /// Sent and received, over all sites.
    pub bytes: u64,
}

impl LineProfile {
    /// Its whole time.
    pub fn seconds(&self) -> f64 {
        self.coordinator_seconds + self.network_seconds + self.site_seconds
    }

    /// `cpu`, `gpu`, `both`, or `-` if it ran no kernel.
    pub fn device(&self) -> &'static str {
        match (self.on_cpu, self.on_gpu) {
            (true, true) => "both",
            (true, false) => "cpu",
            (false, true) => "gpu",
            (false, false) => "-",
        }
    }

    /// The start of its text.
    pub(crate) fn short_code(&self) -> String {
        match self.code.char_indices().nth(MAX_CODE_CHARS) {
            Some((end, _)) => format!("{}...", &self.code[..end]),
            None => self.code.clone(),
        }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shown, rest) = self.lines.split_at(self.lines.len().min(LINES_SHOWN));
        let places = shown.iter().map(|line| line.place.chars().count());
        let width = places.fold("line".len(), usize::max);
        writeln!(
            f,
            "{:width$}   total ms  share  coordinator    network       site  device  trips       bytes  code",
            "line"
        )?;
        for line in shown {
            writeln!(
                f,
                "{:width$}  {:9.2}  {:4.0}%  {:11.2}  {:9.2}  {:9.2}  {:6}  {:5}  {:10}  {}",
                printable(&line.place),
                line.seconds() * 1e3,
                line.seconds() / self.seconds * 100.0,
                line.coordinator_seconds * 1e3,
                line.network_seconds * 1e3,
                line.site_seconds * 1e3,
                line.device(),
                line.round_trips,
                line.bytes,
                printable(&line.short_code()),
            )?;
        }
        write!(f, "{:.2} ms in all", self.seconds * 1e3)?;
        if !rest.is_empty() {
            let seconds: f64 = rest.iter().map(LineProfile::seconds).sum();
            write!(
                f,
                ", with {:.2} ms in {} more lines",
                seconds * 1e3,
                rest.len()
            )?;
        }
        self.untimed_sites.iter().try_for_each(|site| {
            write!(
                f,
                "\nsite `{site}` is at `private` and reports no timings, so its time counts as the network's"
            )
        })
    }
}
