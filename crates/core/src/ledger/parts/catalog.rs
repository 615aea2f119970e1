//! Changes to the catalog and the directory. Each goes to the view and to the store together.

use std::{collections::BTreeSet, sync::Arc};

use bytes::Bytes;
use postroad_model::QueueName;

use super::batch::OpenBatch;
use crate::{
    Catalog, Event, QueueId, View,
    records::{
        ATTACHMENT_PREFIX, ComputerRecord, QueueRecord, Record, SubscriberRecord, UserRecord,
    },
    state::directory::{Document, Verified},
};

pub(crate) struct CatalogEditor {
    view: View,
    changed: bool,
    /// The queues that are deleted and may still hold messages.
    deleting: BTreeSet<u32>,
}

impl CatalogEditor {
    pub(crate) fn new(view: View) -> Self {
        Self { deleting: view.catalog.deleted_queues().collect(), view, changed: false }
    }

    /// The view, including what the open batch has changed.
    pub(crate) fn view(&self) -> &View {
        &self.view
    }

    pub(crate) fn has_changed(&self) -> bool {
        self.changed
    }

    /// The view, if it has changed since the last call.
    pub(crate) fn changed_view(&mut self) -> Option<View> {
        std::mem::take(&mut self.changed).then(|| self.view.clone())
    }

    /// Creates, changes or begins to delete a queue.
    pub(crate) fn put_queue(&mut self, batch: &mut OpenBatch, record: QueueRecord) {
        let number = record.number;
        assert!(!self.deleting.contains(&number), "a deleted queue never changes");
        self.deleting.extend(record.deleted.then_some(number));
        batch.store(&Record::Queue(record.clone()));
        self.edit().put_queue(record);
        for queue in with_journal(number) {
            batch.tell(queue, Event::Configured(self.view.catalog.rules(queue)));
        }
    }

    /// Forgets the deleted queues whose messages have all been discarded.
    pub(crate) fn finish_deletions(
        &mut self,
        batch: &mut OpenBatch,
        is_empty: impl Fn(QueueId) -> bool,
    ) {
        let is_done = |number: &u32| with_journal(*number).into_iter().all(&is_empty);
        for number in self.deleting.extract_if(.., is_done).collect::<Vec<_>>() {
            let record = self.view.catalog.queue(number).expect("it is listed until it is empty");
            batch.unstore(Record::Queue(QueueRecord::clone(record)).key());
            self.edit().forget_queue(number);
            with_journal(number).into_iter().for_each(|queue| batch.tell(queue, Event::Gone));
        }
    }

    /// Shows the queue counter in the view, for the computer's directory record.
    pub(crate) fn show_next_queue(&mut self, number: u32) {
        self.edit().next_queue = number;
    }

    pub(crate) fn change_computer(
        &mut self,
        batch: &mut OpenBatch,
        change: impl FnOnce(&mut ComputerRecord),
    ) {
        self.edit().access.renew();
        let computer = Arc::make_mut(&mut self.edit().computer);
        change(computer);
        batch.store(&Record::Computer(Box::new(computer.clone())));
    }

    pub(crate) fn put_subscriber(&mut self, batch: &mut OpenBatch, record: SubscriberRecord) {
        batch.store(&Record::Subscriber(record.clone()));
        self.edit().put_subscriber(record);
    }

    pub(crate) fn remove_subscriber(&mut self, batch: &mut OpenBatch, record: &SubscriberRecord) {
        self.edit().remove_subscriber(record);
        batch.unstore(Record::Subscriber(record.clone()).key());
    }

    pub(crate) fn put_user(&mut self, batch: &mut OpenBatch, record: UserRecord) {
        batch.store(&Record::User(record.clone()));
        self.edit().put_user(record);
    }

    pub(crate) fn remove_user(&mut self, batch: &mut OpenBatch, record: UserRecord) {
        self.edit().remove_user(&record.name);
        batch.unstore(Record::User(record).key());
    }

    /// Stores an attachment, or removes it.
    pub(crate) fn attach(&mut self, batch: &mut OpenBatch, name: String, value: Option<Bytes>) {
        let key = format!("{ATTACHMENT_PREFIX}{name}");
        if let Some(value) = value {
            batch.store_bytes(key, value.clone());
            self.edit().attachments.insert_mut(name, value);
        } else {
            batch.unstore(key);
            self.edit().attachments.remove_mut(&name);
        }
    }

    /// Shows an outgoing queue in the view. `Outboxes` stores its record.
    pub(super) fn show_outgoing(&mut self, number: u32, destination: QueueName) {
        self.edit().outgoing.insert(number, destination);
    }

    pub(super) fn hide_outgoing(&mut self, number: u32) {
        self.edit().outgoing.remove(number);
    }

    /// Adds a document to the directory.
    pub(crate) fn learn(&mut self, batch: &mut OpenBatch, verified: Verified) {
        let (id, signed) = (verified.document.id(), verified.signed.clone());
        batch.store(&match verified.document {
            Document::Unknown(_) => Record::Document { id, signed },
            _ => Record::Directory { id: id.id, signed },
        });
        for void in Arc::make_mut(&mut self.view.directory).insert(verified) {
            batch.unstore(Record::document_key(&void));
        }
        self.changed = true;
    }

    fn edit(&mut self) -> &mut Catalog {
        self.changed = true;
        Arc::make_mut(&mut self.view.catalog)
    }

    #[cfg(test)]
    pub(crate) fn check_invariants(&self) {
        assert!(self.view.catalog.deleted_queues().eq(self.deleting.iter().copied()));
    }
}

fn with_journal(number: u32) -> [QueueId; 2] {
    [QueueId::Application(number), QueueId::Journal(number)]
}
