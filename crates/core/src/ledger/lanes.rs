//! The rules of a lane: its target decides each message once and in order, and audits find what a
//! restore or a wipe has undone at either end.
//!
//! In an audit the source says how far it was confirmed, which shows a target what it has lost. The
//! target answers which messages have left their queue, which a restored source has forgotten.

use std::collections::BTreeMap;

use postroad_model::{Class, QueueName, Result, internal::Failure};
use postroad_protocol::{Epoch, LaneHeader, Series, Stamp};

use super::{
    admission::{Plan, Way},
    decider::Decider,
    parcel::Parcel,
    parts::{
        confirmations::Confirmations,
        lanes::{LaneKey, Order},
    },
    uptake::Uptake,
};
use crate::{
    Notice,
    state::directory::{MemberRecord, Peer},
};

/// The target's part.
impl Decider<'_> {
    /// An error decides nothing, and makes the hop before keep the message.
    pub(super) fn arrive_in_lane(
        &mut self,
        peer: &Peer,
        mut parcel: Parcel,
        lane_header: LaneHeader,
    ) -> Result<Uptake> {
        let envelope = parcel.envelope.clone();
        let LaneHeader { stamp: Stamp { series, number }, pass, confirmed, .. } = lane_header;
        let (lane, source) = ((envelope.source, series), &envelope.source_name);
        self.note_losses(lane, source, confirmed, &envelope.destination);
        match self.lanes.order(self.batch.history(self.disk), envelope.source, &lane_header) {
            Order::Next => {}
            Order::Duplicate => {
                self.lanes.answer(self.batch.history(self.disk), lane, source);
                if self.lanes.is_retired(self.batch.history(self.disk), lane) {
                    self.batch.count_discard("late_copy");
                }
                return Ok(Uptake::Done);
            }
            Order::Early => {
                self.notify(&envelope, Notice::Gap { series, pass });
                return Ok(Uptake::Done);
            }
        }
        let waited = self.full_lanes.remove(lane);
        if parcel.trip.is_poll(&envelope) {
            self.answer_poll(&envelope, lane_header, waited);
            return Ok(Uptake::Done);
        }
        self.authenticate(&mut parcel);
        let (plan, orders) = self.admit_arrival(Way::LaneArrival, &parcel);
        let refusal = match plan {
            // This wait concerns one queue and may be long. So accept the transfer, drop this copy
            // and tell the source, which has its own. A deferral would fill the routers.
            Plan::Wait(why) if why.concerns_one_queue() => {
                let is_own_queue = !orders.is_redirected && orders.copies.is_empty();
                self.report_full(&parcel, lane_header, why.error, is_own_queue);
                return Ok(Uptake::Done);
            }
            plan if parcel.is_offer() => return plan.into_holder().map(Uptake::Wanted),
            Plan::Accept(permit) => {
                self.settle_verdicts(true);
                self.note_arrival(peer, &mut parcel, orders.decision);
                self.deliver(permit, parcel);
                None
            }
            Plan::Wait(why) => return Err(why.error),
            Plan::Refuse(why) => {
                let failure = why.failure(&envelope);
                self.settle_verdicts(false);
                self.note_arrival(peer, &mut parcel, orders.decision);
                self.announce_failure(&parcel, &failure);
                // The source makes the dead letter from its own copy. A source that has been
                // replaced has most likely lost that, so then the message is returned as well.
                if self.has_revoked_signature(&envelope) {
                    let in_doubt = Failure { in_doubt: true, ..failure.clone() };
                    self.dead_letter_if_wanted(parcel, in_doubt);
                }
                Some(failure)
            }
        };
        let history = self.batch.history(self.disk);
        if refusal.is_none() && !envelope.draft.journal.is_negative() {
            self.lanes.note_unwatched(history, lane, number);
        }
        self.lanes.decide(history, lane, number, refusal);
        self.lanes.answer(history, lane, source);
        Ok(Uptake::Done)
    }

    /// Tells the source of losses and, if it has hidden copies, of what has left the queue. With
    /// neither to tell, there is no answer.
    pub(super) fn answer_audit(&mut self, source: &MemberRecord, audit: Notice) {
        let Notice::Audit { series, confirmed, queue, has_hidden_copies } = audit else { return };
        let lane = (source.id, series);
        self.note_losses(lane, &source.name, confirmed, &queue);
        let history = self.batch.history(self.disk);
        let is_over = !has_hidden_copies && self.lanes.is_retired(history, lane);
        if self.lanes.has_losses(history, lane) && !is_over {
            self.lanes.answer(history, lane, &source.name);
        }
        if has_hidden_copies && let Some(finished) = self.lanes.finished(history, lane) {
            self.notices.push(&source.name, finished);
        }
    }

    /// If the source has had more confirmed than the lane shows, this computer has lost the rest.
    fn note_losses(&mut self, lane: LaneKey, source: &str, confirmed: u64, queue: &QueueName) {
        let (history, me) = (self.batch.history(self.disk), &self.catalog.view().me.name);
        let failure = || {
            let reason = format!(
                "it had arrived, but {me} was then restored, wiped or replaced, and may have lost it before it was received"
            );
            Failure { in_doubt: true, ..Failure::new(Class::NACK_BAD_DST_Q, reason) }
        };
        if self.lanes.note_losses(history, lane, confirmed, failure) {
            self.lanes.answer(history, lane, source);
            let message = format!(
                "there is a gap in the transactional messages from {source} to {queue}: some that arrived before this computer was restored or wiped are missing; those that {source} kept a copy of are in its journal or, marked in doubt, in its dead letters"
            );
            self.batch.report_problem("gap", message);
        }
    }
}

/// The source's part.
impl Decider<'_> {
    /// Tells the target of an outgoing queue how far it has confirmed each series. `confirmed` is
    /// what the outgoing queue knows, and the history table adds the series of earlier runs.
    pub(super) fn audit(
        &mut self,
        outgoing: u32,
        confirmed: BTreeMap<Epoch, u64>,
        has_hidden_copies: bool,
    ) {
        let Some(queue) = self.outboxes.destination(outgoing).cloned() else { return };
        let Some(target) = self.view().computer_of(&queue) else { return };
        let mut all: BTreeMap<Series, u64> = confirmed
            .into_iter()
            .map(|(epoch, number)| (Series { epoch, outgoing }, number))
            .collect();
        for Stamp { series, number } in Confirmations::stored(self.history(), self.view(), &queue) {
            if series.epoch != self.epoch {
                let confirmed = all.entry(series).or_default();
                *confirmed = number.max(*confirmed);
            }
        }
        for (series, confirmed) in all {
            let audit =
                Notice::Audit { series, confirmed, queue: queue.clone(), has_hidden_copies };
            self.notices.push(&target, audit);
        }
    }
}
