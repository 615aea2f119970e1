//! How outgoing queues reach the streams that write their messages, within the link's budget.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use postroad_core::cluster::{Budget, Claim, LineEstimate, Transmission, URGENCIES};
use postroad_model::Timestamp;
use postroad_protocol::TransferAnswer;
use tokio::sync::mpsc;

use crate::run::handles::{Mailboxes, OutgoingMessage, tell};

/// How long an estimate of the line is used. Making one takes the connection's lock.
const ESTIMATE_LIFETIME: Duration = Duration::from_millis(10);

/// What the task of one stream is told.
pub(super) enum StreamInput {
    Transmit(Vec<Transmission>),
    /// An outgoing queue, and the number of its message.
    Withdraw(u32, u64),
    Answers(Arc<[TransferAnswer]>),
}

pub(crate) struct Outlet {
    budget: Mutex<Budget>,
    /// By urgency. The budget bounds what waits in them.
    streams: [mpsc::UnboundedSender<StreamInput>; URGENCIES],
    /// One bit for each urgency that has had a transfer, and one for each that awaits answers.
    used: AtomicU8,
    busy: Mutex<u8>,
    estimate: Mutex<Option<(LineEstimate, Instant)>>,
}

impl Outlet {
    pub(super) fn new() -> (Self, Vec<mpsc::UnboundedReceiver<StreamInput>>) {
        let mut inputs = Vec::new();
        let streams = std::array::from_fn(|_| {
            let (stream, input) = mpsc::unbounded_channel();
            inputs.push(input);
            stream
        });
        let (budget, used, busy, estimate) = Default::default();
        (Self { budget, streams, used, busy, estimate }, inputs)
    }

    pub(crate) fn claim(
        &self,
        outgoing: u32,
        claim: Claim,
        line: LineEstimate,
        now: Timestamp,
        mailboxes: &Mailboxes,
    ) -> u64 {
        self.change_budget(mailboxes, |budget| budget.claim(outgoing, claim, line, now))
    }

    /// The transfers of one outgoing queue and urgency reach the peer in order.
    pub(crate) fn transmit(&self, outgoing: u32, urgency: u8, transmissions: Vec<Transmission>) {
        let bytes = transmissions.iter().map(Transmission::size).sum();
        self.budget.lock().transmitted(outgoing, urgency, bytes);
        self.used.fetch_or(1 << urgency, Ordering::SeqCst);
        self.streams[usize::from(urgency)].send(StreamInput::Transmit(transmissions)).ok();
    }

    pub(crate) fn withdraw(&self, outgoing: u32, urgency: u8, number: u64) {
        self.streams[usize::from(urgency)].send(StreamInput::Withdraw(outgoing, number)).ok();
    }

    pub(super) fn release(
        &self,
        urgency: u8,
        released: BTreeMap<u32, u64>,
        line: LineEstimate,
        now: Timestamp,
        mailboxes: &Mailboxes,
    ) {
        if !released.is_empty() {
            self.change_budget(mailboxes, |budget| {
                released
                    .into_iter()
                    .for_each(|(queue, bytes)| budget.release(queue, urgency, bytes, line, now));
            });
        }
    }

    pub(super) fn handle_answers(&self, answers: &[TransferAnswer]) {
        let (used, answers) = (self.used.load(Ordering::SeqCst), Arc::<[_]>::from(answers));
        for (_, stream) in (0..).zip(&self.streams).filter(|(urgency, _)| used >> urgency & 1 == 1)
        {
            stream.send(StreamInput::Answers(answers.clone())).ok();
        }
    }

    /// Tells `report` whether any stream now awaits answers.
    pub(super) fn set_busy(&self, urgency: u8, is_busy: bool, report: impl FnOnce(bool)) {
        let mut busy = self.busy.lock();
        *busy = *busy & !(1 << urgency) | u8::from(is_busy) << urgency;
        report(*busy != 0);
    }

    pub(super) fn estimate(&self, estimate: impl FnOnce() -> LineEstimate) -> LineEstimate {
        let kept = self.estimate.lock().filter(|(_, at)| at.elapsed() < ESTIMATE_LIFETIME);
        kept.map_or_else(
            || self.estimate.lock().insert((estimate(), Instant::now())).0,
            |(line, _)| line,
        )
    }

    fn change_budget<T>(&self, mailboxes: &Mailboxes, change: impl FnOnce(&mut Budget) -> T) -> T {
        let mut budget = self.budget.lock();
        let (changed, called) = (change(&mut budget), budget.called());
        drop(budget);
        for actor in called.into_iter().filter_map(|outgoing| mailboxes.outgoing(outgoing)) {
            tell(&actor, OutgoingMessage::Called);
        }
        changed
    }
}
