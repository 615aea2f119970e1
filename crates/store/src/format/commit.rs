//! A commit, as a log keeps it and as another store can be fed with it.
//!
//! | Bytes | Hold |
//! |---|---|
//! | 1 | The layout |
//! | 8, 8 | The epoch and the number |
//! | 1 | Whether it must be synced |
//! | 8, 4 | The length and the CRC-32C of the changes |
//! | 4 | The CRC-32C of all the above, so that a damaged length cannot pass for a log's end |
//! | The rest | The changes, in order, as fields |
//!
//! Every layout keeps this header, so that a later one can be told from damage.

use std::{borrow::Cow, sync::Arc};

use bytes::{Buf, BufMut, Bytes};
use crc32c::crc32c;
use postroad_core::{Change, Commit, Entry, Key, LastBody, Stored, Table};
use postroad_model::{Result, error};

use super::{
    content::{self, Content, encode_content},
    entry::{self, encode_entry},
    fields::{self, ESSENTIAL, Flaw, array, written_later},
    key::{decode_key, encode_key},
};

const LAYOUT: u8 = 1;
const HEADER_BYTES: usize = 34;
const CHECKSUM_BYTES: usize = 4;

// A store that passed over a change would differ from the others, so each is essential.
const PUT: u8 = ESSENTIAL | 1;
const UPDATE: u8 = ESSENTIAL | 2;
const DELETE: u8 = ESSENTIAL | 3;
const PUT_RECORD: u8 = ESSENTIAL | 4;
const DELETE_RECORD: u8 = ESSENTIAL | 5;
const DELETE_RECORDS: u8 = ESSENTIAL | 6;
/// A put without its body, which is the last large one before it.
const PUT_COPY: u8 = ESSENTIAL | 7;

// The tags of a field inside a change.
const ENTRY: u8 = 1;
const STATE_KEY: u8 = 2;
const HISTORY_KEY: u8 = 3;

/// Appends a commit's bytes. They state their own length, and carry checksums.
pub fn encode_commit(commit: &Commit, out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + HEADER_BYTES, 0);
    let mut last_body = LastBody::default();
    commit.changes.iter().for_each(|change| put_change(out, change, &mut last_body));

    let (header, changes) = out[start..].split_at_mut(HEADER_BYTES);
    let (header, checksum) = header.split_at_mut(HEADER_BYTES - CHECKSUM_BYTES);
    let mut rest = &mut *header;
    rest.put_u8(LAYOUT);
    rest.put_u64_le(commit.epoch);
    rest.put_u64_le(commit.number);
    rest.put_u8(commit.sync.into());
    rest.put_u64_le(changes.len() as u64);
    rest.put_u32_le(crc32c(changes));
    checksum.copy_from_slice(&crc32c(header).to_le_bytes());
}

/// Checks and reads exactly one commit. Its bodies and records share the memory of `bytes`.
pub fn decode_commit(bytes: Bytes) -> Result<Commit> {
    read(&bytes).map_err(|flaw| match flaw {
        Flaw::Later => written_later("a commit"),
        Flaw::Malformed | Flaw::Envelope(_) | Flaw::Unmigrated => {
            error!(Storage, "a commit is damaged or cut short; get it again from its source")
        }
    })
}

fn put_change(out: &mut Vec<u8>, change: &Change, last_body: &mut LastBody) {
    let put_name = |out: &mut Vec<u8>, table: &Table, key: &str| {
        let tag = match table {
            Table::State => STATE_KEY,
            Table::History => HISTORY_KEY,
        };
        fields::put(out, tag, |out| out.put_slice(key.as_bytes()));
    };
    match change {
        Change::Put(key, stored) => {
            let (mut tag, mut envelope) = (PUT, Cow::Borrowed(&*stored.envelope));
            if last_body.is_repeated(&envelope.draft.body) {
                (tag, envelope.to_mut().draft.body) = (PUT_COPY, Bytes::new());
            }
            fields::put_long(out, tag, |out| {
                out.put_slice(&encode_key(*key));
                fields::put(out, ENTRY, |out| encode_entry(&stored.entry, out));
                encode_content(&stored.trip, &envelope, out);
            });
        }
        Change::Update(key, entries) => fields::put(out, UPDATE, |out| {
            out.put_slice(&encode_key(*key));
            fields::put(out, ENTRY, |out| encode_entry(&entries[0], out));
            encode_entry(&entries[1], out);
        }),
        Change::Delete(key, entry) => fields::put(out, DELETE, |out| {
            out.put_slice(&encode_key(*key));
            encode_entry(entry, out);
        }),
        Change::PutRecord(table, key, value) => fields::put_long(out, PUT_RECORD, |out| {
            put_name(out, table, key);
            out.put_slice(value);
        }),
        Change::DeleteRecord(table, key) => {
            fields::put(out, DELETE_RECORD, |out| put_name(out, table, key));
        }
        Change::DeleteRecords(table, keys) => fields::put(out, DELETE_RECORDS, |out| {
            put_name(out, table, &keys.start);
            out.put_slice(keys.end.as_bytes());
        }),
    }
}

fn read(bytes: &Bytes) -> Result<Commit, Flaw> {
    let mut rest = &bytes[..];
    let header: [u8; HEADER_BYTES - CHECKSUM_BYTES] = array(&mut rest)?;
    if rest.try_get_u32_le()? != crc32c(&header) {
        return Err(Flaw::Malformed);
    }
    let mut header = &header[..];
    if header.try_get_u8()? != LAYOUT {
        return Err(Flaw::Later);
    }
    let mut commit = Commit {
        epoch: header.try_get_u64_le()?,
        number: header.try_get_u64_le()?,
        sync: header.try_get_u8()? != 0,
        changes: Vec::new(),
    };
    if header.try_get_u64_le()? != rest.len() as u64 || header.try_get_u32_le()? != crc32c(rest) {
        return Err(Flaw::Malformed);
    }
    let mut last_body = LastBody::default();
    while let Some((tag, value)) = fields::next(&mut rest)? {
        commit.changes.extend(change(bytes, tag, value, &mut last_body)?);
    }
    Ok(commit)
}

/// `value` lies within `commit`.
fn change(
    commit: &Bytes,
    tag: u8,
    mut value: &[u8],
    last_body: &mut LastBody,
) -> Result<Option<Change>, Flaw> {
    Ok(Some(match tag {
        PUT | PUT_COPY => {
            let (key, entry) = (key(&mut value)?, entry_field(&mut value)?);
            let Content { trip, mut envelope, body: None } =
                content::read(&commit.slice_ref(value))?
            else {
                return Err(Flaw::Malformed);
            };
            if tag == PUT_COPY {
                envelope.draft.body = last_body.get().clone();
            }
            last_body.is_repeated(&envelope.draft.body);
            Change::Put(key, Arc::new(Stored { entry, trip, envelope: Arc::new(envelope) }))
        }
        UPDATE => {
            let (key, before) = (key(&mut value)?, entry_field(&mut value)?);
            Change::Update(key, Box::new([before, entry::read(value)?]))
        }
        DELETE => Change::Delete(key(&mut value)?, entry::read(value)?),
        PUT_RECORD => {
            let (table, key) = name(&mut value)?;
            Change::PutRecord(table, key, commit.slice_ref(value))
        }
        DELETE_RECORD => {
            let (table, key) = name(&mut value)?;
            Change::DeleteRecord(table, key)
        }
        DELETE_RECORDS => {
            let (table, start) = name(&mut value)?;
            Change::DeleteRecords(table, start..str::from_utf8(value)?.to_owned())
        }
        _ => return fields::pass_over(tag).map(|()| None),
    }))
}

fn key(value: &mut &[u8]) -> Result<Key, Flaw> {
    decode_key(&array::<13>(value)?).map_err(|_| Flaw::Malformed)
}

fn entry_field(value: &mut &[u8]) -> Result<Entry, Flaw> {
    match fields::next(value)? {
        Some((ENTRY, entry)) => entry::read(entry),
        _ => Err(Flaw::Malformed),
    }
}

/// A record's column family and key.
fn name(value: &mut &[u8]) -> Result<(Table, String), Flaw> {
    let (table, key) = match fields::next(value)? {
        Some((STATE_KEY, key)) => (Table::State, key),
        Some((HISTORY_KEY, key)) => (Table::History, key),
        _ => return Err(Flaw::Malformed),
    };
    Ok((table, str::from_utf8(key)?.to_owned()))
}
