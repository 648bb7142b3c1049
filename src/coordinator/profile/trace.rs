//! A profile in Chrome's trace format, which Perfetto opens.

use serde_json::{Value, json};

use super::Profile;

/// A stretch of time on one of the trace's tracks.
#[derive(Clone, Debug)]
pub(super) struct Event {
    /// `None` is the coordinator.
    pub site: Option<String>,
    pub track: Track,
    pub name: String,
    /// The lines that it is for.
    pub places: String,
    pub start: f64,
    pub seconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Track {
    Lines,
    Requests,
    Cpu,
    Gpu,
}

impl Track {
    fn name(self) -> &'static str {
        match self {
            Self::Lines => "lines",
            Self::Requests => "requests",
            Self::Cpu => "CPU kernels",
            Self::Gpu => "GPU kernels",
        }
    }
}

impl Profile {
    /// The trace as JSON, with a process for the coordinator and one for each site. The machines
    /// share no clock, so a site's work is drawn in the middle of its round trip.
    pub fn to_trace(&self) -> String {
        let (mut machines, mut tracks, mut entries) = (vec![None], Vec::new(), Vec::new());
        for event in &self.events {
            let site = event.site.as_deref();
            if !machines.contains(&site) {
                machines.push(site);
            }
            let pid = 1 + machines.iter().take_while(|&&known| known != site).count();
            // Perfetto wants no two processes to share a thread's number.
            let tid = 10 * pid + event.track as usize;
            if !tracks.contains(&tid) {
                tracks.push(tid);
                entries.push(title(
                    "process_name",
                    (pid, tid),
                    site.unwrap_or("coordinator"),
                ));
                entries.push(title("thread_name", (pid, tid), event.track.name()));
            }
            // Both ends are rounded alike, so that neighbours do not overlap.
            let [start, end] =
                [event.start, event.start + event.seconds].map(|at| (at * 1e6) as u64);
            entries.push(json!({
                "ph": "X", "pid": pid, "tid": tid, "name": event.name,
                "ts": start, "dur": end.saturating_sub(start), "args": {"lines": event.places},
            }));
        }
        json!({"displayTimeUnit": "ms", "traceEvents": entries}).to_string()
    }
}

fn title(kind: &str, (pid, tid): (usize, usize), name: &str) -> Value {
    json!({"ph": "M", "pid": pid, "tid": tid, "name": kind, "args": {"name": name}})
}
