//! A computer as its process sees it: a host, and the run that it has at the moment.

use std::{net::SocketAddr, sync::Arc};

use postroad_client::{Client, front_door::Console};
use postroad_core::pipeline::CommitLog;
use postroad_model::{Error, Result, User, error};
use postroad_store::Store;
use tokio::sync::{Mutex, watch};

use crate::{LocalLog, Settings, Wake, host::Host, run::Run, tasks::stopping};

/// A computer in this process. Clones are handles to the same one, and dropping the last drops
/// its run.
#[derive(Clone)]
pub struct Node {
    pub(crate) run: watch::Sender<Option<Arc<Run>>>,
    /// Held while a run starts or ends.
    changing: Arc<Mutex<()>>,
    pub(crate) host: Arc<Host>,
}

impl Node {
    /// Recovers a computer without replicas, and returns once it takes requests.
    pub async fn start(settings: Settings) -> Result<Self> {
        let node = Self::open(settings).await?;
        if let Err(error) = node.start_run(LocalLog::start).await {
            node.stop().await;
            return Err(error);
        }
        Ok(node)
    }

    /// Opens the data directory and listens, with no run. Callers wait a moment for one, and are
    /// then told to try again.
    pub async fn open(settings: Settings) -> Result<Self> {
        let opened = tokio::task::spawn_blocking(|| Host::open(settings)).await;
        let host = opened.map_err(|cause| error!(Storage, "cannot open the store: {cause}"))??;
        Ok(Self { run: watch::Sender::default(), changing: Arc::default(), host: Arc::new(host) })
    }

    /// Drops the current run, if any, and recovers another from the store. It returns once that
    /// takes requests. `log` makes the log that the run commits to.
    ///
    /// Cancelling it leaves the computer without a run.
    pub async fn start_run<L: CommitLog + Send + 'static>(
        &self,
        log: impl FnOnce(Arc<Store>, Wake) -> Result<L>,
    ) -> Result<()> {
        let _changing = self.changing.lock().await;
        self.run.send_replace(None).inspect(|run| run.abort());
        let run = Run::start(&self.host, log).await?;
        self.run.send_replace(Some(Arc::new(run)));
        Ok(())
    }

    /// Ends the current run as a crash would, and waits until nothing is left of it. What its log
    /// has not made durable is forgotten, and whoever waits for that is told that the outcome is
    /// unknown.
    ///
    /// Cancelling it ends only the wait.
    pub async fn drop_run(&self) {
        let _changing = self.changing.lock().await;
        if let Some(run) = self.run.send_replace(None) {
            run.abort();
            run.ended().await;
        }
    }

    /// Waits until a run stops by itself, and tells why. Then call `stop`, or start another run.
    pub async fn failed(&self) -> Error {
        let mut runs = self.run.subscribe();
        loop {
            let failure = runs.borrow_and_update().as_ref().map(|run| run.failure());
            tokio::select! {
                Some(error) = async { Some(failure?.wait().await) } => return error,
                _ = runs.changed() => {}
            }
        }
    }

    /// Stops in order: connections, the writer once it has committed all that it was given, the
    /// actors, and the store with a last sync.
    pub async fn stop(&self) {
        let _changing = self.changing.lock().await;
        let run = self.run.send_replace(None).inspect(|run| run.stop());
        self.host.stop_listening();
        if let Some(run) = run {
            run.ended().await;
            if !run.failure().has_happened() {
                self.host.close_store().await;
            }
        }
        self.host.close().await;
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

    /// A client inside this process, for a user whom the caller has authenticated.
    pub async fn client(&self, user: &User) -> Result<Client> {
        self.host.client(user.clone()).await
    }

    /// Has `postroad console` get its links from `console`. Call it once.
    pub fn offer_console(&self, console: Arc<dyn Console>) {
        self.host.console.offer(console);
    }

    pub(crate) fn run(&self) -> Result<Arc<Run>> {
        self.run.borrow().clone().ok_or_else(stopping)
    }
}

#[cfg(test)]
mod tests;
