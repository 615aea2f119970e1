//! The way in for messages that arrive over SRMP.

use postroad_core::{
    ledger::{
        Management, Proposal,
        srmp::{Import, StreamRecord},
    },
    records,
};
use postroad_model::{Result, User};

use crate::{Node, shared::stopping};

impl Node {
    /// Takes in a message as the user `srmp`, and returns once the outcome is on disk.
    /// Cancelling it does not withdraw the message.
    pub async fn import(&self, import: Import) -> Result<()> {
        let user = User::new(User::SRMP, self.name())?;
        let _room = self.shared.writer.room(1, import.draft.size()).await;
        let order = Box::new(Management::Import(Box::new(import)));
        self.shared.writer.decide(Proposal::Manage(user, order)).await.map(drop)
    }

    /// How far a lane has come, as far as that is on disk.
    pub async fn stream(&self, lane: &str) -> Result<Option<StreamRecord>> {
        let (shared, key) = (self.shared.clone(), StreamRecord::key(lane));
        let read = move || {
            shared.store.history(&key)?.map(|stored| records::decode(&key, &stored)).transpose()
        };
        let _turn = self.shared.disk_readers.acquire().await;
        self.shared.tasks.spawn_blocking(read).await.map_err(|_| stopping())?
    }
}
