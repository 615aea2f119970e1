//! Internal to Postroad: what a computer serves over HTTP.

use axum::{Router, routing::get};
use postroad_node::Node;
use tokio::net::TcpListener;

/// Serves until it is dropped.
pub async fn serve(listener: TcpListener, _node: Node) {
    let routes = Router::new().route("/healthz", get(async || "ok\n"));
    // It retries a failed accept, and so never returns.
    let _ = axum::serve(listener, routes).await;
}
