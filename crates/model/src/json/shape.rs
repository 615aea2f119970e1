//! The fields of a message in JSON. Writing, reading and the schemas are derived from this one type.

use std::borrow::Cow;

use bytes::Bytes;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::unknown::{self, UnknownProperty};
use crate::{
    Correlation, Destinations, Draft, Headers, Journal, LookupId, Message, MessageId, QueueName,
    Result, Timestamp, TraceContext, User,
    json_value::{AckNames, Base64, ByComputer, BySender, Seconds},
    lenient::Priority,
    message::{body_of, text_of},
    properties::{DeclaredJson, listed},
    refuse,
};

/// A message as a reader sees it.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub(super) struct MessageJson<'a> {
    /// Names the message everywhere it goes.
    id: ByComputer<MessageId>,
    /// Names this copy in its queue. It is text because it exceeds 2^53.
    lookup_id: ByComputer<LookupId>,
    /// MSMQ's class in lower case, such as `normal` or `nack_access_denied`.
    class: ByComputer<&'a str>,
    /// For a dead letter or a negative acknowledgment, what went wrong.
    reason: ByComputer<Option<&'a str>>,
    /// Whether this dead letter may have been delivered after all.
    in_doubt: ByComputer<bool>,
    /// Describes the message.
    #[cfg_attr(feature = "schema", schemars(length(max = crate::limits::LABEL_CHARACTERS)))]
    label: BySender<Cow<'a, str>>,
    /// The highest goes first; 3 unless set, and 0 in a transaction.
    priority: BySender<Priority>,
    /// The body, if it is text. A send uses it if there is no `body_base64`.
    text: BySender<Option<Cow<'a, str>>>,
    /// The body.
    body_base64: BySender<Base64>,
    /// Tells the reader what the body is.
    body_type: BySender<u32>,
    /// Bytes for the application, which are never encrypted.
    extension_base64: BySender<Base64>,
    /// A message id, or up to 255 bytes of text.
    correlation_id: BySender<Option<Correlation>>,
    /// The application's own properties: text, numbers and booleans. They are never encrypted.
    headers: BySender<Headers>,
    /// A number for the application.
    app_specific: BySender<u32>,
    /// The queue that this copy was sent to.
    destination: ByComputer<&'a QueueName>,
    /// The whole comma list, if there was one.
    destination_list: ByComputer<Option<&'a Destinations>>,
    /// The computer that the message was sent on.
    source_computer: ByComputer<&'a str>,
    /// Who sent it.
    sender: ByComputer<&'a User>,
    /// Where the reader should answer.
    response_queue: BySender<Option<Destinations>>,
    /// Where acknowledgments go.
    admin_queue: BySender<Option<QueueName>>,
    /// Which acknowledgments go there.
    ack: BySender<AckNames>,
    /// Which copies are kept.
    journal: BySender<Journal>,
    /// Takes the place of the transactional dead-letter queue.
    dead_letter_queue: BySender<Option<QueueName>>,
    /// Whether the send skips the wait for the disk.
    express: BySender<bool>,
    /// Whether each hop writes to the source's report queue.
    trace: BySender<bool>,
    /// Whether it was sent in a transaction.
    transactional: ByComputer<bool>,
    /// The same for every message of that transaction.
    transaction_id: ByComputer<Option<MessageId>>,
    /// Whether it is the transaction's first to this queue.
    first_in_transaction: ByComputer<bool>,
    /// Whether it is the transaction's last to this queue.
    last_in_transaction: ByComputer<bool>,
    /// Whether the body travels sealed for the source and the target.
    encrypted: BySender<bool>,
    /// Whether the body is still ciphertext, as in a router's journal.
    sealed: BySender<bool>,
    /// Whether the source signs it; when read, whether that was verified.
    authenticated: BySender<bool>,
    /// When it was sent, by the clock of its source.
    sent_at: ByComputer<Timestamp>,
    // Read by themselves, since serde loses the name of a flattened field that is wrong.
    #[serde(flatten, skip_deserializing)]
    #[cfg_attr(feature = "schema", schemars(!skip_deserializing))]
    declared: DeclaredJson,
    /// When this copy entered its queue.
    arrived_at: ByComputer<Timestamp>,
    /// No reader gets it before this time, by the clock of its queue's computer.
    deliver_at: BySender<Option<Timestamp>>,
    /// For a send, in place of `deliver_at`: no reader gets it for this long, whatever the clocks show.
    #[serde(skip_serializing_if = "BySender::is_absent")]
    #[cfg_attr(feature = "schema", schemars(default, extend("writeOnly" = true)))]
    deliver_after_seconds: BySender<Option<Seconds>>,
    /// How long it may take to reach its queue.
    time_to_reach_queue_seconds: BySender<Option<Seconds>>,
    /// How long it may take to be received.
    time_to_be_received_seconds: BySender<Option<Seconds>>,
    /// What was left of that when it was read.
    time_remaining_seconds: ByComputer<Option<Seconds>>,
    /// How many attempts at it have failed since it was last moved.
    abort_count: ByComputer<u32>,
    /// How often it was moved between subqueues.
    move_count: ByComputer<u32>,
    /// How many links it crossed.
    hops: ByComputer<u8>,
    /// The W3C trace that it continues.
    traceparent: BySender<Option<TraceContext>>,
    /// The W3C state that goes with `traceparent`.
    tracestate: BySender<Option<Cow<'a, str>>>,
    /// Properties that only a newer version of Postroad knows. Absent if there are none.
    #[serde(
        default,
        skip_serializing_if = "Vec::is_empty",
        deserialize_with = "unknown::deserialize"
    )]
    unknown_properties: Vec<UnknownProperty>,
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        MessageJson::new(self).serialize(to)
    }
}

impl Message {
    /// The open list for showing to people: a JSON object with each declared property, and the
    /// number of unknown ones. What the message does not have is null.
    #[doc(hidden)]
    pub fn listed_json(&self) -> Value {
        let list = &self.properties().property_list;
        let mut fields = serde_json::json!(DeclaredJson::new(list));
        let unknown = list.unknown().count();
        fields["unknown_properties"] = (unknown > 0).then_some(unknown).into();
        fields
    }
}

impl<'a> MessageJson<'a> {
    fn new(message: &'a Message) -> Self {
        let (draft, transaction) = (message.properties(), message.transaction());
        Self {
            id: message.id().into(),
            lookup_id: message.lookup_id().into(),
            class: message.class().name().into(),
            reason: message.reason().into(),
            in_doubt: message.in_doubt().into(),
            label: Cow::from(message.label()).into(),
            priority: Priority(draft.priority).into(),
            text: message.text().into(),
            body_base64: Base64(draft.body.clone()).into(),
            body_type: draft.body_type.into(),
            extension_base64: Base64(draft.extension.clone()).into(),
            correlation_id: draft.correlation().into(),
            headers: message.headers().into(),
            app_specific: draft.app_specific.into(),
            destination: message.destination().into(),
            destination_list: message.destination_list().into(),
            source_computer: message.source_computer().into(),
            sender: message.sender().into(),
            response_queue: draft.response_queue.clone().into(),
            admin_queue: draft.admin_queue.clone().into(),
            ack: AckNames(draft.acks).into(),
            journal: draft.journal.into(),
            dead_letter_queue: draft.dead_letter_queue.clone().into(),
            express: draft.express.into(),
            trace: draft.trace.into(),
            transactional: transaction.is_some().into(),
            transaction_id: transaction.map(|part| part.id).into(),
            first_in_transaction: transaction.is_some_and(|part| part.first).into(),
            last_in_transaction: transaction.is_some_and(|part| part.last).into(),
            encrypted: draft.encrypt.into(),
            sealed: message.is_sealed().into(),
            authenticated: message.is_authenticated().into(),
            sent_at: message.sent_at().into(),
            declared: DeclaredJson::new(&draft.property_list),
            arrived_at: message.arrived_at().into(),
            deliver_at: message.deliver_at().into(),
            deliver_after_seconds: BySender::default(),
            time_to_reach_queue_seconds: draft.time_to_reach_queue.map(Seconds).into(),
            time_to_be_received_seconds: draft.time_to_be_received.map(Seconds).into(),
            time_remaining_seconds: message.time_remaining().map(Seconds).into(),
            abort_count: message.abort_count().into(),
            move_count: message.move_count().into(),
            hops: message.hops().into(),
            traceparent: message.trace_context().into(),
            tracestate: draft.tracestate.as_deref().map(Cow::from).into(),
            unknown_properties: unknown::of(&draft.property_list),
        }
    }

    /// What an application can set, of a message that was read from JSON.
    pub(super) fn into_draft(self, declared: DeclaredJson) -> Result<Draft> {
        if self.sealed.given() == Some(true) {
            refuse!(
                InvalidArgument,
                "the body is ciphertext; export the message on its source or target"
            );
        }
        let body_type = self.body_type.given().unwrap_or_default();
        let text = self.text.given().flatten().map(Cow::into_owned);
        let timer = |field: BySender<Option<Seconds>>| field.given().flatten().map(|it| it.0);
        let unset = Draft::default();
        let mut draft = declared.add_to(Draft {
            body: body(self.body_base64.given(), text, body_type)?,
            body_type,
            label: self.label.given().unwrap_or_default().into_owned(),
            priority: self.priority.given().map_or(unset.priority, |it| it.0),
            express: self.express.given().unwrap_or_default(),
            journal: self.journal.given().unwrap_or_default(),
            trace: self.trace.given().unwrap_or_default(),
            time_to_reach_queue: timer(self.time_to_reach_queue_seconds),
            time_to_be_received: timer(self.time_to_be_received_seconds),
            correlation_id: None,
            app_specific: self.app_specific.given().unwrap_or_default(),
            extension: self.extension_base64.given().map_or(unset.extension, |it| it.0),
            response_queue: self.response_queue.given().flatten(),
            admin_queue: self.admin_queue.given().flatten(),
            acks: self.ack.given().map_or(unset.acks, |it| it.0),
            dead_letter_queue: self.dead_letter_queue.given().flatten(),
            encrypt: self.encrypted.given().unwrap_or_default(),
            authenticate: self.authenticated.given().unwrap_or_default(),
            traceparent: self.traceparent.given().flatten(),
            tracestate: self.tracestate.given().flatten().map(Cow::into_owned),
            property_list: unset.property_list,
        });
        if let Some(correlation) = self.correlation_id.given().flatten() {
            draft = draft.correlation_id(correlation);
        }
        let list = &mut draft.property_list;
        list.write(listed::HEADERS, self.headers.given());
        list.write(listed::DELIVER_AT, self.deliver_at.given().flatten());
        list.write(listed::DELIVER_AFTER, timer(self.deliver_after_seconds));
        unknown::add_to(&mut draft.property_list, self.unknown_properties)?;
        Ok(draft)
    }
}

fn body(exact: Option<Base64>, text: Option<String>, body_type: u32) -> Result<Bytes> {
    match (exact, text) {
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
