//! Large bodies. Each is stored once under a key of its own, with a count of the messages that have
//! it, however many queues and journals those are in.

use std::collections::{BTreeMap, btree_map};

use bytes::Bytes;
use postroad_core::{Entry, Key, LastBody};
use postroad_model::{MessageId, Result, internal::Envelope};
use postroad_protocol::Trip;
use rocksdb::{DB, ReadOptions, WriteBatch};

use crate::{
    error::{damaged, unreadable},
    format::{self, BodyKey, Content},
    options::Family,
};

/// What one write does to bodies.
pub(crate) struct BodyWriter<'a> {
    database: &'a DB,
    bodies: BTreeMap<BodyKey, Body>,
    /// The large messages that this write puts, and where the body of each is.
    placed: BTreeMap<Key, Option<BodyKey>>,
    /// The last body, and its key for a message of this id. A topic's copies need only one checksum.
    last_body: LastBody,
    last_key: Option<(MessageId, BodyKey)>,
}

struct Body {
    was_stored: bool,
    holders: u64,
    /// Once a put has shown them.
    bytes: Option<Bytes>,
}

impl<'a> BodyWriter<'a> {
    pub(crate) fn new(database: &'a DB) -> Self {
        let (bodies, placed, last_body, last_key) = Default::default();
        Self { database, bodies, placed, last_body, last_key }
    }

    /// The key under which a new message's body is stored, unless it is to stay in its content.
    pub(crate) fn add(&mut self, key: Key, envelope: &Envelope) -> Result<Option<BodyKey>> {
        let bytes = &envelope.draft.body;
        if bytes.len() < LastBody::STORED_ONCE_BYTES {
            return Ok(None);
        }
        let is_repeated = self.last_body.is_repeated(bytes);
        let known = self.last_key.filter(|(id, _)| is_repeated && *id == envelope.id);
        let (database, place) =
            (self.database, known.map_or_else(|| format::body_key(envelope), |it| it.1));
        self.last_key = Some((envelope.id, place));
        let body = self.body(place)?;
        // Whoever sends a message may have chosen its id and its checksum.
        let is_same = match &body.bytes {
            Some(known) => std::ptr::eq(&known[..], &bytes[..]) || known == bytes,
            None if body.was_stored => {
                let stored = database.get_pinned_cf(Family::Contents.of(database), place);
                stored.map_err(unreadable)?.is_some_and(|stored| *stored == **bytes)
            }
            None => true,
        };
        if is_same {
            (body.holders, body.bytes) = (body.holders + 1, Some(bytes.clone()));
        }
        self.placed.insert(key, is_same.then_some(place));
        Ok(is_same.then_some(place))
    }

    pub(crate) fn remove(&mut self, key: Key, entry: &Entry) -> Result<()> {
        if (entry.size as usize) < LastBody::STORED_ONCE_BYTES {
            return Ok(());
        }
        let place = match self.placed.remove(&key) {
            Some(place) => place,
            None => {
                let family = Family::Contents.of(self.database);
                let content = self.database.get_cf(family, format::encode_key(key));
                let content =
                    content.map_err(unreadable)?.map(|it| format::decode_content(it.into()));
                content.transpose()?.and_then(|content| content.body)
            }
        };
        if let Some(place) = place {
            let body = self.body(place)?;
            body.holders =
                body.holders.checked_sub(1).ok_or_else(|| damaged("a body has no count"))?;
        }
        Ok(())
    }

    pub(crate) fn finish(self, batch: &mut WriteBatch) {
        let [contents, counts] = [Family::Contents, Family::Indexes].map(|it| it.of(self.database));
        for (place, Body { was_stored, holders, bytes }) in self.bodies {
            if holders > 0 {
                batch.put_cf(counts, place, holders.to_le_bytes());
                bytes
                    .filter(|_| !was_stored)
                    .iter()
                    .for_each(|it| batch.put_cf(contents, place, it));
            } else if was_stored {
                batch.delete_cf(counts, place);
                batch.delete_cf(contents, place);
            }
        }
    }

    fn body(&mut self, place: BodyKey) -> Result<&mut Body> {
        Ok(match self.bodies.entry(place) {
            btree_map::Entry::Occupied(known) => known.into_mut(),
            btree_map::Entry::Vacant(vacant) => {
                let holders = holders(self.database, &place)?;
                vacant.insert(Body { was_stored: holders > 0, holders, bytes: None })
            }
        })
    }
}

/// Whether the store has any body under a key of its own.
pub(crate) fn has_any(database: &DB) -> Result<bool> {
    let mut options = ReadOptions::default();
    options.set_iterate_range(rocksdb::PrefixRange([format::BODY_PREFIX]));
    let mut bodies = database.raw_iterator_cf_opt(Family::Contents.of(database), options);
    bodies.seek_to_first();
    bodies.status().map(|()| bodies.valid()).map_err(unreadable)
}

/// How many messages have a body.
pub(crate) fn holders(database: &DB, place: &BodyKey) -> Result<u64> {
    let count = database.get_pinned_cf(Family::Indexes.of(database), place).map_err(unreadable)?;
    let count = count.map(|count| (*count).try_into().map_err(|_| damaged("a count is malformed")));
    Ok(count.transpose()?.map_or(0, u64::from_le_bytes))
}

/// A message's trip, and its envelope with its body.
pub(crate) fn complete(
    Content { trip, mut envelope, body }: Content,
    database: &DB,
    options: impl FnOnce() -> ReadOptions,
) -> Result<(Trip, Envelope)> {
    if let Some(place) = body {
        let body = database.get_cf_opt(Family::Contents.of(database), place, &options());
        envelope.draft.body =
            body.map_err(unreadable)?.ok_or_else(|| damaged("a message has no body"))?.into();
    }
    Ok((trip, envelope))
}
