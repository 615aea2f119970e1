//! Which connection becomes the link to a peer, and what the end of one means.

use postroad_model::{Timestamp, Transport, Warning};
use postroad_protocol::{Reason, ReasonCode};

use super::{Computer, Output, exclusion_problem};
use crate::{
    View,
    cluster::{
        contest::{Connection, Contender, Ending, Verdict},
        hello::{NewKeys, PeerHello},
        topology::LinkState,
        ways::{HANDSHAKE_BYTES, Unreached},
    },
    state::{directory::Peer, neighbour::LinkId},
};

impl Computer {
    /// Decides whether a connection becomes the link to its peer, which may take a ping's time.
    pub fn handle_hello(&mut self, connection: Connection, hello: PeerHello, now: Timestamp) {
        self.consider(Contender { connection, hello }, None, now);
    }

    pub fn handle_pong(&mut self, link: LinkId, now: Timestamp) {
        for (loser, served) in self.contest.outlived(link) {
            if loser.hello.epoch == served.hello.epoch {
                let reason = Reason::new(ReasonCode::SUPERSEDED, "another link is already up");
                self.note_end(&loser.connection, reason.clone(), true, now);
                self.close(loser.connection.link, reason);
                continue;
            }
            let served = served.connection;
            let words = format!(
                "two computers are running as {}, from copies of one data directory, and the one at {} is being served; stop the other, or run `postroad computer reidentify` on it",
                served.peer.name, served.address
            );
            if self.contest.note_refusal(&loser, now) {
                self.outputs.push(Output::Problem(Warning::new("clone", &words)));
            }
            self.refuse(&loser.connection, Reason::new(ReasonCode::CLONE, words), now);
        }
    }

    /// Call it once for each connection, whether or not it got as far as a hello.
    pub fn handle_closed(&mut self, connection: &Connection, ending: Ending, now: Timestamp) {
        if self.closing.remove(&connection.link) {
            return;
        }
        let Ending { reason, by_peer } = ending;
        self.note_end(connection, reason.clone(), by_peer, now);
        // Peers refuse a computer that is shut out before they send it the directory, so it
        // believes the reason that a peer in good standing gives.
        let is_trusted = by_peer && self.refusal(&connection.peer).is_none();
        if let Some(problem) = exclusion_problem(reason).filter(|_| is_trusted) {
            // While another peer keeps a link up, one refusal does not stop this computer's sends.
            if !self.topology.is_connected() {
                self.set_turned_away(Some(problem.message.clone()));
            }
            self.outputs.push(Output::Problem(problem));
        }
    }

    /// Why there must be no link with this peer, if there must not.
    pub(super) fn refusal(&self, peer: &Peer) -> Option<Reason> {
        let View { me, directory, .. } = &self.topology.view;
        let name = &me.name;
        if peer.id == me.id {
            let words = format!("{name} has reached itself, or a copy of itself");
            return Some(Reason::new(ReasonCode::SAME_COMPUTER, words));
        }
        directory.revocation(peer).or_else(|| {
            self.topology.shut_out.as_ref()?;
            let words =
                format!("{name} is shut out of the cluster; `postroad health` there says why");
            Some(Reason::new(ReasonCode::SHUT_OUT, words))
        })
    }

    pub(super) fn consider(
        &mut self,
        contender: Contender,
        silent: Option<LinkId>,
        now: Timestamp,
    ) {
        if let Some(reason) = self.refusal(&contender.connection.peer) {
            return self.refuse(&contender.connection, reason, now);
        }
        if self.contest.is_deposed(&contender, &self.topology.view.directory) {
            return self.refuse_deposed(&contender.connection, now);
        }
        match self.contest.enter(self.topology.view.me.id, contender, silent, now) {
            Verdict::Waits(pinged) => self.outputs.push(Output::Ping(pinged)),
            Verdict::Wins(winner, earlier) => {
                if let Some(earlier) = earlier {
                    self.close(
                        earlier,
                        Reason::new(ReasonCode::SUPERSEDED, "a newer link has taken over"),
                    );
                }
                self.admit(winner, now);
            }
        }
    }

    fn admit(&mut self, Contender { connection, hello }: Contender, now: Timestamp) {
        if let Some(ways) = self.ways.get_mut(&connection.peer.id) {
            ways.is_metered = hello.terms.metered || self.dialling.is_metered;
            ways.connected(&connection, now);
        }
        let Connection { link, peer, transport, .. } = connection;
        self.awaited_keys.add(hello.new_keys);
        self.unread.push(link);
        self.dialling.connected(peer.id, hello.terms.metered);
        let before = self.set_link(peer.id, LinkState::Up(link));
        self.outputs.push(Output::Admit(link));
        let has_returned =
            self.ways.contains_key(&peer.id) && matches!(before, Some(LinkState::Up(_)));
        if self.outages.remove(&peer.id).is_some() || has_returned || transport != Transport::Udp {
            let way = if transport == Transport::Udp { "" } else { " over WebSocket" };
            self.outputs.push(Output::Reconnected(format!("{}{way}", peer.name).into()));
        }
    }

    /// `reason` is worded for the peer, so this computer's own account only quotes it.
    pub(super) fn refuse(&mut self, connection: &Connection, reason: Reason, now: Timestamp) {
        let words = format!("the machine that answered was turned away, and told: {reason}");
        self.note_end(connection, Reason::new(reason.code, words), true, now);
        self.close(connection.link, reason);
    }

    pub(super) fn refuse_deposed(&mut self, connection: &Connection, now: Timestamp) {
        let words = format!("another replica leads {} now", connection.peer.name);
        self.refuse(connection, Reason::new(ReasonCode::DEPOSED, words), now);
    }

    fn close(&mut self, link: LinkId, reason: Reason) {
        self.closing.insert(link);
        self.outputs.push(Output::Close { link, reason });
    }

    /// `is_meant` is whether either side chose to end it.
    fn note_end(
        &mut self,
        connection: &Connection,
        reason: Reason,
        is_meant: bool,
        now: Timestamp,
    ) {
        let peer = connection.peer.id;
        if self.contest.remove(connection) {
            if let Some(ways) = self.ways.get_mut(&peer) {
                ways.lost(is_meant, now);
                // The peer has taken the connection over UDP, whose hello is on its way. Until that
                // comes or fails, the outgoing queues need not look for another route.
                if reason.code == ReasonCode::SUPERSEDED && ways.is_dialling_udp() {
                    return;
                }
            }
            let retry_at = self.dialling.failed(peer, reason.code, now);
            self.note_down(peer, reason, false, retry_at);
        } else if connection.dialled && connection.transport == Transport::Udp {
            if let Some(ways) = self.ways.get_mut(&peer).filter(|_| !is_meant) {
                ways.udp_let_down(connection.round_trip, now);
            }
            self.handle_dial_failed(peer, reason, now);
        } else if connection.dialled {
            let how = match reason.code {
                ReasonCode::SUPERSEDED => Unreached::GaveWay,
                _ => Unreached::Refused(reason, HANDSHAKE_BYTES),
            };
            self.handle_websocket_failed(peer, how, now);
        } else if reason.code == ReasonCode::UNSUPPORTED_VERSION
            && self.refusal(&connection.peer).is_none()
            && self.topology.links.get(&peer).is_none_or(|link| {
                matches!(link, LinkState::Down { .. }) && link.version_mismatch().is_none()
            })
        {
            // A peer that only dials out would otherwise seem never to have called.
            self.log_outage("refused a link from", peer, &connection.peer.name, &reason);
            self.set_link(peer, LinkState::Down { reason, retry_at: None, dialled: true });
        }
    }

    /// Whether to keep the new topology from the outgoing queues, because a replacement's record is
    /// on its way. A backlog would otherwise leave encrypted for the revoked key.
    pub(super) fn awaits_keys(&mut self, now: Timestamp) -> bool {
        let slowest = || self.contest.links().map(|link| link.round_trip).max().unwrap_or_default();
        let due = self.keys_due.unwrap_or_else(|| now + NewKeys::patience(slowest()));
        let waits = now < due
            && self.topology.shut_out.is_none()
            && !self.awaited_keys.are_in(&self.topology.view.directory);
        if !waits {
            self.awaited_keys = NewKeys::default();
        }
        self.keys_due = waits.then_some(due);
        waits
    }
}
