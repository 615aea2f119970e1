//! Puts the routes together behind their checks.

use std::{net::SocketAddr, sync::Arc};

use axum::{Router, http::Uri, middleware::from_fn_with_state, routing::get};
use postroad_client::front_door::{Computer, Console, Door, Monitor};
use postroad_listener::{Certificate, serve_http};
use postroad_model::{Result, refuse};
use tokio::net::TcpListener;

use crate::{
    api,
    authenticate::{self, Accounts},
    console,
    guard::{self, Guard},
    metrics, problem,
    relay::{self, Relay},
    sessions::Sessions,
    settings::Settings,
};

/// Settings that have been checked and are ready to serve.
pub struct Server {
    tls: Option<Arc<Certificate>>,
    settings: Settings,
}

impl Server {
    /// Reads the certificate, and checks that it is safe to serve at `address`.
    pub fn new(address: SocketAddr, settings: Settings) -> Result<Self> {
        let tls =
            Certificate::load("http", settings.certificate.as_deref(), settings.key.as_deref())?;
        if tls.is_none() && !address.ip().is_loopback() && !settings.allow_plain {
            refuse!(
                InvalidConfiguration,
                "HTTP at {address} would carry tokens and messages unencrypted beyond this machine; give --http-certificate and --http-key, or choose that with --http-allow-plain"
            );
        }
        Ok(Self { tls, settings })
    }

    pub fn certificate(&self) -> Option<Arc<Certificate>> {
        self.tls.clone()
    }

    /// Returns the console, and a future that answers requests for as long as it is polled.
    /// `address` is the listener's.
    pub fn start(
        self,
        listener: TcpListener,
        address: SocketAddr,
        computer: Arc<dyn Computer>,
        monitor: Arc<dyn Monitor>,
    ) -> (Arc<dyn Console>, impl Future<Output = ()>) {
        let (settings, has_tls) = (&self.settings, self.tls.is_some());
        let guard = Arc::new(Guard::new(settings, has_tls, computer.name()));
        let sessions = Arc::new(Sessions::new(settings.url(has_tls, address)));
        let accounts = Arc::new(Accounts::new(computer.clone(), sessions.clone()));
        let has_open_metrics = address.ip().is_loopback() || settings.open_metrics;
        let (open_metrics, guarded_metrics) = match has_open_metrics {
            true => (metrics::open_routes(monitor.clone()), Router::new()),
            false => (Router::new(), metrics::routes(monitor.clone())),
        };
        let routes = api::routes()
            .merge(guarded_metrics)
            .merge(console::routes(sessions.clone()))
            .route_layer(from_fn_with_state(accounts, authenticate::require_token))
            .merge(console::open_routes(sessions.clone(), computer.clone()))
            .merge(open_metrics)
            .fallback(problem::no_such_route)
            .method_not_allowed_fallback(problem::no_such_method);
        // A follower's guard has checked what it passes on.
        let relayed = relay::serve(computer.relayed(Door::Http), routes.clone(), may_wait);
        let relay = Arc::new(Relay { computer, monitor: monitor.clone(), has_open_metrics });
        let routes = routes
            .layer(from_fn_with_state(relay, relay::unless_leading))
            .layer(from_fn_with_state(guard, guard::check))
            // Outside the guard: health checks come with any Host, and the answers tell no secret.
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", metrics::readiness(monitor));
        let direct = serve_http(listener, self.tls, routes, may_wait);
        (sessions, async { tokio::join!(direct, relayed).0 })
    }
}

fn may_wait(target: &Uri) -> bool {
    target.query().is_some_and(|query| query.contains("wait_seconds="))
}
