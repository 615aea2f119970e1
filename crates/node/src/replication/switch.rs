//! What the host, the supervisor and a run's log share.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use postroad_model::{Error, Result};
use postroad_protocol::Tenure;
use postroad_replica::{Relayed, Replica, Site};
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinHandle,
};

use crate::tasks::stopping;

/// What the current run must say of the replicas. It is empty on a lone computer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Presence {
    /// That of the run, even once another leader has been elected.
    pub(crate) tenure: Option<Tenure>,
    pub(crate) addresses: Option<Vec<String>>,
    pub(crate) disk_problem: Option<String>,
}

pub(crate) struct Replication {
    pub(crate) site: Site,
    pub(crate) presence: watch::Sender<Presence>,
    pub(super) replica: watch::Sender<Option<Arc<Replica>>>,
    pub(super) relayed: mpsc::UnboundedSender<Relayed>,
    /// The term of the run's log, and a task that ends once that can commit no more.
    pub(super) leading: Mutex<Option<(u64, JoinHandle<()>)>>,
    /// Whom to answer once the run's log has become one of the other kind.
    pub(super) switching: Mutex<Option<oneshot::Sender<Result<()>>>>,
    /// Wakes the run's writer.
    pub(super) wake: Mutex<Option<Arc<dyn Fn() + Send + Sync>>>,
    /// Held while an invite or a return to a lone computer is under way.
    pub(super) changing: tokio::sync::Mutex<()>,
}

impl Replication {
    pub(crate) fn new(
        site: Site,
        replica: Option<Replica>,
        relayed: mpsc::UnboundedSender<Relayed>,
    ) -> Self {
        let (presence, leading, switching, wake, changing) = Default::default();
        let replica = watch::Sender::new(replica.map(Arc::new));
        Self { site, presence, replica, relayed, leading, switching, wake, changing }
    }

    pub(crate) fn replica(&self) -> Option<Arc<Replica>> {
        self.replica.borrow().clone()
    }

    /// Waits until the computer has replicas.
    pub(crate) async fn await_replica(&self) -> Arc<Replica> {
        let mut replicas = self.replica.subscribe();
        let found = replicas.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        found.expect("this has the sender")
    }

    /// Waits until this process has a replica that cannot go on, and tells why.
    pub(crate) async fn failed(&self) -> Error {
        let mut replicas = self.replica.subscribe();
        loop {
            let replica = replicas.borrow_and_update().clone();
            tokio::select! {
                Some(error) = async { Some(replica?.failed().await) } => return error,
                _ = replicas.changed() => {}
            }
        }
    }

    /// The term of the run's log, and a task that ends once that can commit no more.
    pub(crate) fn take_leading(&self) -> Option<(u64, JoinHandle<()>)> {
        self.leading.lock().take()
    }

    /// Waits until the log of a run that is still starting can commit no more.
    pub(crate) async fn log_ended(&self) {
        while !self.leading.lock().as_ref().is_some_and(|(_, task)| task.is_finished()) {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// Makes the computer a lone one, unless a replica has been invited meanwhile.
    pub(crate) async fn disband(&self) -> Result<bool> {
        let _changing = self.changing.lock().await;
        if !self.replica().is_some_and(|replica| replica.is_alone()) {
            return Ok(false);
        }
        self.switch().await.map(|()| true)
    }

    /// Has the run's log change its kind between two commits. Hold `changing`.
    pub(super) async fn switch(&self) -> Result<()> {
        let (done, switched) = oneshot::channel();
        {
            // The log takes this lock as it ends, and then drops any request.
            let wake = self.wake.lock();
            let wake = wake.as_ref().ok_or_else(stopping)?;
            *self.switching.lock() = Some(done);
            wake();
        }
        switched.await.map_err(|_| stopping())?
    }
}
