//! A commit's bytes carry all of it, so another store can follow by them alone.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use fastrand::Rng;
use postroad_core::{Change, Commit, Entry, Key, QueueId, Stored, Table};
use postroad_model::{Draft, ErrorKind, LookupId};

use super::samples::{delete, dump, entries, hex, key, plain, put, trips};
use crate::{Store, decode_commit, encode_commit};

fn encoded(commit: &Commit) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_commit(commit, &mut bytes);
    bytes
}

fn with_every_change() -> Commit {
    let changes = vec![
        put(1, 3),
        Change::Update(key(2), Box::new([entries().remove(0), entries().pop().unwrap()])),
        delete(3, 3),
        Change::PutRecord(Table::State, "key".into(), "value".into()),
        Change::DeleteRecord(Table::History, "key".into()),
        Change::DeleteRecords(Table::History, "a".into().."c".into()),
    ];
    Commit { epoch: 0x0102, number: 0x0304, changes, sync: true }
}

/// Its keys are few, so that changes meet each other. `held` has the entries stored so far.
fn random_commit(random: &mut Rng, number: u64, held: &mut BTreeMap<Key, Entry>) -> Commit {
    let changes = (0..random.usize(..8)).map(|_| {
        let queues = [QueueId::Application(1), QueueId::Outgoing(2), QueueId::DeadXact];
        let key = Key { queue: random.choice(queues).unwrap(), lookup: LookupId(random.u64(..20)) };
        let table = random.choice([Table::State, Table::History]).unwrap();
        let [name, other] = [(); 2].map(|()| "é".repeat(random.usize(..6) * 50));
        let entry = random.choice(entries()).unwrap();
        let mut bytes = vec![0; random.choice([0, 1, 300, 5000, 20_000]).unwrap()];
        random.fill(&mut bytes);
        let size = held.get(&key).map_or(bytes.len() as u32, |before| before.size);
        let entry = Entry { size, ..entry };
        match (random.u8(..9), held.get(&key).cloned()) {
            (0..5, None) => {
                let trip = random.choice(trips()).unwrap();
                held.insert(key, entry.clone());
                Change::Put(key, Arc::new(Stored { entry, trip, ..plain(Draft::new(bytes)) }))
            }
            (0..3, Some(before)) => {
                held.insert(key, entry.clone());
                Change::Update(key, Box::new([before, entry]))
            }
            (3 | 4, Some(_)) => Change::Delete(key, held.remove(&key).unwrap()),
            (5 | 6, _) => Change::PutRecord(table, name, bytes.into()),
            (7, _) => Change::DeleteRecord(table, name),
            _ => Change::DeleteRecords(table, name..other),
        }
    });
    Commit { changes: changes.collect(), epoch: random.u64(..), number, sync: random.u8(..20) == 0 }
}

#[test]
fn a_commit_keeps_its_bytes() {
    let commits = [Commit::default(), with_every_change()];
    let written = hex(&commits.each_ref().map(encoded));
    assert!(written == include_str!("commit_1.hex"), "they are:\n{written}");
}

#[test]
fn the_copies_of_a_body_have_it_once_in_a_commit() {
    let [prices, other] = [b'p', b'o'].map(|byte| Bytes::from(vec![byte; 100_000]));
    let bodies = [&prices, &prices, &Bytes::from("short"), &prices, &other, &other];
    let copy = |(body, number): (&Bytes, u64)| {
        Change::Put(key(number), Arc::new(plain(Draft::new(body.clone()))))
    };
    let commit =
        Commit { changes: bodies.into_iter().zip(1..).map(copy).collect(), ..Commit::default() };
    let bytes = encoded(&commit);
    assert!(bytes.len() < 205_000, "{}", bytes.len());
    assert!(decode_commit(bytes.into()).unwrap() == commit);
}

#[test]
fn any_commit_reads_back_as_it_was() {
    let (mut random, mut held) = (Rng::with_seed(1), BTreeMap::new());
    for number in 0..2000 {
        let (commit, mut log) = (random_commit(&mut random, number, &mut held), b"before".to_vec());
        encode_commit(&commit, &mut log);
        assert_eq!(decode_commit(Bytes::from(log).slice("before".len()..)), Ok(commit));
    }
}

#[test]
fn every_changed_bit_and_every_wrong_length_is_an_error() {
    let whole = encoded(&with_every_change());
    let flipped = (0..8 * whole.len()).map(|bit| {
        let mut bytes = whole.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        bytes
    });
    let cut = (0..whole.len()).map(|length| whole[..length].to_vec());
    for bytes in flipped.chain(cut).chain([[&whole[..], &[0, 0]].concat()]) {
        assert_eq!(decode_commit(bytes.into()).unwrap_err().kind(), ErrorKind::Storage);
    }
}

/// Gives altered bytes the right checksums.
fn with_checksums(mut bytes: Vec<u8>) -> Bytes {
    let changes = crc32c::crc32c(&bytes[34..]);
    bytes[26..30].copy_from_slice(&changes.to_le_bytes());
    let header = crc32c::crc32c(&bytes[..30]);
    bytes[30..34].copy_from_slice(&header.to_le_bytes());
    bytes.into()
}

#[test]
fn a_later_layout_or_change_is_told_from_damage_and_no_bytes_panic() {
    let whole = encoded(&with_every_change());
    let read_with = |place: usize, byte: u8| {
        let mut bytes = whole.clone();
        bytes[place] = byte;
        decode_commit(with_checksums(bytes)).map_err(|error| error.kind())
    };
    assert_eq!(read_with(0, 1), Ok(with_every_change()));
    assert_eq!(read_with(0, 2), Err(ErrorKind::UnsupportedVersion));
    assert_eq!(read_with(34, 0xFE), Err(ErrorKind::UnsupportedVersion));
    let altered = (34..whole.len()).flat_map(|place| [0, 0x81, 0xFF].map(|b| read_with(place, b)));
    assert!(altered.filter(Result::is_err).count() > 100);
}

#[test]
fn a_store_that_is_fed_only_decoded_commits_ends_up_equal() {
    let directories = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [first, second] = directories.each_ref().map(|it| Store::open(it.path()).unwrap());
    let (mut random, mut held) = (Rng::with_seed(2), BTreeMap::new());
    for number in 1..=500 {
        let commit = random_commit(&mut random, number, &mut held);
        first.write(&commit.changes, commit.sync).unwrap();
        let decoded = decode_commit(encoded(&commit).into()).unwrap();
        second.write(&decoded.changes, decoded.sync).unwrap();
        assert!(number % 10 != 0 || dump(&first) == dump(&second), "after commit {number}");
    }
    drop(second);
    let held = dump(&first);
    assert!(held.len() > 50 && held == dump(&Store::open(directories[1].path()).unwrap()));
}
