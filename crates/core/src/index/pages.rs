//! How an index reads the entries that it does not keep in memory.

use std::ops::{ControlFlow, RangeInclusive};

use postroad_model::{ComputerId, CorrelationId, MessageId, Timestamp};

use crate::{Due, Entry, GroupHash, QueueId, Section};

/// Which entries a scan gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Filter {
    All,
    Section(Section),
    Id(MessageId),
    Correlation(CorrelationId),
    /// These two give only messages of the main section.
    Group(GroupHash),
    /// Of those that are [listed by their source](Entry::listed_by_source).
    Source(ComputerId),
}

impl Filter {
    pub fn matches(&self, entry: &Entry) -> bool {
        match self {
            Self::All => true,
            Self::Section(section) => Section::of(entry) == *section,
            Self::Id(id) => entry.id == *id,
            Self::Correlation(id) => entry.correlation_id == Some(*id),
            Self::Group(_) | Self::Source(_) if entry.subqueue.is_some() => false,
            Self::Group(group) => entry.group == Some(*group),
            Self::Source(source) => entry.listed_by_source && entry.id.computer == *source,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scan {
    /// In the order of lookup ids. The range lies within one band, and is not empty.
    Forward(Filter, RangeInclusive<u64>),
    /// The same from the end, for all or for a section.
    Backward(Filter, RangeInclusive<u64>),
    /// Those that expire at this time or later, soonest first.
    Expiring(Timestamp),
    /// The scheduled messages of one scale, by their time and then their lookup id, from these on.
    Due(Due, u64),
}

pub type Visit<'a> = &'a mut dyn FnMut(u64, &Entry) -> ControlFlow<()>;

/// The stored entries, with every commit that a machine has heard of, and perhaps later ones.
///
/// A scan that fails ends early. The driver must then drop what the machine returns, and end the
/// run.
pub trait Pages {
    fn scan(&self, queue: QueueId, scan: Scan, visit: Visit<'_>);

    fn sizes(&self) -> Sizes;
}

const WHOLE_PIECES: usize = 4;

/// In messages.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// The window of each band while nothing is taken from the queue, and while much is.
    pub least: usize,
    pub most: usize,
    /// How many may wait to be removed before a purge, an expiry or the like takes more.
    pub piece: usize,
}

impl Sizes {
    pub const USUAL: Self = Self { least: 8, most: 4096, piece: 2048 };

    /// The sizes while this many queues are removing messages. Their pieces shrink, so that
    /// together they take about as much memory as a few.
    pub fn shared_by(self, queues: usize) -> Self {
        let piece = (WHOLE_PIECES * self.piece / queues.max(1)).clamp(self.least, self.piece);
        Self { piece, ..self }
    }
}
