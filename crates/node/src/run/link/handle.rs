//! How the rest of a run finds a link, and tells its task what to do.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::{Mutex, RwLock};
use postroad_core::cluster::{LineEstimate, LinkId, Peer, Usage};
use postroad_model::{ComputerId, Timestamp, Transport};
use postroad_protocol::{Features, LinkPacket, Reason};
use postroad_transport::Line;
use quinn::Connection;
use tokio::sync::{OwnedSemaphorePermit, mpsc, watch};

use super::{
    outlet::{Outlet, StreamInput},
    traffic,
};
use crate::clock::wall_time;

/// How far the computer actor has let a connection come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Greeting,
    /// It is the link to its peer.
    Admitted,
    /// The peer's transfers are read too.
    Reading,
}

/// What waits to be written to the control stream.
pub(super) enum Control {
    /// With the permit that bounds how many of its kind may wait.
    Packet(Box<LinkPacket>, Arc<OwnedSemaphorePermit>),
    Ping,
}

/// A link, or a connection that may become one.
pub(crate) struct Link {
    pub(crate) peer: Arc<Peer>,
    pub(crate) connection: Connection,
    pub(crate) transport: Transport,
    pub(crate) line: Line,
    pub(super) id: LinkId,
    /// Those that both sides have, once the peer's hello is read.
    pub(super) features: OnceLock<Features>,
    pub(super) control: mpsc::UnboundedSender<Control>,
    stage: watch::Sender<Stage>,
    admitted_at: OnceLock<Timestamp>,
    pub(crate) outlet: Outlet,
}

/// What a link's task is given to write.
pub(super) struct Outboxes {
    pub(super) control: mpsc::UnboundedReceiver<Control>,
    /// By urgency.
    pub(super) transfers: Vec<mpsc::UnboundedReceiver<StreamInput>>,
}

impl Link {
    pub(crate) fn estimate(&self) -> LineEstimate {
        self.outlet.estimate(|| LineEstimate {
            rate: self.line.rate(),
            round_trip: self.connection.rtt(),
            metered: self.line.is_metered(),
        })
    }

    pub(crate) fn ping(&self) {
        self.control.send(Control::Ping).ok();
    }

    pub(crate) fn advance(&self, stage: Stage) {
        self.admitted_at.get_or_init(wall_time);
        self.stage.send_replace(stage);
    }

    /// Ends the link. The peer shows `reason` as why its messages wait.
    pub(crate) fn close(&self, reason: &Reason) {
        postroad_transport::close(&self.connection, reason);
    }

    /// Whether both sides have a feature.
    pub(crate) fn has(&self, feature: &str) -> bool {
        self.features.get().is_some_and(|features| features.has(feature))
    }

    pub(super) async fn reached(&self, stage: Stage) {
        self.stage.subscribe().wait_for(|reached| *reached >= stage).await.ok();
    }

    fn add_bytes_to(&self, usage: &mut Usage) {
        let (sent, received) = traffic::bytes(&self.connection, self.transport);
        usage.bytes_sent += sent;
        usage.bytes_received += received;
    }

    fn is_up(&self) -> bool {
        *self.stage.borrow() >= Stage::Admitted && self.connection.close_reason().is_none()
    }
}

/// A run's connections to other computers.
#[derive(Default)]
pub(crate) struct Links {
    open: RwLock<HashMap<LinkId, Arc<Link>>>,
    made: AtomicU64,
    /// The sums of those that have ended. It is locked before `open`, so that each counts once.
    ended: Mutex<BTreeMap<ComputerId, Usage>>,
}

impl Links {
    pub(crate) fn by_id(&self, id: LinkId) -> Option<Arc<Link>> {
        self.open.read().get(&id).cloned()
    }

    /// The links that are up, at most one for each peer.
    pub(crate) fn up(&self) -> Vec<Arc<Link>> {
        self.open.read().values().filter(|link| link.is_up()).cloned().collect()
    }

    /// For each peer that has had a connection.
    pub(crate) fn usage(&self) -> BTreeMap<ComputerId, Usage> {
        let ended = self.ended.lock();
        let mut all = ended.clone();
        for link in self.open.read().values() {
            let usage = all.entry(link.peer.id).or_default();
            link.add_bytes_to(usage);
            if link.is_up() {
                usage.since = link.admitted_at.get().copied();
                usage.up = Some((link.transport, link.connection.rtt()));
            }
        }
        all
    }

    /// Whether there is a connection to a peer, even one that is not yet the link.
    pub(super) fn reach(&self, peer: ComputerId) -> bool {
        self.open.read().values().any(|link| link.peer.id == peer)
    }

    pub(crate) fn close_all(&self, reason: &Reason) {
        self.open.read().values().for_each(|link| link.close(reason));
    }

    pub(super) fn add(
        &self,
        peer: Peer,
        connection: Connection,
        transport: Transport,
    ) -> (Arc<Link>, Outboxes) {
        let (control, outbox) = mpsc::unbounded_channel();
        let (outlet, transfers) = Outlet::new();
        let outboxes = Outboxes { control: outbox, transfers };
        let link = Arc::new(Link {
            peer: Arc::new(peer),
            line: Line::new(connection.clone(), transport),
            connection,
            transport,
            id: LinkId(self.made.fetch_add(1, Ordering::Relaxed)),
            features: OnceLock::new(),
            control,
            stage: watch::Sender::new(Stage::Greeting),
            admitted_at: OnceLock::new(),
            outlet,
        });
        self.open.write().insert(link.id, link.clone());
        (link, outboxes)
    }

    pub(super) fn remove(&self, link: &Link) {
        let mut ended = self.ended.lock();
        self.open.write().remove(&link.id);
        let usage = ended.entry(link.peer.id).or_default();
        link.add_bytes_to(usage);
        if link.admitted_at.get().is_some() {
            usage.since = Some(wall_time());
        }
    }
}
