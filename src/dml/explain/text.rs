//! A plan as text.

use std::fmt;

use super::{Outcome, Plan, Step, Way, Work};
use crate::coordinator::Piece;
use crate::policy::Rho;

/// Sites beyond this many are counted and not named.
const MAX_SITES_NAMED: usize = 4;

pub(super) fn bytes(count: usize) -> String {
    let units = ["kB", "MB", "GB", "TB"]
        .into_iter()
        .zip(1..)
        .map(|(unit, power)| (unit, count as f64 / 1000f64.powi(power)));
    units
        .take_while(|(_, amount)| *amount >= 1.0)
        .last()
        .map_or(format!("{count} B"), |(unit, amount)| {
            format!("{amount:.1} {unit}")
        })
}

fn listed(items: impl IntoIterator<Item = String>) -> String {
    let mut items: Vec<String> = items.into_iter().collect();
    if items.len() > MAX_SITES_NAMED + 1 {
        let rest = items.split_off(MAX_SITES_NAMED).len();
        items.push(format!("and {rest} more"));
    }
    items.join(", ")
}

fn machine(site: Option<&String>) -> &str {
    site.map_or("the coordinator", String::as_str)
}

impl Outcome {
    pub(super) fn is_federated(&self) -> bool {
        self.pieces.iter().any(|piece| piece.site.is_some())
    }

    fn placement(&self) -> String {
        let all = |whole: &dyn Fn(&Piece) -> bool| self.pieces.iter().all(whole);
        let split = match self.pieces.as_slice() {
            _ if !self.is_federated() => return "local".to_owned(),
            [only] => return format!("federated, all at {}", machine(only.site.as_ref())),
            _ if all(&|piece| piece.rect.cols.len() == self.shape.cols) => "by rows",
            _ if all(&|piece| piece.rect.rows.len() == self.shape.rows) => "by columns",
            _ => "as a grid",
        };
        let parts = self
            .pieces
            .iter()
            .map(|piece| format!("{} at {}", piece.rect.shape(), machine(piece.site.as_ref())));
        format!("federated {split} ({})", listed(parts))
    }
}

impl Way {
    /// Its facts, each with a heading.
    pub(super) fn lines(&self) -> Vec<(&'static str, String)> {
        let mut lines = Vec::new();
        for alike in self.work.chunk_by(|a, b| a.operations == b.operations) {
            let at =
                |Work { site, device, .. }: &Work| format!("{} ({device})", machine(site.as_ref()));
            let work = format!(
                "{} at {}",
                alike[0].operations.join(", "),
                listed(alike.iter().map(at))
            );
            lines.push(("runs", work.trim_start().to_owned()));
        }
        lines.extend(
            self.reuses
                .map(|step| ("reuses", format!("step {}", step + 1))),
        );
        if self.bytes_sent > 0 || self.bytes_received > 0 {
            lines.push((
                "moves",
                format!(
                    "{} to the sites, {} back",
                    bytes(self.bytes_sent),
                    bytes(self.bytes_received)
                ),
            ));
        }
        if let Some(
            outcome @ Outcome {
                shape, nonzeros, ..
            },
        ) = &self.outcome
        {
            lines.push((
                "gives",
                format!(
                    "{shape}, {nonzeros} non-zeros, {}, {}",
                    bytes(outcome.bytes),
                    outcome.placement()
                ),
            ));
        }
        lines.extend((self.spends > Rho::default()).then(|| ("spends", self.spends.to_string())));
        if self.is_estimate {
            lines.push((
                "varies",
                "sizes and places depend on run-time values, and the run decides them".to_owned(),
            ));
        }
        if !self.collects.is_empty() {
            lines.push((
                "COLLECTS",
                format!(
                    "record-level values from {}",
                    listed(self.collects.iter().cloned())
                ),
            ));
        }
        for alike in self.refusals.chunk_by(|a, b| a.1 == b.1) {
            lines.push((
                "REFUSED",
                format!(
                    "by {}: {}",
                    listed(alike.iter().map(|(site, _)| site.clone())),
                    alike[0].1
                ),
            ));
        }
        lines
    }
}

impl Step {
    pub(super) fn place(&self) -> String {
        let mut place = format!("{}:{}", self.file, self.line);
        place.extend(
            self.called_from
                .map(|line| format!(", called from line {line}")),
        );
        place.extend(self.repeats.then_some(", in a loop"));
        place.extend((!self.is_certain).then_some(", if reached"));
        place
    }

    /// The facts of all its ways, with a rule between one way and the next.
    pub(super) fn lines(&self) -> Vec<(&'static str, String)> {
        let mut lines = self
            .ways
            .iter()
            .map(Way::lines)
            .collect::<Vec<_>>()
            .join(&("or", String::new()));
        lines.extend(self.may_fail.clone().map(|message| ("MAY FAIL", message)));
        lines
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, step) in (1..).zip(&self.steps) {
            writeln!(f, "{number:>3}. {}  # {}", step.code, step.place())?;
            for (heading, fact) in step.lines() {
                writeln!(f, "{}", format!("       {heading:<8} {fact}").trim_end())?;
            }
        }
        let total = |moved: fn(&Way) -> usize| {
            bytes(
                self.steps
                    .iter()
                    .filter_map(|step| step.ways.iter().map(moved).max())
                    .fold(0, usize::saturating_add),
            )
        };
        let (sent, received) = (total(|way| way.bytes_sent), total(|way| way.bytes_received));
        writeln!(
            f,
            "\nSteps: {}. Once through each moves {sent} to the sites and {received} back.",
            self.steps.len()
        )?;
        let places = |steps: Vec<&Step>| {
            let mut places: Vec<String> = steps
                .iter()
                .map(|step| format!("{}:{}", step.file, step.line))
                .collect();
            places.dedup();
            if places.is_empty() {
                "none".to_owned()
            } else {
                places.join(", ")
            }
        };
        write!(f, "Collections: {}", places(self.collecting().collect()))?;
        let is_unplaced = |step: &&Step| {
            step.ways
                .iter()
                .any(|way| way.is_estimate && way.outcome.is_none() && way.work.is_empty())
        };
        match Vec::from_iter(self.steps.iter().filter(is_unplaced)) {
            unplaced if unplaced.is_empty() => writeln!(f)?,
            unplaced => writeln!(
                f,
                " foreseen, and only a run can tell at {}",
                places(unplaced)
            )?,
        }
        if self.spends > Rho::default() {
            let more = if self.may_spend_more {
                ", and more if a loop of unknown length repeats"
            } else {
                ""
            };
            writeln!(
                f,
                "Privacy budget: up to {} at each site{more}",
                self.spends
            )?;
        }
        writeln!(f, "Foreseen refusals: {}", places(self.refused().collect()))
    }
}
