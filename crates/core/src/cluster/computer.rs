//! The computer's own part in the cluster: its links, and its record.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use postroad_model::{ComputerId, Timestamp, Warning};
use postroad_protocol::Epoch;

use super::{Link, LinkId, NewKeys, Topology, exclusion, topology::weight};
use crate::{
    View,
    ledger::Proposal,
    state::directory::{MemberRecord, Peer},
};

const FIRST_RETRY: Duration = Duration::from_millis(100);
/// Low, so that a backlog starts to move within seconds of a peer's return.
const LONGEST_RETRY: Duration = Duration::from_secs(1);
/// Each new record goes to every member, so a burst of changes is published as one.
const PUBLISH_SPACING_PER_LINK: Duration = Duration::from_millis(5);
const PUBLISH_SPACING: Duration = Duration::from_millis(20);
/// Clears every version that a dead predecessor may have left with other peers.
const VERSION_LEAP: u64 = 1 << 20;
/// A peer that misses more starts than this keeps a few duplicate filters that it could drop.
const EARLIER_EPOCHS: usize = 8;
/// How long a computer that was turned away must stay connected to count as let in again. A peer
/// may yet have to hear of a removal, and a running copy takes a moment to answer.
const PROBATION: Duration = Duration::from_secs(5);

/// Where a computer stands in the network, from its configuration.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub site: String,
    pub addresses: Vec<String>,
    pub via: Vec<String>,
    pub links: BTreeMap<String, u32>,
}

#[derive(Clone, Debug)]
pub enum Output {
    /// Answer with `link_up` or `dial_failed`.
    Dial {
        peer: ComputerId,
        addresses: Vec<String>,
    },
    Close {
        link: LinkId,
        reason: String,
    },
    /// Sign the record and have the ledger learn it.
    Publish(Box<MemberRecord>),
    /// Tell every outgoing queue.
    Topology(Arc<Topology>),
    Propose(Proposal),
    Problem(Warning),
}

#[derive(Debug, Default)]
struct Dialling {
    active: bool,
    /// Whether someone asked for the link since the last attempt.
    wanted: bool,
    failures: u32,
    not_before: Timestamp,
}

/// The state machine of the computer actor.
#[derive(Debug)]
pub struct Computer {
    topology: Topology,
    topology_changed: bool,
    /// As last published.
    record: MemberRecord,
    record_stale: bool,
    publish_not_before: Timestamp,
    /// The last other life that we published above, and the version that would be its answer.
    rival: Option<(Epoch, u64)>,
    dialling: BTreeMap<ComputerId, Dialling>,
    /// The certificate that each peer showed on its latest link.
    peers: BTreeMap<ComputerId, Peer>,
    /// Set while it is connected after being turned away.
    probation_ends: Option<Timestamp>,
    /// The keys that peers know of and this computer does not, and when to stop waiting for them.
    awaited_keys: NewKeys,
    keys_due: Option<Timestamp>,
    /// The peers to keep a link to at all times.
    standing: BTreeSet<ComputerId>,
    random: fastrand::Rng,
    outputs: Vec<Output>,
}

impl Computer {
    /// `record` holds the computer's identity, epoch and keys; the rest is filled in here.
    pub fn new(mut record: MemberRecord, position: Position, view: View) -> Self {
        Position {
            site: record.site,
            addresses: record.addresses,
            via: record.via,
            links: record.links,
        } = position;
        let earlier = view.directory.get(record.id);
        record.version = earlier.map_or(0, |earlier| earlier.version).max(view.me.first_version());
        record.revoked_keys = earlier.map_or_else(Vec::new, |earlier| earlier.revoked_keys.clone());
        if let Some(earlier) = earlier.filter(|earlier| earlier.has_run()) {
            let epochs = [&earlier.epoch].into_iter().chain(&earlier.earlier_epochs);
            record.earlier_epochs = epochs.copied().take(EARLIER_EPOCHS).collect();
        }
        let mut dialling: BTreeMap<ComputerId, Dialling> = BTreeMap::new();
        if earlier.is_some_and(|earlier| earlier.addresses != record.addresses) {
            // Those who dial us have the old address, and can learn the new one only from us.
            for peer in view
                .directory
                .members()
                .filter(|peer| peer.id != record.id && weight(&record, peer).is_some())
            {
                dialling.entry(peer.id).or_default().wanted = true;
            }
        }
        let mut computer = Self {
            topology: Topology {
                view: view.clone(),
                links: BTreeMap::new(),
                shut_out: None,
                turned_away: view.stored_exclusion(),
            },
            topology_changed: true,
            random: fastrand::Rng::with_seed(record.epoch),
            record,
            record_stale: true,
            publish_not_before: Timestamp::default(),
            rival: None,
            dialling,
            peers: BTreeMap::new(),
            probation_ends: None,
            awaited_keys: NewKeys::default(),
            keys_due: None,
            standing: BTreeSet::new(),
            outputs: Vec::new(),
        };
        computer.handle_view(view);
        computer
    }

    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    /// Why a link with this peer must be refused, if it must.
    pub fn refusal(&self, peer: &Peer) -> Option<String> {
        let name = &self.record.name;
        if peer.id == self.record.id {
            return Some(format!("{name} has reached itself, or a copy of itself"));
        }
        let revoked = self.topology.view.directory.revocation(peer).map(str::to_owned);
        // Not in the words that it was told, which the peer would take to be about itself.
        let aside =
            || format!("{name} is shut out of the cluster; `postroad health` there says why");
        revoked.or_else(|| self.topology.shut_out.is_some().then(aside))
    }

    pub fn handle_view(&mut self, view: View) {
        self.topology_changed |= !Arc::ptr_eq(&view.directory, &self.topology.view.directory);
        self.topology.view = view.clone();
        let queues = view.catalog.queues().filter_map(|queue| queue.listing()).collect();
        let report_queue = view.catalog.computer.properties.report_queue.clone();
        self.amend(|record| &mut record.queues, queues);
        self.amend(|record| &mut record.report_queue, report_queue);
        self.amend(|record| &mut record.next_queue, view.catalog.next_queue);

        if let Some(problem) = view.directory.revocation(&view.me).and_then(exclusion::problem) {
            self.shut_out(problem);
        } else if let Some(known) = view.directory.get(self.record.id) {
            self.meet_own_record(known);
        }
        for peer in self.peers.values() {
            if let (Some(link), Some(reason)) = (self.topology.link(peer.id), self.refusal(peer)) {
                self.outputs.push(Output::Close { link, reason });
            }
        }
        self.standing = self.standing_peers();
    }

    /// Takes a peer's news before its link is up. Routes then wait for the records, or a backlog
    /// would rush out sealed for a revoked key.
    pub fn handle_new_keys(&mut self, keys: NewKeys) {
        self.awaited_keys.0.extend(keys.0);
    }

    pub fn handle_link_up(&mut self, peer: &Peer, link: LinkId) {
        // The peer may have been removed since it was let in.
        self.outputs.extend(self.refusal(peer).map(|reason| Output::Close { link, reason }));
        self.dialling.remove(&peer.id);
        self.peers.insert(peer.id, peer.clone());
        self.topology.links.insert(peer.id, Link::Up(link));
        self.topology_changed = true;
    }

    pub fn handle_link_down(
        &mut self,
        peer: ComputerId,
        link: LinkId,
        error: String,
        now: Timestamp,
    ) {
        if self.topology.link(peer) == Some(link) {
            self.back_off(peer, error, false, now);
        }
    }

    pub fn handle_dial_failed(&mut self, peer: ComputerId, error: String, now: Timestamp) {
        if self.topology.link(peer).is_none() {
            self.back_off(peer, error, true, now);
        }
    }

    /// Takes the words with which a peer closed a connection, once that is known to be down.
    /// A computer that is shut out seldom gets to read so in the directory.
    pub fn handle_farewell(&mut self, peer: &Peer, words: &str) {
        let Some(problem) = exclusion::problem(words).filter(|_| self.refusal(peer).is_none())
        else {
            return;
        };
        // One peer's word does not outweigh another's welcome.
        if !self.topology.is_connected() {
            self.set_turned_away(Some(problem.message.clone()));
        }
        self.outputs.push(Output::Problem(problem));
    }

    /// Asks for one attempt to reach a peer. A failure changes the topology, upon which whoever
    /// still needs the link asks again.
    pub fn handle_want(&mut self, peer: ComputerId) {
        if self.topology.link(peer).is_none() {
            self.dialling.entry(peer).or_default().wanted = true;
        }
    }

    /// What to do now. Call it after each event, and at `next_deadline`.
    pub fn poll(&mut self, now: Timestamp) -> Vec<Output> {
        let directory = self.topology.view.directory.clone();
        if self.topology.shut_out.is_none() {
            if self.record.router && self.topology_changed {
                let up =
                    self.topology.links.keys().filter(|peer| self.topology.link(**peer).is_some());
                let mut names: Vec<String> =
                    up.filter_map(|peer| Some(directory.get(*peer)?.name.clone())).collect();
                names.sort();
                self.amend(|record| &mut record.connected, names);
            }
            self.publish(now);
            self.serve_probation(now);
            for peer in self.standing.clone() {
                self.handle_want(peer);
            }
            for (peer, dialling) in &mut self.dialling {
                if dialling.wanted && !dialling.active && dialling.not_before <= now {
                    dialling.wanted = false;
                    if let Some(record) = directory.get(*peer) {
                        dialling.active = true;
                        self.outputs.push(Output::Dial {
                            peer: *peer,
                            addresses: record.addresses.clone(),
                        });
                    }
                }
            }
        }
        if !self.awaits_keys(now) && std::mem::take(&mut self.topology_changed) {
            self.outputs.push(Output::Topology(Arc::new(self.topology.clone())));
        }
        std::mem::take(&mut self.outputs)
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        let dials = self.dialling.values().filter(|dialling| dialling.wanted && !dialling.active);
        let publish = self.record_stale.then_some(self.publish_not_before);
        dials
            .map(|dialling| dialling.not_before)
            .chain(publish)
            .chain(self.probation_ends)
            .chain(self.keys_due)
            .min()
            .filter(|_| self.topology.shut_out.is_none())
    }

    fn amend<T: PartialEq>(&mut self, field: fn(&mut MemberRecord) -> &mut T, value: T) {
        let field = field(&mut self.record);
        self.record_stale |= *field != value;
        *field = value;
    }

    fn publish(&mut self, now: Timestamp) {
        let spacing = PUBLISH_SPACING + PUBLISH_SPACING_PER_LINK * self.topology.links.len() as u32;
        if self.record_stale && self.publish_not_before <= now {
            self.record_stale = false;
            self.publish_not_before = now + spacing;
            self.record.version += 1;
            self.outputs.push(Output::Publish(Box::new(self.record.clone())));
        }
    }

    fn awaits_keys(&mut self, now: Timestamp) -> bool {
        let due = self.keys_due.unwrap_or(now + NewKeys::PATIENCE);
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

    /// The ledger stores it, and refuses remote sends while it is set.
    fn set_turned_away(&mut self, reason: Option<String>) {
        if self.topology.turned_away != reason {
            let proposal = exclusion::store(&self.topology.view.me, reason.clone());
            self.outputs.push(Output::Propose(proposal));
            (self.topology.turned_away, self.topology_changed) = (reason, true);
        }
    }

    fn back_off(&mut self, peer: ComputerId, error: String, dialled: bool, now: Timestamp) {
        let dialling = self.dialling.entry(peer).or_default();
        let pause = (FIRST_RETRY * (1 << dialling.failures.min(8))).min(LONGEST_RETRY);
        dialling.active = false;
        dialling.failures += 1;
        dialling.not_before = now + pause.mul_f64(0.5 + self.random.f64() / 2.0);
        let dials = self
            .topology
            .view
            .directory
            .get(peer)
            .is_some_and(|peer| peer.router || peer.via.is_empty());
        let retry_at = dials.then_some(dialling.not_before);
        self.topology.links.insert(peer, Link::Down { error, retry_at, dialled });
        self.topology_changed = true;
    }

    /// Every router that is a neighbour or, for want of one, the founder, so the directory spreads.
    fn standing_peers(&self) -> BTreeSet<ComputerId> {
        let others =
            || self.topology.view.directory.members().filter(|peer| peer.id != self.record.id);
        let routers = others()
            .filter(|peer| peer.router && peer.has_run() && weight(&self.record, peer).is_some());
        let routers: BTreeSet<ComputerId> = routers.map(|peer| peer.id).collect();
        if routers.is_empty() {
            return others().filter(|peer| peer.founder).map(|peer| peer.id).collect();
        }
        routers
    }

    /// Publishes above a record that an earlier life left behind. If that life answers in kind, it
    /// is a running copy, and the one that started later stands aside.
    fn meet_own_record(&mut self, known: &MemberRecord) {
        let ours = (self.record.version, self.record.epoch);
        let first_record_is_due = self.publish_not_before == Timestamp::default();
        if first_record_is_due
            || (known.version, known.epoch) <= ours
            || known.epoch == self.record.epoch
        {
            return;
        }
        let name = &self.record.name;
        if self
            .rival
            .is_some_and(|(epoch, version)| epoch == known.epoch && version < known.version)
        {
            let clash = format!(
                "another computer is running as {name}, from a copy of the same data directory; stop one, or run `postroad computer reidentify` on it"
            );
            let start = |of: &MemberRecord, other| (of.follows(other), of.started_at, of.epoch);
            if start(known, &self.record) < start(&self.record, known) {
                return self.shut_out(Warning::new("clone", clash));
            }
            self.outputs.push(Output::Problem(Warning::new("clone", clash)));
        } else {
            let message = format!(
                "the cluster knew a later state of {name} than its data directory held, so it was wiped, restored or copied; what it handled in between may be lost or repeated"
            );
            self.outputs.push(Output::Problem(Warning::new("rolled_back", message)));
        }
        self.record.version = known.version.saturating_add(VERSION_LEAP);
        // A dead life may have made one leap of its own, but none from this version.
        self.rival = Some((known.epoch, self.record.version.saturating_add(VERSION_LEAP)));
        self.record_stale = true;
    }

    fn shut_out(&mut self, problem: Warning) {
        if self.topology.shut_out.is_none() {
            self.set_turned_away(Some(problem.message.clone()));
            self.topology.shut_out = Some(problem.message.clone());
            self.topology_changed = true;
            self.outputs.push(Output::Problem(problem));
        }
    }
}
