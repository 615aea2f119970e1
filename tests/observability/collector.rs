//! An OTLP collector on loopback, which decodes and keeps what it is sent.

use std::{
    io::Read,
    net::SocketAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicI64, AtomicU16, Ordering::SeqCst},
    },
    time::Instant,
};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::State,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
    routing::post,
};
use hyper::server::conn::{http1, http2};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    service::TowerToHyperService,
};
use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTracePartialSuccess, ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    common::v1::{KeyValue, any_value},
};
use prost::Message;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    runtime::Runtime,
};
use tokio_rustls::TlsAcceptor;
use tonic::codec::CompressionEncoding;

use crate::support::wait_for;

/// In place of a status: takes requests and never answers.
pub(super) const SILENCE: u16 = 0;
/// In place of a status: asks for a pause that is longer than any batch is kept.
pub(super) const LONG_PAUSE: u16 = 1;
/// In place of a status: answers new gRPC connections with headers, and never with the rest.
pub(super) const HEADERS_ONLY: u16 = 2;

/// What status 429 asks for.
pub(super) const RETRY_AFTER_SECONDS: u64 = 4;

pub(super) struct Collector {
    pub(super) url: String,
    inbox: Arc<Inbox>,
    _runtime: Runtime,
}

#[derive(Default)]
struct Inbox {
    /// What HTTP requests are answered with. Over gRPC, any error status means `unavailable`.
    status: AtomicU16,
    /// How many spans of each batch are said to be rejected.
    rejected: AtomicI64,
    /// When each request came, whether or not it was taken.
    attempts: Mutex<Vec<Instant>>,
    query: Mutex<Option<String>>,
    requests: Mutex<Vec<(HeaderMap, ExportTraceServiceRequest)>>,
}

impl Collector {
    pub(super) fn http() -> Self {
        Self::start(false, None)
    }

    pub(super) fn start(grpc: bool, tls: Option<TlsAcceptor>) -> Self {
        Self::start_answering(200, ([127, 0, 0, 1], 0).into(), grpc, tls)
    }

    pub(super) fn start_answering(
        status: u16,
        address: SocketAddr,
        grpc: bool,
        tls: Option<TlsAcceptor>,
    ) -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let (runtime, inbox) = (runtime.unwrap(), Arc::<Inbox>::default());
        inbox.status.store(status, SeqCst);
        let listener = runtime.block_on(TcpListener::bind(address)).unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let shared = inbox.clone();
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (inbox, tls) = (shared.clone(), tls.clone());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => serve(tls.accept(stream).await.ok()?, grpc, inbox).await,
                        None => serve(stream, grpc, inbox).await,
                    }
                });
            }
        });
        Self { url, inbox, _runtime: runtime }
    }

    pub(super) fn answer_with(&self, status: u16) {
        self.inbox.status.store(status, SeqCst);
    }

    pub(super) fn reject(&self, spans: i64) {
        self.inbox.rejected.store(spans, SeqCst);
    }

    pub(super) fn attempts(&self) -> Vec<Instant> {
        self.inbox.attempts.lock().unwrap().clone()
    }

    /// The query in the URL of the last request.
    pub(super) fn query(&self) -> Option<String> {
        self.inbox.query.lock().unwrap().clone()
    }

    /// A header of the first request.
    pub(super) fn header(&self, name: &str) -> Option<String> {
        let requests = self.inbox.requests.lock().unwrap();
        Some(requests[0].0.get(name)?.to_str().unwrap().to_owned())
    }

    pub(super) fn was_sent(&self, text: &str) -> bool {
        let requests = self.inbox.requests.lock().unwrap();
        let encoded = requests.iter().map(|(_, request)| request.encode_to_vec());
        encoded.into_iter().any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    }

    /// Each span as one object: its own fields, its attributes and those of its resource.
    pub(super) fn spans(&self) -> Vec<Value> {
        let requests = self.inbox.requests.lock().unwrap();
        let mut all = Vec::new();
        for group in requests.iter().flat_map(|(_, request)| &request.resource_spans) {
            for span in group.scope_spans.iter().flat_map(|scope| &scope.spans) {
                let status = span.status.clone().unwrap_or_default();
                let mut item = json!({
                    "name": span.name, "kind": span.kind().as_str_name(),
                    "trace": hex(&span.trace_id), "id": hex(&span.span_id),
                    "parent": hex(&span.parent_span_id),
                    "start": span.start_time_unix_nano, "end": span.end_time_unix_nano,
                    "status": status.code().as_str_name(), "status_message": status.message,
                });
                let resource = &group.resource.as_ref().unwrap().attributes;
                for attribute in span.attributes.iter().chain(resource) {
                    item[&attribute.key] = plain(attribute);
                }
                all.push(item);
            }
        }
        all
    }

    /// Waits until a message has this many spans.
    #[track_caller]
    pub(super) fn await_spans(&self, id: &str, count: usize) -> Vec<Value> {
        wait_for(&format!("{count} spans of {id}"), || {
            let mut spans = self.spans();
            spans.retain(|span| span["messaging.message.id"] == id);
            assert!(spans.len() <= count, "{spans:#?}");
            (spans.len() == count).then_some(spans)
        })
    }
}

async fn serve(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    grpc: bool,
    inbox: Arc<Inbox>,
) -> Option<()> {
    let stream = TokioIo::new(stream);
    if grpc && inbox.status.load(SeqCst) == HEADERS_ONLY {
        let routes = Router::new().fallback(headers_only).with_state(inbox);
        let server = http2::Builder::new(TokioExecutor::new());
        return server.serve_connection(stream, TowerToHyperService::new(routes)).await.ok();
    }
    if grpc {
        let service =
            TraceServiceServer::from_arc(inbox).accept_compressed(CompressionEncoding::Gzip);
        let server = http2::Builder::new(TokioExecutor::new());
        return server.serve_connection(stream, TowerToHyperService::new(service)).await.ok();
    }
    let routes = Router::new().route("/v1/traces", post(take)).with_state(inbox);
    http1::Builder::new().serve_connection(stream, TowerToHyperService::new(routes)).await.ok()
}

async fn headers_only(State(inbox): State<Arc<Inbox>>) -> impl IntoResponse {
    inbox.attempt();
    let never = futures_util::stream::pending::<std::io::Result<Bytes>>();
    ([("content-type", "application/grpc")], Body::from_stream(never))
}

async fn take(
    State(inbox): State<Arc<Inbox>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    *inbox.query.lock().unwrap() = uri.query().map(str::to_owned);
    match inbox.attempt() {
        200 => {}
        SILENCE => std::future::pending().await,
        LONG_PAUSE => {
            return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "600")]).into_response();
        }
        429 => {
            let pause = [("retry-after", RETRY_AFTER_SECONDS.to_string())];
            return (StatusCode::TOO_MANY_REQUESTS, pause).into_response();
        }
        status => return StatusCode::from_u16(status).unwrap().into_response(),
    }
    assert_eq!(headers["content-type"], "application/x-protobuf");
    let mut bytes = body.to_vec();
    if headers.get("content-encoding").is_some_and(|encoding| encoding == "gzip") {
        bytes.clear();
        flate2::read::GzDecoder::new(&*body).read_to_end(&mut bytes).unwrap();
    }
    let request = ExportTraceServiceRequest::decode(&*bytes).unwrap();
    inbox.requests.lock().unwrap().push((headers, request));
    inbox.response().encode_to_vec().into_response()
}

impl Inbox {
    /// Notes a request, and returns its status.
    fn attempt(&self) -> u16 {
        let status = self.status.load(SeqCst);
        self.attempts.lock().unwrap().push(Instant::now());
        status
    }

    fn response(&self) -> ExportTraceServiceResponse {
        let rejected_spans = self.rejected.load(SeqCst);
        let partial = ExportTracePartialSuccess { rejected_spans, error_message: "too old".into() };
        ExportTraceServiceResponse { partial_success: (rejected_spans > 0).then_some(partial) }
    }
}

#[tonic::async_trait]
impl TraceService for Inbox {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> Result<tonic::Response<ExportTraceServiceResponse>, tonic::Status> {
        match self.attempt() {
            200 => {}
            SILENCE => std::future::pending().await,
            _ => return Err(tonic::Status::unavailable("not now")),
        }
        let (metadata, _, request) = request.into_parts();
        self.requests.lock().unwrap().push((metadata.into_headers(), request));
        Ok(tonic::Response::new(self.response()))
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn plain(attribute: &KeyValue) -> Value {
    match attribute.value.clone().unwrap().value.unwrap() {
        any_value::Value::StringValue(text) => text.into(),
        any_value::Value::BoolValue(yes) => yes.into(),
        any_value::Value::IntValue(number) => number.into(),
        any_value::Value::DoubleValue(number) => number.into(),
        other => panic!("{} is {other:?}", attribute.key),
    }
}
