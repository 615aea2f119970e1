//! What sessions hold: all of them together, and each by itself.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use postroad_core::{Access, ReaderId, View};
use postroad_model::{QueueName, Result, User, limits, refuse};
use postroad_protocol::Handle;
use tokio::sync::mpsc;

use super::{
    budgets::{Share, StagingBudget, UserBudgets},
    calls::Calls,
    readers::{Reader, Readers},
};
use crate::{
    Keyring,
    clock::Clock,
    maintenance::Snapshot,
    run::{
        actors::Queues,
        handles::{Latest, Loader, Outbound, QueueMessage, Writer, ask, tell},
        tunnel::Tunnels,
    },
    tasks::Tasks,
};

/// What the sessions of a run use to send and receive, and their budgets.
pub(crate) struct Sessions {
    pub(crate) clock: Arc<Clock>,
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) views: Latest<View>,
    pub(crate) writer: Writer,
    pub(crate) queues: Arc<Queues>,
    pub(crate) loader: Arc<Loader>,
    pub(crate) tunnels: Arc<Tunnels>,
    pub(crate) tasks: Tasks,
    pub(crate) calls: Calls,
    pub(crate) budgets: UserBudgets,
    pub(crate) staging: StagingBudget,
    pub(crate) readers_opened: AtomicU64,
}

/// What the two halves of a session have in common.
pub(super) struct Session {
    pub(super) sessions: Arc<Sessions>,
    pub(super) user: User,
    pub(super) share: Arc<Share>,
    pub(super) readers: Mutex<Readers>,
    /// For the backup that the client is making.
    pub(super) snapshot: Mutex<Option<Snapshot>>,
    /// Bounded by the limits on unanswered requests and on waiting reads.
    pub(super) outbound: mpsc::UnboundedSender<Outbound>,
}

impl Session {
    pub(super) async fn open(
        &self,
        handle: Handle,
        name: &QueueName,
        access: Access,
        exclusive: bool,
    ) -> Result<()> {
        let (sessions, view) = (&self.sessions, self.sessions.views.get());
        let queue = view.local(name)?;
        view.require_access(&self.user, access, &queue)?;
        let (id, subqueue) = (
            ReaderId(sessions.readers_opened.fetch_add(1, Ordering::Relaxed)),
            queue.subqueue.clone(),
        );
        let actor = sessions.queues.actor(queue.id)?;
        {
            let readers = &mut self.readers.lock().open;
            if readers.len() >= limits::READERS_PER_CONNECTION {
                refuse!(
                    LimitExceeded,
                    "a connection can have {} queues open; close some",
                    limits::READERS_PER_CONNECTION
                );
            }
            if readers.contains_key(&handle) {
                refuse!(InvalidHandle, "reader {handle} is already open");
            }
            // Before the queue hears of it, so that it is closed even if the session ends now.
            readers.insert(
                handle,
                Reader { id, queue, actor: actor.clone(), access, held: HashMap::new() },
            );
        }
        let opened = ask(&actor, |reply| QueueMessage::Open {
            reader: id,
            subqueue,
            access,
            exclusive,
            reply,
        })
        .await;
        opened.flatten().inspect_err(|_| drop(self.readers.lock().close(handle)))
    }

    /// Ends the waits of readers that lose their right. It never returns.
    pub(super) async fn watch_rights(&self) {
        let mut views = self.sessions.views.subscribe();
        while views.changed().await.is_ok() {
            let view = views.borrow_and_update().clone();
            for reader in
                self.readers.lock().all().filter(|reader| reader.check(&view, &self.user).is_err())
            {
                tell(&reader.actor, QueueMessage::Cancel(reader.id, None));
            }
        }
    }
}
