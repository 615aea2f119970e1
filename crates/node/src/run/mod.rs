//! What lasts for one recovery: an epoch, the writer, the actors, links, sessions and tunnels.
//!
//! Each part is a struct of the handles that it uses, and `start` wires them together. From the
//! bottom up:
//!
//! - `handles` are the ways to the writer, the actors and the store, and the latest view.
//! - `submitter` has plugins asked about proposals, and `routing` about departures.
//! - `link` serves one peer, and `tunnel` carries sessions between computers over links.
//! - `actors` wrap the machines of the computer, and of each queue, journal and outgoing queue.
//! - `writer` is the thread on which the ledger decides, and which tells the actors of each commit.
//! - `session` serves one client, and `entrance` gives each new connection to a session or a link.

mod actors;
mod ending;
mod entrance;
mod handles;
mod health;
mod holders;
mod import;
mod link;
mod metrics;
mod policy;
mod recover;
mod routing;
mod session;
mod start;
mod submitter;
mod tunnel;
mod writer;

use std::sync::Arc;

use postroad_core::View;
use tokio_util::sync::CancellationToken;

pub(crate) use self::health::not_running;
use self::{
    handles::{Changes, Latest, RunFailure, Writer},
    health::HealthCheck,
    import::Importer,
    metrics::Metrics,
};
use crate::tasks::Tasks;

/// One life of a computer. Dropping it aborts it.
pub(crate) struct Run {
    pub(crate) views: Latest<View>,
    pub(crate) changes: Changes,
    pub(crate) health: Arc<HealthCheck>,
    pub(crate) metrics: Metrics,
    pub(crate) importer: Importer,
    tasks: Tasks,
    pub(crate) writer: Writer,
    failure: RunFailure,
    ended: CancellationToken,
}

impl Run {
    /// Begins to end it. The writer first commits all that it has been given.
    pub(crate) fn stop(&self) {
        self.tasks.stop();
    }

    /// Begins to end it, waiting for neither the ledger nor the log.
    pub(crate) fn abort(&self) {
        self.tasks.stop();
        self.writer.abort();
    }

    /// Waits until its tasks, its actors and its writer have ended.
    pub(crate) async fn ended(&self) {
        self.ended.cancelled().await;
    }

    pub(crate) fn failure(&self) -> RunFailure {
        self.failure.clone()
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.abort();
    }
}
