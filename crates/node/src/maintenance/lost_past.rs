//! Readying a store that was restored, salvaged or copied back. Its computer may have done things
//! that the store does not show: its lost past.

use bytes::Bytes;
use postroad_core::{
    Change, Table,
    audit::{self, Deed},
    records::{self, Counters, OutgoingRecord, Record, SentWatermark, UserRecord},
};
use postroad_model::{Hint, Result, Warning};
use postroad_store::Store;
use serde::Serialize;

use super::left_acts;
use crate::clock::Clock;

/// The key in `history` of the warning that a restore or a salvage leaves for the next start.
const NOTE: &str = "note";

/// What becomes of a store's profiles and tokens, some of which the lost past may have withdrawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Credentials {
    Keep,
    Suspend,
}

/// Gives `choose` the names of a computer's users, if it has any, and returns those to suspend.
pub(super) fn choose_suspended<E>(
    computer: &str,
    users: &[UserRecord],
    choose: impl FnOnce(Vec<String>) -> Result<Credentials, E>,
) -> Result<Vec<UserRecord>, E> {
    let names = Vec::from_iter(users.iter().map(|user| format!("{}@{computer}", user.name)));
    let suspend = !names.is_empty() && choose(names)? == Credentials::Suspend;
    Ok(if suspend { users.to_vec() } else { Vec::new() })
}

/// Readies a restored or salvaged store, as that of a lone computer. `counters` must be at or above
/// every number that it shows to have been used.
pub(super) fn fresh_start(
    store: &Store,
    counters: Counters,
    suspended: Vec<UserRecord>,
    mut note: Warning,
    (computer, deed): (&str, Deed),
) -> Result<()> {
    let act = left_acts::offline(computer, deed.flag("users suspended", !suspended.is_empty()))?;
    let mut changes = mark_all_as_sent(&store.state()?);
    changes.extend(postroad_replica::forget_group());
    if !suspended.is_empty() {
        note.message += "; its users were suspended";
        note.hints.push(Hint::ListUsers);
    }
    let suspend = |user| put(&Record::User(UserRecord { suspended: true, ..user }));
    changes.extend(suspended.into_iter().map(suspend));
    changes.extend([
        audit::offline_change(act, computer, Clock::recover(store)?.stamp()),
        put(&Record::Counters(leap(counters, 1 << 28))),
        Change::PutRecord(Table::History, NOTE.into(), records::encode(&note)),
    ]);
    store.write(&changes, true)
}

/// Removes what a restore or a salvage has left for the next start to report.
pub(crate) fn take_note(store: &Store) -> Result<Option<Warning>> {
    let Some(note) = store.history(NOTE)? else { return Ok(None) };
    store.write(&[Change::DeleteRecord(Table::History, NOTE.into())], false)?;
    records::decode(NOTE, &note).map(Some)
}

/// The lost past gave out numbers which applications and peers remember, so the counters leap. Part
/// of each leap is random, since the same copy may be put back again.
pub(super) fn leap(counters: Counters, messages: u64) -> Counters {
    let leap = |least: u64, more: u64| least + rand::random_range(0..more);
    Counters {
        message: counters.message + leap(messages, messages),
        lookup: counters.lookup + leap(1 << 40, 1 << 40),
        queue: counters.queue.saturating_add(leap(1 << 16, 1 << 22) as u32),
    }
}

/// Any message that waits in an outgoing queue may have left in the lost past.
pub(super) fn mark_all_as_sent(state: &[(String, Bytes)]) -> Vec<Change> {
    let changes = state.iter().filter_map(|(key, value)| match records::decode(key, value) {
        Ok(Record::Outgoing(record)) => {
            Some(put(&Record::Outgoing(OutgoingRecord { sent: SentWatermark::Open, ..record })))
        }
        _ => None,
    });
    changes.collect()
}

pub(super) fn put(record: &Record) -> Change {
    Change::PutRecord(Table::State, record.key(), records::encode(record))
}
