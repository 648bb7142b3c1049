//! Charges each stretch of a session's time to a line.
//!
//! Operations are lazy, so the line that waits is seldom the one that is dear. A kernel's time goes
//! to the lines that made its steps, the network's to those whose values move, and the rest to the
//! line that is running.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::Location;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Instant;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::trace::{Event, Track};
use super::{LineProfile, Profile};
use crate::coordinator::Session;
use crate::engine::Timing;
use crate::net::LastCall;
use crate::ops::Op;

/// These keep the trace of a long loop small enough to open. The table counts everything.
const MAX_EVENTS: usize = 200_000;
const MIN_LINE_EVENT_SECONDS: f64 = 20e-6;
/// A round trip's latency, as the bytes that could have moved meanwhile.
const LATENCY_BYTES: f64 = 65_536.0;

#[derive(Default)]
pub(crate) struct Profiler {
    is_on: AtomicBool,
    recording: Mutex<Option<Recording>>,
}

/// The origin and the operation of the step at a slot of a program. An input has none.
pub(crate) type StepSource<'a> = Option<(u32, &'a Op)>;

/// One site's share of a round trip.
pub(crate) struct SiteCall<'a> {
    pub site: &'a str,
    pub call: LastCall,
    pub steps: Vec<StepSource<'a>>,
    /// The origin and the bytes of each value that was uploaded or fetched.
    pub moves: Vec<(u32, usize)>,
}

pub(crate) struct Recording {
    started: Instant,
    /// The time up to here has been charged.
    charged: f64,
    running: u32,
    lines: Vec<LineProfile>,
    /// Positions in `lines`, by place and code.
    positions: FxHashMap<(String, String), usize>,
    line_of_origin: FxHashMap<u32, usize>,
    untimed_sites: BTreeSet<String>,
    events: Vec<Event>,
}

impl Profiler {
    pub fn is_on(&self) -> bool {
        self.is_on.load(Ordering::Relaxed)
    }

    pub fn record(&self, note: impl FnOnce(&mut Recording)) {
        if self.is_on() {
            self.recording.lock().as_mut().map(note);
        }
    }
}

/// The part of `seconds` that can be true of a stretch of `most`. A site may report anything.
fn within(seconds: f32, most: f64) -> f64 {
    f64::from(seconds).max(0.0).min(most)
}

impl Recording {
    fn position(&mut self, place: String, code: String) -> usize {
        *self
            .positions
            .entry((place, code))
            .or_insert_with_key(|(place, code)| {
                let (place, code) = (place.clone(), code.clone());
                self.lines.push(LineProfile {
                    place,
                    code,
                    ..LineProfile::default()
                });
                self.lines.len() - 1
            })
    }

    /// Work of an origin that has no name is listed as `what` it is.
    fn line(&mut self, origin: u32, what: impl ToString) -> usize {
        match self.line_of_origin.get(&origin) {
            Some(&line) => line,
            None => self.position("-".to_owned(), what.to_string()),
        }
    }

    fn event(&mut self, make: impl FnOnce(&[LineProfile]) -> Event) {
        if self.events.len() < MAX_EVENTS {
            self.events.push(make(&self.lines));
        }
    }

    /// Charges the running line up to `moment`, less what `others` have been charged for.
    fn charge_until(&mut self, moment: Instant, others: f64) {
        let (start, line) = (self.charged, self.line(self.running, "the calling program"));
        self.charged = (moment - self.started).as_secs_f64().max(start);
        let seconds = self.charged - start;
        self.lines[line].coordinator_seconds += (seconds - others).max(0.0);
        if seconds >= MIN_LINE_EVENT_SECONDS {
            self.event(|lines| Event {
                site: None,
                track: Track::Lines,
                name: lines[line].short_code(),
                places: lines[line].place.clone(),
                start,
                seconds,
            });
        }
    }

    pub fn switch_to(&mut self, origin: u32) {
        if self.line_of_origin.get(&origin) != self.line_of_origin.get(&self.running) {
            self.charge_until(Instant::now(), 0.0);
        }
        self.running = origin;
    }

    /// Draws the tasks of a program that ran for so many `seconds` from `start`, and gives the time
    /// of each line in them. With `counts`, their uploads are charged.
    fn tasks(
        &mut self,
        site: Option<&str>,
        (timing, steps): (&Timing, &[StepSource]),
        (start, seconds): (f64, f64),
        counts: bool,
    ) -> BTreeMap<usize, f64> {
        let (mut times, mut reached) = (BTreeMap::new(), 0.0);
        for task in &timing.tasks {
            let offset = within(task.start, seconds).max(reached);
            let spent = within(task.seconds, seconds - offset);
            reached = offset + spent;
            // The steps beyond the program's own are the site's checks.
            let known = task.steps.iter().filter_map(|&(slot, cost)| {
                Some(((*steps.get(slot)?)?, within(cost, 1e30).max(1.0)))
            });
            let total: f64 = known.clone().map(|(_, cost)| cost).sum();
            let mut members = BTreeSet::new();
            for ((origin, op), cost) in known.clone() {
                let (position, share) = (self.line(origin, op), cost / total);
                *times.entry(position).or_default() += share * spent;
                let line = &mut self.lines[position];
                line.upload_seconds +=
                    f64::from(counts) * share * within(task.upload_seconds, spent);
                (line.on_cpu, line.on_gpu) =
                    (line.on_cpu || !task.on_gpu, line.on_gpu || task.on_gpu);
                members.insert(position);
            }
            self.event(|lines| Event {
                site: site.map(str::to_owned),
                track: if task.on_gpu { Track::Gpu } else { Track::Cpu },
                name: match members.is_empty() {
                    true => "release check".to_owned(),
                    false => Vec::from_iter(known.map(|((_, op), _)| op.to_string())).join(", "),
                },
                places: Vec::from_iter(members.iter().map(|&line| &*lines[line].place)).join(", "),
                start: start + offset,
                seconds: spent,
            });
        }
        times
    }

    /// A program that the coordinator has just run, from `started`.
    pub fn local_run(&mut self, started: Instant, timing: &Timing, steps: &[StepSource]) {
        let span = (
            (started - self.started).as_secs_f64(),
            started.elapsed().as_secs_f64(),
        );
        let times = self.tasks(None, (timing, steps), span, true);
        for (&line, seconds) in &times {
            self.lines[line].coordinator_seconds += seconds;
        }
        self.charge_until(Instant::now(), times.values().sum());
    }

    /// A round trip that has just ended, from `started`, and was for this `purpose`.
    pub fn round_trip(&mut self, purpose: &str, started: Instant, calls: &[SiteCall]) {
        let (start, whole) = (
            (started - self.started).as_secs_f64(),
            started.elapsed().as_secs_f64(),
        );
        let running = self.line(self.running, purpose);
        let request =
            |site: Option<&str>, name: &str, start, seconds, lines: &[LineProfile]| Event {
                site: site.map(str::to_owned),
                track: Track::Requests,
                name: name.to_owned(),
                places: lines[running].place.clone(),
                start,
                seconds,
            };
        self.event(|lines| request(None, "round trip", start, whole, lines));
        self.lines[running].round_trips += 1;

        let busy = |call: &SiteCall| {
            call.call
                .timing
                .as_ref()
                .map_or(0.0, |timing| within(timing.seconds, whole))
        };
        let slowest = calls.iter().max_by(|a, b| busy(a).total_cmp(&busy(b)));
        for call in calls {
            let Some(timing) = &call.call.timing else {
                self.untimed_sites.insert(call.site.to_owned());
                continue;
            };
            let (seconds, counts) = (
                busy(call),
                slowest.is_some_and(|slowest| slowest.site == call.site),
            );
            let start = start + (whole - seconds) / 2.0;
            self.event(|lines| request(Some(call.site), "request", start, seconds, lines));
            let times = self.tasks(
                Some(call.site),
                (timing, &call.steps),
                (start, seconds),
                counts,
            );
            // The site's checks and bookkeeping are shared out with its kernels.
            let in_kernels: f64 = times.values().sum();
            if counts && in_kernels > 0.0 {
                for (line, time) in times {
                    self.lines[line].site_seconds += seconds * time / in_kernels;
                }
            } else if counts {
                self.lines[running].site_seconds += seconds;
            }
        }

        let network = whole - slowest.map_or(0.0, busy);
        let moves = calls.iter().flat_map(|call| &call.moves);
        let moved: f64 = moves.clone().map(|&(_, bytes)| bytes as f64).sum();
        let mut bytes_left: u64 = calls.iter().map(|call| call.call.bytes).sum();
        for &(origin, bytes) in moves {
            let line = self.line(origin, "moving values");
            let bytes_taken = bytes_left.min(bytes as u64);
            bytes_left -= bytes_taken;
            self.lines[line].bytes += bytes_taken;
            self.lines[line].network_seconds += network * bytes as f64 / (moved + LATENCY_BYTES);
        }
        self.lines[running].bytes += bytes_left;
        self.lines[running].network_seconds += network * LATENCY_BYTES / (moved + LATENCY_BYTES);
        self.charge_until(Instant::now(), whole);
    }
}

impl Session {
    pub(crate) fn profiler(&self) -> &Profiler {
        &self.0.resources.profiler
    }

    /// Starts to note where the time goes, and forgets any profile that was running. A script's
    /// work is listed by its lines, and Rust's by [marks](Self::mark) or else by operation.
    ///
    /// ```
    /// # use fedmat::{Over, Session, Shape};
    /// # let session = Session::builder().identity(fedmat::net::Identity::generate()).build()?;
    /// session.start_profile();
    /// session.mark("the total");
    /// session.fill(Shape::new(1000, 100), 2.0)?.sum(Over::All)?.to_scalar()?;
    /// let profile = session.stop_profile();
    /// assert!(profile.lines.iter().any(|line| line.code == "the total" && line.on_cpu));
    /// # Ok::<(), fedmat::Error>(())
    /// ```
    pub fn start_profile(&self) {
        let (lines, positions, line_of_origin, untimed_sites, events) = Default::default();
        *self.profiler().recording.lock() = Some(Recording {
            started: Instant::now(),
            charged: 0.0,
            running: 0,
            lines,
            positions,
            line_of_origin,
            untimed_sites,
            events,
        });
        self.profiler().is_on.store(true, Ordering::Relaxed);
    }

    /// Ends the profile and gives it. It is empty if none was started.
    pub fn stop_profile(&self) -> Profile {
        self.profiler().is_on.store(false, Ordering::Relaxed);
        let Some(mut recording) = self.profiler().recording.lock().take() else {
            return Profile::default();
        };
        recording.charge_until(Instant::now(), 0.0);
        recording
            .lines
            .sort_by(|a, b| b.seconds().total_cmp(&a.seconds()));
        Profile {
            seconds: recording.charged,
            lines: recording.lines,
            untimed_sites: Vec::from_iter(recording.untimed_sites),
            events: recording.events,
        }
    }

    /// Lists the operations that follow under the caller's file and line, with `label` as its text.
    /// It sets the [origin](Self::set_origin), and does nothing unless a profile is running.
    #[track_caller]
    pub fn mark(&self, label: &str) {
        /// Scripts number their origins from 1, and Python from 2^31.
        static NEXT: AtomicU32 = AtomicU32::new(1 << 30);
        if self.profiler().is_on() {
            let (origin, caller) = (NEXT.fetch_add(1, Ordering::Relaxed), Location::caller());
            self.name_origin(origin, || {
                (
                    format!("{}:{}", caller.file(), caller.line()),
                    label.to_owned(),
                )
            });
            self.set_origin(origin);
        }
    }

    /// Gives a running profile the place and the code of an origin that it does not know yet.
    #[doc(hidden)]
    pub fn name_origin(&self, origin: u32, name: impl FnOnce() -> (String, String)) {
        self.profiler().record(|recording| {
            if !recording.line_of_origin.contains_key(&origin) {
                let (place, code) = name();
                let line = recording.position(place, code);
                recording.line_of_origin.insert(origin, line);
            }
        });
    }
}
