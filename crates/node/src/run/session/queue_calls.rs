//! Calls that ask the actors of queues and outgoing queues.

use std::sync::Arc;

use postroad_core::{
    LocalQueue, QueueId,
    audit::Act,
    calls::{self, QueuePlan, RedirectPlan, TopicPlan},
    cluster::Topology,
};
use postroad_model::{OutgoingInfo, QueueInfo, Redirected, Result, TopicInfo};

use crate::{
    clock::Clock,
    run::{
        actors::Queues,
        handles::{Mailboxes, OutgoingMessage, PendingAct, QueueMessage, ask, gather},
    },
};

pub(crate) struct QueueCalls {
    pub(crate) clock: Arc<Clock>,
    pub(crate) mailboxes: Arc<Mailboxes>,
    pub(crate) queues: Arc<Queues>,
}

impl QueueCalls {
    pub(super) async fn describe(&self, QueuePlan { queue, mut info }: QueuePlan) -> QueueInfo {
        let depth = self.mailboxes.depth(queue.id, queue.subqueue.clone()).await;
        (info.messages, info.bytes, info.locked_messages) =
            (depth.messages, depth.bytes, depth.locked);
        (info.readers, info.scheduled, info.subqueues) =
            (depth.readers, depth.scheduled, depth.subqueues);
        info.oldest_age = depth.oldest_arrival.map(|arrival| self.clock.now().since(arrival));
        if let (QueueId::Application(number), None) = (queue.id, &queue.subqueue) {
            let journal = self.mailboxes.depth(QueueId::Journal(number), None).await;
            (info.journal_messages, info.journal_bytes) = (journal.messages, journal.bytes);
        }
        info
    }

    pub(super) async fn list(&self, plans: Vec<QueuePlan>) -> Vec<QueueInfo> {
        gather(plans.into_iter().map(|plan| self.describe(plan)).collect()).await
    }

    pub(super) async fn purge(&self, queue: LocalQueue) -> Result<u64> {
        let actor = self.queues.actor(queue.id)?;
        ask(&actor, |reply| QueueMessage::Purge(queue.subqueue, act(), reply)).await
    }

    pub(super) async fn describe_topic(&self, plan: TopicPlan, topology: &Topology) -> TopicInfo {
        let describe = async |number| {
            ask(&self.mailboxes.outgoing(number)?, OutgoingMessage::Describe).await.ok()
        };
        let answers = gather(plan.outgoing().map(describe).collect()).await;
        plan.finish(answers, topology)
    }

    pub(super) async fn list_outgoing(&self) -> Vec<OutgoingInfo> {
        calls::listed_outgoing(self.mailboxes.describe_outgoing().await)
    }

    pub(super) async fn purge_outgoing(&self, numbers: Vec<u32>) -> Result<u64> {
        let mut purged = 0;
        for actor in numbers.into_iter().filter_map(|number| self.mailboxes.outgoing(number)) {
            purged += ask(&actor, |reply| OutgoingMessage::Purge(act(), reply)).await?.redirected;
        }
        Ok(purged)
    }

    pub(super) async fn redirect(&self, plan: RedirectPlan) -> Result<Redirected> {
        let RedirectPlan { outgoing, to, include_in_doubt } = plan;
        let mut total = Redirected::default();
        for actor in outgoing.into_iter().filter_map(|number| self.mailboxes.outgoing(number)) {
            let redirect = |reply| OutgoingMessage::Redirect {
                to: to.clone(),
                include_in_doubt,
                act: act(),
                reply,
            };
            let part = ask(&actor, redirect).await?;
            total.redirected += part.redirected;
            total.in_doubt += part.in_doubt;
            total.from_elsewhere += part.from_elsewhere;
        }
        Ok(total)
    }
}

/// A queue proposes its own sweep, so it is handed the audit record for that commit.
fn act() -> Act {
    PendingAct::current().expect("purges and redirects are audited").claim()
}
