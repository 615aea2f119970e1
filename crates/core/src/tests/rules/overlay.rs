//! The overlay, against a store that is never behind.

use std::{collections::VecDeque, sync::Arc};

use postroad_model::LookupId;

use super::{HQ, alone};
use crate::{
    Change, Commit, Disk, Entry, Key, Overlay, QueueId, Stored, Table, tests::rig::FakeDisk,
};

fn key(number: u64) -> Key {
    Key { queue: QueueId::DeadLetter, lookup: LookupId(number) }
}

fn apply(disk: &mut FakeDisk, commit: Commit) {
    disk.write(commit);
    disk.apply();
}

fn any_change(random: &mut fastrand::Rng, step: u64, now: &FakeDisk, model: &Stored) -> Change {
    let held = random.choice(&now.written.messages).map(|(key, it)| (*key, it.entry.clone()));
    let name = random.u8(..10).to_string();
    match (random.u8(..8), held) {
        (0 | 1, Some((key, entry))) => {
            let after = Entry { move_count: step as u32, ..entry.clone() };
            Change::Update(key, Box::new([entry, after]))
        }
        (2 | 3, Some((key, entry))) => Change::Delete(key, entry),
        (4, _) => Change::PutRecord(Table::History, name, step.to_string().into()),
        (5, _) => Change::DeleteRecord(Table::History, name),
        (6, _) => Change::DeleteRecords(Table::History, "3".into()..name),
        _ => Change::Put(key(step), Arc::new(model.clone())),
    }
}

#[test]
fn reads_see_every_change_however_far_behind_the_store_is() {
    let mut world = alone();
    world.send(HQ, "plain", "a model");
    let model = world.hosts[HQ].disk.written.messages.values().next().unwrap().clone();
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut current, mut behind) = (FakeDisk::default(), FakeDisk::default());
        let (mut overlay, mut unapplied, mut applied) = (Overlay::new(1), VecDeque::new(), 0);
        for step in 0..100 {
            let change = any_change(&mut random, step, &current, &model);
            apply(&mut current, Commit { changes: vec![change.clone()], ..Commit::default() });
            overlay.push(change);
            match random.u8(..8) {
                0..3 => unapplied.extend(overlay.seal()),
                3 | 4 if let Some(commit) = unapplied.pop_front() => {
                    applied = commit.number;
                    apply(&mut behind, commit);
                }
                5 => overlay.forget_through(applied),
                _ => {}
            }
            for key in (0..=step).map(key) {
                assert_eq!(overlay.entry(key, &behind), current.entry(key), "seed {seed}");
                assert_eq!(overlay.message(key, &behind), current.message(key), "seed {seed}");
            }
            for name in (0..10).map(|number| number.to_string()) {
                assert_eq!(overlay.history(&name, &behind), current.history(&name), "seed {seed}");
            }
        }
    }
}
