//! A user's sends, receives and moves: checked in full first, then applied in full.

mod repair;
mod requeue;

use std::sync::Arc;

use postroad_model::{Class, Error, ErrorKind, Result, internal::Failure, limits, refuse, text};
use postroad_protocol::{ActionKind, Committed};

use super::{
    attempts::move_to,
    decider::Decider,
    parcel::Parcel,
    parts::idempotency::{IdempotencyKeys, KeyUse},
    proposal::{Discard, Settlement, Work},
};
use crate::{Entry, Notice, QueueId, SpanKind, Stored, state::catalog};

/// The most bytes that one commit copies to journals and dead-letter queues.
const COPIED_BYTES: u64 = 4 * limits::TRANSACTION_BYTES as u64;

impl Decider<'_> {
    pub(super) fn work(&mut self, mut work: Work) -> Result<Committed> {
        let (size, settlements) = (work.check_size(), std::mem::take(&mut work.settlements));
        let act = work.act.take();
        let outcome = self.try_work(work, &settlements, size);
        if let Some(act) = act.filter(|_| !outcome.as_ref().is_ok_and(|it| it.repeated)) {
            self.record(act.unless(outcome.as_ref().err()));
        }
        match outcome.as_ref().map_err(Error::kind) {
            Ok(Committed { repeated: false, .. }) => self.settle_verdicts(true),
            // A plugin that is late is no fault of the messages that were received.
            Ok(_) | Err(ErrorKind::Busy) => settlements.iter().for_each(|it| self.release(it)),
            Err(kind) => {
                if kind == ErrorKind::PluginRefused {
                    self.settle_verdicts(false);
                }
                self.abort_commit(&settlements);
            }
        }
        outcome
    }

    fn try_work(
        &mut self,
        work: Work,
        settlements: &[Settlement],
        size: Result<()>,
    ) -> Result<Committed> {
        let digest = work.idempotency_key.is_some().then(|| self.digest(&work));
        let Work { user, sends, transactional, idempotency_key, .. } = work;
        // An empty commit is how a client asks what became of an idempotency key, so its digest is
        // not compared.
        let is_empty = sends.is_empty() && settlements.is_empty();
        if let Some(key) = &idempotency_key {
            let key = KeyUse { user: &user, key, digest: digest.as_deref().filter(|_| !is_empty) };
            if let Some(earlier) = IdempotencyKeys::earlier_outcome(self.history(), self.now, key)?
            {
                return Ok(earlier);
            }
        }
        size?;
        let entries = self.check_settlements(settlements, transactional)?;
        let sends = self.repaired_sends(&user, &sends, settlements)?.unwrap_or(sends);

        let transaction = (transactional && !sends.is_empty()).then(|| self.ids.new_message_id());
        let mut committed = Committed::default();
        let (mut copies, mut excused) = (Vec::with_capacity(sends.len()), 0);
        for (index, send) in sends.into_iter().enumerate() {
            let id = self.ids.new_message_id();
            committed.ids.push(id);
            let requeued = (settlements.get(index)).and_then(|settlement| {
                Some((settlement.key.queue, self.original_of(&send, settlement)?))
            });
            let repeated = (requeued.as_ref())
                .filter(|(from, original)| self.keeps_sender(&user, *from, original, &send));
            let sender = repeated.map_or(&user, |(_, original)| &original.sender);
            let ids = (id, requeued.as_ref().map(|(_, original)| &**original));
            let warnings = &mut committed.warnings;
            let mut addressed =
                self.address(sender, (index, send), ids, Class::NORMAL, transaction, warnings)?;
            if let (Some((_, original)), [copy]) = (repeated, &mut addressed[..]) {
                requeue::keep_topic(original, Arc::make_mut(&mut copy.envelope));
            }
            // A requeue must get a full computer out of trouble, even if the message now has longer
            // names, or was stored by a release that did not count them.
            if let (Some(_), [copy]) = (&requeued, &addressed[..]) {
                excused += (copy.envelope.size() as u64).saturating_sub(entries[index].size.into());
            }
            copies.extend(addressed);
        }
        let removed = settlements
            .iter()
            .zip(&entries)
            .filter(|(settlement, _)| settlement.action == ActionKind::Confirm);
        let freed: u64 = removed.map(|(_, entry)| u64::from(entry.size)).sum();
        let planned = self.plan(copies, freed + excused)?;

        // Nothing can fail from here on.
        for (settlement, entry) in settlements.iter().zip(entries) {
            self.apply_settlement(settlement, entry);
        }
        planned.into_iter().for_each(|planned| self.send(planned));
        if let Some(key) = &idempotency_key {
            let key = KeyUse { user: &user, key, digest: digest.as_deref() };
            self.idempotency.remember(self.batch, self.now, key, &committed.ids);
        }
        Ok(committed)
    }

    fn check_settlements(
        &self,
        settlements: &[Settlement],
        transactional: bool,
    ) -> Result<Vec<Entry>> {
        let (mut entries, mut copied) = (Vec::with_capacity(settlements.len()), 0);
        for Settlement { key, action, .. } in settlements {
            let deleted = self.view().catalog.rules(key.queue).deleted;
            let Some(entry) = self.entry(*key).filter(|_| !deleted) else {
                return Err(catalog::deleted());
            };
            if transactional {
                self.view().require_transactional(key.queue)?;
            }
            if *action != ActionKind::Confirm && !matches!(key.queue, QueueId::Application(_)) {
                refuse!(
                    UnsupportedOperation,
                    "journal copies and dead letters cannot be moved or rejected; receive or requeue them"
                );
            }
            let is_copied = match action {
                ActionKind::Confirm => {
                    entry.notify_on_receive
                        || entry.is_scheduled()
                        || self.journal_of(key.queue).is_some()
                }
                ActionKind::Reject => true,
                ActionKind::Move(_) => false,
            };
            if is_copied {
                copied += u64::from(entry.size);
            }
            entries.push(entry);
        }
        if copied > COPIED_BYTES {
            refuse!(
                TransactionTooLarge,
                "one commit can journal or reject {}; split it",
                text::size(COPIED_BYTES)
            );
        }
        Ok(entries)
    }

    fn apply_settlement(&mut self, settlement: &Settlement, entry: Entry) {
        let &Settlement { key, ref action, is_attempt, .. } = settlement;
        if entry.is_scheduled() && is_attempt && *action == ActionKind::Confirm {
            return self.discard(key, Discard::Cancelled);
        }
        if let ActionKind::Move(to) = action {
            return self.update(key, entry, |entry| move_to(entry, to.as_deref().map(Arc::from)));
        }
        let (rejected, journal) = (*action == ActionKind::Reject, self.journal_of(key.queue));
        let outcome = if rejected { Class::NACK_RECEIVE_REJECTED } else { Class::ACK_RECEIVE };
        self.follow_up_removal(key, &entry, outcome);
        if !rejected && journal.is_none() && !entry.notify_on_receive && !entry.traced {
            return self.remove(key, entry);
        }
        let Some(stored) = self.load(key) else { return };
        self.remove(key, entry);
        if rejected {
            let failure = Failure::new(Class::NACK_RECEIVE_REJECTED, "its receiver rejected it");
            self.fail(Parcel::of(&stored), failure);
        } else {
            self.received(&stored, journal);
        }
    }

    fn received(&mut self, stored: &Stored, queue_journal: Option<QueueId>) {
        let Stored { entry, trip, envelope } = stored;
        // A source journals a message when it departs. One for a local queue never does, so it is
        // journaled when it is received.
        let kept_by_source = entry.sent_from_here && envelope.draft.journal.is_positive();
        let journal = queue_journal.or(kept_by_source.then_some(QueueId::ComputerJournal));
        let journaled = journal.map(|journal| self.journal(journal, stored));
        if entry.notify_on_receive {
            self.acknowledge(envelope, Class::ACK_RECEIVE, None);
            if let Some(lane_header) =
                trip.lane_header.filter(|_| envelope.draft.journal.is_negative())
            {
                self.notify(envelope, Notice::Final { stamp: lane_header.stamp, failure: None });
            }
        }
        if entry.traced
            && let Some(span) = self.span(envelope, trip, 0, SpanKind::Receive)
        {
            (span.started_at, span.journaled) = (entry.arrived_at, journaled);
        }
    }

    /// The journal that receives from a queue go to, if it keeps one.
    fn journal_of(&self, queue: QueueId) -> Option<QueueId> {
        let QueueId::Application(number) = queue else { return None };
        self.view().catalog.queue(number)?.properties.journal.then_some(QueueId::Journal(number))
    }
}
