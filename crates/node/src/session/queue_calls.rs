//! Calls about queues and outgoing queues.

use postroad_core::{LocalQueue, Place, QueueId, View};
use postroad_model::{
    OutgoingInfo, Permission, QueueInfo, QueueName, Redirected, Result, Right, internal::Locator,
};
use postroad_protocol::Located;
use ractor::ActorRef;

use super::Session;
use crate::actors::{ask, outgoing::OutgoingMessage, queue::QueueMessage};

const QUEUES_PER_PAGE: usize = 500;

impl Session {
    pub(super) fn locate(&self, name: &QueueName) -> Result<Located> {
        let view = self.shared.view();
        let (place, queue) = view.resolve(name)?;
        let computer = match (place, queue.locator().host()) {
            (Place::Here, _) | (_, None) => None,
            (_, Some(host)) => Some(view.member(&host.to_string())?.name.clone()),
        };
        Ok(Located { computer, queue })
    }

    pub(super) async fn show_queue(&self, name: &QueueName) -> Result<QueueInfo> {
        let view = self.shared.view();
        let queue = view.local(name)?;
        view.require(&self.user, Right::Read, &queue)?;
        Ok(self.describe(&view, &queue).await)
    }

    pub(super) async fn list_queues(
        &self,
        system: bool,
        after: Option<&QueueName>,
    ) -> Result<Vec<QueueInfo>> {
        let view = self.shared.view();
        let place = |name: &QueueName| (matches!(name.locator(), Locator::System(_)), name.key());
        let after = after.map(place);
        let mut queues = view.local_queues(system);
        queues.retain(|queue| {
            Some(place(&queue.path)) > after && view.require(&self.user, Right::Read, queue).is_ok()
        });
        queues.sort_by_cached_key(|queue| place(&queue.path));
        let page = queues.iter().take(QUEUES_PER_PAGE).map(|queue| self.describe(&view, queue));
        Ok(futures_util::future::join_all(page).await)
    }

    pub(super) async fn purge_queue(&self, name: &QueueName) -> Result<u64> {
        let queue = self.shared.view().purgeable(&self.user, name)?;
        ask(&self.shared.actors.queue(&self.shared, queue.id)?, |reply| {
            QueueMessage::Purge(queue.subqueue, reply)
        })
        .await
    }

    pub(super) fn permissions(&self, name: Option<&QueueName>) -> Result<Vec<Permission>> {
        let view = self.shared.view();
        let queue = name.map(|name| view.local(name)).transpose()?;
        match &queue {
            Some(queue) => view.require(&self.user, Right::Read, queue)?,
            None => view.require_on_computer(&self.user, Right::Read)?,
        }
        Ok(view.permissions(queue.map(|queue| queue.id)).to_vec())
    }

    pub(super) async fn list_outgoing(&self) -> Result<Vec<OutgoingInfo>> {
        self.reading_the_computer()?;
        let mut all = self.shared.actors.describe_outgoing().await;
        // The queues of notices and returned messages are of interest only while they hold some.
        all.retain(|info| {
            info.bytes > 0 || !matches!(info.destination.locator(), Locator::System(_))
        });
        all.sort_by_cached_key(|info| info.destination.key());
        Ok(all)
    }

    pub(super) async fn purge_outgoing(&self, destination: &QueueName) -> Result<u64> {
        let mut purged = 0;
        for actor in self.managed_outgoing(destination)? {
            purged += ask(&actor, OutgoingMessage::Purge).await?.redirected;
        }
        Ok(purged)
    }

    pub(super) async fn redirect(
        &self,
        destination: &QueueName,
        to: &QueueName,
        include_in_doubt: bool,
    ) -> Result<Redirected> {
        let actors = self.managed_outgoing(destination)?;
        let to = self.shared.view().redirect_target(to)?;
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

    fn managed_outgoing(&self, destination: &QueueName) -> Result<Vec<ActorRef<OutgoingMessage>>> {
        let view = self.shared.view();
        view.require_on_computer(&self.user, Right::Manage)?;
        Ok(view
            .require_outgoing(destination)?
            .into_iter()
            .filter_map(|number| self.shared.actors.outgoing(number))
            .collect())
    }

    async fn describe(&self, view: &View, queue: &LocalQueue) -> QueueInfo {
        let mut info = view.describe(queue);
        let depth = self.shared.actors.depth(queue.id, queue.subqueue.clone()).await;
        (info.messages, info.bytes, info.locked_messages) =
            (depth.messages, depth.bytes, depth.locked);
        (info.readers, info.subqueues) = (depth.readers, depth.subqueues);
        info.oldest_age =
            depth.oldest_arrival.map(|arrival| self.shared.clock.now().since(arrival));
        if let (QueueId::Application(number), None) = (queue.id, &queue.subqueue) {
            let journal = self.shared.actors.depth(QueueId::Journal(number), None).await;
            (info.journal_messages, info.journal_bytes) = (journal.messages, journal.bytes);
        }
        info
    }
}
