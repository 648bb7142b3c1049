//! Where the library's log events go.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use parking_lot::Mutex;
use serde::Deserialize;
use tracing::Level;
use tracing_subscriber::filter::{FilterExt, Targets, filter_fn};
use tracing_subscriber::fmt::writer::OptionalWriter;
use tracing_subscriber::fmt::{self, MakeWriter};
use tracing_subscriber::prelude::*;

const WORKER_EVENTS: &str = "fedmat::worker";

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum LogFormat {
    /// A line of text for each event
    #[default]
    Text,
    /// A JSON object for each event
    Json,
}

/// The events that `RUST_LOG` asks for, or else fedmat's own from `info` up.
fn chosen() -> Targets {
    let asked = std::env::var("RUST_LOG")
        .ok()
        .filter(|filter| !filter.is_empty());
    let parsed = asked.and_then(|filter| {
        filter
            .parse()
            .inspect_err(|cause| eprintln!("warning: RUST_LOG is ignored: {cause}"))
            .ok()
    });
    parsed.unwrap_or_else(|| Targets::new().with_target("fedmat", Level::INFO))
}

/// Sends a worker's events to standard error.
pub(super) fn for_worker(format: LogFormat) {
    let lines = fmt::layer()
        .with_writer(io::stderr)
        .with_target(false)
        .with_ansi(false);
    let layer = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry()
        .with(layer.with_filter(chosen()))
        .try_init()
        .ok();
}

/// Shows an analyst what a remote one would see. The embedded workers' warnings, which may quote a
/// cell, go to a file.
pub(super) fn for_analyst(embedded_log: Option<PathBuf>) {
    let terminal = fmt::layer()
        .with_writer(Unrepeated::default())
        .with_ansi(false)
        .with_target(false);
    let terminal = terminal
        .without_time()
        .with_filter(chosen().and(filter_fn(|event| {
            !event.target().starts_with(WORKER_EVENTS)
        })));
    let open = move || -> OptionalWriter<File> {
        embedded_log
            .as_ref()
            .and_then(|path| File::options().append(true).create(true).open(path).ok())
            .into()
    };
    let file = fmt::layer().with_writer(open).with_ansi(false);
    let file = file.with_filter(Targets::new().with_target(WORKER_EVENTS, Level::WARN));
    tracing_subscriber::registry()
        .with(terminal)
        .with(file)
        .try_init()
        .ok();
}

/// Standard error, without lines that it has already had: each embedded site says the same about
/// its device.
#[derive(Default)]
struct Unrepeated(Mutex<HashSet<Vec<u8>>>);

impl<'a> MakeWriter<'a> for Unrepeated {
    type Writer = &'a Self;

    fn make_writer(&'a self) -> &'a Self {
        self
    }
}

impl Write for &Unrepeated {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.0.lock().insert(line.to_vec()) {
            io::stderr().write_all(line.trim_ascii_start())?;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
