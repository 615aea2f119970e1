//! JSON Schemas of the types whose JSON is written by hand.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use crate::{
    Acks, ComputerId, CorrelationId, Destinations, Draft, Journal, LookupId, Message, MessageId,
    Principal, QueueName, Timestamp, TraceContext, User, json::SET_BY_THE_COMPUTER, limits,
};

macro_rules! text_schemas {
    ($($name:ident: $($key:literal: $value:expr),*;)*) => {$(
        impl JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "type": "string", $($key: $value),* })
            }
        }
    )*};
}

text_schemas! {
    ComputerId: "format": "uuid";
    CorrelationId: "examples": ["order 17"];
    Destinations: "examples": ["orders@hq"];
    LookupId: "pattern": "^[0-9]{1,20}$";
    MessageId: "examples": [r"0f8fad5b-d9cb-469f-a165-70867728950e\42"];
    Principal: "examples": ["*@shop7"];
    QueueName: "examples": [r"hq\private$\orders"];
    Timestamp: "format": "date-time";
    TraceContext: "examples": ["00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"];
    User: "examples": ["till@shop7"];
}

/// Every field of a message, in the order in which it is written.
fn fields(generator: &mut SchemaGenerator) -> Map<String, Value> {
    let mut fields = Map::new();
    macro_rules! fields {
        ($($name:ident: $kind:ty = $meaning:literal,)*) => {$(
            let mut schema = generator.subschema_for::<$kind>();
            schema.insert("description".into(), $meaning.into());
            fields.insert(stringify!($name).into(), schema.into());
        )*};
    }
    fields! {
        id: MessageId = "Names the message everywhere it goes.",
        lookup_id: LookupId = "Names this copy in its queue. It is text because it exceeds 2^53.",
        class: String = "MSMQ's class in lower case, such as `normal` or `nack_access_denied`.",
        reason: Option<String> = "For a dead letter or a negative acknowledgment, what went wrong.",
        in_doubt: bool = "Whether this dead letter may have been delivered after all.",
        label: String = "Describes the message.",
        priority: u8 = "The highest goes first; 3 unless set, and 0 in a transaction.",
        text: Option<String> = "The body, if it is text. A send uses it if there is no `body_base64`.",
        body_base64: String = "The body.",
        body_type: u32 = "Tells the reader what the body is.",
        extension_base64: String = "Bytes for the application, which are never encrypted.",
        correlation_id: Option<CorrelationId> = "A message id, or up to 20 bytes of text.",
        app_specific: u32 = "A number for the application.",
        destination: QueueName = "The queue that this copy was sent to.",
        destination_list: Option<Destinations> = "The whole comma list, if there was one.",
        source_computer: String = "The computer that took the message from its sender.",
        sender: User = "Who sent it.",
        response_queue: Option<Destinations> = "Where the reader should answer.",
        admin_queue: Option<QueueName> = "Where acknowledgments go.",
        ack: Vec<String> = "Which acknowledgments go there.",
        journal: Journal = "Which copies are kept.",
        dead_letter_queue: Option<QueueName> = "Takes the place of the transactional dead-letter queue.",
        express: bool = "Whether the send skips the wait for the disk.",
        trace: bool = "Whether each hop writes to the source's report queue.",
        transactional: bool = "Whether it was sent in a transaction.",
        transaction_id: Option<MessageId> = "The same for every message of that transaction.",
        first_in_transaction: bool = "Whether it is the transaction's first to this queue.",
        last_in_transaction: bool = "Whether it is the transaction's last to this queue.",
        encrypted: bool = "Whether the body travels sealed for the source and the target.",
        sealed: bool = "Whether the body is still ciphertext, as in a router's journal.",
        authenticated: bool = "Whether the source signs it; when read, whether that was verified.",
        sent_at: Timestamp = "When the source took it.",
        first_id: Option<MessageId> = "If it was requeued, the id that it had when it was first sent.",
        first_sent_at: Option<Timestamp> = "If it was requeued, when it was first sent.",
        arrived_at: Timestamp = "When this copy entered its queue.",
        time_to_reach_queue_seconds: Option<f64> = "How long it may take to reach its queue.",
        time_to_be_received_seconds: Option<f64> = "How long it may take to be received.",
        time_remaining_seconds: Option<f64> = "What was left of that when it was read.",
        abort_count: u32 = "How many attempts at it have failed since it was last moved.",
        move_count: u32 = "How often it was moved between subqueues.",
        hops: u8 = "How many links it crossed.",
        traceparent: Option<TraceContext> = "The W3C trace that it continues.",
        tracestate: Option<String> = "The W3C state that goes with `traceparent`.",
    }
    fields["label"]["maxLength"] = limits::LABEL_CHARACTERS.into();
    fields["priority"]["maximum"] = 7.into();
    fields["ack"]["items"]["enum"] = Acks::from_bits(u8::MAX).names().collect();
    for name in ["body_base64", "extension_base64"] {
        fields[name]["contentEncoding"] = "base64".into();
    }
    fields
}

impl JsonSchema for Message {
    fn schema_name() -> Cow<'static, str> {
        "Message".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let fields = fields(generator);
        json_schema!({
            "description": "A message as a reader sees it.",
            "type": "object",
            "required": fields.keys().collect::<Vec<_>>(),
            "properties": fields,
        })
    }
}

impl JsonSchema for Draft {
    fn schema_name() -> Cow<'static, str> {
        "Draft".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut fields = fields(generator);
        fields.retain(|name, _| !SET_BY_THE_COMPUTER.contains(&name.as_str()));
        for field in fields.values_mut() {
            if let Some(kind) = field.get("type").and_then(Value::as_str) {
                field["type"] = json!([kind, "null"]);
            } else if let Some(reference) = field.get("$ref") {
                let choices = json!([{ "$ref": reference }, { "type": "null" }]);
                *field = json!({ "description": field["description"], "anyOf": choices });
            }
        }
        let ignored = format!("^({})$", SET_BY_THE_COMPUTER.join("|"));
        json_schema!({
            "description": "A message to send. Every field may be absent or null. Those that only a computer sets are ignored, so a message that was read can be sent as it is.",
            "type": "object",
            "properties": fields,
            "patternProperties": { ignored: {} },
            "additionalProperties": false,
        })
    }
}
