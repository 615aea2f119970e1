//! The connection to an OTLP collector.

use std::{error::Error as StdError, path::Path, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use percent_encoding::percent_decode_str;
use postroad_model::{Error, Result, bounded, error, refuse, text};
use reqwest::{
    Url,
    header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue},
};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tonic::transport::{Endpoint, Uri};
use tracing::{instrument::WithSubscriber, subscriber::NoSubscriber};

use super::{Protocol, Tracing, attempt::Attempt, grpc::Grpc, http::Http};

const USER_AGENT: &str = concat!("postroad/", env!("CARGO_PKG_VERSION"));

impl Tracing {
    /// Checks the URL and the headers, and reads the files.
    pub fn check(&self) -> Result<()> {
        Collector::new(self).map(drop)
    }
}

/// Settings that have been checked.
pub(super) struct Collector {
    url: Url,
    protocol: Protocol,
    headers: HeaderMap,
    tls: ClientConfig,
    timeout: Duration,
    gzip: bool,
}

pub(super) enum Connection {
    Http(Http),
    Grpc(Box<Grpc>),
}

impl Connection {
    /// Makes one attempt at an encoded request.
    pub(super) async fn send(&mut self, request: Bytes) -> Attempt {
        let attempt = async {
            match self {
                Self::Http(http) => http.send(request).await,
                Self::Grpc(grpc) => grpc.send(request).await,
            }
        };
        // The libraries' own log lines could show the whole URL.
        attempt.with_subscriber(NoSubscriber::new()).await
    }
}

impl Collector {
    pub(super) fn new(settings: &Tracing) -> Result<Self> {
        let url = Url::parse(&settings.endpoint).ok();
        let is_usable = |url: &Url| {
            matches!(url.scheme(), "http" | "https") && url.as_str().parse::<Uri>().is_ok()
        };
        let Some(mut url) = url.filter(is_usable) else {
            refuse!(
                InvalidConfiguration,
                "the OTLP endpoint is not a URL; write it like http://127.0.0.1:4318"
            );
        };
        match settings.protocol {
            Protocol::Http if url.path() == "/" => url.set_path("/v1/traces"),
            Protocol::Http => {}
            Protocol::Grpc => url.set_path("/"),
        }
        let mut headers = HeaderMap::new();
        let basic = take_user(&mut url).map(|value| (AUTHORIZATION.to_string(), value));
        for (name, value) in basic.iter().chain(&settings.headers) {
            let parsed = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let Some((name, mut value)) = parsed else {
                refuse!(
                    InvalidConfiguration,
                    "the OTLP header {name:?} has a character that HTTP forbids; remove it"
                );
            };
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let tls = tls(settings, url.scheme() == "https")?;
        let Tracing { protocol, timeout, gzip, .. } = *settings;
        Ok(Self { url, protocol, headers, tls, timeout, gzip })
    }

    /// The scheme, host and port: the rest of a URL may be secret.
    pub(super) fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// Connects at the first export, on the runtime that this is called in.
    pub(super) fn connection(self) -> Result<Connection> {
        let unusable = |cause: &dyn StdError| {
            error!(InvalidConfiguration, "cannot export spans: {cause}; check the OTLP settings")
        };
        Ok(match self.protocol {
            Protocol::Http => {
                let client = reqwest::Client::builder()
                    .tls_backend_preconfigured(self.tls)
                    .user_agent(USER_AGENT)
                    .default_headers(self.headers)
                    .timeout(self.timeout);
                let http = Http::new(self.url, client, self.gzip);
                Connection::Http(http.map_err(|cause| unusable(&cause))?)
            }
            Protocol::Grpc => {
                let endpoint = Endpoint::from_shared(self.origin())
                    .and_then(|endpoint| endpoint.user_agent(USER_AGENT))
                    .map_err(|cause| unusable(&cause))?
                    .connect_timeout(self.timeout)
                    .timeout(self.timeout)
                    // Or a connection that died in an outage would be used for many minutes.
                    .http2_keep_alive_interval(self.timeout * 3);
                Connection::Grpc(Box::new(Grpc::new(
                    endpoint,
                    self.tls,
                    self.headers,
                    self.gzip,
                    self.timeout,
                )))
            }
        })
    }
}

/// Removes the user and password from a URL, and returns them as basic authorization.
fn take_user(url: &mut Url) -> Option<String> {
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    url.set_username("").and(url.set_password(None)).ok()?;
    let pair: Vec<u8> = percent_decode_str(&pair).collect();
    (pair != b":").then(|| format!("Basic {}", BASE64_STANDARD.encode(pair)))
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange")]
fn tls(settings: &Tracing, secure: bool) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &settings.certificate {
        Some(path) => certificates(path)?,
        None if secure => rustls_native_certs::load_native_certs().certs,
        None => Vec::new(),
    });
    if secure && roots.is_empty() {
        refuse!(
            InvalidConfiguration,
            "there is no authority to check the collector's certificate against; install ca-certificates, or name one with --otlp-certificate"
        );
    }
    let config =
        ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .expect("ring supports them")
            .with_root_certificates(roots);
    match (&settings.client_certificate, &settings.client_key) {
        (None, None) => Ok(config.with_no_client_auth()),
        (Some(chain), Some(path)) => {
            let key = PrivateKeyDer::from_pem_slice(pem(path)?.as_bytes())
                .map_err(|_| lacks(path, "private key"))?;
            config.with_client_auth_cert(certificates(chain)?, key).map_err(|cause| {
                let (key, chain) = (path.display(), chain.display());
                error!(InvalidConfiguration, "{key} does not fit {chain} ({cause}); name its key")
            })
        }
        _ => refuse!(
            InvalidConfiguration,
            "--otlp-client-certificate and --otlp-client-key go together; give both or neither"
        ),
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem(path)?.as_bytes()).collect();
    all.ok().filter(|all| !all.is_empty()).ok_or_else(|| lacks(path, "certificate"))
}

fn pem(path: &Path) -> Result<String> {
    let bytes = bounded::read_file(path, bounded::PEM_BYTES).map_err(|cause| {
        error!(InvalidConfiguration, "cannot read {}: {cause}; check the path", path.display())
    })?;
    // What is not text holds no PEM either, and is reported as that.
    Ok(text::decode(&bytes).unwrap_or_default())
}

fn lacks(path: &Path, what: &str) -> Error {
    error!(InvalidConfiguration, "{} holds no {what} in PEM; name one that does", path.display())
}
