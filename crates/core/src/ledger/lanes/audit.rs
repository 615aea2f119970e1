//! Finding what a restore or a wipe has undone, at either end of a lane.
//!
//! The source tells the target how far it was confirmed, which shows a target what it has lost. The
//! target tells which messages have left their queue, which a restored source has heard and forgotten.

use std::collections::BTreeMap;

use postroad_model::{Class, ComputerId, QueueName, internal::Failure};
use postroad_protocol::{Epoch, Series, Stamp};

use crate::{
    Key, Notice, Place, QueueId, Refusal, ledger::Decider, state::directory::MemberRecord,
};

const LOSSES_PER_LANE: usize = 16;
/// How many of its series to one queue a source remembers. Each start begins a new one.
const REMEMBERED_SERIES: usize = 32;
/// How many runs of finished messages a lane remembers. Forgetting one leaves hidden copies waiting.
const FINISHED_RUNS: usize = 32;

/// The source's part.
impl Decider<'_> {
    /// Notes that the target has decided a message in an outgoing queue.
    pub(in crate::ledger) fn note_confirmed(&mut self, key: Key, epoch: Epoch) {
        let QueueId::Outgoing(outgoing) = key.queue else { return };
        let confirmed = self.lanes.confirmed.entry(Series { epoch, outgoing }).or_default();
        *confirmed = key.lookup.0.max(*confirmed);
    }

    pub(super) fn store_confirmed(&mut self) {
        for (series, number) in std::mem::take(&mut self.lanes.confirmed) {
            let Some((key, mut all)) = self.stored_confirmed(series.outgoing) else { continue };
            match all.iter_mut().find(|stamp| stamp.series == series) {
                Some(stamp) => stamp.number = number.max(stamp.number),
                None => all.push(Stamp { series, number }),
            }
            self.note(key, &&all[all.len().saturating_sub(REMEMBERED_SERIES)..]);
        }
    }

    /// Tells the target of an outgoing queue how far it has confirmed: as the queue says, and as is
    /// stored of earlier epochs.
    pub(in crate::ledger) fn audit(
        &mut self,
        outgoing: u32,
        confirmed: BTreeMap<Epoch, u64>,
        has_hidden_copies: bool,
    ) {
        let Some(queue) = self.outboxes.destination(outgoing).cloned() else { return };
        let Some(target) = self.view.computer_of(&queue) else { return };
        let mut all: BTreeMap<Series, u64> = confirmed
            .into_iter()
            .map(|(epoch, number)| (Series { epoch, outgoing }, number))
            .collect();
        let stored = self.stored_confirmed(outgoing).into_iter().flat_map(|(_, stamps)| stamps);
        for Stamp { series, number } in stored.filter(|stamp| stamp.series.epoch != self.epoch) {
            let confirmed = all.entry(series).or_default();
            *confirmed = number.max(*confirmed);
        }
        for (series, confirmed) in all {
            let audit =
                Notice::Audit { series, confirmed, queue: queue.clone(), has_hidden_copies };
            self.lanes.notices.entry(target.clone()).or_default().push(audit);
        }
    }

    /// The history record of a destination, which outlasts its outgoing queue, and its key. That
    /// has both ids, since a computer with another id has other lanes.
    fn stored_confirmed(&self, outgoing: u32) -> Option<(String, Vec<Stamp>)> {
        let (Place::Member(target), queue) =
            self.view.resolve(self.outboxes.destination(outgoing)?).ok()?
        else {
            return None;
        };
        let key = format!("confirmed/{}/{target}/{}", self.view.me.id, queue.key());
        let stamps = self.recall(&key).ok().flatten().unwrap_or_default();
        Some((key, stamps))
    }
}

/// The target's part.
impl Decider<'_> {
    /// Says nothing to a source that has nothing to learn.
    pub(super) fn answer_audit(&mut self, source: &MemberRecord, audit: Notice) {
        let Notice::Audit { series, confirmed, queue, has_hidden_copies } = audit else { return };
        self.note_losses(source.id, &source.name, series, confirmed, &queue);
        let lane = self.lane(source.id, series).clone();
        if !lane.losses.is_empty() {
            self.lanes.to_answer.insert((source.id, series), source.name.clone());
        }
        if has_hidden_copies && !(lane.received.is_empty() && lane.failed.is_empty()) {
            let finished =
                Notice::Finished { series, received: lane.received, failed: lane.failed };
            self.lanes.notices.entry(source.name.clone()).or_default().push(finished);
        }
    }

    /// Notes that a message has had its final notice.
    pub(super) fn note_finished(&mut self, source: ComputerId, stamp: Stamp, received: bool) {
        let lane = self.lane(source, stamp.series);
        let runs = if received { &mut lane.received } else { &mut lane.failed };
        runs.insert(stamp.number);
        runs.keep_highest(FINISHED_RUNS);
        self.lanes.changed.insert((source, stamp.series));
    }

    /// A source that was told of more arrivals than the lane shows has found a restore or a wipe.
    pub(super) fn note_losses(
        &mut self,
        source: ComputerId,
        source_name: &str,
        series: Series,
        confirmed: u64,
        queue: &QueueName,
    ) {
        let me = self.view.me.name.clone();
        let lane = self.lane(source, series);
        if confirmed <= lane.decided {
            return;
        }
        let reason = format!(
            "it had arrived, but {me} was then restored, wiped or replaced, and may have lost it before it was received"
        );
        let failure = Failure { in_doubt: true, ..Failure::new(Class::NACK_BAD_DST_Q, reason) };
        let first = std::mem::replace(&mut lane.decided, confirmed) + 1;
        // Only so many fit in a notice. Joining two calls some that arrived lost, which is safe.
        let joined = (lane.losses.len() == LOSSES_PER_LANE).then(|| lane.losses.pop()).flatten();
        let first = joined.map_or(first, |earlier| earlier.first);
        lane.losses.push(Refusal { first, last: confirmed, failure });
        self.lanes.changed.insert((source, series));
        self.lanes.to_answer.insert((source, series), source_name.to_owned());
        let message = format!(
            "there is a gap in the transactional messages from {source_name} to {queue}: some that arrived before this computer was restored or wiped are missing; those that {source_name} kept a copy of are in its journal or, marked in doubt, in its dead letters"
        );
        self.report_problem("gap", message);
    }
}
