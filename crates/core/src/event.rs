//! What the ledger tells queues, once it is on disk.

use postroad_model::{LookupId, QueueName, internal::Failure};
use postroad_protocol::{ReadMode, Reason, Series, Stamp};
use serde::{Deserialize, Serialize};

use crate::{Entry, Refusal, Rules, Sweep, records::OutgoingRecord, state::ranges::Ranges};

/// Names a reader within a computer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ReaderId(pub u64);

/// How a reader went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parting {
    /// Its application closed it.
    Closed,
    /// Its connection ended without a word, so a message may have killed its application.
    Lost {
        /// Whether the connection held messages of more than one reader.
        beside_others: bool,
    },
    /// The computer sent it away: it is stopping, or the user was removed.
    Dismissed,
}

impl Parting {
    /// Whether it is a failed attempt at a message that the reader still held in this mode.
    pub(crate) fn aborts(self, mode: ReadMode) -> bool {
        match self {
            Self::Closed => mode == ReadMode::Transactional,
            Self::Lost { .. } => mode.is_attempt(),
            Self::Dismissed => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Added(LookupId, Entry),
    Removed(LookupId, Entry),
    /// The entry before and after. Whoever held the message no longer does.
    Updated(LookupId, Box<[Entry; 2]>),
    /// The commit that would have settled this message was not made, and no failed attempt is
    /// counted.
    Released(ReaderId, LookupId),
    /// The reader is gone, and all that it asked of the ledger has been decided.
    ReaderClosed(ReaderId, Parting),
    /// The queue's or journal's rules, at its creation and at each change.
    Configured(Rules),
    /// The same for an outgoing queue.
    OutgoingConfigured(OutgoingRecord),
    /// Word about an outgoing queue's transactional messages, from someone entitled to give it.
    Notice(Notice),
    /// The sweep that the queue asked for is stored. It covers all that was added before this.
    SweepBegun(Box<Sweep>),
    /// The queue is empty and no longer exists.
    Gone,
}

/// Word about a source's transactional messages. These, as lines of JSON, are the body of
/// a signed message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// From the target: all up to `through` have arrived, except these. Each notice repeats the
    /// refusals that the source may not know of, so none can hide behind a later one.
    Decided { series: Series, through: u64, refusals: Vec<Refusal> },
    /// From the target: a message came before the one that it follows, or a poll before the message
    /// that it asks about. From a router: it will not pass a poll on.
    Gap { series: Series, pass: u32 },
    /// From the target: its queue cannot take the lane's next message yet. It has no room, or the
    /// target was replaced or wiped and is not set up again.
    Full {
        series: Series,
        pass: u32,
        /// The number of that message, if the target will send `Room` once it can take it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        watched: Option<u64>,
        #[serde(flatten)]
        reason: Reason,
    },
    /// From the target: it can now take the message that it was full for.
    Room { series: Series },
    /// From the target: the message has left its queue, by being received unless there is a
    /// failure.
    Final { stamp: Stamp, failure: Option<Failure> },
    /// From a router: it will not pass the message on.
    Stopped { stamp: Stamp, failure: Failure },
    /// From the source: the target has confirmed all up to this number. If it has lost any of
    /// them since, it answers with `Decided`, and for hidden copies with `Finished`.
    Audit { series: Series, confirmed: u64, queue: QueueName, has_hidden_copies: bool },
    /// From the target: what its `Final` notices have said so far.
    Finished { series: Series, received: Ranges, failed: Ranges },
}

impl Notice {
    pub fn series(&self) -> Series {
        match self {
            Self::Decided { series, .. }
            | Self::Gap { series, .. }
            | Self::Full { series, .. }
            | Self::Room { series }
            | Self::Finished { series, .. }
            | Self::Audit { series, .. } => *series,
            Self::Final { stamp, .. } | Self::Stopped { stamp, .. } => stamp.series,
        }
    }
}
