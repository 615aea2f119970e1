//! Calls about the computer as a whole.

use std::sync::Arc;

use parking_lot::Mutex;
use postroad_core::{
    View, calls,
    cluster::{Topology, neighbours},
};
use postroad_model::{ComputerInfo, ComputerStatus, LinkInfo, Result};

use crate::{
    maintenance::Snapshot,
    run::{
        handles::{Latest, Loader},
        health::HealthCheck,
        link::Links,
    },
    status::Status,
};

pub(crate) struct ComputerCalls {
    pub(crate) status: Arc<Status>,
    pub(crate) health: Arc<HealthCheck>,
    pub(crate) views: Latest<View>,
    pub(crate) topologies: Latest<Arc<Topology>>,
    pub(crate) links: Arc<Links>,
    pub(crate) loader: Arc<Loader>,
}

impl ComputerCalls {
    pub(super) fn list(&self) -> Vec<ComputerInfo> {
        // The computer actor may be a commit behind the ledger.
        let topology = Topology { view: self.views.get(), ..(*self.topologies.get()).clone() };
        calls::listed_computers(&topology)
    }

    pub(super) fn list_links(&self) -> Vec<LinkInfo> {
        neighbours(&self.topologies.get(), &self.links.usage())
    }

    pub(super) fn status(&self) -> ComputerStatus {
        let (view, mut status) = (self.views.get(), self.status.describe());
        status.name = view.me.name.to_string();
        status.properties = view.catalog.computer.properties.clone();
        status.connected_to =
            self.links.up().iter().map(|link| link.peer.name.to_string()).collect();
        status.connected_to.sort();
        status.problems.extend(self.topologies.get().version_problems());
        status
    }

    /// Keeps a snapshot until the session ends, or takes another.
    pub(super) async fn take_snapshot(&self, kept: &Mutex<Option<Snapshot>>) -> Result<String> {
        let snapshot = self.loader.read(Snapshot::take).await??;
        Ok(kept.lock().insert(snapshot).name.clone())
    }
}
