//! TLS 1.3 with raw Ed25519 keys (RFC 7250): both ends prove a key, and each decides whether it
//! knows the other's.

use std::fmt;
use std::sync::Arc;

use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::ring::{cipher_suite, sign::any_eddsa_type};
use rustls::crypto::{CryptoProvider, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{AlwaysResolvesServerRawPublicKeys, NoServerSessionStorage};
use rustls::sign::CertifiedKey;
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme, version,
};

use super::{Identity, PeerId};

/// The DER that precedes the 32 bytes of an Ed25519 key in a SubjectPublicKeyInfo (RFC 8410).
const SPKI_PREFIX: [u8; 12] = [
    0x30, 0x2a, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x03, 0x21, 0x00,
];

/// Decides whether to go on with a peer that has proved its key.
pub(crate) type Admit = Arc<dyn Fn(PeerId) -> bool + Send + Sync>;

/// Which end dials. The handshake names it, so that two workers or two analysts never connect.
#[derive(Clone, Copy)]
pub(crate) enum Dialler {
    Analyst,
    Worker,
}

impl Dialler {
    fn protocols(self) -> Vec<Vec<u8>> {
        vec![match self {
            Self::Analyst => b"fedmat".to_vec(),
            Self::Worker => b"fedmat-join".to_vec(),
        }]
    }
}

pub(super) fn client(identity: &Identity, dialler: Dialler, admit: Admit) -> Arc<QuicClientConfig> {
    let mut config = rustls::ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&version::TLS13])
        .expect("ring has TLS 1.3")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(KeyCheck(admit)))
        .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(raw_key(
            identity,
        ))));
    config.alpn_protocols = dialler.protocols();
    config.enable_sni = false;
    // A resumed session would skip the key check.
    config.resumption = Resumption::disabled();
    Arc::new(
        config
            .try_into()
            .expect("the provider has QUIC's initial cipher"),
    )
}

pub(super) fn server(identity: &Identity, dialler: Dialler, admit: Admit) -> Arc<QuicServerConfig> {
    let mut config = rustls::ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&version::TLS13])
        .expect("ring has TLS 1.3")
        .with_client_cert_verifier(Arc::new(KeyCheck(admit)))
        .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(raw_key(
            identity,
        ))));
    config.alpn_protocols = dialler.protocols();
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Arc::new(
        config
            .try_into()
            .expect("the provider has QUIC's initial cipher"),
    )
}

/// The id that the other end of a finished handshake proved.
pub(super) fn proved_id(connection: &quinn::Connection) -> Option<PeerId> {
    let keys = connection
        .peer_identity()?
        .downcast::<Vec<CertificateDer<'static>>>()
        .ok()?;
    peer_id(keys.first()?).ok()
}

/// All of ring's ciphers, as a relay's HTTPS needs.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, which docs/security.md states"
)]
pub(super) fn web_provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

#[allow(deprecated, reason = "the suites are ring's, as above")]
fn provider() -> Arc<CryptoProvider> {
    // AES-128 comes first because it is the fastest where the processor has AES instructions.
    let cipher_suites = vec![
        cipher_suite::TLS13_AES_128_GCM_SHA256,
        cipher_suite::TLS13_CHACHA20_POLY1305_SHA256,
    ];
    Arc::new(CryptoProvider {
        cipher_suites,
        ..Arc::unwrap_or_clone(web_provider())
    })
}

fn raw_key(identity: &Identity) -> Arc<CertifiedKey> {
    let signer =
        any_eddsa_type(&identity.pkcs8().into()).expect("an identity holds an Ed25519 key");
    Arc::new(CertifiedKey::new(
        vec![[&SPKI_PREFIX[..], &identity.id().0].concat().into()],
        signer,
    ))
}

fn peer_id(spki: &[u8]) -> Result<PeerId, Error> {
    let key = spki
        .strip_prefix(&SPKI_PREFIX)
        .and_then(|key| key.try_into().ok());
    key.map(PeerId).ok_or(CertificateError::BadEncoding.into())
}

struct KeyCheck(Admit);

impl KeyCheck {
    /// Admission waits for the signature, so that a refusal in the log names a key that the peer
    /// does hold.
    fn prove_and_admit(
        &self,
        message: &[u8],
        spki: &[u8],
        signed: &DigitallySignedStruct,
    ) -> Verdict {
        let algorithms = provider().signature_verification_algorithms;
        let proof = verify_tls13_signature_with_raw_key(
            message,
            &SubjectPublicKeyInfoDer::from(spki),
            signed,
            &algorithms,
        )?;
        if self.0(peer_id(spki)?) {
            Ok(proof)
        } else {
            Err(CertificateError::ApplicationVerificationFailure.into())
        }
    }
}

impl fmt::Debug for KeyCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("KeyCheck")
    }
}

type Verdict = Result<HandshakeSignatureValid, Error>;

/// The methods that rustls's two verifier traits have in common.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Verdict {
            Err(rustls::PeerIncompatible::Tls13RequiredForQuic.into())
        }

        fn verify_tls13_signature(
            &self,
            text: &[u8],
            key: &CertificateDer<'_>,
            by: &DigitallySignedStruct,
        ) -> Verdict {
            self.prove_and_admit(text, key, by)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for KeyCheck {
    signature_checks!();

    fn verify_server_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        peer_id(key).map(|_| ServerCertVerified::assertion())
    }
}

impl ClientCertVerifier for KeyCheck {
    signature_checks!();

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        peer_id(key).map(|_| ClientCertVerified::assertion())
    }
}
