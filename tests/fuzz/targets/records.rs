//! A stored record that is accepted can be written again, and then reads the same.

#![no_main]

// By path, because the crate itself would bring RocksDB along.
#[allow(dead_code)]
#[path = "../../../crates/store/src/error.rs"]
mod error;
#[allow(dead_code, unused_imports)]
#[path = "../../../crates/store/src/format/mod.rs"]
mod format;

use std::fmt::Debug;

use bytes::Bytes;
use crc32c::crc32c;
use postroad_core::{
    PendingFollowUps, SequenceRecord,
    cluster::Document,
    records::{self, KeyRecord, LaneRecord, Record},
};
use serde::{Serialize, de::DeserializeOwned};

use crate::format::summary;

fn json<T: Serialize + DeserializeOwned + Debug>(value: &[u8]) {
    if let Ok(record) = records::decode::<T>("key", value) {
        records::decode::<T>("key", &records::encode(&record)).unwrap();
    }
}

/// Puts right a commit's length and checksums, so that the effort goes into its changes.
fn with_checksums(commit: &[u8]) -> Option<Vec<u8>> {
    let (start, changes) = (commit.get(..18)?, commit.get(34..)?);
    let (length, checksum) = (changes.len() as u64, crc32c(changes));
    let header = [start, &length.to_le_bytes(), &checksum.to_le_bytes()].concat();
    Some([&header, &crc32c(&header).to_le_bytes()[..], changes].concat())
}

libfuzzer_sys::fuzz_target!(|value: &[u8]| {
    if let Ok(key) = format::decode_key(value) {
        assert_eq!(format::encode_key(key), value);
    }
    if let Ok(entry) = format::decode_entry(value) {
        let mut again = Vec::new();
        format::encode_entry(&entry, &mut again);
        assert_eq!(format::decode_entry(&again).unwrap(), entry);
    }
    if let Ok(content) = format::decode_content(Bytes::copy_from_slice(value)) {
        let (format::Content { trip, mut envelope, body }, mut again) = (content, Vec::new());
        match body {
            Some(body) => {
                format::encode_content_apart(&trip, &envelope, body, &mut again);
                envelope.draft.body.clear();
            }
            None => format::encode_content(&trip, &envelope, &mut again),
        }
        let again = format::decode_content(again.into()).unwrap();
        assert_eq!((again.trip, again.envelope, again.body), (trip, envelope, body));
    }
    if let Ok(group) = summary::decode_group(value) {
        assert_eq!(summary::decode_group(&summary::encode_key(&group)).unwrap(), group);
    }
    if let Ok(stored) = summary::decode(value) {
        assert_eq!(summary::decode(&summary::encode(&stored)).unwrap(), stored);
    }
    for bytes in [Some(value.to_vec()), with_checksums(value)].into_iter().flatten() {
        if let Ok(commit) = format::decode_commit(bytes.into()) {
            let mut again = Vec::new();
            format::encode_commit(&commit, &mut again);
            assert_eq!(format::decode_commit(again.into()).unwrap(), commit);
        }
    }
    json::<Record>(value);
    json::<LaneRecord>(value);
    json::<KeyRecord>(value);
    json::<SequenceRecord>(value);
    json::<PendingFollowUps>(value);
    if let Some(document) = str::from_utf8(value).ok().and_then(|text| Document::parse(text).ok()) {
        Document::parse(&document.to_text()).unwrap();
    }
});
