//! Internal to Postroad: what a computer serves over HTTP.
//!
//! The API is an application of the client crate, acting as the caller's user, so it meets the
//! same rights and rules as any other.

mod account;
mod api;
mod body;
mod console;
mod extract;
mod guard;
mod leases;
mod limits;
mod listen;
mod openapi;
mod problem;
mod settings;
pub mod srmp;

use std::sync::Arc;

use axum::{middleware::from_fn_with_state, routing::get};
use postroad_node::Node;
use tokio::net::TcpListener;

pub use self::settings::{Server, Settings, host_name};
use self::{account::Accounts, guard::Guard};

impl Server {
    /// Offers the console at once, and answers requests for as long as the future is polled.
    pub fn serve(self, listener: TcpListener, node: Node) -> impl Future<Output = ()> {
        let guard = Arc::new(Guard::new(&self, node.name()));
        let accounts = Arc::new(Accounts::new(node.clone()));
        if let Ok(address) = listener.local_addr() {
            node.offer_console(self.url(address));
        }
        let routes = api::routes()
            .merge(console::routes(node.clone()))
            .route_layer(from_fn_with_state(accounts, account::admit))
            .merge(console::open_routes(node.clone()))
            .fallback(problem::no_such_route)
            .method_not_allowed_fallback(problem::no_such_method)
            .layer(from_fn_with_state(guard, guard::check))
            // Probes come with whatever Host the platform chooses, and learn nothing.
            .route("/healthz", get(async || "ok\n"));
        listen::serve(listener, self.tls, routes)
    }
}
