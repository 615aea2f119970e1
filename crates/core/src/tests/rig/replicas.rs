//! The log that a computer's replicas agree on, as Raft behaves. The store applies its entries only
//! through the real `Position`.

use std::collections::VecDeque;

use postroad_model::Timestamp;
use postroad_protocol::{Epoch, Tenure};

use super::{HostId, World, deposed::Afterlife, writer::CommitPoint};
use crate::{Commit, replicas::Position};

/// What outlasts each leader. The host's disk is the store that a majority has.
pub(crate) struct Replicas {
    /// Where in its next commit the leader is to be replaced, and whether it lives on.
    pub(crate) leader_fails_at: Option<(CommitPoint, Option<Afterlife>)>,
    /// Whether the log is about to refuse a write.
    pub(crate) lease_lapses: bool,
    tenure: Tenure,
    position: Position,
    /// The entries that the log has taken, and that have no quorum yet.
    tail: VecDeque<(Epoch, Commit)>,
    proposer: Proposer,
}

/// What one run knows of its writes.
#[derive(Default)]
struct Proposer {
    unapplied: VecDeque<Commit>,
    /// Whether a write was refused, and word of that is on its way.
    is_refused: bool,
    /// When the last entry gets its quorum. Nothing overtakes it.
    last_at: Timestamp,
}

impl World {
    /// Gives a running computer replicas. Its run and its links go on.
    pub(crate) fn replicate(&mut self, host: HostId) {
        self.run_until_idle();
        self.hosts[host].disk.sync();
        let tenure = Tenure { group: self.random.u64(..), term: 1 };
        let position = Position { epoch: self.running(host).epoch, number: self.appended(host) };
        self.hosts[host].replicas = Some(Replicas {
            leader_fails_at: None,
            lease_lapses: false,
            tenure,
            position,
            tail: VecDeque::new(),
            proposer: Proposer::default(),
        });
        self.process(host).tenure = Some(tenure);
        let addresses = self.hosts[host].location.addresses.clone();
        self.tell_computer(host, move |it, _| it.handle_replicas(Some(tenure), addresses));
    }

    /// Ends the leader's run with no loss of power. `start` begins that of the next.
    pub(crate) fn replace_leader(&mut self, host: HostId, afterlife: Option<Afterlife>) {
        self.log(host, || format!("loses its leader: {afterlife:?}"));
        self.seen.note("changes of leader");
        self.electing.insert(host);
        match afterlife {
            Some(afterlife) => self.depose(host, afterlife),
            None => self.kill(host),
        }
    }

    /// After a restore, the replicas are a new group, whose terms begin again.
    pub(crate) fn regroup(&mut self, host: HostId) {
        self.end_all_deposed(host);
        if let Some(replicas) = &mut self.hosts[host].replicas {
            replicas.tenure = Tenure { group: self.random.u64(..), term: 0 };
            replicas.tail.clear();
        }
    }

    /// Elects a leader for a new run, if the computer has replicas.
    pub(super) fn begin_term(&mut self, host: HostId, epoch: Epoch) -> Option<Tenure> {
        self.electing.remove(&host);
        let replicas = self.hosts[host].replicas.as_mut()?;
        replicas.tenure.term += 1;
        replicas.position = Position::begin(epoch);
        replicas.proposer = Proposer::default();
        Some(replicas.tenure)
    }

    /// A prefix of the tail commits, though nobody announces it. The rest is dropped, or now and
    /// then reaches the store after the next run has begun.
    pub(super) fn end_term(&mut self, host: HostId) {
        let Some(replicas) = &mut self.hosts[host].replicas else { return };
        replicas.leader_fails_at = None;
        for _ in 0..self.random.usize(..=replicas.tail.len()) {
            if self.apply_next_entry(host).is_some() {
                self.seen.note("entries committed but never announced");
            }
        }
        if self.random.u8(..4) > 0 {
            for _ in std::mem::take(&mut self.replicas(host).tail) {
                self.seen.note("entries lost with a leader");
            }
        }
    }

    /// Hands a commit to the log, without waiting for those before it.
    pub(super) fn propose_entry(&mut self, host: HostId, commit: Commit) {
        let is_unlucky = self.random.bool();
        let Replicas { lease_lapses, proposer, .. } = self.replicas(host);
        proposer.unapplied.push_back(commit.clone());
        if !*lease_lapses || proposer.is_refused || !is_unlucky {
            return self.take_entry(host, commit);
        }
        proposer.is_refused = true;
        self.log(host, || format!("has commit {} refused", commit.number));
        let at = self.now + self.lag(20);
        self.plan_as_leader(host, at, move |world| world.hear_refusal(host, commit.number));
    }

    fn hear_refusal(&mut self, host: HostId, number: u64) {
        if std::mem::take(&mut self.replicas(host).lease_lapses) && self.random.bool() {
            self.seen.note("refused writes that ended a run");
            return self.replace_leader(host, None);
        }
        self.seen.note("refused writes that were resubmitted");
        let proposer = &mut self.replicas(host).proposer;
        proposer.is_refused = false;
        for commit in proposer.unapplied.clone().into_iter().filter(|it| it.number >= number) {
            self.take_entry(host, commit);
        }
    }

    fn take_entry(&mut self, host: HostId, commit: Commit) {
        let epoch = self.running(host).epoch;
        let earliest = self.now + self.lag(10) + self.hosts[host].sync_delay;
        let Replicas { tail, proposer, .. } = self.replicas(host);
        tail.push_back((epoch, commit));
        proposer.last_at = proposer.last_at.max(earliest);
        let at = proposer.last_at;
        self.plan_as_leader(host, at, move |world| world.reach_quorum(host, epoch));
    }

    /// Commits the run's next entry, after any that earlier runs have left before it.
    fn reach_quorum(&mut self, host: HostId, epoch: Epoch) {
        while self.replicas(host).tail[0].0 != epoch {
            self.apply_next_entry(host);
        }
        let Some(number) = self.apply_next_entry(host) else { return };
        if !self.fails_at(host, CommitPoint::Synced) {
            self.replicas(host).proposer.unapplied.retain(|commit| commit.number > number);
            self.report_durable(host, number);
        }
    }

    /// The number of the entry's commit, unless the store passes over it.
    fn apply_next_entry(&mut self, host: HostId) -> Option<u64> {
        let Replicas { tail, position, .. } = self.replicas(host);
        let (epoch, commit) = tail.pop_front().expect("the log has an entry");
        let (number, is_of_this_run) = (commit.number, epoch == position.epoch);
        if !position.advance(Position { epoch, number }) {
            self.log(host, || format!("passes over commit {number} of {epoch:x}"));
            self.seen.note(match is_of_this_run {
                true => "entries passed over after a refused one",
                false => "entries passed over from an earlier run",
            });
            return None;
        }
        // Replicas sync every entry, express messages too.
        self.hosts[host].disk.write(commit);
        self.hosts[host].disk.sync();
        Some(number)
    }

    /// Plans a step that is dropped if the run has lost the lead by then.
    fn plan_as_leader(
        &mut self,
        host: HostId,
        at: Timestamp,
        step: impl FnOnce(&mut Self) + 'static,
    ) {
        self.plan_on(host, at, move |world| {
            if !world.running(host).is_deposed {
                step(world);
            }
        });
    }

    fn replicas(&mut self, host: HostId) -> &mut Replicas {
        self.hosts[host].replicas.as_mut().expect("the computer has replicas")
    }
}
