//! What a queue remembers of its readers.

use std::{collections::BTreeMap, sync::Arc};

use postroad_model::Timestamp;
use postroad_protocol::Read;

use crate::{Access, ReaderId};

/// A subqueue's name, or none for the queue itself.
pub type Subqueue = Option<Arc<str>>;

#[derive(Debug)]
pub(super) struct Reader {
    pub(super) subqueue: Subqueue,
    /// How many messages it holds.
    pub(super) locks: usize,
    /// When it last took hold of a message.
    pub(super) served_at: Timestamp,
    pub(super) access: Access,
    pub(super) exclusive: bool,
    pub(super) cursors: BTreeMap<u32, Cursor>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Cursor {
    /// Before the first available message after this lookup id.
    After(u64),
    On(u64),
}

/// A read that has found nothing yet.
#[derive(Debug)]
pub(super) struct Wait<R> {
    pub(super) ticket: R,
    pub(super) until: Timestamp,
    /// When a message that is kept from its reader for now may be offered to it.
    pub(super) withheld_until: Option<Timestamp>,
    pub(super) reader: ReaderId,
    pub(super) read: Read,
}

impl<R> Wait<R> {
    pub(super) fn deadline(&self) -> Timestamp {
        self.withheld_until.map_or(self.until, |at| at.min(self.until))
    }
}

/// The message that is out on its last try.
#[derive(Clone, Copy, Debug)]
pub(super) struct LastTry {
    pub(super) reader: ReaderId,
    pub(super) lookup: u64,
}
