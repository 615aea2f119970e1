//! The golden files pin the stored format. Once it is released, add lines to them but change none.

use bytes::Bytes;
use postroad_core::{
    Entry, Group, Key, PendingFollowUps, QueueId, SequenceRecord, Stage,
    records::{self, KeyRecord, LaneRecord, Record},
};
use postroad_model::{Draft, ErrorKind, LookupId};
use postroad_protocol::{Origin, ReturnTag, Series, Stamp, Trip};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::samples::{HQ, entries, hex, plain, trips, unhex};
use crate::format::*;

const JSON: &str = include_str!("format_2.jsonl");

/// The bytes of each sample, which must read back as it was.
fn samples() -> Vec<Vec<u8>> {
    let numbered = [QueueId::Application, QueueId::Journal, QueueId::Outgoing].map(|id| id(0x0102));
    let keys = numbered.into_iter().chain(QueueId::SYSTEM).map(|queue| {
        let key = Key { queue, lookup: LookupId(0x0400_0000_0000_0506) };
        assert_eq!(decode_key(&encode_key(key)).unwrap(), key);
        encode_key(key).to_vec()
    });
    let entries = entries().into_iter().map(|entry| {
        let mut bytes = Vec::new();
        encode_entry(&entry, &mut bytes);
        assert_eq!(decode_entry(&bytes).unwrap(), entry);
        bytes
    });
    let contents = trips().map(|trip| {
        let (mut bytes, envelope) = (Vec::new(), plain(Draft::new("body")).envelope);
        encode_content(&trip, &envelope, &mut bytes);
        let read = decode_content(bytes.clone().into()).unwrap();
        assert_eq!((read.trip, read.envelope), (trip, (*envelope).clone()));
        bytes
    });
    keys.chain(entries).chain(contents).collect()
}

#[test]
fn messages_keep_their_bytes() {
    let written = hex(&samples());
    assert!(written == include_str!("format_2.hex"), "they are:\n{written}");
}

/// An entry and a content with what only the indexes need, and all that is derived from a message.
fn index_samples() -> Vec<Vec<u8>> {
    let key = Key { queue: QueueId::Outgoing(0x0102), lookup: LookupId(0x0400_0000_0000_0506) };
    let entry = Entry { moved: 11, ..entries().pop().unwrap() };
    let (unlisted, mut bytes) = (Entry { unlisted: true, ..entry.clone() }, Vec::new());
    encode_entry(&unlisted, &mut bytes);
    assert_eq!(decode_entry(&bytes).unwrap(), unlisted);

    let (envelope, mut content) = (plain(Draft::new("body")).envelope, Vec::new());
    encode_content_apart(&Trip::default(), &envelope, body_key(&envelope), &mut content);
    assert_eq!(decode_content(content.clone().into()).unwrap().body, Some(body_key(&envelope)));

    let (group, mut stored) = (Group::of(key, &entry), summary::StoredSummary::default());
    stored.summary.add(key, &unlisted);
    stored.removals = 12;
    let (name, value) = (summary::encode_key(&group), summary::encode(&stored));
    assert_eq!((summary::decode_group(&name), summary::decode(&value)), (Ok(group), Ok(stored)));
    let hidden = Entry { stage: Stage::AwaitingReceipt, ..entries().remove(0) };
    let listed = [entry, hidden].map(|entry| list::keys_of(key, &entry)).concat();
    [vec![bytes, content, name, value], listed].concat()
}

#[test]
fn indexes_keep_their_bytes() {
    let written = hex(&index_samples());
    assert!(written == include_str!("indexes_2.hex"), "they are:\n{written}");
}

#[test]
fn a_return_tag_keeps_its_bytes() {
    let envelope = plain(Draft::default()).envelope;
    for (id, field) in
        [(None, "08080100000000000000"), (Some(2), "081001000000000000000200000000000000")]
    {
        let trip = Trip { return_tag: Some(ReturnTag { message: 1, id }), ..Trip::default() };
        let mut bytes = Vec::new();
        encode_content(&trip, &envelope, &mut bytes);
        assert!(hex(&[bytes[1..].to_vec()]).starts_with(field), "{bytes:x?}");
        assert_eq!(decode_content(bytes.into()).unwrap().trip, trip);
    }
}

#[test]
fn no_value_is_larger_than_in_format_1() {
    for (new, old) in samples().iter().zip(unhex(include_str!("format_1.hex"))) {
        assert!(new.len() <= old.len(), "{new:?}");
    }
}

#[test]
fn a_later_field_is_passed_over_unless_it_is_essential() {
    let stored = plain(Draft::new("body"));
    let (mut entry, mut content) = (Vec::new(), Vec::new());
    encode_entry(&stored.entry, &mut entry);
    encode_content(&stored.trip, &stored.envelope, &mut content);
    let read_with = |field: &[u8]| {
        let entry = decode_entry(&[&entry, field].concat());
        let content = decode_content([&content[..1], field, &content[1..]].concat().into());
        (
            entry.map_err(|error| error.kind()),
            content.map(|it| (it.trip, it.envelope)).map_err(|error| error.kind()),
        )
    };
    let whole = (Ok(stored.entry.clone()), Ok((stored.trip.clone(), (*stored.envelope).clone())));
    assert_eq!(read_with(&[0x7F, 2, 1, 2]), whole);
    assert_eq!(read_with(&[0x7F, 0xFF, 2, 0, 0, 0, 1, 2]), whole);
    let later = ErrorKind::UnsupportedVersion;
    assert_eq!(read_with(&[0xFE, 0]), (Err(later), Err(later)));

    *entry.last_mut().unwrap() = 4;
    assert_eq!(decode_entry(&entry).unwrap_err().kind(), later, "a flag that is not in use");
}

#[test]
fn fields_of_every_length_read_back() {
    let [_, mut trip] = trips();
    let envelope = plain(Draft::default()).envelope;
    for length in (245..265).chain([0, 70_000]) {
        trip.failure.as_mut().unwrap().reason = "x".repeat(length);
        let mut bytes = Vec::new();
        encode_content(&trip, &envelope, &mut bytes);
        assert_eq!(decode_content(bytes.into()).unwrap().trip, trip);
    }
}

/// Whether all of `old` is in `new`, which may have more fields.
fn keeps(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(name, old)| new.get(name).is_some_and(|new| keeps(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| keeps(new, old))
        }
        _ => new == old,
    }
}

fn rewritten<T: Serialize + DeserializeOwned>(line: &str) -> Bytes {
    records::encode(&records::decode::<T>("", line.as_bytes()).unwrap())
}

#[test]
fn records_keep_their_keys_and_fields() {
    let series = Series { epoch: 1, outgoing: 2 };
    let origin = Origin { computer: HQ, stamp: Stamp { series, number: 5 }, floor: 0 };
    let (mut keys, user) = (Vec::new(), "till@hq".parse().unwrap());
    for line in JSON.lines() {
        let old: Value = serde_json::from_str(line).unwrap();
        let (key, new) = match old.as_object().and_then(|fields| fields.keys().next()) {
            Some(first) => match first.as_str() {
                "decided" => (LaneRecord::key(HQ, series), rewritten::<LaneRecord>(line)),
                "first" => (KeyRecord::key(3, &user, "k"), rewritten::<KeyRecord>(line)),
                "stream" => (SequenceRecord::key(&user, "l"), rewritten::<SequenceRecord>(line)),
                "about" => {
                    (PendingFollowUps::key(LookupId(4)), rewritten::<PendingFollowUps>(line))
                }
                _ => {
                    let record: Record = records::decode("", line.as_bytes()).unwrap();
                    (record.key(), records::encode(&record))
                }
            },
            None => (records::returned_key(&origin), rewritten::<bool>(line)),
        };
        assert!(keeps(&serde_json::from_slice(&new).unwrap(), &old), "{new:?} was {old}");
        keys.push(key.replace(&HQ.to_string(), "HQ"));
    }
    let expected = [
        "counters",
        "computer",
        "queue/0000001a",
        "outgoing/0000001b",
        "outgoing/0000001c",
        "user/till",
        "directory/HQ",
        "accepted/HQ/0000000000000001/00000002/0000000000000003",
        "lane/HQ/0000000000000001/00000002",
        "key/00000003/till@hq/k",
        "sequence/till/l",
        "follow-ups/0000000000000004",
        "returned/HQ/0000000000000001/00000002/0000000000000005",
    ];
    assert_eq!(keys, expected);
}

#[test]
fn no_bytes_panic_a_decoder() {
    let (mut random, mut originals) = (fastrand::Rng::with_seed(1), samples());
    originals.extend(index_samples());
    originals.extend(JSON.lines().map(Vec::from));
    let mut decoded = 0;
    for _ in 0..20_000 {
        let mut bytes = random.choice(&originals).unwrap().clone();
        let place = random.usize(..bytes.len());
        match random.u8(..5) {
            0 => bytes.truncate(place),
            1 => random.fill(&mut bytes[place..]),
            2 => bytes[place] = 0xFF,
            _ => bytes[place] ^= 1 << random.u8(..8),
        }
        let outcomes = [
            decode_key(&bytes).is_ok(),
            decode_entry(&bytes).is_ok(),
            summary::decode(&bytes).is_ok(),
            summary::decode_group(&bytes).is_ok(),
            records::decode::<Record>("", &bytes).is_ok(),
            records::decode::<LaneRecord>("", &bytes).is_ok(),
            records::decode::<SequenceRecord>("", &bytes).is_ok(),
            records::decode::<PendingFollowUps>("", &bytes).is_ok(),
            decode_content(bytes.into()).is_ok(),
        ];
        decoded += usize::from(outcomes.contains(&true));
    }
    assert!((1000..19_000).contains(&decoded), "{decoded}");
}
