//! A site as an analyst knows it.

use super::PeerId;

/// A site's name or address is not valid.
#[derive(Clone, Debug, thiserror::Error)]
pub enum InvalidSite {
    /// The name has a character that would be ambiguous in a data address.
    #[error(
        "`{0}` cannot name a site: use letters, digits, `_`, `-` and `.`, and start with a letter or digit"
    )]
    Name(String),
    /// The address is not a host and a port.
    #[error("`{0}` is not an address of the form HOST:PORT")]
    Address(String),
    /// The address of a relay is not a URL.
    #[error("`{0}` is not a relay's address: write https://HOST or http://HOST:PORT")]
    Url(String),
    /// The address is a relay's, and this build has no relays.
    #[error("this build of fedmat lacks the feature `relay`")]
    NoRelays,
}

/// A site's name, where its worker listens, and the id that the worker must prove.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    name: String,
    address: Option<String>,
    id: PeerId,
}

impl Site {
    /// A site at `address`, given as `HOST:PORT` or as the URL of its relay. A site with no address is
    /// one that dials in.
    pub fn new(
        name: impl Into<String>,
        address: Option<String>,
        id: PeerId,
    ) -> Result<Self, InvalidSite> {
        let name = name.into();
        check_name(&name)?;
        match address.as_deref() {
            Some(url) if is_url(url) => check_url(url)?,
            Some(address) => check_address(address)?,
            None => {}
        }
        Ok(Self { name, address, id })
    }

    /// The name that data addresses use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where its worker or its relay listens, unless it dials in.
    pub fn address(&self) -> Option<&str> {
        self.address.as_deref()
    }

    /// The id that its worker must prove.
    pub fn id(&self) -> PeerId {
        self.id
    }
}

pub(crate) fn check_name(name: &str) -> Result<(), InvalidSite> {
    let plain = name.starts_with(char::is_alphanumeric)
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "_-.".contains(c));
    if plain {
        Ok(())
    } else {
        Err(InvalidSite::Name(name.to_owned()))
    }
}

pub(super) fn is_url(address: &str) -> bool {
    address.contains("://")
}

#[cfg(feature = "relay")]
pub(crate) fn check_url(url: &str) -> Result<(), InvalidSite> {
    let is_web = url.starts_with("https://") || url.starts_with("http://");
    let has_host = |uri: http::Uri| uri.host().is_some_and(|host| !host.is_empty());
    match is_web && url.parse().is_ok_and(has_host) {
        true => Ok(()),
        false => Err(InvalidSite::Url(url.to_owned())),
    }
}

#[cfg(not(feature = "relay"))]
pub(crate) fn check_url(_: &str) -> Result<(), InvalidSite> {
    Err(InvalidSite::NoRelays)
}

pub(crate) fn check_address(address: &str) -> Result<(), InvalidSite> {
    match address.rsplit_once(':') {
        Some((host, port))
            if !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok() =>
        {
            Ok(())
        }
        _ => Err(InvalidSite::Address(address.to_owned())),
    }
}
