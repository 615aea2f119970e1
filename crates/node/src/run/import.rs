//! The way in for messages that a front door brings from outside the cluster.

use std::sync::Arc;

use postroad_core::{SequenceRecord, records};
use postroad_model::{Result, User};
use postroad_protocol::import::{Import, Imported, Progress};

use super::handles::{Loader, Writer};
use crate::tasks::stopping;

pub(crate) struct Importer {
    pub(super) writer: Writer,
    pub(super) loader: Arc<Loader>,
}

impl Importer {
    pub(crate) async fn import(&self, user: User, import: Import) -> Result<Imported> {
        // Plugins are asked about it only once the pipeline holds it.
        let _room = self.writer.room_to_wait(1, import.draft.memory_size()).await;
        self.writer.import(user, import).await
    }

    pub(crate) async fn progress(&self, user: &User, producer: &str) -> Result<Progress> {
        if !self.writer.catch_up().await {
            return Err(stopping());
        }
        let key = SequenceRecord::key(user, producer);
        let read = self.loader.read(move |store| {
            store.history(&key)?.map(|stored| records::decode(&key, &stored)).transpose()
        });
        let sequence: Option<SequenceRecord> = read.await??;
        Ok(sequence.unwrap_or_default().progress())
    }
}
