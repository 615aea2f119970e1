//! The golden files hold format 1 as it was released. Add lines to them, but change none.

use bytes::Bytes;
use postroad_core::{
    Key, QueueId,
    ledger::srmp::{PendingReceipts, Receipt, StreamRecord},
    records::{self, KeyRecord, LaneRecord, Record},
};
use postroad_model::{Draft, LookupId};
use postroad_protocol::{Origin, Series, Stamp};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{HQ, entries, plain, trips};
use crate::format::*;

const JSON: &str = include_str!("format_1.jsonl");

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
        assert_eq!(decode_content(bytes.clone().into()).unwrap(), (trip, (*envelope).clone()));
        bytes
    });
    keys.chain(entries).chain(contents).collect()
}

#[test]
fn messages_keep_their_bytes() {
    let hex = |bytes: &Vec<u8>| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let written: String = samples().iter().map(|bytes| hex(bytes) + "\n").collect();
    let golden = Vec::from_iter(include_str!("format_1.hex").lines());
    let (same, contents) = golden.split_at(golden.len() - trips().len());
    assert!(written.lines().take(same.len()).eq(same.iter().copied()), "they are now:\n{written}");
    // Envelopes are written in format 2, whose bytes the protocol pins. The old ones still open.
    for (line, trip) in contents.iter().zip(trips()) {
        let byte = |at| u8::from_str_radix(&line[at..at + 2], 16).unwrap();
        let read = decode_content((0..line.len()).step_by(2).map(byte).collect()).unwrap();
        assert_eq!(read, (trip, (*plain(Draft::new("body")).envelope).clone()));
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
                "stream" => (StreamRecord::key("l"), rewritten::<StreamRecord>(line)),
                "label" => (PendingReceipts::key(LookupId(4)), rewritten::<PendingReceipts>(line)),
                "to" => ("the body of a receipt".into(), rewritten::<Receipt>(line)),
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
        "taken/HQ/0000000000000001/00000002/0000000000000003",
        "lane/HQ/0000000000000001/00000002",
        "key/00000003/till@hq/k",
        "srmp/lane/l",
        "srmp/owed/0000000000000004",
        "the body of a receipt",
        "returned/HQ/0000000000000001/00000002/0000000000000005",
    ];
    assert_eq!(keys, expected);
}

#[test]
fn no_bytes_panic_a_decoder() {
    let (mut random, mut originals) = (fastrand::Rng::with_seed(1), samples());
    originals.extend(JSON.lines().map(Vec::from));
    let mut taken = 0;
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
            records::decode::<Record>("", &bytes).is_ok(),
            records::decode::<LaneRecord>("", &bytes).is_ok(),
            records::decode::<StreamRecord>("", &bytes).is_ok(),
            records::decode::<PendingReceipts>("", &bytes).is_ok(),
            decode_content(bytes.into()).is_ok(),
        ];
        taken += usize::from(outcomes.contains(&true));
    }
    assert!((1000..19_000).contains(&taken), "{taken}");
}
