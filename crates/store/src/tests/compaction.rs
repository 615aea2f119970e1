//! Telling when compaction is behind.

use super::samples::put;
use crate::{Store, options::Family};

#[test]
fn the_store_is_behind_from_ten_tables_that_wait_until_they_are_compacted() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path()).unwrap();
    let contents = store.family(Family::Contents);
    store.database.set_options_cf(contents, &[("disable_auto_compactions", "true")]).unwrap();
    for number in 1..=10 {
        assert!(!store.is_behind());
        store.write(&[put(number, 100)], false).unwrap();
        store.database.flush_cf(contents).unwrap();
    }
    assert!(store.is_behind());
    store.database.compact_range_cf(contents, None::<&[u8]>, None::<&[u8]>);
    assert!(!store.is_behind());
}
