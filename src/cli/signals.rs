//! Ctrl-C and SIGTERM.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{io, process, thread};

use crate::engine::Cancel;

/// The exit code that shells give to a command ended by Ctrl-C.
pub(super) const INTERRUPTED: u8 = 130;
/// An interrupted run has this long to tell its sites, and then ends regardless.
const WIND_DOWN: Duration = Duration::from_secs(3);

static WAS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// The requests to stop. From when this is made, they no longer end the process by themselves.
pub(super) struct Stops {
    #[cfg(unix)]
    signals: [tokio::signal::unix::Signal; 2],
}

impl Stops {
    /// Must be called inside a tokio runtime.
    pub fn catch() -> io::Result<Self> {
        #[cfg(unix)]
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self {
            #[cfg(unix)]
            signals: [
                signal(SignalKind::interrupt())?,
                signal(SignalKind::terminate())?,
            ],
        })
    }

    pub async fn next(&mut self) {
        #[cfg(unix)]
        {
            let [interrupt, terminate] = &mut self.signals;
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        }
        #[cfg(not(unix))]
        tokio::signal::ctrl_c().await.ok();
    }
}

/// The requests to read the configuration again: SIGHUP, which then no longer ends the process.
pub(super) struct Reloads {
    #[cfg(unix)]
    hangups: tokio::signal::unix::Signal,
}

impl Reloads {
    /// Must be called inside a tokio runtime.
    pub fn catch() -> io::Result<Self> {
        Ok(Self {
            #[cfg(unix)]
            hangups: tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?,
        })
    }

    pub async fn next(&mut self) {
        #[cfg(unix)]
        self.hangups.recv().await;
        #[cfg(not(unix))]
        std::future::pending::<()>().await;
    }
}

pub(super) fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}

/// A flag that the first request to stop raises. A second one ends the process.
pub(super) fn cancel_on_stop() -> io::Result<Cancel> {
    let (runtime, cancel) = (runtime()?, Cancel::default());
    let (mut stops, flag) = (runtime.block_on(async { Stops::catch() })?, cancel.clone());
    thread::Builder::new()
        .name("fedmat-signals".to_owned())
        .spawn(move || {
            runtime.block_on(async {
                stops.next().await;
                WAS_INTERRUPTED.store(true, Ordering::Relaxed);
                flag.cancel();
                tokio::time::timeout(WIND_DOWN, stops.next()).await.ok();
            });
            process::exit(INTERRUPTED.into())
        })?;
    Ok(cancel)
}

pub(super) fn was_interrupted() -> bool {
    WAS_INTERRUPTED.load(Ordering::Relaxed)
}
