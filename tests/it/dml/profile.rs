//! `--profile`, `--trace` and `RUST_LOG`.

use std::fs;

use fedmat::coordinator::{LineProfile, Profile};
use fedmat::dml::Script;
use fedmat::engine::{DeviceChoice, DeviceOptions};
use fedmat::{Level, Session};
use ndarray::Array2;
use serde_json::Value;

use super::builder;
use super::commands::{OPEN, SITES, with_sites};
use crate::support::assert_mentions;

/// Line 3 has hundreds of times the arithmetic of the rest, and line 5 waits for all of it.
const LOPSIDED: &str = "X = federated(addresses=list('a/x', 'b/x'))
light = sum(X)
heavy = sum(tanh(X %*% matrix(0.01, rows=8, cols=600)) ^ 1.7)
v = X %*% seq(1, 8)
print(light + heavy + sum(v))";

fn session(level: Level, choice: DeviceChoice) -> Session {
    let cells = Array2::from_shape_fn((4000, 8), |(row, col)| ((row * 7 + col) % 23) as f64);
    let device = DeviceOptions {
        choice,
        ..Default::default()
    };
    let sites = builder()
        .dataset("a", "x", cells.clone())
        .dataset("b", "x", cells);
    sites.release(level).device(device).build().unwrap()
}

fn profile_of(session: &Session, text: &str) -> Profile {
    let script = Script::parse(text).unwrap();
    session.start_profile();
    script.on(session).run(&[]).unwrap();
    session.stop_profile()
}

fn line(profile: &Profile, number: usize) -> &LineProfile {
    let place = format!("<script>:{number}");
    profile
        .lines
        .iter()
        .find(|line| line.place == place)
        .unwrap_or_else(|| panic!("{profile}"))
}

fn check_lopsided(choice: DeviceChoice, device: &str) {
    let session = session(Level::Summaries, choice);
    let profile = profile_of(&session, LOPSIDED);
    let at_sites = |line: &&LineProfile| line.place != "<script>:1";
    let dearest = profile
        .lines
        .iter()
        .filter(at_sites)
        .max_by(|a, b| a.site_seconds.total_cmp(&b.site_seconds));
    assert_eq!(dearest, Some(line(&profile, 3)), "{profile}");
    assert_eq!(line(&profile, 3).device(), device);
    assert_eq!(
        [1, 3, 5].map(|number| line(&profile, number).round_trips),
        [1, 0, 1]
    );

    let stats = session.stats();
    assert_eq!(
        profile.lines.iter().map(|line| line.bytes).sum::<u64>(),
        stats.bytes_sent + stats.bytes_received
    );
    let charged: f64 = profile.lines.iter().map(LineProfile::seconds).sum();
    assert!((charged / profile.seconds - 1.0).abs() < 1e-6, "{profile}");
}

#[test]
fn lazy_work_is_charged_to_the_line_that_asked_for_it() {
    check_lopsided(DeviceChoice::Cpu, "cpu");
    #[cfg(feature = "gpu")]
    if crate::support::has_adapter() {
        check_lopsided(DeviceChoice::Gpu, "gpu");
    }
}

#[test]
fn the_library_counts_towards_its_caller_and_scalar_loops_are_seen() {
    let text = "fit = function(matrix[double] X) return (matrix[double] B) {
  B = lm(X[, 2:3], X[, 1], verbose=FALSE)
}
B = fit(federated(addresses=list('a/x', 'b/x')))
s = 0
for (i in 1:1000)
  s = s + i";
    let profile = profile_of(&session(Level::Rows, DeviceChoice::Cpu), text);
    assert!(
        profile
            .lines
            .iter()
            .all(|line| !line.place.contains("library")),
        "{profile}"
    );
    assert!(line(&profile, 2).on_cpu && line(&profile, 2).round_trips > 0);
    assert_eq!(line(&profile, 7).code, "s = s + i");
}

#[test]
fn a_private_site_reports_no_timings() {
    let text = "X = federated(addresses=list('a/x', 'b/x'))\nprint(sum(noisySum(X, bound=100, epsilon=1)))";
    let profile = profile_of(&session(Level::Private, DeviceChoice::Cpu), text);
    assert_eq!(profile.untimed_sites, ["a", "b"]);
    assert!(
        profile.lines.iter().all(|line| line.site_seconds == 0.0),
        "{profile}"
    );
    assert!(!profile.to_trace().contains(r#""name":"a""#));
}

#[test]
fn the_command_prints_a_profile_and_writes_a_trace() {
    let desk = with_sites(&format!("{OPEN}print(sum(X * 2)) # \u{1b}[2J"));
    let ran = desk.run(
        &[
            &["run", "script.dml", "--profile", "--trace", "t.json"],
            &SITES[..],
        ]
        .concat(),
    );
    assert_mentions(
        &ran.stderr,
        &["script.dml:2", "network", "print(sum(X * 2))"],
    );
    assert!(!ran.stderr.contains('\u{1b}'));
    assert_eq!(ran.success(), "600.0\n");
    let trace: Value = serde_json::from_slice(&fs::read(desk.path("t.json")).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let south = events
        .iter()
        .find(|event| event["args"]["name"] == "south")
        .unwrap();
    let is_the_pass = |event: &Value| {
        event["pid"] == south["pid"]
            && event["name"] == "*, sum"
            && event["args"]["lines"] == "script.dml:2"
    };
    assert!(events.iter().any(is_the_pass), "{trace}");
}

#[test]
fn rust_log_shows_more_and_never_an_embedded_workers_events() {
    let desk = with_sites(&format!("{OPEN}print(sum(X))"));
    let logged = |filter: &str| {
        let mut command = desk.command();
        let output = command
            .args(["run", "script.dml"])
            .args(SITES)
            .env("RUST_LOG", filter)
            .output()
            .unwrap();
        String::from_utf8(output.stderr).unwrap()
    };
    assert_mentions(logged("fedmat=debug"), &["a round trip starts"]);
    assert_eq!(logged("fedmat::worker::server=trace"), "");
    assert_mentions(logged("fedmat=loud"), &["RUST_LOG is ignored"]);
}
