//! On a follower, passing requests on to the leader, which has the leases, transactions and
//! sign-ins.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    Extension, Router,
    extract::{ConnectInfo, Request, State},
    http::{Method, Uri},
    middleware::Next,
    response::{IntoResponse, Response},
};
use postroad_client::front_door::{Computer, Door, Monitor, RelayedRequest};
use postroad_listener::{forward, serve_relayed};
use tokio::{sync::mpsc, task::JoinSet};

use crate::{console, headers::bearer, metrics, problem::Result};

/// The name of the follower that a request came in through.
#[derive(Clone)]
pub(crate) struct Through(pub(crate) String);

pub(crate) struct Relay {
    pub(crate) computer: Arc<dyn Computer>,
    pub(crate) monitor: Arc<dyn Monitor>,
    pub(crate) has_open_metrics: bool,
}

pub(crate) async fn unless_leading(
    State(relay): State<Arc<Relay>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Result<Response> {
    if !relay.computer.is_follower() {
        return Ok(next.run(request).await);
    }
    // Each replica has metrics of its own.
    if request.uri().path() == "/metrics" {
        let is_read = [Method::GET, Method::HEAD].contains(request.method());
        return match bearer(request.headers()).filter(|_| is_read && !relay.has_open_metrics) {
            Some(token) => {
                relay.monitor.require_reader(token).await?;
                Ok(metrics::metrics(State(relay.monitor.clone())).await.into_response())
            }
            None => Ok(next.run(request).await),
        };
    }
    match relay.computer.find_leader(Door::Http, peer).await {
        Ok(Some(leader)) => Ok(forward(leader, request).await?),
        Ok(None) => Ok(next.run(request).await),
        // The console loads without a leader too, so that it can say what is wrong and try again.
        Err(_) if console::is_file(request.uri().path()) => Ok(next.run(request).await),
        Err(error) => Err(error.into()),
    }
}

/// On a leader, serves what followers pass on, for as long as it is polled.
pub(crate) async fn serve(
    mut requests: mpsc::UnboundedReceiver<RelayedRequest>,
    routes: Router,
    may_wait: fn(&Uri) -> bool,
) {
    let mut serving = JoinSet::new();
    while let Some(RelayedRequest { stream, peer, through }) = requests.recv().await {
        let routes =
            Router::new().fallback_service(routes.clone()).layer(Extension(Through(through)));
        serving.spawn(serve_relayed(stream, peer, routes, may_wait));
        while serving.try_join_next().is_some() {}
    }
}
