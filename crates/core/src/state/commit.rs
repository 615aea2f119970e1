//! What a computer stores, and the changes it makes to that.

use std::{num::NonZeroU64, ops::Range, sync::Arc};

use bytes::Bytes;
use postroad_model::{
    CorrelationId, LookupId, Message, MessageId, Result, Timestamp,
    internal::{Envelope, Placement, SCHEDULED, body_digest},
};
use postroad_protocol::{Epoch, Trip};
use serde::{Deserialize, Serialize};

use crate::span;

/// Anything on a computer that holds messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueueId {
    /// An application queue with its subqueues, by its number.
    Application(u32),
    /// The journal of that application queue.
    Journal(u32),
    ComputerJournal,
    DeadLetter,
    DeadXact,
    Outgoing(u32),
}

impl QueueId {
    pub const SYSTEM: [Self; 3] = [Self::ComputerJournal, Self::DeadLetter, Self::DeadXact];

    pub(crate) fn has_dead_letters(self) -> bool {
        matches!(self, Self::DeadLetter | Self::DeadXact)
    }
}

/// Names one stored copy of a message. In an outgoing queue, the lookup id is what the protocol
/// calls the message's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub queue: QueueId,
    pub lookup: LookupId,
}

/// A lookup id's top byte is its band, 7 less the priority, so ids rise along a queue.
const BAND_SHIFT: u32 = 56;
pub const BANDS: usize = 8;

pub fn band_of(lookup: u64) -> usize {
    (lookup >> BAND_SHIFT) as usize % BANDS
}

pub(crate) fn priority_of(lookup: u64) -> u8 {
    7 - band_of(lookup) as u8
}

pub(crate) fn band_for(priority: u8) -> usize {
    7 - usize::from(priority.min(7))
}

pub(crate) fn band_range(band: usize) -> Range<u64> {
    (band as u64) << BAND_SHIFT..(band as u64 + 1) << BAND_SHIFT
}

/// The small, changeable part of a stored message: all that a queue needs to index it. Its times
/// are [steady time](crate::clock).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub id: MessageId,
    pub correlation_id: Option<CorrelationId>,
    /// What it counts toward quotas.
    pub size: u32,
    pub arrived_at: Timestamp,
    /// When it must leave this queue.
    pub expires_at: Timestamp,
    /// When its time to be received ends.
    pub receive_by: Timestamp,
    pub express: bool,
    pub transactional: bool,
    /// Whether its source's signature was verified here.
    pub authenticated: bool,
    /// Whether its movements cause reports or spans.
    pub traced: bool,
    /// Whether its receipt may cause an acknowledgment, a notice, a follow-up or a copy on its
    /// source.
    pub notify_on_receive: bool,
    /// Whether the store leaves it out of its lists by id and correlation id. That is so if it
    /// entered a short queue and has stayed in the main section: few lie before it, so a scan finds
    /// it quickly, and traffic that flows pays for neither list.
    pub unlisted: bool,
    /// For a scheduled message. An outgoing queue has this only for a delay, which it counts down.
    pub due: Option<Due>,

    // In application queues.
    pub group: Option<GroupHash>,
    /// Whether the store lists it by its source, as it entered a queue that is ordered by that.
    pub listed_by_source: bool,
    pub subqueue: Option<Arc<str>>,
    /// The end of its retry delay.
    pub not_before: Timestamp,
    pub abort_count: u32,
    pub move_count: u32,
    /// The counter of lookup ids at its last move between subqueues, or 0. It tells a purge which
    /// messages came in later.
    pub moved: u64,

    // In outgoing queues.
    /// Of the run that put it here, and so part of its stamp.
    pub epoch: Epoch,
    /// Whether it was sent on this computer, and has crossed no link. That includes reports and
    /// acknowledgments, but no notice, import, journal copy or dead letter. Application queues use
    /// this too.
    pub sent_from_here: bool,
    pub stage: Stage,
}

impl Entry {
    /// Whether it waits to become due.
    pub fn is_scheduled(&self) -> bool {
        self.subqueue.as_deref() == Some(SCHEDULED)
    }

    /// When the delay ends that it was sent with.
    pub fn delay_ends_at(&self) -> Option<Timestamp> {
        self.due.filter(|due| due.scale == Scale::Steady).map(|due| due.at)
    }
}

/// When a scheduled message is handed to readers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Due {
    pub scale: Scale,
    pub at: Timestamp,
}

/// Which clock a [`Due`] goes by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scale {
    /// For a delay, which no setting of a clock changes.
    Steady,
    /// For a time of day, which comes even while the machine is switched off.
    Wall,
}

impl Scale {
    pub const ALL: [Self; 2] = [Self::Steady, Self::Wall];

    pub(crate) fn pick(self, steady: Timestamp, wall: Timestamp) -> Timestamp {
        if self == Self::Wall { wall } else { steady }
    }
}

/// Stands for the name of a message's group. Two groups with one hash would only take turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupHash(pub NonZeroU64);

impl GroupHash {
    /// It is stored, so the way it is made must not change.
    pub fn of(name: &str) -> Self {
        let first = *body_digest(name.as_bytes()).first_chunk().expect("it has 32 bytes");
        Self(NonZeroU64::new(u64::from_le_bytes(first)).unwrap_or(NonZeroU64::MIN))
    }
}

/// How far the source's copy of a transactional message has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Waiting,
    /// Its departure has been reported. Recorded only if it is traced.
    Departed,
    /// It is in its queue on the target, and this is the hidden copy.
    AwaitingReceipt,
}

/// A message in a queue.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub entry: Entry,
    pub trip: Trip,
    pub envelope: Arc<Envelope>,
}

impl Stored {
    /// The message as a reader of the queue sees it.
    pub fn to_message(&self, lookup_id: LookupId, now: Timestamp) -> Message {
        let placement = Placement {
            lookup_id,
            subqueue: self.entry.subqueue.clone(),
            arrived_at: self.entry.arrived_at,
            delay_ends_at: self.entry.delay_ends_at(),
            time_remaining: self.entry.receive_by.remaining(now),
            failure: self.trip.failure.clone(),
            authenticated: self.entry.authenticated,
            abort_count: self.entry.abort_count,
            move_count: self.entry.move_count,
            hops: self.trip.hops,
            // The span of the receive, which is written once the reader confirms.
            trace: self.trip.trace.map(span::child),
        };
        Message { envelope: self.envelope.clone(), placement }
    }
}

/// Remembers the last large body of a commit, since a topic's copies follow each other and have
/// theirs in the same memory.
#[derive(Debug, Default)]
pub struct LastBody(Bytes);

impl LastBody {
    /// The store keeps a body of this size once for all its copies. Below it, the two further records
    /// would cost more than a copy.
    pub const STORED_ONCE_BYTES: usize = 16 << 10;
    /// A shorter body is not worth telling apart.
    const SMALLEST_BYTES: usize = 1024;

    /// Whether this is the last large body again. If it is another, it becomes the last.
    pub fn is_repeated(&mut self, body: &Bytes) -> bool {
        let is_large = body.len() >= Self::SMALLEST_BYTES;
        let is_same = is_large && std::ptr::eq(&self.0[..], &body[..]);
        if is_large && !is_same {
            self.0 = body.clone();
        }
        is_same
    }

    pub fn get(&self) -> &Bytes {
        &self.0
    }
}

/// Where a record that is not a message is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    /// Read whole at each start.
    State,
    /// Read one record at a time, as it grows with history.
    History,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Put(Key, Arc<Stored>),
    /// Replaces the first entry with the second, so that the body need not be read.
    Update(Key, Box<[Entry; 2]>),
    /// With the entry as it is stored, by which the store keeps its summaries and lists.
    Delete(Key, Entry),
    PutRecord(Table, String, Bytes),
    DeleteRecord(Table, String),
    DeleteRecords(Table, Range<String>),
}

/// Changes to be written together, in order. Nothing else writes to the store of a running
/// computer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Commit {
    /// Of the run that decided it.
    pub epoch: Epoch,
    /// From 1 in each run, without gaps. Each commit rests on all of its run before it.
    pub number: u64,
    pub changes: Vec<Change>,
    /// False only if losing the commit to a power failure would break no promise.
    pub sync: bool,
}

/// The stored state, as of the last `refresh` or later. A read that fails answers `None`.
pub trait Disk {
    fn entry(&self, key: Key) -> Option<Entry>;
    fn message(&self, key: Key) -> Option<Arc<Stored>>;
    fn history(&self, key: &str) -> Option<Bytes>;

    /// Makes later reads see every commit that has been applied by now.
    fn refresh(&self);

    /// Fails if a read has. What was decided since rests on a wrong answer, and must not be
    /// written.
    fn check(&self) -> Result<()>;
}
