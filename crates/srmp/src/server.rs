//! The SRMP port: reading requests, and choosing their status.

use std::{future::ready, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::{ConnectInfo, State},
    http::{HeaderMap, StatusCode, header},
    middleware::from_fn_with_state,
    routing::post,
};
use futures_util::{StreamExt, future::join_all};
use postroad_client::{
    Bytes, ErrorKind, User,
    front_door::{Computer, Door},
};
use postroad_listener::{BodyError, Certificate, read_body, serve_http};
use postroad_model::{Error, Result, error, refuse};
use tokio::{net::TcpListener, sync::Semaphore};
use tokio_util::sync::CancellationToken;

use crate::{
    courier::{self, Courier},
    hosts::{Hosts, ReceiptHost},
    intake::Intake,
    message::{self, REQUEST_BYTES},
    relay,
};

/// The most bytes in all requests that are being read or stored.
const MEMORY_BYTES: usize = 64 * 1024 * 1024;
const RETRY: Duration = Duration::from_millis(250);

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

struct Port {
    courier: Arc<Courier>,
    intake: Intake,
    memory: Arc<Semaphore>,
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

    /// Returns a future that serves senders and posts receipts for as long as it is polled.
    pub async fn start(
        self,
        listener: TcpListener,
        computer: Arc<dyn Computer>,
    ) -> Result<impl Future<Output = ()> + use<>> {
        let Self { tls, courier } = self;
        let (id, sender) = (computer.id(), User::new(User::SRMP, computer.name())?);
        // Anyone can act as `srmp`, so only `admin` has rights on the queue of receipts.
        let admin = User::new(User::ADMIN, computer.name())?;
        if !courier.hosts.subqueues().is_empty() && !computer.is_follower() {
            courier::create_receipt_queue(&computer.client(&admin).await?).await?;
        }
        let stop = CancellationToken::new();
        let port = Port {
            courier: courier.clone(),
            intake: Intake::new(computer.clone(), id, sender, courier.clone(), stop.clone()),
            memory: Arc::new(Semaphore::new(MEMORY_BYTES)),
        };
        // The path is ignored: the envelope names the queue too, and keeps its letter case.
        let routes = Router::new().route("/{*queue}", post(answer)).with_state(Arc::new(port));
        let relayed = relay::serve(computer.relayed(Door::Srmp), routes.clone());
        let routes = routes.layer(from_fn_with_state(computer.clone(), relay::unless_leading));
        Ok(async move {
            let _stop_on_drop = stop.drop_guard();
            let receipts = post_receipts(&*computer, &courier, &admin);
            tokio::join!(serve_http(listener, tls, routes, |_| false), relayed, receipts);
        })
    }
}

/// Of a computer's replicas only the leader posts them, so that they stay in order.
async fn post_receipts(computer: &dyn Computer, courier: &Courier, admin: &User) {
    let subqueues = courier.hosts.subqueues();
    while !subqueues.is_empty() {
        computer.until_leading(true).await;
        let posting = async {
            match computer.client(admin).await {
                Ok(admin) => {
                    drop(join_all(subqueues.iter().map(|it| courier.empty(&admin, it))).await)
                }
                Err(_) => tokio::time::sleep(RETRY).await,
            }
        };
        tokio::select! {
            () = computer.until_leading(false) => {}
            () = posting => {}
        }
    }
}

async fn answer(
    State(port): State<Arc<Port>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    body: Body,
) -> (StatusCode, String) {
    match port.serve(peer, &headers, body).await {
        Ok(()) => (StatusCode::OK, String::new()),
        Err(error) => {
            let status = status(&error);
            let fate = if status.is_server_error() { "must wait" } else { "was refused" };
            port.intake.warn(peer.ip(), &format!("a message {fate}: {error}"));
            (status, format!("{error}\n"))
        }
    }
}

/// A sender deletes a message that is answered with 400, and repeats one that gets 5xx. So
/// anything that an operator or time can mend gets 5xx, even a missing queue or right.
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

impl Port {
    async fn serve(&self, peer: SocketAddr, headers: &HeaderMap, body: Body) -> Result<()> {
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
        let (content_type, hosts) = (content_type.unwrap_or_default(), &self.courier.hosts);
        let letter = message::read(content_type, &Bytes::from(entity), hosts)?;
        self.intake.import(peer.ip(), letter).await
    }
}
