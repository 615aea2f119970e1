//! The writer thread, which drives the real pipeline, and a log that takes its time.

use std::{collections::VecDeque, time::Duration};

use postroad_model::{Class, Result, Timestamp, inquiry::State};

use super::{Answer, Client, FakeDisk, FakeKeys, HostId, Ticket, World};
use crate::{
    Commit, Ledger,
    cluster::{Document, LinkId},
    inquiry::Round,
    ledger::{Batch, Context, Outcome, Proposal},
    pipeline::{Announcement, CommitLog, Job, Next, Pace, Pipeline},
    planted, session,
};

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
    /// The requests of a session's submission.
    Requests(Vec<Ticket>),
    /// A session that takes no request until then.
    Paused(Client),
    Link(LinkId),
}

pub(super) struct Writer {
    pipeline: Pipeline<ReplyTo>,
    inbox: VecDeque<Job<ReplyTo>>,
    log: FakeLog,
    /// When the thread will next run, if that is planned.
    wakes_at: Option<Timestamp>,
}

#[derive(Default)]
struct FakeLog {
    unwritten: VecDeque<Commit>,
    appended: u64,
    durable: u64,
    /// Whether a commit is on its way to the disk.
    busy: bool,
    /// The commits after which the ledger was last checked against its messages, and its records.
    checked: (u64, u64),
}

/// Checking the records takes a recovery, so it waits for this many commits.
const COMMITS_PER_CHECK: u64 = 8;

impl FakeLog {
    /// With a planted bug these checks would fail first, and hide whether a promise is broken.
    fn check(&mut self, ledger: &Ledger, disk: &FakeDisk) {
        if planted::any() {
            return;
        }
        if self.appended > self.checked.0 {
            self.checked.0 = self.appended;
            ledger.check_messages(disk.written.messages.keys().copied(), disk);
        }
        if self.durable == self.appended && self.durable >= self.checked.1 + COMMITS_PER_CHECK {
            self.checked.1 = self.durable;
            ledger.check_records(&disk.written.state, disk);
        }
    }
}

impl CommitLog for FakeLog {
    fn append(&mut self, commit: Commit) -> Result<()> {
        self.appended += 1;
        assert_eq!(commit.number, self.appended, "commits are numbered without gaps");
        self.unwritten.push_back(commit);
        Ok(())
    }

    fn durable(&mut self) -> Result<u64> {
        Ok(self.durable)
    }
}

impl World {
    pub(super) fn new_writer(&self, ledger: Ledger) -> Writer {
        let pipeline = Pipeline::new(ledger, self.limits);
        Writer { pipeline, inbox: VecDeque::new(), log: FakeLog::default(), wakes_at: None }
    }

    pub(crate) fn propose(&mut self, host: HostId, proposal: Proposal) -> Ticket {
        let ticket = self.number();
        self.submit(host, proposal, ReplyTo::Client(ticket));
        ticket
    }

    pub(crate) fn set_store_behind(&mut self, host: HostId, is_behind: bool) {
        self.process(host).writer.pipeline.set_store_behind(is_behind);
    }

    pub(crate) fn set_disk_problem(&mut self, host: HostId, problem: Option<&str>) {
        self.process(host).writer.pipeline.set_disk_problem(problem.map(str::to_owned));
    }

    /// How many messages the ledger counts, and their size.
    pub(crate) fn total(&mut self, host: HostId) -> (u64, u64) {
        self.process(host).writer.pipeline.total()
    }

    pub(super) fn submit(&mut self, host: HostId, proposal: Proposal, reply_to: ReplyTo) {
        self.log_proposals(host, std::slice::from_ref(&proposal));
        let job = match reply_to {
            ReplyTo::Nobody => Job::unanswered(proposal),
            reply_to => {
                let proposals = vec![proposal];
                let answers = self.answers_ahead(host, &proposals);
                Job::new(proposals, Pace::Prompt, reply_to).with_answers(answers)
            }
        };
        self.submit_job(host, job);
    }

    pub(super) fn log_proposals(&self, host: HostId, proposals: &[Proposal]) {
        proposals.iter().for_each(|proposal| self.log(host, || describe(proposal)));
    }

    pub(super) fn submit_job(&mut self, host: HostId, job: Job<ReplyTo>) {
        self.process(host).writer.inbox.push_back(job);
        let lag = self.lag(1);
        self.wake_writer(host, lag);
    }

    pub(super) fn end_round(&mut self, host: HostId, round: Round) {
        self.process(host).writer.pipeline.handle_round(round);
        let lag = self.lag(1);
        self.wake_writer(host, lag);
    }

    pub(super) fn plugin_state(&self, host: HostId) -> &State {
        self.running(host).writer.pipeline.plugin_state()
    }

    pub(super) fn with_context<T>(&self, host: HostId, with: impl FnOnce(Context<'_>) -> T) -> T {
        let (now, wall, host) = (self.clock(host), self.wall_clock(host), &self.hosts[host]);
        with(Context {
            now,
            wall,
            disk: &host.disk,
            keys: &FakeKeys::of(&host.peer),
            policy: &host.plugin,
        })
    }

    fn wake_writer(&mut self, host: HostId, after: Duration) {
        let at = self.now + after;
        let wakes_at = &mut self.process(host).writer.wakes_at;
        if wakes_at.is_none_or(|planned| at < planned) {
            *wakes_at = Some(at);
            self.plan_on(host, at, move |world| {
                if world.process(host).writer.wakes_at.take_if(|planned| *planned == at).is_some() {
                    world.run_writer(host);
                }
            });
        }
    }

    /// Takes some of the jobs that have come in, and advances the pipeline as far as it goes.
    fn run_writer(&mut self, host: HostId) {
        let mut process = self.hosts[host].process.take().expect("the computer runs");
        let Writer { pipeline, inbox, log, .. } = &mut process.writer;
        let count =
            if self.random.bool() { inbox.len() } else { self.random.usize(..=inbox.len()) };
        inbox.drain(..count).for_each(|job| pipeline.submit(job));
        let (appended_before, mut rounds) = (log.appended, Vec::new());
        let next = self.with_context(host, |context| {
            loop {
                let next = pipeline.advance(context, log, &Vec::new).expect("the fakes never fail");
                rounds.extend(pipeline.poll_rounds(context));
                if next != Next::Now {
                    break next;
                }
            }
        });
        let announcements: Vec<_> = std::iter::from_fn(|| pipeline.poll_announcement()).collect();
        let (has_jobs, has_appended) = (!inbox.is_empty(), log.appended > appended_before);
        if let Some(ledger) = pipeline.ledger_between_batches() {
            log.check(ledger, &self.hosts[host].disk);
        }
        self.hosts[host].process = Some(process);

        rounds.into_iter().for_each(|round| self.ask_round(host, round));
        for announcement in announcements {
            self.announce(host, announcement);
            if self.fails_at(host, CommitPoint::Answered) {
                return;
            }
        }
        if has_appended && self.fails_at(host, CommitPoint::Decided) {
            return;
        }
        if let Next::At(at) = next {
            self.wake_writer(host, at.since(self.clock(host)));
        }
        if has_jobs {
            let lag = self.lag(1);
            self.wake_writer(host, lag);
        }
        match self.hosts[host].replicas {
            Some(_) => self.propose_entries(host),
            None => self.write_next(host),
        }
    }

    pub(super) fn appended(&self, host: HostId) -> u64 {
        self.running(host).writer.log.appended
    }

    pub(super) fn report_durable(&mut self, host: HostId, number: u64) {
        self.process(host).writer.log.durable = number;
        let lag = self.lag(1);
        self.wake_writer(host, lag);
    }

    fn propose_entries(&mut self, host: HostId) {
        while !self.running(host).is_deposed
            && let Some(commit) = self.process(host).writer.log.unwritten.pop_front()
        {
            self.propose_entry(host, commit);
            if self.fails_at(host, CommitPoint::Written) {
                return;
            }
        }
    }

    /// Writes the log's next commit, and lets the store show it once it is synced.
    fn write_next(&mut self, host: HostId) {
        let log = &mut self.process(host).writer.log;
        let busy = log.busy;
        let Some(commit) = log.unwritten.pop_front_if(|_| !busy) else { return };
        log.busy = true;
        let (number, sync) = (commit.number, commit.sync);
        self.hosts[host].disk.write(commit);
        if self.fails_at(host, CommitPoint::Written) {
            return;
        }
        let at = self.now
            + self.lag(if sync { 5 } else { 0 })
            + self.hosts[host].sync_delay * sync.into();
        self.plan_on(host, at, move |world| {
            let disk = &mut world.hosts[host].disk;
            if sync {
                disk.sync()
            } else {
                disk.apply()
            }
            if world.fails_at(host, CommitPoint::Synced) {
                return;
            }
            world.process(host).writer.log.busy = false;
            world.report_durable(host, number);
            world.write_next(host);
        });
    }

    fn announce(&mut self, host: HostId, announcement: Announcement<ReplyTo>) {
        let Batch { view, events, spans, discards, problems, tallies, .. } = announcement.batch;
        tallies.iter().for_each(|tally| tally.0());
        self.deliver(host, view, events);
        for (reply_to, outcomes) in announcement.answers {
            self.give_outcomes(host, reply_to, outcomes);
        }
        self.hosts[host].spans.extend(spans);
        self.hosts[host].problems.extend(problems);
        for (reason, count) in discards {
            *self.hosts[host].discards.entry(reason).or_default() += count;
        }
    }

    fn give_outcomes(&mut self, host: HostId, reply_to: ReplyTo, mut outcomes: Vec<Outcome>) {
        match reply_to {
            ReplyTo::Nobody => {}
            ReplyTo::Client(ticket) => match outcomes.pop() {
                Some(Outcome::Done(done)) => self.answer(ticket, Answer::Decided(done)),
                Some(Outcome::Called(answer)) => self.answer(ticket, Answer::Called(answer)),
                Some(Outcome::Imported(answer)) => self.answer(ticket, Answer::Imported(answer)),
                _ => {}
            },
            ReplyTo::Requests(tickets) => {
                let replies = session::replies(tickets, outcomes);
                replies.into_iter().for_each(|(ticket, reply)| self.give_reply(ticket, reply));
            }
            ReplyTo::Paused(client) => self.decided(client),
            ReplyTo::Link(link) => self.answer_transfers(host, link, outcomes),
        }
    }

    pub(super) fn fails_at(&mut self, host: HostId, point: CommitPoint) -> bool {
        if self.running(host).is_deposed {
            return false;
        }
        let planned = self.hosts[host].replicas.as_ref().and_then(|it| it.leader_fails_at);
        if let Some((_, afterlife)) = planned.filter(|(at, _)| *at == point) {
            self.replace_leader(host, afterlife);
            return true;
        }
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
            format!("work {:?} {:x?}", sends.collect::<Vec<_>>(), work.settlements)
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
                trip.lane_header,
                trip.failure
            )
        }
        Proposal::Learn(verified) => match &verified.document {
            Document::Member(it) => {
                format!(
                    "learns {} v{} {:x?} {:?}",
                    it.name, it.version, it.live_epochs, it.connected
                )
            }
            removal => format!("learns {removal:?}"),
        },
        Proposal::Offer(peer, offer) => {
            let it = &offer.transfer;
            format!(
                "{} offers {} bytes {:x?} round {} {:x?}",
                peer.name, offer.length, it.stamp, it.round, it.trip.lane_header
            )
        }
        Proposal::Chunk(peer, it) => {
            format!(
                "from {}: {} bytes at {} of {:x?}",
                peer.name,
                it.bytes.len(),
                it.offset,
                it.offer.transfer.stamp
            )
        }
        other => format!("{other:x?}"),
    }
}
