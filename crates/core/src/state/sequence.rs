//! How far the sequence of a producer outside the cluster has come.
//!
//! What is serialized here is part of the store's format.

use postroad_model::{MessageId, User};
use postroad_protocol::import::{Progress, Sequenced};
use serde::{Deserialize, Serialize};

/// The most ranges of skipped positions that a sequence remembers, since they are written with each
/// of its messages.
const GAPS: usize = 64;

/// A record of the history table. The default is a sequence that has not begun.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SequenceRecord {
    stream: u64,
    position: u64,
    note: String,
    /// The transaction whose last message has yet to come.
    transaction: Option<MessageId>,
    /// What was skipped and has not come since, oldest first. It tells a late message from a
    /// duplicate.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    skipped: Vec<Gap>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Gap {
    stream: u64,
    first: u64,
    last: u64,
}

/// Where a message stands to its sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    Next,
    /// The sequence has skipped it.
    Late,
    Duplicate,
    /// It is ahead of the sequence, or in an older stream.
    Out,
}

impl SequenceRecord {
    /// Front doors act only for this computer's own users, so a user's name is enough.
    pub fn key(user: &User, producer: &str) -> String {
        format!("sequence/{}/{producer}", user.name())
    }

    pub fn progress(&self) -> Progress {
        Progress { stream: self.stream, position: self.position, note: self.note.clone() }
    }

    pub(crate) fn open_transaction(&self) -> Option<MessageId> {
        self.transaction
    }

    pub(crate) fn order_of(&self, message: &Sequenced) -> Order {
        let progress = self.progress();
        if progress.is_followed_by(message) {
            Order::Next
        } else if self.gap_around(message).is_some() {
            Order::Late
        } else if message.position <= progress.reached_in(message.stream) {
            Order::Duplicate
        } else {
            Order::Out
        }
    }

    /// Goes on from this message, and remembers what that skips.
    pub(crate) fn move_to(&mut self, message: &Sequenced, open_transaction: Option<MessageId>) {
        let Sequenced { stream, position, .. } = *message;
        if stream < self.stream {
            // A producer that has gone back uses these numbers again, for other messages.
            self.skipped.retain(|gap| gap.stream < stream);
        }
        let gap = self.progress().gap_before(message);
        self.skipped.extend(gap.map(|(first, last)| Gap { stream, first, last }));
        self.drop_old_gaps();
        (self.stream, self.position, self.transaction) = (stream, position, open_transaction);
        self.note.clone_from(&message.note);
    }

    /// Notes that a late message has come, so that it is a duplicate the next time.
    pub(crate) fn fill_gap(&mut self, message: &Sequenced) {
        let at = self.gap_around(message).expect("only a late message fills a gap");
        let (gap, position) = (self.skipped[at], message.position);
        let before = (gap.first < position).then(|| Gap { last: position - 1, ..gap });
        let after = (position < gap.last).then(|| Gap { first: position + 1, ..gap });
        self.skipped.splice(at..=at, before.into_iter().chain(after));
        self.drop_old_gaps();
        if message.stream == self.stream {
            self.note.clone_from(&message.note);
        }
    }

    fn gap_around(&self, message: &Sequenced) -> Option<usize> {
        self.skipped.iter().position(|gap| {
            gap.stream == message.stream && (gap.first..=gap.last).contains(&message.position)
        })
    }

    fn drop_old_gaps(&mut self) {
        self.skipped.drain(..self.skipped.len().saturating_sub(GAPS));
    }
}
