//! The computer's own part in the cluster: its links, its record, and whether it is *shut out*, as
//! it is once it has been removed or replaced, or has given way to a clone.

mod connections;
mod dials;
mod exclusion;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use postroad_model::{ComputerId, Timestamp, Transport, Warning, internal::Address};
use postroad_protocol::{Effort, Reason, ReasonCode, Tenure};

use super::{
    contest::Contest,
    dialling::Dialling,
    hello::NewKeys,
    own_record::{Location, OtherRun, OwnRecord},
    rerouting::{Rerouted, Rerouting},
    topology::{LinkState, Topology, weight},
    ways::Ways,
};
use crate::{
    View,
    ledger::Proposal,
    state::{
        directory::{Directory, MemberRecord},
        neighbour::LinkId,
    },
};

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

    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    pub fn handle_view(&mut self, view: View, now: Timestamp) {
        let same_members = view.directory.membership.is(&self.topology.view.directory.membership);
        let changed = view.directory.changed_since(self.topology.view.directory.last_change());
        let mut deposed = Vec::new();
        for peer in changed.map(|document| document.id) {
            self.contest.follow_tenure(peer, &view.directory);
            deposed.extend(self.contest.deposed_link(peer, &view.directory));
        }
        self.follow_view(view);
        deposed.iter().for_each(|connection| self.refuse_deposed(connection, now));
        if same_members && self.topology.shut_out.is_none() {
            return;
        }
        let links = self.contest.links();
        let refused = links.filter_map(|link| Some((link.clone(), self.refusal(&link.peer)?)));
        for (connection, reason) in refused.collect::<Vec<_>>() {
            self.refuse(&connection, reason, now);
        }
    }

    /// For when the computer gains or loses a replica. `addresses` are those of all.
    pub fn handle_replicas(&mut self, tenure: Option<Tenure>, addresses: Vec<String>) {
        self.record.set_replicas(tenure, addresses);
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
