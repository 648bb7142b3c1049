//! `fedmat worker`.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::config::Settings;
use super::signals::{self, Reloads, Stops};
use super::{Outcome, logging};
use crate::net::Home;
use crate::policy::Budgets;
use crate::worker::{AuditLog, Worker, WorkerBuilder};

const DEFAULT_ADDRESS: SocketAddr =
    SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 4040);
const CONFIG_POLL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub(super) struct WorkerArgs {
    /// These settings as TOML, with grants for single datasets and limits. Changed grants apply at
    /// once
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    flags: Settings,
}

impl WorkerArgs {
    pub fn run(self) -> Outcome {
        let text = self
            .config
            .as_deref()
            .map(Settings::read_text)
            .transpose()?
            .unwrap_or_default();
        let settings = self.settings(&text)?;
        if settings.grants().next().is_none() && self.config.is_none() {
            return Err(
                "nobody could connect: pass --allow with an analyst's id, or --config with grants"
                    .into(),
            );
        }
        logging::for_worker(settings.log_format.unwrap_or_default());
        let runtime = signals::runtime()?;
        let mut stops = runtime.block_on(async { Stops::catch() })?;
        let reloads = self
            .config
            .as_ref()
            .map(|_| runtime.block_on(async { Reloads::catch() }))
            .transpose()?;
        let worker = builder(&settings, &Home::from_env()?)?.start()?;
        let shown = |address: Option<SocketAddr>| address.map(tracing::field::display);
        tracing::info!("{}", worker.engine().devices().start());
        for balance in worker.metrics().budgets {
            tracing::info!(account = balance.account, left = %balance.left(), "privacy budget");
        }
        let (id, grants) = (worker.id(), settings.grants().count());
        tracing::info!(%id, grants, listen = shown(worker.address()), metrics = shown(worker.metrics_address()), "serving");
        runtime.block_on(async {
            tokio::select! {
                () = stops.next() => {}
                () = self.follow_config(&worker, &settings, text, reloads) => {}
            }
            tracing::info!("draining; a second signal stops at once");
            tokio::select! {
                () = stops.next() => {}
                () = worker.shutdown_async() => {}
            }
        });
        tracing::info!("stopped");
        Ok(())
    }

    fn settings(&self, text: &str) -> Outcome<Settings> {
        let file = self
            .config
            .as_deref()
            .map(|path| Settings::parse(text, path))
            .transpose()?;
        Ok(self.flags.clone().over(file.unwrap_or_default()))
    }

    /// Applies the file's grants whenever it changes, and on request, which follows their links
    /// afresh. It never ends.
    async fn follow_config(
        &self,
        worker: &Worker,
        running: &Settings,
        text: String,
        reloads: Option<Reloads>,
    ) {
        let Some((path, mut reloads)) = self.config.as_ref().zip(reloads) else {
            return std::future::pending().await;
        };
        let (mut applied, mut last_seen) = (Some(Ok(text.clone())), Ok(text));
        loop {
            if tokio::time::timeout(CONFIG_POLL, reloads.next())
                .await
                .is_ok()
            {
                applied = None;
                continue;
            }
            let seen = Settings::read_text(path).map_err(|cause| cause.to_string());
            // A file that is being written must read the same twice, or half of it would end
            // analysts' work.
            if std::mem::replace(&mut last_seen, seen) != last_seen
                || applied.as_ref() == Some(&last_seen)
            {
                continue;
            }
            applied = Some(last_seen.clone());
            match last_seen
                .clone()
                .map_err(Into::into)
                .and_then(|text| self.settings(&text))
            {
                Ok(settings) => {
                    worker.set_grants(settings.grants().collect());
                    tracing::info!(grants = settings.grants().count(), "grants reloaded");
                    if settings.without_grants() != running.without_grants() {
                        tracing::warn!(
                            "settings other than grants have changed, and need a restart"
                        );
                    }
                }
                Err(cause) => {
                    tracing::error!(%cause, "the configuration is not valid, so the earlier grants stay")
                }
            }
        }
    }
}

fn builder(settings: &Settings, home: &Home) -> Outcome<WorkerBuilder> {
    let data = settings
        .data
        .as_deref()
        .ok_or("there is nothing to serve: pass --data, or set `data` in --config")?;
    let identity = home.identity()?;
    let audit_path = settings
        .audit_log
        .clone()
        .unwrap_or_else(|| home.audit_log());
    for (what, folder) in [
        ("key", Some(home.path())),
        ("audit log", std::path::absolute(&audit_path)?.parent()),
    ] {
        if folder.is_some_and(|folder| is_served(folder, data)) {
            let remedy = "choose another --data, FEDMAT_HOME or --audit-log";
            return Err(format!(
                "analysts could open this worker's {what}, which is in the data folder: {remedy}"
            )
            .into());
        }
    }
    let audit_log = AuditLog::new(audit_path)
        .rotate_at(
            settings
                .audit_rotate_at
                .map_or(AuditLog::DEFAULT_SIZE, |size| size.0),
        )
        .keep(settings.audit_keep.unwrap_or(usize::MAX));
    let mut limits = settings.limits.clone();
    limits.memory = settings.memory.or(limits.memory);
    let builder = Worker::builder()
        .identity(identity)
        .data(data)
        .device(settings.device.options())
        .thresholds(settings.thresholds)
        .budgets(Budgets::from_settings(
            settings.budget,
            &settings.dataset_budgets,
            &settings.analyst_budgets,
        ))
        .limits(limits)
        .audit_log(audit_log);
    let listen = settings
        .listen
        .or((settings.join.is_empty() && settings.relay.is_empty()).then_some(DEFAULT_ADDRESS));
    let builder = listen.into_iter().fold(builder, WorkerBuilder::listen);
    let builder = settings.join.iter().fold(builder, WorkerBuilder::join);
    let builder = settings.relay.iter().fold(builder, WorkerBuilder::relay);
    let builder = settings.output.iter().fold(builder, WorkerBuilder::output);
    let builder = settings
        .metrics
        .into_iter()
        .fold(builder, WorkerBuilder::metrics);
    let builder = settings
        .threads
        .into_iter()
        .fold(builder, WorkerBuilder::threads);
    Ok(settings.grants().fold(builder, WorkerBuilder::grant))
}

/// Whether files in `folder`, which may not exist yet, are among the datasets in `data`. Hidden
/// folders are not.
fn is_served(folder: &Path, data: &Path) -> bool {
    let real = folder.ancestors().find_map(|known| {
        Some(
            known
                .canonicalize()
                .ok()?
                .join(folder.strip_prefix(known).ok()?),
        )
    });
    let inside = real
        .as_deref()
        .and_then(|real| real.strip_prefix(data.canonicalize().ok()?).ok());
    inside.is_some_and(|inside| {
        !inside
            .iter()
            .any(|part| part.as_encoded_bytes().starts_with(b"."))
    })
}
