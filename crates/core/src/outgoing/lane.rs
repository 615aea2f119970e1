//! What a source remembers of its lane, beyond the messages themselves.

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use postroad_model::{ComputerId, Timestamp};
use postroad_protocol::Epoch;

use crate::{Entry, Refusal, Stage, ledger::Disposition};

/// How much may be on its way unconfirmed, and so how much a resend can repeat.
pub(super) const WINDOW_MESSAGES: u64 = 8192;
pub(super) const WINDOW_BYTES: u64 = 64 << 20;
/// The silence after which the target is polled. It doubles for as long as there is no answer.
const FIRST_POLL: Duration = Duration::from_secs(3);
const LONGEST_POLL: Duration = Duration::from_secs(60);
/// The same while the target has promised word of room. A poll then only guards against its loss.
const FULL_POLL: Duration = Duration::from_secs(5 * 60);
/// The least pause after the target's queue had no room. It doubles for as long as that lasts.
pub(super) const FIRST_WAIT: Duration = Duration::from_millis(100);
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(3);

/// The hidden copies of one epoch in a range, whose outcome a notice has told.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Ending {
    pub(super) epoch: Epoch,
    pub(super) range: RangeInclusive<u64>,
    pub(super) how: Disposition,
}

#[derive(Debug)]
pub(super) struct Lane {
    /// The end of a plugin's delay, or of a wait for room.
    pub(super) held_until: Timestamp,
    /// The target's words, while its queue has no room.
    pub(super) no_room: Option<String>,
    /// The message that the target will tell of room for.
    pub(super) full_for: Option<u64>,
    /// The next pause for room.
    pub(super) wait: Duration,
    /// How many messages may be on their way. After a full notice it is one, and grows as they are
    /// confirmed.
    pub(super) window: u64,
    pub(super) pass: u32,
    /// For each epoch, the highest number that the target has confirmed.
    pub(super) confirmed: BTreeMap<Epoch, u64>,
    /// For each epoch, what the target has decided of messages that are still in the index.
    pub(super) decided: BTreeMap<Epoch, (u64, Vec<Refusal>)>,
    /// No message of the lane has a higher number.
    pub(super) last_number: u64,
    /// The path that the forwarded messages took.
    pub(super) path: Vec<ComputerId>,
    pub(super) last_progress: Timestamp,
    /// How long after the last progress the target is polled.
    pub(super) patience: Duration,
    /// The target's id and epoch, as last seen.
    pub(super) target: Option<(ComputerId, Epoch)>,
    /// Messages up to this number may have been confirmed by an earlier run of the target.
    pub(super) suspect_through: u64,
    pub(super) wants_audit: bool,
}

impl Lane {
    pub(super) fn new(epoch: Epoch) -> Self {
        Self {
            held_until: Timestamp::default(),
            no_room: None,
            full_for: None,
            wait: FIRST_WAIT,
            window: WINDOW_MESSAGES,
            // The epoch is random, so a late gap notice from before a restart names another pass
            // and causes no resend.
            pass: epoch as u32,
            confirmed: BTreeMap::new(),
            decided: BTreeMap::new(),
            last_number: 0,
            path: Vec::new(),
            last_progress: Timestamp::default(),
            patience: FIRST_POLL,
            target: None,
            suspect_through: 0,
            wants_audit: false,
        }
    }

    /// Whether `decided` covers a message of the index.
    pub(super) fn has_decided(&self, number: u64, entry: &Entry) -> bool {
        let is_unconfirmed =
            entry.sent_from_here && entry.transactional && entry.stage != Stage::AwaitingReceipt;
        is_unconfirmed && self.decided.get(&entry.epoch).is_some_and(|it| number <= it.0)
    }

    /// Notes a new hidden copy. If the notice that confirmed it may be from before the target last
    /// started, the message may be lost there, and only an audit can tell.
    pub(super) fn hidden(&mut self, number: u64) {
        self.wants_audit |= number <= self.suspect_through;
    }

    pub(super) fn confirm(&mut self, epoch: Epoch, number: u64) {
        let confirmed = self.confirmed.entry(epoch).or_default();
        *confirmed = number.max(*confirmed);
    }

    pub(super) fn wait_for_room(&mut self, number: u64, now: Timestamp) {
        (self.full_for, self.last_progress, self.patience) = (Some(number), now, FULL_POLL);
    }

    pub(super) fn end_wait_for_room(&mut self, now: Timestamp) {
        if self.full_for.take().is_some() {
            self.progress(now);
        }
    }

    pub(super) fn poll_at_once(&mut self, now: Timestamp) {
        (self.last_progress, self.patience) = (now, Duration::ZERO);
    }

    pub(super) fn polled(&mut self, now: Timestamp) {
        (self.last_progress, self.patience) =
            (now, (self.patience * 2).clamp(FIRST_POLL, LONGEST_POLL));
    }

    pub(super) fn progress(&mut self, now: Timestamp) {
        (self.last_progress, self.patience) = (now, FIRST_POLL);
    }
}
