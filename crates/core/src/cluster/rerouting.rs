//! Which outgoing queues must look at a new topology.
//!
//! A router may hold messages for thousands of queues while links come and go all day. Only routers
//! lie on the way to another computer, so what happens to any other member concerns just the queues
//! that lead to it.

use std::collections::{BTreeMap, BTreeSet};

use postroad_model::{ComputerId, Timestamp};

use crate::{
    View,
    state::directory::{Directory, MemberRecord},
};

/// The outgoing queues whose routes may have changed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rerouted {
    all: bool,
    /// Those that lead to these members.
    targets: BTreeSet<ComputerId>,
    /// Those whose names have these hosts, which stood for a member until now.
    hosts: BTreeSet<String>,
    numbers: BTreeSet<u32>,
}

impl Rerouted {
    /// Their numbers, in the view that was last published. `None` stands for all.
    pub(crate) fn numbers(&self, view: &View) -> Option<BTreeSet<u32>> {
        let of_targets = self.targets.iter().flat_map(|target| view.outgoing_to(*target));
        let of_hosts = self.hosts.iter().flat_map(|host| view.catalog.outgoing.on_host(host));
        (!self.all)
            .then(|| of_targets.chain(of_hosts).chain(self.numbers.iter().copied()).collect())
    }
}

/// Gathers who is concerned by the changes since the last topology was given out.
#[derive(Debug, Default)]
pub(super) struct Rerouting {
    /// Present if the topology has changed, even if no route has.
    pending: Option<Rerouted>,
    /// For each peer, the last outgoing queue that asked for a link to it.
    askers: BTreeMap<ComputerId, u32>,
    /// When the other queues for a peer are to be told, if that one has not asked again.
    reminders: BTreeMap<ComputerId, Timestamp>,
    /// The members that were routers earlier in this run. Their links may still carry messages for anyone.
    former_routers: BTreeSet<ComputerId>,
}

impl Rerouting {
    /// Notes a change that concerns no route.
    pub(super) fn touch(&mut self) -> &mut Rerouted {
        self.pending.get_or_insert_default()
    }

    pub(super) fn all(&mut self) {
        self.touch().all = true;
    }

    /// For a change of the link to a peer, or of what a router says of its own link to it.
    pub(super) fn link_changed(&mut self, peer: ComputerId, directory: &Directory) {
        // One that was removed may have been a router.
        let is_router = directory.get(peer).map_or(directory.is_removed(peer), |it| it.router);
        match is_router || self.former_routers.contains(&peer) {
            true => self.all(),
            false => self.target(peer),
        }
    }

    pub(super) fn asked(&mut self, peer: ComputerId, outgoing: u32) {
        self.askers.insert(peer, outgoing);
        self.reminders.remove(&peer);
    }

    /// For a dial that failed as the one before did. No route changes, but the peer is dialled again
    /// only if a queue asks, and one is enough for that.
    pub(super) fn failed_again(&mut self, peer: ComputerId, retry_at: Timestamp) {
        let Some(asker) = self.askers.remove(&peer) else { return self.target(peer) };
        self.touch().numbers.insert(asker);
        self.reminders.insert(peer, retry_at);
    }

    /// True if it concerns every route.
    pub(super) fn follow(&mut self, me: ComputerId, before: &Directory, after: &Directory) -> bool {
        self.touch();
        let mut all = false;
        for document in after.changed_since(before.last_change()) {
            let (old, new) = (before.get(document.id), after.get(document.id));
            if old.map(place) != new.map(place) {
                all |= document.id == me || old.iter().chain(&new).any(|member| member.router);
                self.touch().hosts.extend(old.into_iter().flat_map(MemberRecord::spellings));
                self.target(document.id);
            }
            let Some((old, new)) = old.zip(new) else { continue };
            self.former_routers.extend((old.router && !new.router).then_some(new.id));
            if old.queues != new.queues {
                self.target(new.id);
            }
            // This computer knows its own links without its record.
            if new.id != me && old.connected != new.connected {
                let [old, new] = [old, new].map(|it| BTreeSet::from_iter(&it.connected));
                for member in old.symmetric_difference(&new).flat_map(|name| after.named(name)) {
                    self.link_changed(member.id, after);
                }
            }
        }
        self.touch().all |= all;
        all
    }

    /// Who is to be told, if there is a new topology to give out.
    pub(super) fn take(&mut self, now: Timestamp) -> Option<Rerouted> {
        let due: Vec<_> = self.reminders.extract_if(.., |_, at| *at <= now).collect();
        due.into_iter().for_each(|(peer, _)| self.target(peer));
        self.pending.take()
    }

    pub(super) fn next_deadline(&self) -> Option<Timestamp> {
        self.reminders.values().copied().min()
    }

    fn target(&mut self, member: ComputerId) {
        self.touch().targets.insert(member);
    }
}

/// Who a member is, where it stands in the network, and in which run.
fn place(record: &MemberRecord) -> impl PartialEq {
    (
        record.identity(),
        &record.site,
        &record.via,
        &record.link_costs,
        record.epoch,
        record.has_run(),
    )
}
