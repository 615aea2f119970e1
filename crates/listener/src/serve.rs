//! Serving connections, and dropping those that stall.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{Extension, Router, extract::ConnectInfo};
use hyper::{
    Request, Uri,
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use rustix::process::{Resource, getrlimit};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    sync::Semaphore,
    time,
};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;

use crate::{Certificate, connection::Connection, limits};

/// How long to wait when a connection cannot be accepted, usually for lack of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

/// Serves `routes`, which may extract `ConnectInfo<SocketAddr>`. Dropping the future ends every
/// connection.
///
/// `may_wait` tells which requests wait for a message. Those are cancelled if their caller hangs
/// up.
pub async fn serve_http(
    listener: TcpListener,
    certificate: Option<Arc<Certificate>>,
    routes: Router,
    may_wait: fn(&Uri) -> bool,
) {
    let tls = certificate.map(Certificate::acceptor);
    let slots = Arc::new(Semaphore::new(most_connections()));
    let stop = CancellationToken::new();
    let _stop_on_drop = stop.drop_guard_ref();
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(cause) => {
                tracing::warn!("cannot accept an HTTP connection: {cause}");
                time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        // If this fails, answers are slower but still right.
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(limits::STALL));
        let (stream, tls) = (Box::pin(stream), tls.clone());
        let routes = Router::new().fallback_service(routes.clone());
        let routes = routes.layer(Extension(ConnectInfo(peer)));
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            match tls {
                None => converse(stream, routes, may_wait).await,
                Some(tls) => match time::timeout(limits::STALL, tls.accept(stream)).await {
                    Ok(Ok(stream)) => converse(stream, routes, may_wait).await,
                    Ok(Err(cause)) => tracing::debug!("TLS with {peer} failed: {cause}"),
                    Err(_) => tracing::debug!("TLS with {peer} stalled"),
                },
            }
            drop(slot);
        }));
    }
}

/// The same for the stream on which a follower passes on a request from `peer`.
pub async fn serve_relayed(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: SocketAddr,
    routes: Router,
    may_wait: fn(&Uri) -> bool,
) {
    let routes = Router::new().fallback_service(routes).layer(Extension(ConnectInfo(peer)));
    converse(stream, routes, may_wait).await;
}

/// Strangers can connect, and must not be able to take the descriptors that the store needs.
fn most_connections() -> usize {
    let descriptors = getrlimit(Resource::Nofile).current.and_then(|most| most.try_into().ok());
    limits::CONNECTIONS.min(descriptors.unwrap_or(usize::MAX) / 4)
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    routes: Router,
    may_wait: fn(&Uri) -> bool,
) {
    let (connection, routes) = (Connection::new(stream), TowerToHyperService::new(routes));
    let answer = service_fn(|request: Request<Incoming>| {
        if may_wait(request.uri()) {
            connection.begin_wait();
        }
        routes.call(request)
    });
    let conversation = http1::Builder::new()
        .half_close(true)
        .timer(TokioTimer::new())
        .header_read_timeout(limits::STALL)
        .max_buf_size(limits::HEADER_BYTES)
        .serve_connection(TokioIo::new(connection.clone()), answer);
    let ended = tokio::select! {
        biased;
        ended = conversation => ended,
        () = connection.hung_up() => return,
    };
    if let Err(cause) = ended {
        tracing::debug!("an HTTP connection ended: {cause}");
    }
    connection.close().await;
}
