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
        let turn = self.shared.disk_readers.acquire().await;
        let lane = self.shared.tasks.spawn_blocking(read).await.map_err(|_| stopping())?;
        drop(turn);
        lane
    }
}

#[cfg(test)]
mod tests {
    use std::{net::Ipv4Addr, sync::mpsc, time::Duration};

    use crate::{Node, Settings, writer::Pace};

    #[tokio::test]
    async fn a_position_is_told_only_once_all_earlier_commits_are_safe() {
        let data = tempfile::tempdir().unwrap();
        let settings = Settings {
            name: Some("hq".into()),
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            ..Settings::new(data.path().join("hq"))
        };
        let (node, (release, held)) = (Node::start(settings).await.unwrap(), mpsc::channel::<()>());
        node.shared.writer.submit(Vec::new(), Pace::Prompt, move |_| held.recv().unwrap());
        let early = tokio::time::timeout(Duration::from_millis(200), node.stream("lane")).await;
        release.send(()).unwrap();
        assert!(early.is_err());
        assert_eq!(node.stream("lane").await, Ok(None));
        node.stop().await;
    }
}
