//! Creating and deleting topics, and changing their subscribers.

use postroad_model::{
    Destinations, QueueName, QueueOptions, Result, Right, TopicInfo, User, error, limits, refuse,
};
use postroad_protocol::call;

use super::rule::Rule;
use crate::{
    Place, View,
    ledger::decider::Decider,
    records::{QueueRecord, SubscriberRecord},
    state::topics::mismatch,
};

impl Rule for call::CreateTopic {
    fn decide(self, ledger: &mut Decider<'_>, user: &User) -> Result<TopicInfo> {
        let options = QueueOptions::new().transactional(self.options.transactional);
        let path = ledger.create_queue(user, &self.topic, &options, true)?;
        Ok(ledger.view().describe_topic(ledger.view().topic(&path)?))
    }
}

impl Rule for call::DeleteTopic {
    fn decide(self, ledger: &mut Decider<'_>, user: &User) -> Result<()> {
        let topic = QueueRecord::clone(ledger.view().topic(&self.topic)?);
        ledger.view().require_on(user, Right::Manage, &topic)?;
        ledger.delete_queue(topic);
        Ok(())
    }
}

/// The right on a queue elsewhere is checked there, with each copy.
impl Rule for call::Subscribe {
    fn decide(self, ledger: &mut Decider<'_>, user: &User) -> Result<()> {
        let view = ledger.view();
        let topic = view.topic(&self.topic)?;
        view.require_on(user, Right::Receive, topic)?;
        self.options.check()?;
        Destinations::new([self.queue.clone()])?;
        let (queue, transactional) = (spelling(view, &self.queue), topic.properties.transactional);
        if let Place::Member(id) = view.known_place(&queue)? {
            let member = view.directory.get(id);
            let listed = member.and_then(|it| it.queue(queue.locator())).map(|it| it.transactional);
            // One that is not known to be transactional may have yet to be made.
            let declared =
                || member.and_then(|it| view.is_transactional_on(it, &queue)).filter(|it| *it);
            if listed.or_else(declared).is_some_and(|it| it != transactional) {
                return Err(mismatch(&queue, transactional));
            }
        } else if view.require_subscribable(user, &queue, transactional)?.number == topic.number {
            refuse!(InvalidArgument, "{queue} cannot subscribe to itself; name a queue");
        }
        let earlier = view.catalog.subscriber(topic.number, &queue);
        if let Some(earlier) = earlier {
            require_say(view, user, topic, earlier)?;
        } else if view.catalog.subscribers(topic.number).count() >= limits::SUBSCRIBERS {
            refuse!(
                LimitExceeded,
                "a topic has at most {} subscribers; unsubscribe some, or subscribe another topic that has the rest",
                limits::SUBSCRIBERS
            );
        }
        let record = SubscriberRecord {
            topic: topic.number,
            queue,
            user: user.clone(),
            orphaned: false,
            options: self.options,
            discarded: earlier.map_or(0, |it| it.discarded),
            last_discarded_at: earlier.and_then(|it| it.last_discarded_at),
        };
        ledger.catalog.put_subscriber(ledger.batch, record);
        Ok(())
    }
}

/// The copies that are on their way still arrive.
impl Rule for call::Unsubscribe {
    fn decide(self, ledger: &mut Decider<'_>, user: &User) -> Result<()> {
        let view = ledger.view();
        let (topic, queue) = (view.topic(&self.topic)?, spelling(view, &self.queue));
        let subscriber =
            view.catalog.subscriber(topic.number, &queue).cloned().ok_or_else(|| {
                error!(
                    SubscriberNotFound,
                    [ShowTopic],
                    "{queue} does not subscribe to {}; show the topic to see which queues do",
                    view.path(topic)
                )
            })?;
        require_say(view, user, topic, &subscriber)?;
        ledger.catalog.remove_subscriber(ledger.batch, &subscriber);
        Ok(())
    }
}

/// The one name that a subscriber goes by.
fn spelling(view: &View, queue: &QueueName) -> QueueName {
    view.local(queue).map_or_else(|_| view.outgoing_name(queue), |local| local.path)
}

/// A subscription is changed by whoever made it, by the administrator of the queue's computer, or by
/// a manager of the topic.
fn require_say(view: &View, user: &User, topic: &QueueRecord, it: &SubscriberRecord) -> Result<()> {
    let is_its_admin = user.name() == User::ADMIN
        && view.computer_of(&it.queue).is_some_and(|name| name == user.computer());
    if *user == it.user || is_its_admin {
        Ok(())
    } else {
        view.require_on(user, Right::Manage, topic)
    }
}
