//! Verifying a stopped store, and making a sound one from what is left of a damaged one.

use std::{collections::BTreeSet, fs, path::Path, sync::Arc};

use bytes::Bytes;
use postroad_core::{
    Change, Entry, Key, QueueId, Recovery, Stage, Stored, Table,
    records::{self, Counters, KeyRecord, LaneRecord, Record, UserRecord},
};
use postroad_model::{
    Class, Error, ErrorKind, LookupId, Result, Timestamp, Warning,
    internal::{Envelope, Failure},
};
use postroad_protocol::Trip;
use postroad_store::{CURE_FOR_DAMAGE, Finding, Store};
use serde::Serialize;

use super::{
    files::{Unfinished, cannot, stopped, sync_directory},
    lost_past::{Credentials, choose_suspended, fresh_start},
};
use crate::{
    DataDirectory, Keyring,
    clock::{Clock, wall_time},
    identity::{is_blank, signing},
};

const LISTED_PROBLEMS: usize = 1000;
const COPY_BYTES: usize = 4 << 20;
/// The part of a lookup id that is not its priority.
const LOOKUP_COUNTER: u64 = (1 << 56) - 1;

/// What a store holds, and what is wrong with it.
#[derive(Debug, Default, Serialize)]
pub struct Verdict {
    pub computer: String,
    pub queues: u64,
    /// Those that are whole and in their place.
    pub messages: u64,
    /// Those whose content can be read, but not their place.
    pub strays: u64,
    /// Those whose content cannot be read.
    pub lost: u64,
    /// The first of them, in words.
    pub problems: Vec<String>,
    /// Where salvage has put the damaged store.
    pub kept: Option<String>,
    /// At or above all that the store shows to have been used.
    #[serde(skip)]
    pub(super) counters: Counters,
    /// Those who have a profile or a token.
    #[serde(skip)]
    pub(super) users: Vec<UserRecord>,
    /// Whether commits or records may be missing, and with them the removal of a user or a token.
    #[serde(skip)]
    lost_records: bool,
}

impl Verdict {
    fn add(&mut self, problem: String) {
        if self.problems.len() < LISTED_PROBLEMS && !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }
}

/// Reads all that a stopped computer has stored, and changes nothing.
pub fn check(data: &Path) -> Result<Verdict> {
    let (directory, keyring) = stopped(data)?;
    verify(&directory.store_path(), &keyring)
}

pub(super) fn verify(path: &Path, keyring: &Keyring) -> Result<Verdict> {
    let mut verdict = Verdict { computer: keyring.member().name.clone(), ..Verdict::default() };
    if is_blank(path) {
        verdict.add("the store is missing".into());
        return Ok(verdict);
    }
    let store = match Store::inspect(path) {
        Err(error) if error.kind() == ErrorKind::Storage => {
            let cause = error.message().trim_end_matches(CURE_FOR_DAMAGE).trim_end_matches("; ");
            verdict.add(cause.to_owned());
            verdict.lost_records = true;
            Store::inspect_remains(path)?
        }
        store => store?,
    };
    sort(&store, keyring, &mut verdict, |_| Ok(()))?;
    Ok(verdict)
}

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
    let (remains, sound) = (Store::inspect_remains(&path)?, Store::open(&new.0)?);
    let clock = Clock::recover(&remains, keyring.member().id);
    let now = clock.map_or_else(|_| wall_time(), |clock| clock.now());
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
    fresh_start(&sound, counters, suspended, Warning::new("salvaged", note))?;
    sound.close()?;
    drop((remains, sound));

    // In one step, so that a crash cannot leave the computer without a store.
    let kept = path.with_extension(format!("damaged-{}", wall_time().as_micros() / 1_000_000));
    fs::rename(&new.0, &kept).map_err(cannot("write", &kept))?;
    let (here, swap) = (rustix::fs::CWD, rustix::fs::RenameFlags::EXCHANGE);
    if rustix::fs::renameat_with(here, &kept, here, &path, swap).is_err() {
        // Not every file system can.
        for (from, to) in [(&kept, &new.0), (&path, &kept), (&new.0, &path)] {
            fs::rename(from, to).map_err(cannot("rename", from))?;
        }
    }
    sync_directory(directory.path())?;
    directory.leave_to_owner()?;
    verdict.kept = Some(kept.to_string_lossy().into_owned());
    Ok(verdict)
}

enum Kept {
    Whole(Change),
    Stray(Box<Envelope>),
}

/// Sorts all of a store into what can be kept, and problems.
fn sort(
    store: &Store,
    keyring: &Keyring,
    verdict: &mut Verdict,
    mut keep: impl FnMut(Kept) -> Result<()>,
) -> Result<()> {
    let mut queues = BTreeSet::from(QueueId::SYSTEM);
    store.survey(|finding| match finding {
        Finding::Damage(table, cause) => {
            verdict.add(format!("part of the store cannot be read ({cause})"));
            verdict.lost_records |= table.is_some();
            Ok(())
        }
        Finding::Record(table, key, value) => {
            if !is_sound(keyring, table, &key, &value) {
                verdict.add(format!("the record {key:?} is malformed"));
                verdict.lost_records = true;
                return Ok(());
            }
            let counters = &mut verdict.counters;
            match records::decode(&key, &value).ok().filter(|_| table == Table::State) {
                Some(Record::Counters(stored)) => *counters = stored,
                Some(Record::Queue(queue)) => {
                    queues
                        .extend([QueueId::Application, QueueId::Journal].map(|q| q(queue.number)));
                    counters.queue = counters.queue.max(queue.number);
                    verdict.queues += u64::from(!queue.deleted);
                }
                Some(Record::Outgoing(record)) => queues.extend([QueueId::Outgoing(record.number)]),
                Some(Record::User(user)) if user.has_credentials() => verdict.users.push(user),
                _ => {}
            }
            keep(Kept::Whole(Change::PutRecord(table, key, value)))
        }
        Finding::Message(key, entry, None) => {
            let id =
                entry.map_or_else(|| "with an unknown id".into(), |entry| entry.id.to_string());
            verdict.lost += 1;
            verdict.add(format!("the message {id} (lookup id {}) cannot be read", key.lookup));
            Ok(())
        }
        Finding::Message(key, entry, Some(content)) => {
            let ((trip, envelope), counters) = (*content, &mut verdict.counters);
            counters.lookup = counters.lookup.max(key.lookup.0 & LOOKUP_COUNTER);
            if envelope.id.computer == keyring.member().id {
                counters.message = counters.message.max(envelope.id.counter.into());
            }
            let Some(entry) = entry.filter(|_| queues.contains(&key.queue)) else {
                let (id, destination) = (envelope.id, &envelope.destination);
                verdict.strays += 1;
                verdict.add(format!("the message {id} for {destination} has lost its place"));
                return keep(Kept::Stray(Box::new(envelope)));
            };
            verdict.messages += 1;
            let stored = Stored { entry, trip, envelope: Arc::new(envelope) };
            keep(Kept::Whole(Change::Put(key, Arc::new(stored))))
        }
    })
}

/// Whether a running computer could read the record.
fn is_sound(keyring: &Keyring, table: Table, key: &str, value: &Bytes) -> bool {
    match (table, key.split('/').next()) {
        (Table::State, _) => {
            let (me, state) = (signing::peer(keyring.member()), vec![(key.into(), value.clone())]);
            Recovery::<(), (), ()>::new(me, 0, state, Timestamp::default()).is_ok()
        }
        (_, Some("clock")) => postroad_core::clock::Clock::is_sound(key, value),
        (_, Some("lane")) => records::decode::<LaneRecord>(key, value).is_ok(),
        (_, Some("key")) => records::decode::<KeyRecord>(key, value).is_ok(),
        _ => true,
    }
}

/// It may have been a journal copy or have gone on already, so it is in doubt.
fn dead_letter(envelope: Envelope, counter: u64, now: Timestamp) -> Change {
    let reason = "it was salvaged from a damaged store, which no longer told its place";
    let failure = Failure { in_doubt: true, ..Failure::new(Class::NACK_Q_DELETED, reason) };
    let entry = Entry {
        id: envelope.id,
        correlation_id: envelope.draft.correlation_id,
        size: envelope.draft.size() as u32,
        arrived_at: now,
        expires_at: Timestamp::NEVER,
        receive_by: Timestamp::NEVER,
        express: false,
        transactional: false,
        authenticated: false,
        traced: false,
        notify_on_receive: false,
        subqueue: None,
        not_before: Timestamp::default(),
        abort_count: 0,
        move_count: 0,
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
