//! The TLS settings of links, clients, replicas and tunnels.

use std::{fmt, sync::Arc, time::Duration};

use postroad_model::{ComputerId, Error, Result, error};
use rustls::{
    ClientConfig, ConfigBuilder, RootCertStore, ServerConfig,
    client::{Resumption, WantsClientCert},
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime},
    server::{NoServerSessionStorage, WebPkiClientVerifier, danger::ClientCertVerifier},
    time_provider::TimeProvider,
    version::TLS13,
};

use crate::{Member, member::public_key};

pub(crate) const LINK_PROTOCOL: &[u8] = b"postroad-link";
pub(crate) const CLIENT_PROTOCOL: &[u8] = b"postroad-client";
pub(crate) const REPLICA_PROTOCOL: &[u8] = b"postroad-replica";
pub(crate) const ENROLMENT_PROTOCOL: &[u8] = b"postroad-enrolment";
const TUNNEL_PROTOCOL: &[u8] = b"postroad-tunnel";

/// Certificates end by removal, never by date, so they are checked at one fixed moment and a
/// computer with a wrong clock still connects.
#[derive(Debug)]
struct FixedClock;

impl FixedClock {
    fn now() -> UnixTime {
        UnixTime::since_unix_epoch(Duration::from_secs(2_000_000_000))
    }
}

impl TimeProvider for FixedClock {
    fn current_time(&self) -> Option<UnixTime> {
        Some(Self::now())
    }
}

/// A computer's credentials, ready for each kind of connection.
#[derive(Clone)]
pub struct Tls {
    member: Member,
    authority_key: [u8; 32],
    members_only: Arc<dyn ClientCertVerifier>,
    pub(crate) listener: Arc<ServerConfig>,
    pub(crate) dialler: Arc<ClientConfig>,
    pub(crate) replica_dialler: Arc<ClientConfig>,
    tunnel_server: Arc<ServerConfig>,
    tunnel_client: Arc<ClientConfig>,
}

impl Tls {
    /// Checks that the authority signed the certificate and that the PKCS #8 key belongs to it.
    pub fn new(authority_der: &[u8], certificate_der: &[u8], key_der: &[u8]) -> Result<Self> {
        let roots = roots(authority_der)?;
        let verifier = || WebPkiClientVerifier::builder_with_provider(roots.clone(), provider());
        let members_only = verifier().clear_root_hint_subjects().build().map_err(unusable)?;
        let anyone = verifier().clear_root_hint_subjects().allow_unauthenticated();
        let chain = || vec![CertificateDer::from(certificate_der.to_vec())];
        let key = || PrivateKeyDer::Pkcs8(key_der.to_vec().into());

        let server = |verifier: Arc<dyn ClientCertVerifier>, protocols: &[&[u8]]| -> Result<_> {
            let mut config = ServerConfig::builder_with_details(provider(), Arc::new(FixedClock))
                .with_protocol_versions(&[&TLS13])
                .map_err(unusable)?
                .with_client_cert_verifier(verifier)
                .with_single_cert(chain(), key())
                .map_err(unusable)?;
            config.alpn_protocols = protocols.iter().map(|name| name.to_vec()).collect();
            config.session_storage = Arc::new(NoServerSessionStorage {});
            config.send_tls13_tickets = 0;
            config.max_early_data_size = 0;
            Ok(Arc::new(config))
        };
        let client = |protocol: &[u8]| -> Result<_> {
            let config = client_builder(roots.clone())?.with_client_auth_cert(chain(), key());
            Ok(finish_client(config.map_err(unusable)?, protocol))
        };
        let (_, authority) =
            x509_parser::parse_x509_certificate(authority_der).map_err(unusable)?;
        Ok(Self {
            authority_key: public_key(&authority).ok_or_else(|| unusable("it is not Ed25519"))?,
            member: verify(&*members_only, certificate_der)?,
            listener: server(
                anyone.build().map_err(unusable)?,
                &[LINK_PROTOCOL, CLIENT_PROTOCOL, REPLICA_PROTOCOL, ENROLMENT_PROTOCOL],
            )?,
            dialler: client(LINK_PROTOCOL)?,
            replica_dialler: client(REPLICA_PROTOCOL)?,
            tunnel_server: server(members_only.clone(), &[TUNNEL_PROTOCOL])?,
            tunnel_client: client(TUNNEL_PROTOCOL)?,
            members_only,
        })
    }

    /// This computer.
    pub fn member(&self) -> &Member {
        &self.member
    }

    /// The Ed25519 key of the cluster's authority.
    pub fn authority_key(&self) -> &[u8; 32] {
        &self.authority_key
    }

    /// Reads a certificate, if this cluster's authority signed it.
    pub fn verify_certificate(&self, der: &[u8]) -> Result<Member> {
        verify(&*self.members_only, der)
    }

    /// For the opening end of a session that routers relay but cannot read.
    pub fn tunnel_client(&self, expected: ComputerId) -> (Arc<ClientConfig>, ServerName<'static>) {
        let name = Member::dns_name(expected).try_into().expect("a GUID is a valid DNS label");
        (self.tunnel_client.clone(), name)
    }

    /// For the other end, which admits only members. [`Member::from_der`] tells which one came.
    pub fn tunnel_server(&self) -> Arc<ServerConfig> {
        self.tunnel_server.clone()
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls").field("member", &self.member).finish_non_exhaustive()
    }
}

/// For an application, which knows the authority but has no certificate.
pub(crate) fn application(authority_der: &[u8]) -> Result<Arc<ClientConfig>> {
    anonymous(authority_der, CLIENT_PROTOCOL)
}

pub(crate) fn anonymous(authority_der: &[u8], protocol: &[u8]) -> Result<Arc<ClientConfig>> {
    let config = client_builder(roots(authority_der)?)?.with_no_client_auth();
    Ok(finish_client(config, protocol))
}

fn verify(verifier: &dyn ClientCertVerifier, der: &[u8]) -> Result<Member> {
    verifier.verify_client_cert(&der.into(), &[], FixedClock::now()).map_err(|_| {
        error!(InvalidCredentials, "the certificate was not issued by this cluster's authority")
    })?;
    Member::from_der(der)
}

fn client_builder(
    roots: Arc<RootCertStore>,
) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>> {
    let builder = ClientConfig::builder_with_details(provider(), Arc::new(FixedClock));
    Ok(builder.with_protocol_versions(&[&TLS13]).map_err(unusable)?.with_root_certificates(roots))
}

fn finish_client(mut config: ClientConfig, protocol: &[u8]) -> Arc<ClientConfig> {
    config.alpn_protocols = vec![protocol.to_vec()];
    config.resumption = Resumption::disabled();
    config.enable_early_data = false;
    Arc::new(config)
}

fn roots(authority_der: &[u8]) -> Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    roots.add(authority_der.into()).map_err(unusable)?;
    Ok(Arc::new(roots))
}

/// quinn and rcgen use ring too, and one library of cryptography is enough to build and audit.
#[allow(deprecated, reason = "ring has no post-quantum key exchange")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    let mut provider = rustls::crypto::ring::default_provider();
    // The cheapest cipher for each packet, on processors with AES instructions.
    let preferred = rustls::CipherSuite::TLS13_AES_128_GCM_SHA256;
    provider.cipher_suites.sort_by_key(|suite| suite.suite() != preferred);
    Arc::new(provider)
}

pub(crate) fn unusable(cause: impl fmt::Display) -> Error {
    error!(InvalidCredentials, "a certificate or key cannot be used ({cause})")
}
