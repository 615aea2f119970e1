//! What a view says of topics, and who may subscribe to them.

use std::sync::Arc;

use postroad_model::{
    QueueName, Result, Right, TopicInfo, User, error,
    internal::{Locator, Part},
    refuse,
};

use crate::{
    Place, View,
    records::{QueueRecord, SubscriberRecord},
};

impl View {
    /// The topic of this computer that a name stands for.
    pub(crate) fn topic(&self, name: &QueueName) -> Result<&Arc<QueueRecord>> {
        let (place, name) = self.resolve(name)?;
        if place != Place::Here {
            let me = &self.me.name;
            refuse!(UnsupportedOperation, "{name} is not on {me}; ask the computer that it is on");
        }
        let found = self.catalog.find(name.locator()).filter(|_| *name.part() == Part::Main);
        match found {
            Some(queue) if queue.topic.is_none() => {
                refuse!(UnsupportedOperation, "{name} is a queue; name a topic")
            }
            _ => found.ok_or_else(|| {
                error!(
                    QueueNotFound,
                    [CreateTopic],
                    "there is no topic {name}; check the name, or create it"
                )
            }),
        }
    }

    pub(crate) fn require_on(&self, user: &User, right: Right, queue: &QueueRecord) -> Result<()> {
        if self.allows(&queue.permissions, user, right) {
            return Ok(());
        }
        self.require_in(&queue.permissions, user, right, Some(&self.path(queue)))
    }

    /// Without its subscribers.
    pub(crate) fn describe_topic(&self, topic: &QueueRecord) -> TopicInfo {
        let format_name =
            QueueName::new(Locator::List(topic.topic.unwrap_or_default()), Part::Main);
        let mut info = TopicInfo::new(self.path(topic), format_name, topic.created_at);
        info.transactional = topic.properties.transactional;
        info.subscriber_count = self.catalog.subscribers(topic.number).count() as u64;
        info
    }

    /// Checks that a user may subscribe a queue of this computer to a topic of this kind. That takes
    /// what it would take to send the messages on by hand.
    pub(crate) fn require_subscribable(
        &self,
        user: &User,
        name: &QueueName,
        transactional: bool,
    ) -> Result<&Arc<QueueRecord>> {
        let queue = self.application_queue(&self.local(name)?.path)?;
        self.require_on(user, Right::Send, queue)?;
        if queue.properties.transactional != transactional {
            return Err(mismatch(name, transactional));
        }
        Ok(queue)
    }

    /// Where a subscriber is, or why it gets no copies now.
    pub(crate) fn reach(
        &self,
        topic: &QueueRecord,
        subscriber: &SubscriberRecord,
    ) -> Result<Place> {
        if subscriber.orphaned {
            let user = &subscriber.user;
            refuse!(AccessDenied, "{user} subscribed it and was removed; subscribe it again");
        }
        self.require_on(&subscriber.user, Right::Receive, topic)?;
        Ok(self.resolve(&subscriber.queue)?.0)
    }
}

/// For a queue that is not of the kind of its topic.
pub(crate) fn mismatch(queue: &QueueName, topic_is_transactional: bool) -> postroad_model::Error {
    match topic_is_transactional {
        true => error!(
            TransactionUsage,
            "the topic is transactional and {queue} is not; subscribe a transactional queue"
        ),
        false => error!(
            TransactionUsage,
            "{queue} is transactional and the topic is not; subscribe a queue that is not"
        ),
    }
}
