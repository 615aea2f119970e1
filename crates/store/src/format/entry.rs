//! A message's entry: 59 bytes that every entry has, and fields for what most lack.

use bytes::{Buf, BufMut};
use postroad_core::{Due, Entry, GroupHash, Scale, Stage};
use postroad_model::{CorrelationId, MessageId, Result, Timestamp};

use super::fields::{self, ESSENTIAL, Flaw, array};

const LAYOUT: u8 = 2;
/// How many of the 16 flags are in use. Any further one counts as essential: an entry that has it
/// set is refused as a later release's.
const FLAGS: usize = 10;

const CORRELATION_ID: u8 = 1;
const SUBQUEUE: u8 = 2;
const NOT_BEFORE: u8 = 3;
const ABORT_COUNT: u8 = 4;
const MOVE_COUNT: u8 = 5;
const MOVED: u8 = 6;
const DUE_STEADY: u8 = ESSENTIAL | 7;
const DUE_WALL: u8 = ESSENTIAL | 8;
const GROUP: u8 = ESSENTIAL | 9;

pub(crate) fn encode_entry(entry: &Entry, out: &mut Vec<u8>) {
    // Taken apart, so that a new field cannot be forgotten here.
    let Entry {
        id,
        correlation_id,
        size,
        arrived_at,
        expires_at,
        receive_by,
        express,
        transactional,
        authenticated,
        traced,
        notify_on_receive,
        unlisted,
        due,
        group,
        listed_by_source,
        ref subqueue,
        not_before,
        abort_count,
        move_count,
        moved,
        epoch,
        sent_from_here,
        stage,
    } = *entry;
    let flags: [bool; FLAGS] = [
        express,
        transactional,
        authenticated,
        traced,
        notify_on_receive,
        sent_from_here,
        stage == Stage::Departed,
        stage == Stage::AwaitingReceipt,
        unlisted,
        listed_by_source,
    ];
    out.push(LAYOUT);
    out.extend_from_slice(&id.to_bytes());
    out.extend_from_slice(&size.to_le_bytes());
    for number in [arrived_at.as_micros(), expires_at.as_micros(), receive_by.as_micros(), epoch] {
        out.extend_from_slice(&number.to_le_bytes());
    }
    let flags = flags.iter().rev().fold(0, |bits, flag| bits << 1 | u16::from(*flag));
    out.extend_from_slice(&flags.to_le_bytes());

    if let Some(id) = correlation_id {
        fields::put(out, CORRELATION_ID, |out| out.put_slice(&id.0));
    }
    if let Some(name) = subqueue {
        fields::put(out, SUBQUEUE, |out| out.put_slice(name.as_bytes()));
    }
    if not_before != Timestamp::default() {
        fields::put(out, NOT_BEFORE, |out| out.put_u64_le(not_before.as_micros()));
    }
    for (tag, count) in [(ABORT_COUNT, abort_count), (MOVE_COUNT, move_count)] {
        if count != 0 {
            fields::put(out, tag, |out| out.put_u32_le(count));
        }
    }
    if moved != 0 {
        fields::put(out, MOVED, |out| out.put_u64_le(moved));
    }
    if let Some(Due { scale, at }) = due {
        let tag = if scale == Scale::Wall { DUE_WALL } else { DUE_STEADY };
        fields::put(out, tag, |out| out.put_u64_le(at.as_micros()));
    }
    if let Some(GroupHash(hash)) = group {
        fields::put(out, GROUP, |out| out.put_u64_le(hash.get()));
    }
}

pub(crate) fn decode_entry(value: &[u8]) -> Result<Entry> {
    read(value).map_err(|flaw| flaw.in_store("an entry"))
}

pub(super) fn read(mut bytes: &[u8]) -> Result<Entry, Flaw> {
    fields::require_layout(&mut bytes, LAYOUT)?;
    let (id, size) = (MessageId::from_bytes(array(&mut bytes)?), bytes.try_get_u32_le()?);
    let mut time = || bytes.try_get_u64_le().map(Timestamp::from_micros);
    let (arrived_at, expires_at, receive_by) = (time()?, time()?, time()?);
    let (epoch, flags) = (bytes.try_get_u64_le()?, bytes.try_get_u16_le()?);
    if flags >> FLAGS != 0 {
        return Err(Flaw::Later);
    }
    let [
        express,
        transactional,
        authenticated,
        traced,
        notify_on_receive,
        sent_from_here,
        departed,
        awaiting_receipt,
        unlisted,
        listed_by_source,
    ]: [bool; FLAGS] = std::array::from_fn(|bit| flags >> bit & 1 == 1);
    let mut entry = Entry {
        id,
        correlation_id: None,
        size,
        arrived_at,
        expires_at,
        receive_by,
        express,
        transactional,
        authenticated,
        traced,
        notify_on_receive,
        unlisted,
        due: None,
        group: None,
        listed_by_source,
        subqueue: None,
        not_before: Timestamp::default(),
        abort_count: 0,
        move_count: 0,
        moved: 0,
        epoch,
        sent_from_here,
        stage: match (departed, awaiting_receipt) {
            (_, true) => Stage::AwaitingReceipt,
            (true, _) => Stage::Departed,
            _ => Stage::Waiting,
        },
    };
    while let Some((tag, mut value)) = fields::next(&mut bytes)? {
        match tag {
            CORRELATION_ID => entry.correlation_id = Some(CorrelationId(array(&mut value)?)),
            SUBQUEUE => entry.subqueue = Some(str::from_utf8(value)?.into()),
            NOT_BEFORE => entry.not_before = Timestamp::from_micros(value.try_get_u64_le()?),
            ABORT_COUNT => entry.abort_count = value.try_get_u32_le()?,
            MOVE_COUNT => entry.move_count = value.try_get_u32_le()?,
            MOVED => entry.moved = value.try_get_u64_le()?,
            DUE_STEADY | DUE_WALL => {
                let scale = if tag == DUE_WALL { Scale::Wall } else { Scale::Steady };
                entry.due =
                    Some(Due { scale, at: Timestamp::from_micros(value.try_get_u64_le()?) });
            }
            GROUP => entry.group = value.try_get_u64_le()?.try_into().ok().map(GroupHash),
            _ => fields::pass_over(tag)?,
        }
    }
    Ok(entry)
}
