//! What a follower need not write.

use std::collections::HashMap;

use crate::Change;

/// Changes that leave a store as these would, without the messages that come and go among them and
/// the records that are overwritten. Nobody reads a follower's store, so most of the traffic that
/// flows need never enter it.
pub fn net_effect(changes: Vec<Change>) -> Vec<Change> {
    let mut is_void = vec![false; changes.len()];
    // For each message that was put here and is still there, its last change. Each of those points
    // to the one before it.
    let (mut messages, mut earlier) = (HashMap::new(), vec![None; changes.len()]);
    let mut records = HashMap::new();
    for (place, change) in changes.iter().enumerate() {
        match change {
            Change::Put(key, _) => drop(messages.insert(key, place)),
            Change::Update(key, _) => {
                earlier[place] = messages.get_mut(key).map(|last| std::mem::replace(last, place));
            }
            Change::Delete(key, _) => {
                let mut next = messages.remove(key);
                is_void[place] = next.is_some();
                while let Some(place) = next {
                    (is_void[place], next) = (true, earlier[place]);
                }
            }
            Change::PutRecord(table, key, _) | Change::DeleteRecord(table, key) => {
                if let Some(overwritten) = records.insert((*table as u8, key), place) {
                    is_void[overwritten] = true;
                }
            }
            Change::DeleteRecords(..) => {}
        }
    }
    changes.into_iter().zip(is_void).filter_map(|(it, is_void)| (!is_void).then_some(it)).collect()
}
