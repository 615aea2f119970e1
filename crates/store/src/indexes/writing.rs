//! Keeping the summaries and lists true through one write.

use std::collections::{BTreeMap, btree_map};

use postroad_core::{Entry, Group, Key, Section, Summary};
use postroad_model::{LookupId, Result};
use rocksdb::{ColumnFamily, DB, ReadOptions, WriteBatch};

use crate::{
    error::{damaged, unreadable},
    format::{
        self, list,
        summary::{self, StoredSummary},
    },
    options::Family,
};

/// A summary's `first` is moved up after this many removals, so that a scan from there meets few
/// deleted records.
const REMOVALS_PER_MOVE: u32 = 4096;
/// Looking for the new `first` gives up after this many deleted records, or messages of other
/// sections, since every commit waits for it.
const SKIPPED_RECORDS: u64 = 16 * REMOVALS_PER_MOVE as u64;
const SKIPPED_MESSAGES: u32 = 2 * REMOVALS_PER_MOVE;

pub(crate) struct IndexWriter<'a> {
    database: &'a DB,
    family: &'a ColumnFamily,
    /// Those that the write changes.
    summaries: BTreeMap<Group, StoredSummary>,
}

impl<'a> IndexWriter<'a> {
    pub(crate) fn new(database: &'a DB) -> Self {
        Self { database, family: Family::Indexes.of(database), summaries: BTreeMap::new() }
    }

    pub(crate) fn add(&mut self, key: Key, entry: &Entry, batch: &mut WriteBatch) -> Result<()> {
        list::keys_of(key, entry).iter().for_each(|key| batch.put_cf(self.family, key, []));
        self.summary(key, entry)?.summary.add(key, entry);
        Ok(())
    }

    pub(crate) fn remove(&mut self, key: Key, entry: &Entry, batch: &mut WriteBatch) -> Result<()> {
        list::keys_of(key, entry).iter().for_each(|key| batch.delete_cf(self.family, key));
        self.uncount(key, entry)
    }

    pub(crate) fn replace(
        &mut self,
        key: Key,
        entries: &[Entry; 2],
        batch: &mut WriteBatch,
    ) -> Result<()> {
        let [before, after] = entries.each_ref().map(|entry| list::keys_of(key, entry));
        before
            .iter()
            .filter(|key| !after.contains(key))
            .for_each(|key| batch.delete_cf(self.family, key));
        after
            .iter()
            .filter(|key| !before.contains(key))
            .for_each(|key| batch.put_cf(self.family, key, []));
        self.uncount(key, &entries[0])?;
        self.summary(key, &entries[1])?.summary.add(key, &entries[1]);
        Ok(())
    }

    pub(crate) fn finish(self, batch: &mut WriteBatch) {
        for (group, stored) in &self.summaries {
            match stored.summary.messages {
                0 => batch.delete_cf(self.family, summary::encode_key(group)),
                _ => batch.put_cf(self.family, summary::encode_key(group), summary::encode(stored)),
            }
        }
    }

    fn uncount(&mut self, key: Key, entry: &Entry) -> Result<()> {
        let stored = self.summary(key, entry)?;
        stored.removals = stored.removals.saturating_add(1);
        stored.summary.remove(entry).ok_or_else(|| damaged("a summary lacks one of its messages"))
    }

    fn summary(&mut self, key: Key, entry: &Entry) -> Result<&mut StoredSummary> {
        let place = match self.summaries.entry(Group::of(key, entry)) {
            btree_map::Entry::Occupied(known) => return Ok(known.into_mut()),
            btree_map::Entry::Vacant(place) => place,
        };
        let mut stored = read(self.database, place.key())?.unwrap_or_default();
        if stored.removals >= REMOVALS_PER_MOVE {
            // Now, while the store shows all that the summary counts.
            stored.removals = 0;
            let first = first_of(self.database, place.key(), &stored.summary);
            stored.summary.first = first.unwrap_or(stored.summary.first);
        }
        Ok(place.insert(stored))
    }
}

pub(super) fn read(database: &DB, group: &Group) -> Result<Option<StoredSummary>> {
    let value = database.get_pinned_cf(Family::Indexes.of(database), summary::encode_key(group));
    value.map_err(unreadable)?.map(|value| summary::decode(&value)).transpose()
}

/// A lookup id that none of the group's messages is below, if one can be found quickly.
fn first_of(database: &DB, group: &Group, summary: &Summary) -> Option<u64> {
    let mut options = ReadOptions::default();
    options.set_max_skippable_internal_keys(SKIPPED_RECORDS);
    let filter = postroad_core::index::Filter::Section(group.section.clone());
    if let Some(prefix) = list::prefix(group.queue, &filter) {
        let mut keys = database.raw_iterator_cf_opt(Family::Indexes.of(database), options);
        keys.seek(list::key(&prefix, summary.first));
        return keys.key().filter(|key| key.starts_with(&prefix)).map(list::lookup_of);
    }
    let mut entries = database.raw_iterator_cf_opt(Family::Entries.of(database), options);
    entries.seek(format::encode_key(Key { queue: group.queue, lookup: LookupId(summary.first) }));
    for _ in 0..SKIPPED_MESSAGES {
        if Section::of(&format::decode_entry(entries.value()?).ok()?) == group.section {
            break;
        }
        entries.next();
    }
    let first = format::decode_key(entries.key()?).ok()?;
    (first.queue == group.queue && first.lookup.0 <= summary.last).then_some(first.lookup.0)
}
