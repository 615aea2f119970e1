//! The applications: what they send and read, and what they know of the outcome.

use std::time::Duration;

use postroad_model::{Acks, Draft, Journal, LookupId, Select, Timestamp};
use postroad_protocol::{ActionKind, Position, ReadMode};

use super::{
    Simulation,
    layout::{PLAIN, TRANSACTIONAL},
};
use crate::{
    Access, Disk, Parting, QueueId,
    ledger::{Proposal, Settlement, Work},
    tests::rig::{Answer, HostId, Reader, Ticket, World, name, send},
};

/// A few sources and targets carry all the traffic, so that their lanes are busy.
#[derive(Clone, Copy, Debug)]
pub(super) struct Flow {
    pub(super) source: HostId,
    pub(super) target: HostId,
    pub(super) transactional: bool,
}

impl Flow {
    pub(super) fn choose(world: &mut World) -> Vec<Self> {
        let hosts = world.hosts.len();
        let any = |random: &mut fastrand::Rng| (random.usize(..hosts), random.usize(..hosts));
        // The last two computers are the farthest apart.
        let mut pairs = vec![(hosts - 2, hosts - 1); 2];
        pairs.extend([any(&mut world.random), any(&mut world.random)]);
        let flow = |(source, target)| Self { source, target, transactional: world.random.bool() };
        pairs.into_iter().map(flow).collect()
    }

    pub(super) fn queue(self) -> &'static str {
        if self.transactional { TRANSACTIONAL } else { PLAIN }
    }

    pub(super) fn destination(self, world: &World) -> String {
        format!("{}@{}", self.queue(), world.hosts[self.target].peer.name)
    }
}

#[derive(Debug)]
pub(super) struct Sent {
    pub(super) flow: Flow,
    pub(super) draft: Draft,
    pub(super) at: Timestamp,
    /// The number of the first message of the same commit.
    pub(super) first_of_commit: u32,
    /// Whether the send succeeded, if the application ever learned that.
    pub(super) acknowledged: Option<bool>,
    pub(super) confirmations: u32,
    pub(super) rejections: u32,
    /// Confirmations whose answer was lost in a crash, which left the message gone.
    pub(super) unanswered_confirmations: u32,
}

#[derive(Debug)]
pub(super) enum Request {
    /// The numbers are those of the messages that the settlements are for.
    Work(HostId, Work, Vec<u32>),
    Read(Reader, ReadMode),
}

impl Simulation {
    pub(super) fn any_flow(&mut self) -> Flow {
        self.flows[self.world.random.usize(..self.flows.len())]
    }

    pub(super) fn begin_send(&mut self) {
        let flow = self.any_flow();
        if !self.world.is_up(flow.source) {
            return;
        }
        let mut work = Work { transactional: flow.transactional, ..self.world.work(flow.source) };
        let first_of_commit = self.sent.len() as u32;
        for _ in 0..self.world.random.u8(1..=3) {
            let target = &self.world.hosts[flow.target].peer.name;
            let destination = match self.world.random.u8(..40) {
                0 => format!("missing@{target}"),
                1 => format!("{}@mistyped", flow.queue()),
                2 => format!("{}@{target}", if flow.transactional { PLAIN } else { TRANSACTIONAL }),
                _ => flow.destination(&self.world),
            };
            let draft = self.draft(flow, !destination.ends_with("mistyped"));
            work.sends.push(send(&destination, draft.clone()));
            self.sent.push(Sent {
                flow,
                draft,
                at: self.world.now,
                first_of_commit,
                acknowledged: None,
                confirmations: 0,
                rejections: 0,
                unanswered_confirmations: 0,
            });
        }
        work.idempotency_key = self.one_in(3).then(|| first_of_commit.to_string());
        self.begin_work(flow.source, work, Vec::new());
    }

    pub(super) fn begin_any_read(&mut self) {
        let flow = self.any_flow();
        self.begin_read(flow.target, flow.queue());
    }

    pub(super) fn begin_read(&mut self, host: HostId, queue: &str) {
        if !self.world.is_up(host) {
            return;
        }
        let Ok(reader) = self.world.try_open(host, queue, Access::Receive, false) else { return };
        let transactional = queue.starts_with(TRANSACTIONAL) && !self.one_in(4);
        let mode = if transactional { ReadMode::Transactional } else { ReadMode::Receive };
        let (count, wait) = match self.faults.healed {
            true => (1000, Duration::ZERO),
            false => (self.world.random.u32(1..6), self.millis(500)),
        };
        let first = Position::Select(Select::First);
        let ticket = self.world.begin_read(reader, first, mode, count, wait);
        self.requests.insert(ticket, Request::Read(reader, mode));
    }

    pub(super) fn take_answer(&mut self, ticket: Ticket, answer: Answer) {
        match (self.requests.remove(&ticket), answer) {
            (Some(Request::Work(_, work, numbers)), Answer::Decided(outcome)) => {
                for send in &work.sends {
                    self.sent[send.draft.app_specific as usize].acknowledged =
                        Some(outcome.is_ok());
                }
                let Ok(committed) = outcome else { return };
                self.count("retries that were recognized", committed.repeated.into());
                for (settlement, number) in work.settlements.iter().zip(numbers) {
                    let sent = &mut self.sent[number as usize];
                    sent.confirmations += u32::from(settlement.action == ActionKind::Confirm);
                    sent.rejections += u32::from(settlement.action == ActionKind::Reject);
                }
            }
            (Some(Request::Read(reader, mode)), Answer::Read(found)) => {
                let lookups = found.unwrap_or_default().into_iter().map(|(lookup, _)| lookup);
                self.settle_read(reader, mode, lookups.collect());
            }
            _ => {}
        }
    }

    /// Ends the requests of computers that have stopped. Work with a key waits to be retried.
    pub(super) fn notice_crashes(&mut self) {
        for host in 0..self.world.hosts.len() {
            if self.world.is_up(host) || !self.down.insert(host) {
                continue;
            }
            self.count("crashes", 1);
            let is_lost = |_: &Ticket, request: &mut Request| match request {
                Request::Work(on, work, _) => *on == host && work.idempotency_key.is_none(),
                Request::Read(reader, _) => reader.host == host,
            };
            for (_, request) in self.requests.extract_if(.., is_lost) {
                let Request::Work(_, work, numbers) = request else { continue };
                for (Settlement { key, action, .. }, number) in work.settlements.iter().zip(numbers)
                {
                    let is_gone = self.world.hosts[host].disk.entry(*key).is_none();
                    self.sent[number as usize].unanswered_confirmations +=
                        u32::from(is_gone && *action == ActionKind::Confirm);
                }
            }
        }
    }

    pub(super) fn restart(&mut self, host: HostId) {
        self.notice_crashes();
        if !self.down.remove(&host) {
            return;
        }
        self.world.start(host);
        let is_due =
            |_: &Ticket, it: &mut Request| matches!(it, Request::Work(on, ..) if *on == host);
        for (_, request) in self.requests.extract_if(.., is_due).collect::<Vec<_>>() {
            if let Request::Work(_, work, numbers) = request {
                self.begin_work(host, work, numbers);
            }
        }
    }

    /// Once the faults are over: mends mistyped names, and reads whatever has arrived.
    pub(super) fn tidy_up(&mut self) {
        for host in 0..self.world.hosts.len() {
            for queue in [PLAIN, TRANSACTIONAL] {
                self.redirect(host, &format!("{queue}@mistyped"), &format!("{queue}@r1"));
                let Ok(local) = self.world.view(host).local(&name(queue)) else { continue };
                let depth = self.world.depth(host, local.id);
                if depth.messages > 0 {
                    self.begin_read(host, queue);
                }
                for subqueue in depth.subqueues {
                    self.begin_read(host, &format!("{queue};{}", subqueue.name));
                }
            }
        }
    }

    fn draft(&mut self, flow: Flow, target_is_known: bool) -> Draft {
        let journals =
            [Journal::Auto, Journal::None, Journal::Positive, Journal::Negative, Journal::Both];
        let mut draft = Draft::new("body")
            .app_specific(self.sent.len() as u32)
            .journal(journals[self.world.random.usize(..journals.len())])
            .priority([3, 3, 0, 7][self.world.random.usize(..4)])
            .express(!flow.transactional && self.one_in(6))
            .trace(self.one_in(5))
            .encrypt(target_is_known && self.one_in(10))
            .authenticate(self.one_in(10));
        if self.faults.timers {
            draft.time_to_reach_queue = self.one_in(4).then(|| self.millis(2000));
            draft.time_to_be_received = self.one_in(4).then(|| self.millis(4000));
        }
        // Without dead letters, only an acknowledgment can tell a failure from a loss.
        if self.one_in(6) {
            draft = draft.admin_queue(name("acks")).acks(Acks::from_bits(0xF));
        } else if matches!(draft.journal, Journal::None | Journal::Positive) {
            draft = draft.admin_queue(name("acks")).acks(Acks::NO_ARRIVAL | Acks::NO_RECEIPT);
        }
        draft
    }

    fn begin_work(&mut self, host: HostId, work: Work, numbers: Vec<u32>) {
        let ticket = self.world.propose(host, Proposal::Work(work.clone()));
        self.requests.insert(ticket, Request::Work(host, work, numbers));
    }

    fn settle_read(&mut self, reader: Reader, mode: ReadMode, lookups: Vec<LookupId>) {
        let Reader { host, queue, id } = reader;
        if !self.world.is_up(host) {
            return;
        }
        let transactional = mode == ReadMode::Transactional;
        let (mut work, mut numbers) = (Work { transactional, ..self.world.work(host) }, Vec::new());
        for lookup in lookups {
            // Its queue may have been deleted since.
            let Some(message) = self.world.message(reader, lookup) else { continue };
            let action = match if self.faults.healed { 9 } else { self.world.random.u8(..16) } {
                0 => ActionKind::Reject,
                1 => ActionKind::Move(Some("later".into())),
                2 | 3 => {
                    self.abort(host, queue, lookup);
                    continue;
                }
                // Still held when the reader goes.
                4 => continue,
                _ => ActionKind::Confirm,
            };
            work.settlements.push(reader.settlement(lookup, action));
            numbers.push(message.properties().app_specific);
        }
        if !numbers.is_empty() {
            self.begin_work(host, work, numbers);
        }
        let is_lost = !self.faults.healed && id.0 % 3 == 0;
        let parting =
            if is_lost { Parting::Lost { beside_others: false } } else { Parting::Closed };
        self.world.propose(host, Proposal::CloseReader { queue, reader: id, parting });
    }

    fn abort(&mut self, host: HostId, queue: QueueId, lookup: LookupId) {
        self.count("aborts", 1);
        let abort = Proposal::Abort { queue, messages: vec![lookup], beside_others: false };
        self.world.propose(host, abort);
    }
}
