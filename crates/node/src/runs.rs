//! The run that a host has at the moment, if any.

use std::sync::Arc;

use postroad_core::pipeline::CommitLog;
use postroad_model::{Error, Result};
use postroad_protocol::Epoch;
use postroad_store::Store;
use tokio::sync::{Mutex, watch};

use crate::{Wake, host::Host, run::Run, tasks::stopping};

/// Clones are handles to the same. Dropping the last drops the run.
#[derive(Clone)]
pub(crate) struct Runs {
    pub(crate) current: watch::Sender<Option<Arc<Run>>>,
    /// Held while a run starts or ends.
    pub(crate) changing: Arc<Mutex<()>>,
    pub(crate) host: Arc<Host>,
    /// Why one run could not be followed by the next.
    failure: watch::Sender<Option<Error>>,
}

impl Runs {
    pub(crate) fn new(host: Arc<Host>) -> Self {
        let (current, changing, failure) = Default::default();
        Self { current, changing, host, failure }
    }

    pub(crate) fn fail(&self, error: Error) {
        self.failure.send_replace(Some(error));
    }

    pub(crate) fn get(&self) -> Result<Arc<Run>> {
        self.current.borrow().clone().ok_or_else(stopping)
    }

    pub(crate) async fn start<L: CommitLog + Send + 'static>(
        &self,
        epoch: Epoch,
        log: impl FnOnce(Arc<Store>, Wake) -> Result<L>,
    ) -> Result<()> {
        let _changing = self.changing.lock().await;
        self.current.send_replace(None).inspect(|run| run.abort());
        let run = Run::start(&self.host, epoch, log).await?;
        self.current.send_replace(Some(Arc::new(run)));
        Ok(())
    }

    pub(crate) async fn abort(&self) {
        let _changing = self.changing.lock().await;
        if let Some(run) = self.current.send_replace(None) {
            self.host.arrivals.withhold();
            run.abort();
            run.ended().await;
        }
    }

    /// Waits until a run stops by itself, and tells why.
    pub(crate) async fn failed(&self) -> Error {
        let (mut runs, mut between) = (self.current.subscribe(), self.failure.subscribe());
        loop {
            if let Some(error) = between.borrow_and_update().clone() {
                return error;
            }
            let failure = runs.borrow_and_update().as_ref().map(|run| run.failure());
            tokio::select! {
                Some(error) = async { Some(failure?.wait().await) } => return error,
                _ = runs.changed() => {}
                _ = between.changed() => {}
            }
        }
    }
}
