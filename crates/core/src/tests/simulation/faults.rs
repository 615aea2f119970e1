//! All that goes wrong, and the end of it.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    time::Duration,
};

use postroad_model::{
    Class, ComputerOptions, QueueOptions, Timestamp,
    inquiry::{Refusal, Routing, Subject},
    internal::SCHEDULED,
};
use postroad_protocol::call::{self, AnyChange};

use super::{
    Simulation,
    layout::{self, PLAIN, TRANSACTIONAL},
};
use crate::tests::rig::some_act;
use crate::{
    QueueId,
    cluster::Candidate,
    ledger::Proposal,
    tests::rig::{Afterlife, CommitPoint, Contents, HostId, Shape, World, name},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    Kill,
    PowerFailure,
    PowerFailureInCommit,
    Partition,
    BrokenLink,
    SlowLink,
    NarrowLine,
    NewRoute,
    ClockJump,
    Rollback,
    QueueQuota,
    ComputerQuota,
    FullDisk,
    Pause,
    Purge,
    Redirect,
    DeleteQueue,
    NewLeader,
    FrozenLeader,
    RefusedWrite,
}

/// Each fault, and one in how many runs has it. Runs with few kinds of fault reach states that
/// the others would sweep away.
const FAULTS: [(Fault, u8); 20] = [
    (Fault::Kill, 3),
    (Fault::PowerFailure, 3),
    (Fault::PowerFailureInCommit, 2),
    (Fault::Partition, 2),
    (Fault::BrokenLink, 2),
    (Fault::SlowLink, 2),
    (Fault::NarrowLine, 3),
    (Fault::NewRoute, 4),
    (Fault::ClockJump, 4),
    (Fault::Rollback, 6),
    (Fault::QueueQuota, 4),
    (Fault::ComputerQuota, 3),
    (Fault::FullDisk, 5),
    (Fault::Pause, 6),
    (Fault::Purge, 6),
    (Fault::Redirect, 6),
    (Fault::DeleteQueue, 8),
    (Fault::NewLeader, 5),
    (Fault::FrozenLeader, 4),
    (Fault::RefusedWrite, 5),
];

impl Fault {
    /// The kinds of fault for one run.
    pub(super) fn choose(random: &mut fastrand::Rng) -> Vec<Self> {
        let chosen = FAULTS.into_iter().filter(|(_, rarity)| random.u8(..*rarity) == 0);
        chosen.map(|(fault, _)| fault).collect()
    }

    pub(super) fn needs_replicas(self) -> bool {
        matches!(self, Self::NewLeader | Self::FrozenLeader | Self::RefusedWrite)
    }
}

pub(super) struct Faults {
    kinds: Vec<Fault>,
    plugin: Rc<ErraticRouter>,
    backups: BTreeMap<HostId, Contents>,
    /// Whether messages have timers.
    pub(super) timers: bool,
    /// Whether some messages are large enough to cross a narrow line in pieces.
    pub(super) large: bool,
    pub(super) healed: bool,
    pub(super) restored_at: Option<Timestamp>,
    /// Whether messages may be purged or deleted with their queue.
    pub(super) discards: bool,
    pub(super) purged: BTreeSet<(HostId, QueueId)>,
    /// The names of the queues that were ever deleted, and of those whose messages were redirected.
    pub(super) deleted: BTreeSet<String>,
    pub(super) redirected: BTreeSet<String>,
}

impl Faults {
    pub(super) fn new(world: &mut World, kinds: Vec<Fault>) -> Self {
        let random = &mut world.random;
        let plugin = Rc::new(ErraticRouter {
            active: Cell::new(random.u8(..3) == 0),
            random: RefCell::new(random.fork()),
        });
        for host in (0..world.hosts.len()).filter(|_| plugin.active.get()) {
            let (router, others) = (plugin.clone(), world.hosts[host].plugin.clone());
            world.load_plugin(host, others.route(move |it, hops| router.route(it, hops)));
        }
        Self {
            discards: kinds.contains(&Fault::Purge) || kinds.contains(&Fault::DeleteQueue),
            large: kinds.contains(&Fault::NarrowLine),
            kinds,
            plugin,
            backups: BTreeMap::new(),
            timers: world.random.u8(..3) == 0,
            healed: false,
            restored_at: None,
            purged: BTreeSet::new(),
            deleted: BTreeSet::new(),
            redirected: BTreeSet::new(),
        }
    }
}

/// A routing plugin that gives every kind of answer.
struct ErraticRouter {
    active: Cell<bool>,
    random: RefCell<fastrand::Rng>,
}

impl ErraticRouter {
    fn route(&self, subject: &Subject, candidates: &[Candidate]) -> Routing {
        let mut random = self.random.borrow_mut();
        // The checks count reports and acknowledgments, so those are never turned away.
        let may_refuse = subject.class == Class::NORMAL;
        match random.u8(..40) {
            _ if !self.active.get() || candidates.is_empty() => Routing::Default,
            0..10 => Routing::Via(candidates[random.usize(..candidates.len())].name.to_string()),
            10..13 => Routing::Delay(Duration::from_millis(random.u64(..400))),
            13 if may_refuse => Routing::Refused(Refusal::Rejected("not today".into())),
            14 => Routing::Via("nobody".into()),
            15 => Routing::Refused(Refusal::Late("too slow".into())),
            _ => Routing::Default,
        }
    }
}

impl Simulation {
    /// Does one bad thing, or undoes one.
    pub(super) fn strike(&mut self) {
        for host in 0..self.world.hosts.len() {
            if !self.one_in(3) {
                self.restart(host);
            }
        }
        let (host, other) = (self.any_host(), self.any_host());
        if self.features.bookkeeper.is_some() && self.one_in(4) {
            self.reload_plugin(other);
        }
        let Some(fault) = self.world.random.choice(&self.faults.kinds).copied() else { return };
        let has_replicas = self.world.hosts[host].replicas.is_some();
        if self.world.is_up(host) && (has_replicas || !fault.needs_replicas()) {
            self.world.log(host, || format!("fault: {fault:?}"));
            self.inflict(fault, host, other);
            self.follow_failures();
        }
    }

    pub(super) fn heal(&mut self) {
        self.faults.healed = true;
        self.faults.plugin.active.set(false);
        self.features.bookkeeper.iter().for_each(|it| it.is_erratic.set(false));
        self.world.mend_all();
        self.catch_up_clocks();
        self.finish_batches();
        for host in 0..self.world.hosts.len() {
            self.world.log(host, || "healed".into());
            self.world.hosts[host].power_fails_at = None;
            if let Some(replicas) = &mut self.world.hosts[host].replicas {
                (replicas.leader_fails_at, replicas.lease_lapses) = (None, false);
            }
            self.restart(host);
            self.world.set_disk_problem(host, None);
            let unlimited = ComputerOptions::new().quota(None).transit_quota(None);
            self.order(host, call::SetComputer { options: unlimited });
            for queue in [PLAIN, TRANSACTIONAL] {
                self.order(
                    host,
                    call::CreateQueue { queue: name(queue), options: layout::options_of(queue) },
                );
            }
            for flow in self.flows.clone() {
                let destination = name(&flow.destination(&self.world));
                self.order(host, call::PauseOutgoing { destination, paused: false });
            }
        }
    }

    /// Redirects the messages that are sure not to have left.
    pub(super) fn redirect(&mut self, host: HostId, destination: &str, to: &str) {
        for number in self.world.view(host).outgoing(&name(destination)) {
            let (to, ticket) = (name(to), self.world.number());
            self.world.tell_outgoing(host, number, move |queue, _| {
                queue.handle_redirect(&to, false, some_act(), ticket);
            });
        }
    }

    fn inflict(&mut self, fault: Fault, host: HostId, other: HostId) {
        let flow = self.any_flow();
        let (queue, destination) = (name(flow.queue()), flow.destination(&self.world));
        let most = if self.faults.large && self.one_in(2) { 40_000 } else { 1500 };
        let quota = self.world.random.bool().then(|| self.world.random.u64(..most));
        match fault {
            Fault::Kill => self.world.kill(host),
            Fault::PowerFailure => self.world.lose_power(host),
            Fault::PowerFailureInCommit => {
                use CommitPoint::{Answered, Decided, Synced, Written};
                let point = self.world.random.choice([Decided, Written, Synced, Answered]);
                self.world.hosts[host].power_fails_at = point;
            }
            Fault::Partition if self.one_in(4) => self.world.mend_all(),
            Fault::Partition if self.one_in(4) => {
                (0..self.world.hosts.len()).for_each(|other| self.world.cut(host, other));
            }
            Fault::Partition => self.world.cut(host, other),
            Fault::BrokenLink => {
                if let Some(link) = self.world.link_between(host, other) {
                    self.world.break_link(link);
                }
            }
            Fault::SlowLink => {
                let duration = self.millis(5000);
                self.world.stall(host, other, duration);
            }
            Fault::NarrowLine => {
                for other in 0..self.world.hosts.len() {
                    let random = &mut self.world.random;
                    let shape = Shape::kbit(random.u64(40..400), random.u64(..200));
                    let buffer_bytes = random.u64(..20_000);
                    self.world.shape(host, other, Shape { buffer_bytes, ..shape });
                }
            }
            Fault::NewRoute => {
                self.world.kill(host);
                let location = &mut self.world.hosts[host].location;
                location.via.reverse();
                location
                    .link_costs
                    .values_mut()
                    .for_each(|cost| *cost = self.world.random.u32(1..9));
            }
            Fault::ClockJump => {
                let reach = if self.one_in(2) { 2_000_000 } else { 7 * 86_400_000_000 };
                let micros = self.world.random.i64(-reach..reach);
                self.step_clock(host, micros);
            }
            Fault::Rollback => self.back_up_or_restore(host),
            Fault::QueueQuota => {
                self.order(
                    flow.target,
                    call::SetQueue { queue, options: QueueOptions::new().quota(quota) },
                );
            }
            Fault::ComputerQuota => {
                let options = match self.one_in(2) {
                    true => ComputerOptions::new().quota(quota),
                    false => ComputerOptions::new().transit_quota(quota),
                };
                self.order(host, call::SetComputer { options });
            }
            Fault::FullDisk => self.world.set_disk_problem(host, quota.map(|_| "no room")),
            Fault::Pause => {
                self.order(
                    host,
                    call::PauseOutgoing {
                        destination: name(&destination),
                        paused: quota.is_some(),
                    },
                );
            }
            Fault::Purge => {
                let ticket = self.world.number();
                if let Ok(local) = self.world.view(host).local(&name(&destination)) {
                    self.faults.purged.insert((host, local.id));
                    let part =
                        (self.features.schedules && self.one_in(2)).then(|| SCHEDULED.into());
                    self.world.tell_queue(host, local.id, move |it, _| {
                        it.handle_purge(&part, some_act(), ticket)
                    });
                } else if let Some(number) =
                    self.world.view(host).outgoing(&name(&destination)).pop()
                {
                    self.world.tell_outgoing(host, number, move |it, _| {
                        it.handle_purge(some_act(), ticket)
                    });
                }
            }
            Fault::Redirect => {
                let to = format!("{}@{}", flow.queue(), self.world.hosts[other].peer.name);
                self.redirect(host, &destination, &to);
                self.faults.redirected.insert(destination);
            }
            Fault::DeleteQueue if self.one_in(3) => {
                self.order(flow.target, call::DeleteQueue { queue });
                self.faults.deleted.insert(destination);
            }
            Fault::DeleteQueue => {
                let options = layout::options_of(flow.queue());
                self.order(flow.target, call::CreateQueue { queue, options });
            }
            Fault::NewLeader => self.fail_leader(host, None),
            Fault::FrozenLeader => {
                let frozen = if self.one_in(3) { self.millis(20) } else { self.millis(3000) };
                let thawed = self.millis(5000);
                self.fail_leader(host, Some(Afterlife { frozen, thawed }));
            }
            Fault::RefusedWrite => {
                self.world.hosts[host].replicas.iter_mut().for_each(|it| it.lease_lapses = true);
            }
        }
    }

    /// Now, or in its next commit.
    fn fail_leader(&mut self, host: HostId, afterlife: Option<Afterlife>) {
        use CommitPoint::{Decided, Synced, Written};
        let points = [Decided, Written, Written, Synced];
        match (points.get(self.world.random.usize(..7)), &mut self.world.hosts[host].replicas) {
            (Some(point), Some(replicas)) => replicas.leader_fails_at = Some((*point, afterlife)),
            _ => self.world.replace_leader(host, afterlife),
        }
    }

    fn back_up_or_restore(&mut self, host: HostId) {
        let Some(backup) = self.faults.backups.get(&host).cloned() else {
            self.world.hosts[host].disk.sync();
            self.faults.backups.insert(host, self.world.hosts[host].disk.written.clone());
            return;
        };
        self.world.kill(host);
        self.notice_crashes();
        self.world.hosts[host].disk.restore(backup);
        self.world.regroup(host);
        self.faults.restored_at = Some(self.world.now);
        self.count("restores", 1);
    }

    pub(super) fn order(&mut self, host: HostId, change: impl Into<AnyChange>) {
        if self.world.is_up(host) {
            self.world.propose(
                host,
                Proposal::Call(self.world.admin(host).into(), Box::new(change.into())),
            );
        }
    }
}
