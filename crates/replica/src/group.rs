//! What the tasks of a replica share.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Instant, SystemTime},
};

use openraft::{LogIdOptionExt, async_runtime::WatchReceiver};
use parking_lot::Mutex;
use postroad_core::replicas::Seat;
use postroad_model::{Error, Result, error};
use tokio::sync::watch;

use crate::{
    Site, Standing,
    engine::Types,
    log::{Identity, Log},
    machine::{Machine, Raft},
    peers::{Peer, Peers},
    roster::{Id, Member, PlacedRoster, Roster},
    shared_store::Fatal,
    wire::Status,
};

pub(crate) struct Group {
    pub(crate) site: Site,
    pub(crate) me: Identity,
    /// Drawn at each start, to tell a restart from a copy.
    pub(crate) process: u64,
    pub(crate) raft: Raft,
    pub(crate) log: Log,
    pub(crate) machine: Machine,
    pub(crate) peers: Arc<Peers>,
    pub(crate) fatal: Fatal,
    /// The latest in the log, which may not be committed yet.
    pub(crate) roster: watch::Sender<Arc<PlacedRoster>>,
    /// The latest that another member has told of. A replica that was away lacks it.
    pub(crate) heard_roster: Mutex<PlacedRoster>,
    pub(crate) standing: watch::Sender<Standing>,
    /// Since when no leader has been known, while none is.
    pub(crate) leaderless_since: Mutex<Option<Instant>>,
    /// How many terms have been seen to have a leader.
    pub(crate) leaders_seen: AtomicU64,
    /// The term in which this replica has a run that takes callers.
    pub(crate) serving: watch::Sender<Option<u64>>,
    pub(crate) has_room: AtomicBool,
    /// Whether it is about to stop.
    pub(crate) is_retired: AtomicBool,
    /// Held through each change of the members or the invitations.
    pub(crate) changing: tokio::sync::Mutex<()>,
}

impl Group {
    pub(crate) fn roster(&self) -> Arc<PlacedRoster> {
        self.roster.borrow().clone()
    }

    /// What is known of a caller with this id, which says that it is `claimed`.
    pub(crate) fn recognize(&self, id: Id, claimed: &Member) -> Option<Member> {
        let (own, heard) = (self.roster(), self.heard_roster.lock());
        let latest = if heard.index() > own.index() { &*heard } else { &*own };
        let listed = [latest, &*own].into_iter().find_map(|it| it.roster.members.get(&id));
        listed.or(latest.has_sponsored(id, claimed).then_some(claimed)).cloned()
    }

    /// Takes the roster of a committed entry, which the engine's metrics may not show yet.
    pub(crate) fn learn(&self, committed: PlacedRoster) {
        self.roster.send_if_modified(|known| {
            let is_later = committed.index() > known.index();
            if is_later {
                *known = Arc::new(committed);
            }
            is_later
        });
    }

    pub(crate) fn leads(&self) -> bool {
        self.standing.borrow().leads
    }

    /// Whether no other replica is left or invited.
    pub(crate) fn is_alone(&self) -> bool {
        let is_only = |it: &PlacedRoster| it.roster.members.keys().eq([&self.me.id]);
        let (latest, state) = (self.roster(), self.machine.state.borrow());
        is_only(&latest)
            && is_only(&state.group.roster)
            && state.group.invitations.keys().all(|name| *name == self.me.member.name)
    }

    /// The engine waits while its metrics are lent, so `read` must be quick.
    pub(crate) fn metrics<T>(&self, read: impl FnOnce(&openraft::RaftMetrics<Types>) -> T) -> T {
        read(&self.raft.metrics().borrow_watched())
    }

    /// The index after the last entry of this log that is known to be committed.
    pub(crate) fn committed_end(&self) -> u64 {
        self.metrics(|metrics| metrics.local_committed.next_index())
    }

    pub(crate) fn status(&self) -> Status {
        // In this order, since an entry that is not committed may be replaced between the two.
        let committed_end = self.committed_end();
        Status {
            applied_end: self.machine.applied_end(),
            held_end: committed_end.min(self.log.index.lock().synced_end),
            has_room: self.has_room.load(Relaxed),
            wall: SystemTime::now().into(),
        }
    }

    /// Asks about any member. This replica answers with `own`.
    pub(crate) fn about<T>(&self, id: Id, own: T, read: impl FnOnce(&Peer) -> T) -> T {
        if id == self.me.id { own } else { self.peers.read(id, read) }
    }

    pub(crate) fn is_reachable(&self, id: Id) -> bool {
        self.about(id, true, Peer::is_reachable)
    }

    pub(crate) fn has_room(&self, id: Id) -> bool {
        self.about(id, self.has_room.load(Relaxed), Peer::has_room)
    }

    /// Where a member is, as far as this replica has heard.
    pub(crate) fn addresses_of(&self, id: Id) -> Vec<String> {
        let heard = self.about(id, Some(self.site.addresses.clone()), |it| it.addresses.clone());
        let listed = || Some(self.roster().roster.members.get(&id)?.addresses.clone());
        heard.or_else(listed).unwrap_or_default()
    }

    pub(crate) fn seats<'a>(&self, roster: &'a Roster) -> Vec<Seat<'a>> {
        let own = (true, self.machine.applied_end());
        let seats = roster.members.iter().map(|(&id, member)| {
            let (keeps_up, applied) =
                self.about(id, own, |it| (it.keeps_up(), it.applied_end().unwrap_or(0)));
            Seat { id, name: &member.name, votes: roster.votes(id), keeps_up, applied }
        });
        seats.collect()
    }

    /// Waits until this replica does not lead in this term.
    pub(crate) async fn deposed(&self, term: u64) {
        let mut standings = self.standing.subscribe();
        standings.wait_for(|it| !it.leads || it.tenure.term != term).await.ok();
    }

    /// Waits for what a leader has asked of the engine, for as long as it leads.
    pub(crate) async fn as_leader<T, E: std::fmt::Display>(
        &self,
        asked: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        let term = self.standing.borrow().tenure.term;
        tokio::select! {
            biased;
            outcome = asked => outcome.map_err(|cause| {
                tracing::debug!("the engine refused a change: {cause}");
                self.interrupted()
            }),
            () = self.deposed(term) => Err(self.interrupted()),
        }
    }

    fn interrupted(&self) -> Error {
        error!(
            OutcomeUnknown,
            [ListReplicas],
            "the replicas of {} were changing their leader or their voters; list them, and try again if need be",
            self.site.computer()
        )
    }
}
