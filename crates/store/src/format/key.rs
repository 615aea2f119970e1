//! The key that a message's entry and content share, and that of a body.

use postroad_core::{Key, QueueId};
use postroad_model::{LookupId, Result, internal::Envelope};

use crate::error::damaged;

/// No message's key begins with this.
pub(crate) const BODY_PREFIX: u8 = b'b';

pub(crate) type BodyKey = [u8; 29];

/// The message's id, and the length and checksum of its body. Copies of a message have one key,
/// but only comparing two bodies shows that they are the same.
pub(crate) fn body_key(envelope: &Envelope) -> BodyKey {
    let (id, body) = (envelope.id, &envelope.draft.body);
    let mut key = [BODY_PREFIX; 29];
    key[1..17].copy_from_slice(id.computer.0.as_bytes());
    key[17..21].copy_from_slice(&id.counter.to_be_bytes());
    key[21..25].copy_from_slice(&(body.len() as u32).to_be_bytes());
    key[25..].copy_from_slice(&crc32c::crc32c(body).to_be_bytes());
    key
}

/// How the keys of a queue's messages begin.
pub(crate) fn queue_prefix(queue: QueueId) -> [u8; 5] {
    let [prefix @ .., _, _, _, _, _, _, _, _] = encode_key(Key { queue, lookup: LookupId(0) });
    prefix
}

/// The kind of queue, its number and the lookup id, big-endian so that keys sort in queue order.
pub(crate) fn encode_key(Key { queue, lookup }: Key) -> [u8; 13] {
    let (kind, number) = match queue {
        QueueId::Application(number) => (b'a', number),
        QueueId::Journal(number) => (b'j', number),
        QueueId::Outgoing(number) => (b'o', number),
        QueueId::ComputerJournal => (b's', 1),
        QueueId::DeadLetter => (b's', 2),
        QueueId::DeadXact => (b's', 3),
    };
    let mut key = [kind; 13];
    key[1..5].copy_from_slice(&number.to_be_bytes());
    key[5..].copy_from_slice(&lookup.0.to_be_bytes());
    key
}

pub(crate) fn decode_key(key: &[u8]) -> Result<Key> {
    let unknown = || damaged("a message has a key of no known form");
    let [kind, a, b, c, d, lookup @ ..]: [u8; 13] = key.try_into().map_err(|_| unknown())?;
    let queue = match (kind, u32::from_be_bytes([a, b, c, d])) {
        (b'a', number) => QueueId::Application(number),
        (b'j', number) => QueueId::Journal(number),
        (b'o', number) => QueueId::Outgoing(number),
        (b's', 1) => QueueId::ComputerJournal,
        (b's', 2) => QueueId::DeadLetter,
        (b's', 3) => QueueId::DeadXact,
        _ => return Err(unknown()),
    };
    Ok(Key { queue, lookup: LookupId(u64::from_be_bytes(lookup)) })
}
