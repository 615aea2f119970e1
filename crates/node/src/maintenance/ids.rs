//! Avoiding ids that a computer gave out in a past which its store no longer shows.
//!
//! A store that was copied back can be detected: the file `RUN` holds its own creation time, which
//! no copy keeps. The counters then *leap* far ahead. A file system that was rolled back cannot be
//! detected, and only looks idle since its last sync. So every start *skips* the ids that the idle
//! time could have used.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use postroad_core::records::{self, Counters};
use postroad_model::Result;
use postroad_store::Store;
use serde::{Deserialize, Serialize};

use super::{files::cannot, lost_past};

/// In the store's directory, so that it is copied with the store.
pub(super) const FILE: &str = "RUN";
/// More message ids than any computer uses in a second.
const TOP_PACE: f64 = (1 << 18) as f64;
const LEAST_LEAP: u64 = 1 << 22;
const LARGEST_LEAP: u64 = 1 << 27;
/// The message ids that are skipped for each of the first seconds that the store was idle. After
/// those, a random number is added instead.
const BRISK_PACE: f64 = (1 << 14) as f64;
const BRISK_SECONDS: f64 = 5.0;
const RANDOM_SKIP: u64 = 1 << 17;

/// The latest start of a process on a store.
#[derive(Serialize, Deserialize)]
struct StartNote {
    started_at: SystemTime,
    first_message: u64,
    /// When the file that holds this note was created. A copy of the file has another time.
    birth: Birth,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Birth {
    At(SystemTime),
    /// For a file system that keeps no creation times.
    Inode(u64),
}

/// How many ids a start passes over.
#[derive(Default)]
pub(crate) struct Skip {
    pub(crate) messages: u64,
    pub(crate) lookups: u64,
}

/// The lowest ids that any run of this process may give out.
pub(crate) struct IdFloor {
    message: u64,
    lookup: u64,
}

impl IdFloor {
    /// Read `last_synced` before the store is opened, since opening it changes that time.
    pub(crate) fn find(store: &Store, last_synced: Option<SystemTime>) -> Result<Self> {
        let state = store.state()?;
        let (counters, skip) = (counters(&state), resume(store, &state, last_synced)?);
        Ok(Self {
            message: counters.message + skip.messages,
            lookup: counters.lookup + skip.lookups,
        })
    }

    /// The same for a replica, which must not write to its store. It detects a copy by itself.
    pub(crate) fn of_replica(store: &Store, last_synced: Option<SystemTime>) -> Result<Self> {
        let (counters, idle) =
            (counters(&store.state()?), last_synced.and_then(|it| it.elapsed().ok()));
        let skip = Skip::after(0, Duration::ZERO, idle);
        Ok(Self {
            message: counters.message + skip.messages,
            lookup: counters.lookup + skip.lookups,
        })
    }

    /// What a run must pass over. Nothing, once an earlier run has stored higher counters.
    pub(crate) fn skip(&self, state: &[(String, Bytes)]) -> Skip {
        let counters = counters(state);
        Skip {
            messages: self.message.saturating_sub(counters.message),
            lookups: self.lookup.saturating_sub(counters.lookup),
        }
    }
}

fn counters(state: &[(String, Bytes)]) -> Counters {
    let counters = state.iter().find_map(|(key, value)| match records::decode(key, value) {
        Ok(records::Record::Counters(counters)) => Some(counters),
        _ => None,
    });
    counters.unwrap_or_default()
}

/// Makes the counters of a copied store leap, or else says what to skip.
fn resume(
    store: &Store,
    state: &[(String, Bytes)],
    last_synced: Option<SystemTime>,
) -> Result<Skip> {
    let mut counters = counters(state);
    let (leap, mut changes) = match read(store.path()) {
        Some((start, birth)) if start.birth == birth => {
            let used = counters.message.saturating_sub(start.first_message);
            let busy = last_synced.and_then(|time| time.duration_since(start.started_at).ok());
            let idle = last_synced.and_then(|time| time.elapsed().ok());
            return Ok(Skip::after(used, busy.unwrap_or_default(), idle));
        }
        Some((start, _)) => {
            tracing::warn!(
                "the store's files are a copy; if the computer ran after it was made, what it handled then may be lost or repeated"
            );
            let since = start.started_at.elapsed().unwrap_or(Duration::MAX);
            ((since.as_secs_f64() * TOP_PACE) as u64, lost_past::mark_all_as_sent(state))
        }
        None if state.is_empty() => return Ok(Skip::default()),
        // A store with records and no `RUN` file was restored, salvaged or migrated.
        None => (0, Vec::new()),
    };
    counters = lost_past::leap(counters, leap.clamp(LEAST_LEAP, LARGEST_LEAP));
    changes.push(lost_past::put(&records::Record::Counters(counters)));
    store.write(&changes, true)?;
    Ok(Skip::default())
}

impl Skip {
    /// What to skip if the last process used `used` message ids in the time `busy`, and the store
    /// was then `idle`. That is unknown if the clock was set back.
    fn after(used: u64, busy: Duration, idle: Option<Duration>) -> Self {
        let seconds = idle.map_or(f64::INFINITY, |idle| idle.as_secs_f64());
        let known_seconds = idle.unwrap_or_default().as_secs_f64();
        // This grows with the idle time, so that two starts from the same file system snapshot
        // begin at different ids.
        let brisk = seconds.min(BRISK_SECONDS) * BRISK_PACE + known_seconds.min(1e6);
        let random = if seconds > BRISK_SECONDS { rand::random_range(0..RANDOM_SKIP) } else { 0 };
        // What the idle time would use at twice the last process's pace. It is capped at `used`, so
        // skipping at most halves the supply of ids.
        let usual = (2.0 * seconds / busy.as_secs_f64().max(1.0)).min(1.0) * used as f64;
        // Lookup ids have 56 bits, so they can be skipped far more freely than message ids.
        let lookups = ((known_seconds * 1e6) as u64).min(1 << 40) + rand::random_range(0..1 << 32);
        Self { messages: brisk as u64 + random + (usual as u64).min(LARGEST_LEAP), lookups }
    }
}

/// Notes in a store that a process has started on it, once any leap is on disk.
pub(crate) fn note_start(store: &Path, first_message: u64) -> Result<()> {
    write(store, SystemTime::now(), first_message).map_err(cannot("write", &store.join(FILE)))
}

/// For a store that becomes a replica's. Should it be a lone computer's again, its counters leap.
pub(crate) fn forget_start(store: &Path) {
    fs::remove_file(store.join(FILE)).ok();
}

/// Creates the file again, with a new creation time. A copy taken while the process ran then holds
/// the wrong time, and is detected even if it is written over this file in place.
pub(crate) fn note_stop(store: &Path) {
    if let Some((start, _)) = read(store) {
        // On a full disk the old file serves nearly as well.
        write(store, start.started_at, start.first_message).ok();
    }
}

fn read(store: &Path) -> Option<(StartNote, Birth)> {
    let file = File::open(store.join(FILE)).ok()?;
    Some((serde_json::from_reader(&file).ok()?, birth(&file).ok()?))
}

fn write(store: &Path, started_at: SystemTime, first_message: u64) -> io::Result<()> {
    let unfinished = store.join(FILE).with_extension("new");
    fs::remove_file(&unfinished).ok();
    let mut file = File::create(&unfinished)?;
    file.write_all(&serde_json::to_vec(&StartNote {
        started_at,
        first_message,
        birth: birth(&file)?,
    })?)?;
    file.sync_all()?;
    fs::rename(unfinished, store.join(FILE))
}

fn birth(file: &File) -> io::Result<Birth> {
    let metadata = file.metadata()?;
    Ok(metadata.created().map_or(Birth::Inode(metadata.ino()), Birth::At))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn a_shop_that_is_switched_off_each_night_keeps_positive_ids_for_twenty_years() {
        let day = || 5000 + Skip::after(5000, 10 * HOUR, Some(14 * HOUR)).messages;
        let used: u64 = (0..20 * 365).map(|_| day()).sum();
        assert!(used < 1 << 31, "{used}");
    }

    #[test]
    fn a_busy_computer_skips_what_it_would_have_used_since_a_snapshot() {
        let hourly = 1_000_000;
        let skip = Skip::after(100 * hourly, 100 * HOUR, Some(3 * HOUR));
        assert!((3 * hourly..7 * hourly).contains(&skip.messages), "{}", skip.messages);
        assert!(skip.lookups > 3 * hourly);
        assert!(Skip::after(hourly, HOUR, None).messages > hourly);
    }
}
