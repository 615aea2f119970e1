use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use postroad_model::{Result, refuse};

use crate::headers::bare_host;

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
    /// Where other computers dial this one. These names are allowed too.
    pub advertised: Vec<String>,
}

impl Settings {
    /// Where a browser most likely finds the server that listens at `address`.
    pub(crate) fn url(&self, has_tls: bool, mut address: SocketAddr) -> String {
        let scheme = if has_tls { "https" } else { "http" };
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        match self.hosts.iter().find(|host| *host != "*") {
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
