//! An entry of format 1.

use postroad_core::{Entry, Stage};
use postroad_model::{CorrelationId, MessageId, Result, Timestamp};
use rkyv::{Archive, Deserialize};

use super::archive;
use crate::format;

#[derive(Archive, Deserialize)]
struct EntryV1 {
    id: [u8; 20],
    size: u32,
    arrived_at: u64,
    expires_at: u64,
    receive_by: u64,
    epoch: u64,
    flags: u8,
    rare: Option<Box<RareV1>>,
}

#[derive(Archive, Deserialize, Default)]
struct RareV1 {
    correlation_id: Option<[u8; 20]>,
    subqueue: Option<String>,
    not_before: u64,
    abort_count: u32,
    move_count: u32,
}

/// None if it cannot be read.
pub(in crate::migration) fn entry_of_any_format(value: &[u8]) -> Option<Entry> {
    decode_entry(value).ok()?.or_else(|| format::decode_entry(value).ok())
}

/// None if it has been migrated.
pub(in crate::migration) fn decode_entry(value: &[u8]) -> Result<Option<Entry>> {
    let Some(bytes) = archive::if_old(value)? else { return Ok(None) };
    let stored: EntryV1 = archive::whole(bytes)?;
    let flag = |bit: u8| stored.flags >> bit & 1 == 1;
    let rare = stored.rare.map(|rare| *rare).unwrap_or_default();
    Ok(Some(Entry {
        unlisted: false,
        moved: 0,
        id: MessageId::from_bytes(stored.id),
        correlation_id: rare.correlation_id.map(CorrelationId),
        size: stored.size,
        arrived_at: Timestamp::from_micros(stored.arrived_at),
        expires_at: Timestamp::from_micros(stored.expires_at),
        receive_by: Timestamp::from_micros(stored.receive_by),
        express: flag(0),
        transactional: flag(1),
        authenticated: flag(2),
        traced: flag(3),
        notify_on_receive: flag(4),
        sent_from_here: flag(5),
        stage: match (flag(6), flag(7)) {
            (_, true) => Stage::AwaitingReceipt,
            (true, _) => Stage::Departed,
            _ => Stage::Waiting,
        },
        subqueue: rare.subqueue.map(Into::into),
        not_before: Timestamp::from_micros(rare.not_before),
        due: None,
        group: None,
        listed_by_source: false,
        abort_count: rare.abort_count,
        move_count: rare.move_count,
        epoch: stored.epoch,
    }))
}
