//! Making a sound store, of the present format, from what is left of a damaged one.

use std::{fs, path::Path, sync::Arc};

use postroad_core::{
    Change, Entry, Key, QueueId, Stage, Stored, audit::Deed, clock, records::UserRecord,
};
use postroad_model::{
    Class, Error, LookupId, Result, Timestamp, Warning,
    internal::{Envelope, Failure},
};
use postroad_protocol::Trip;
use postroad_store::{Inspection, Store};

use super::{
    check::{Kept, LOOKUP_COUNTER, Verdict, sort, verify},
    files::{Unfinished, cannot, stopped, sync_directory},
    lost_past::{Credentials, choose_suspended, fresh_start},
};
use crate::{
    DataDirectory, Keyring,
    clock::{Clock, wall_time},
    identity::is_blank,
};

/// How much goes into one write to the new store.
const COPY_BYTES: usize = 4 << 20;

/// Replaces a damaged store with a sound one, and keeps the old one beside it. If it has users and
/// has lost commits or records, `choose` is first given their names.
pub fn salvage<E: From<Error>>(
    data: &Path,
    choose: impl FnOnce(Vec<String>) -> Result<Credentials, E>,
) -> Result<Verdict, E> {
    let (directory, keyring) = stopped(data)?;
    let verdict = verify(&directory.store_path(), &keyring)?;
    if verdict.problems.is_empty() {
        return Ok(verdict);
    }
    let in_doubt = if verdict.lost_records { &verdict.users[..] } else { &[] };
    let suspended = choose_suspended(&verdict.computer, in_doubt, choose)?;
    Ok(rebuild(&directory, &keyring, verdict, suspended)?)
}

fn rebuild(
    directory: &DataDirectory,
    keyring: &Keyring,
    mut verdict: Verdict,
    suspended: Vec<UserRecord>,
) -> Result<Verdict> {
    let path = directory.store_path();
    if is_blank(&path) {
        // The computer keeps its identity, and goes on with no messages.
        Store::open(&path)?.close()?;
    }
    let new = Unfinished(path.with_extension("salvaged"));
    fs::remove_dir_all(&new.0).ok();
    let (remains, sound) = (Inspection::of_remains(&path)?, Store::open(&new.0)?);
    // If the clock's own record is lost, timers go on from the latest time that the store shows.
    let clock =
        verdict.latest.map(clock::Clock::stopped_at).into_iter().chain(verdict.clock.drain(..));
    sound.write(&Vec::from_iter(clock), false)?;
    let now = Clock::recover(&sound)?.now();
    let (mut changes, mut bytes, mut counters) = (Vec::new(), 0, verdict.counters);
    sort(&remains, keyring, &mut Verdict::default(), |kept| {
        let change = match kept {
            Kept::Whole(change) => change,
            Kept::Stray(envelope) => {
                counters.lookup += 1;
                dead_letter(*envelope, counters.lookup, now)
            }
        };
        bytes += match &change {
            Change::Put(_, stored) => stored.entry.size as usize,
            _ => 256,
        };
        changes.push(change);
        if bytes > COPY_BYTES {
            bytes = 0;
            sound.write(&std::mem::take(&mut changes), false)?;
        }
        Ok(())
    })?;
    sound.write(&changes, false)?;
    let note = format!(
        "the store of {} was damaged and has been salvaged; messages may have been lost or may be repeated",
        verdict.computer
    );
    let act = (verdict.computer.as_str(), Deed::new("salvage", ""));
    fresh_start(&sound, counters, suspended, Warning::new("salvaged", note), act)?;
    sound.close()?;
    drop((remains, sound));

    // In one step, so that a crash cannot leave the computer without a store.
    let kept = path.with_extension(format!("damaged-{}", wall_time().as_micros() / 1_000_000));
    fs::rename(&new.0, &kept).map_err(cannot("write", &kept))?;
    let (here, swap) = (rustix::fs::CWD, rustix::fs::RenameFlags::EXCHANGE);
    if rustix::fs::renameat_with(here, &kept, here, &path, swap).is_err() {
        // Not every file system can swap two directories in one step.
        for (from, to) in [(&kept, &new.0), (&path, &kept), (&new.0, &path)] {
            fs::rename(from, to).map_err(cannot("rename", from))?;
        }
    }
    sync_directory(directory.path())?;
    directory.leave_to_owner()?;
    verdict.kept = Some(kept.to_string_lossy().into_owned());
    Ok(verdict)
}

/// A message that has lost its entry or its queue may have been a journal copy, or have been
/// forwarded already, so it is in doubt.
fn dead_letter(envelope: Envelope, counter: u64, now: Timestamp) -> Change {
    let reason = "it was salvaged from a damaged store, which no longer told its place";
    let failure = Failure { in_doubt: true, ..Failure::new(Class::NACK_Q_DELETED, reason) };
    let entry = Entry {
        id: envelope.id,
        correlation_id: envelope.draft.correlation_id,
        size: (envelope.size() + reason.len()) as u32,
        arrived_at: now,
        expires_at: Timestamp::NEVER,
        receive_by: Timestamp::NEVER,
        express: false,
        transactional: false,
        authenticated: false,
        traced: false,
        notify_on_receive: false,
        unlisted: false,
        subqueue: None,
        not_before: Timestamp::default(),
        due: None,
        group: None,
        listed_by_source: false,
        abort_count: 0,
        move_count: 0,
        moved: 0,
        epoch: 0,
        sent_from_here: false,
        stage: Stage::Waiting,
    };
    let queue = envelope.transaction.map_or(QueueId::DeadLetter, |_| QueueId::DeadXact);
    let band = u64::from(7 - envelope.draft.priority.min(7)) * (LOOKUP_COUNTER + 1);
    let trip = Trip { failure: Some(failure), ..Trip::default() };
    let stored = Stored { entry, trip, envelope: Arc::new(envelope) };
    Change::Put(Key { queue, lookup: LookupId(band | counter) }, Arc::new(stored))
}
