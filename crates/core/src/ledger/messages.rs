//! Putting, changing and removing stored messages.

use std::sync::Arc;

use postroad_model::{Acks, Class, OrderedBy, Timestamp, TraceContext, internal::Envelope};
use postroad_protocol::Trip;

use super::{
    admission::{Entrance, Permit, Plan, Target, Way},
    decider::Decider,
    parcel::Parcel,
};
use crate::{
    Entry, GroupHash, Journaled, Key, QueueId, Section, Span, SpanKind, Stage, Stored,
    state::commit::band_for,
};

/// A message that enters a queue with fewer than this is [unlisted](Entry::unlisted).
const SHORT_QUEUE: u64 = 4096;
/// The first span branch of a copy that a plugin ordered. Those below it are a topic's.
const FIRST_PLUGIN_COPY_SPAN: u64 = 1 << 32;

impl Decider<'_> {
    pub(super) fn put(&mut self, permit: Permit, parcel: Parcel) {
        self.put_with(permit, parcel, |_| ());
    }

    /// Stores a message where its permit says, and the copies that plugins have ordered. Nothing else
    /// adds a message to a queue. A topic stores only its copies, and so gives no key.
    pub(super) fn put_with(
        &mut self,
        permit: Permit,
        parcel: Parcel,
        adjust: impl FnOnce(&mut Entry),
    ) -> Option<Key> {
        let ((entrance, copies), trace) = (permit.redeem(), parcel.trip.trace);
        let key = self.enter(entrance, parcel, adjust);
        for (branch, (permit, mut copy)) in (FIRST_PLUGIN_COPY_SPAN..).zip(copies) {
            self.trace_copy(&mut copy, trace, branch);
            self.deliver(permit, copy);
        }
        key
    }

    /// Records that a copy was made. Its further spans descend from that one.
    pub(super) fn trace_copy(
        &mut self,
        copy: &mut Parcel,
        trace: Option<TraceContext>,
        branch: u64,
    ) {
        copy.trip.trace = trace;
        let span = self.span(&copy.envelope, &copy.trip, branch, SpanKind::Copy);
        copy.trip.trace = span.map(|span| span.context).or(trace);
    }

    fn enter(
        &mut self,
        entrance: Entrance,
        parcel: Parcel,
        adjust: impl FnOnce(&mut Entry),
    ) -> Option<Key> {
        let (band, size) = (band_for(parcel.envelope.draft.priority), parcel.size() as u32);
        let key = match entrance {
            Entrance::Local(queue, answered) => {
                answered.into_iter().for_each(|answered| answered.apply(self.batch));
                Key { queue, lookup: self.ids.new_lookup_id(band) }
            }
            Entrance::Topic(copies) => {
                self.publish(&parcel, copies);
                return None;
            }
            Entrance::Outgoing(name) => {
                self.expect_acks(&parcel);
                let number = self.outboxes.find_or_create(self.batch, self.catalog, name);
                let lookup = self.outboxes.add_message(number, band, size);
                Key { queue: QueueId::Outgoing(number), lookup }
            }
        };
        let mut entry = self.new_entry(key.queue, &parcel, size);
        adjust(&mut entry);
        self.schedule(key.queue, &parcel, &mut entry);
        self.choose_lists(key.queue, &mut entry);
        self.schedules.add(key.queue, &entry);
        self.quotas.add(key.queue, size);
        self.batch.put_message(key, Stored { entry, trip: parcel.trip, envelope: parcel.envelope });
        Some(key)
    }

    /// Says how the store is to list a message that enters a queue.
    pub(super) fn choose_lists(&self, queue: QueueId, entry: &mut Entry) {
        entry.unlisted = entry.subqueue.is_none() && self.quotas.of(queue).messages() < SHORT_QUEUE;
        entry.listed_by_source = matches!(queue, QueueId::Application(_))
            && (self.view().catalog.properties(queue))
                .is_some_and(|it| it.ordered_by == Some(OrderedBy::Source));
    }

    /// Puts a message in its destination and acknowledges that, or in the outgoing queue toward it.
    /// A probe that has reached its destination is not stored.
    pub(super) fn deliver(&mut self, permit: Permit, parcel: Parcel) {
        self.deliver_with(permit, parcel, |_| ());
    }

    pub(super) fn deliver_with(
        &mut self,
        permit: Permit,
        parcel: Parcel,
        adjust: impl FnOnce(&mut Entry),
    ) {
        if !permit.is_local() {
            self.put_with(permit, parcel, adjust);
        } else if parcel.envelope.class != Class::PROBE {
            let envelope = parcel.envelope.clone();
            self.put_with(permit, parcel, adjust);
            self.acknowledge(&envelope, Class::ACK_REACH_QUEUE, None);
        }
    }

    pub(super) fn update(&mut self, key: Key, before: Entry, change: impl FnOnce(&mut Entry)) {
        let mut after = before.clone();
        change(&mut after);
        after.unlisted &= Section::of(&after) == Section::Main;
        if after.subqueue != before.subqueue {
            after.moved = self.ids.new_move_number();
            self.schedules.remove(key.queue, &before);
        }
        self.batch.update_message(key, before, after);
    }

    pub(super) fn remove(&mut self, key: Key, entry: Entry) {
        self.follow_up_discard(key, &entry);
        self.quotas.subtract(key.queue, entry.size);
        self.schedules.remove(key.queue, &entry);
        if let QueueId::Outgoing(number) = key.queue {
            self.outboxes.remove_message(number, entry.size);
        }
        self.batch.delete_message(key, entry);
    }

    /// Keeps a copy in a journal, if that has room.
    pub(super) fn journal(&mut self, journal: QueueId, stored: &Stored) -> Journaled {
        let copy = Parcel::of(stored).without_timers();
        match self.admit(Way::JournalCopy, Target::Archive(journal), &copy) {
            Plan::Accept(permit) => {
                self.put(permit, copy);
                Journaled::Kept
            }
            Plan::Wait(why) | Plan::Refuse(why) => {
                self.batch.count_discard("journal_full");
                if self.quotas.note_full_journal(journal) {
                    self.batch.report_problem("journal_full", why.error.message().to_owned());
                }
                Journaled::JournalFull
            }
        }
    }

    /// Records a span of a sampled message, as the child of the trip's latest span.
    /// `branch` is 0 for the span that later ones descend from.
    pub(super) fn span(
        &mut self,
        envelope: &Arc<Envelope>,
        trip: &Trip,
        branch: u64,
        kind: SpanKind,
    ) -> Option<&mut Span> {
        let parent = trip.trace.filter(|trace| trace.sampled)?;
        Some(self.batch.add_span(Span {
            kind,
            context: crate::span::branch(parent, branch),
            parent: Some(parent.span_id),
            started_at: self.now,
            ended_at: self.now,
            envelope: envelope.clone(),
            hop: trip.hops,
            journaled: None,
            failure: None,
        }))
    }

    fn new_entry(&self, queue: QueueId, parcel: &Parcel, size: u32) -> Entry {
        let &Parcel { ref envelope, ref trip, reach_by, receive_by, authenticated, .. } = parcel;
        assert!(!parcel.is_offer(), "only a whole message is stored");
        let (draft, is_outgoing) = (&envelope.draft, matches!(queue, QueueId::Outgoing(_)));
        // Journal copies and dead letters cause nothing further.
        let live =
            (is_outgoing || matches!(queue, QueueId::Application(_))) && trip.failure.is_none();
        let sampled = trip.trace.is_some_and(|trace| trace.sampled);
        Entry {
            id: envelope.id,
            correlation_id: draft.correlation_id,
            size,
            arrived_at: self.now,
            expires_at: if is_outgoing { reach_by.min(receive_by) } else { receive_by },
            receive_by,
            express: draft.express && trip.failure.is_none(),
            transactional: envelope.transaction.is_some() && trip.failure.is_none(),
            authenticated,
            traced: live && (sampled || envelope.report_queue.is_some()),
            notify_on_receive: live
                && (draft.acks.contains(Acks::RECEIPT)
                    || draft.journal.is_positive()
                    || draft.journal.is_negative()),
            unlisted: false,
            due: None,
            group: (draft.property_list.group())
                .filter(|_| matches!(queue, QueueId::Application(_)))
                .map(|name| GroupHash::of(&name)),
            listed_by_source: false,
            subqueue: None,
            not_before: Timestamp::default(),
            abort_count: 0,
            move_count: 0,
            moved: 0,
            epoch: self.epoch,
            sent_from_here: live && trip.hops == 0 && envelope.class != Class::ORDER_ACK,
            stage: Stage::Waiting,
        }
    }
}
