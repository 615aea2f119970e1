use std::{
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    sync::Arc,
};

use postroad_model::{Error, Result, error, refuse, text};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio_rustls::TlsAcceptor;

use crate::guard::bare_host;

/// How a computer serves HTTP.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// A certificate chain in PEM, the server's own first.
    pub certificate: Option<PathBuf>,
    /// Its private key, in PEM.
    pub key: Option<PathBuf>,
    /// Serves without TLS even beyond loopback.
    pub allow_plain: bool,
    /// Serves the metrics without a token even beyond loopback.
    pub open_metrics: bool,
    /// Names by which the server is reached, beside addresses, `localhost` and its computer's.
    pub hosts: Vec<String>,
    /// Where other computers dial this one. These names are accepted too.
    pub advertised: Vec<String>,
}

/// Settings that have been checked and are ready to serve.
pub struct Server {
    pub(crate) tls: Option<TlsAcceptor>,
    pub(crate) settings: Settings,
}

impl Server {
    /// Reads the certificate, and checks that it is safe to serve at `address`.
    pub fn new(address: SocketAddr, settings: Settings) -> Result<Self> {
        let tls = match (&settings.certificate, &settings.key) {
            (Some(certificate), Some(key)) => Some(acceptor(certificate, key)?),
            (None, None) if address.ip().is_loopback() || settings.allow_plain => None,
            (None, None) => refuse!(
                InvalidConfiguration,
                "HTTP at {address} would carry tokens and messages unencrypted beyond this machine; give --http-certificate and --http-key, or choose that with --http-allow-plain"
            ),
            _ => refuse!(
                InvalidConfiguration,
                "TLS needs a certificate and its key; give both --http-certificate and --http-key"
            ),
        };
        Ok(Self { tls, settings })
    }

    /// Where a browser most likely finds the server that listens at `address`.
    pub(crate) fn url(&self, mut address: SocketAddr) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        match self.settings.hosts.iter().find(|host| *host != "*") {
            Some(host) if host.contains(':') => format!("{scheme}://{host}/"),
            Some(host) => format!("{scheme}://{host}:{}/", address.port()),
            None => format!("{scheme}://{address}/"),
        }
    }
}

/// Checks an entry of [`Settings::hosts`].
pub fn host_name(text: &str) -> Result<String> {
    let host = text.trim();
    if host != "*" && (bare_host(host).is_none() || host.contains('*')) {
        refuse!(
            InvalidArgument,
            "{text:?} is not a host name; write it like queues.example, or * for any"
        );
    }
    Ok(host.to_owned())
}

pub(crate) fn acceptor(certificate: &Path, key: &Path) -> Result<TlsAcceptor> {
    let chain: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(read(certificate)?.as_bytes()).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain = chain.ok_or_else(|| lacks(certificate, "certificate"))?;
    let secret = PrivateKeyDer::from_pem_slice(read(key)?.as_bytes())
        .map_err(|_| lacks(key, "private key without a password"))?;
    #[allow(deprecated, reason = "ring has no post-quantum key exchange")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|config| config.with_no_client_auth().with_single_cert(chain, secret))
        .map_err(|cause| {
            error!(
                InvalidConfiguration,
                "{} cannot be used with the key {} ({cause}); give the key that the first certificate was made for",
                certificate.display(),
                key.display()
            )
        })?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

fn read(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).map_err(|cause| {
        error!(InvalidConfiguration, "cannot read {}: {cause}; check the path", path.display())
    })?;
    text::decode(&bytes).map_err(|_| lacks(path, "text"))
}

fn lacks(path: &Path, what: &str) -> Error {
    error!(
        InvalidConfiguration,
        "{} holds no {what}; give a file in PEM form, with a line that begins -----BEGIN",
        path.display()
    )
}
