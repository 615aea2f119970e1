//! The way in for messages that arrive over SRMP.

use std::sync::Arc;

use postroad_core::{
    ledger::{
        Management, Proposal,
        srmp::{Import, StreamRecord},
    },
    records,
};
use postroad_model::{Result, User};

use super::handles::{Loader, Writer};

pub(crate) struct Importer {
    pub(super) writer: Writer,
    pub(super) loader: Arc<Loader>,
}

impl Importer {
    pub(crate) async fn import(&self, user: User, import: Import) -> Result<()> {
        let _room = self.writer.room(1, import.draft.size()).await;
        let order = Box::new(Management::Import(Box::new(import)));
        self.writer.decide(Proposal::Manage(user, order)).await.map(drop)
    }

    pub(crate) async fn stream(&self, lane: &str) -> Result<Option<StreamRecord>> {
        self.writer.catch_up().await;
        let key = StreamRecord::key(lane);
        let read = self.loader.read(move |store| {
            store.history(&key)?.map(|stored| records::decode(&key, &stored)).transpose()
        });
        read.await?
    }
}
