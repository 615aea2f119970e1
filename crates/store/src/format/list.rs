//! The keys of the lists in the family `indexes`. Each is a letter, the queue, what the list is
//! sorted by and a lookup id, and has no value.

use postroad_core::{Due, Entry, Key, QueueId, Section, index::Filter};
use postroad_model::Timestamp;

use super::key::queue_prefix;

/// How the keys begin of the messages that match. None if there is no such list.
pub(crate) fn prefix(queue: QueueId, filter: &Filter) -> Option<Vec<u8>> {
    let begin = |letter: u8, rest: &[&[u8]]| {
        let mut key = Vec::with_capacity(48);
        key.push(letter);
        key.extend(queue_prefix(queue));
        rest.iter().for_each(|part| key.extend_from_slice(part));
        Some(key)
    };
    match filter {
        Filter::All | Filter::Section(Section::Main) => None,
        Filter::Correlation(id) => begin(b'c', &[&id.0]),
        Filter::Group(group) => begin(b'g', &[&group.0.get().to_be_bytes()]),
        Filter::Source(source) => begin(b'o', &[source.0.as_bytes()]),
        Filter::Section(Section::Hidden) => begin(b'h', &[]),
        Filter::Id(id) => begin(b'i', &[id.computer.0.as_bytes(), &id.counter.to_be_bytes()]),
        Filter::Section(Section::Subqueue(name)) => {
            begin(b's', &[&(name.len() as u16).to_be_bytes(), name.as_bytes()])
        }
    }
}

/// How the keys begin of the messages that expire at this time.
pub(crate) fn deadline_prefix(queue: QueueId, time: Timestamp) -> Vec<u8> {
    [&b"d"[..], &queue_prefix(queue), &time.as_micros().to_be_bytes()].concat()
}

/// How the keys begin of the scheduled messages that are due at this time.
pub(crate) fn due_prefix(queue: QueueId, Due { scale, at }: Due) -> Vec<u8> {
    [&b"t"[..], &queue_prefix(queue), &[scale as u8], &at.as_micros().to_be_bytes()].concat()
}

pub(crate) fn key(prefix: &[u8], lookup: u64) -> Vec<u8> {
    [prefix, &lookup.to_be_bytes()].concat()
}

/// The number that ends a key: that of a list, or that of a message.
pub(crate) fn lookup_of(key: &[u8]) -> u64 {
    key.last_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
}

/// A message's key in each list that has it.
pub(crate) fn keys_of(Key { queue, lookup }: Key, entry: &Entry) -> Vec<Vec<u8>> {
    if entry.unlisted && entry.expires_at == Timestamp::NEVER {
        return Vec::new();
    }
    let filters = [Filter::Id(entry.id), Filter::Section(Section::of(entry))];
    let filters = filters.into_iter().chain(entry.correlation_id.map(Filter::Correlation));
    let source = entry.listed_by_source.then_some(Filter::Source(entry.id.computer));
    let order = entry.group.map(Filter::Group).into_iter().chain(source);
    let filters =
        filters.chain(order.filter(|_| entry.subqueue.is_none())).filter(|_| !entry.unlisted);
    let due = entry.due.filter(|_| entry.is_scheduled()).map(|due| due_prefix(queue, due));
    let expires = entry.expires_at != Timestamp::NEVER;
    let deadline = expires.then(|| deadline_prefix(queue, entry.expires_at));
    let prefixes = filters.filter_map(|filter| prefix(queue, &filter)).chain(deadline).chain(due);
    let complete = |mut key: Vec<u8>| {
        key.extend(lookup.0.to_be_bytes());
        key
    };
    prefixes.map(complete).collect()
}
