use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use crate::{
    Acks, Class, ComputerId, Draft, ImportLine, Journal, LookupId, Message, MessageId, Timestamp,
    TraceContext, TransactionPart,
    internal::{Envelope, Failure, Placement, SetBy, Tag},
};

const ID: MessageId = MessageId { computer: ComputerId(uuid::Uuid::from_u128(1)), counter: 17 };
const TRACE: TraceContext = TraceContext { trace_id: 0xA1, span_id: 0xB2, sampled: true };

/// A dead letter with this draft.
pub(crate) fn message(draft: Draft) -> Message {
    let envelope = Envelope {
        id: ID,
        class: Class::NORMAL,
        draft,
        destination: "orders@hq".parse().unwrap(),
        destination_list: Some("orders@hq,audit@hq".parse().unwrap()),
        source: ID.computer,
        source_name: "shop".into(),
        sender: "till@shop".parse().unwrap(),
        on_behalf_of: None,
        reason: None,
        sent_at: Timestamp::from_micros(1),
        transaction: Some(TransactionPart { id: ID, first: true, last: false }),
        report_queue: None,
        sealed: false,
        signature: None,
    };
    let placement = Placement {
        lookup_id: LookupId(2),
        subqueue: None,
        arrived_at: Timestamp::from_micros(3),
        time_remaining: Some(Duration::from_secs(4)),
        failure: Some(Failure::new(Class::NACK_PURGED, "purged")),
        authenticated: true,
        abort_count: 5,
        move_count: 6,
        hops: 7,
        delay_ends_at: None,
        trace: Some(TRACE),
    };
    Message { envelope: Arc::new(envelope), placement }
}

fn full_draft() -> Draft {
    Draft::from("é\n")
        .body_type(1)
        .label("label")
        .priority(5)
        .express(true)
        .journal(Journal::Both)
        .time_to_reach_queue(Duration::from_millis(1500))
        .time_to_be_received(Duration::from_secs(60))
        .correlation_id(ID)
        .app_specific(9)
        .extension(&b"\0\xFF"[..])
        .response_queue("a@hq,b@hq".parse().unwrap())
        .admin_queue("acks@hq".parse().unwrap())
        .acks(Acks::ARRIVAL | Acks::NO_RECEIPT)
        .dead_letter_queue("dead@shop".parse().unwrap())
        .encrypt(true)
        .authenticate(true)
        .traceparent(TRACE)
        .tracestate("k=v")
}

fn refusal(json: Value) -> String {
    serde_json::from_value::<Draft>(json).unwrap_err().to_string()
}

#[test]
fn the_json_of_a_message_keeps_its_bytes_and_reads_back() {
    let requeued = full_draft().first_id(ID).first_sent_at(Timestamp::from_micros(8));
    let golden = include_str!("message.json").trim_end();
    let known: Value = serde_json::from_str(golden).unwrap();
    let mut written = json!(message(requeued));
    // A property that is declared later is null here.
    let fields = written.as_object_mut().unwrap();
    fields.retain(|name, value| known.get(name).is_some() || !value.is_null());
    assert_eq!(written.to_string(), golden);
    assert_eq!(serde_json::from_str::<Draft>(golden).unwrap(), full_draft());
}

#[test]
fn fields_are_read_leniently_and_mistakes_are_named() {
    let line = json!({
        "Text": "a", "App Specific": "7", "tracestate": "", "correlation-id": " ",
        "admin_queue": " ", "hops": "ignored", "SubQueue": "poison",
    });
    let draft = Draft::from("a").app_specific(7).tracestate("");
    let draft = draft.correlation_id(" ".parse::<crate::CorrelationId>().unwrap());
    let subqueue = Some("poison".into());
    assert_eq!(serde_json::from_value::<ImportLine>(line).unwrap(), ImportLine { draft, subqueue });

    for (json, words) in [
        (json!({ "priority": "high" }), "priority: \"high\" is not a whole number from 0 to 7"),
        (json!({ "lable": "x" }), "a message has no field \"lable\""),
        (json!({ "declared": {} }), "a message has no field \"declared\""),
        (json!({ "label": "x", "Label": "y" }), "is given twice"),
        (json!({ "sealed": true }), "the body is ciphertext"),
        (json!({ "subqueue": "poison" }), "only `postroad import`"),
        (json!({ "text": "a", "body_base64": "Yg==" }), "text and body_base64 differ"),
    ] {
        assert!(refusal(json.clone()).contains(words), "{}", refusal(json));
    }
}

#[test]
fn unknown_properties_survive_an_export_and_an_import() {
    let mut sent = full_draft();
    sent.property_list.set(Tag::new(700, SetBy::Sender, true), b"\0new");
    let mut stored = sent.clone();
    stored.property_list.set(Tag::new(701, SetBy::Source, false), b"");
    let exported = json!(message(stored));
    let expected = json!([
        { "tag": 700, "set_by": "sender", "essential": true, "value_base64": "AG5ldw==" },
        { "tag": 701, "set_by": "source", "essential": false, "value_base64": "" },
    ]);
    assert_eq!(exported["unknown_properties"], expected);
    assert_eq!(serde_json::from_value::<ImportLine>(exported).unwrap().draft, sent);

    let typed = json!({ "UnknownProperties": [
        { "Tag": "700", "Set By": " SENDER ", "essential": "yes", "ValueBase64": "AG5ldw" },
    ] });
    assert_eq!(serde_json::from_value::<Draft>(typed).unwrap().property_list, sent.property_list);

    let property = |tag: usize| json!({ "tag": tag, "value_base64": "" });
    for (list, words) in [
        (json!([property(7), property(7)]), "property 7 is given twice"),
        ((0..65).map(property).collect(), "65 entries and the limit is 64"),
        (json!([{ "tag": 7 }]), "unknown_properties: give each a tag and value_base64"),
        (json!([{ "tag": 7, "essentail": true }]), "a property has no field \"essentail\""),
        (json!([{ "set_by": "router" }]), "set_by: \"router\" is not sender or source"),
        (json!([7]), "an object with a tag and value_base64"),
    ] {
        let refusal = refusal(json!({ "unknown_properties": list }));
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[cfg(feature = "schema")]
#[test]
fn the_schemas_have_the_fields_that_are_written_and_read() {
    use std::collections::BTreeSet;

    use schemars::generate::SchemaSettings;

    let names = |of: &Value| of.as_object().unwrap().keys().cloned().collect::<BTreeSet<_>>();
    let written = names(&json!(message(full_draft())));
    for settings in [SchemaSettings::default(), SchemaSettings::default().for_serialize()] {
        let schema = json!(settings.into_generator().into_root_schema_for::<Message>());
        let required: BTreeSet<String> =
            serde_json::from_value(schema["required"].clone()).unwrap();
        assert_eq!(required, written);
        let optional = ["deliver_after_seconds", "unknown_properties"];
        assert!(names(&schema["properties"]).difference(&written).eq(optional));
        assert_eq!(schema["properties"]["label"]["maxLength"], 249);
        assert_eq!(schema["description"], "A message as a reader sees it.");
    }

    let draft = json!(schemars::schema_for!(Draft));
    assert_eq!(draft["properties"]["priority"]["type"], json!(["integer", "null"]));
    let ignored = names(&draft["patternProperties"]).pop_first().unwrap();
    for name in written {
        let is_settable = draft["properties"].get(&name).is_some();
        let is_ignored = ignored.split(['(', '|', ')']).any(|ignored| ignored == name);
        assert_ne!(is_settable, is_ignored, "{name}");
        let nonsense = serde_json::from_value::<Draft>(json!({ &name: [[]] }));
        assert_eq!(nonsense.is_err(), is_settable, "{name}");
    }
}
