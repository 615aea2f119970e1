//! A stored record that is accepted can be written again, and then reads the same.

#![no_main]

// By path, because the crate itself would bring RocksDB along.
#[path = "../../../crates/store/src/format.rs"]
mod format;

use std::fmt::{Debug, Display};

use bytes::Bytes;
use postroad_core::{
    cluster::Document,
    ledger::srmp::{PendingReceipts, Receipt, StreamRecord},
    records::{self, KeyRecord, LaneRecord, Record},
};
use postroad_model::{Error, error};
use serde::{Serialize, de::DeserializeOwned};

fn damaged(cause: impl Display) -> Error {
    error!(Storage, "{cause}")
}

fn json<T: Serialize + DeserializeOwned + Debug>(value: &[u8]) {
    if let Ok(record) = records::decode::<T>("key", value) {
        records::decode::<T>("key", &records::encode(&record)).unwrap();
    }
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
    if let Ok((trip, envelope)) = format::decode_content(Bytes::copy_from_slice(value)) {
        let mut again = Vec::new();
        format::encode_content(&trip, &envelope, &mut again);
        assert_eq!(format::decode_content(again.into()).unwrap(), (trip, envelope));
    }
    json::<Record>(value);
    json::<LaneRecord>(value);
    json::<KeyRecord>(value);
    json::<StreamRecord>(value);
    json::<PendingReceipts>(value);
    json::<Receipt>(value);
    if let Some(document) = str::from_utf8(value).ok().and_then(|text| Document::parse(text).ok()) {
        Document::parse(&document.to_text()).unwrap();
    }
});
