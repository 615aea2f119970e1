//! The writer thread: decide a batch, write it, sync it, and only then tell anyone.

use std::collections::VecDeque;

use postroad_core::{
    Change, Commit, Ledger, Table,
    cluster::LinkId,
    ledger::{Batch, Context, Outcome, Proposal},
};
use postroad_model::Class;

use super::{Answer, FakeKeys, HostId, Ticket, World};

/// A mistake made on purpose, to show that the checks can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bug {
    AcknowledgeBeforeSync,
    /// Every transfer looks new to the computer that gets it.
    NoDuplicateFilter,
    /// A target forgets at each start which transactional messages it has had.
    LanesNotStored,
    ReportOutsideCommit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CommitPoint {
    Decided,
    Written,
    Synced,
    Answered,
}

pub(super) enum ReplyTo {
    Nobody,
    Client(Ticket),
    Link(LinkId),
}

pub(super) struct Writer {
    pub(super) ledger: Ledger,
    inbox: VecDeque<(Proposal, ReplyTo)>,
    busy: bool,
}

impl Writer {
    pub(super) fn new(ledger: Ledger) -> Self {
        Self { ledger, inbox: VecDeque::new(), busy: false }
    }
}

impl World {
    pub(crate) fn propose(&mut self, host: HostId, proposal: Proposal) -> Ticket {
        let ticket = self.number();
        self.submit(host, proposal, ReplyTo::Client(ticket));
        ticket
    }

    pub(crate) fn set_disk_problem(&mut self, host: HostId, problem: Option<&str>) {
        self.process(host).writer.ledger.set_disk_problem(problem.map(str::to_owned));
    }

    /// How many messages the ledger counts, and their size.
    pub(crate) fn total(&mut self, host: HostId) -> (u64, u64) {
        self.process(host).writer.ledger.total()
    }

    pub(super) fn submit(&mut self, host: HostId, proposal: Proposal, reply_to: ReplyTo) {
        self.process(host).writer.inbox.push_back((proposal, reply_to));
        self.wake_writer(host);
    }

    pub(super) fn with_context<T>(&self, host: HostId, with: impl FnOnce(Context<'_>) -> T) -> T {
        let (now, wall, host) = (self.clock(host), self.wall_clock(host), &self.hosts[host]);
        with(Context {
            now,
            wall,
            disk: &host.disk,
            keys: &FakeKeys::of(&host.peer),
            policy: &*host.policy,
        })
    }

    fn wake_writer(&mut self, host: HostId) {
        let writer = &mut self.process(host).writer;
        if !writer.busy && !writer.inbox.is_empty() {
            writer.busy = true;
            let at = self.now + self.lag(1);
            self.plan_on(host, at, move |world| world.decide_batch(host));
        }
    }

    fn decide_batch(&mut self, host: HostId) {
        let mut process = self.hosts[host].process.take().expect("the computer runs");
        let Writer { ledger, inbox, .. } = &mut process.writer;
        let count =
            if self.random.bool() { inbox.len() } else { self.random.usize(1..=inbox.len()) };
        let (outcomes, mut batch) = self.with_context(host, |context| {
            let decide = |(proposal, reply_to)| {
                self.log(host, || describe(&proposal));
                (reply_to, ledger.decide(proposal, context))
            };
            (inbox.drain(..count).map(decide).collect::<Vec<_>>(), ledger.finish(context))
        });
        self.hosts[host].process = Some(process);

        let commit = std::mem::take(&mut batch.commit);
        let sync = commit.sync;
        if self.fails_at(host, CommitPoint::Decided) {
            return;
        }
        self.write(host, commit);
        if self.fails_at(host, CommitPoint::Written) {
            return;
        }
        let at = self.now + self.lag(if sync { 5 } else { 0 });
        if self.bug == Some(Bug::AcknowledgeBeforeSync) {
            self.plan_on(host, at, move |world| world.hosts[host].disk.sync());
            return self.announce(host, batch, outcomes);
        }
        self.plan_on(host, at, move |world| {
            if sync {
                world.hosts[host].disk.sync();
            }
            if !world.fails_at(host, CommitPoint::Synced) {
                world.announce(host, batch, outcomes);
            }
        });
    }

    fn write(&mut self, host: HostId, mut commit: Commit) {
        let disk = &mut self.hosts[host].disk;
        match self.bug {
            Some(Bug::ReportOutsideCommit) => {
                let is_report = |change: &mut Change| {
                    matches!(change, Change::Put(_, stored)
                        if stored.envelope.class == Class::REPORT && stored.trip.hops == 0)
                };
                let changes = commit.changes.extract_if(.., is_report).collect();
                disk.write(commit);
                disk.write(Commit { changes, sync: true });
            }
            Some(Bug::LanesNotStored) => {
                commit.changes.retain(|change| {
                    !matches!(change, Change::PutRecord(Table::History, key, _)
                        if key.starts_with("lane/"))
                });
                disk.write(commit);
            }
            _ => disk.write(commit),
        }
    }

    fn announce(&mut self, host: HostId, batch: Batch, outcomes: Vec<(ReplyTo, Outcome)>) {
        let Batch { view, events, spans, discards, problems, .. } = batch;
        if let Some(view) = view {
            self.process(host).view = view.clone();
            self.tell_computer(host, |computer, _| computer.handle_view(view));
            self.gossip(host);
        }
        for (queue, events) in events {
            self.deliver_events(host, queue, events);
        }
        for outcome in outcomes {
            match outcome {
                (ReplyTo::Client(ticket), Outcome::Done(done)) => {
                    self.answer(ticket, Answer::Decided(done));
                }
                (ReplyTo::Link(link), Outcome::Answer(answer)) => self.reply(host, link, answer),
                _ => {}
            }
        }
        self.hosts[host].spans.extend(spans);
        self.hosts[host].problems.extend(problems);
        for (reason, count) in discards {
            *self.hosts[host].discards.entry(reason).or_default() += count;
        }
        self.process(host).writer.busy = false;
        self.wake_writer(host);
        self.fails_at(host, CommitPoint::Answered);
    }

    fn fails_at(&mut self, host: HostId, point: CommitPoint) -> bool {
        let fails = self.hosts[host].power_fails_at == Some(point);
        if fails {
            self.log(host, || format!("loses power with a commit {point:?}"));
            self.lose_power(host);
        }
        fails
    }
}

fn describe(proposal: &Proposal) -> String {
    match proposal {
        Proposal::Work(work) => {
            let sends = work.sends.iter().map(|it| format!("#{} {}", it.draft.app_specific, it.to));
            format!("work {:?} {:x?}", sends.collect::<Vec<_>>(), work.receipts)
        }
        Proposal::Transfer(peer, transfer) => {
            let (envelope, trip) = (&transfer.envelope, &transfer.trip);
            let notices = (envelope.class == Class::ORDER_ACK).then_some(&envelope.draft.body);
            format!(
                "from {}: {} #{} for {} {:x?} round {} {:x?} {:?} {notices:?}",
                peer.name,
                envelope.class,
                envelope.draft.app_specific,
                envelope.destination,
                transfer.stamp,
                transfer.round,
                trip.sequence,
                trip.failure
            )
        }
        Proposal::Learn(verified) => match &verified.document {
            postroad_core::cluster::Document::Member(it) => {
                format!(
                    "learns {} v{} {:x?} {:?}",
                    it.name, it.version, it.live_epochs, it.connected
                )
            }
            removal => format!("learns {removal:?}"),
        },
        other => format!("{other:x?}"),
    }
}
