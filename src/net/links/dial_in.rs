//! Where the sites that dial in wait until the analyst needs them.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::LinkError;
use crate::net::{
    CloseReason, Connection, ConnectionError, Dialler, Endpoint, Hello, Identity, PeerId, Site,
};

/// A worker that is running dials several times within this.
const SUSPICIOUS_SILENCE: Duration = Duration::from_secs(6);

/// Each site's latest attempt that is not yet taken.
type Arrivals = HashMap<PeerId, Result<Connection, ConnectionError>>;

#[derive(Clone)]
pub(super) struct DialInListener {
    address: SocketAddr,
    endpoint: Endpoint,
    arrivals: watch::Sender<Arrivals>,
}

impl DialInListener {
    pub fn open(
        socket: UdpSocket,
        identity: Identity,
        expected: HashSet<PeerId>,
    ) -> io::Result<Self> {
        let address = socket.local_addr()?;
        let listener = Self {
            address,
            endpoint: Endpoint::new(socket, identity)?,
            arrivals: watch::Sender::default(),
        };
        let admit = move |id| {
            let known = expected.contains(&id);
            if !known {
                tracing::warn!("turned away {id}, which is not the id of a site that dials in");
            }
            known
        };
        listener.endpoint.listen(Dialler::Worker, Arc::new(admit));
        tokio::spawn(listener.clone().receive());
        Ok(listener)
    }

    async fn receive(self) {
        while let Some(incoming) = self.endpoint.accept().await {
            let arrivals = self.arrivals.clone();
            tokio::spawn(async move {
                let Ok(connection) = incoming.answer().await else {
                    return;
                };
                let (id, greeted) = (connection.peer(), connection.greet(Hello::ours()).await);
                if !greeted.as_ref().is_err_and(ConnectionError::may_pass) {
                    arrivals.send_modify(|arrivals| {
                        drop(arrivals.insert(id, greeted.map(|()| connection)))
                    });
                }
            });
        }
    }

    /// Waits until all of `sites` are here, and says which are missing whenever that changes.
    pub async fn gather(&self, sites: &[&Site], patience: Duration) -> Result<(), LinkError> {
        let deadline = Instant::now() + patience.min(Duration::from_secs(u32::MAX.into()));
        let (mut arrivals, mut announced) = (self.arrivals.subscribe(), Vec::new());
        let mut hint_at = Some(Instant::now() + SUSPICIOUS_SILENCE).filter(|&at| at < deadline);
        loop {
            let missing: Vec<String> = {
                let here = arrivals.borrow_and_update();
                sites
                    .iter()
                    .filter(|site| !is_here(&here, site.id()))
                    .map(|site| site.name().to_owned())
                    .collect()
            };
            if missing.is_empty() {
                return Ok(());
            }
            if missing != announced {
                tracing::info!("waiting for these sites to dial in: {}", missing.join(", "));
            }
            if timeout_at(hint_at.unwrap_or(deadline), arrivals.changed())
                .await
                .is_err()
            {
                if hint_at.take().is_none() {
                    return Err(LinkError::Absent {
                        sites: missing,
                        waited: patience,
                    });
                }
                let (sites, address) = (missing.join(", "), self.address);
                tracing::warn!(
                    "nothing from {sites} yet: its worker is not running, or you need `fedmat relay` because a firewall blocks UDP to {address}"
                );
            }
            announced = missing;
        }
    }

    /// The site's connection, if it is here.
    pub fn take(&self, id: PeerId) -> Result<Connection, ConnectionError> {
        let mut taken = None;
        self.arrivals
            .send_modify(|arrivals| taken = arrivals.remove(&id));
        taken.unwrap_or(Err(ConnectionError::Lost))
    }

    pub fn close(&self) {
        self.endpoint.close(CloseReason::Done);
    }
}

fn is_here(arrivals: &Arrivals, id: PeerId) -> bool {
    arrivals
        .get(&id)
        .is_some_and(|arrival| !arrival.as_ref().is_ok_and(Connection::is_closed))
}
