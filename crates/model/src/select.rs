use crate::{CorrelationId, LookupId, MessageId};

/// Which message of a queue to read. Messages that another reader holds are passed over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Select {
    /// The front of the queue: the oldest message of the highest priority.
    #[default]
    First,
    /// The end of the queue.
    Last,
    /// The message with this lookup id.
    Lookup(LookupId),
    /// The first message after this lookup id, which need not be in the queue any more.
    After(LookupId),
    /// The last message before this lookup id, which need not be in the queue any more.
    Before(LookupId),
    /// The first message with this id.
    Id(MessageId),
    /// The first message with this correlation id.
    Correlation(CorrelationId),
}
