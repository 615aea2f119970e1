//! What one replica knows of the others, and its connections to them.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use postroad_model::{Result, error};
use quinn::Connection;
use tokio::sync::Semaphore;

use crate::{roster::Id, wire::Status};

/// A replica keeps up if it has what this one had applied this many statuses ago.
const STATUSES_OF_GRACE: usize = 10;

/// The connections that this replica has dialled to another. They end together.
pub(crate) struct Contact {
    /// For statuses, votes and heartbeats, which must never wait behind entries.
    pub(crate) control: Connection,
    /// For entries and snapshots.
    pub(crate) bulk: Connection,
    /// For callers that are relayed to the leader, each with its room for more.
    pub(crate) relays: Mutex<Vec<(Connection, Arc<Semaphore>)>>,
    /// Held while one more of those is dialled.
    pub(crate) dialling: tokio::sync::Mutex<()>,
    /// Those on which the other relays its callers to this one, by their ids.
    pub(crate) adopted: Mutex<BTreeMap<usize, Connection>>,
}

impl Contact {
    /// Has a connection end with the others, so that a dead replica's callers hold no messages.
    pub(crate) fn adopt(&self, connection: &Connection) {
        let mut adopted = self.adopted.lock();
        if adopted.insert(connection.stable_id(), connection.clone()).is_none() {
            adopted.retain(|_, it| it.close_reason().is_none());
        }
    }

    pub(crate) fn close(&self) {
        let (relays, adopted) = (self.relays.lock(), self.adopted.lock());
        let relays = relays.iter().map(|it| &it.0).chain(adopted.values());
        for connection in relays.chain([&self.control, &self.bulk]) {
            connection.close(0_u8.into(), b"");
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Peer {
    pub(crate) contact: Option<Arc<Contact>>,
    /// Why there is no contact.
    pub(crate) error: Option<String>,
    /// As its last hello gave them. They may be newer than the roster's.
    pub(crate) addresses: Option<Vec<String>>,
    pub(crate) process: Option<u64>,
    /// The names of the settings in which it differs from this replica.
    pub(crate) other_settings: Vec<String>,
    /// The last, and when it was asked for.
    pub(crate) status: Option<(Status, Instant)>,
    /// The most that it is known to have held.
    pub(crate) held_end: u64,
    /// How far its wall clock is from this one's.
    pub(crate) skew: Duration,
    /// What this replica had applied as it asked for the last statuses.
    pub(crate) own_ends: VecDeque<u64>,
    /// The size of the snapshot that it was last sent, until it keeps up.
    pub(crate) snapshot_bytes: Option<u64>,
    /// Why it did not take that.
    pub(crate) snapshot_error: Option<String>,
}

impl Peer {
    pub(crate) fn is_reachable(&self) -> bool {
        self.contact.is_some()
    }

    pub(crate) fn applied_end(&self) -> Option<u64> {
        self.status.map(|(status, _)| status.applied_end)
    }

    pub(crate) fn keeps_up(&self) -> bool {
        self.is_reachable() && self.applied_end() >= self.own_ends.front().map(|end| 1.max(*end))
    }

    pub(crate) fn has_room(&self) -> bool {
        self.status.is_none_or(|(status, _)| status.has_room)
    }

    pub(crate) fn note(&mut self, status: Status, asked_at: Instant, own_end: u64) {
        self.status = Some((status, asked_at));
        self.held_end = self.held_end.max(status.held_end);
        self.own_ends.push_back(own_end);
        self.own_ends.drain(..self.own_ends.len().saturating_sub(STATUSES_OF_GRACE));
        if self.keeps_up() {
            (self.snapshot_bytes, self.snapshot_error) = (None, None);
        }
    }
}

#[derive(Default)]
pub(crate) struct Peers(Mutex<BTreeMap<Id, Peer>>);

impl Peers {
    pub(crate) fn read<T>(&self, id: Id, read: impl FnOnce(&Peer) -> T) -> T {
        let peers = self.0.lock();
        read(peers.get(&id).unwrap_or(&Peer::default()))
    }

    pub(crate) fn update<T>(&self, id: Id, change: impl FnOnce(&mut Peer) -> T) -> T {
        change(self.0.lock().entry(id).or_default())
    }

    pub(crate) fn forget(&self, id: Id) {
        self.0.lock().remove(&id);
    }

    pub(crate) fn contact(&self, id: Id) -> Result<Arc<Contact>> {
        let contact = self.read(id, |peer| peer.contact.clone());
        contact.ok_or_else(|| error!(ComputerUnreachable, "there is no connection to it"))
    }
}
