//! `fedmat relay`.

use std::net::SocketAddr;
use std::path::PathBuf;

use tokio::net::TcpListener;

use super::Outcome;
use super::logging::{self, LogFormat};
use super::signals::Stops;
use crate::net::{PeerId, Relay};

#[derive(clap::Args)]
pub(super) struct RelayArgs {
    /// The TCP address to listen on
    #[arg(long, value_name = "ADDR")]
    listen: SocketAddr,
    /// Admit this analyst or worker. Both ends of a connection need it
    #[arg(long, value_name = "ID", required = true)]
    allow: Vec<PeerId>,
    /// Serve HTTPS with this PEM certificate chain. Without one it serves plain HTTP
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// The form of the log on standard error [default: text]
    #[arg(long, value_enum, value_name = "FORMAT")]
    log_format: Option<LogFormat>,
}

impl RelayArgs {
    pub fn run(self) -> Outcome {
        logging::for_worker(self.log_format.unwrap_or_default());
        let mut relay = Relay::new(self.allow);
        if let Some((chain, key)) = self.cert.zip(self.key) {
            relay = relay.with_certificate(&chain, &key)?;
        }
        tokio::runtime::Runtime::new()?.block_on(async {
            let mut stops = Stops::catch()?;
            let listener = TcpListener::bind(self.listen).await;
            let listener =
                listener.map_err(|cause| format!("cannot listen on {}: {cause}", self.listen))?;
            tracing::info!(listen = %listener.local_addr()?, "serving");
            tokio::select! {
                never = relay.serve(listener) => match never {},
                () = stops.next() => Ok(()),
            }
        })
    }
}
