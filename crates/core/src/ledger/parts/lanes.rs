//! The target's end of the lanes that lead here: how far each is decided, and what was refused.

use std::collections::{BTreeMap, BTreeSet};

use postroad_model::{Class, ComputerId, Timestamp, internal::Failure};
use postroad_protocol::{Epoch, LaneHeader, Series, Stamp};

use super::{
    batch::{History, OpenBatch},
    notices::Notices,
    source_runs,
};
use crate::{Disk, Notice, Refusal, records::LaneRecord};

/// The cache is emptied when it has more lanes than this, and they are read from disk again.
const CACHED_LANES: usize = 16_384;
/// These two keep a notice well within one message, however the reasons vary.
const REFUSALS_PER_NOTICE: usize = 512;
const LOSSES_PER_LANE: usize = 16;
/// How many ranges of finished messages a lane remembers. A restored source that has hidden copies
/// of older ones keeps them until they expire.
const FINISHED_RANGES: usize = 32;

/// The source, and its series.
pub(crate) type LaneKey = (ComputerId, Series);

#[derive(Debug, Default)]
pub(crate) struct Lanes {
    cached: BTreeMap<LaneKey, LaneRecord>,
    changed: BTreeSet<LaneKey>,
    /// Runs that `source_runs` is known to list.
    listed: BTreeSet<(ComputerId, Epoch)>,
    /// The lanes whose sources are owed a `Decided` notice, with the names of those sources.
    to_answer: BTreeMap<LaneKey, String>,
}

/// Where a transmission stands in its lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    Next,
    /// It was decided before.
    Duplicate,
    /// The message before it has yet to be decided.
    Early,
}

impl Lanes {
    pub(crate) fn order(
        &mut self,
        history: History<'_>,
        source: ComputerId,
        lane_header: &LaneHeader,
    ) -> Order {
        let lane = self.lane(history, (source, lane_header.stamp.series));
        // Each transmission says which refusals its source has heard, and those need no repeating.
        // A source that has not heard them all resends, so this must also be done for duplicates.
        lane.refusals.retain(|range| range.last >= lane_header.unconfirmed_from);
        if lane_header.stamp.number <= lane.decided {
            return Order::Duplicate;
        }
        let is_open = |it: Stamp| it.number > self.lane(history, (source, it.series)).decided;
        if lane_header.previous.is_some_and(is_open) { Order::Early } else { Order::Next }
    }

    /// Uses up the next number, whether its message was admitted or refused.
    pub(crate) fn decide(
        &mut self,
        history: History<'_>,
        key: LaneKey,
        number: u64,
        refusal: Option<Failure>,
    ) {
        let lane = self.edit(history, key);
        let before = advance(lane, number);
        match (refusal, lane.refusals.last_mut()) {
            (Some(failure), Some(range)) if range.last == before && range.failure == failure => {
                range.last = number
            }
            (Some(failure), _) => {
                lane.refusals.push(Refusal { first: number, last: number, failure })
            }
            (None, _) => {}
        }
    }

    /// Counts as lost all that the source has had confirmed and the lane does not show. True if
    /// there was any.
    pub(crate) fn note_losses(
        &mut self,
        history: History<'_>,
        key: LaneKey,
        confirmed: u64,
        failure: impl FnOnce() -> Failure,
    ) -> bool {
        if confirmed <= self.lane(history, key).decided {
            return false;
        }
        let lane = self.edit(history, key);
        let first = advance(lane, confirmed) + 1;
        // At the limit, the new range is joined to the last. The messages between them then count
        // as lost too, which only puts them in doubt.
        let joined = (lane.losses.len() == LOSSES_PER_LANE).then(|| lane.losses.pop()).flatten();
        let first = joined.map_or(first, |earlier| earlier.first);
        lane.losses.push(Refusal { first, last: confirmed, failure: failure() });
        true
    }

    pub(crate) fn has_losses(&mut self, history: History<'_>, key: LaneKey) -> bool {
        !self.lane(history, key).losses.is_empty()
    }

    /// Whether the lane's run is retired. All its numbers then count as decided, and as lost.
    pub(crate) fn is_retired(&mut self, history: History<'_>, key: LaneKey) -> bool {
        self.lane(history, key).decided == u64::MAX
    }

    /// Takes the epochs that a new record of a source lists, and drops the lanes that are over.
    pub(crate) fn follow_source(
        &mut self,
        batch: &mut OpenBatch,
        disk: &dyn Disk,
        source: ComputerId,
        live: &[Epoch],
        now: Timestamp,
    ) {
        for epoch in source_runs::follow(batch, disk, source, live, now) {
            let key = |outgoing| (source, Series { epoch, outgoing });
            for (key, lane) in self.cached.range_mut(key(0)..=key(u32::MAX)) {
                self.changed.remove(key);
                *lane = retired();
            }
            self.listed.remove(&(source, epoch));
        }
    }

    /// Remembers what a `Final` notice says, for a source that is restored and forgets it.
    pub(crate) fn note_finished(
        &mut self,
        history: History<'_>,
        key: LaneKey,
        number: u64,
        received: bool,
    ) {
        if self.is_retired(history, key) {
            return;
        }
        let lane = self.edit(history, key);
        let ranges = if received { &mut lane.received } else { &mut lane.failed };
        ranges.insert(number);
        ranges.keep_highest(FINISHED_RANGES);
    }

    /// For a message that will get no `Final` notice. Its source keeps no hidden copy and will
    /// never ask about it, so counting it as received does no harm, and saves a hole between two
    /// ranges.
    pub(crate) fn note_unwatched(&mut self, history: History<'_>, key: LaneKey, number: u64) {
        if !self.lane(history, key).received.is_empty() {
            self.note_finished(history, key, number, true);
        }
    }

    /// All that the lane's `Final` notices have said, if there were any.
    pub(crate) fn finished(&mut self, history: History<'_>, key: LaneKey) -> Option<Notice> {
        let LaneRecord { received, failed, .. } = self.lane(history, key);
        (!received.is_empty() || !failed.is_empty()).then(|| Notice::Finished {
            series: key.1,
            received: received.clone(),
            failed: failed.clone(),
        })
    }

    /// Has the source told how far the lane is decided, when the batch closes.
    pub(crate) fn answer(&mut self, history: History<'_>, key: LaneKey, source_name: &str) {
        self.lane(history, key);
        self.to_answer.entry(key).or_insert_with(|| source_name.to_owned());
    }

    /// Stores the lanes that have changed, and adds the `Decided` notices that are owed.
    pub(crate) fn store(&mut self, batch: &mut OpenBatch, disk: &dyn Disk, notices: &mut Notices) {
        for key in std::mem::take(&mut self.changed) {
            #[cfg(test)]
            if crate::planted::is(crate::planted::Bug::LanesNotStored) {
                continue;
            }
            batch.note(LaneRecord::key(key.0, key.1), &self.cached[&key]);
            if self.listed.insert((key.0, key.1.epoch)) {
                source_runs::note(batch, disk, key.0, key.1.epoch);
            }
        }
        for (key, computer) in std::mem::take(&mut self.to_answer) {
            let lane = &self.cached[&key];
            // With more refusals than fit, it confirms less; the source asks again for the rest.
            let through = lane
                .refusals
                .get(REFUSALS_PER_NOTICE)
                .map_or(lane.decided, |range| range.first - 1);
            let refusals = lane.refusals.iter().take(REFUSALS_PER_NOTICE);
            let refusals = lane.losses.iter().chain(refusals).cloned().collect();
            notices.push_front(computer, Notice::Decided { series: key.1, through, refusals });
        }
        if self.cached.len() > CACHED_LANES {
            self.cached.clear();
            self.listed.clear();
        }
    }

    fn edit(&mut self, history: History<'_>, key: LaneKey) -> &mut LaneRecord {
        self.changed.insert(key);
        self.lane(history, key)
    }

    fn lane(&mut self, history: History<'_>, key: LaneKey) -> &mut LaneRecord {
        self.cached.entry(key).or_insert_with(|| {
            // Guessing would repeat or skip messages, so this stops the computer.
            let stored = history.get(&LaneRecord::key(key.0, key.1));
            let stored = stored.expect("a lane's record is damaged; run `postroad check`");
            let marked = || source_runs::is_retired(history, key.0, key.1.epoch).then(retired);
            stored.or_else(marked).unwrap_or_default()
        })
    }

    /// The stored lanes may still list refusals that their sources have since heard of.
    #[cfg(test)]
    pub(crate) fn check_stored(&self, history: History<'_>) {
        let mut stored = Self::default();
        for (key, lane) in self.cached.iter().filter(|(key, _)| !self.changed.contains(key)) {
            let stored = stored.lane(history, *key);
            stored.refusals.retain(|range| lane.refusals.contains(range));
            assert_eq!(lane, stored);
        }
    }

    #[cfg(test)]
    pub(crate) fn check_invariants(&self) {
        assert!(
            self.changed.iter().chain(self.to_answer.keys()).all(|it| self.cached.contains_key(it))
        );
        for lane in self.cached.values() {
            for ranges in [&lane.refusals, &lane.losses] {
                assert!(
                    ranges.iter().all(|range| (1..=range.last).contains(&range.first)),
                    "{lane:?}"
                );
                assert!(ranges.is_sorted_by(|one, next| one.last < next.first), "{lane:?}");
                assert!(ranges.last().is_none_or(|range| range.last <= lane.decided), "{lane:?}");
            }
        }
    }
}

/// What stands for each lane of a retired run. Only a restored source still has such messages.
fn retired() -> LaneRecord {
    let reason =
        "it is from a backup so old that its target no longer knows whether it had arrived";
    let failure = Failure { in_doubt: true, ..Failure::new(Class::NACK_BAD_DST_Q, reason) };
    let losses = vec![Refusal { first: 1, last: u64::MAX, failure }];
    LaneRecord { decided: u64::MAX, losses, ..LaneRecord::default() }
}

/// Returns how far the lane was decided before.
fn advance(lane: &mut LaneRecord, number: u64) -> u64 {
    assert!(number > lane.decided, "a lane's decided number only rises");
    std::mem::replace(&mut lane.decided, number)
}
