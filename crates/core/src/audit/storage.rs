//! Where audit records are in the history table, and how long they stay.
//!
//! A record's id is its steady time. So setting the wall clock neither reorders nor ends any, and
//! the old ones go with one range deletion.

use std::{ops::Range, time::Duration};

use postroad_model::{AuditRecord, ComputerProperties, Result, Timestamp, refuse};
use postroad_protocol::{
    Epoch,
    call::{AUDIT_RECORDS_PER_CALL, ReadAudit},
};

use super::act::Act;
use crate::{Change, Table, records};

const SHORTEST_RETENTION_DAYS: u64 = 30;
const SHORTEST_RETENTION: Duration = Duration::from_secs(SHORTEST_RETENTION_DAYS * 24 * 3600);

/// Sorts before the key of the record with this id, and after those of all earlier ones.
fn bound(id: u64) -> String {
    format!("audit/{id:016x}")
}

/// With the epoch in its key, no run can overwrite the record of another.
pub(crate) fn change(record: &AuditRecord, epoch: Epoch) -> Change {
    let key = format!("{}/{epoch:016x}", bound(record.id));
    Change::PutRecord(Table::History, key, records::encode(record))
}

/// For a tool that writes to the store of a stopped computer.
pub fn offline_change(act: Act, computer: &str, (now, wall): (Timestamp, Timestamp)) -> Change {
    let mut record = act.into_record(computer, wall);
    record.id = now.as_micros();
    change(&record, wall.as_micros())
}

pub(crate) fn check_retention(properties: &ComputerProperties) -> Result<()> {
    if properties.audit_retention.is_some_and(|it| it < SHORTEST_RETENTION) {
        refuse!(
            InvalidArgument,
            "audit records are kept for at least {SHORTEST_RETENTION_DAYS} days, so that nobody can erase recent ones; choose a longer retention"
        );
    }
    Ok(())
}

fn first_id(age: Option<Duration>, now: Timestamp) -> u64 {
    age.map_or(0, |age| now.since(Timestamp::default() + age).as_micros() as u64)
}

fn retention(properties: &ComputerProperties) -> Option<Duration> {
    properties.audit_retention.map(|it| it.max(SHORTEST_RETENTION))
}

/// The keys of the records that have been kept for long enough.
pub(crate) fn expired(properties: &ComputerProperties, now: Timestamp) -> Range<String> {
    bound(0)..bound(first_id(retention(properties), now))
}

/// A page of the trail that a user may read.
#[derive(Debug)]
pub struct Reading {
    pub newest_first: bool,
    pub limit: usize,
    age: Option<Duration>,
    after: Option<u64>,
}

impl Reading {
    pub(crate) fn new(call: &ReadAudit, properties: &ComputerProperties) -> Result<Self> {
        let &ReadAudit { since, newest_first, after, limit } = call;
        if !(1..=AUDIT_RECORDS_PER_CALL).contains(&limit) {
            refuse!(
                InvalidArgument,
                "a page cannot have {limit} audit records; ask for 1 to {AUDIT_RECORDS_PER_CALL}"
            );
        }
        let age = since.into_iter().chain(retention(properties)).min();
        Ok(Self { newest_first, limit: limit as usize, age, after })
    }

    /// The page is the first or the last `limit` records among these.
    pub fn keys(&self, now: Timestamp) -> Range<String> {
        let first = first_id(self.age, now);
        match self.after {
            Some(after) if self.newest_first => bound(first.min(after))..bound(after),
            Some(after) => bound(first.max(after.saturating_add(1)))..bound(u64::MAX),
            None => bound(first)..bound(u64::MAX),
        }
    }
}
