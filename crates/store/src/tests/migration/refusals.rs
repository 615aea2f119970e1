//! What cannot be migrated is refused with a way out, and left as it is.

use std::fs;

use postroad_core::{Change, clock::Clock};
use postroad_model::{ErrorKind, Timestamp};

use super::old::{Files, Raw, golden, message, read_all};
use crate::{
    Inspection, Store, database,
    format::{decode_content, decode_entry, encode_entry},
    migration::{Plan, migrated},
    options::Family,
    tests::samples::{entries, key, unhex},
};

fn three_messages() -> Vec<Raw> {
    (1..=3).flat_map(|lookup| message(key(lookup), 1, b"x")).collect()
}

#[test]
fn one_malformed_record_stops_it_before_it_begins_and_hides_no_other() {
    let sound = Files::holding([three_messages()]).findings();
    let [(_, key, entry), (_, _, content)] = message(key(4), 1, b"x");
    for (records, words) in [
        (vec![(Family::Entries, key.clone(), entry[..20].to_vec())], "with lookup id"),
        (vec![(Family::Contents, key, content[..60].to_vec())], "with lookup id"),
        (vec![(Family::State, "taken/x".into(), "{".into())], "\"taken/x\""),
    ] {
        let files = Files::holding([three_messages(), records]);
        let before = read_all(&files.path);
        let refusal = Store::open(&files.path).err().unwrap();
        assert_eq!(refusal.kind(), ErrorKind::Storage);
        for words in [words, "nothing was changed", "check --salvage"] {
            assert!(refusal.message().contains(words), "{refusal}");
        }
        assert!(read_all(&files.path) == before);
        let found = files.findings();
        assert!(found.len() == sound.len() + 1 && sound.iter().all(|it| found.contains(it)));
    }
}

#[test]
fn old_records_in_a_store_that_claims_format_2_are_refused_until_it_is_marked_as_old() {
    let record = (Family::State, "taken/x".into(), r#"{"taken":{}}"#.into());
    for (records, format) in [(three_messages(), Some("2\n")), (vec![record], None)] {
        let files = Files::holding([records]);
        let findings = files.findings();
        match format {
            Some(format) => files.write("FORMAT", format),
            None => fs::remove_file(files.path.join("FORMAT")).unwrap(),
        }
        for refusal in [Inspection::open(&files.path).err(), Store::open(&files.path).err()] {
            let refusal = refusal.unwrap();
            assert_eq!(refusal.kind(), ErrorKind::UnsupportedVersion);
            assert!(refusal.message().contains("write 1 into the file store/FORMAT"), "{refusal}");
        }
        files.write("FORMAT", "1\n");
        drop(Store::open(&files.path).unwrap());
        assert_eq!(files.findings(), findings);
    }
}

#[test]
fn a_plan_counts_only_once_the_format_is_raised() {
    let files = Files::holding([three_messages()]);
    let findings = files.findings();
    files.write("MIGRATION", "{");
    files.write("FORMAT", "2\n");
    let refusal = Store::open(&files.path).err().unwrap();
    assert!(refusal.message().contains("MIGRATION is damaged; write 1 into"), "{refusal}");

    files.write("MIGRATION", r#"{"messages":0,"step":99,"records_read":0}"#);
    files.write("FORMAT", "1\n");
    drop(Store::open(&files.path).unwrap());
    assert_eq!(files.findings(), findings);
}

#[test]
fn an_old_message_behind_a_new_one_is_not_taken_for_damage() {
    let mut records = three_messages();
    records[0].2.clear();
    encode_entry(&entries()[0], &mut records[0].2);
    let files = Files::holding([records]);
    files.write("FORMAT", "2\n");
    let survey = Inspection::open(&files.path).unwrap().survey(|_| Ok(()));
    let opened = Store::open(&files.path).map(drop);
    let store = Store::new(database::open(&files.path, false).unwrap(), &files.path).unwrap();
    let reads = [store.entries(|_, _| Ok(())), store.walk().message(key(1)).map(drop)];
    for outcome in [survey, opened].into_iter().chain(reads) {
        let refusal = outcome.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::UnsupportedVersion);
        assert!(refusal.message().contains("write 1 into"), "{refusal}");
    }
}

#[test]
fn an_envelope_that_no_release_wrote_is_not_taken_for_damage() {
    let mut records = three_messages();
    // The envelope's first byte, after the layout and an empty trip.
    records[1].2[35] = 2;
    let files = Files::holding([records]);
    let survey = Inspection::open(&files.path).unwrap().survey(|_| Ok(()));
    for refusal in [survey.unwrap_err(), Store::open(&files.path).err().unwrap()] {
        assert_eq!(refusal.kind(), ErrorKind::UnsupportedVersion);
        assert!(refusal.message().contains("an unreleased build"), "{refusal}");
    }
}

#[test]
fn a_store_that_has_a_clock_keeps_it() {
    let Change::PutRecord(_, name, clock) = Clock::stopped_at(Timestamp::from_micros(77)) else {
        panic!("the clock is a record")
    };
    let record = (Family::History, name.clone().into(), clock.to_vec());
    let files = Files::holding([three_messages(), vec![record]]);
    assert_eq!(Store::open(&files.path).unwrap().history(&name).unwrap(), Some(clock));
}

#[test]
fn no_old_bytes_panic_the_migration() {
    let [old_entries, mut old_contents] = golden();
    let envelope = unhex(include_str!("../format_1_envelope.hex")).swap_remove(0);
    old_contents.push([&old_contents[0][..35], &envelope].concat());
    let (mut random, mut readable) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        let sources = [(Family::Entries, &old_entries), (Family::Contents, &old_contents)];
        let (family, originals) = random.choice(sources).unwrap();
        let mut bytes = random.choice(originals).unwrap().clone();
        let place = random.usize(..bytes.len());
        match random.u8(..4) {
            0 => bytes.truncate(place),
            1 => bytes[place] = 0xFF,
            _ => bytes[place] ^= 1 << random.u8(..8),
        }
        let Ok((_, new)) = migrated(&Plan::default(), family, b"", &bytes) else { continue };
        readable +=
            usize::from(decode_entry(&new).is_ok() || decode_content(new.to_vec().into()).is_ok());
    }
    assert!((1000..19_000).contains(&readable), "{readable}");
}
