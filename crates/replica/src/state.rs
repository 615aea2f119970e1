//! What a replica's store says of replication, and how an entry changes the store.

use std::collections::BTreeMap;

use bytes::Bytes;
use openraft::EntryPayload;
use postroad_core::{
    Change, Table, records,
    replicas::{Position, net_effect},
};
use postroad_model::Result;
use postroad_store::{Store, decode_commit};
use serde::{Deserialize, Serialize};

use crate::{
    credential::PublicKey,
    engine::{Entry, Order},
    lineage::{Lineage, Point},
    planted::{self, Bug},
    record,
    roster::{Place, PlacedRoster},
};

// The keys of two records in the history table.
const GROUP: &str = "replica/group";
const APPLIED: &str = "replica/applied";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct GroupRecord {
    pub(crate) id: u64,
    pub(crate) roster: PlacedRoster,
    pub(crate) invitations: BTreeMap<String, PublicKey>,
}

/// It is written with the changes of each entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Applied {
    pub(crate) place: Option<Place>,
    pub(crate) position: Position,
    pub(crate) lineage: Lineage,
}

impl Applied {
    pub(crate) fn point(&self) -> Option<Point> {
        self.place.map(|place| Point { place, lineage: self.lineage })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct State {
    pub(crate) group: GroupRecord,
    pub(crate) applied: Applied,
    /// Rises whenever an attachment, such as a plugin, may have changed. It is not stored.
    pub(crate) attachments: u64,
}

impl State {
    /// None for the store of a lone computer, or of a replica that awaits its first snapshot.
    pub(crate) fn read(store: &Store) -> Result<Option<Self>> {
        Self::of(|key| store.history(key))
    }

    /// Whether a record of the history table is one of its own.
    pub(crate) fn owns(key: &str) -> bool {
        [GROUP, APPLIED].contains(&key)
    }

    pub(crate) fn of(history: impl Fn(&str) -> Result<Option<Bytes>>) -> Result<Option<Self>> {
        let Some((group, applied)) = history(GROUP)?.zip(history(APPLIED)?) else {
            return Ok(None);
        };
        let (group, applied) =
            (records::decode(GROUP, &group)?, records::decode(APPLIED, &applied)?);
        Ok(Some(Self { group, applied, attachments: 0 }))
    }

    pub(crate) fn changes(&self) -> [Change; 2] {
        [put(GROUP, &self.group), put(APPLIED, &self.applied)]
    }

    /// Writes an entry to the store, without a sync. False if it is a commit that is passed over.
    pub(crate) fn apply(&mut self, entry: Entry, store: &Store) -> Result<bool> {
        let (mut changes, is_own) = (Vec::new(), is_own_commit(&entry));
        let is_taken = self.take(entry, &mut changes)?;
        changes.push(put(APPLIED, &self.applied));
        if is_own { store.write(&changes, false) } else { store.write_unread(&changes) }?;
        Ok(is_taken)
    }

    /// The same for entries of another leader, in one write of their net effect.
    pub(crate) fn apply_together(&mut self, entries: Vec<Entry>, store: &Store) -> Result<()> {
        let mut changes = Vec::new();
        for entry in entries {
            self.take(entry, &mut changes)?;
        }
        changes.push(put(APPLIED, &self.applied));
        store.write_unread(&net_effect(changes))
    }

    /// Moves past an entry, and adds what it changes.
    fn take(&mut self, entry: Entry, changes: &mut Vec<Change>) -> Result<bool> {
        self.applied.place = Some(entry.log_id.into());
        self.applied.lineage = self.applied.lineage + record::encode(&entry).0.lineage();
        match entry.payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(members) => {
                let (place, roster) = (self.applied.place, (&members).into());
                self.group.roster = PlacedRoster { place, roster };
                changes.push(put(GROUP, &self.group));
            }
            EntryPayload::Normal(Order::Invitations(keys)) => {
                self.group.invitations = keys;
                changes.push(put(GROUP, &self.group));
            }
            EntryPayload::Normal(Order::Begin(epoch)) => {
                self.applied.position = Position::begin(epoch);
            }
            EntryPayload::Normal(Order::Commit { encoded, decided }) => {
                let decided = decided.lock().take();
                let commit = decided.map_or_else(|| decode_commit(encoded), Ok)?;
                let position = Position { epoch: commit.epoch, number: commit.number };
                if !(self.applied.position.advance(position) || planted::is(Bug::NoFence)) {
                    return Ok(false);
                }
                self.attachments += u64::from(commit.changes.iter().any(is_of_attachment));
                changes.extend(commit.changes);
            }
        }
        Ok(true)
    }
}

fn is_own_commit(entry: &Entry) -> bool {
    matches!(&entry.payload, EntryPayload::Normal(Order::Commit { decided, .. }) if decided.lock().is_some())
}

/// Whether a store is that of a replica.
pub fn is_in_group(store: &Store) -> Result<bool> {
    State::read(store).map(|state| state.is_some())
}

/// The changes that make a replica's store that of a lone computer.
pub fn forget_group() -> [Change; 2] {
    [GROUP, APPLIED].map(|key| Change::DeleteRecord(Table::History, key.into()))
}

fn is_of_attachment(change: &Change) -> bool {
    matches!(change, Change::PutRecord(Table::State, key, _) | Change::DeleteRecord(Table::State, key)
        if key.starts_with(records::ATTACHMENT_PREFIX))
}

fn put(key: &str, value: &impl Serialize) -> Change {
    Change::PutRecord(Table::History, key.into(), records::encode(value))
}
