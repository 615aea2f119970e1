//! The JSON shape of a message, shared by the command line, exports and the HTTP API.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser::SerializeMap};

use crate::{
    CorrelationId, Destinations, Draft, Journal, Message, QueueName, Result, TraceContext, error,
    message::body_of, refuse, time::seconds,
};

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let (draft, transaction) = (self.properties(), self.transaction());
        let seconds = |duration: Option<Duration>| duration.map(|duration| duration.as_secs_f64());
        let mut map = to.serialize_map(None)?;
        macro_rules! fields {
            ($($name:ident: $value:expr,)*) => { $(map.serialize_entry(stringify!($name), &$value)?;)* };
        }
        fields! {
            id: self.id(),
            lookup_id: self.lookup_id(),
            class: self.class().name(),
            reason: self.reason(),
            in_doubt: self.in_doubt(),
            label: draft.label,
            priority: draft.priority,
            text: self.text(),
            body_base64: STANDARD.encode(&draft.body),
            body_type: draft.body_type,
            extension_base64: STANDARD.encode(&draft.extension),
            correlation_id: draft.correlation_id,
            app_specific: draft.app_specific,
            destination: self.destination(),
            destination_list: self.destination_list(),
            source_computer: self.source_computer(),
            sender: self.sender(),
            response_queue: draft.response_queue,
            admin_queue: draft.admin_queue,
            ack: draft.acks.names().collect::<Vec<_>>(),
            journal: draft.journal,
            dead_letter_queue: draft.dead_letter_queue,
            express: draft.express,
            trace: draft.trace,
            transactional: transaction.is_some(),
            transaction_id: transaction.map(|part| part.id),
            first_in_transaction: transaction.is_some_and(|part| part.first),
            last_in_transaction: transaction.is_some_and(|part| part.last),
            encrypted: draft.encrypt,
            sealed: self.is_sealed(),
            authenticated: self.is_authenticated(),
            sent_at: self.sent_at(),
            arrived_at: self.arrived_at(),
            time_to_reach_queue_seconds: seconds(draft.time_to_reach_queue),
            time_to_be_received_seconds: seconds(draft.time_to_be_received),
            time_remaining_seconds: seconds(self.time_remaining()),
            abort_count: self.abort_count(),
            move_count: self.move_count(),
            hops: self.hops(),
            traceparent: self.trace_context(),
            tracestate: draft.tracestate,
        }
        map.end()
    }
}

/// Every field may be absent or null.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "a message, as a JSON object")]
struct DraftFields {
    text: Option<String>,
    body_base64: Option<String>,
    body_type: Option<u32>,
    label: Option<String>,
    priority: Option<u8>,
    extension_base64: Option<String>,
    correlation_id: Option<CorrelationId>,
    app_specific: Option<u32>,
    response_queue: Option<Destinations>,
    admin_queue: Option<QueueName>,
    ack: Option<Vec<String>>,
    journal: Option<Journal>,
    dead_letter_queue: Option<QueueName>,
    express: Option<bool>,
    trace: Option<bool>,
    encrypted: Option<bool>,
    sealed: Option<bool>,
    authenticated: Option<bool>,
    #[serde(with = "seconds")]
    time_to_reach_queue_seconds: Option<Duration>,
    #[serde(with = "seconds")]
    time_to_be_received_seconds: Option<Duration>,
    traceparent: Option<TraceContext>,
    tracestate: Option<String>,
    #[serde(flatten)]
    others: serde_json::Map<String, serde_json::Value>,
}

/// Fields of a printed message that only a computer sets. Any other stray field is a typing
/// mistake, and ignoring it would send something other than what was meant.
pub(crate) const SET_BY_THE_COMPUTER: &[&str] = &[
    "id",
    "lookup_id",
    "class",
    "reason",
    "in_doubt",
    "destination",
    "destination_list",
    "source_computer",
    "sender",
    "transactional",
    "transaction_id",
    "first_in_transaction",
    "last_in_transaction",
    "sent_at",
    "arrived_at",
    "time_remaining_seconds",
    "abort_count",
    "move_count",
    "hops",
];

/// Reads the JSON of a [`Message`], keeping what an application can set.
/// The body is `body_base64` or `text`; if both are there, they must agree.
impl<'de> Deserialize<'de> for Draft {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        DraftFields::deserialize(from)?.into_draft().map_err(de::Error::custom)
    }
}

impl DraftFields {
    fn into_draft(self) -> Result<Draft> {
        if let Some(name) =
            self.others.keys().find(|name| !SET_BY_THE_COMPUTER.contains(&name.as_str()))
        {
            refuse!(
                InvalidArgument,
                "a message has no field {name:?}; the body goes in text or body_base64"
            );
        }
        if self.sealed == Some(true) {
            refuse!(
                InvalidArgument,
                "the body is ciphertext; export the message on its source or target"
            );
        }
        let body_type = self.body_type.unwrap_or_default();
        let exact = self.body_base64.map(|encoded| base64("body_base64", &encoded)).transpose()?;
        let body = match (exact, self.text.map(|text| body_of(text, body_type))) {
            // Someone edited one of the two in an export, and meant it to count.
            (Some(exact), Some(text)) if exact != text => refuse!(
                InvalidArgument,
                "text and body_base64 differ; remove the one that is out of date"
            ),
            (exact, text) => exact.or(text).unwrap_or_default(),
        };
        let defaults = Draft::default();
        Ok(Draft {
            body,
            body_type,
            label: self.label.unwrap_or_default(),
            priority: self.priority.unwrap_or(defaults.priority),
            express: self.express.unwrap_or_default(),
            journal: self.journal.unwrap_or_default(),
            trace: self.trace.unwrap_or_default(),
            time_to_reach_queue: self.time_to_reach_queue_seconds,
            time_to_be_received: self.time_to_be_received_seconds,
            correlation_id: self.correlation_id,
            app_specific: self.app_specific.unwrap_or_default(),
            extension: base64("extension_base64", &self.extension_base64.unwrap_or_default())?,
            response_queue: self.response_queue,
            admin_queue: self.admin_queue,
            acks: self.ack.unwrap_or_default().join(",").parse()?,
            dead_letter_queue: self.dead_letter_queue,
            encrypt: self.encrypted.unwrap_or_default(),
            authenticate: self.authenticated.unwrap_or_default(),
            traceparent: self.traceparent,
            tracestate: self.tracestate,
        })
    }
}

fn base64(field: &str, encoded: &str) -> Result<Bytes> {
    let bytes = STANDARD.decode(encoded.trim());
    bytes
        .map(Bytes::from)
        .map_err(|cause| error!(InvalidArgument, "{field} is not base64: {cause}"))
}
