//! What the settings mean for each part of the process: the node, HTTP and SRMP.

use std::net::SocketAddr;

use postroad_model::{Result, internal::Address, refuse};
use postroad_node::Start;
use postroad_srmp as srmp;

use super::settings::Settings;
use crate::{context::Context, failure::Outcome};

pub(super) fn node_settings(
    settings: &Settings,
    context: &Context,
) -> Outcome<postroad_node::Settings> {
    let data = settings.data.clone().map_or_else(|| context.data_directory(), Ok)?;
    let mut node = postroad_node::Settings::new(data);
    node.name = settings.name.clone();
    node.start = match &settings.join {
        Some(invite) => Start::Join(invite.clone()),
        None if settings.no_init => Start::Refuse,
        None if settings.init => Start::Init,
        None => Start::Resume,
    };
    node.listen = settings.listen;
    node.websocket = settings.websocket;
    node.advertise = settings.advertise.clone();
    node.site = settings.site.clone().unwrap_or(node.site);
    node.via = settings.via.clone();
    node.links = settings.link.iter().cloned().collect();
    node.metered = settings.metered;
    node.link_rate = settings.link_rate;
    node.disk_floor = settings.disk_floor.unwrap_or(node.disk_floor);
    let replica = &mut node.replica;
    replica.election_timeout = settings.election_timeout.unwrap_or(replica.election_timeout);
    replica.log_bytes = settings.replica_log.unwrap_or(replica.log_bytes);
    node.tracing = settings.otel.tracing();
    Ok(node)
}

pub(super) fn web_settings(settings: &Settings) -> postroad_http::Settings {
    postroad_http::Settings {
        certificate: settings.http_certificate.clone(),
        key: settings.http_key.clone(),
        allow_plain: settings.http_allow_plain,
        open_metrics: settings.http_open_metrics,
        hosts: settings.http_host.clone(),
        advertised: settings.advertise.iter().map(Address::host_and_port).collect(),
    }
}

pub(super) fn srmp_server(settings: &Settings) -> Result<Option<(SocketAddr, srmp::Server)>> {
    let given = srmp::Settings {
        certificate: settings.srmp_certificate.clone(),
        key: settings.srmp_key.clone(),
        receipts_to: settings.srmp_receipts_to.clone(),
    };
    match settings.srmp {
        Some(address) => Ok(Some((address, srmp::Server::new(given)?))),
        None if given == srmp::Settings::default() => Ok(None),
        None => refuse!(
            InvalidConfiguration,
            "SRMP is off, so its settings would do nothing; give --srmp an address, or leave them out"
        ),
    }
}
