//! The list of all that a migration changes. A change of the stored form adds a step here.

use std::borrow::Cow;

use postroad_core::Change;
use postroad_model::{Error, ErrorKind, Result};

use super::{
    clock, format_1,
    plan::Plan,
    records::{self, Converted},
    srmp,
};
use crate::{error::damaged, format, options::Family};

pub(super) const STEPS: &[Step] = &[
    Step::add("the clock", clock::first_records),
    Step::rewrite("idempotency keys", Family::History, "key/", records::key_from_the_future),
    Step::rewrite("outgoing queues", Family::State, "outgoing/", records::outgoing),
    Step::rewrite("duplicate filters", Family::State, "taken/", records::accepted),
    Step::rewrite("SRMP streams", Family::History, srmp::STREAMS, srmp::stream),
    Step::rewrite("SRMP receipts", Family::History, srmp::RECEIPTS, srmp::receipts),
    Step::new("large messages", Family::Contents, Selection::LargeByArrival, content),
    Step::rewrite("messages", Family::Contents, "", content),
    Step::rewrite("entries", Family::Entries, "", entry),
];

fn content(_: &Plan, key: &[u8], value: &[u8]) -> Result<Converted> {
    let Some((trip, envelope)) = format_1::decode_content(value)? else { return Ok(None) };
    let mut new = Vec::with_capacity(value.len());
    format::encode_content(&trip, &envelope, &mut new);
    Ok(Some((key.into(), new)))
}

fn entry(_: &Plan, key: &[u8], value: &[u8]) -> Result<Converted> {
    let Some(entry) = format_1::decode_entry(value)? else { return Ok(None) };
    let mut new = Vec::with_capacity(value.len());
    format::encode_entry(&entry, &mut new);
    Ok(Some((key.into(), new)))
}

pub(super) struct Step {
    /// For the log.
    pub(super) name: &'static str,
    pub(super) action: Action,
}

pub(super) enum Action {
    /// Puts records that the old format lacks.
    Add(fn(&Plan) -> Vec<Change>),
    Rewrite(Rewrite),
}

pub(super) struct Rewrite {
    pub(super) family: Family,
    pub(super) selection: Selection,
    convert: Convert,
}

/// Gives a record its new form. It must leave alone a record that has that form already.
type Convert = fn(&Plan, key: &[u8], value: &[u8]) -> Result<Converted>;

#[derive(Clone, Copy)]
pub(super) enum Selection {
    /// The records whose keys begin with this, in the order of their keys.
    Prefix(&'static str),
    /// The contents that may be in blob files, oldest first. Such a file holds what all queues got
    /// in one stretch of time, and its room is free only once all of that is rewritten.
    LargeByArrival,
}

/// A key and its value.
pub(crate) type Record<'a> = (Cow<'a, [u8]>, Cow<'a, [u8]>);

impl Step {
    const fn add(name: &'static str, records: fn(&Plan) -> Vec<Change>) -> Self {
        Self { name, action: Action::Add(records) }
    }

    const fn rewrite(
        name: &'static str,
        family: Family,
        prefix: &'static str,
        convert: Convert,
    ) -> Self {
        Self::new(name, family, Selection::Prefix(prefix), convert)
    }

    const fn new(
        name: &'static str,
        family: Family,
        selection: Selection,
        convert: Convert,
    ) -> Self {
        Self { name, action: Action::Rewrite(Rewrite { family, selection, convert }) }
    }
}

impl Rewrite {
    pub(super) fn apply(&self, plan: &Plan, key: &[u8], value: &[u8]) -> Result<Converted> {
        (self.convert)(plan, key, value).map_err(|cause| self.unreadable(key, &cause))
    }

    fn unreadable(&self, key: &[u8], cause: &Error) -> Error {
        let record = match format::decode_key(key).ok().filter(|_| self.family.table().is_none()) {
            Some(message) => format!("the message with lookup id {}", message.lookup),
            None => format!("the record {:?}", String::from_utf8_lossy(key)),
        };
        let words = format!("{record} cannot be migrated, as {}", cause.message());
        match cause.kind() {
            ErrorKind::UnsupportedVersion => Error::new(cause.kind(), words),
            _ => damaged(words),
        }
    }
}

/// The steps that go through a prefix. Between them they meet every record that changes.
pub(super) fn sweeps() -> impl Iterator<Item = (&'static str, &'static Rewrite)> {
    STEPS.iter().filter_map(|step| match &step.action {
        Action::Rewrite(rewrite @ Rewrite { selection: Selection::Prefix(prefix), .. }) => {
            Some((*prefix, rewrite))
        }
        _ => None,
    })
}

/// The records that the migration adds.
pub(crate) fn additions(plan: &Plan) -> Vec<Change> {
    let added = STEPS.iter().flat_map(|step| match step.action {
        Action::Add(records) => records(plan),
        Action::Rewrite(_) => Vec::new(),
    });
    added.collect()
}

/// A record as it is once the migration has ended.
pub(crate) fn migrated<'a>(
    plan: &Plan,
    family: Family,
    key: &'a [u8],
    value: &'a [u8],
) -> Result<Record<'a>> {
    let mut record = (Cow::Borrowed(key), Cow::Borrowed(value));
    for (prefix, rewrite) in sweeps() {
        if rewrite.family == family
            && record.0.starts_with(prefix.as_bytes())
            && let Some((key, value)) = rewrite.apply(plan, &record.0, &record.1)?
        {
            record = (key.into(), value.into());
        }
    }
    Ok(record)
}
