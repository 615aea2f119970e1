//! Links: one QUIC connection to each neighbour, whichever side dialled.
//!
//! The first two-way stream is for control: greetings, answers, the directory and pings. It never
//! waits behind messages, which have a one-way stream for each urgency. Further two-way streams
//! are tunnels.

mod control;
mod handshake;
mod transfers;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use parking_lot::{Mutex, RwLock};
use postroad_core::{
    View,
    cluster::{LinkId, Peer},
};
use postroad_model::ComputerId;
use postroad_protocol::{Epoch, LinkPacket, Transfer};
use quinn::Connection;
use tokio::sync::{Notify, OwnedSemaphorePermit, mpsc};

pub(crate) use self::handshake::{accept, dial};
use crate::{
    Keyring,
    host::close,
    run::handles::{Latest, Mailboxes, Writer},
    status::Status,
};

const URGENCIES: usize = 8;
/// How long a peer has to show that it is still there, beyond a few round trips.
const PONG_TIMEOUT: Duration = Duration::from_secs(1);

/// A control packet, and whatever bounds how many of its kind may wait to be written.
type Control = (LinkPacket, Option<OwnedSemaphorePermit>);

pub(crate) struct Link {
    pub(crate) peer: Arc<Peer>,
    pub(crate) connection: Connection,
    id: LinkId,
    peer_epoch: Epoch,
    /// Of two connections made at once, both sides keep the one that the lower id dialled.
    preferred: bool,
    control: mpsc::UnboundedSender<Control>,
    pong: Notify,
    /// Bounded by the windows of the outgoing queues.
    streams: Mutex<[Option<mpsc::UnboundedSender<Vec<Transfer>>>; URGENCIES]>,
}

impl Link {
    /// Ends the link. The peer shows `reason` as why its messages wait.
    pub(crate) fn close(&self, reason: &str) {
        close(&self.connection, reason);
    }

    async fn is_alive(&self) -> bool {
        let pong = self.pong.notified();
        self.control.send((LinkPacket::Ping, None)).ok();
        tokio::select! {
            () = pong => true,
            _ = self.connection.closed() => false,
            () = tokio::time::sleep(PONG_TIMEOUT + 4 * self.connection.rtt()) => false,
        }
    }
}

/// What making and running a link uses.
pub(crate) struct Linker {
    pub(crate) epoch: Epoch,
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) endpoint: quinn::Endpoint,
    pub(crate) status: Arc<Status>,
    pub(crate) views: Latest<View>,
    pub(crate) writer: Writer,
    pub(crate) mailboxes: Arc<Mailboxes>,
    pub(crate) links: Arc<Links>,
    /// Gets the connection of each link that comes up, to serve the tunnels on it.
    pub(crate) new_links: mpsc::UnboundedSender<Connection>,
}

/// The links that are up.
#[derive(Default)]
pub(crate) struct Links {
    table: RwLock<Table>,
    made: AtomicU64,
}

#[derive(Default)]
struct Table {
    by_id: HashMap<LinkId, Arc<Link>>,
    by_peer: HashMap<ComputerId, LinkId>,
}

impl Links {
    pub(crate) fn by_id(&self, id: LinkId) -> Option<Arc<Link>> {
        self.table.read().by_id.get(&id).cloned()
    }

    pub(crate) fn all(&self) -> Vec<Arc<Link>> {
        self.table.read().by_id.values().cloned().collect()
    }

    fn next_id(&self) -> LinkId {
        LinkId(self.made.fetch_add(1, Ordering::Relaxed))
    }

    fn of(&self, peer: ComputerId) -> Option<Arc<Link>> {
        let table = self.table.read();
        table.by_id.get(table.by_peer.get(&peer)?).cloned()
    }

    /// Makes this the link to its peer, unless there is a better one. `announce` runs under the
    /// lock, so that the computer actor hears of links in the order they took over.
    fn insert(&self, link: &Arc<Link>, announce: impl FnOnce()) -> bool {
        let table = &mut *self.table.write();
        if let Some(earlier) =
            table.by_peer.get(&link.peer.id).and_then(|id| table.by_id.get(id)).cloned()
        {
            let is_up = earlier.connection.close_reason().is_none();
            if is_up
                && earlier.peer_epoch == link.peer_epoch
                && earlier.preferred
                && !link.preferred
            {
                return false;
            }
            table.by_id.remove(&earlier.id);
            earlier.close("a newer link has taken over");
        }
        table.by_id.insert(link.id, link.clone());
        table.by_peer.insert(link.peer.id, link.id);
        announce();
        true
    }

    fn remove(&self, link: &Link) {
        let mut table = self.table.write();
        if table.by_id.remove(&link.id).is_some() {
            table.by_peer.remove(&link.peer.id);
        }
    }
}
