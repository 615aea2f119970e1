//! What the proposals decided so far will write, and what is to be announced once that is durable.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use bytes::Bytes;
use postroad_model::{AuditRecord, Result, Warning, inquiry::Tally};
use postroad_protocol::Epoch;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Change, Disk, Entry, Event, Key, LastBody, Overlay, QueueId, Span, Stored, Table, View,
    records::{self, Record},
};

/// What there is to tell of a batch of proposals, once its commit is durable.
#[derive(Debug, Default)]
pub struct Batch {
    /// Present if it changed.
    pub view: Option<View>,
    pub events: BTreeMap<QueueId, Vec<Event>>,
    pub spans: Vec<Span>,
    /// Messages that failed and copies that were dropped, by reason.
    pub discards: BTreeMap<&'static str, u64>,
    pub problems: Vec<Warning>,
    /// Those of the plugins' verdicts that it carries out.
    pub tallies: Vec<Tally>,
    /// For the log.
    pub audit: Vec<AuditRecord>,
}

/// The batch that is being gathered. A message changes only together with the event that tells
/// its queue, so the store and the queues cannot drift apart.
pub(crate) struct OpenBatch {
    news: Batch,
    bytes: u64,
    last_body: LastBody,
    overlay: Overlay,
}

/// Reads the history table, including what has been decided and not yet written.
#[derive(Clone, Copy)]
pub(crate) struct History<'a> {
    overlay: &'a Overlay,
    disk: &'a dyn Disk,
}

impl History<'_> {
    pub(crate) fn get<T: DeserializeOwned>(self, key: &str) -> Result<Option<T>> {
        self.bytes(key).map(|bytes| records::decode(key, &bytes)).transpose()
    }

    pub(crate) fn bytes(self, key: &str) -> Option<Bytes> {
        self.overlay.history(key, self.disk)
    }
}

impl OpenBatch {
    pub(crate) fn new(epoch: Epoch) -> Self {
        Self {
            news: Batch::default(),
            bytes: 0,
            last_body: LastBody::default(),
            overlay: Overlay::new(epoch),
        }
    }

    /// Begins the next batch. The changes of this one stay in the overlay.
    pub(crate) fn close(&mut self, view: Option<View>) -> Batch {
        (self.bytes, self.last_body) = Default::default();
        Batch { view, ..std::mem::take(&mut self.news) }
    }

    pub(crate) fn overlay(&mut self) -> &mut Overlay {
        &mut self.overlay
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Counts toward the batch's limit bytes that are in none of its messages.
    pub(crate) fn add_bytes(&mut self, bytes: u64) {
        self.bytes += bytes;
    }

    pub(crate) fn entry(&self, key: Key, disk: &dyn Disk) -> Option<Entry> {
        self.overlay.entry(key, disk)
    }

    pub(crate) fn message(&self, key: Key, disk: &dyn Disk) -> Option<Arc<Stored>> {
        self.overlay.message(key, disk)
    }

    pub(crate) fn history<'a>(&'a self, disk: &'a dyn Disk) -> History<'a> {
        History { overlay: &self.overlay, disk }
    }

    pub(crate) fn put_message(&mut self, key: Key, stored: Stored) {
        let body = &stored.envelope.draft.body;
        let is_written =
            body.len() >= LastBody::STORED_ONCE_BYTES && self.last_body.is_repeated(body);
        self.bytes += u64::from(stored.entry.size).saturating_sub(if is_written {
            body.len() as u64
        } else {
            0
        });
        if !stored.entry.express {
            self.require_sync();
        }
        self.tell(key.queue, Event::Added(key.lookup, stored.entry.clone()));
        self.overlay.push(Change::Put(key, Arc::new(stored)));
    }

    pub(crate) fn update_message(&mut self, key: Key, before: Entry, after: Entry) {
        assert!(
            (before.id, before.size) == (after.id, after.size),
            "an update keeps a message's id and size"
        );
        let entries = Box::new([before, after]);
        self.tell(key.queue, Event::Updated(key.lookup, entries.clone()));
        self.change(Change::Update(key, entries));
    }

    pub(crate) fn delete_message(&mut self, key: Key, entry: Entry) {
        if !entry.express {
            self.require_sync();
        }
        self.overlay.push(Change::Delete(key, entry.clone()));
        self.tell(key.queue, Event::Removed(key.lookup, entry));
    }

    /// Writes a record of the state table.
    pub(crate) fn store(&mut self, record: &Record) {
        self.store_bytes(record.key(), records::encode(record));
    }

    pub(crate) fn store_bytes(&mut self, key: String, value: Bytes) {
        self.change(Change::PutRecord(Table::State, key, value));
    }

    pub(crate) fn unstore(&mut self, key: String) {
        self.change(Change::DeleteRecord(Table::State, key));
    }

    /// Writes a record of the history table.
    pub(crate) fn note(&mut self, key: String, record: &impl Serialize) {
        self.change(Change::PutRecord(Table::History, key, records::encode(record)));
    }

    pub(crate) fn forget(&mut self, key: String) {
        self.change(Change::DeleteRecord(Table::History, key));
    }

    pub(crate) fn forget_all(&mut self, keys: Range<String>) {
        self.change(Change::DeleteRecords(Table::History, keys));
    }

    /// Adds a change that may be lost in a power cut, if nothing else in its commit needs a sync.
    pub(crate) fn change_without_sync(&mut self, change: Change) {
        self.overlay.push(change);
    }

    pub(crate) fn require_sync(&mut self) {
        self.overlay.require_sync();
    }

    pub(crate) fn tell(&mut self, queue: QueueId, event: Event) {
        self.news.events.entry(queue).or_default().push(event);
    }

    pub(crate) fn add_span(&mut self, span: Span) -> &mut Span {
        self.news.spans.push_mut(span)
    }

    pub(crate) fn add_tallies(&mut self, tallies: &[Tally]) {
        self.news.tallies.extend_from_slice(tallies);
    }

    pub(crate) fn count_discard(&mut self, reason: &'static str) {
        *self.news.discards.entry(reason).or_default() += 1;
    }

    pub(crate) fn report_problem(&mut self, code: &str, message: String) {
        self.news.problems.push(Warning::new(code, message));
    }

    pub(super) fn log(&mut self, record: AuditRecord) {
        self.news.audit.push(record);
    }

    pub(super) fn change(&mut self, change: Change) {
        self.require_sync();
        self.overlay.push(change);
    }

    /// Every message that will be stored once all that was decided is, given those that are now.
    #[cfg(test)]
    pub(crate) fn all_entries(
        &self,
        on_disk: impl Iterator<Item = Key>,
        disk: &dyn Disk,
    ) -> BTreeMap<Key, Entry> {
        let keys = on_disk.chain(self.overlay.changed_messages());
        keys.filter_map(|key| Some((key, self.entry(key, disk)?))).collect()
    }
}
