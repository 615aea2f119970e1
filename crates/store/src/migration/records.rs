//! The steps for JSON records. They work on plain JSON, so that no working type keeps an old name.

use postroad_core::records::{self, KeyRecord, SentWatermark};
use postroad_model::Result;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{format_1::malformed, plan::Plan};

/// A record's new key and value. None if it needs no change.
pub(super) type Converted = Option<(Vec<u8>, Vec<u8>)>;

/// Moves an idempotency key from a future week into the present one. Format 1 filed keys by the
/// wall clock, which may have been set back since, and lookups search only backward from now.
pub(super) fn key_from_the_future(plan: &Plan, key: &[u8], value: &[u8]) -> Result<Converted> {
    let Some(now) = plan.clock else { return Ok(None) };
    let key = str::from_utf8(key).map_err(|_| malformed())?;
    if KeyRecord::week_start(key).ok_or_else(malformed)? <= now {
        return Ok(None);
    }
    let user_and_key = key.splitn(3, '/').nth(2).ok_or_else(malformed)?;
    let key = KeyRecord::week_prefix(KeyRecord::week(now)) + user_and_key;
    Ok(Some((key.into(), value.into())))
}

/// `departures` becomes `sent`, and its last lookup id for each band becomes ranges.
pub(super) fn outgoing(_: &Plan, key: &[u8], value: &[u8]) -> Result<Converted> {
    let mut record: Value = parse(value)?;
    let fields = record.get_mut("outgoing").and_then(Value::as_object_mut).ok_or_else(malformed)?;
    let Some(mut sent) = fields.remove("departures") else { return Ok(None) };
    if let Some(last) = sent.get_mut("through") {
        let last = serde_json::from_value(last.take()).map_err(|_| malformed())?;
        sent = json!(SentWatermark::through(last));
    } else if let Some(ranges) = sent.get("runs") {
        // As unreleased builds wrote it.
        sent = json!({ "ranges": ranges });
    }
    fields.insert("sent".into(), sent);
    Ok(Some((key.into(), records::encode(&record).into())))
}

/// `taken` becomes `accepted`, in the key and in the value.
pub(super) fn accepted(_: &Plan, key: &[u8], value: &[u8]) -> Result<Converted> {
    let record: Value = parse(value)?;
    let record = json!({ "accepted": record.get("taken").ok_or_else(malformed)? });
    Ok(Some((with_prefix(key, "taken/", "accepted/"), records::encode(&record).into())))
}

pub(super) fn with_prefix(key: &[u8], old: &str, new: &str) -> Vec<u8> {
    [new.as_bytes(), &key[old.len()..]].concat()
}

pub(super) fn parse<T: DeserializeOwned>(value: &[u8]) -> Result<T> {
    serde_json::from_slice(value).map_err(|_| malformed())
}
