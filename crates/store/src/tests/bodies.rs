//! A large body is stored once.

use std::sync::Arc;

use postroad_core::{Change, Key, QueueId};
use postroad_model::Draft;

use super::samples::{audit, delete, dump, key, plain, put};
use crate::{Store, format::body_key};

const LARGE: usize = 100_000;

fn stored_bytes(store: &Store) -> usize {
    dump(store).values().map(Vec::len).sum()
}

#[test]
fn copies_share_it_and_it_goes_with_the_last() {
    let directory = tempfile::tempdir().unwrap();
    let open = || Store::open(directory.path()).unwrap();
    let message = plain(Draft::new(vec![1; LARGE]));
    let journal = Key { queue: QueueId::Journal(1), ..key(4) };
    open().write(&[put(1, LARGE), put(2, LARGE)], true).unwrap();
    open().write(&[put(3, LARGE)], true).unwrap();
    open().write(&[delete(1, LARGE), delete(2, LARGE)], true).unwrap();
    open()
        .write(&[delete(3, LARGE), Change::Put(journal, Arc::new(message.clone()))], true)
        .unwrap();
    open().write(&[put(5, LARGE), put(6, LARGE), delete(6, LARGE)], true).unwrap();
    assert_eq!(audit(directory.path()), None);

    let store = open();
    assert_eq!(stored_bytes(&store) / LARGE, 1);
    assert_eq!(*store.walk().message(journal).unwrap().unwrap(), message);
    store.write(&[Change::Delete(journal, message.entry.clone())], true).unwrap();
    assert_eq!(*store.walk().message(key(5)).unwrap().unwrap(), message);
    store.write(&[delete(5, LARGE)], true).unwrap();
    assert_eq!(stored_bytes(&store), 0);
}

#[test]
fn another_body_with_the_same_id_and_checksum_is_kept_apart() {
    // Bytes that are followed by their own CRC always have the same CRC.
    let messages = [1, 2].map(|byte| {
        let mut body = vec![byte; LARGE];
        body.extend(crc32c::crc32c(&body).to_le_bytes());
        Arc::new(plain(Draft::new(body)))
    });
    assert_eq!(body_key(&messages[0].envelope), body_key(&messages[1].envelope));
    let directory = tempfile::tempdir().unwrap();
    let open = || Store::open(directory.path()).unwrap();
    let put = |lookup: u64| Change::Put(key(lookup), messages[lookup as usize % 2].clone());
    open().write(&[put(0), put(1)], true).unwrap();
    open().write(&[put(3)], true).unwrap();
    open().write(&[Change::Delete(key(1), messages[1].entry.clone())], true).unwrap();
    let store = open();
    for lookup in [0, 3] {
        let read = store.walk().message(key(lookup)).unwrap();
        assert_eq!(read.as_ref(), Some(&messages[lookup as usize % 2]));
    }
}
