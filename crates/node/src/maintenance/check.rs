//! Verifying a stopped store.

use std::{collections::BTreeSet, path::Path, sync::Arc};

use bytes::Bytes;
use postroad_core::{
    Change, PendingFollowUps, QueueId, Recovery, SequenceRecord, Stored, Table, clock,
    records::{self, Counters, KeyRecord, LaneRecord, Record, UserRecord},
};
use postroad_model::{AuditRecord, ErrorKind, Result, Timestamp, internal::Envelope};
use postroad_store::{Finding, Inspection};
use serde::Serialize;

use super::files::stopped;
use crate::{
    Keyring,
    identity::{is_blank, signing},
};

const LISTED_PROBLEMS: usize = 1000;
/// The part of a lookup id that is not its priority.
pub(super) const LOOKUP_COUNTER: u64 = (1 << 56) - 1;

/// What a store holds, and what is wrong with it.
#[derive(Debug, Default, Serialize)]
pub struct Verdict {
    pub computer: String,
    pub queues: u64,
    /// The messages that are whole and in a queue.
    pub messages: u64,
    /// The messages whose content can be read, but whose entry or queue is lost.
    pub strays: u64,
    /// The messages whose content cannot be read.
    pub lost: u64,
    /// What is wrong, in words. A long list is cut short.
    pub problems: Vec<String>,
    /// Where salvage has put the damaged store.
    pub kept: Option<String>,
    /// Counters at or above every id and queue number that the store shows to have been used.
    #[serde(skip)]
    pub(super) counters: Counters,
    /// The users who have a profile or a token.
    #[serde(skip)]
    pub(super) users: Vec<UserRecord>,
    /// The clock's records that are sound.
    #[serde(skip)]
    pub(super) clock: Vec<Change>,
    /// The latest steady time at which a message arrived or a week of idempotency keys began.
    #[serde(skip)]
    pub(super) latest: Option<Timestamp>,
    /// Whether commits or records may be missing, and with them the removal of a user or a token.
    #[serde(skip)]
    pub(super) lost_records: bool,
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
    let store = match Inspection::open(path) {
        Err(error) if error.kind() == ErrorKind::Storage => {
            verdict.add(error.cause().to_owned());
            verdict.lost_records = true;
            Inspection::of_remains(path)?
        }
        store => store?,
    };
    sort(&store, keyring, &mut verdict, |_| Ok(()))?;
    Ok(verdict)
}

/// What a salvage can keep.
pub(super) enum Kept {
    Whole(Change),
    /// A message whose entry or queue is lost.
    Stray(Box<Envelope>),
}

/// Sorts all of a store into what can be kept, and problems.
pub(super) fn sort(
    store: &Inspection,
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
        Finding::BadIndexes(problem) => {
            // Damage to messages explains it.
            if verdict.problems.is_empty() {
                verdict.add(problem);
            }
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
                    if !queue.is_declared() {
                        counters.queue = counters.queue.max(queue.number);
                    }
                    verdict.queues += u64::from(!queue.deleted);
                }
                Some(Record::Outgoing(record)) => queues.extend([QueueId::Outgoing(record.number)]),
                Some(Record::User(user)) if user.has_credentials() => verdict.users.push(user),
                _ => {}
            }
            verdict.latest = verdict.latest.max(KeyRecord::week_start(&key));
            let is_clock = key.starts_with(clock::PREFIX);
            let record = Change::PutRecord(table, key, value);
            verdict.clock.extend(is_clock.then(|| record.clone()));
            keep(Kept::Whole(record))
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
            verdict.latest = verdict.latest.max(Some(entry.arrived_at));
            let stored = Stored { entry, trip, envelope: Arc::new(envelope) };
            keep(Kept::Whole(Change::Put(key, Arc::new(stored))))
        }
    })
}

/// Whether a running computer could read the record. Of the history, only the clock, lanes and
/// idempotency keys are checked.
fn is_sound(keyring: &Keyring, table: Table, key: &str, value: &Bytes) -> bool {
    match table {
        Table::State => {
            let (me, state) = (signing::peer(keyring.member()), vec![(key.into(), value.clone())]);
            Recovery::<(), (), ()>::new(me, 0, state).is_ok()
        }
        Table::History => is_sound_history(key, value),
    }
}

/// The other kinds are only marks and notes, which hold nothing up if they are malformed.
fn is_sound_history(key: &str, value: &Bytes) -> bool {
    match key.split('/').next() {
        Some("clock") => clock::Clock::is_sound(key, value),
        Some("audit") => records::decode::<AuditRecord>(key, value).is_ok(),
        Some("lane") => records::decode::<LaneRecord>(key, value).is_ok(),
        Some("key") => records::decode::<KeyRecord>(key, value).is_ok(),
        Some("sequence") => records::decode::<SequenceRecord>(key, value).is_ok(),
        Some("follow-ups") => records::decode::<PendingFollowUps>(key, value).is_ok(),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use postroad_model::LookupId;

    use super::*;

    #[test]
    fn a_malformed_sequence_or_follow_up_is_damage() {
        let sequence = SequenceRecord::key(&"srmp@hq".parse().unwrap(), "till");
        assert!(is_sound_history(&sequence, &records::encode(&SequenceRecord::default())));
        for key in [sequence, PendingFollowUps::key(LookupId(7))] {
            assert!(!is_sound_history(&key, &"{}".into()), "{key}");
        }
    }
}
