//! Calls about queues and outgoing queues.

use std::sync::Arc;

use postroad_core::{LocalQueue, Place, QueueId, View};
use postroad_model::{
    OutgoingInfo, Permission, QueueInfo, QueueName, Redirected, Result, Right, User,
    internal::Locator,
};
use postroad_protocol::Located;
use ractor::ActorRef;

use crate::{
    clock::Clock,
    run::{
        actors::Queues,
        handles::{Latest, Mailboxes, OutgoingMessage, QueueMessage, ask},
    },
};

const QUEUES_PER_PAGE: usize = 500;

pub(crate) struct QueueCalls {
    pub(crate) clock: Arc<Clock>,
    pub(crate) views: Latest<View>,
    pub(crate) mailboxes: Arc<Mailboxes>,
    pub(crate) queues: Arc<Queues>,
}

impl QueueCalls {
    pub(super) fn locate(&self, name: &QueueName) -> Result<Located> {
        let view = self.views.get();
        let (place, queue) = view.resolve(name)?;
        let computer = match (place, queue.locator().host()) {
            (Place::Here, _) | (_, None) => None,
            (_, Some(host)) => Some(view.member(&host.to_string())?.name.clone()),
        };
        Ok(Located { computer, queue })
    }

    pub(super) async fn show_queue(&self, user: &User, name: &QueueName) -> Result<QueueInfo> {
        let view = self.views.get();
        let queue = view.local(name)?;
        view.require(user, Right::Read, &queue)?;
        Ok(self.describe(&view, &queue).await)
    }

    pub(super) async fn list_queues(
        &self,
        user: &User,
        system: bool,
        after: Option<&QueueName>,
    ) -> Result<Vec<QueueInfo>> {
        let view = self.views.get();
        let place = |name: &QueueName| (matches!(name.locator(), Locator::System(_)), name.key());
        let after = after.map(place);
        let mut queues = view.local_queues(system);
        queues.retain(|queue| {
            Some(place(&queue.path)) > after && view.require(user, Right::Read, queue).is_ok()
        });
        queues.sort_by_cached_key(|queue| place(&queue.path));
        let page = queues.iter().take(QUEUES_PER_PAGE).map(|queue| self.describe(&view, queue));
        Ok(futures_util::future::join_all(page).await)
    }

    pub(super) async fn purge_queue(&self, user: &User, name: &QueueName) -> Result<u64> {
        let queue = self.views.get().purgeable(user, name)?;
        ask(&self.queues.actor(queue.id)?, |reply| QueueMessage::Purge(queue.subqueue, reply)).await
    }

    pub(super) fn permissions(
        &self,
        user: &User,
        name: Option<&QueueName>,
    ) -> Result<Vec<Permission>> {
        let view = self.views.get();
        let queue = name.map(|name| view.local(name)).transpose()?;
        match &queue {
            Some(queue) => view.require(user, Right::Read, queue)?,
            None => view.require_on_computer(user, Right::Read)?,
        }
        Ok(view.permissions(queue.map(|queue| queue.id)).to_vec())
    }

    pub(super) async fn list_outgoing(&self, user: &User) -> Result<Vec<OutgoingInfo>> {
        self.views.reading_the_computer(user)?;
        let mut all = self.mailboxes.describe_outgoing().await;
        // The queues of notices and returned messages are of interest only while they hold some.
        all.retain(|info| {
            info.bytes > 0 || !matches!(info.destination.locator(), Locator::System(_))
        });
        all.sort_by_cached_key(|info| info.destination.key());
        Ok(all)
    }

    pub(super) async fn purge_outgoing(&self, user: &User, destination: &QueueName) -> Result<u64> {
        let mut purged = 0;
        for actor in self.managed_outgoing(user, destination)? {
            purged += ask(&actor, OutgoingMessage::Purge).await?.redirected;
        }
        Ok(purged)
    }

    pub(super) async fn redirect(
        &self,
        user: &User,
        destination: &QueueName,
        to: &QueueName,
        include_in_doubt: bool,
    ) -> Result<Redirected> {
        let actors = self.managed_outgoing(user, destination)?;
        let to = self.views.get().redirect_target(to)?;
        let mut total = Redirected::default();
        for actor in actors {
            let part = ask(&actor, |reply| OutgoingMessage::Redirect {
                to: to.clone(),
                include_in_doubt,
                reply,
            })
            .await?;
            total.redirected += part.redirected;
            total.in_doubt += part.in_doubt;
            total.from_elsewhere += part.from_elsewhere;
        }
        Ok(total)
    }

    fn managed_outgoing(
        &self,
        user: &User,
        destination: &QueueName,
    ) -> Result<Vec<ActorRef<OutgoingMessage>>> {
        let view = self.views.get();
        view.require_on_computer(user, Right::Manage)?;
        Ok(view
            .require_outgoing(destination)?
            .into_iter()
            .filter_map(|number| self.mailboxes.outgoing(number))
            .collect())
    }

    async fn describe(&self, view: &View, queue: &LocalQueue) -> QueueInfo {
        let mut info = view.describe(queue);
        let depth = self.mailboxes.depth(queue.id, queue.subqueue.clone()).await;
        (info.messages, info.bytes, info.locked_messages) =
            (depth.messages, depth.bytes, depth.locked);
        (info.readers, info.subqueues) = (depth.readers, depth.subqueues);
        info.oldest_age = depth.oldest_arrival.map(|arrival| self.clock.now().since(arrival));
        if let (QueueId::Application(number), None) = (queue.id, &queue.subqueue) {
            let journal = self.mailboxes.depth(QueueId::Journal(number), None).await;
            (info.journal_messages, info.journal_bytes) = (journal.messages, journal.bytes);
        }
        info
    }
}
