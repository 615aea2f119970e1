use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
};

use postroad_model::{Result, refuse};

use crate::{Certificate, guard::bare_host};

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
    pub(crate) tls: Option<Arc<Certificate>>,
    pub(crate) settings: Settings,
}

impl Server {
    /// Reads the certificate, and checks that it is safe to serve at `address`.
    pub fn new(address: SocketAddr, settings: Settings) -> Result<Self> {
        let tls = match (&settings.certificate, &settings.key) {
            (Some(certificate), Some(key)) => Some(Certificate::load(certificate, key)?),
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

    pub fn certificate(&self) -> Option<Arc<Certificate>> {
        self.tls.clone()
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
