//! Everything that can be set on `serve`.
//!
//! A field here is a flag, a `POSTROAD_*` variable and a key of the configuration file at once.
//! Describe a new one in `config/postroad.toml` and `docs/configuration.md` too.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::Parser;
use postroad_model::{Result, error, internal::Address, refuse};
use postroad_srmp::ReceiptHost;

use crate::{
    logging::{LogFormat, LogLevel},
    values,
};

const LINK_COSTS: std::ops::RangeInclusive<u32> = 1..=999_999;

#[derive(Debug, Parser)]
#[command(no_binary_name = true, about = None, long_about = None)]
pub(super) struct Settings {
    /// Where the computer keeps its identity and its messages [default: ~/.local/share/postroad]
    #[arg(long, value_name = "DIR")]
    pub(super) data: Option<PathBuf>,
    /// The name of the computer that founds the cluster [default: the host name]
    #[arg(long, value_parser = values::computer_name)]
    pub(super) name: Option<String>,
    /// Found a new cluster if the directory is empty; for a service, run `postroad init` once instead
    #[arg(long, conflicts_with = "join")]
    pub(super) init: bool,
    /// Never found a cluster, even on loopback or with --init
    #[arg(long)]
    pub(super) no_init: bool,
    /// Join a cluster, or a computer as its replica, with this invite if the directory is empty
    #[arg(long, value_name = "FILE")]
    pub(super) join: Option<PathBuf>,
    /// The UDP address for other computers and for users with a profile
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7801", value_parser = values::socket_address)]
    pub(super) listen: SocketAddr,
    /// Also take them over WebSocket at this TCP address, for where UDP is blocked [default: off]
    #[arg(long, value_name = "ADDR", value_parser = values::socket_address)]
    pub(super) websocket: Option<SocketAddr>,
    /// Where others dial this computer, if not where it listens: HOST:PORT, or a ws:// or wss:// URL; may be repeated
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',', value_parser = str::parse::<Address>)]
    pub(super) advertise: Vec<Address>,
    /// The TCP address of the HTTP API, the console, metrics and /healthz
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7802", value_parser = values::socket_address)]
    pub(super) http: SocketAddr,
    /// Serve HTTPS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE")]
    pub(super) http_certificate: Option<PathBuf>,
    /// The private key of that certificate, in PEM
    #[arg(long, value_name = "FILE")]
    pub(super) http_key: Option<PathBuf>,
    /// Serve HTTP without TLS even beyond loopback
    #[arg(long)]
    pub(super) http_allow_plain: bool,
    /// Serve /metrics without a token even beyond loopback
    #[arg(long)]
    pub(super) http_open_metrics: bool,
    /// A host name by which HTTP requests may come, or * for any; may be repeated
    #[arg(long, value_name = "HOST", value_delimiter = ',', value_parser = postroad_http::host_name)]
    pub(super) http_host: Vec<String>,
    /// Take messages from MSMQ computers over SRMP at this TCP address [default: off]
    #[arg(long, value_name = "ADDR", value_parser = values::socket_address)]
    pub(super) srmp: Option<SocketAddr>,
    /// Take SRMP over TLS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE")]
    pub(super) srmp_certificate: Option<PathBuf>,
    /// The private key of that certificate, in PEM
    #[arg(long, value_name = "FILE")]
    pub(super) srmp_key: Option<PathBuf>,
    /// An SRMP sender that receipts may be posted to; may be repeated
    #[arg(long, value_name = "HOST[:PORT]", value_delimiter = ',', value_parser = str::parse::<ReceiptHost>)]
    pub(super) srmp_receipts_to: Vec<ReceiptHost>,
    /// Computers of one site connect to each other directly [default: default]
    #[arg(long, value_parser = site)]
    pub(super) site: Option<String>,
    /// Send and receive only through this router; repeat it in order of preference
    #[arg(long, value_name = "ROUTER", value_delimiter = ',', value_parser = values::computer_name)]
    pub(super) via: Vec<String>,
    /// Link this router to a router of another site; may be repeated
    #[arg(long, value_name = "ROUTER=COST", value_delimiter = ',', value_parser = link)]
    pub(super) link: Vec<(String, u32)>,
    /// This computer's links are paid by the byte: notice outages later, and send less
    #[arg(long)]
    pub(super) metered: bool,
    /// The most that each link carries, in either direction, like 256kbit [default: no limit]
    #[arg(long, value_name = "RATE", value_parser = values::rate)]
    pub(super) link_rate: Option<u64>,
    /// Take no new messages while the disk has less free space than this [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    pub(super) disk_floor: Option<u64>,
    /// How long the leader of the replicas may be silent before another is elected [default: 300ms]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    pub(super) election_timeout: Option<Duration>,
    /// How much log a replica keeps for another that is behind [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    pub(super) replica_log: Option<u64>,
    /// The least serious events that are logged
    #[arg(long, value_name = "LEVEL", default_value = "info", ignore_case = true)]
    pub(super) log_level: LogLevel,
    /// How the log on standard error is written [default: text, or json with --json]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    pub(super) log_format: Option<LogFormat>,
    #[command(flatten)]
    pub(super) otel: super::otel::Settings,
}

/// Settings that answer one question, so that a flag for one overrides a variable for another.
pub(super) const ALTERNATIVES: [&str; 2] = ["init", "join"];

fn site(text: &str) -> Result<String> {
    values::computer_name(text).map_err(|_| {
        error!(
            InvalidArgument,
            "{text:?} is not a site's name; use letters, digits, '-', '_' and '.'"
        )
    })
}

fn link(text: &str) -> Result<(String, u32)> {
    let (router, cost) = text.split_once('=').unwrap_or((text, ""));
    match cost.trim().parse() {
        Ok(cost) if LINK_COSTS.contains(&cost) => Ok((values::computer_name(router)?, cost)),
        _ => refuse!(
            InvalidArgument,
            "{text:?} is not a link; write a router and a cost from 1 to 999999, like north=10"
        ),
    }
}
