//! What a queue remembers of its readers.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use postroad_model::Timestamp;

use crate::{Access, ReaderId};

/// A subqueue's name, or none for the queue itself.
pub type Subqueue = Option<Arc<str>>;

/// How a reader has opened its queue.
#[derive(Clone, Copy, Debug)]
pub struct Opening {
    pub access: Access,
    pub exclusive: bool,
    /// Whether one answer may have several messages of one ordered group.
    pub runs: bool,
}

#[derive(Debug)]
pub(super) struct Reader {
    pub(super) subqueue: Subqueue,
    /// The messages that it holds.
    pub(super) locks: BTreeSet<u64>,
    /// When it last took hold of a message.
    pub(super) served_at: Timestamp,
    pub(super) opening: Opening,
    pub(super) cursors: BTreeMap<u32, Cursor>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Cursor {
    /// Before the first available message after this lookup id.
    After(u64),
    On(u64),
}

/// The message that is out on its last try.
#[derive(Clone, Copy, Debug)]
pub(super) struct LastTry {
    pub(super) reader: ReaderId,
    pub(super) lookup: u64,
}
