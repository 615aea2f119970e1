//! What a computer says of its links.

use std::{collections::BTreeMap, time::Duration};

use postroad_model::{ComputerId, LinkInfo, Timestamp, Transport};

use super::topology::{LinkState, Topology, weight};
use crate::state::directory::MemberRecord;

/// What has been measured on all the connections with one peer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub bytes_sent: u64,
    pub bytes_received: u64,
    /// When the link last came up or went down, in wall time.
    pub since: Option<Timestamp>,
    /// The transport and the round trip of the link, if it is up.
    pub up: Option<(Transport, Duration)>,
}

/// Describes, by name, each member that has been dialled or has connected, and each that should
/// have a link at all times.
pub fn neighbours(topology: &Topology, usage: &BTreeMap<ComputerId, Usage>) -> Vec<LinkInfo> {
    let (me, directory) = (topology.view.me.id, &topology.view.directory);
    let is_standing = |peer: &MemberRecord| {
        let joins = |me: &MemberRecord| (me.router || peer.router) && weight(me, peer).is_some();
        peer.has_run() && directory.get(me).is_some_and(joins)
    };
    let describe = |peer: &MemberRecord| {
        let (state, usage) = (topology.links.get(&peer.id), usage.get(&peer.id));
        if peer.id == me || (state.is_none() && usage.is_none() && !is_standing(peer)) {
            return None;
        }
        let Usage { bytes_sent, bytes_received, since, up } = usage.copied().unwrap_or_default();
        let mut info = LinkInfo::default();
        info.peer.clone_from(&peer.name);
        (info.up, info.since) = (up.is_some(), since);
        (info.transport, info.round_trip) = up.unzip();
        (info.bytes_sent, info.bytes_received) = (bytes_sent, bytes_received);
        info.last_error = up.is_none().then(|| match (&topology.shut_out, state) {
            (Some(reason), _) => reason.clone(),
            (None, Some(LinkState::Down { reason, .. })) => reason.to_string(),
            (None, Some(LinkState::Up(_))) => "the link has just ended".into(),
            (None, None) => format!("{} has not connected since this computer started", peer.name),
        });
        Some(info)
    };
    let mut links: Vec<LinkInfo> = directory.members().filter_map(describe).collect();
    links.sort_by(|a, b| a.peer.cmp(&b.peer));
    links
}
