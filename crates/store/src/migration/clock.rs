//! Giving a clock to a store whose timers ran on the wall clock.
//!
//! Steady time goes on from the last moment that the store shows to have passed. The wall clock may
//! have been set since, so the time that it shows to have passed since then counts only if it is
//! short.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use postroad_core::{
    Change,
    clock::{self, Clock},
    records::KeyRecord,
};
use postroad_model::Timestamp;
use rocksdb::DB;
use serde_json::Value;

use super::plan::Plan;
use crate::{files::FORMAT_FILE, options::Family};

/// The longest pause since the last write that counts toward timers. It is enough for an upgrade.
const LONGEST_COUNTED_PAUSE: Duration = Duration::from_secs(10 * 60);
/// A file's time lags a little behind the times that were written into it.
const FILE_TIME_LAG: Duration = Duration::from_millis(20);
/// How long a first start may take to make its store.
const STARTING: Duration = Duration::from_secs(60);

pub(super) fn first_records(plan: &Plan) -> Vec<Change> {
    plan.clock.map(Clock::stopped_at).into_iter().collect()
}

/// The steady time to go on from, if the store needs one. Call it before any of the store's files
/// is changed.
pub(super) fn choose(
    store: &Path,
    database: &DB,
    last_arrival: Option<Timestamp>,
    wall: Timestamp,
) -> Option<Timestamp> {
    if has_clock(database) {
        return None;
    }
    let shown = last_write(store, database).or_else(|| last_arrival.max(last_key(database)))?;
    Some(go_on_from(shown, wall))
}

/// True if a migration was begun again, or an unreleased build wrote the store.
fn has_clock(database: &DB) -> bool {
    let mut records = database.raw_iterator_cf(Family::History.of(database));
    records.seek(clock::PREFIX);
    records.key().is_some_and(|key| key.starts_with(clock::PREFIX.as_bytes()))
}

fn go_on_from(shown: Timestamp, wall: Timestamp) -> Timestamp {
    match (shown..=shown + LONGEST_COUNTED_PAUSE).contains(&wall) {
        true => wall,
        false => shown + FILE_TIME_LAG,
    }
}

/// When a log or table was last written, if the files' times can be believed.
fn last_write(store: &Path, database: &DB) -> Option<Timestamp> {
    let modified = |file: PathBuf| Some(Timestamp::from(file.metadata().ok()?.modified().ok()?));
    let files = fs::read_dir(store).ok()?.flatten().map(|entry| entry.path());
    let data = files.filter(|file| file.extension().is_some_and(|e| e == "log" || e == "sst"));
    let (made, written) = (modified(store.join(FORMAT_FILE))?, data.filter_map(modified).max()?);
    // The last start must lie between the making of the store and its last write. If it does not,
    // the files are a copy or the clock was set, and their times mean nothing.
    let start = last_start(database)?;
    (made <= start + STARTING && start <= written).then_some(written)
}

/// When the computer last started, as its own directory record says.
fn last_start(database: &DB) -> Option<Timestamp> {
    let state = |key: &str| -> Option<Value> {
        serde_json::from_slice(&database.get_cf(Family::State.of(database), key).ok()??).ok()
    };
    let own = state(&format!("directory/{}", state("attachment/owner")?["id"].as_str()?))?;
    let document: Value =
        serde_json::from_str(own["directory"]["signed"]["document"].as_str()?).ok()?;
    document["member"]["started_at"].as_str()?.parse().ok()
}

/// The start of the week of the latest idempotency key.
fn last_key(database: &DB) -> Option<Timestamp> {
    let mut records = database.raw_iterator_cf(Family::History.of(database));
    records.seek_for_prev(KeyRecord::week_prefix(u32::MAX.into()));
    KeyRecord::week_start(str::from_utf8(records.key()?).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timers_go_on_from_the_last_time_shown_and_only_a_short_pause_counts() {
        let (year, shown) = (365 * 24 * 3600, 1_800_000_000_u64);
        let time = |seconds: u64| Timestamp::from_micros(seconds * 1_000_000);
        for (pause, counted) in [(0, 0), (300, 300), (3600, 0), (year, 0), (-300, 0), (-year, 0)] {
            let now = go_on_from(time(shown), time(shown.saturating_add_signed(pause)));
            assert!((time(shown + counted)..time(shown + counted + 1)).contains(&now), "{pause}");
        }
    }
}
