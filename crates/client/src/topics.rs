//! Managing topics. A topic is sent to like a queue, and its rights are changed like a queue's.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use postroad_model::error;
use postroad_protocol::call;

use crate::{
    Client, ErrorKind, QueueName, Result, SubscriberInfo, SubscriberOptions, ToQueueName,
    TopicInfo, TopicOptions, Warning, names::qualify,
};

/// How long to wait for a computer whose answer only adds to that of the topic's.
const PATIENCE: Duration = Duration::from_secs(5);

/// # Topics
///
/// A cancelled call is done in full or not at all.
impl Client {
    /// Creates a topic. What is sent to it goes to each queue that subscribes.
    ///
    /// ```no_run
    /// # use postroad_client::{Client, Draft, SubscriberOptions, TopicOptions};
    /// # async fn example(client: Client) -> postroad_client::Result<()> {
    /// client.create_topic("prices", TopicOptions::new()).await?;
    /// let northern = SubscriberOptions::new().header("region", "north".parse()?);
    /// client.subscribe_queue("prices", "prices@shop1", northern).await?;
    /// client.send("prices", Draft::new("apples 1.20").header("region", "north")).await?;
    /// # Ok(()) }
    /// ```
    pub async fn create_topic(
        &self,
        topic: impl ToQueueName,
        options: TopicOptions,
    ) -> Result<TopicInfo> {
        self.call_on_queue(topic, |topic| call::CreateTopic { topic, options }).await
    }

    /// The computer's topics that the user may see, without their subscribers.
    pub async fn topics(&self) -> Result<Vec<TopicInfo>> {
        self.query(call::ListTopics {}).await
    }

    /// Describes a topic, and how far behind each subscriber is. It also asks the routers on the way
    /// what they hold.
    pub async fn topic(&self, topic: impl ToQueueName) -> Result<TopicInfo> {
        let mut info = self.query_on_queue(topic, |topic| call::ShowTopic { topic }).await?;
        // The topic's computer keeps a transactional copy until it has arrived, and so knows all.
        if let Some(subscribers) = info.subscribers.as_mut().filter(|_| !info.transactional) {
            for router in BTreeSet::from_iter(subscribers.iter().flat_map(|it| it.via.clone())) {
                self.add_backlogs_of(&router, subscribers).await;
            }
        }
        Ok(info)
    }

    /// Deletes a topic and its subscriptions. Copies that are on their way still arrive.
    pub async fn delete_topic(&self, topic: impl ToQueueName) -> Result<()> {
        self.call_on_queue(topic, |topic| call::DeleteTopic { topic }).await
    }

    /// Has a queue or another topic get a copy of each later message that fits the options. If it
    /// subscribes already, the options are replaced.
    ///
    /// The user needs the `receive` right on the topic and the `send` right on the queue, now and for
    /// each copy. If the queue's computer cannot be asked, or would refuse the topic's, that is a warning.
    pub async fn subscribe_queue(
        &self,
        topic: impl ToQueueName,
        queue: impl ToQueueName,
        options: SubscriberOptions,
    ) -> Result<Vec<Warning>> {
        let (session, topic) = self.locate(topic.to_queue_name()?).await?;
        let queue = qualify(&queue.to_queue_name()?, &self.identity().computer);
        let info = session.call(call::ShowQueue { queue: topic.clone() }).await?;
        let (computer, transactional) =
            (session.identity.computer.clone(), info.properties.transactional);
        let warnings = self.check_subscriber(&queue, computer, transactional).await?;
        session.call(call::Subscribe { topic, queue, options }).await?;
        Ok(warnings)
    }

    /// Ends a subscription. Copies that are on their way still arrive.
    pub async fn unsubscribe_queue(
        &self,
        topic: impl ToQueueName,
        queue: impl ToQueueName,
    ) -> Result<()> {
        let queue = qualify(&queue.to_queue_name()?, &self.identity().computer);
        self.call_on_queue(topic, |topic| call::Unsubscribe { topic, queue }).await
    }

    async fn check_subscriber(
        &self,
        queue: &QueueName,
        topic_computer: String,
        transactional: bool,
    ) -> Result<Vec<Warning>> {
        let check = self.call_on_queue(queue, |queue| call::CheckSubscriber {
            queue,
            topic_computer,
            transactional,
        });
        match patiently(check).await {
            Err(error) if error.kind() == ErrorKind::ComputerUnreachable => {
                let message = format!(
                    "{queue} could not be checked, as {}; if it does not exist or refuses them, its copies become dead letters",
                    error.cause()
                );
                Ok(vec![Warning::new("subscriber_unchecked", message)])
            }
            checked => checked,
        }
    }

    async fn add_backlogs_of(&self, router: &str, subscribers: &mut [SubscriberInfo]) {
        let list = async { self.session_with(router).await?.call(call::ListOutgoing {}).await };
        let held = patiently(list).await;
        let held = held
            .map(|all| BTreeMap::from_iter(all.into_iter().map(|it| (it.destination.key(), it))));
        for subscriber in subscribers.iter_mut().filter(|it| it.via.iter().any(|it| it == router)) {
            match &held {
                Ok(held) => held
                    .get(&subscriber.queue.key())
                    .into_iter()
                    .for_each(|it| subscriber.add_backlog(it)),
                Err(error) => {
                    let problem =
                        || format!("more may wait on {router}, which could not be asked: {error}");
                    subscriber.problem.get_or_insert_with(problem);
                }
            }
        }
    }
}

async fn patiently<T>(asking: impl Future<Output = Result<T>>) -> Result<T> {
    let silent = |_| error!(ComputerUnreachable, "its computer did not answer in time");
    tokio::time::timeout(PATIENCE, asking).await.map_err(silent)?
}
