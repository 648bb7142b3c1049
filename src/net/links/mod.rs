//! The analyst's side: one blocking call that asks many sites at once.

mod dial_in;
mod driver;
mod error;
mod journal;
pub(super) mod link;
#[cfg(test)]
mod tests;

use std::net::UdpSocket;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};

use self::dial_in::DialInListener;
use self::driver::Driver;
pub use self::error::LinkError;
use self::link::{Answer, Context, LastCall, Link};
use super::{Identity, Reply, Request, Site, flush_closes};
use crate::engine::Cancel;
use crate::matrix::Pool;

const CANCEL_POLL: Duration = Duration::from_millis(50);
/// After one site fails, the sites before it get this long to fail too, so that the same one is
/// named each time.
const ERROR_GRACE: Duration = Duration::from_millis(500);

/// A site's position among those that a [`Links`] knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteId(u32);

impl SiteId {
    /// The position, from 0.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// How [`Links`] deals with its sites.
#[derive(Debug)]
#[non_exhaustive]
pub struct LinkOptions {
    /// Where fetched blocks get their memory.
    pub pool: Pool,
    /// How long to wait for a lost site. Above zero, the requests that live values came from are
    /// remembered.
    pub retry_for: Duration,
    /// The socket that sites without an address dial.
    pub listener: Option<UdpSocket>,
    /// How long to wait for sites to dial in: 10 minutes by default.
    pub wait_for: Duration,
}

impl Default for LinkOptions {
    fn default() -> Self {
        Self {
            pool: Pool::default(),
            retry_for: Duration::ZERO,
            listener: None,
            wait_for: Duration::from_secs(600),
        }
    }
}

/// What has passed between an analyst and the sites.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkStats {
    /// The times that the analyst waited on the sites, after connecting.
    pub round_trips: u64,
    /// The bytes of all requests.
    pub bytes_sent: u64,
    /// The bytes of all replies.
    pub bytes_received: u64,
    /// The sites that have answered.
    pub sites: Vec<SiteStats>,
}

/// What one site has done for an analyst.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SiteStats {
    /// The site's name.
    pub name: String,
    /// The device that it computes on.
    pub device: String,
    /// Kernels that ran on its CPU.
    pub cpu_kernels: u64,
    /// Kernels that ran on its GPU.
    pub gpu_kernels: u64,
    /// The bytes of the requests to it.
    pub bytes_sent: u64,
    /// The bytes of its replies.
    pub bytes_received: u64,
}

/// An analyst's connections. Each is made when it is first needed, and so is the thread that serves
/// them.
pub struct Links {
    sites: Vec<Site>,
    wait_for: Duration,
    state: Mutex<State>,
}

struct State {
    links: Vec<Arc<AsyncMutex<Link>>>,
    context: Arc<Context>,
    driver: Option<Driver>,
    round_trips: u64,
}

impl Links {
    /// Links to `sites`, as the holder of `identity`. Of two sites with one name, the first counts.
    pub fn new(
        identity: Identity,
        sites: Vec<Site>,
        options: LinkOptions,
    ) -> Result<Self, LinkError> {
        let LinkOptions {
            pool,
            retry_for,
            listener,
            wait_for,
        } = options;
        let (mut driver, mut dial_in) = (None, None);
        if let Some(socket) = listener {
            let expected = sites
                .iter()
                .filter(|site| site.address().is_none())
                .map(Site::id)
                .collect();
            let opening = async { DialInListener::open(socket, identity.clone(), expected) };
            dial_in = Some(driver.insert(Driver::start()?).block_on(opening)?);
        }
        let links = sites
            .iter()
            .map(|site| Arc::new(AsyncMutex::new(Link::new(site.clone()))))
            .collect();
        let context = Arc::new(Context {
            identity,
            pool,
            retry_for,
            listener: dial_in,
        });
        Ok(Self {
            sites,
            wait_for,
            state: Mutex::new(State {
                links,
                context,
                driver,
                round_trips: 0,
            }),
        })
    }

    /// Every site that an address can name.
    pub fn sites(&self) -> impl Iterator<Item = (SiteId, &Site)> {
        (0..).map(SiteId).zip(&self.sites)
    }

    /// The site with this name, or at this `HOST:PORT`.
    pub fn find(&self, name: &str) -> Result<SiteId, LinkError> {
        let plain = |address: &str| address.to_lowercase().replace("localhost:", "127.0.0.1:");
        let matches = |site: &Site| {
            site.name() == name || site.address().is_some_and(|at| plain(at) == plain(name))
        };
        self.sites()
            .find_map(|(id, site)| matches(site).then_some(id))
            .ok_or_else(|| LinkError::UnknownSite {
                name: name.to_owned(),
                known: self
                    .sites
                    .iter()
                    .map(|site| site.name().to_owned())
                    .collect(),
            })
    }

    /// The site and the path in a data address: `NAME/path` or `HOST:PORT/path`.
    pub fn resolve(&self, address: &str) -> Result<(SiteId, String), LinkError> {
        match address.split_once('/') {
            Some((site, path)) if !site.is_empty() && !path.is_empty() => {
                Ok((self.find(site)?, path.to_owned()))
            }
            _ => Err(LinkError::Address(address.to_owned())),
        }
    }

    /// A site's name.
    pub fn name(&self, site: SiteId) -> &str {
        self.sites[site.index()].name()
    }

    /// Sends each site its request, all at once, and returns the checked replies in the same order.
    ///
    /// If any site fails, the others are told to stop, and no site keeps what these requests
    /// defined. Frees take effect either way.
    ///
    /// # Panics
    /// If a site is given two requests.
    pub fn exchange(
        &self,
        requests: Vec<(SiteId, Request)>,
        cancel: &Cancel,
    ) -> Result<Vec<Reply>, LinkError> {
        self.round_trip(requests, cancel, true)?
            .into_iter()
            .collect()
    }

    /// As [`exchange`](Self::exchange), but each site succeeds or fails by itself.
    pub fn exchange_each(
        &self,
        requests: Vec<(SiteId, Request)>,
        cancel: &Cancel,
    ) -> Result<Vec<Result<Reply, LinkError>>, LinkError> {
        self.round_trip(requests, cancel, false)
    }

    fn round_trip(
        &self,
        requests: Vec<(SiteId, Request)>,
        cancel: &Cancel,
        all_or_none: bool,
    ) -> Result<Vec<Result<Reply, LinkError>>, LinkError> {
        if requests.is_empty() {
            return Ok(Vec::new());
        }
        let State {
            links,
            context,
            driver,
            round_trips,
        } = &mut *self.state.lock();
        let driver = match driver {
            Some(driver) => driver,
            None => driver.insert(Driver::start()?),
        };
        let (mut calls, mut awaited) = (Vec::new(), Vec::new());
        for (id, mut request) in requests {
            let mut link = links[id.index()]
                .clone()
                .try_lock_owned()
                .expect("a site gets one request a round trip");
            link.prepare(&mut request);
            let site = &self.sites[id.index()];
            if !link.is_connected() && site.address().is_none() {
                awaited.push(site);
            }
            calls.push((link, request));
        }
        *round_trips += 1;
        tracing::debug!(
            number = *round_trips,
            sites = calls.len(),
            "a round trip starts"
        );
        driver.block_on(async {
            let mut tasks = JoinSet::new();
            let round_trip = async {
                if let Some(listener) = context.listener.as_ref().filter(|_| !awaited.is_empty()) {
                    listener.gather(&awaited, self.wait_for).await?;
                }
                ask_all(&mut tasks, calls, context, all_or_none).await
            };
            let outcome = tokio::select! {
                biased;
                () = cancelled(cancel) => Err(LinkError::Cancelled),
                outcome = round_trip => outcome,
            };
            tasks.shutdown().await;
            outcome
        })
    }

    /// The latest request that `site` has answered.
    pub(crate) fn take_last_call(&self, site: SiteId) -> LastCall {
        let link = self.state.lock().links[site.index()].clone();
        let call = link
            .try_lock()
            .map(|mut link| std::mem::take(&mut link.last_call));
        call.unwrap_or_default()
    }

    /// The totals so far.
    pub fn stats(&self) -> LinkStats {
        let state = self.state.lock();
        let all = state
            .links
            .iter()
            .filter_map(|link| Some(link.try_lock().ok()?.stats.clone()));
        let sites: Vec<SiteStats> = all.filter(|site| site.bytes_received > 0).collect();
        LinkStats {
            round_trips: state.round_trips,
            bytes_sent: sites.iter().map(|site| site.bytes_sent).sum(),
            bytes_received: sites.iter().map(|site| site.bytes_received).sum(),
            sites,
        }
    }
}

/// Tells the sites, so that they free this analyst's values now.
impl Drop for Links {
    fn drop(&mut self) {
        let State {
            links,
            context,
            driver: Some(driver),
            ..
        } = self.state.get_mut()
        else {
            return;
        };
        links
            .iter()
            .filter_map(|link| link.try_lock().ok())
            .for_each(|mut link| link.close());
        context
            .listener
            .as_ref()
            .inspect(|listener| listener.close());
        driver.block_on(flush_closes());
    }
}

type Finished = (usize, OwnedMutexGuard<Link>, Result<Answer, LinkError>);

async fn ask_all(
    tasks: &mut JoinSet<Finished>,
    calls: Vec<(OwnedMutexGuard<Link>, Request)>,
    context: &Arc<Context>,
    all_or_none: bool,
) -> Result<Vec<Result<Reply, LinkError>>, LinkError> {
    let mut finished: Vec<_> = calls.iter().map(|_| None).collect();
    for (position, (mut link, request)) in calls.into_iter().enumerate() {
        let context = context.clone();
        tasks.spawn(async move {
            let answer = link.send(request, &context).await;
            (position, link, answer)
        });
    }
    let mut deadline = None;
    while let Some(joined) = match deadline {
        None => tasks.join_next().await,
        Some(deadline) => timeout_at(deadline, tasks.join_next()).await.ok().flatten(),
    } {
        let (position, link, answer) =
            joined.unwrap_or_else(|task| std::panic::resume_unwind(task.into_panic()));
        if all_or_none && answer.is_err() {
            deadline.get_or_insert(Instant::now() + ERROR_GRACE);
        }
        finished[position] = Some((link, answer));
        if deadline.is_some()
            && finished
                .iter()
                .map_while(Option::as_ref)
                .any(|(_, answer)| answer.is_err())
        {
            break;
        }
    }
    let answers = finished.into_iter().flatten();
    match deadline {
        Some(_) => Err(answers
            .filter_map(|(_, answer)| answer.err())
            .next()
            .expect("an error set the deadline")),
        None => Ok(answers
            .map(|(mut link, answer)| answer.map(|answer| link.commit(answer, context)))
            .collect()),
    }
}

async fn cancelled(cancel: &Cancel) {
    while !cancel.is_cancelled() {
        sleep(CANCEL_POLL).await;
    }
}
