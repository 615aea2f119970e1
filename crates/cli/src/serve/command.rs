//! Starts the node and its front doors, joins them, and stops them in order.

use std::{io, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use clap::Args;
use postroad_listener::Certificate;
use postroad_model::{Result, error};
use postroad_node::Node;
use postroad_srmp as srmp;
use serde_json::json;
use tokio::{net::TcpListener, signal::unix::Signal, task::JoinHandle};

use super::{
    flags::Flags,
    layers,
    parts::{node_settings, srmp_server, web_settings},
    plugins,
    settings::Settings,
    systemd::Starting,
};
use crate::{
    context::{Context, path_variable},
    failure::{Failure, Outcome, io_error},
    logging::{self, LogFormat},
    signals,
};

/// How long an orderly stop may take. What was acknowledged is on disk either way.
const STOP_GRACE: Duration = Duration::from_secs(30);

#[derive(Args)]
#[command(
    after_help = "Flags override POSTROAD_* variables (POSTROAD_LISTEN for --listen), which override the configuration file. Its keys are the flags' names in snake case."
)]
pub(crate) struct Serve {
    /// Read settings from this TOML file [env: POSTROAD_CONFIG]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
    /// Check the settings and exit, changing nothing
    #[arg(long)]
    check: bool,
    /// Stop when this process, which must be the parent, ends in any way
    #[arg(long, value_name = "PID", hide = true)]
    stop_with: Option<i32>,
}

impl Serve {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        if context.profile.is_some() || context.server.is_some() {
            return Err(Failure::usage(
                "serve runs a computer here and connects to none; leave out --profile and --server",
            ));
        }
        let (hangups, starting) = (signals::hangups()?, Starting::announce());
        self.stop_with.map(signals::stop_with_parent).transpose()?;
        let config = self.config.or_else(|| path_variable("POSTROAD_CONFIG"));
        let settings = layers::resolve(&self.flags.0, config.as_deref())?;
        for warning in layers::misspelt_variables().iter().chain(settings.otel.ignored()) {
            context.output.warn(warning, None);
        }
        let mut node = node_settings(&settings, context)?;
        if let Some(config) = &config {
            node.plugins = plugins::read(config, &node)?;
        }
        node.check()?;
        let web = postroad_http::Server::new(settings.http, web_settings(&settings))?;
        let srmp = srmp_server(&settings)?;
        if self.check {
            let advertise: Vec<_> = node.advertise.iter().map(ToString::to_string).collect();
            let valid = json!({
                "valid": true, "data": node.data.to_string_lossy(), "name": node.name,
                "listen": node.listen, "advertise": advertise, "http": settings.http,
                "websocket": node.websocket, "srmp": settings.srmp,
                "site": node.site, "via": node.via, "links": node.links, "disk_floor": node.disk_floor,
                "metered": node.metered, "link_rate": node.link_rate,
            });
            let (data, listen, http) = (node.data.display(), node.listen, settings.http);
            let sentence = format!("The settings are valid: data={data} quic={listen} http={http}");
            return context.output.done(&valid, sentence);
        }
        let usual = if context.output.json { LogFormat::Json } else { LogFormat::Text };
        logging::start(settings.log_level, settings.log_format.unwrap_or(usual));
        let certificates = srmp.iter().filter_map(|(_, server)| server.certificate());
        tokio::spawn(reload(hangups, certificates.chain(web.certificate()).collect()));
        serve(node, web, srmp, starting, &settings, context).await
    }
}

async fn serve(
    node: postroad_node::Settings,
    web: postroad_http::Server,
    srmp: Option<(SocketAddr, srmp::Server)>,
    starting: Starting,
    settings: &Settings,
    context: &Context,
) -> Outcome {
    let stop = signals::stop_request_without_hangup(STOP_GRACE)?;
    // The same command run twice would otherwise be told of the port, which is not the cause.
    if postroad_transport::local::connect(&node.data).await.is_ok() {
        let data = node.data.display();
        Err(error!(
            DirectoryInUse,
            "a computer is already running in {data}; stop it, or give another --data"
        ))?;
    }
    // Before the node starts, so that a taken port leaves the directory as it was.
    let (listener, http) = bind(settings.http, "--http").await?;
    let srmp = match srmp {
        Some((address, server)) => Some((bind(address, "--srmp").await?, server)),
        None => None,
    };
    // It may wait for days, so it must heed a signal.
    let Some(enrolled) = stop.run_until_cancelled(postroad_node::enrol(&node)).await else {
        return Ok(());
    };
    enrolled?;
    let node = Arc::new(Node::start(node).await?);
    let (console, web) = web.start(listener, http, node.clone(), node.clone());
    node.offer_console(console);
    let web = tokio::spawn(web);
    let srmp = match srmp {
        Some(((listener, address), server)) => {
            tracing::info!(%address, "taking SRMP");
            Some(tokio::spawn(server.start(listener, node.clone()).await?))
        }
        None => None,
    };

    let (name, quic) = (node.name(), node.quic_address());
    tracing::info!(version = env!("CARGO_PKG_VERSION"), %quic, %http, "{name} has started");
    let mut ready = json!({ "ready": true, "name": name, "quic": quic, "http": http });
    let mut line = format!("ready {name} quic={quic} http={http}");
    if let Some(address) = node.websocket_address() {
        tracing::info!(%address, "taking WebSockets");
        ready["websocket"] = json!(address);
        line += &format!(" websocket={address}");
    }
    if let Some(replica) = node.replica_name() {
        line += &format!(" replica={replica}");
        ready["replica"] = json!(replica);
    }
    // Nobody may be reading, and the computer has work to do regardless.
    let _ = context.output.done(&ready, line);
    starting.ready();

    let outcome = tokio::select! {
        () = stop.cancelled() => Ok(()),
        error = node.failed() => Err(error.into()),
    };
    // First, so that callers here are passed on to the next leader meanwhile.
    node.hand_over().await;
    web.abort();
    srmp.iter().for_each(JoinHandle::abort);
    node.stop().await;
    tracing::info!("{name} has stopped");
    outcome
}

/// Reads the certificates again at each SIGHUP.
async fn reload(mut hangups: Signal, certificates: Vec<Arc<Certificate>>) {
    while hangups.recv().await.is_some() {
        if certificates.is_empty() {
            tracing::info!("SIGHUP: there is no certificate to reload; settings need a restart");
        }
        for certificate in &certificates {
            match certificate.reload() {
                Ok(()) => tracing::info!("SIGHUP: reloaded {}", certificate.path().display()),
                Err(error) => tracing::error!("SIGHUP: the old certificate stays in use: {error}"),
            }
        }
    }
}

async fn bind(address: SocketAddr, flag: &str) -> Result<(TcpListener, SocketAddr)> {
    let bound = TcpListener::bind(address).await;
    bound.and_then(|listener| listener.local_addr().map(|at| (listener, at))).map_err(|cause| {
        if cause.kind() == io::ErrorKind::AddrInUse {
            return error!(Io, "TCP port {address} is already in use; stop what uses it, or choose another with {flag}");
        }
        let error = io_error(format!("cannot listen on {address}"), &cause);
        error!(Io, "{error}; choose another address with {flag}")
    })
}
