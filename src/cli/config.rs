//! A worker's settings, from its flags and its TOML file.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Outcome;
use super::device_args::DeviceArgs;
use super::logging::LogFormat;
use crate::net::PeerId;
use crate::policy::{Epsilon, Level, Thresholds};
use crate::worker::{ByteSize, Grant, Limits};

const VERSION: u32 = 1;

/// Each flag is also a key of the file, with `_` for `-`.
#[derive(Clone, Debug, Default, PartialEq, clap::Args, Deserialize)]
#[serde(default)]
pub(super) struct Settings {
    /// The folder of datasets. Nothing outside it opens
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// Admit this analyst to every dataset; `fedmat id` prints an analyst's id
    #[arg(long, value_name = "ID")]
    pub allow: Vec<PeerId>,
    /// What may leave the site for the analysts that --allow names [default: private]
    #[arg(long, value_enum, value_name = "LEVEL")]
    pub release: Option<Level>,
    /// The privacy budget, for all datasets and analysts together [default: 4]
    #[arg(long, value_name = "EPSILON")]
    pub budget: Option<Epsilon>,
    /// The UDP address to listen on [default: 127.0.0.1:4040, or none with --join or --relay]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<SocketAddr>,
    /// Dial an analyst who runs with --listen, and keep retrying
    #[arg(long, value_name = "HOST:PORT")]
    pub join: Vec<String>,
    /// Wait for analysts at this relay, through $HTTPS_PROXY if that is set
    #[arg(long, value_name = "URL")]
    pub relay: Vec<String>,
    /// Let analysts store results in this folder, which lies outside the data folder
    #[arg(long, value_name = "DIR")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    #[serde(flatten)]
    pub device: DeviceArgs,
    /// The memory for datasets and results, such as 16GiB [default: 80% of the machine or its
    /// cgroup]
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<ByteSize>,
    /// The threads for one job [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<std::num::NonZeroUsize>,
    /// The audit log [default: audit.jsonl in $FEDMAT_HOME]
    #[arg(long, value_name = "FILE")]
    pub audit_log: Option<PathBuf>,
    /// Serve /metrics and /health over HTTP at this address, with no authentication
    #[arg(long, value_name = "ADDR")]
    pub metrics: Option<SocketAddr>,
    /// The form of the log on standard error [default: text]
    #[arg(long, value_enum, value_name = "FORMAT")]
    pub log_format: Option<LogFormat>,

    #[arg(skip)]
    pub audit_rotate_at: Option<ByteSize>,
    #[arg(skip)]
    pub audit_keep: Option<usize>,
    #[arg(skip)]
    pub grant: Vec<Grant>,
    #[arg(skip)]
    pub dataset_budgets: BTreeMap<String, Epsilon>,
    #[arg(skip)]
    pub analyst_budgets: BTreeMap<PeerId, Epsilon>,
    #[arg(skip)]
    pub limits: Limits,
    #[arg(skip)]
    pub thresholds: Thresholds,
    #[arg(skip)]
    version: Option<u32>,
    /// serde cannot refuse unknown keys beside a flattened field, so they gather here.
    #[arg(skip)]
    #[serde(flatten)]
    unknown: BTreeMap<String, IgnoredAny>,
}

impl Settings {
    pub fn read_text(path: &Path) -> Outcome<String> {
        Ok(std::fs::read_to_string(path)
            .map_err(|cause| format!("cannot read {}: {cause}", path.display()))?)
    }

    /// The settings in `text`, which is the file at `path`. Its paths start from that file's
    /// folder.
    pub fn parse(text: &str, path: &Path) -> Outcome<Self> {
        let invalid = |problem: String| format!("{}: {problem}", path.display());
        let mut file: Self = toml::from_str(text).map_err(|cause| invalid(cause.to_string()))?;
        if let Some(version) = file.version.filter(|&version| version != VERSION) {
            return Err(invalid(format!(
                "it has version {version}, and this fedmat reads version {VERSION}"
            ))
            .into());
        }
        if let Some(key) = file.unknown.keys().next() {
            return Err(invalid(format!("unknown key `{key}`")).into());
        }
        for relative in [&mut file.data, &mut file.output, &mut file.audit_log]
            .into_iter()
            .flatten()
        {
            *relative = path.with_file_name(&relative);
        }
        Ok(file)
    }

    /// These flags over the settings of `file`. Lists add up.
    pub fn over(self, file: Self) -> Self {
        Self {
            data: self.data.or(file.data),
            allow: [self.allow, file.allow].concat(),
            release: self.release.or(file.release),
            budget: self.budget.or(file.budget),
            listen: self.listen.or(file.listen),
            join: [self.join, file.join].concat(),
            relay: [self.relay, file.relay].concat(),
            output: self.output.or(file.output),
            device: self.device.or(file.device),
            memory: self.memory.or(file.memory),
            threads: self.threads.or(file.threads),
            audit_log: self.audit_log.or(file.audit_log),
            metrics: self.metrics.or(file.metrics),
            log_format: self.log_format.or(file.log_format),
            ..file
        }
    }

    pub fn grants(&self) -> impl Iterator<Item = Grant> {
        let to_all =
            |&analyst| Grant::new(analyst, Grant::ALL).level(self.release.unwrap_or_default());
        self.allow
            .iter()
            .map(to_all)
            .chain(self.grant.iter().cloned())
    }

    /// What a running worker cannot change.
    pub fn without_grants(&self) -> Self {
        Self {
            allow: Vec::new(),
            release: None,
            grant: Vec::new(),
            ..self.clone()
        }
    }
}
