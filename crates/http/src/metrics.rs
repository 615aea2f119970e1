//! What monitoring asks of a computer: `/metrics` and `/readyz`.

use std::sync::Arc;

use axum::{
    Extension, Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::{MethodRouter, get},
};
use postroad_client::front_door::Monitor;

use crate::{account::Account, problem::Result};

const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

/// For a listener on which anyone may read the metrics.
pub(crate) fn open_routes(monitor: Arc<dyn Monitor>) -> Router {
    Router::new().route("/metrics", get(metrics)).with_state(monitor)
}

/// For any other listener. The metrics name every queue, so they need the right to read the
/// computer.
pub(crate) fn routes(monitor: Arc<dyn Monitor>) -> Router {
    let checked = async |Extension(account): Extension<Arc<Account>>, monitor| -> Result<_> {
        account.client.status().await?;
        Ok(metrics(monitor).await)
    };
    Router::new().route("/metrics", get(checked)).with_state(monitor)
}

pub(crate) async fn metrics(State(monitor): State<Arc<dyn Monitor>>) -> impl IntoResponse {
    ([(CONTENT_TYPE, PROMETHEUS_TEXT)], monitor.metrics().await)
}

/// Anyone may ask, so the answer has the codes of the problems and not their words.
pub(crate) fn readiness(monitor: Arc<dyn Monitor>) -> MethodRouter {
    let answer = async |State(monitor): State<Arc<dyn Monitor>>| {
        let codes: Vec<_> = monitor.obstacles().await.into_iter().map(|found| found.code).collect();
        match codes.as_slice() {
            [] => (StatusCode::OK, "ok\n".to_owned()),
            _ => (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {}\n", codes.join(", "))),
        }
    };
    get(answer).with_state(monitor)
}
