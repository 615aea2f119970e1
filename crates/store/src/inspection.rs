//! Reading all of a store that may be damaged, without changing it.

use std::{borrow::Cow, collections::HashSet, path::Path};

use bytes::Bytes;
use postroad_core::{Change, Entry, Key, Table};
use postroad_model::{ErrorKind, Result, internal::Envelope};
use postroad_protocol::Trip;
use rocksdb::{DB, DBRawIterator};

use crate::{
    bodies,
    cursor::Cursor,
    database::{self, uncached},
    files::read_format,
    format::{self, Content},
    indexes::Audit,
    migration::{self, Plan, Record},
    options::Family,
    scratch::Scratch,
};

/// A store that is only being read. One of an earlier format, or in the middle of its migration,
/// shows what it will hold afterwards.
pub struct Inspection {
    database: DB,
    /// What the database stands on, in place of damaged files. It is dropped after the database.
    _scratch: Option<Scratch>,
    migration: Option<Plan>,
}

/// What a survey comes across.
#[derive(Debug)]
pub enum Finding {
    Record(Table, String, Bytes),
    /// A message, of which either half may be missing or unreadable.
    Message(Key, Option<Entry>, Option<Box<(Trip, Envelope)>>),
    /// A stretch that cannot be read, in RocksDB's words. The `Table` is None if it held messages.
    Damage(Option<Table>, String),
    /// What is wrong with the summaries and lists, which a salvage makes anew. It comes last.
    BadIndexes(String),
}

impl Inspection {
    /// Fails where [`Store::open`](crate::Store::open) would fail to open the files.
    pub fn open(path: &Path) -> Result<Self> {
        let format = read_format(path)?;
        Self::new(path, format, database::read(path)?, None)
    }

    /// Opens what is left of a damaged store. The damaged commits of its log are left out, and
    /// later ones are not, so its records may contradict each other.
    pub fn of_remains(path: &Path) -> Result<Self> {
        let format = read_format(path)?;
        let (database, scratch) = database::read_remains(path)?;
        Self::new(path, format, database, scratch)
    }

    fn new(
        path: &Path,
        format: Option<u32>,
        database: DB,
        scratch: Option<Scratch>,
    ) -> Result<Self> {
        let migration = migration::preview(path, format, &database)?;
        Ok(Self { database, _scratch: scratch, migration })
    }

    /// Reads every record and verifies every checksum, going round whatever is damaged. Messages
    /// come after all other records.
    pub fn survey(&self, mut visit: impl FnMut(Finding) -> Result<()>) -> Result<()> {
        for change in self.migration.iter().flat_map(migration::additions) {
            if let Change::PutRecord(table, key, value) = change {
                visit(Finding::Record(table, key, value))?;
            }
        }
        let (snapshot, mut entries) = (self.database.snapshot(), Cursor::new(Family::Entries));
        let (mut met, mut audit) = (HashSet::new(), Audit::new(&self.database));
        let mut message = |key, entry: Option<Entry>, content: Option<Content>| {
            let body = content.as_ref().and_then(|content| content.body);
            entry.iter().for_each(|entry| audit.add(key, entry, body));
            let whole = content.map(|it| bodies::complete(it, &self.database, Default::default));
            Finding::Message(key, entry, whole.and_then(Result::ok).map(Box::new))
        };
        for family in [Family::State, Family::History, Family::Contents, Family::Entries] {
            self.examine(family, |item| {
                let (key, value) = match item {
                    Ok(record) => record,
                    Err(cause) => {
                        return visit(Finding::Damage(family.table(), cause.into_string()));
                    }
                };
                visit(match (family.table(), format::decode_key(key)) {
                    (Some(table), _) => self.record(table, key, value),
                    // It is read with its messages.
                    (None, Err(_)) if key.first() == Some(&format::BODY_PREFIX) => return Ok(()),
                    (None, Err(_)) => {
                        Finding::Damage(None, format!("{} has an unknown key", family.name()))
                    }
                    (None, Ok(place)) if family == Family::Contents => {
                        met.insert(place);
                        let decode = |value: &[u8]| self.entry(key, value);
                        let entry = entries.read(&self.database, &snapshot, place, decode);
                        message(place, if_sound(entry)?.flatten(), self.content(key, value)?)
                    }
                    (None, Ok(place)) if met.remove(&place) => return Ok(()),
                    (None, Ok(place)) => {
                        let stored = self.database.get_cf(Family::Contents.of(&self.database), key);
                        let content = stored.ok().flatten().map(|value| self.content(key, &value));
                        let entry = if_sound(self.entry(key, value))?;
                        message(place, entry, content.transpose()?.flatten())
                    }
                })
            })?;
        }
        audit.finish().map_or(Ok(()), |problem| visit(Finding::BadIndexes(problem)))
    }

    fn record(&self, table: Table, key: &[u8], value: &[u8]) -> Finding {
        let current = self.current(Family::of_table(table), key, value).ok();
        let record = current.and_then(|(key, value)| {
            let key = str::from_utf8(&key).ok()?.to_owned();
            Some(Finding::Record(table, key, value.into_owned().into()))
        });
        record.unwrap_or_else(|| {
            let key = String::from_utf8_lossy(key);
            Finding::Damage(Some(table), format!("the record {key:?} is malformed"))
        })
    }

    fn entry(&self, key: &[u8], value: &[u8]) -> Result<Entry> {
        format::decode_entry(&self.current(Family::Entries, key, value)?.1)
    }

    fn content(&self, key: &[u8], value: &[u8]) -> Result<Option<Content>> {
        let current = self.current(Family::Contents, key, value);
        let content =
            current.and_then(|(_, value)| format::decode_content(value.into_owned().into()));
        if_sound(content)
    }

    /// A record as the present format has it.
    fn current<'a>(&self, family: Family, key: &'a [u8], value: &'a [u8]) -> Result<Record<'a>> {
        match &self.migration {
            Some(plan) => migration::migrated(plan, family, key, value),
            None => Ok((Cow::Borrowed(key), Cow::Borrowed(value))),
        }
    }

    /// Visits each readable record of a family once, and each stretch of damage.
    fn examine(
        &self,
        family: Family,
        mut visit: impl FnMut(Result<(&[u8], &[u8]), rocksdb::Error>) -> Result<()>,
    ) -> Result<()> {
        let iterator = || uncached(&self.database, family);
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

/// None for damage. What a later release wrote is not damage, and a salvage must not drop it.
fn if_sound<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error) if error.kind() == ErrorKind::UnsupportedVersion => Err(error),
        read => Ok(read.ok()),
    }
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
