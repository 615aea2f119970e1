//! Which peers to dial, over which transport, and what a failed dial means.

use std::collections::BTreeSet;

use postroad_model::{ComputerId, Timestamp, Transport};
use postroad_protocol::Reason;

use super::{Computer, Output, addresses, has_address};
use crate::cluster::{
    topology::{LinkState, weight},
    ways::{Unreached, Ways},
};
use crate::state::directory::MemberRecord;

impl Computer {
    /// Makes it spend less on peers that stay silent.
    pub fn set_metered(&mut self, is_metered: bool) {
        self.dialling.is_metered = is_metered;
    }

    /// The addresses to tell that this computer has started: those of the neighbours that it does
    /// not dial. After a crash or a change of leader, they would keep their idle links until their
    /// next keep-alive.
    pub fn addresses_to_tell(&self) -> Vec<String> {
        let (me, directory) = (self.record.get(), &self.topology.view.directory);
        let others = directory.members().filter(|peer| peer.id != me.id && peer.has_run());
        others
            .filter(|peer| (me.router || me.tenure.is_some()) && weight(me, peer).is_some())
            .filter(|peer| !self.standing.contains(&peer.id))
            .flat_map(|peer| addresses(peer, Transport::Udp).cloned())
            .collect()
    }

    /// For a dial over UDP that made no connection.
    pub fn handle_dial_failed(&mut self, peer: ComputerId, mut reason: Reason, now: Timestamp) {
        let code = reason.code;
        if let Some(ways) = self.ways.get_mut(&peer) {
            ways.udp_failed(reason.clone(), now);
            reason = ways.cause().unwrap_or(reason);
        }
        if !self.contest.has_link(peer) {
            let retry_at = self.dialling.failed(peer, code, now);
            self.note_down(peer, reason, true, retry_at);
        }
    }

    /// For a dial over WebSocket that made no connection.
    pub fn handle_websocket_failed(&mut self, peer: ComputerId, how: Unreached, now: Timestamp) {
        let Some(ways) = self.ways.get_mut(&peer) else { return };
        let is_news = !matches!(how, Unreached::GaveWay);
        ways.websocket_failed(how, now);
        if !is_news || self.contest.has_link(peer) {
            return;
        }
        let retry_at = match self.topology.links.get(&peer) {
            Some(LinkState::Down { retry_at: Some(udp), .. }) if ways.has_udp => *udp,
            _ => ways.retry_at(),
        };
        match ways.cause() {
            Some(cause) => self.note_down(peer, cause, true, retry_at),
            // UDP may have been held back for this attempt.
            None if !ways.is_dialling_udp() => self.dialling.want(peer),
            None => {}
        }
    }

    /// The same as `handle_want`, for an outgoing queue. It is given a topology after a failure, and
    /// then asks again if it still needs the link.
    pub fn handle_want_of(&mut self, outgoing: u32, peer: ComputerId) {
        self.rerouting.asked(peer, outgoing);
        self.handle_want(peer);
    }

    /// Asks for one attempt to reach a peer. A failure changes the topology.
    pub fn handle_want(&mut self, peer: ComputerId) {
        if self.topology.link(peer).is_some() {
            return;
        }
        self.dialling.want(peer);
        let record = self.topology.view.directory.get(peer);
        if let Some(record) = record.filter(|it| has_address(it, Transport::Websocket)) {
            let ways = self.ways.entry(peer).or_default();
            ways.has_udp = has_address(record, Transport::Udp);
            ways.is_metered |= self.dialling.is_metered;
            ways.want();
        }
    }

    pub(super) fn dial(&mut self, now: Timestamp) {
        self.standing.clone().into_iter().for_each(|peer| self.handle_want(peer));
        let directory = &self.topology.view.directory;
        let of = |peer, way| {
            directory.get(peer).into_iter().flat_map(|it| addresses(it, way)).cloned().collect()
        };
        let mut over_udp = Vec::new();
        for (&peer, ways) in &mut self.ways {
            over_udp.extend(ways.due_try(now).map(|effort| (peer, effort)));
            if let Some(effort) = ways.begin_websocket(now) {
                let addresses = of(peer, Transport::Websocket);
                self.outputs.push(Output::DialWebsocket { peer, addresses, effort });
            }
        }
        let may_dial = |peer| {
            directory.get(peer).is_some() && self.ways.get(&peer).is_none_or(Ways::allows_udp)
        };
        over_udp.extend(self.dialling.begin(may_dial, now));
        for (peer, effort) in over_udp {
            self.ways.entry(peer).and_modify(Ways::udp_began);
            self.outputs.push(Output::Dial { peer, addresses: of(peer, Transport::Udp), effort });
        }
    }

    /// Every router that is a neighbour or, for want of one, those that invite, so the directory spreads.
    pub(super) fn standing_peers(&self) -> BTreeSet<ComputerId> {
        let me = self.record.get();
        let others = || self.topology.view.directory.members().filter(|peer| peer.id != me.id);
        let routers =
            others().filter(|peer| peer.router && peer.has_run() && weight(me, peer).is_some());
        let routers: BTreeSet<ComputerId> = routers.map(|peer| peer.id).collect();
        if routers.is_empty() {
            let view = &self.topology.view;
            let invites =
                |it: &&MemberRecord| it.founder || (it.router && view.holds_authority(it.id));
            return others().filter(invites).map(|peer| peer.id).collect();
        }
        routers
    }
}
