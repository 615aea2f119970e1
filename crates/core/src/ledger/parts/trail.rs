//! Writing audit records, and bounding those that anyone can cause.
//!
//! Acts are removed only by age, so no number of refusals can push one out. Equal refusals within an
//! hour share a record, and each account gets only so many records in that hour.

use std::{collections::BTreeMap, time::Duration};

use postroad_model::{
    AuditOrigin, AuditOutcome, AuditRecord, AuditWay, ComputerProperties, Timestamp,
};
use postroad_protocol::Epoch;

use super::batch::OpenBatch;
use crate::{Change, Table, audit};

const WINDOW: Duration = Duration::from_secs(3600);
/// In one window. One more record counts all the rest.
const REFUSALS_PER_ACCOUNT: usize = 64;
/// How often counts are stored, so that a flood costs one commit in this time.
const COUNT_INTERVAL: Duration = Duration::from_secs(10);
/// Short enough for a computer that is switched off each night.
const FIRST_SWEEP: Duration = Duration::from_secs(600);
const SWEEP_INTERVAL: Duration = Duration::from_secs(24 * 3600);

pub(crate) struct Trail {
    epoch: Epoch,
    last_id: u64,
    /// Those of this window, by account.
    refusals: BTreeMap<String, Vec<Refusal>>,
    window_ends: Timestamp,
    /// Set while a count is ahead of the store.
    counts_due: Option<Timestamp>,
    sweep_due: Option<Timestamp>,
}

struct Refusal {
    record: AuditRecord,
    stored_count: u64,
}

impl Trail {
    pub(crate) fn new(epoch: Epoch) -> Self {
        let (last_id, refusals, window_ends, counts_due, sweep_due) = Default::default();
        Self { epoch, last_id, refusals, window_ends, counts_due, sweep_due }
    }

    pub(crate) fn record(&mut self, batch: &mut OpenBatch, now: Timestamp, mut new: AuditRecord) {
        if new.outcome != AuditOutcome::Refused {
            return self.write(batch, now, &mut new);
        }
        self.end_window(batch, now);
        if self.refusals.is_empty() {
            self.window_ends = now + WINDOW;
        }
        let account = account(&new).to_owned();
        let earlier = self.refusals.entry(account.clone()).or_default();
        let equal = earlier.iter().position(|it| is_repeat(&it.record, &new));
        if let Some(refusal) = earlier.get_mut(equal.unwrap_or(REFUSALS_PER_ACCOUNT)) {
            refusal.record.count += 1;
            self.counts_due.get_or_insert(now + COUNT_INTERVAL);
            return;
        }
        if earlier.len() == REFUSALS_PER_ACCOUNT {
            new = standing_for_the_rest(new);
        }
        self.write(batch, now, &mut new);
        self.refusals.entry(account).or_default().push(Refusal { record: new, stored_count: 1 });
    }

    pub(crate) fn store_counts(&mut self, batch: &mut OpenBatch) {
        if self.counts_due.take().is_none() {
            return;
        }
        for Refusal { record, stored_count } in self.refusals.values_mut().flatten() {
            if std::mem::replace(stored_count, record.count) != record.count {
                batch.change_without_sync(audit::change(record, self.epoch));
            }
        }
    }

    /// Call it at the end of each batch.
    pub(crate) fn tend(
        &mut self,
        batch: &mut OpenBatch,
        properties: &ComputerProperties,
        now: Timestamp,
    ) {
        self.end_window(batch, now);
        if self.counts_due.is_some_and(|due| now >= due) {
            self.store_counts(batch);
        }
        if now >= *self.sweep_due.get_or_insert(now + FIRST_SWEEP) {
            self.sweep_due = Some(now + SWEEP_INTERVAL);
            let keys = audit::expired(properties, now);
            if !keys.is_empty() {
                batch.change_without_sync(Change::DeleteRecords(Table::History, keys));
            }
        }
    }

    /// A record that has come to stand for several is logged again, with its last count.
    fn end_window(&mut self, batch: &mut OpenBatch, now: Timestamp) {
        if now < self.window_ends || self.refusals.is_empty() {
            return;
        }
        self.store_counts(batch);
        let refusals = std::mem::take(&mut self.refusals).into_values().flatten();
        refusals.filter(|it| it.record.count > 1).for_each(|it| batch.log(it.record));
    }

    fn write(&mut self, batch: &mut OpenBatch, now: Timestamp, record: &mut AuditRecord) {
        self.last_id = now.as_micros().max(self.last_id + 1);
        record.id = self.last_id;
        batch.change(audit::change(record, self.epoch));
        batch.log(record.clone());
    }
}

/// Strangers share one. So do the users of another computer, which can name any number of them.
fn account(record: &AuditRecord) -> &str {
    let user = record.user.as_ref().map(|user| user.as_str());
    record.from.relayed_by.as_deref().or(user).unwrap_or_default()
}

fn is_repeat(one: &AuditRecord, other: &AuditRecord) -> bool {
    (&one.action, &one.target, &one.detail) == (&other.action, &other.target, &other.detail)
        && (&one.user, &one.from, &one.error) == (&other.user, &other.from, &other.error)
}

/// Keeps of a refusal only what all those of its account have in common.
fn standing_for_the_rest(mut record: AuditRecord) -> AuditRecord {
    let relayed_by = record.from.relayed_by.take();
    record.user = record.user.filter(|_| relayed_by.is_none());
    record.from = AuditOrigin::new(AuditWay::Other, None);
    record.from.relayed_by = relayed_by;
    (record.action, record.target, record.error) =
        ("more_refusals".into(), record.computer.clone(), None);
    record.detail = format!("those after the first {REFUSALS_PER_ACCOUNT} kinds within an hour");
    record
}
