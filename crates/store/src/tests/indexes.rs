//! The summaries and the scans, against a plain map of all entries.

use std::{collections::BTreeMap, ops::ControlFlow, sync::Arc};

use fastrand::Rng;
use postroad_core::{
    Change, Due, Entry, Group, GroupHash, Key, QueueId, Scale, Section, Stage, Stored, Summary,
    Table,
    index::{Filter, Scan},
    replicas::net_effect,
};
use postroad_model::{CorrelationId, Draft, LookupId, MessageId, Timestamp, internal::SCHEDULED};

use super::samples::{HQ, audit, delete, plain, put};
use crate::{Store, options::Family};

type Model = BTreeMap<Key, Entry>;

const QUEUES: [QueueId; 2] = [QueueId::Application(1), QueueId::Outgoing(1)];

fn deadline(random: &mut Rng) -> Timestamp {
    if random.bool() { Timestamp::NEVER } else { Timestamp::from_micros(random.u64(..50)) }
}

fn due(random: &mut Rng) -> Due {
    let scale = if random.bool() { Scale::Wall } else { Scale::Steady };
    Due { scale, at: Timestamp::from_micros(random.u64(..8)) }
}

fn group(random: &mut Rng) -> GroupHash {
    GroupHash(random.u64(1..4).try_into().unwrap())
}

fn random_change(random: &mut Rng, model: &mut Model, counter: u64) -> Change {
    let held = random.choice(&*model).map(|(key, entry)| (*key, entry.clone()));
    match (random.u8(..6), held) {
        (0 | 1, Some((key, _))) => Change::Delete(key, model.remove(&key).unwrap()),
        (2, Some((key, before))) => {
            let mut after = Entry { expires_at: deadline(random), ..before.clone() };
            match key.queue {
                QueueId::Outgoing(_) => after.stage = Stage::AwaitingReceipt,
                _ => {
                    after.subqueue = random
                        .choice([None, Some("a"), Some("ab"), Some(SCHEDULED)])
                        .unwrap()
                        .map(Into::into)
                }
            }
            after.unlisted &= Section::of(&after) == Section::Main;
            model.insert(key, after.clone());
            Change::Update(key, Box::new([before, after]))
        }
        _ => {
            let lookup = LookupId(random.u64(3..5) << 56 | counter);
            let (key, stored) =
                (Key { queue: QUEUES[random.usize(..2)], lookup }, plain(Draft::default()));
            let entry = Entry {
                id: MessageId { computer: HQ, counter: random.u32(..20) },
                correlation_id: random.bool().then(|| CorrelationId([random.u8(..4); 20])),
                expires_at: deadline(random),
                unlisted: random.u8(..10) == 0,
                epoch: counter / 300,
                due: random.bool().then(|| due(random)),
                group: random.bool().then(|| group(random)),
                listed_by_source: random.bool(),
                ..stored.entry
            };
            model.insert(key, entry.clone());
            Change::Put(key, Arc::new(Stored { entry, ..stored }))
        }
    }
}

fn random_scan(random: &mut Rng, counter: u64) -> Scan {
    let (band, first) = (random.u64(3..5) << 56, random.u64(..=counter));
    let range = band | first..=band | random.u64(first..=counter);
    let sections = [Section::Main, Section::Hidden, Section::Subqueue("a".into())];
    let whole =
        random.choice(sections).filter(|_| random.u8(..4) > 0).map_or(Filter::All, Filter::Section);
    match random.u8(..8) {
        0 => Scan::Forward(whole, range),
        1 => Scan::Backward(whole, range),
        2 => {
            Scan::Forward(Filter::Id(MessageId { computer: HQ, counter: random.u32(..20) }), range)
        }
        3 => Scan::Forward(Filter::Correlation(CorrelationId([random.u8(..4); 20])), range),
        4 => Scan::Forward(Filter::Group(group(random)), range),
        5 => Scan::Forward(Filter::Source(HQ), range),
        6 => Scan::Due(due(random), *range.start()),
        _ => Scan::Expiring(Timestamp::from_micros(random.u64(..50))),
    }
}

fn scanned(store: &Store, queue: QueueId, scan: &Scan, most: usize) -> Vec<(u64, Entry)> {
    let mut found = Vec::new();
    let mut visit = |lookup, entry: &Entry| {
        found.push((lookup, entry.clone()));
        if found.len() < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    store.scan(queue, scan, &mut visit).unwrap();
    found
}

fn check_scan(store: &Store, model: &Model, queue: QueueId, scan: &Scan) -> usize {
    let all = model.iter().filter(|(key, _)| key.queue == queue);
    let mut expected = Vec::from_iter(all.map(|(key, entry)| (key.lookup.0, entry.clone())));
    let mut found = scanned(store, queue, scan, usize::MAX);
    assert_eq!(scanned(store, queue, scan, 2), found[..found.len().min(2)], "{scan:?}");
    match scan {
        Scan::Forward(filter, range) | Scan::Backward(filter, range) => {
            expected.retain(|(lookup, entry)| range.contains(lookup) && filter.matches(entry));
            if let Scan::Backward(..) = scan {
                expected.reverse();
            }
        }
        Scan::Expiring(from) => {
            expected.retain(|(_, entry)| (*from..Timestamp::NEVER).contains(&entry.expires_at));
            assert!(found.is_sorted_by_key(|(_, entry)| entry.expires_at));
            found.sort_by_key(|(lookup, _)| *lookup);
        }
        &Scan::Due(from, first) => {
            expected.retain(|(lookup, entry)| {
                let is_later =
                    |due: Due| due.scale == from.scale && (due, *lookup) >= (from, first);
                queue == QUEUES[0] && entry.is_scheduled() && entry.due.is_some_and(is_later)
            });
            expected.sort_by_key(|(lookup, entry)| (entry.due, *lookup));
        }
    }
    assert_eq!(found, expected, "{scan:?}");
    found.len()
}

fn summaries(store: &Store) -> BTreeMap<Group, Summary> {
    let mut all = BTreeMap::new();
    let visit = |group, summary| {
        all.insert(group, summary);
        Ok(())
    };
    store.summaries(visit).unwrap();
    all
}

#[test]
fn every_scan_and_summary_matches_the_entries() {
    let (directory, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(1));
    let (store, mut model) = (Store::open(directory.path()).unwrap(), Model::new());
    let mut found = 0;
    for commit in 0..400 {
        let counters = commit * 4 + 1..commit * 4 + 5;
        let changes = Vec::from_iter(counters.map(|it| random_change(&mut random, &mut model, it)));
        store.write(&changes, false).unwrap();
        for queue in QUEUES {
            found += check_scan(&store, &model, queue, &random_scan(&mut random, commit * 4 + 5));
        }
        let mut exact = BTreeMap::<Group, Summary>::new();
        for (key, entry) in &model {
            exact.entry(Group::of(*key, entry)).or_default().add(*key, entry);
        }
        let stored = summaries(&store);
        assert!(stored.keys().eq(exact.keys()));
        assert!(stored.values().zip(exact.values()).all(|(stored, exact)| stored.covers(exact)));
    }
    assert!(found > 2000, "{found}");
    drop(store);
    assert_eq!(audit(directory.path()), None);
}

#[test]
fn the_net_effect_of_changes_leaves_the_same_store() {
    let (directories, mut random) =
        ([(); 2].map(|()| tempfile::tempdir().unwrap()), Rng::with_seed(2));
    let [each, net] = directories.each_ref().map(|it| Store::open(it.path()).unwrap());
    let (mut model, mut spared) = (Model::new(), 0);
    for round in 0..20 {
        let mut changes = Vec::new();
        for counter in round * 50 + 1..=round * 50 + 50 {
            let key = random.u8(..4).to_string();
            changes.push(random_change(&mut random, &mut model, counter));
            changes.push(match random.u8(..5) {
                0 => Change::DeleteRecord(Table::History, key),
                1 => Change::DeleteRecords(Table::History, key.."3".into()),
                _ => Change::PutRecord(Table::History, key, counter.to_string().into()),
            });
        }
        each.write(&changes, false).unwrap();
        let puts = |all: &[Change]| all.iter().filter(|it| matches!(it, Change::Put(..))).count();
        spared += puts(&changes);
        let changes = net_effect(changes);
        spared -= puts(&changes);
        net.write_unread(&changes).unwrap();
        // The bounds in summaries may differ.
        let [each, net] = [&each, &net].map(|store| {
            Vec::from_iter(super::samples::dump(store).into_iter().filter(|it| it.0.0 != "indexes"))
        });
        assert_eq!(each, net);
    }
    assert!(spared > 20, "{spared}");
    drop(net);
    assert_eq!(audit(directories[1].path()), None);
}

#[test]
fn a_summary_moves_its_first_past_what_has_left() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path()).unwrap();
    store.write(&Vec::from_iter((1..=5000).map(|lookup| put(lookup, 1))), false).unwrap();
    store.write(&Vec::from_iter((1..=4500).map(|lookup| delete(lookup, 1))), false).unwrap();
    store.write(&[put(5001, 1)], false).unwrap();
    let summary = summaries(&store).into_values().next().unwrap();
    assert_eq!((summary.messages, summary.first, summary.last), (501, 4501, 5001));
}

#[test]
fn a_check_finds_any_missing_record_and_a_start_builds_a_missing_family() {
    let directory = tempfile::tempdir().unwrap();
    let open = || Store::open(directory.path()).unwrap();
    open().write(&[put(1, 10), put(2, 20_000)], true).unwrap();
    let whole = super::samples::dump(&open());
    let derived = whole.iter().filter(|((family, key), _)| *family == "indexes" && key != b"y");
    assert_eq!(derived.clone().count(), 6, "a count, two deadlines, two ids and a summary");
    for ((_, key), value) in derived {
        let store = open();
        store.database.delete_cf(store.family(Family::Indexes), key).unwrap();
        drop(store);
        assert_eq!(audit(directory.path()).unwrap(), "the indexes do not match the messages");
        let store = open();
        store.database.put_cf(store.family(Family::Indexes), key, value).unwrap();
    }

    let store = open();
    store.write(&[delete(2, 20_000)], true).unwrap();
    let whole = super::samples::dump(&store);
    store.database.delete_range_cf(store.family(Family::Indexes), "a", "~").unwrap();
    drop(store);
    assert_eq!(summaries(&open()).into_values().map(|it| it.messages).sum::<u64>(), 1);
    assert!(super::samples::dump(&open()).keys().eq(whole.keys()));
}
