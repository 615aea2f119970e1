//! What the store knows of a queue without reading its messages. A start reads only this.

use std::{collections::BTreeMap, sync::Arc};

use postroad_model::Timestamp;
use postroad_protocol::Epoch;

use super::commit::{Entry, Key, QueueId, Stage, band_of};

/// A part of a queue that is read by itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    #[default]
    Main,
    Subqueue(Arc<str>),
    /// The hidden copies of an outgoing queue.
    Hidden,
}

impl Section {
    pub fn of(entry: &Entry) -> Self {
        match entry.stage {
            Stage::AwaitingReceipt => Self::Hidden,
            _ => Self::from(&entry.subqueue),
        }
    }
}

impl From<&Option<Arc<str>>> for Section {
    fn from(subqueue: &Option<Arc<str>>) -> Self {
        subqueue.clone().map_or(Self::Main, Self::Subqueue)
    }
}

/// The messages that one summary is of: those of one priority in one section of a queue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group {
    pub queue: QueueId,
    pub section: Section,
    pub band: usize,
}

impl Group {
    pub fn of(key: Key, entry: &Entry) -> Self {
        Self { queue: key.queue, section: Section::of(entry), band: band_of(key.lookup.0) }
    }
}

/// The counts are exact. The rest are bounds, since a removal does not tell what lies next to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    pub messages: u64,
    pub bytes: u64,
    /// No message has a lookup id outside of these two.
    pub first: u64,
    pub last: u64,
    /// No message after this lookup id is [unlisted](Entry::unlisted).
    pub last_unlisted: u64,
    /// No message has a higher [`Entry::moved`].
    pub last_moved: u64,
    /// No message expires before this.
    pub earliest_expiry: Timestamp,
    /// For an outgoing queue: how many messages each run put there, and the highest lookup id.
    pub epochs: BTreeMap<Epoch, (u64, u64)>,
}

impl Default for Summary {
    fn default() -> Self {
        Self {
            messages: 0,
            bytes: 0,
            first: u64::MAX,
            last: 0,
            last_unlisted: 0,
            last_moved: 0,
            earliest_expiry: Timestamp::NEVER,
            epochs: BTreeMap::new(),
        }
    }
}

impl Summary {
    pub fn add(&mut self, key: Key, entry: &Entry) {
        let lookup = key.lookup.0;
        self.messages += 1;
        self.bytes += u64::from(entry.size);
        (self.first, self.last) = (self.first.min(lookup), self.last.max(lookup));
        if entry.unlisted {
            self.last_unlisted = self.last_unlisted.max(lookup);
        }
        self.last_moved = self.last_moved.max(entry.moved);
        self.earliest_expiry = self.earliest_expiry.min(entry.expires_at);
        if let QueueId::Outgoing(_) = key.queue {
            let (messages, last) = self.epochs.entry(entry.epoch).or_default();
            (*messages, *last) = (*messages + 1, lookup.max(*last));
        }
    }

    /// None if the summary never counted such a message.
    pub fn remove(&mut self, entry: &Entry) -> Option<()> {
        self.messages = self.messages.checked_sub(1)?;
        self.bytes = self.bytes.checked_sub(entry.size.into())?;
        if self.messages == 0 {
            *self = Self::default();
        } else if let Some((messages, _)) = self.epochs.get_mut(&entry.epoch) {
            *messages -= 1;
            if *messages == 0 {
                self.epochs.remove(&entry.epoch);
            }
        }
        Some(())
    }

    /// Whether this is true of the messages that `exact` was made from.
    pub fn covers(&self, exact: &Self) -> bool {
        let counts = |summary: &Self| Vec::from_iter(summary.epochs.iter().map(|(e, n)| (*e, n.0)));
        (self.messages, self.bytes, counts(self)) == (exact.messages, exact.bytes, counts(exact))
            && self.first <= exact.first
            && self.last >= exact.last
            && self.last_unlisted >= exact.last_unlisted
            && self.last_moved >= exact.last_moved
            && self.earliest_expiry <= exact.earliest_expiry
    }
}
