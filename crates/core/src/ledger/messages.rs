//! Putting, changing and removing stored messages, and counting the room they take.

use std::{collections::BTreeMap, sync::Arc};

use postroad_model::{Acks, Class, LookupId, Result, Timestamp, internal::Envelope, refuse, text};
use postroad_protocol::Trip;

use super::{Decider, Ledger};
use crate::{
    Change, Entry, Event, Journaled, Key, QueueId, Span, SpanKind, Stage, Stored,
    state::commit::{band_for, band_range},
};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Usage {
    pub(super) messages: u64,
    pub(super) bytes: u64,
}

impl Usage {
    pub(super) fn count(&mut self, entry: &Entry, added: bool) {
        let size = u64::from(entry.size);
        *self = match added {
            true => Self { messages: self.messages + 1, bytes: self.bytes + size },
            false => Self { messages: self.messages - 1, bytes: self.bytes - size },
        };
    }
}

#[derive(Debug, Default)]
pub(super) struct Usages {
    pub(super) total: Usage,
    queues: BTreeMap<QueueId, Usage>,
}

impl Usages {
    pub(super) fn of(&self, queue: QueueId) -> Usage {
        self.queues.get(&queue).copied().unwrap_or_default()
    }
}

/// A message in the ledger's hands, between queues.
#[derive(Clone, Debug)]
pub(super) struct Parcel {
    pub(super) envelope: Arc<Envelope>,
    pub(super) trip: Trip,
    pub(super) reach_by: Timestamp,
    pub(super) receive_by: Timestamp,
    pub(super) authenticated: bool,
}

impl Parcel {
    /// A message that has not moved yet, and never expires.
    pub(super) fn new(envelope: Envelope) -> Self {
        Self {
            authenticated: envelope.signature.is_some(),
            envelope: Arc::new(envelope),
            trip: Trip::default(),
            reach_by: Timestamp::NEVER,
            receive_by: Timestamp::NEVER,
        }
    }

    pub(super) fn of(stored: &Stored) -> Self {
        Self {
            envelope: stored.envelope.clone(),
            trip: stored.trip.clone(),
            reach_by: stored.entry.expires_at,
            receive_by: stored.entry.receive_by,
            authenticated: stored.entry.authenticated,
        }
    }

    pub(super) fn without_timers(self) -> Self {
        Self { reach_by: Timestamp::NEVER, receive_by: Timestamp::NEVER, ..self }
    }

    pub(super) fn size(&self) -> u64 {
        self.envelope.draft.size() as u64
    }
}

impl Ledger {
    pub(super) fn count(&mut self, queue: QueueId, entry: &Entry, added: bool) {
        self.usages.total.count(entry, added);
        let usage = self.usages.queues.entry(queue).or_default();
        usage.count(entry, added);
        if usage.messages == 0 {
            self.usages.queues.remove(&queue);
        }
        if let QueueId::Outgoing(number) = queue {
            self.outboxes.count(number, entry, added);
        }
    }

    /// Checks that the computer can take in this many more bytes.
    pub(super) fn require_room(&self, bytes: u64) -> Result<()> {
        let name = &self.view.me.name;
        if let Some(problem) = &self.disk_problem {
            refuse!(
                DiskFull,
                "the disk of {name} is full ({problem}); receive messages or free some space"
            );
        }
        if let Some(quota) = self.view.catalog.computer.properties.quota
            && self.usages.total.bytes + bytes > quota
        {
            refuse!(
                ComputerQuotaExceeded,
                "{name} is full, at its computer quota of {}; receive messages there, or raise it with `postroad computer set --quota`",
                text::size(quota)
            );
        }
        Ok(())
    }
}

impl Decider<'_> {
    pub(super) fn entry(&self, key: Key) -> Option<Entry> {
        self.overlay.entry(key, self.disk)
    }

    pub(super) fn load(&self, key: Key) -> Option<Arc<Stored>> {
        self.overlay.message(key, self.disk)
    }

    pub(super) fn put(&mut self, queue: QueueId, parcel: Parcel) {
        self.put_with(queue, parcel, |_| ());
    }

    pub(super) fn put_with(
        &mut self,
        queue: QueueId,
        parcel: Parcel,
        adjust: impl FnOnce(&mut Entry),
    ) -> Key {
        let Parcel { envelope, trip, reach_by, receive_by, authenticated } = parcel;
        let draft = &envelope.draft;
        let band = band_for(draft.priority);
        let (lookup, expires_at) = match queue {
            QueueId::Outgoing(number) => {
                (self.outboxes.next_number(number, band), reach_by.min(receive_by))
            }
            _ => {
                self.next.lookup += 1;
                (band_range(band).start | (self.next.lookup - 1), receive_by)
            }
        };
        // Journal copies and dead letters cause nothing further.
        let live = matches!(queue, QueueId::Application(_) | QueueId::Outgoing(_))
            && trip.failure.is_none();
        let sampled = trip.trace.is_some_and(|trace| trace.sampled);
        let mut entry = Entry {
            id: envelope.id,
            correlation_id: draft.correlation_id,
            size: draft.size() as u32,
            arrived_at: self.now,
            expires_at,
            receive_by,
            express: draft.express && trip.failure.is_none(),
            transactional: envelope.transaction.is_some() && trip.failure.is_none(),
            authenticated,
            traced: live && (sampled || envelope.report_queue.is_some()),
            notify_on_receive: live
                && (draft.acks.contains(Acks::RECEIPT)
                    || draft.journal.is_positive()
                    || draft.journal.is_negative()),
            subqueue: None,
            not_before: Timestamp::default(),
            abort_count: 0,
            move_count: 0,
            epoch: self.epoch,
            sent_from_here: live && trip.hops == 0 && envelope.class != Class::ORDER_ACK,
            stage: Stage::Waiting,
        };
        adjust(&mut entry);
        let key = Key { queue, lookup: LookupId(lookup) };
        self.count(queue, &entry, true);
        self.batch_bytes += u64::from(entry.size);
        if !entry.express {
            self.overlay.require_sync();
        }
        self.tell(queue, Event::Added(key.lookup, entry.clone()));
        let stored = Arc::new(Stored { entry, trip, envelope });
        self.overlay.push(Change::Put(key, stored));
        key
    }

    pub(super) fn update(&mut self, key: Key, before: Entry, change: impl FnOnce(&mut Entry)) {
        let mut after = before.clone();
        change(&mut after);
        self.tell(key.queue, Event::Updated(key.lookup, Box::new([before, after.clone()])));
        self.change(Change::Update(key, after));
    }

    pub(super) fn remove(&mut self, key: Key, entry: Entry) {
        self.tell_importer_of_discard(key, &entry);
        self.count(key.queue, &entry, false);
        if !entry.express {
            self.overlay.require_sync();
        }
        self.overlay.push(Change::Delete(key));
        self.tell(key.queue, Event::Removed(key.lookup, entry));
    }

    /// Keeps a copy in a journal, if its quota has room.
    pub(super) fn journal(&mut self, journal: QueueId, stored: &Stored) -> Journaled {
        let needed = self.usages.of(journal).bytes + u64::from(stored.entry.size);
        if let Some(quota) = self.view.journal_quota(journal).filter(|quota| needed > *quota) {
            self.count_discard("journal_full");
            if self.full_journals.insert(journal) {
                let owner = match journal {
                    QueueId::Journal(number) => {
                        self.view.catalog.queue(number).map(|queue| queue.name.clone())
                    }
                    _ => None,
                };
                let message = format!(
                    "the journal of {} reached its quota of {}, so copies were skipped; receive from it, or raise the quota",
                    owner.as_deref().unwrap_or("the computer"),
                    text::size(quota)
                );
                self.report_problem("journal_full", message);
            }
            return Journaled::JournalFull;
        }
        if self.usages.of(journal).messages == 0 {
            self.full_journals.remove(&journal);
        }
        self.put(journal, Parcel::of(stored).without_timers());
        Journaled::Kept
    }

    /// Records a step of a sampled message, as the child of the trip's latest span.
    /// `branch` is 0 for the step that later ones descend from.
    pub(super) fn span(
        &mut self,
        envelope: &Arc<Envelope>,
        trip: &Trip,
        branch: u64,
        kind: SpanKind,
    ) -> Option<&mut Span> {
        let parent = trip.trace.filter(|trace| trace.sampled)?;
        let span = Span {
            kind,
            context: crate::span::branch(parent, branch),
            parent: Some(parent.span_id),
            started_at: self.now,
            ended_at: self.now,
            envelope: envelope.clone(),
            hop: trip.hops,
            journaled: None,
            failure: None,
        };
        self.batch.spans.push(span);
        self.batch.spans.last_mut()
    }
}
