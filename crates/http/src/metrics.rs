//! What monitoring asks of a computer: `/metrics` and `/readyz`.

use std::sync::Arc;

use axum::{
    Extension, Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::{MethodRouter, get},
};
use postroad_node::Node;

use crate::{account::Account, problem::Result};

const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

/// For a listener on which anyone may read the metrics.
pub(crate) fn open_routes(node: Node) -> Router {
    Router::new().route("/metrics", get(metrics)).with_state(node)
}

/// For any other. They name every queue, so they need the right to read the computer.
pub(crate) fn routes(node: Node) -> Router {
    let checked = async |Extension(account): Extension<Arc<Account>>, node| -> Result<_> {
        account.client.status().await?;
        Ok(metrics(node).await)
    };
    Router::new().route("/metrics", get(checked)).with_state(node)
}

async fn metrics(State(node): State<Node>) -> impl IntoResponse {
    ([(CONTENT_TYPE, PROMETHEUS_TEXT)], node.metrics().await)
}

/// Anyone may ask, so the answer has the codes of the problems and not their words.
pub(crate) fn readiness(node: Node) -> MethodRouter {
    let answer = async |State(node): State<Node>| {
        let codes: Vec<_> = node.obstacles().await.into_iter().map(|found| found.code).collect();
        match codes.as_slice() {
            [] => (StatusCode::OK, "ok\n".to_owned()),
            _ => (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {}\n", codes.join(", "))),
        }
    };
    get(answer).with_state(node)
}
