//! Telling which of a topic's subscribers are behind.

use postroad_model::{OutgoingInfo, Result, Right, SubscriberInfo, TopicInfo, User};
use postroad_protocol::call;

use super::tasks::Task;
use crate::{Place, View, cluster::Topology};

/// A topic to describe, once the outgoing queues have said what they hold.
#[derive(Debug)]
pub struct TopicPlan {
    info: TopicInfo,
    /// Each with where it is, and the numbers of its outgoing queues.
    subscribers: Vec<(SubscriberInfo, Option<Place>, Vec<u32>)>,
}

impl Task for call::ShowTopic {
    type Plan = TopicPlan;

    fn plan(self, view: &View, user: &User) -> Result<TopicPlan> {
        let topic = view.topic(&self.topic)?;
        view.require_on(user, Right::Read, topic)?;
        let subscribers = view.catalog.subscribers(topic.number).map(|it| {
            let mut info =
                SubscriberInfo::new(it.queue.clone(), it.user.clone(), it.options.clone());
            (info.discarded, info.last_discarded_at) = (it.discarded, it.last_discarded_at);
            let place = view.reach(topic, it);
            info.problem = place.as_ref().err().map(|why| format!("it gets no copies, as {why}"));
            (info, place.ok(), view.outgoing(&it.queue))
        });
        Ok(TopicPlan { info: view.describe_topic(topic), subscribers: subscribers.collect() })
    }
}

impl TopicPlan {
    /// The outgoing queues to ask.
    pub fn outgoing(&self) -> impl Iterator<Item = u32> {
        self.subscribers.iter().flat_map(|(.., numbers)| numbers.iter().copied())
    }

    /// `answers` are those of the [`outgoing`](Self::outgoing) queues, in that order.
    pub fn finish(mut self, answers: Vec<Option<OutgoingInfo>>, topology: &Topology) -> TopicInfo {
        let mut answers = answers.into_iter();
        let describe = |(mut info, place, numbers): (SubscriberInfo, _, Vec<u32>)| {
            answers.by_ref().take(numbers.len()).flatten().for_each(|it| info.add_backlog(&it));
            if let Some(Place::Member(target)) = place {
                let path = topology.route(target).path.into_iter().filter(|id| *id != target);
                let routers = path.filter_map(|id| topology.view.directory.get(id));
                info.via = routers.map(|router| router.name.clone()).collect();
            }
            info
        };
        self.info.subscribers = Some(self.subscribers.into_iter().map(describe).collect());
        self.info
    }
}
