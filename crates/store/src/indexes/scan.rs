//! The scans that a queue's index asks for.

use std::{
    cell::Cell,
    ops::{
        ControlFlow::{self, Break, Continue},
        RangeInclusive,
    },
};

use postroad_core::{
    Due, Entry, Group, Key, QueueId, Section, band_of,
    index::{Filter, Scan, Visit},
};
use postroad_model::{LookupId, Result, Timestamp};
use rocksdb::{DB, ReadOptions, Snapshot};

use super::writing;
use crate::{
    cursor::Cursor,
    error::unreadable,
    format::{self, list},
    options::Family,
};

pub(crate) fn scan_queue(
    database: &DB,
    queue: QueueId,
    scan: &Scan,
    visit: Visit<'_>,
) -> Result<()> {
    let scanner = Scanner { database, snapshot: database.snapshot(), queue };
    match scan {
        Scan::Forward(filter, range) => scanner.matching(filter, range, true, visit),
        Scan::Backward(filter, range) => scanner.matching(filter, range, false, visit),
        Scan::Expiring(from) => scanner.expiring(*from, visit),
        Scan::Due(due, lookup) => {
            let end = list::due_prefix(queue, Due { at: Timestamp::NEVER, ..*due });
            scanner.listed([list::key(&list::due_prefix(queue, *due), *lookup), end], true, visit)
        }
    }
}

struct Scanner<'a> {
    database: &'a DB,
    snapshot: Snapshot<'a>,
    queue: QueueId,
}

impl Scanner<'_> {
    fn matching(
        &self,
        filter: &Filter,
        range: &RangeInclusive<u64>,
        is_forward: bool,
        visit: Visit<'_>,
    ) -> Result<()> {
        let (mut first, last) = range.clone().into_inner();
        let has_ended = Cell::new(false);
        let mut visit = |lookup, entry: &Entry| {
            has_ended.set(filter.matches(entry) && visit(lookup, entry).is_break());
            if has_ended.get() { Break(()) } else { Continue(()) }
        };
        let Some(prefix) = list::prefix(self.queue, filter) else {
            return self.entries(range, is_forward, &mut visit);
        };
        // Only the main section has unlisted messages.
        if !matches!(filter, Filter::Section(_))
            && let Some(front) = self.unlisted(band_of(first))?
            && first <= *front.end()
        {
            self.entries(&(first..=last.min(*front.end())), true, &mut visit)?;
            first = front.end() + 1;
        }
        if has_ended.get() || first > last {
            return Ok(());
        }
        self.listed(
            [list::key(&prefix, first), list::key(&prefix, last + 1)],
            is_forward,
            &mut visit,
        )
    }

    fn expiring(&self, from: Timestamp, visit: Visit<'_>) -> Result<()> {
        let bounds = [from, Timestamp::NEVER].map(|time| list::deadline_prefix(self.queue, time));
        self.listed(bounds, true, visit)
    }

    /// Where the unlisted messages of a band lie. A few thousand messages at most are there, and
    /// the deleted records of those that have left since.
    fn unlisted(&self, band: usize) -> Result<Option<RangeInclusive<u64>>> {
        let group = Group { queue: self.queue, section: Section::Main, band };
        let stored = writing::read(self.database, &group)?;
        Ok(stored.map(|it| it.summary.first..=it.summary.last_unlisted).filter(|it| !it.is_empty()))
    }

    fn entries(
        &self,
        range: &RangeInclusive<u64>,
        is_forward: bool,
        visit: Visit<'_>,
    ) -> Result<()> {
        let bounds =
            [*range.start(), range.end() + 1].map(|n| format::encode_key(self.key(n)).into());
        self.records(Family::Entries, bounds, is_forward, |key, value| {
            Ok(visit(list::lookup_of(key), &format::decode_entry(value)?))
        })
    }

    fn listed(&self, bounds: [Vec<u8>; 2], is_forward: bool, visit: Visit<'_>) -> Result<()> {
        let mut entries = Cursor::new(Family::Entries);
        self.records(Family::Indexes, bounds, is_forward, |key, _| {
            let key = self.key(list::lookup_of(key));
            let entry = entries.read(self.database, &self.snapshot, key, format::decode_entry)?;
            Ok(entry.map_or(Continue(()), |entry| visit(key.lookup.0, &entry)))
        })
    }

    /// The bounds keep RocksDB from stepping over deleted records beyond them. The second is open.
    fn records(
        &self,
        family: Family,
        [lower, upper]: [Vec<u8>; 2],
        is_forward: bool,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut options = ReadOptions::default();
        options.set_snapshot(&self.snapshot);
        options.set_iterate_lower_bound(lower);
        options.set_iterate_upper_bound(upper);
        let mut records = self.database.raw_iterator_cf_opt(family.of(self.database), options);
        if is_forward {
            records.seek_to_first()
        } else {
            records.seek_to_last()
        }
        while let Some((key, value)) = records.item()
            && visit(key, value)?.is_continue()
        {
            if is_forward { records.next() } else { records.prev() }
        }
        records.status().map_err(unreadable)
    }

    fn key(&self, lookup: u64) -> Key {
        Key { queue: self.queue, lookup: LookupId(lookup) }
    }
}
