use postroad_core::{Change, Table};
use postroad_model::Draft;

use super::samples::{delete, key, plain, put};
use crate::Store;

fn write(store: &Store, changes: impl IntoIterator<Item = Change>) {
    store.write(&Vec::from_iter(changes), false).unwrap();
}

#[test]
fn every_kind_of_change_outlasts_the_process() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path()).unwrap();
    let record = |table, key: &str| Change::PutRecord(table, key.into(), "value".into());
    write(&store, [put(1, 10), put(2, 10_000), put(3, 10)]);
    write(&store, ["a", "b"].map(|key| record(Table::State, key)));
    write(&store, ["a", "b", "c"].map(|key| record(Table::History, key)));
    let mut moved = plain(Draft::new(vec![1; 10_000]));
    let before = moved.entry.clone();
    moved.entry.subqueue = Some("retry".into());
    write(
        &store,
        [
            Change::Update(key(2), Box::new([before, moved.entry.clone()])),
            delete(3, 10),
            Change::DeleteRecord(Table::State, "a".into()),
            Change::DeleteRecords(Table::History, "a".into().."c".into()),
        ],
    );
    let check = |store: Store| {
        let mut walk = store.walk();
        assert_eq!(*walk.message(key(1)).unwrap().unwrap(), plain(Draft::new(vec![1; 10])));
        assert_eq!(*walk.message(key(2)).unwrap().unwrap(), moved);
        assert_eq!((walk.entry(key(3)), walk.message(key(3))), (Ok(None), Ok(None)));
        assert_eq!(store.state().unwrap(), [("b".into(), "value".into())]);
        assert_eq!(
            ["a", "b", "c"].map(|k| store.history(k).unwrap().is_some()),
            [false, false, true]
        );
    };
    check(store);
    check(Store::open(directory.path()).unwrap());
}

#[test]
fn a_walk_finds_each_message_in_any_order_and_among_deleted_ones() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path()).unwrap();
    let kept = |lookup: u64| lookup < 1000 && lookup % 7 != 3 && !(200..600).contains(&lookup);
    let bytes = |lookup: u64| (lookup * 11) as usize;
    write(&store, (0..1000).map(|lookup| put(lookup, bytes(lookup))));
    write(&store, (0..1000).filter(|lookup| !kept(*lookup)).map(|gone| delete(gone, bytes(gone))));
    // So that none of it is remembered as recent.
    drop(store);
    let store = Store::open(directory.path()).unwrap();

    let mut walk = store.walk();
    let present = (0..1000).filter(|lookup| kept(*lookup));
    for lookup in present.chain(0..1010).chain((0..1010).rev()).chain((0..1010).step_by(90)) {
        let expected = kept(lookup).then(|| plain(Draft::new(vec![1; bytes(lookup)])));
        assert_eq!(walk.message(key(lookup)).unwrap().as_deref(), expected.as_ref(), "{lookup}");
        assert_eq!(store.walk().entry(key(lookup)).unwrap(), expected.map(|stored| stored.entry));
    }
}
