//! The JSON shape of a message, shared by the command line, exports and the HTTP API.

use std::{collections::BTreeMap, fmt, time::Duration};

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig, general_purpose::STANDARD},
};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser::SerializeMap};
use serde_json::Value;

use crate::{
    Draft, Error, Message, Result, error,
    lenient::{Lenient, Priority, shown},
    message::{body_of, text_of},
    refuse,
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
            first_id: self.first_id(),
            first_sent_at: self.first_sent_at(),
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
    "first_id",
    "first_sent_at",
    "arrived_at",
    "time_remaining_seconds",
    "abort_count",
    "move_count",
    "hops",
];

/// Reads the JSON of a [`Message`], keeping what an application can set. Every field may be absent
/// or null. The body is `body_base64` or `text`; if both are there, they must agree.
impl<'de> Deserialize<'de> for Draft {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Fields::deserialize(from)?.into_draft().map_err(de::Error::custom)
    }
}

/// A line that `import` reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImportLine {
    /// The message.
    pub draft: Draft,
    /// The subqueue that it goes in.
    pub subqueue: Option<String>,
}

impl<'de> Deserialize<'de> for ImportLine {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Fields::deserialize(from)?.into_line().map_err(de::Error::custom)
    }
}

/// The fields that are yet to be read, by [`plain_name`], each with its name as it was written.
#[derive(Default)]
struct Fields(BTreeMap<String, (String, Value)>);

/// The same for `body_type`, `BodyType` and `body type`.
fn plain_name(name: &str) -> String {
    let kept = name.chars().filter(|c| !matches!(c, '_' | '-') && !c.is_whitespace());
    kept.map(|character| character.to_ascii_lowercase()).collect()
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self::default())
    }
}

impl<'de> de::Visitor<'de> for Fields {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a message, as a JSON object")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<String, Value>()? {
            if let Some((name, _)) = self.0.insert(plain_name(&name), (name, value)) {
                let name = shown(&name.into());
                return Err(de::Error::custom(format!("{name} is given twice; keep one")));
            }
        }
        Ok(self)
    }
}

impl Fields {
    fn take<T: Lenient>(&mut self, name: &str) -> Result<Option<T>> {
        let value = self.0.remove(&plain_name(name)).map(|(_, value)| value);
        Lenient::read(value.unwrap_or_default())
            .map_err(|cause| Error::new(cause.kind(), format!("{name}: {cause}")))
    }

    /// A line without a body has most likely lost it, to a filter or an editor.
    fn into_line(mut self) -> Result<ImportLine> {
        let subqueue = self.take::<String>("subqueue")?.filter(|name| !name.trim().is_empty());
        let bodies = ["text", "body_base64"].map(|name| self.0.get(&plain_name(name)));
        let has_body = bodies.iter().flatten().any(|(_, value)| !value.is_null());
        let draft = self.into_draft()?;
        if !has_body {
            refuse!(
                InvalidArgument,
                "the message has no body; give text or body_base64, or \"text\": \"\" for an empty one"
            );
        }
        Ok(ImportLine { draft, subqueue })
    }

    fn into_draft(mut self) -> Result<Draft> {
        if self.take("sealed")? == Some(true) {
            refuse!(
                InvalidArgument,
                "the body is ciphertext; export the message on its source or target"
            );
        }
        if self.take::<String>("subqueue")?.is_some() {
            refuse!(
                InvalidArgument,
                "only `postroad import` puts a message in a subqueue; remove subqueue to send it to the queue"
            );
        }
        let body_type = self.take("body_type")?.unwrap_or_default();
        let priority = self.take("priority")?.map(|Priority(priority)| priority);
        let draft = Draft {
            body: self.take_body(body_type)?,
            body_type,
            label: self.take("label")?.unwrap_or_default(),
            priority: priority.unwrap_or(Draft::default().priority),
            express: self.take("express")?.unwrap_or_default(),
            journal: self.take("journal")?.unwrap_or_default(),
            trace: self.take("trace")?.unwrap_or_default(),
            time_to_reach_queue: self.take("time_to_reach_queue_seconds")?,
            time_to_be_received: self.take("time_to_be_received_seconds")?,
            correlation_id: self.take("correlation_id")?,
            app_specific: self.take("app_specific")?.unwrap_or_default(),
            extension: self.take("extension_base64")?.map_or(Bytes::new(), |Base64(bytes)| bytes),
            response_queue: self.take("response_queue")?,
            admin_queue: self.take("admin_queue")?,
            acks: self.take("ack")?.unwrap_or_default(),
            dead_letter_queue: self.take("dead_letter_queue")?,
            encrypt: self.take("encrypted")?.unwrap_or_default(),
            authenticate: self.take("authenticated")?.unwrap_or_default(),
            traceparent: self.take("traceparent")?,
            tracestate: self.take("tracestate")?,
        };
        SET_BY_THE_COMPUTER.iter().for_each(|name| drop(self.0.remove(&plain_name(name))));
        match self.0.into_values().next() {
            Some((name, _)) => refuse!(
                InvalidArgument,
                "a message has no field {}; the body goes in text or body_base64",
                shown(&name.into())
            ),
            None => Ok(draft),
        }
    }

    fn take_body(&mut self, body_type: u32) -> Result<Bytes> {
        match (self.take("body_base64")?, self.take::<String>("text")?) {
            (None, text) => Ok(body_of(text.unwrap_or_default(), body_type)),
            (Some(Base64(exact)), None) => Ok(exact),
            (Some(Base64(exact)), Some(text)) => {
                let shows_it = text_of(&exact, body_type).is_some_and(|shown| shown == text);
                // Someone edited one of the two in an export, and meant it to count.
                if !shows_it && exact != body_of(text, body_type) {
                    refuse!(
                        InvalidArgument,
                        "text and body_base64 differ; remove the one that is out of date"
                    );
                }
                Ok(exact)
            }
        }
    }
}

/// Either alphabet, wrapped or not, and padded or not.
struct Base64(Bytes);

impl Lenient for Base64 {
    fn read(value: Value) -> Result<Self> {
        const ANY_PADDING: GeneralPurpose = GeneralPurpose::new(
            &alphabet::STANDARD,
            GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
        );
        let text = String::read(value)?;
        let standard = || text.replace(char::is_whitespace, "").replace('-', "+").replace('_', "/");
        let bytes = ANY_PADDING.decode(&text).or_else(|_| ANY_PADDING.decode(standard()));
        bytes.map(|bytes| Self(bytes.into())).map_err(|_| {
            error!(
                InvalidArgument,
                "{} is not base64; plain text goes in text",
                shown(&text.into())
            )
        })
    }

    fn is_blank(_: &str) -> bool {
        false
    }
}
