//! An envelope of format 1: the byte 1, an archive, the extension and the body.

use std::time::Duration;

use bytes::Bytes;
use postroad_model::{
    Acks, Class, ComputerId, CorrelationId, Destinations, Draft, Error, Journal, MessageId,
    QueueName, Result, Timestamp, TraceContext, TransactionPart, error, internal::Envelope,
};
use rkyv::{Archive, Deserialize};
use uuid::Uuid;

use super::archive::{self, malformed};

const JOURNALS: [Journal; 5] =
    [Journal::Auto, Journal::None, Journal::Positive, Journal::Negative, Journal::Both];
const MAX_PRIORITY: u8 = 7;

type Text = Box<str>;

#[derive(Archive, Deserialize)]
struct EnvelopeV1 {
    id: [u8; 20],
    class: u16,
    destination: Text,
    destination_list: Vec<Text>,
    source: [u8; 16],
    source_name: Text,
    sender: Text,
    on_behalf_of: Option<Text>,
    reason: Option<Text>,
    sent_at: u64,
    /// Its id, and whether the message is the first and the last.
    transaction: Option<Box<([u8; 20], bool, bool)>>,
    report_queue: Option<Text>,
    sealed: bool,
    signature: Option<Box<[u8]>>,
    draft: DraftV1,
}

#[derive(Archive, Deserialize)]
struct DraftV1 {
    extension_bytes: u32,
    body_type: u32,
    label: Text,
    priority: u8,
    express: bool,
    journal: u8,
    trace: bool,
    time_to_reach_queue: Option<Box<Duration>>,
    time_to_be_received: Option<Box<Duration>>,
    correlation_id: Option<Box<[u8; 20]>>,
    app_specific: u32,
    response_queue: Vec<Text>,
    admin_queue: Option<Text>,
    acks: u8,
    dead_letter_queue: Option<Text>,
    encrypt: bool,
    authenticate: bool,
    /// Trace id, span id, and whether it is sampled.
    traceparent: Option<Box<(u128, u64, bool)>>,
    tracestate: Option<Text>,
    /// Room for later properties, which the release never used.
    extras: Vec<(u16, Box<[u8]>)>,
}

pub(super) fn decode(bytes: &[u8]) -> Result<Envelope> {
    let (properties, raw) = archive::split(archive::if_old(bytes)?.ok_or_else(unreleased)?)?;
    let stored: EnvelopeV1 = archive::whole(properties)?;
    Ok(Envelope {
        id: MessageId::from_bytes(stored.id),
        class: Class(stored.class),
        draft: draft(stored.draft, raw)?,
        destination: stored.destination.parse()?,
        destination_list: queues(&stored.destination_list)?,
        source: ComputerId(Uuid::from_bytes(stored.source)),
        source_name: stored.source_name.into(),
        sender: stored.sender.parse()?,
        on_behalf_of: stored.on_behalf_of.map(|user| user.parse()).transpose()?,
        reason: stored.reason.map(Into::into),
        sent_at: Timestamp::from_micros(stored.sent_at),
        transaction: stored.transaction.map(|part| TransactionPart {
            id: MessageId::from_bytes(part.0),
            first: part.1,
            last: part.2,
        }),
        report_queue: queue(stored.report_queue)?,
        sealed: stored.sealed,
        signature: stored.signature.map(Bytes::from),
    })
}

fn draft(stored: DraftV1, raw: &[u8]) -> Result<Draft> {
    if !stored.extras.is_empty() {
        return Err(unreleased());
    }
    if stored.priority > MAX_PRIORITY {
        return Err(malformed());
    }
    let (extension, body) =
        raw.split_at_checked(stored.extension_bytes as usize).ok_or_else(malformed)?;
    let mut draft = Draft::new(Bytes::copy_from_slice(body));
    draft.extension = Bytes::copy_from_slice(extension);
    draft.body_type = stored.body_type;
    draft.label = stored.label.into();
    draft.priority = stored.priority;
    draft.express = stored.express;
    draft.journal = *JOURNALS.get(usize::from(stored.journal)).ok_or_else(malformed)?;
    draft.trace = stored.trace;
    draft.time_to_reach_queue = stored.time_to_reach_queue.map(|time| *time);
    draft.time_to_be_received = stored.time_to_be_received.map(|time| *time);
    draft.correlation_id = stored.correlation_id.map(|id| CorrelationId(*id));
    draft.app_specific = stored.app_specific;
    draft.response_queue = queues(&stored.response_queue)?;
    draft.admin_queue = queue(stored.admin_queue)?;
    draft.acks = Acks::from_bits(stored.acks);
    draft.dead_letter_queue = queue(stored.dead_letter_queue)?;
    draft.encrypt = stored.encrypt;
    draft.authenticate = stored.authenticate;
    draft.traceparent = stored.traceparent.map(|trace| TraceContext {
        trace_id: trace.0,
        span_id: trace.1,
        sampled: trace.2,
    });
    draft.tracestate = stored.tracestate.map(Into::into);
    Ok(draft)
}

fn queue(name: Option<Text>) -> Result<Option<QueueName>> {
    name.map(|name| name.parse()).transpose()
}

fn queues(names: &[Text]) -> Result<Option<Destinations>> {
    let queues: Vec<QueueName> = names.iter().map(|name| name.parse()).collect::<Result<_>>()?;
    (!queues.is_empty()).then(|| Destinations::new(queues)).transpose()
}

/// Not damage, so that a salvage does not drop the message.
fn unreleased() -> Error {
    error!(UnsupportedVersion, "an unreleased build wrote it; receive it with that build")
}
