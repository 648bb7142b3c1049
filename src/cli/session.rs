//! The arguments of every command that acts as an analyst.

use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{PathBufValueParser, TypedValueParser};

use super::device_args::DeviceArgs;
use super::table::{headed, write_table};
use super::{Outcome, logging, signals, versioned_json};
use crate::coordinator::Session;
use crate::engine::DeviceOptions;
use crate::net::{Home, SiteStats, private_folder};
use crate::policy::{Budgets, Epsilon, Level};

/// The version of the file that `--stats-json` writes.
const STATS_VERSION: u32 = 1;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Sites")]
pub(super) struct SessionArgs {
    /// Start a worker for DIR inside this process, as the site NAME
    #[arg(long = "site", value_name = "NAME=DIR", value_parser = name_and_folder)]
    embedded: Vec<(String, PathBuf)>,
    /// What may leave the embedded sites
    #[arg(long, value_enum, default_value = "summaries", value_name = "LEVEL")]
    release: Level,
    /// The privacy budget of each embedded site, for this run [default: 4]
    #[arg(long, value_name = "EPSILON")]
    budget: Option<Epsilon>,
    /// Let the embedded sites store results, each under DIR/NAME
    #[arg(long, value_name = "DIR")]
    site_output: Option<PathBuf>,
    /// Take connections from the sites that dial in, at this UDP address
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// How long to wait for sites to dial in
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration)]
    wait_for: Duration,
    /// Wait this long for a lost site, then rebuild its values and go on
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    retry_for: Option<Duration>,
    #[command(flatten)]
    pub device: DeviceArgs,
    /// Show round trips, bytes and each site's kernels at the end
    #[arg(long)]
    stats: bool,
    /// Write the same figures to FILE as JSON
    #[arg(long, value_name = "FILE", value_parser = report_file())]
    stats_json: Option<PathBuf>,
    /// Show the dearest lines at the end
    #[arg(long)]
    profile: bool,
    /// Write a trace of the run to FILE, for Perfetto
    #[arg(long, value_name = "FILE", value_parser = report_file())]
    trace: Option<PathBuf>,
}

impl SessionArgs {
    /// Starts the session, the logger, and the handler that makes Ctrl-C cancel the session.
    pub fn start(&self) -> Outcome<Session> {
        self.start_on(self.device.options())
    }

    /// The same, with another device than the arguments name.
    pub fn start_on(&self, device: DeviceOptions) -> Outcome<Session> {
        // A run on embedded sites needs no set-up, so it also works where the home folder cannot be
        // written.
        let logs = Home::from_env()
            .ok()
            .map(|home| home.path().join("embedded"));
        let logs =
            logs.filter(|folder| !self.embedded.is_empty() && private_folder(folder).is_ok());
        logging::for_analyst(logs.as_ref().map(|folder| folder.join("workers.log")));
        let mut builder = Session::builder()
            .release(self.release)
            .device(device)
            .wait_for(self.wait_for)
            .retry_for(self.retry_for.unwrap_or_default())
            .cancel(signals::cancel_on_stop()?);
        let mut names = HashSet::new();
        for (name, folder) in &self.embedded {
            if !names.insert(name) {
                return Err(format!("--site names `{name}` twice").into());
            }
            builder = builder.folder(name, folder);
            if let Some(Epsilon(budget)) = self.budget {
                builder = builder.embed(name, |worker| worker.budgets(Budgets::new(budget)));
            }
            if let Some(output) = &self.site_output {
                builder = builder.embed(name, |worker| worker.output(output.join(name)));
            }
        }
        if let Some(folder) = logs {
            builder = builder.audit_logs(folder);
        }
        if let Some(address) = self.listen {
            builder = builder.listen(address);
        }
        let session = builder.build()?;
        if self.profile || self.trace.is_some() {
            session.start_profile();
        }
        Ok(session)
    }

    /// The names of the sites that `--site` starts.
    pub fn embedded_names(&self) -> Vec<&str> {
        self.embedded
            .iter()
            .map(|(name, _)| name.as_str())
            .collect()
    }

    /// Gives the statistics that were asked for.
    pub fn report(&self, session: &Session) -> Outcome {
        let (stats, profile) = (session.stats(), session.stop_profile());
        if self.profile {
            eprintln!("{profile}");
        }
        if self.stats {
            let (sent, received) = (stats.bytes_sent, stats.bytes_received);
            eprintln!(
                "{} round trips, {sent} bytes sent, {received} bytes received",
                stats.round_trips
            );
            let devices = session.engine().devices();
            let kernels = devices.kernel_counts();
            let local = SiteStats {
                name: "(local)".to_owned(),
                device: devices.name(),
                cpu_kernels: kernels.cpu,
                gpu_kernels: kernels.gpu,
                ..SiteStats::default()
            };
            let rows = stats.sites.iter().chain([&local]).map(|site| {
                let [cpu, gpu, sent, received] = [
                    site.cpu_kernels,
                    site.gpu_kernels,
                    site.bytes_sent,
                    site.bytes_received,
                ]
                .map(|n| n.to_string());
                [
                    site.name.clone(),
                    site.device.clone(),
                    cpu,
                    gpu,
                    sent,
                    received,
                ]
            });
            let headings = [
                "site",
                "device",
                "CPU kernels",
                "GPU kernels",
                "bytes to",
                "bytes from",
            ];
            write_table(&mut io::stderr(), headed(headings, rows))?;
        }
        if let Some(path) = &self.stats_json {
            write(path, versioned_json(STATS_VERSION, &stats)?)?;
        }
        if let Some(path) = &self.trace {
            write(path, profile.to_trace())?;
        }
        Ok(())
    }
}

fn write(path: &Path, json: String) -> Result<(), String> {
    std::fs::write(path, json + "\n")
        .map_err(|cause| format!("cannot write {}: {cause}", path.display()))
}

/// A flag that takes a file can swallow the script's name by mistake, and would then replace the script.
pub(super) fn report_file() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| match path.extension() {
        Some(ending) if ending.eq_ignore_ascii_case("dml") => {
            Err("a report would replace this script: name the script before the flag")
        }
        _ => Ok(path),
    })
}

fn name_and_folder(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (name, folder) = text
        .split_once('=')
        .filter(|(_, folder)| !folder.is_empty())
        .ok_or("write it as NAME=DIR")?;
    Ok((name.to_owned(), folder.into()))
}

/// `90s`, `5m` or `1h 30m`, or a number of seconds.
pub(super) fn duration(text: &str) -> Result<Duration, humantime::DurationError> {
    text.parse()
        .map(Duration::from_secs)
        .or_else(|_| humantime::parse_duration(text))
}
