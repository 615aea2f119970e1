//! What a computer that has the authority's key does unasked.

use std::sync::Arc;

use parking_lot::Mutex;
use postroad_core::{View, ledger::Management};
use postroad_model::{Result, User, error};

use super::{authority_calls::now, calls::Calls, cluster_calls::ClusterCalls};
use crate::DataDirectory;

/// Lasts as long as the run.
pub(crate) async fn do_holders_duties(
    calls: Arc<Calls>,
    directory: Arc<Mutex<Option<DataDirectory>>>,
) {
    let cluster = &calls.cluster;
    let mut access = cluster.changes.of_access();
    loop {
        let view = cluster.views.get();
        let outcome = match view.holds_authority(view.me.id) {
            true => cluster.end_lapsed_roles(&view).await,
            false => cluster.delete_key(&directory).await,
        };
        if let Err(error) = outcome {
            tracing::warn!("{error}");
        }
        if access.changed().await.is_err() {
            return;
        }
    }
}

impl ClusterCalls {
    async fn end_lapsed_roles(&self, view: &View) -> Result<()> {
        if view.ends_of_lapsed_roles(now())?.is_empty() {
            return Ok(());
        }
        let ended = self.decree(|view| view.ends_of_lapsed_roles(now())).await;
        ended.map_err(|cause| cause.prefixed("cannot end the role of a user who was removed: "))
    }

    async fn delete_key(&self, directory: &Arc<Mutex<Option<DataDirectory>>>) -> Result<()> {
        let _authority = self.authority.lock().await;
        let view = self.views.get();
        let is_stored = view.catalog.attachments.contains_key(View::AUTHORITY_KEY);
        let is_in_identity = self.keyring.has_founders_key();
        if !(is_stored || is_in_identity) || !view.must_give_up_authority() {
            return Ok(());
        }
        if is_stored {
            let delete = Management::Attach(View::AUTHORITY_KEY.into(), None);
            self.writer.manage(&User::new(User::ADMIN, &view.me.name)?, delete).await?;
        }
        if is_in_identity {
            let (keyring, directory) = (self.keyring.clone(), directory.clone());
            let delete =
                move || directory.lock().iter().try_for_each(|it| keyring.delete_founders_key(it));
            let stopping = |_| error!(ServiceUnavailable, "the computer is stopping");
            tokio::task::spawn_blocking(delete).await.map_err(stopping)??;
        }
        tracing::info!(
            "{} no longer holds the cluster's authority, and has deleted its key",
            view.me.name
        );
        Ok(())
    }
}
