//! What all the tasks and actors of one computer have in common.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use postroad_core::{Key, QueueId, Stored, View, cluster::Topology};
use postroad_model::{Error, LookupId, Result, Timestamp, error, text};
use postroad_protocol::Epoch;
use postroad_store::Store;
use tokio::sync::{Semaphore, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Keyring, actors::Actors, clock::Clock, console::Console, link::Links, policy::Policies,
    session::UserBudgets, status::Status, telemetry::Telemetry, writer::Writer,
};

/// The most threads that read bodies at once.
pub(crate) const DISK_READERS: usize = 4;

pub(crate) struct Shared {
    pub(crate) keyring: Keyring,
    pub(crate) epoch: Epoch,
    pub(crate) started_at: Timestamp,
    pub(crate) clock: Clock,
    pub(crate) endpoint: quinn::Endpoint,
    pub(crate) store: Arc<Store>,
    pub(crate) policies: Policies,
    pub(crate) writer: Writer,
    pub(crate) actors: Actors,
    pub(crate) links: Links,
    pub(crate) status: Status,
    pub(crate) telemetry: Telemetry,
    pub(crate) console: Console,
    /// As of the last commit.
    pub(crate) view: watch::Sender<View>,
    pub(crate) topology: watch::Sender<Arc<Topology>>,
    pub(crate) failure: watch::Sender<Option<Error>>,
    pub(crate) stopping: CancellationToken,
    pub(crate) tasks: TaskTracker,
    pub(crate) disk_readers: Semaphore,
    pub(crate) stalled_tunnels: Semaphore,
    /// Room for the sends of transactions that are still arriving.
    pub(crate) staging: Arc<Semaphore>,
    pub(crate) budgets: UserBudgets,
    pub(crate) serial: AtomicU64,
}

/// Messages of one queue, each absent if it has left the queue.
pub(crate) type Loaded = Vec<(LookupId, Option<Arc<Stored>>)>;

impl Shared {
    pub(crate) fn view(&self) -> View {
        self.view.borrow().clone()
    }

    pub(crate) fn topology(&self) -> Arc<Topology> {
        self.topology.borrow().clone()
    }

    pub(crate) fn name(&self) -> &str {
        &self.keyring.member().name
    }

    /// A number that this run gives out only once.
    pub(crate) fn next_serial(&self) -> u64 {
        self.serial.fetch_add(1, Ordering::Relaxed)
    }

    /// Runs a task until it ends or the computer stops.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(task));
    }

    /// Stops the computer, since its memory can no longer be trusted. The disk has the truth.
    pub(crate) fn fail(&self, error: Error) {
        if self.failure.borrow().is_none() {
            tracing::error!("stopping: {}", text::escape_control(error.message()));
            self.failure.send_replace(Some(error));
        }
        self.stopping.cancel();
    }

    /// The messages, if none of them needs the disk.
    pub(crate) fn load_recent(&self, queue: QueueId, lookups: &[LookupId]) -> Option<Loaded> {
        let found = self.store.recent(lookups.iter().map(|&lookup| Key { queue, lookup }));
        found.iter().all(Option::is_some).then(|| lookups.iter().copied().zip(found).collect())
    }

    /// Reads messages without blocking the runtime. A failure stops the computer.
    pub(crate) async fn load(
        self: &Arc<Self>,
        queue: QueueId,
        lookups: Vec<LookupId>,
    ) -> Result<Loaded> {
        if let Some(loaded) = self.load_recent(queue, &lookups) {
            return Ok(loaded);
        }
        let _turn = self.disk_readers.acquire().await;
        let shared = self.clone();
        let read = move || {
            let mut walk = shared.store.walk();
            let load = |lookup| Ok((lookup, walk.message(Key { queue, lookup })?));
            lookups.into_iter().map(load).collect()
        };
        let loaded: Result<Loaded> =
            self.tasks.spawn_blocking(read).await.map_err(|_| stopping())?;
        loaded.inspect_err(|error| self.fail(error.clone()))
    }
}

pub(crate) fn stopping() -> Error {
    error!(ServiceUnavailable, "the computer is stopping; try again once it is back")
}
