//! Reading all of a store that may be damaged.

use std::collections::HashSet;

use bytes::Bytes;
use postroad_core::{Entry, Key, Table};
use postroad_model::{Result, internal::Envelope};
use postroad_protocol::Trip;
use rocksdb::{DBRawIterator, ReadOptions};

use crate::{Store, format, options::Family};

/// What a survey comes across.
#[derive(Debug)]
pub enum Finding {
    Record(Table, String, Bytes),
    /// A message, of which either half may be missing or unreadable.
    Message(Key, Option<Entry>, Option<Box<(Trip, Envelope)>>),
    /// A stretch that cannot be read, in RocksDB's words. Its table is None if it held messages.
    Damage(Option<Table>, String),
}

impl Store {
    /// Reads every record and verifies every checksum, going round whatever is damaged.
    pub fn survey(&self, mut visit: impl FnMut(Finding) -> Result<()>) -> Result<()> {
        let mut met = HashSet::new();
        for family in [Family::State, Family::History, Family::Contents, Family::Entries] {
            let table = match family {
                Family::State => Some(Table::State),
                Family::History => Some(Table::History),
                _ => None,
            };
            self.examine(family, |item| {
                let (key, value) = match item {
                    Ok(record) => record,
                    Err(cause) => return visit(Finding::Damage(table, cause.into_string())),
                };
                let unknown =
                    || Finding::Damage(table, format!("{} has an unknown key", family.name()));
                let record = |table| {
                    let value = Bytes::copy_from_slice(value);
                    str::from_utf8(key).map(|key| Finding::Record(table, key.to_owned(), value))
                };
                visit(match (family, format::decode_key(key)) {
                    (Family::State, _) => record(Table::State).unwrap_or_else(|_| unknown()),
                    (Family::History, _) => record(Table::History).unwrap_or_else(|_| unknown()),
                    (_, Err(_)) => unknown(),
                    (Family::Contents, Ok(key)) => {
                        met.insert(key);
                        Finding::Message(key, self.walk().entry(key).ok().flatten(), content(value))
                    }
                    (_, Ok(key)) if met.remove(&key) => return Ok(()),
                    (_, Ok(message)) => {
                        let stored = self.database.get_cf(self.family(Family::Contents), key);
                        let content = stored.ok().flatten().and_then(|value| content(&value));
                        Finding::Message(message, format::decode_entry(value).ok(), content)
                    }
                })
            })?;
        }
        Ok(())
    }

    /// Visits each readable record of a family once, and each stretch of damage.
    fn examine(
        &self,
        family: Family,
        mut visit: impl FnMut(Result<(&[u8], &[u8]), rocksdb::Error>) -> Result<()>,
    ) -> Result<()> {
        let iterator = || {
            let mut options = ReadOptions::default();
            options.fill_cache(false);
            self.database.raw_iterator_cf_opt(self.family(family), options)
        };
        let (mut records, mut last) = (iterator(), Vec::new());
        records.seek_to_first();
        loop {
            while let Some((key, value)) = records.item() {
                visit(Ok((key, value)))?;
                key.clone_into(&mut last);
                records.next();
            }
            let Err(cause) = records.status() else { return Ok(()) };
            visit(Err(cause))?;
            records = iterator();
            seek_past_damage(&mut records, &last);
            // That may have gone too far, so come back towards the damage.
            let mut skipped = iterator();
            match records.key() {
                Some(key) => {
                    skipped.seek(key);
                    if skipped.valid() {
                        skipped.prev();
                    }
                }
                None => skipped.seek_to_last(),
            }
            while let Some(record) = skipped.item().filter(|(key, _)| *key > &last[..]) {
                visit(Ok(record))?;
                skipped.prev();
            }
            if !records.valid() {
                return Ok(());
            }
        }
    }
}

fn content(value: &[u8]) -> Option<Box<(Trip, Envelope)>> {
    format::decode_content(Bytes::copy_from_slice(value)).ok().map(Box::new)
}

/// Tries ever more distant keys after the last good one, until one can be read.
fn seek_past_damage(records: &mut DBRawIterator<'_>, last: &[u8]) {
    let last = if last.is_empty() { &[0] } else { last };
    for (place, byte) in last.iter().enumerate().rev() {
        for greater in (*byte..=u8::MAX).skip(1) {
            records.seek([&last[..place], &[greater]].concat());
            if records.status().is_ok() {
                return;
            }
        }
    }
}
