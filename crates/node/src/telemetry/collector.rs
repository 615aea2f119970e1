//! The connection to an OTLP collector.

use std::{error::Error as StdError, path::Path, sync::Arc, time::Duration};

use bytes::Bytes;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use opentelemetry_http::{HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig};
use parking_lot::Mutex;
use postroad_model::{Error, Result, error, refuse, text};
use reqwest::{
    Url,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tonic::{metadata::MetadataMap, transport::Endpoint};

use super::{Protocol, Tracing};

/// Settings that have been checked.
pub(super) struct Collector {
    url: Url,
    protocol: Protocol,
    headers: HeaderMap,
    tls: ClientConfig,
    timeout: Duration,
}

/// Why the last HTTP request got no answer. The exporter itself says only "network error".
pub(super) type NetworkError = Arc<Mutex<Option<String>>>;

impl Collector {
    pub(super) fn new(settings: &Tracing) -> Result<Self> {
        let url = Url::parse(&settings.endpoint).ok();
        let Some(mut url) = url.filter(|url| matches!(url.scheme(), "http" | "https")) else {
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
        for (name, value) in &settings.headers {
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
        Ok(Self { url, protocol: settings.protocol, headers, tls, timeout: settings.timeout })
    }

    /// The scheme, host and port: the rest of a URL may be secret.
    pub(super) fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// Connects at the first export, on the runtime that this is called in.
    pub(super) fn exporter(mut self, network_error: NetworkError) -> Result<SpanExporter> {
        let unusable = |cause: &dyn StdError| {
            let cause = root_cause(cause);
            error!(InvalidConfiguration, "cannot export spans: {cause}; check the OTLP settings")
        };
        let built = match self.protocol {
            Protocol::Http => {
                let client = reqwest::Client::builder()
                    .tls_backend_preconfigured(self.tls)
                    .default_headers(self.headers)
                    // Another host must not get the headers.
                    .redirect(reqwest::redirect::Policy::none())
                    .timeout(self.timeout);
                let client = client.build().map_err(|cause| unusable(&cause))?;
                SpanExporter::builder()
                    .with_http()
                    .with_protocol(opentelemetry_otlp::Protocol::HttpBinary)
                    .with_http_client(Http { client, network_error })
                    .with_endpoint(self.url)
                    .with_timeout(self.timeout)
                    .build()
            }
            Protocol::Grpc => {
                let endpoint = Endpoint::from_shared(self.origin());
                let mut tcp = HttpConnector::new();
                tcp.enforce_http(false);
                tcp.set_nodelay(true);
                self.tls.alpn_protocols = vec![b"h2".to_vec()];
                let channel = (endpoint.map_err(|cause| unusable(&cause))?)
                    .connect_timeout(self.timeout)
                    .timeout(self.timeout)
                    // Or a connection that died in an outage would be used for many minutes.
                    .http2_keep_alive_interval(self.timeout * 3)
                    .connect_with_connector_lazy(HttpsConnector::from((tcp, self.tls)));
                SpanExporter::builder()
                    .with_tonic()
                    .with_channel(channel)
                    .with_metadata(MetadataMap::from_headers(self.headers))
                    .with_timeout(self.timeout)
                    .build()
            }
        };
        built.map_err(|cause| unusable(&cause))
    }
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
    let bytes = std::fs::read(path).map_err(|cause| {
        error!(InvalidConfiguration, "cannot read {}: {cause}; check the path", path.display())
    })?;
    // What is not text holds no PEM either, and is reported as that.
    Ok(text::decode(&bytes).unwrap_or_default())
}

fn lacks(path: &Path, what: &str) -> Error {
    error!(InvalidConfiguration, "{} holds no {what} in PEM; name one that does", path.display())
}

fn root_cause(mut error: &dyn StdError) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}

#[derive(Debug)]
struct Http {
    client: reqwest::Client,
    network_error: NetworkError,
}

#[tonic::async_trait]
impl HttpClient for Http {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let answer = self.client.execute(request.try_into()?).await;
        let mut answer = answer.map_err(reqwest::Error::without_url);
        *self.network_error.lock() = answer.as_ref().err().map(|cause| root_cause(cause));
        let mut response = Response::new(Bytes::new());
        if let Ok(answer) = &mut answer {
            *response.status_mut() = answer.status();
            *response.headers_mut() = answer.headers().clone();
            // Read to its end, so that the connection can be used again.
            while let Ok(Some(_)) = answer.chunk().await {}
        }
        Ok(answer.map(|_| response)?)
    }
}
