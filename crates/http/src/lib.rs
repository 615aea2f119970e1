//! Internal to Postroad: what a computer serves over HTTP.
//!
//! The API is an application of the client crate, acting as the caller's user, so it meets the
//! same rights and rules as any other.

mod account;
mod api;
mod body;
mod certificate;
mod console;
mod extract;
mod guard;
mod leases;
mod limits;
mod listen;
mod metrics;
mod openapi;
mod problem;
mod settings;
pub mod srmp;

use std::sync::Arc;

use axum::{Router, middleware::from_fn_with_state, routing::get};
use postroad_node::Node;
use tokio::net::TcpListener;

use self::{account::Accounts, guard::Guard};
pub use self::{
    certificate::Certificate,
    settings::{Server, Settings, host_name},
};

impl Server {
    /// Offers the console at once, and answers requests for as long as the future is polled.
    pub fn serve(self, listener: TcpListener, node: Node) -> impl Future<Output = ()> {
        let guard = Arc::new(Guard::new(&self, node.name()));
        let accounts = Arc::new(Accounts::new(node.clone()));
        if let Ok(address) = listener.local_addr() {
            node.offer_console(self.url(address));
        }
        let on_loopback = listener.local_addr().is_ok_and(|address| address.ip().is_loopback());
        let (open_metrics, guarded_metrics) = match on_loopback || self.settings.open_metrics {
            true => (metrics::open_routes(node.clone()), Router::new()),
            false => (Router::new(), metrics::routes(node.clone())),
        };
        let routes = api::routes()
            .merge(guarded_metrics)
            .merge(console::routes(node.clone()))
            .route_layer(from_fn_with_state(accounts, account::admit))
            .merge(console::open_routes(node.clone()))
            .merge(open_metrics)
            .fallback(problem::no_such_route)
            .method_not_allowed_fallback(problem::no_such_method)
            .layer(from_fn_with_state(guard, guard::check))
            // Probes come with whatever Host the platform chooses, and learn nothing.
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", metrics::readiness(node));
        listen::serve(listener, self.tls.map(Certificate::acceptor), routes)
    }
}
