//! The computer's own part in the cluster: its links, its record, and whether it is *shut out*, as
//! it is once it has been removed or replaced, or has given way to a clone.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use postroad_model::{ComputerId, Timestamp, Transport, User, Warning, internal::Address};
use postroad_protocol::{Effort, Reason, ReasonCode};

use super::{
    contest::{Connection, Contender, Contest, Ending, Verdict},
    dialling::Dialling,
    hello::{NewKeys, PeerHello},
    own_record::{Location, OtherRun, OwnRecord},
    rerouting::{Rerouted, Rerouting},
    topology::{LinkState, Topology, weight},
    ways::{HANDSHAKE_BYTES, Unreached, Ways},
};
use crate::{
    View,
    ledger::{Management, Proposal},
    state::{
        directory::{Directory, MemberRecord, Peer},
        exclusion::EXCLUSION,
        neighbour::LinkId,
    },
};

/// How long a computer that a peer refused must stay connected to count as let in again. Another
/// peer may yet have to hear of a removal, and a running copy takes a moment to answer.
const PROBATION: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub enum Output {
    /// Answer with `handle_dial_failed`, or take the connection through the steps that
    /// [`cluster`](crate::cluster) lists.
    Dial {
        peer: ComputerId,
        addresses: Vec<String>,
        effort: Effort,
    },
    /// The same over WebSocket, where a failure is answered with `handle_websocket_failed`.
    DialWebsocket {
        peer: ComputerId,
        addresses: Vec<String>,
        /// Its patience is how long TCP has to connect. There are no knocks.
        effort: Effort,
    },
    /// The connection is the link to its peer: run its control stream.
    Admit(LinkId),
    /// Begin to read the transfers of a link that was admitted.
    ReadTransfers(LinkId),
    /// Send `ControlStream::ping`.
    Ping(LinkId),
    Close {
        link: LinkId,
        reason: Reason,
    },
    /// Sign the record and have the ledger learn it.
    Publish(Box<MemberRecord>),
    /// Publish it, and then tell the outgoing queues that `Dispatch::rerouted` gives.
    Topology(Arc<Topology>, Rerouted),
    Propose(Proposal),
    Problem(Warning),
    /// Log this. It is not repeated for each attempt that fails in the same way.
    Outage(String),
    /// Log "connected to" this peer, after an outage or a change of transport.
    Reconnected(Arc<str>),
}

/// The state machine of the computer actor.
#[derive(Debug)]
pub struct Computer {
    topology: Topology,
    rerouting: Rerouting,
    /// Whether the record may no longer name the peers that have a link.
    links_changed: bool,
    record: OwnRecord,
    dialling: Dialling,
    /// For the peers with a WebSocket address that it has sought.
    ways: BTreeMap<ComputerId, Ways>,
    /// The peers to keep a link to at all times.
    standing: BTreeSet<ComputerId>,
    contest: Contest,
    /// The connections that it has asked to close. Their ends are no news.
    closing: BTreeSet<LinkId>,
    /// The last outage that was logged for each peer.
    outages: BTreeMap<ComputerId, Reason>,
    /// Set while it is connected after a peer refused it.
    probation_ends: Option<Timestamp>,
    awaited_keys: NewKeys,
    /// When to stop waiting for `awaited_keys`.
    keys_due: Option<Timestamp>,
    /// The links that are not read from until `awaited_keys` have come, as their transfers may be
    /// signed with those keys.
    unread: Vec<LinkId>,
    outputs: Vec<Output>,
}

impl Computer {
    /// `record` holds the computer's identity, epoch and keys; the rest is filled in here.
    pub fn new(record: MemberRecord, location: Location, view: View) -> Self {
        let dialling = Dialling::new(record.epoch);
        let record = OwnRecord::new(record, location, &view);
        let (me, mut neighbours) = (record.get(), Vec::new());
        if view.directory.get(me.id).is_some_and(|earlier| earlier.addresses != me.addresses) {
            // Those who dial us have the old address, and can learn the new one only from us.
            let others = view.directory.members().filter(|peer| peer.id != me.id);
            neighbours.extend(others.filter(|peer| weight(me, peer).is_some()).map(|it| it.id));
        }
        let mut computer = Self {
            topology: Topology {
                view: view.clone(),
                links: Default::default(),
                up: Default::default(),
                shut_out: None,
                turned_away: view.stored_exclusion(),
            },
            rerouting: Rerouting::default(),
            links_changed: true,
            record,
            dialling,
            ways: BTreeMap::new(),
            standing: BTreeSet::new(),
            contest: Contest::default(),
            closing: BTreeSet::new(),
            outages: BTreeMap::new(),
            probation_ends: None,
            awaited_keys: NewKeys::default(),
            keys_due: None,
            unread: Vec::new(),
            outputs: Vec::new(),
        };
        computer.rerouting.all();
        computer.standing = computer.standing_peers();
        computer.follow_view(view);
        neighbours.into_iter().for_each(|peer| computer.handle_want(peer));
        computer
    }

    /// Makes it spend less on peers that stay silent.
    pub fn set_metered(&mut self, is_metered: bool) {
        self.dialling.is_metered = is_metered;
    }

    /// The addresses to tell that this computer has started: those of the neighbours that it does
    /// not dial. After a crash, they would keep their idle links until their next keep-alive.
    pub fn addresses_to_tell(&self) -> Vec<String> {
        let (me, directory) = (self.record.get(), &self.topology.view.directory);
        let others = directory.members().filter(|peer| peer.id != me.id && peer.has_run());
        others
            .filter(|peer| me.router && weight(me, peer).is_some())
            .filter(|peer| !self.standing.contains(&peer.id))
            .flat_map(|peer| addresses(peer, Transport::Udp).cloned())
            .collect()
    }

    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    pub fn handle_view(&mut self, view: View, now: Timestamp) {
        let same_members = view.directory.membership.is(&self.topology.view.directory.membership);
        self.follow_view(view);
        if same_members && self.topology.shut_out.is_none() {
            return;
        }
        let links = self.contest.links();
        let refused = links.filter_map(|link| Some((link.clone(), self.refusal(&link.peer)?)));
        for (connection, reason) in refused.collect::<Vec<_>>() {
            self.refuse(&connection, reason, now);
        }
    }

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

    /// What to do now. Call it after each event, and at `next_deadline`.
    pub fn poll(&mut self, now: Timestamp) -> Vec<Output> {
        for (contender, silent) in self.contest.unanswered(now) {
            self.consider(contender, Some(silent), now);
        }
        if self.topology.shut_out.is_none() {
            self.publish(now);
            self.serve_probation(now);
            self.dial(now);
        }
        if !self.awaits_keys(now) {
            self.outputs.extend(self.unread.drain(..).map(Output::ReadTransfers));
            if let Some(rerouted) = self.rerouting.take(now) {
                self.outputs.push(Output::Topology(Arc::new(self.topology.clone()), rerouted));
            }
        }
        std::mem::take(&mut self.outputs)
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        let as_member = [
            self.dialling.next_deadline(),
            self.ways.values().filter_map(Ways::next_deadline).min(),
            self.record.next_deadline(),
            self.probation_ends,
            self.keys_due.or(self.rerouting.next_deadline()),
        ];
        let as_member =
            as_member.into_iter().flatten().filter(|_| self.topology.shut_out.is_none());
        as_member.chain(self.contest.next_deadline()).min()
    }

    fn follow_view(&mut self, view: View) {
        let before = std::mem::replace(&mut self.topology.view, view.clone()).directory;
        if !Arc::ptr_eq(&view.directory, &before) {
            self.follow_directory(&before);
        }
        self.record.follow_catalog(&view);
        let other_run = match view.directory.revocation(&view.me).and_then(exclusion_problem) {
            Some(problem) => return self.shut_out(problem),
            None => view.directory.get(view.me.id).and_then(|known| self.record.meet(known)),
        };
        match other_run {
            Some(OtherRun::Prevails(problem)) => self.shut_out(problem),
            Some(OtherRun::Outranked(problem)) => self.outputs.push(Output::Problem(problem)),
            None => {}
        }
    }

    fn follow_directory(&mut self, before: &Directory) {
        let View { me, directory, .. } = self.topology.view.clone();
        let has_other_members = !directory.membership.is(&before.membership);
        if self.rerouting.follow(me.id, before, &directory) || has_other_members {
            self.standing = self.standing_peers();
        }
        self.links_changed |= has_other_members;
        for peer in directory.changed_since(before.last_change()).map(|document| document.id) {
            let has = |way| directory.get(peer).is_some_and(|it| has_address(it, way));
            self.ways.entry(peer).and_modify(|ways| ways.has_udp = has(Transport::Udp));
            if !has(Transport::Websocket) {
                self.ways.remove(&peer);
            }
            // Forget a mismatch of versions once the peer has started again, perhaps upgraded, or
            // has been removed.
            let (links, epoch) = (&mut self.topology.links, |record: &MemberRecord| record.epoch);
            if links.get(&peer).is_some_and(|link| link.version_mismatch().is_some())
                && before.get(peer).map(epoch) != directory.get(peer).map(epoch)
            {
                links.remove_mut(&peer);
            }
        }
    }

    /// Returns the state that the link had.
    fn set_link(&mut self, peer: ComputerId, state: LinkState) -> Option<LinkState> {
        use LinkState::{Down, Up};
        let before = self.topology.links.get(&peer).cloned();
        if let Some(Up(link)) = before {
            self.topology.up.remove_mut(&link);
            self.links_changed = true;
        }
        if let Up(link) = state {
            self.topology.up.insert_mut(link);
            self.links_changed = true;
        }
        match (&before, &state) {
            (
                Some(Down { reason: earlier, dialled: true, .. }),
                Down { reason, dialled: true, retry_at: Some(retry_at) },
            ) if reason == earlier => match self.standing.contains(&peer) {
                true => _ = self.rerouting.touch(),
                false => self.rerouting.failed_again(peer, *retry_at),
            },
            _ => self.rerouting.link_changed(peer, &self.topology.view.directory),
        }
        self.topology.links.insert_mut(peer, state);
        before
    }

    /// Why there must be no link with this peer, if there must not.
    fn refusal(&self, peer: &Peer) -> Option<Reason> {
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

    fn consider(&mut self, contender: Contender, silent: Option<LinkId>, now: Timestamp) {
        if let Some(reason) = self.refusal(&contender.connection.peer) {
            return self.refuse(&contender.connection, reason, now);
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
    fn refuse(&mut self, connection: &Connection, reason: Reason, now: Timestamp) {
        let words = format!("the machine that answered was turned away, and told: {reason}");
        self.note_end(connection, Reason::new(reason.code, words), true, now);
        self.close(connection.link, reason);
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

    fn note_down(&mut self, peer: ComputerId, reason: Reason, dialled: bool, retry_at: Timestamp) {
        let directory = self.topology.view.directory.clone();
        let name = directory.name_of(peer).map_or_else(|| peer.to_string(), str::to_owned);
        let what = if dialled { "cannot reach" } else { "lost the link to" };
        self.log_outage(what, peer, &name, &reason);
        let can_be_dialled = directory.get(peer).is_some_and(|it| it.router || it.via.is_empty());
        let retry_at = can_be_dialled.then_some(retry_at);
        self.set_link(peer, LinkState::Down { reason, retry_at, dialled });
    }

    fn log_outage(&mut self, what: &str, peer: ComputerId, name: &str, reason: &Reason) {
        // Each side has its own words for a mismatch of versions, and both keep dialling.
        let is_repeat = self.outages.insert(peer, reason.clone()).is_some_and(|earlier| {
            earlier == *reason
                || [earlier.code, reason.code] == [ReasonCode::UNSUPPORTED_VERSION; 2]
        });
        if !is_repeat {
            self.outputs.push(Output::Outage(format!("{what} {name}: {reason}")));
        }
    }

    fn publish(&mut self, now: Timestamp) {
        let View { me, directory, catalog } = &self.topology.view;
        if std::mem::take(&mut self.links_changed) && me.router {
            let connected = self.contest.links().filter_map(|link| directory.get(link.peer.id));
            self.record.set_connected(connected.map(|peer| peer.name.clone()).collect());
        }
        if let Some((record, problem)) =
            self.record.publish(catalog, self.topology.links.size(), now)
        {
            self.outputs.push(Output::Publish(Box::new(record)));
            self.outputs.extend(problem.map(Output::Problem));
        }
    }

    fn dial(&mut self, now: Timestamp) {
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

    /// Whether to keep the new topology from the outgoing queues, because a replacement's record is
    /// on its way. A backlog would otherwise leave encrypted for the revoked key.
    fn awaits_keys(&mut self, now: Timestamp) -> bool {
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

    fn serve_probation(&mut self, now: Timestamp) {
        let on_probation = self.topology.turned_away.is_some() && self.topology.is_connected();
        self.probation_ends = on_probation.then(|| self.probation_ends.unwrap_or(now + PROBATION));
        if self.probation_ends.take_if(|end| *end <= now).is_some() {
            self.set_turned_away(None);
        }
    }

    /// The ledger stores the reason, and refuses sends to other computers while there is one.
    fn set_turned_away(&mut self, reason: Option<String>) {
        if self.topology.turned_away != reason {
            let view = &self.topology.view;
            let stored = reason.clone().map(|reason| view.exclusion_to_store(reason));
            let admin = User::new(User::ADMIN, &view.me.name).expect("a member's name is valid");
            let order = Box::new(Management::Attach(EXCLUSION.into(), stored));
            self.outputs.push(Output::Propose(Proposal::Manage(admin, order)));
            self.topology.turned_away = reason;
            self.rerouting.touch();
        }
    }

    /// Every router that is a neighbour or, for want of one, the founder, so the directory spreads.
    fn standing_peers(&self) -> BTreeSet<ComputerId> {
        let me = self.record.get();
        let others = || self.topology.view.directory.members().filter(|peer| peer.id != me.id);
        let routers =
            others().filter(|peer| peer.router && peer.has_run() && weight(me, peer).is_some());
        let routers: BTreeSet<ComputerId> = routers.map(|peer| peer.id).collect();
        if routers.is_empty() {
            return others().filter(|peer| peer.founder).map(|peer| peer.id).collect();
        }
        routers
    }

    fn shut_out(&mut self, problem: Warning) {
        if self.topology.shut_out.is_none() {
            self.set_turned_away(Some(problem.message.clone()));
            self.topology.shut_out = Some(problem.message.clone());
            self.rerouting.all();
            self.outputs.push(Output::Problem(problem));
        }
    }
}

fn addresses(peer: &MemberRecord, transport: Transport) -> impl Iterator<Item = &String> {
    peer.addresses.iter().filter(move |address| Address::transport_of(address) == transport)
}

fn has_address(peer: &MemberRecord, transport: Transport) -> bool {
    addresses(peer, transport).next().is_some()
}

/// The problem to report, if this reason means that this computer is shut out.
fn exclusion_problem(Reason { code, words }: Reason) -> Option<Warning> {
    let code = match code {
        ReasonCode::REMOVED => "removed",
        ReasonCode::REPLACED => "replaced",
        ReasonCode::CLONE => "clone",
        _ => return None,
    };
    Some(Warning::new(code, words))
}
