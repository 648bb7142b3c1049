//! `fedmat audit`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::config::Settings;
use super::table::{headed, write_table};
use super::{Outcome, versioned_json};
use crate::net::{Home, PeerId};
use crate::policy::Balance;
use crate::policy::private::Ledger;
use crate::worker::{Action, AuditEvent, AuditLog, Verdict};

/// The version of the JSON summary.
const VERSION: u32 = 1;

#[derive(clap::Args)]
pub(super) struct AuditArgs {
    /// The log, whose rotated files are read too [default: audit.jsonl in $FEDMAT_HOME]
    #[arg(value_name = "FILE")]
    log: Option<PathBuf>,
    /// Read the log that this worker configuration names
    #[arg(long, value_name = "FILE", conflicts_with = "log")]
    config: Option<PathBuf>,
    /// Only the events of this last stretch of time, such as 7d
    #[arg(long, value_name = "DURATION", value_parser = super::session::duration)]
    since: Option<Duration>,
    /// Only this analyst's events
    #[arg(long, value_name = "ID")]
    analyst: Option<PeerId>,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Summary {
    events: u64,
    unreadable_lines: u64,
    analysts: BTreeMap<PeerId, Analyst>,
    /// From the ledger of this installation.
    budgets: Vec<Balance>,
}

#[derive(Default, Serialize)]
struct Analyst {
    first: String,
    last: String,
    connections: u64,
    /// What their releases took from the privacy budgets.
    rho: f64,
    /// By the names of a value's sources, joined.
    datasets: BTreeMap<String, Use>,
    /// How often each reason was given.
    refusals: BTreeMap<String, u64>,
}

#[derive(Default, Serialize)]
struct Use {
    opens: u64,
    releases: u64,
    cells: u64,
    saves: u64,
    refusals: u64,
}

impl AuditArgs {
    pub fn run(self) -> Outcome {
        let configured = self
            .config
            .as_deref()
            .map(|path| Settings::parse(&Settings::read_text(path)?, path));
        let path = match self.log.clone().or(configured
            .transpose()?
            .and_then(|settings| settings.audit_log))
        {
            Some(path) => path,
            None => Home::from_env()?.audit_log(),
        };
        let files = AuditLog::new(&path)
            .files()
            .ok()
            .filter(|files| !files.is_empty());
        let ledger = Home::from_env()
            .ok()
            .map(|home| Ledger::balances_at(&home.ledger()));
        let budgets = ledger
            .transpose()
            .inspect_err(|cause| eprintln!("warning: {cause}"));
        let mut summary = Summary {
            budgets: budgets.ok().flatten().unwrap_or_default(),
            ..Summary::default()
        };
        for file in files.ok_or_else(|| format!("there is no audit log at {}", path.display()))? {
            self.read(&file, &mut summary)
                .map_err(|cause| format!("cannot read {}: {cause}", file.display()))?;
        }
        let mut out = io::stdout().lock();
        if self.json {
            writeln!(out, "{}", versioned_json(VERSION, &summary)?)?
        } else {
            summary.write(&mut out)?
        }
        Ok(())
    }

    fn read(&self, file: &Path, summary: &mut Summary) -> io::Result<()> {
        let earliest = self
            .since
            .and_then(|since| SystemTime::now().checked_sub(since));
        for line in BufReader::new(File::open(file)?).split(b'\n') {
            let line = line?;
            match serde_json::from_slice::<AuditEvent>(&line) {
                Ok(event) if event.version == AuditEvent::VERSION => {
                    let is_recent = humantime::parse_rfc3339(&event.time).ok() >= earliest;
                    if is_recent && self.analyst.is_none_or(|analyst| analyst == event.analyst) {
                        summary.add(event);
                    }
                }
                _ => summary.unreadable_lines += u64::from(!line.is_empty()),
            }
        }
        Ok(())
    }
}

impl Summary {
    fn add(&mut self, event: AuditEvent) {
        self.events += 1;
        let analyst = self.analysts.entry(event.analyst);
        let analyst = analyst.or_insert_with(|| Analyst {
            first: event.time.clone(),
            ..Analyst::default()
        });
        analyst.last = event.time;
        analyst.rho += event.rho.unwrap_or(0.0);
        if event.verdict == Verdict::Refused {
            *analyst
                .refusals
                .entry(event.reason.unwrap_or_default())
                .or_default() += 1;
        } else if event.action == Action::Connect {
            analyst.connections += 1;
        }
        if matches!(
            event.action,
            Action::Connect | Action::List | Action::Request
        ) {
            return;
        }
        let sources = if event.datasets.is_empty() {
            "(their own values)".to_owned()
        } else {
            event.datasets.join(" + ")
        };
        let used = analyst.datasets.entry(sources).or_default();
        match (event.verdict, event.action) {
            (Verdict::Refused, _) => used.refusals += 1,
            (_, Action::Open) => used.opens += 1,
            (_, Action::Save) => used.saves += 1,
            _ => {
                used.releases += 1;
                used.cells = used
                    .cells
                    .saturating_add(event.shape.map_or(0, |shape| shape.cells() as u64));
            }
        }
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(
            out,
            "events: {}, analysts: {}",
            self.events,
            self.analysts.len()
        )?;
        if self.unreadable_lines > 0 {
            writeln!(
                out,
                "lines that are damaged or from another version: {}",
                self.unreadable_lines
            )?;
        }
        for balance in &self.budgets {
            let (account, left, limit) = (
                balance.account.escape_debug(),
                balance.left(),
                balance.limit,
            );
            writeln!(out, "privacy budget of {account}: {left} left of {limit}")?;
        }
        for (
            id,
            Analyst {
                first,
                last,
                connections,
                rho,
                datasets,
                refusals,
            },
        ) in &self.analysts
        {
            writeln!(
                out,
                "\n{id}\n  from {} to {}, connections: {connections}",
                first.escape_debug(),
                last.escape_debug()
            )?;
            if *rho > 0.0 {
                writeln!(out, "  spent: rho {rho:.5}")?;
            }
            let rows = datasets.iter().map(|(name, used)| {
                let [opens, releases, cells, saves, refusals] = [
                    used.opens,
                    used.releases,
                    used.cells,
                    used.saves,
                    used.refusals,
                ]
                .map(|count| count.to_string());
                [format!("  {name}"), opens, releases, cells, saves, refusals]
            });
            if !datasets.is_empty() {
                write_table(
                    out,
                    headed(
                        [
                            "  dataset",
                            "opens",
                            "releases",
                            "cells",
                            "saves",
                            "refusals",
                        ],
                        rows,
                    ),
                )?;
            }
            write_table(
                out,
                refusals
                    .iter()
                    .map(|(reason, times)| [format!("  refused {times}x:"), reason.clone()]),
            )?;
        }
        Ok(())
    }
}
