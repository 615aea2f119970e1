//! Each form of format 1 becomes what it should.

use std::time::{Duration, SystemTime};

use postroad_core::{
    clock::{Clock, Reading},
    records::KeyRecord,
};
use postroad_model::{
    Acks, Class, CorrelationId, Draft, Journal, Timestamp, TraceContext, TransactionPart,
    internal::Envelope,
};
use postroad_protocol::envelope::signed_bytes;
use serde_json::json;

use super::old::{Files, golden, message};
use crate::{
    Store,
    format::{decode_content, decode_entry},
    migration::{Plan, migrated},
    options::Family,
    tests::samples::{ID, entries, key, plain, trips, unhex},
};

fn new_value(family: Family, key: &str, value: &[u8]) -> Vec<u8> {
    let plan = Plan::default();
    let (key, value) = migrated(&plan, family, key.as_bytes(), value).unwrap();
    assert_eq!(migrated(&plan, family, &key, &value).unwrap(), (key.clone(), value.clone()));
    value.into()
}

#[test]
fn every_field_of_an_entry_and_a_trip_is_kept() {
    let [old_entries, old_contents] = golden();
    let entry = |old: &Vec<u8>| decode_entry(&new_value(Family::Entries, "", old)).unwrap();
    assert_eq!(Vec::from_iter(old_entries.iter().map(entry)), entries());
    for (old, trip) in old_contents.iter().zip(trips()) {
        let content = decode_content(new_value(Family::Contents, "", old).into()).unwrap();
        assert_eq!(
            (content.trip, content.envelope),
            (trip, (*plain(Draft::new("body")).envelope).clone())
        );
    }
}

#[test]
fn every_property_of_an_envelope_is_kept_and_its_signature_still_fits() {
    let draft = Draft::new("body")
        .body_type(8)
        .label("étiquette")
        .priority(5)
        .express(true)
        .journal(Journal::Both)
        .time_to_reach_queue(Duration::new(1, 2))
        .time_to_be_received(Duration::MAX)
        .correlation_id(CorrelationId([7; 20]))
        .app_specific(9)
        .extension("extension")
        .response_queue("a@hq,b@hq".parse().unwrap())
        .admin_queue("Label:with, comma".parse().unwrap())
        .acks(Acks::ARRIVAL | Acks::NO_RECEIPT)
        .dead_letter_queue("dead".parse().unwrap())
        .encrypt(true)
        .traceparent(TraceContext { trace_id: 0xA1, span_id: 0xB2, sampled: true })
        .tracestate("k=v");
    let expected = Envelope {
        class: Class::ACK_RECEIVE,
        destination: "Orders@hq".parse().unwrap(),
        destination_list: Some("Orders@hq,audit@hq".parse().unwrap()),
        on_behalf_of: Some("app@hq".parse().unwrap()),
        reason: Some("why".into()),
        sent_at: Timestamp::from_micros(1_000),
        transaction: Some(TransactionPart { id: ID, first: true, last: false }),
        report_queue: Some("reports@shop".parse().unwrap()),
        sealed: true,
        signature: Some("signature".into()),
        ..(*plain(draft).envelope).clone()
    };
    let [stored, signed] = unhex(include_str!("../format_1_envelope.hex")).try_into().unwrap();
    // The layout's number, and an empty trip behind its length.
    let old = [&golden()[1][0][..35], &stored].concat();
    let envelope = decode_content(new_value(Family::Contents, "", &old).into()).unwrap().envelope;
    assert_eq!((signed_bytes(&envelope), envelope), (signed, expected));
}

#[test]
fn records_become_those_that_format_2_pins() {
    let (old, new) = (include_str!("../format_1.jsonl"), include_str!("../format_2.jsonl"));
    let keys = [
        (Family::State, "counters"),
        (Family::State, "computer"),
        (Family::State, "queue/1"),
        (Family::State, "outgoing/1"),
        (Family::State, "outgoing/2"),
        (Family::State, "user/till"),
        (Family::State, "directory/HQ"),
        (Family::State, "taken/HQ"),
        (Family::History, "lane/HQ"),
        (Family::History, "key/00000003/till@hq/k"),
        (Family::History, "srmp/lane/l"),
        (Family::History, "srmp/owed/0000000000000004"),
        (Family::History, "returned/HQ"),
    ];
    assert_eq!(old.lines().count(), keys.len());
    for (((family, key), old), new) in keys.into_iter().zip(old.lines()).zip(new.lines()) {
        assert_eq!(String::from_utf8(new_value(family, key, old.as_bytes())).unwrap(), new);
    }
}

#[test]
fn a_stream_keeps_the_positions_that_it_has_skipped() {
    let skipped = r#""skipped":[{"stream":1,"first":2,"last":4}]}"#;
    let old = r#"{"stream":1,"stream_id":"s","position":5,"receipts_to":null,"transaction":null,"#;
    let new = new_value(Family::History, "srmp/lane/l", [old, skipped].concat().as_bytes());
    assert!(new.ends_with(skipped.as_bytes()), "{}", String::from_utf8_lossy(&new));
}

#[test]
fn the_clock_goes_on_from_the_last_arrival_or_key() {
    let week = |number: u64| KeyRecord::week_start(&KeyRecord::week_prefix(number)).unwrap();
    let later = week(100) + Duration::from_secs(5);
    for (key_week, expected) in [(99, later), (101, week(101))] {
        let mut records = message(key(1), later.as_micros(), b"x").to_vec();
        records.push((
            Family::History,
            (KeyRecord::week_prefix(key_week) + "a@b/k").into(),
            vec![],
        ));
        let files = Files::holding([records]);
        let store = Store::open(&files.path).unwrap();
        let reading = Reading { uptime: Duration::ZERO, wall: week(900) };
        let clock = Clock::recover(|key| store.history(key), None, reading, None).unwrap();
        let now = clock.steady_at(reading.uptime);
        assert!((expected..expected + Duration::from_secs(1)).contains(&now), "{now}");
        assert_eq!((clock.wall_at(later), clock.wall_at(now)), (later, reading.wall));
    }
}

#[test]
fn a_key_that_was_filed_before_the_wall_clock_was_set_back_is_found() {
    let (now, user) = (Timestamp::from(SystemTime::now()), "till@hq".parse().unwrap());
    // The last start lies between the files' times, so those set the clock.
    let started_at = Timestamp::from(SystemTime::now() - Duration::from_secs(1));
    let document = json!({ "member": { "started_at": started_at } }).to_string();
    let own = json!({ "directory": { "signed": { "document": document } } });
    let key = |week| KeyRecord::key(week, &user, "a/b");
    let (past, future) = (KeyRecord::week(now) - 1, KeyRecord::week(now) + 50);
    let files = Files::holding([vec![
        (Family::State, "attachment/owner".into(), r#"{"id":"HQ"}"#.into()),
        (Family::State, "directory/HQ".into(), own.to_string().into()),
        (Family::History, key(past).into(), "past".into()),
        (Family::History, key(future).into(), "future".into()),
    ]]);
    let store = Store::open(&files.path).unwrap();
    let found = |week| store.history(&key(week)).unwrap();
    assert_eq!((found(past), found(future)), (Some("past".into()), None));
    let mut weeks = KeyRecord::week(now)..=KeyRecord::week(SystemTime::now().into());
    assert_eq!(weeks.find_map(found), Some("future".into()));
}
