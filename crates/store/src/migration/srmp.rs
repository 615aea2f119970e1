//! The steps for SRMP's records, which became a producer's sequence and follow-ups.

use postroad_core::records;
use postroad_model::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    format_1::malformed,
    plan::Plan,
    records::{Converted, parse, with_prefix},
};

pub(super) const STREAMS: &str = "srmp/lane/";
pub(super) const RECEIPTS: &str = "srmp/owed/";

const RECEIPT_QUEUE: &str = r".\private$\srmp-receipts";
const RECEIPT_SECONDS: u32 = 4 * 24 * 60 * 60;

/// What only SRMP understands of a stream moves into the sequence's note.
pub(super) fn stream(_: &Plan, key: &[u8], value: &[u8]) -> Result<Converted> {
    #[derive(Deserialize)]
    struct Stream {
        stream: u64,
        stream_id: String,
        position: u64,
        receipts_to: Value,
        transaction: Value,
        skipped: Option<Value>,
    }
    let Stream { stream, stream_id, position, receipts_to, transaction, skipped } = parse(value)?;
    let note = json!({ "stream_id": stream_id, "receipts_to": receipts_to }).to_string();
    let mut record =
        json!({ "stream": stream, "position": position, "note": note, "transaction": transaction });
    if let Some(skipped) = skipped {
        record["skipped"] = skipped;
    }
    Ok(Some((with_prefix(key, STREAMS, "sequence/srmp/"), records::encode(&record).into())))
}

/// Each receipt becomes the text of a follow-up. All those of a record are about one message.
pub(super) fn receipts(_: &Plan, key: &[u8], value: &[u8]) -> Result<Converted> {
    #[derive(Deserialize)]
    struct Owed {
        label: String,
        if_received: Vec<Value>,
        if_not: Vec<Value>,
    }
    let Owed { label, if_received, if_not } = parse(value)?;
    let (mut about, mut follow_ups) = (None, Vec::new());
    for (when, receipts) in [("received", if_received), ("not_received", if_not)] {
        for mut receipt in receipts {
            about = receipt.as_object_mut().and_then(|fields| fields.shift_remove("id"));
            let subqueue = receipt["to"]["subqueue"].as_str().ok_or_else(malformed)?;
            follow_ups.push(json!({
                "when": when,
                "queue": format!("{RECEIPT_QUEUE};{subqueue}"),
                "label": label,
                "text": receipt.to_string(),
                "lifetime_seconds": RECEIPT_SECONDS,
            }));
        }
    }
    let record = json!({ "about": about.ok_or_else(malformed)?, "follow_ups": follow_ups });
    Ok(Some((with_prefix(key, RECEIPTS, "follow-ups/"), records::encode(&record).into())))
}
