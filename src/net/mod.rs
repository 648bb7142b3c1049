//! Identity, the wire format and QUIC. This is the only user of quinn and rustls.

mod blocks;
mod congestion;
mod connection;
mod endpoint;
mod home;
mod identity;
mod links;
mod message;
mod reassembly;
#[cfg(feature = "relay")]
pub(crate) mod relay;
mod site;
mod tls;
mod wire;

#[doc(hidden)]
pub use connection::CloseReason;
pub use connection::ConnectionError;
pub(crate) use connection::{Call, Connection, Hello};
pub(crate) use endpoint::{Endpoint, Incoming, dial, flush_closes};
pub(crate) use home::private_folder;
pub use home::{Home, HomeError};
pub use identity::{Identity, InvalidId, PeerId};
pub(crate) use links::link::{LastCall, printable};
pub use links::{LinkError, LinkStats, SiteStats};
#[doc(hidden)]
pub use links::{LinkOptions, Links, SiteId};
pub(crate) use message::Response;
#[doc(hidden)]
pub use message::{
    Failure, FailureKind, Fragment, Input, Listed, Open, Opened, Reply, Request, Save, Usage,
    ValueId,
};
#[cfg(feature = "relay")]
pub use relay::Relay;
pub use site::{InvalidSite, Site};
pub(crate) use site::{check_address, check_name, check_url};
pub(crate) use tls::{Admit, Dialler};
pub use wire::PROTOCOL_VERSION;
pub(crate) use wire::{Encoded, RequestHead, read_response};
