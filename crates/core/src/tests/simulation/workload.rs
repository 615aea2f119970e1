//! The applications: what they send, and what they know of the outcome.

use postroad_model::{Acks, Draft, Journal, Timestamp};

use super::{
    Simulation,
    layout::{PLAIN, TRANSACTIONAL},
    plugins::ASIDE,
    readers::{Batch, Reading},
};
use crate::{
    Disk, Key,
    tests::rig::{Answer, Client, Commit, HostId, Ticket, World, name, send},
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
    /// The topic that it was published to, which is on the flow's target.
    pub(super) topic: Option<usize>,
    pub(super) draft: Draft,
    pub(super) at: Timestamp,
    /// The connection that it was sent on, unless it was sent again on another.
    pub(super) session: Option<Client>,
    /// The number of the first message of the same commit.
    pub(super) first_of_commit: u32,
    /// Whether the send succeeded, if the application ever learned that.
    pub(super) acknowledged: Option<bool>,
    pub(super) confirmations: u32,
    pub(super) rejections: u32,
    /// Confirmations whose answer was lost in a crash, which left the message gone.
    pub(super) unanswered_confirmations: u32,
    /// Whether a reader that had given it back was allowed to confirm it.
    pub(super) confirmed_unheld: bool,
    /// Whether an operator held it among the scheduled messages, and so may have delayed it.
    pub(super) was_held_before_due: bool,
    pub(super) is_requeued: bool,
}

/// One action of a commit.
#[derive(Debug)]
pub(super) struct Settled {
    pub(super) key: Key,
    pub(super) number: u32,
    pub(super) fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Received,
    /// Or cancelled.
    Rejected,
    /// It was moved, or is a requeue, which the counts leave out.
    Other,
}

#[derive(Debug)]
pub(super) enum Request {
    Commit(HostId, Commit, Vec<Settled>),
    Read(Reading),
    Requeue(HostId, u32),
    /// The confirmation of a message that its reader has already given back.
    Careless(HostId, u32),
}

impl Simulation {
    pub(super) fn any_flow(&mut self) -> Flow {
        self.flows[self.world.random.usize(..self.flows.len())]
    }

    pub(super) fn begin_send(&mut self) {
        let mut flow = self.any_flow();
        let topics = self.features.topics.len();
        let topic = (topics > 0 && self.one_in(2)).then(|| self.world.random.usize(..topics));
        if let Some(topic) = topic.map(|number| &self.features.topics[number]) {
            (flow.target, flow.transactional) = (topic.host, topic.transactional);
        }
        if !self.world.is_up(flow.source) {
            return;
        }
        let mut commit = Commit { transactional: flow.transactional, ..Commit::default() };
        let (client, first_of_commit) = (self.sender(flow.source), self.sent.len() as u32);
        for _ in 0..self.world.random.u8(1..=3) {
            let target = &self.world.hosts[flow.target].peer.name;
            let other_kind = if flow.transactional { PLAIN } else { TRANSACTIONAL };
            let destination = match (topic, self.world.random.u8(..40)) {
                (Some(topic), _) => self.features.topics[topic].name.clone(),
                (_, 0) => format!("missing@{target}"),
                (_, 1) => format!("{}@mistyped", flow.queue()),
                (_, 2) => format!("{other_kind}@{target}"),
                _ => flow.destination(&self.world),
            };
            let draft = self.draft(flow, topic.is_some(), !destination.ends_with("mistyped"));
            commit.sends.push(send(&destination, draft.clone()));
            self.sent.push(Sent {
                flow,
                topic,
                draft,
                at: self.world.now,
                session: Some(client),
                first_of_commit,
                acknowledged: None,
                confirmations: 0,
                rejections: 0,
                unanswered_confirmations: 0,
                confirmed_unheld: false,
                was_held_before_due: false,
                is_requeued: false,
            });
        }
        commit.key = self.one_in(3).then(|| first_of_commit.to_string());
        self.begin_commit(client, commit, Vec::new());
    }

    pub(super) fn take_answer(&mut self, ticket: Ticket, answer: Answer) {
        match (self.requests.remove(&ticket), answer) {
            (Some(Request::Commit(_, commit, settled)), Answer::Decided(outcome)) => {
                for send in &commit.sends {
                    self.sent[send.draft.app_specific as usize].acknowledged =
                        Some(outcome.is_ok());
                }
                let Ok(committed) = outcome else { return };
                self.count("retries that were recognized", committed.repeated.into());
                for Settled { number, fate, .. } in settled {
                    let sent = &mut self.sent[number as usize];
                    sent.confirmations += u32::from(fate == Fate::Received);
                    sent.rejections += u32::from(fate == Fate::Rejected);
                }
            }
            (Some(Request::Requeue(_, number)), Answer::Decided(Ok(_))) => {
                self.count("requeues", 1);
                self.sent[number as usize].is_requeued = true;
            }
            (Some(Request::Careless(_, number)), Answer::Decided(outcome)) => {
                self.count("confirmations of released messages", 1);
                self.sent[number as usize].confirmed_unheld |= outcome.is_ok();
            }
            (Some(Request::Read(reading)), Answer::Read(queue, messages)) => {
                self.take_batch(Batch { reading, queue, messages });
            }
            (Some(Request::Read(reading)), _) => self.leave(reading.reader),
            _ => {}
        }
    }

    /// Ends the requests of computers that have stopped. A commit with a key waits to be retried.
    pub(super) fn notice_crashes(&mut self) {
        for host in 0..self.world.hosts.len() {
            if self.world.is_up(host) || !self.down.insert(host) {
                continue;
            }
            self.count("crashes", (!self.world.electing.contains(&host)).into());
            self.senders.remove(&host);
            let is_lost = |_: &Ticket, request: &mut Request| match request {
                Request::Commit(on, commit, _) => *on == host && commit.key.is_none(),
                Request::Read(reading) => reading.reader.client.host == host,
                Request::Careless(on, _) | Request::Requeue(on, _) => *on == host,
            };
            for (_, request) in self.requests.extract_if(.., is_lost) {
                let Request::Commit(_, _, settled) = request else { continue };
                for Settled { key, number, fate } in settled {
                    let is_gone = self.world.hosts[host].disk.entry(key).is_none();
                    self.sent[number as usize].unanswered_confirmations +=
                        u32::from(is_gone && fate == Fate::Received);
                }
            }
        }
    }

    /// The same, and where a leader was replaced, the next begins at once.
    pub(super) fn follow_failures(&mut self) {
        self.notice_crashes();
        while let Some(&host) = self.world.electing.first() {
            self.restart(host);
        }
    }

    pub(super) fn restart(&mut self, host: HostId) {
        self.notice_crashes();
        if !self.down.remove(&host) {
            return;
        }
        self.world.start(host);
        let is_due =
            |_: &Ticket, it: &mut Request| matches!(it, Request::Commit(on, ..) if *on == host);
        for (_, request) in self.requests.extract_if(.., is_due).collect::<Vec<_>>() {
            if let Request::Commit(_, commit, settled) = request {
                for send in &commit.sends {
                    self.sent[send.draft.app_specific as usize].session = None;
                }
                let client = self.sender(host);
                self.begin_commit(client, commit, settled);
            }
        }
    }

    /// Once the faults are over: mends mistyped names, and reads whatever has arrived.
    pub(super) fn tidy_up(&mut self) {
        for host in 0..self.world.hosts.len() {
            for queue in [PLAIN, TRANSACTIONAL].into_iter().chain(ASIDE) {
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

    fn draft(&mut self, flow: Flow, is_published: bool, target_is_known: bool) -> Draft {
        let journals =
            [Journal::Auto, Journal::Negative, Journal::Both, Journal::None, Journal::Positive];
        // Only a dead letter tells which copy has failed.
        let (journals, rarity) =
            if is_published { (&journals[..3], 4) } else { (&journals[..], 10) };
        let mut draft = self
            .content(is_published)
            .journal(journals[self.world.random.usize(..journals.len())])
            .priority([3, 3, 0, 7][self.world.random.usize(..4)])
            .express(!flow.transactional && self.one_in(6))
            .trace(self.one_in(5))
            .encrypt(target_is_known && self.one_in(rarity))
            .authenticate(self.one_in(rarity));
        if self.faults.timers {
            draft.time_to_reach_queue = self.one_in(4).then(|| self.millis(2000));
            draft.time_to_be_received = self.one_in(4).then(|| self.millis(4000));
        }
        if self.features.schedules {
            draft = self.schedule(draft, flow.target);
        }
        // Without dead letters, only an acknowledgment can tell a failure from a loss.
        if self.one_in(6) {
            draft = draft.admin_queue(name("acks")).acks(Acks::from_bits(0xF));
        } else if matches!(draft.journal, Journal::None | Journal::Positive) {
            draft = draft.admin_queue(name("acks")).acks(Acks::NO_ARRIVAL | Acks::NO_RECEIPT);
        }
        draft
    }

    /// The sends on a computer share one connection, so that its session has some to batch.
    fn sender(&mut self, host: HostId) -> Client {
        let world = &mut self.world;
        *self.senders.entry(host).or_insert_with(|| world.sign_in(host, world.admin(host)))
    }

    pub(super) fn begin_commit(&mut self, client: Client, commit: Commit, settled: Vec<Settled>) {
        let ticket = self.world.begin_commit(client, commit.clone());
        self.requests.insert(ticket, Request::Commit(client.host, commit, settled));
    }
}
