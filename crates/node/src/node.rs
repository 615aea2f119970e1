//! A computer as its process sees it: a host, and the run that it has at the moment.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::join};
use postroad_client::{Client, front_door::Console};
use postroad_core::pipeline::CommitLog;
use postroad_model::{Error, Result, User, error};
use postroad_store::Store;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Settings, Wake, follower_view::FollowerView, host::Host, replication::ComputerLog,
    rotation::follow_rotations, run::Run, runs::Runs, supervisor::supervise,
};

/// How long a leader that nobody could take over from waits for its last commits.
const LAST_COMMITS: Duration = Duration::from_secs(1);

/// A computer, or one of its replicas, in this process. Clones are handles to the same one, and
/// dropping the last drops its run.
#[derive(Clone)]
pub struct Node {
    pub(crate) runs: Runs,
    pub(crate) host: Arc<Host>,
    pub(crate) follower_view: Arc<FollowerView>,
    supervisor: Arc<AbortOnDropHandle<()>>,
}

impl Node {
    /// Returns once a lone computer takes requests. A replica returns as soon as it listens, since
    /// it may be the first to start.
    pub async fn start(settings: Settings) -> Result<Self> {
        let node = Self::open(settings).await?;
        let log = |_, wake| ComputerLog::start(node.host.replication.clone(), None, wake);
        if node.replica_name().is_none()
            && let Err(error) = node.start_run(log).await
        {
            node.stop().await;
            return Err(error);
        }
        Ok(node)
    }

    /// Opens the data directory and listens. A lone computer then has no run: callers wait a moment
    /// for one, and are then told to try again.
    pub async fn open(settings: Settings) -> Result<Self> {
        crate::enrol(&settings).await?;
        let opened = tokio::task::spawn_blocking(|| Host::open(settings)).await;
        let host = opened.map_err(|cause| error!(Storage, "cannot open the store: {cause}"))??;
        let runs = Runs::new(Arc::new(host));
        let supervising = join(supervise(runs.clone()), follow_rotations(runs.clone()));
        let supervisor = Arc::new(AbortOnDropHandle::new(tokio::spawn(supervising.map(drop))));
        Ok(Self { host: runs.host.clone(), runs, follower_view: Arc::default(), supervisor })
    }

    /// Drops the current run of a lone computer, if any, and recovers another from the store. It
    /// returns once that takes requests. `log` makes the log that the run commits to.
    ///
    /// Cancelling it leaves the computer without a run.
    pub async fn start_run<L: CommitLog + Send + 'static>(
        &self,
        log: impl FnOnce(Arc<Store>, Wake) -> Result<L>,
    ) -> Result<()> {
        self.runs.start(rand::random(), log).await
    }

    /// Ends the current run as a crash would, and waits until nothing is left of it. What its log
    /// has not made durable is forgotten, and whoever waits for that is told that the outcome is
    /// unknown.
    ///
    /// Cancelling it ends only the wait.
    pub async fn drop_run(&self) {
        self.runs.abort().await;
    }

    /// Waits until a run or the replica stops by itself, and tells why. Then call `stop`, or start
    /// another run.
    pub async fn failed(&self) -> Error {
        let replication = &self.host.replication;
        let error = tokio::select! {
            biased;
            error = replication.failed() => error,
            error = self.runs.failed() => error,
        };
        match replication.replica() {
            Some(replica) => tokio::task::block_in_place(|| replica.condemn_if_damaged(error)),
            None => error,
        }
    }

    /// If this replica leads, waits a moment for another to take over. It never leads again.
    pub async fn hand_over(&self) {
        if let Some(replica) = self.host.replication.replica() {
            replica.retire().await;
        }
    }

    /// Stops in order: the lead, connections, the writer once it has committed all that it was
    /// given, the actors, and the store with a last sync.
    pub async fn stop(&self) {
        self.hand_over().await;
        self.supervisor.abort();
        let _changing = self.runs.changing.lock().await;
        let run = self.runs.current.send_replace(None).inspect(|run| run.stop());
        let is_lone = self.host.replication.replica().is_none();
        if is_lone {
            self.host.stop_listening();
        }
        if let Some(run) = &run {
            if !is_lone && timeout(LAST_COMMITS, run.ended()).await.is_err() {
                run.abort();
            }
            run.ended().await;
        }
        let mut is_sound = run.as_ref().map(|run| !run.failure().has_happened());
        // The last commits may have given the computer its first replica.
        if let Some(replica) = self.host.replication.replica() {
            self.host.stop_listening();
            let stopped = tokio::task::spawn_blocking(move || replica.stop()).await;
            is_sound = Some(is_sound != Some(false) && stopped.unwrap_or_default());
        }
        if is_sound == Some(true) {
            self.host.close_store().await;
        }
        self.host.close().await;
    }

    /// The name of this process's replica, if the computer has replicas.
    pub fn replica_name(&self) -> Option<String> {
        self.host.replication.replica().map(|replica| replica.name().to_owned())
    }

    pub fn name(&self) -> &str {
        self.host.name()
    }

    pub fn quic_address(&self) -> SocketAddr {
        self.host.bound.udp
    }

    /// Where it takes WebSockets, if it does.
    pub fn websocket_address(&self) -> Option<SocketAddr> {
        self.host.bound.websocket
    }

    /// A client inside this process, for a user whom the caller has authenticated. Like a front
    /// door's, its requests may overtake one that waits for plugins.
    pub async fn client(&self, user: &User) -> Result<Client> {
        self.host.client(user.clone()).await
    }

    /// Has `postroad console` get its links from `console`. Call it once.
    pub fn offer_console(&self, console: Arc<dyn Console>) {
        self.host.console.offer(console);
    }

    pub(crate) fn run(&self) -> Result<Arc<Run>> {
        self.runs.get()
    }
}

#[cfg(test)]
mod tests;
