//! `colour` is declared for these tests alone. All that they find follows from its declaration.

use std::{fmt::Debug, time::Duration};

use bytes::Bytes;
use serde_json::json;

use super::value::PropertyValue;
use crate::{
    Draft, ErrorKind, ImportLine, MessageId, Timestamp,
    json::tests::message,
    limits,
    property_list::{SetBy, Tag},
};

const COLOUR: Tag = Tag::new(9000, SetBy::Sender, true);

fn with(tag: Tag, value: &[u8]) -> Draft {
    let mut draft = Draft::from("body");
    draft.property_list.set(tag, value);
    draft
}

#[test]
fn a_declaration_gives_a_builder_an_accessor_a_size_and_a_limit() {
    let draft = Draft::from("body").colour("red").colour("green");
    assert_eq!(draft, with(COLOUR, b"green"));
    assert_eq!(message(draft.clone()).colour().as_deref(), Some("green"));
    assert_eq!(message(Draft::default()).colour(), None);
    assert_eq!(draft.size(), Draft::from("body").size() + "green".len() + 4);
    assert_eq!(draft.property_list.unknown().count(), 0);

    assert!(draft.clone().colour("lavender").check().is_ok());
    let error = draft.colour("turquoise").check().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LimitExceeded);
    assert_eq!(error.message(), "colour_name has 9 bytes and the limit is 8; shorten it");
}

#[test]
fn a_declaration_gives_a_field_in_json() {
    let exported = json!(message(Draft::from("body").colour("green")));
    assert_eq!(exported["colour_name"], "green");
    assert_eq!(exported.get("unknown_properties"), None);
    let imported: ImportLine = serde_json::from_value(exported).unwrap();
    assert_eq!(imported.draft.property_list.colour().as_deref(), Some("green"));
    assert_eq!(message(imported.draft).listed_json()["colour_name"], "green");

    let read = serde_json::from_value::<Draft>;
    assert_eq!(read(json!({ "text": "body", "ColourName": "red" })).unwrap(), with(COLOUR, b"red"));
    let error = read(json!({ "colour_name": true })).unwrap_err();
    assert_eq!(error.to_string(), "colour_name: true is not text; put it in quotes");

    // As a version without the declaration exports it.
    let unknown = json!([{ "tag": 9000, "essential": true, "value_base64": "cmVk" }]);
    let older = read(json!({ "text": "body", "unknown_properties": unknown })).unwrap();
    assert_eq!(older, Draft::from("body").colour("red"));
}

#[cfg(feature = "schema")]
#[test]
fn a_declaration_gives_a_schema() {
    let expected = json!({
        "description": "An example, for the tests of this module.",
        "type": ["string", "null"],
    });
    for schema in [schemars::schema_for!(crate::Message), schemars::schema_for!(Draft)] {
        assert_eq!(schema.as_value()["properties"]["colour_name"], expected);
    }
}

#[test]
fn a_value_that_cannot_be_read_is_unknown_and_cannot_be_sent() {
    for value in [&b"\xFF"[..], b"turquoise"] {
        let draft = with(COLOUR, value);
        assert_eq!(draft.property_list.colour(), None);
        assert!(draft.property_list.unknown().eq([(COLOUR, Bytes::from(value))]));
        assert!(draft.check().unwrap_err().message().contains("colour_name"));
    }
}

#[test]
fn a_sender_cannot_pose_as_the_source_by_using_its_number() {
    let draft = with(Tag::new(1, SetBy::Sender, false), &[0; 20]);
    assert_eq!(draft.property_list.first_id(), None);
}

#[test]
fn a_sender_lists_a_limited_number_of_properties() {
    let mut draft = Draft::default().first_sent_at(Timestamp::default());
    for number in 0..limits::LISTED_PROPERTIES as u32 {
        draft.property_list.set(Tag::new(100 + number, SetBy::Sender, false), b"");
    }
    assert!(draft.check().is_ok());
    assert!(draft.colour("red").check().unwrap_err().message().contains("more than 64"));
}

#[test]
fn requeuing_does_not_change_the_size() {
    let requeued = Draft::default().first_id(MessageId::from_bytes([1; 20]));
    assert_eq!(requeued.first_sent_at(Timestamp::NEVER).size(), Draft::default().size());
}

#[test]
fn every_type_keeps_its_bytes() {
    fn check<T: PropertyValue + Clone + Debug + PartialEq>(value: T, bytes: &'static [u8]) {
        assert_eq!(value.clone().encode(), bytes);
        assert_eq!(T::decode(bytes.into()).as_ref(), Some(&value));
    }
    check("é".to_owned(), b"\xC3\xA9");
    check(Bytes::from("\0a"), b"\0a");
    check(MessageId::from_bytes([7; 20]), &[7; 20]);
    check(Timestamp::from_micros(0x0102), b"\x02\x01\0\0\0\0\0\0");
    check(Duration::new(1, 2), b"\x01\0\0\0\0\0\0\0\x02\0\0\0");
    assert_eq!(Duration::decode(Bytes::from(vec![0xFF; 12])), None);
    assert_eq!(Timestamp::decode(Bytes::from(vec![0; 9])), None);
}
