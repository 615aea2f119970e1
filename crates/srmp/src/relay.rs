//! On a follower, passing messages on to the leader.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    Router,
    extract::{ConnectInfo, Request, State},
    http::StatusCode,
    middleware::Next,
    response::{IntoResponse, Response},
};
use postroad_client::front_door::{Computer, Door, RelayedRequest};
use postroad_listener::{forward, serve_relayed};
use tokio::{sync::mpsc, task::JoinSet};

pub(crate) async fn unless_leading(
    State(computer): State<Arc<dyn Computer>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let leader = match computer.is_follower() {
        true => computer.find_leader(Door::Srmp, peer).await,
        false => Ok(None),
    };
    let answer = match leader {
        Ok(Some(leader)) => forward(leader, request).await,
        Ok(None) => Ok(next.run(request).await),
        Err(error) => Err(error),
    };
    // The sender repeats the message, and a repeat is recognized.
    answer.unwrap_or_else(|it| (StatusCode::SERVICE_UNAVAILABLE, format!("{it}\n")).into_response())
}

/// On a leader, serves what followers pass on, for as long as it is polled.
pub(crate) async fn serve(mut requests: mpsc::UnboundedReceiver<RelayedRequest>, routes: Router) {
    let mut serving = JoinSet::new();
    while let Some(RelayedRequest { stream, peer, .. }) = requests.recv().await {
        serving.spawn(serve_relayed(stream, peer, routes.clone(), |_| false));
        while serving.try_join_next().is_some() {}
    }
}
