//! Keys, and the public ids that name their holders.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use data_encoding::BASE32_NOPAD;
use ring::signature::{Ed25519KeyPair, KeyPair};
use ring::{digest, hmac, rand};
use serde::{Deserialize, Serialize};

/// Starts every id. The digit is the format's version.
const ID_PREFIX: &str = "fm1";
const KEY_BYTES: usize = 32;
const CHECKSUM_BYTES: usize = 3;

/// The public half of an [`Identity`]: how analysts and sites name each other.
///
/// As text it is `fm1` and 56 letters and digits, the last of which are a checksum that catches
/// typing mistakes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct PeerId(pub(super) [u8; KEY_BYTES]);

/// Some text is not an id.
#[derive(Clone, Debug, thiserror::Error)]
#[error("this is not an id as `fedmat id` prints it: it is mistyped or cut short")]
pub struct InvalidId;

#[cfg(feature = "relay")]
impl PeerId {
    pub(super) fn has_signed(&self, text: &[u8], signature: &[u8]) -> bool {
        let key = ring::signature::UnparsedPublicKey::new(&ring::signature::ED25519, self.0);
        key.verify(text, signature).is_ok()
    }
}

impl fmt::Display for PeerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let checksum = digest::digest(&digest::SHA256, &self.0);
        let bytes = [&self.0, &checksum.as_ref()[..CHECKSUM_BYTES]].concat();
        f.pad(&format!(
            "{ID_PREFIX}{}",
            BASE32_NOPAD.encode(&bytes).to_lowercase()
        ))
    }
}

impl fmt::Debug for PeerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for PeerId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let digits = text.strip_prefix(ID_PREFIX).ok_or(InvalidId)?;
        let bytes = BASE32_NOPAD
            .decode(digits.to_uppercase().as_bytes())
            .map_err(|_| InvalidId)?;
        let id = Self(*bytes.first_chunk().ok_or(InvalidId)?);
        if id.to_string() == text {
            Ok(id)
        } else {
            Err(InvalidId)
        }
    }
}

impl TryFrom<String> for PeerId {
    type Error = InvalidId;

    fn try_from(text: String) -> Result<Self, InvalidId> {
        text.parse()
    }
}

impl From<PeerId> for String {
    fn from(id: PeerId) -> Self {
        id.to_string()
    }
}

/// An Ed25519 private key. Its holder proves it in every handshake.
#[derive(Clone)]
pub struct Identity {
    pkcs8: Arc<[u8]>,
    id: PeerId,
    /// The folder that it is stored in, where a worker with this key keeps its ledger.
    pub(crate) home: Option<super::Home>,
}

impl Identity {
    /// A new key, which is stored nowhere.
    ///
    /// # Panics
    /// If the operating system has no random numbers.
    pub fn generate() -> Self {
        let pkcs8 = Ed25519KeyPair::generate_pkcs8(&rand::SystemRandom::new())
            .expect("the system has random numbers");
        Self::from_pkcs8(pkcs8.as_ref()).expect("a generated key is valid")
    }

    /// The key in a PKCS #8 document, if that holds an Ed25519 key.
    pub fn from_pkcs8(der: &[u8]) -> Option<Self> {
        let pair = Ed25519KeyPair::from_pkcs8_maybe_unchecked(der).ok()?;
        Some(Self {
            pkcs8: der.into(),
            home: None,
            id: PeerId(pair.public_key().as_ref().try_into().ok()?),
        })
    }

    /// The private key as a PKCS #8 document, for hosts that keep their own secrets.
    pub fn pkcs8(&self) -> &[u8] {
        &self.pkcs8
    }

    /// The id to give to peers.
    pub fn id(&self) -> PeerId {
        self.id
    }

    #[cfg(feature = "relay")]
    pub(super) fn sign(&self, text: &[u8]) -> Vec<u8> {
        let pair = Ed25519KeyPair::from_pkcs8_maybe_unchecked(&self.pkcs8);
        pair.expect("it was read once").sign(text).as_ref().to_vec()
    }

    /// A secret that follows from this key, the purpose and the context, so it outlives a restart.
    pub(crate) fn derive(&self, purpose: &str, context: &[u8]) -> [u8; 32] {
        let mut mac = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, &self.pkcs8));
        for part in [purpose.as_bytes(), &[0], context] {
            mac.update(part);
        }
        mac.sign()
            .as_ref()
            .try_into()
            .expect("SHA-256 has 32 bytes")
    }
}

/// Shows the public half only.
impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Identity({})", self.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_survives_text_and_a_typing_mistake_does_not() {
        let id = PeerId([7; KEY_BYTES]);
        let text = id.to_string();
        assert_eq!(text.parse::<PeerId>().unwrap(), id);
        assert!(text[..text.len() - 1].parse::<PeerId>().is_err());
        for position in 0..text.len() {
            let mut mistyped = text.clone();
            mistyped.replace_range(
                position..=position,
                if &text[position..=position] == "a" {
                    "b"
                } else {
                    "a"
                },
            );
            assert!(mistyped.parse::<PeerId>().is_err(), "{mistyped}");
        }
    }
}
