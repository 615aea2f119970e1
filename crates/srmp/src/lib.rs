//! SRMP, the protocol by which an MSMQ computer sends to a `DIRECT=HTTP://` name.
//!
//! This module reads requests and posts receipts. The ledger decides order and duplicates.

mod courier;
mod hosts;
mod message;
mod multipart;
mod receipt;
#[cfg(test)]
mod tests;
mod xml;

use std::{
    collections::HashMap,
    future::ready,
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use axum::{
    Router,
    body::Body,
    extract::{ConnectInfo, State},
    http::{HeaderMap, StatusCode, header},
    routing::post,
};
use futures_util::{StreamExt, future::join_all};
use parking_lot::Mutex;
use postroad_client::{Bytes, Client, ErrorKind, User};
use postroad_model::{Error, Result, error, refuse, text};
use postroad_node::Node;
use tokio::{net::TcpListener, sync::Semaphore, time::Instant};
use tokio_util::sync::CancellationToken;

pub use self::hosts::ReceiptHost;
use self::{
    courier::Courier,
    hosts::Hosts,
    message::{Incoming, REQUEST_BYTES},
};
use postroad_listener::{BodyError, Certificate, read_body, serve_http};

/// The most bytes in all requests that are being read or stored.
const MEMORY_BYTES: usize = 64 * 1024 * 1024;
/// The least time between two warnings, since anyone who can connect can cause one.
const WARNING_PAUSE: Duration = Duration::from_secs(1);
/// The least time between two look-ups of the listed hosts, for the same reason.
const LOOKUP_PAUSE: Duration = Duration::from_secs(20);

/// How a computer takes SRMP.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// A certificate chain in PEM, the server's own first.
    pub certificate: Option<PathBuf>,
    /// Its private key, in PEM.
    pub key: Option<PathBuf>,
    /// The only hosts that receipts are posted to.
    pub receipts_to: Vec<ReceiptHost>,
}

/// Settings that have been checked and are ready to serve.
pub struct Server {
    tls: Option<Arc<Certificate>>,
    courier: Arc<Courier>,
}

struct Receiver {
    node: Node,
    admin: Client,
    courier: Arc<Courier>,
    memory: Arc<Semaphore>,
    stop: CancellationToken,
    warned_at: Mutex<Option<Instant>>,
    /// The listed host at each address. Only a stream that has lost its place needs it.
    senders: Mutex<HashMap<IpAddr, String>>,
    looked_up_at: Mutex<Option<Instant>>,
}

impl Server {
    /// Reads the certificate, if there is one.
    pub fn new(settings: Settings) -> Result<Self> {
        let tls =
            Certificate::load("srmp", settings.certificate.as_deref(), settings.key.as_deref())?;
        Ok(Self { tls, courier: Arc::new(Courier::new(Hosts(settings.receipts_to))?) })
    }

    pub fn certificate(&self) -> Option<Arc<Certificate>> {
        self.tls.clone()
    }

    /// Returns a future that takes messages and posts receipts for as long as it is polled.
    pub async fn start(
        self,
        listener: TcpListener,
        node: Node,
    ) -> Result<impl Future<Output = ()> + use<>> {
        let admin = node.client(&User::new(User::ADMIN, node.name())?).await?;
        let subqueues = self.courier.hosts.subqueues();
        if !subqueues.is_empty() {
            courier::create_receipt_queue(&admin).await?;
        }
        let receiver = Arc::new(Receiver {
            node,
            admin,
            courier: self.courier,
            memory: Arc::new(Semaphore::new(MEMORY_BYTES)),
            stop: CancellationToken::new(),
            warned_at: Mutex::default(),
            senders: Mutex::default(),
            looked_up_at: Mutex::default(),
        });
        // The envelope names the queue, and in its own case.
        let routes = Router::new().route("/{*queue}", post(answer)).with_state(receiver.clone());
        Ok(async move {
            let _stop_on_drop = receiver.stop.drop_guard_ref();
            let couriers = join_all(
                subqueues.iter().map(|name| receiver.courier.empty(&receiver.admin, name)),
            );
            tokio::join!(serve_http(listener, self.tls, routes, |_| false), couriers);
        })
    }
}

async fn answer(
    State(receiver): State<Arc<Receiver>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    body: Body,
) -> (StatusCode, String) {
    match receiver.take(peer, &headers, body).await {
        Ok(()) => (StatusCode::OK, String::new()),
        Err(error) => {
            let status = status(&error);
            let fate = if status.is_server_error() { "must wait" } else { "was refused" };
            receiver.warn(peer, &format!("a message {fate}: {error}"));
            (status, format!("{error}\n"))
        }
    }
}

/// A sender deletes a message that is answered with 400, and repeats one that gets 5xx. So all
/// that an operator or time can mend gets 5xx, a missing queue or right too.
fn status(error: &Error) -> StatusCode {
    use ErrorKind::*;
    match error.kind() {
        InvalidArgument | LabelTooLong | MessageTooLarge | PluginRefused | TransactionUsage
        | UnsupportedOperation => StatusCode::BAD_REQUEST,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    }
}

/// Ends a body at a length. The start of one that is too large still tells which message it is.
fn cut(body: Body, length: usize) -> Body {
    Body::from_stream(body.into_data_stream().scan(length, |room, mut chunk| {
        let has_room = *room > 0;
        if let Ok(bytes) = &mut chunk {
            bytes.truncate(*room);
            *room -= bytes.len();
        }
        ready(has_room.then_some(chunk))
    }))
}

impl Receiver {
    async fn take(&self, peer: SocketAddr, headers: &HeaderMap, body: Body) -> Result<()> {
        // There is no token, so a page in a browser could otherwise send to a loopback port.
        if headers.contains_key(header::ORIGIN) {
            refuse!(UnsupportedOperation, "SRMP takes nothing from browsers; use the HTTP API");
        }
        let charge = |bytes: usize| {
            let permit = self.memory.clone().try_acquire_many_owned(bytes as u32);
            permit.map_err(|_| error!(Busy, "too many messages are arriving; try again"))
        };
        let (entity, _memory) = read_body(cut(body, REQUEST_BYTES), REQUEST_BYTES, charge)
            .await
            .map_err(|error| match error {
                // It may come whole the next time.
                BodyError::Incomplete(error) => error!(Io, "{error}"),
                BodyError::Refused(error) | BodyError::TooSlow(error) => error,
            })?;
        let content_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let Incoming { mut import, warnings } = message::read(
            content_type.unwrap_or_default(),
            &Bytes::from(entity),
            &self.courier.hosts,
        )?;

        if let Some(step) = &mut import.step
            && let Some(host) = self.senders.lock().get(&peer.ip().to_canonical())
        {
            step.usual_receipts_to = self.courier.hosts.order_queue(host, &import.url);
        }

        let (step, queue) = (import.step.clone(), import.url.clone());
        let outcome = self.node.import(import).await;
        if outcome.is_ok() && !warnings.is_empty() {
            self.warn(peer, &warnings.join("; "));
        }
        // A message that was refused for good has used up its position too.
        let is_decided = |error: &Error| status(error) == StatusCode::BAD_REQUEST;
        if let Some(step) = step.filter(|_| outcome.as_ref().err().is_none_or(is_decided)) {
            let lane =
                self.node.stream(&step.lane).await?.filter(|lane| lane.stream == step.stream);
            if lane.as_ref().is_none_or(|lane| lane.receipts_to.is_none()) {
                self.look_up_senders().await;
            }
            let reached = lane.as_ref().map_or(0, |lane| lane.position);
            if outcome.is_ok() && reached < step.position {
                let (position, stream) = (step.position, &step.stream_id);
                self.warn(peer, &format!(
                    "message {position} of the stream {stream} is out of turn, so it did not enter its queue and gets no receipt now"
                ));
            }
            let confirm = |lane| self.courier.clone().confirm(&self.admin, step.lane, queue, lane);
            if let Some(task) = lane.and_then(confirm) {
                tokio::spawn(self.stop.clone().run_until_cancelled_owned(task));
            }
        }
        outcome
    }

    async fn look_up_senders(&self) {
        {
            let mut looked_up_at = self.looked_up_at.lock();
            if looked_up_at.is_some_and(|at| at.elapsed() < LOOKUP_PAUSE) {
                return;
            }
            *looked_up_at = Some(Instant::now());
        }
        let senders = self.courier.hosts.by_address().await;
        *self.senders.lock() = senders;
    }

    fn warn(&self, peer: SocketAddr, warning: &str) {
        let (mut warned_at, warning) = (self.warned_at.lock(), text::escape_control(warning));
        if warned_at.is_some_and(|at| at.elapsed() < WARNING_PAUSE) {
            return tracing::debug!("SRMP from {}: {warning}", peer.ip());
        }
        *warned_at = Some(Instant::now());
        tracing::warn!("SRMP from {}: {warning}", peer.ip());
    }
}
