//! A summary: seven numbers that every one has, and a field for each epoch.

use bytes::{Buf, BufMut};
use postroad_core::{Group, Section, Summary};
use postroad_model::{Result, Timestamp};

use super::{
    fields::{self, Flaw},
    key::{decode_key, queue_prefix},
};
use crate::error::damaged;

/// It sorts after the lists, so that the file of each flush overlaps few older ones.
pub(crate) const PREFIX: u8 = b'z';
const LAYOUT: u8 = 1;
const EPOCH: u8 = 1;

/// A summary, and how many of its messages have left since its `first` was last moved up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct StoredSummary {
    pub(crate) summary: Summary,
    pub(crate) removals: u32,
}

pub(crate) fn encode_key(Group { queue, section, band }: &Group) -> Vec<u8> {
    let (kind, name) = match section {
        Section::Main => (b'm', ""),
        Section::Hidden => (b'h', ""),
        Section::Subqueue(name) => (b's', &**name),
    };
    [&[PREFIX][..], &queue_prefix(*queue), &[kind, *band as u8], name.as_bytes()].concat()
}

pub(crate) fn decode_group(key: &[u8]) -> Result<Group> {
    let unknown = || damaged("a summary has a key of no known form");
    let ([_, queue @ .., kind, band @ 0..8], name) =
        key.split_first_chunk::<8>().ok_or_else(unknown)?
    else {
        return Err(unknown());
    };
    let section = match kind {
        b'm' => Section::Main,
        b'h' => Section::Hidden,
        b's' => Section::Subqueue(str::from_utf8(name).map_err(damaged)?.into()),
        _ => return Err(unknown()),
    };
    let queue = decode_key(&[&queue[..], &[0; 8]].concat())?.queue;
    Ok(Group { queue, section, band: usize::from(*band) })
}

pub(crate) fn encode(StoredSummary { summary, removals }: &StoredSummary) -> Vec<u8> {
    // Taken apart, so that a new field cannot be forgotten here.
    let &Summary {
        messages,
        bytes,
        first,
        last,
        last_unlisted,
        last_moved,
        earliest_expiry,
        ref epochs,
    } = summary;
    let mut out = Vec::with_capacity(96);
    out.push(LAYOUT);
    for number in
        [messages, bytes, first, last, last_unlisted, last_moved, earliest_expiry.as_micros()]
    {
        out.put_u64_le(number);
    }
    out.put_u32_le(*removals);
    for (&epoch, &(messages, last)) in epochs {
        fields::put(&mut out, EPOCH, |out| {
            [epoch, messages, last].into_iter().for_each(|n| out.put_u64_le(n))
        });
    }
    out
}

pub(crate) fn decode(value: &[u8]) -> Result<StoredSummary> {
    read(value).map_err(|flaw| flaw.in_store("a summary"))
}

fn read(mut bytes: &[u8]) -> Result<StoredSummary, Flaw> {
    fields::require_layout(&mut bytes, LAYOUT)?;
    let mut summary = Summary {
        messages: bytes.try_get_u64_le()?,
        bytes: bytes.try_get_u64_le()?,
        first: bytes.try_get_u64_le()?,
        last: bytes.try_get_u64_le()?,
        last_unlisted: bytes.try_get_u64_le()?,
        last_moved: bytes.try_get_u64_le()?,
        earliest_expiry: Timestamp::from_micros(bytes.try_get_u64_le()?),
        ..Summary::default()
    };
    let removals = bytes.try_get_u32_le()?;
    while let Some((tag, mut value)) = fields::next(&mut bytes)? {
        if tag == EPOCH {
            let epoch = value.try_get_u64_le()?;
            summary.epochs.insert(epoch, (value.try_get_u64_le()?, value.try_get_u64_le()?));
        } else {
            fields::pass_over(tag)?;
        }
    }
    Ok(StoredSummary { summary, removals })
}
