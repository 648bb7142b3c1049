//! `fedmat datasets` and `fedmat site check`: what the sites offer this analyst.

use std::io::{self, Write};
use std::time::Instant;

use super::Outcome;
use super::session::SessionArgs;
use super::table::write_table;
use crate::coordinator::Session;
use crate::io::{ReadOptions, Schema};
use crate::matrix::ColumnKind;
use crate::net::{
    FailureKind, Fragment, LinkError, Open, Opened, Reply, Request, SiteId, printable,
};

/// More columns than this are shown only for a dataset that is asked for by its path.
const COLUMNS_IN_A_LIST: usize = 30;

#[derive(clap::Args)]
pub(super) struct DatasetsArgs {
    /// Only these sites, or single datasets as NAME/path [default: every site]
    #[arg(value_name = "SITE")]
    only: Vec<String>,
    #[command(flatten)]
    session: SessionArgs,
}

impl DatasetsArgs {
    pub fn run(self) -> Outcome {
        self.show(false)
    }

    /// The same, with a line about each connection.
    pub fn check(self) -> Outcome {
        self.show(true)
    }

    fn show(self, with_status: bool) -> Outcome {
        let session = self.session.start()?;
        let links = session.links();
        let target = |name: &String| match name.trim_end_matches('/') {
            site if !site.contains('/') => links.find(site).map(|site| (site, None)),
            address => links
                .resolve(address)
                .map(|(site, path)| (site, Some(path))),
        };
        let targets: Vec<(SiteId, Option<String>)> = match &self.only[..] {
            [] => links.sites().map(|(site, _)| (site, None)).collect(),
            only => only.iter().map(target).collect::<Result<_, _>>()?,
        };
        let mut sites: Vec<SiteId> = targets.iter().map(|&(site, _)| site).collect();
        sites.sort_unstable();
        sites.dedup();
        if sites.is_empty() {
            return Err(
                "no site is known: add one with `fedmat site add`, or pass `--site NAME=DIR`"
                    .into(),
            );
        }

        let mut survey = Survey {
            session: &session,
            out: io::stdout().lock(),
            opened: 0,
        };
        let replies = links.exchange_each(
            sites.iter().map(|&site| (site, Request::List)).collect(),
            session.cancel(),
        )?;
        let mut failures = Vec::new();
        for (&site, reply) in sites.iter().zip(replies) {
            let wanted: Vec<_> = targets
                .iter()
                .filter(|target| target.0 == site)
                .map(|(_, path)| path)
                .collect();
            let shown = reply.map_err(Into::into).and_then(|reply| {
                let Reply::Listed(listed) = reply else {
                    unreachable!("the links check each reply")
                };
                if with_status {
                    survey.status(site, listed.len())?;
                }
                wanted.iter().try_for_each(|wanted| match wanted {
                    Some(path) => survey.dataset(site, path, true),
                    None => listed
                        .iter()
                        .try_for_each(|dataset| survey.dataset(site, &dataset.path, false)),
                })
            });
            match shown {
                Err(cause) if cause.is::<io::Error>() => return Err(cause),
                shown => failures.extend(shown.err().map(|cause| cause.to_string())),
            }
        }
        self.session.report(&session)?;
        if failures.is_empty() {
            Ok(())
        } else {
            Err(failures.join("\nerror: ").into())
        }
    }
}

struct Survey<'a> {
    session: &'a Session,
    out: io::StdoutLock<'a>,
    opened: u64,
}

impl Survey<'_> {
    fn ask(&self, site: SiteId, request: Request) -> Result<Reply, LinkError> {
        Ok(self
            .session
            .links()
            .exchange(vec![(site, request)], self.session.cancel())?
            .remove(0))
    }

    fn status(&mut self, site: SiteId, datasets: usize) -> Outcome {
        let started = Instant::now();
        self.ask(site, Request::Run(Fragment::default()))?;
        let (millis, name) = (
            started.elapsed().as_secs_f64() * 1e3,
            self.session.links().name(site),
        );
        let device = self
            .session
            .stats()
            .sites
            .into_iter()
            .find(|site| site.name == name)
            .unwrap_or_default()
            .device;
        Ok(writeln!(
            self.out,
            "{name}: ok, {millis:.1} ms a round trip, on {device}, {datasets} datasets"
        )?)
    }

    /// Opens a dataset and lets go of it, so that a survey never holds more than one.
    fn open(
        &mut self,
        site: SiteId,
        path: &str,
        options: ReadOptions,
    ) -> Result<Opened, LinkError> {
        self.opened += 1;
        let reply = self.ask(
            site,
            Request::Open(vec![Open {
                path: path.to_owned(),
                options,
                id: self.opened,
            }]),
        )?;
        self.ask(
            site,
            Request::Run(Fragment {
                free: vec![self.opened],
                ..Fragment::default()
            }),
        )?;
        let Reply::Opened(mut opened) = reply else {
            unreachable!("the links check each reply")
        };
        Ok(opened.remove(0))
    }

    fn dataset(&mut self, site: SiteId, path: &str, by_name: bool) -> Outcome {
        let address = printable(&format!("{}/{path}", self.session.links().name(site)));
        // Reading text as numbers puts a cell in the site's log, so a likely table is tried as a
        // frame first.
        let is_table = path
            .to_lowercase()
            .split('.')
            .skip(1)
            .any(|part| ["csv", "tsv", "parquet"].contains(&part));
        let reading = |frame| ReadOptions {
            frame,
            allow_mixed: true,
            ..ReadOptions::default()
        };
        let opened = match self.open(site, path, reading(is_table)) {
            Err(cause)
                if cause
                    .failure()
                    .is_some_and(|failure| failure.kind == FailureKind::Dataset) =>
            {
                self.open(site, path, reading(!is_table))
            }
            opened => opened,
        };
        let Opened {
            schema:
                Schema {
                    shape,
                    names,
                    kinds,
                    nonzeros,
                },
            level,
            budget,
            ..
        } = match opened {
            Err(LinkError::Failed { failure, .. }) if !by_name => {
                return Ok(writeln!(self.out, "{address}: {failure}")?);
            }
            opened => opened?,
        };
        let kinds = kinds.filter(|kinds| kinds.iter().any(|&kind| kind != ColumnKind::Numbers));
        let form = match (&kinds, nonzeros) {
            (Some(_), _) => "frame",
            (_, Some(_)) => "sparse matrix",
            _ => "matrix",
        };
        let budget = budget
            .map(|left| format!(", privacy budget left: {left}"))
            .unwrap_or_default();
        writeln!(
            self.out,
            "{address}: {shape} {form}, release level {level}{budget}"
        )?;
        if names.is_none() && kinds.is_none() {
            return Ok(());
        }
        let shown = if by_name {
            shape.cols
        } else {
            shape.cols.min(COLUMNS_IN_A_LIST)
        };
        let column = |col: usize| {
            let name = names
                .as_ref()
                .map_or_else(|| Schema::default_name(col), |names| names[col].clone());
            let kind = kinds
                .as_ref()
                .map_or(ColumnKind::Numbers, |kinds| kinds[col]);
            [format!("  {}", col + 1), name, kind.to_string()]
        };
        write_table(&mut self.out, (0..shown).map(column))?;
        if shown < shape.cols {
            writeln!(
                self.out,
                "  and {} more, which `fedmat datasets {address}` shows",
                shape.cols - shown
            )?;
        }
        Ok(())
    }
}
