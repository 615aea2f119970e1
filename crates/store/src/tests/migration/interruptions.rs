//! Wherever a migration stops, it has used little disk and the next one ends as it would have.

use std::{fs, path::Path};

use postroad_core::{Key, QueueId};
use postroad_model::LookupId;

use super::old::{Files, message, read_all};
use crate::{
    Store, database, log, mark,
    migration::{self, Migration, Sizes},
    tests::samples::dump,
};

/// Migrates a store, and calls `look` before the first write and after each.
fn migrate(path: &Path, sizes: Sizes, mut look: impl FnMut()) -> Store {
    let plan = migration::begin(path, Some(1)).unwrap().unwrap();
    look();
    let store = Store::new(database::open(path, false).unwrap(), path).unwrap();
    let mut migration = Migration::new(&store, plan, sizes);
    loop {
        store.database.wait_for_compact(&Default::default()).unwrap();
        look();
        if !migration.advance().unwrap() {
            look();
            store.build_indexes().unwrap();
            return store;
        }
    }
}

/// What a power cut leaves in the middle of the write that led from one state to the other.
fn torn_between(before: &Files, after: &Files) -> Option<Files> {
    let log = log::list(&after.path, 0).unwrap().pop()?;
    let name = log.file_name()?.to_str()?;
    let (whole, synced) = (fs::read(&log).unwrap(), fs::read(before.path.join(name)).ok()?.len());
    let marks = fs::read(before.path.join(mark::FILE)).ok().filter(|_| whole.len() > synced)?;
    let (torn, half) = (Files::copy_of(&after.path), synced.midpoint(whole.len()));
    torn.write(name, [&whole[..half], &vec![0; whole.len() - half]].concat());
    torn.write(mark::FILE, marks);
    Some(torn)
}

fn assert_survives_every_write(fixture: &str) {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/format");
    let [whole, stopped] = [(); 2].map(|()| Files::copy_of(&fixtures.join(fixture)));
    let findings = whole.findings();
    let expected = dump(&Store::open(&whole.path).unwrap());
    assert_eq!(whole.findings(), findings, "an inspection shows what the migration makes");

    let mut killed = Vec::new();
    let sizes = Sizes { batch: 400, piece: 1500 };
    let store = migrate(&stopped.path, sizes, || killed.push(Files::copy_of(&stopped.path)));
    assert!(dump(&store) == expected);
    let torn = Vec::from_iter(killed.windows(2).filter_map(|two| torn_between(&two[0], &two[1])));
    assert!(killed.len() > 30 && torn.len() > 10, "{} and {}", killed.len(), torn.len());
    for (number, files) in killed.iter().chain(&torn).enumerate() {
        assert_eq!(read_all(&files.path)["FORMAT"], b"2\n", "the first release must refuse it");
        assert!(files.findings() == findings, "state {number}");
        assert!(dump(&Store::open(&files.path).unwrap()) == expected, "state {number}");
        assert!(!files.path.join("MIGRATION").exists());
    }
}

#[test]
fn a_computer_with_every_kind_of_state_survives_a_crash_at_every_write() {
    assert_survives_every_write("1/files/store");
}

#[test]
fn a_source_with_sealed_messages_and_hidden_copies_survives_a_crash_at_every_write() {
    assert_survives_every_write("1-cluster/shop/store");
}

#[test]
fn the_extra_disk_is_a_few_pieces_even_if_all_queues_share_each_file() {
    const PIECE: usize = 1 << 20;
    let mut random = fastrand::Rng::with_seed(1);
    for bytes in [3 << 10, 32 << 10] {
        let each = PIECE / bytes;
        let files = Files::holding((0..24).map(|group| {
            let messages = (group * each..(group + 1) * each).flat_map(|number| {
                let (queue, mut body) = (QueueId::Application(number as u32 % 8), vec![0; bytes]);
                random.fill(&mut body);
                message(Key { queue, lookup: LookupId(number as u64) }, number as u64, &body)
            });
            messages.collect()
        }));
        let used = || -> u64 {
            let files = fs::read_dir(&files.path).unwrap().flatten();
            files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
        };
        let (before, mut peak) = (used(), 0);
        let sizes = Sizes { batch: PIECE as u64 / 4, piece: PIECE as u64 };
        let store = migrate(&files.path, sizes, || peak = used().max(peak));
        assert_eq!(
            dump(&store).keys().filter(|(family, _)| *family == "contents").count(),
            24 * each
        );
        assert!(peak < before + 4 * PIECE as u64, "{bytes}: {before} grew to {peak}");
    }
}
