//! Reading the entries or the contents of messages, quickly if they are asked for in queue order.

use postroad_core::Key;
use postroad_model::Result;
use rocksdb::{DB, DBRawIterator, ReadOptions, Snapshot};

use crate::{error::unreadable, format, options::Family};

/// The iterator gives up after this many deleted records, of which a queue can leave millions in a
/// row.
const SKIPPED_RECORDS: u64 = 64;
/// This many reads in a row with rising keys in one queue show that it is being drained.
const DRAINING_READS: u32 = 3;

/// Moving an iterator on costs a tenth of a lookup, so it does that while keys come in order.
pub(crate) struct Cursor<'a> {
    family: Family,
    records: Option<DBRawIterator<'a>>,
    last: Option<Key>,
    reads_in_order: u32,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(family: Family) -> Self {
        Self { family, records: None, last: None, reads_in_order: 0 }
    }

    /// Every call must name the same snapshot.
    pub(crate) fn read<T>(
        &mut self,
        database: &'a DB,
        snapshot: &Snapshot<'a>,
        key: Key,
        decode: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<Option<T>> {
        let follows =
            self.last.replace(key).is_some_and(|last| last.queue == key.queue && last < key);
        self.reads_in_order = if follows { self.reads_in_order + 1 } else { 0 };
        let (family, key) = (self.family.of(database), format::encode_key(key));
        if self.reads_in_order >= DRAINING_READS {
            let records = self.records.get_or_insert_with(|| {
                let mut options = ReadOptions::default();
                options.set_snapshot(snapshot);
                options.set_max_skippable_internal_keys(SKIPPED_RECORDS);
                database.raw_iterator_cf_opt(family, options)
            });
            if records.valid() {
                records.next();
            }
            if records.key() != Some(&key) {
                records.seek(key);
            }
            if let Some((_, value)) = records.item().filter(|(found, _)| *found == key) {
                return decode(value).map(Some);
            }
        }
        // Only a lookup tells an absent record from a failure, or from an iterator that gave up.
        let value = snapshot.get_pinned_cf(family, key).map_err(unreadable)?;
        value.map(|value| decode(&value)).transpose()
    }
}
