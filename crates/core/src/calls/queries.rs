//! Calls that only read the catalog and the directory.

use bytes::Bytes;
use postroad_model::{Permission, PublicQueue, Result, Right, TopicInfo, User, UserInfo, Warning};
use postroad_protocol::{
    call::{self, AnyQuery, Call, Located},
    each_query,
};

use crate::{Place, View};

/// The rule of a call that a view can answer.
pub trait Query: Call {
    /// Checks that the user may know, and answers.
    fn answer(self, view: &View, user: &User) -> Result<Self::Answer>;
}

/// The JSON of the answer to any query.
pub fn answer(query: AnyQuery, view: &View, user: &User) -> Result<Bytes> {
    fn encoded<Q: Query>(query: Q, view: &View, user: &User) -> Result<Bytes> {
        query.answer(view, user).map(Q::encode_answer)
    }
    each_query!(query, |query| encoded(query, view, user))
}

impl Query for call::Ping {
    fn answer(self, _: &View, _: &User) -> Result<()> {
        Ok(())
    }
}

/// It needs no right: the queue's own computer judges what the user then asks of it.
impl Query for call::Locate {
    fn answer(self, view: &View, _: &User) -> Result<Located> {
        let (place, queue) = view.resolve(&self.queue)?;
        let computer = match (place, queue.locator().host()) {
            (Place::Here, _) | (_, None) => None,
            (_, Some(host)) => Some(view.member(&host.to_string())?.name.clone()),
        };
        Ok(Located { computer, queue })
    }
}

impl Query for call::ListPublicQueues {
    fn answer(self, view: &View, user: &User) -> Result<Vec<PublicQueue>> {
        view.require_on_computer(user, Right::Read)?;
        Ok(view.public_queues())
    }
}

/// A topic that the user may not read is left out.
impl Query for call::ListTopics {
    fn answer(self, view: &View, user: &User) -> Result<Vec<TopicInfo>> {
        let readable =
            view.catalog.topics().filter(|it| view.allows(&it.permissions, user, Right::Read));
        let mut topics = Vec::from_iter(readable.map(|topic| view.describe_topic(topic)));
        topics.sort_by_cached_key(|topic| topic.path.key());
        Ok(topics)
    }
}

impl Query for call::CheckSubscriber {
    fn answer(self, view: &View, user: &User) -> Result<Vec<Warning>> {
        let Self { queue: name, topic_computer, transactional } = self;
        let queue = view.require_subscribable(user, &name, transactional)?;
        // The topic's computer is believed only about its own users.
        let system = User::new(User::SYSTEM, &topic_computer)?;
        let is_believed = [user.computer(), &view.me.name].contains(&system.computer());
        if is_believed || view.allows(&queue.permissions, &system, Right::Send) {
            return Ok(Vec::new());
        }
        let message = format!(
            "{name} is closed to the topic's computer, so its copies will become dead letters; grant {system} the send right on it"
        );
        Ok(vec![Warning::new("subscriber_closed", message)])
    }
}

impl Query for call::Permissions {
    fn answer(self, view: &View, user: &User) -> Result<Vec<Permission>> {
        let queue = self.queue.map(|name| view.local(&name)).transpose()?;
        match &queue {
            Some(queue) => view.require(user, Right::Read, queue)?,
            None => view.require_on_computer(user, Right::Read)?,
        }
        Ok(view.permissions(queue.map(|queue| queue.id)).to_vec())
    }
}

impl Query for call::ListUsers {
    fn answer(self, view: &View, user: &User) -> Result<Vec<UserInfo>> {
        view.require_administrator(user)?;
        let users = &view.catalog.users;
        let describe = |name: &str| {
            let (record, mut info) = (users.get(name), UserInfo::default());
            info.name = format!("{name}@{}", view.me.name);
            info.created_at = record.and_then(|record| record.created_at);
            info.suspended = record.is_some_and(|record| record.suspended);
            info.tokens = record.map_or(0, |record| record.token_hashes.len() as u64);
            info
        };
        // `admin` has a record only once it has a profile or a token.
        let others = users.keys().map(String::as_str).filter(|name| *name != User::ADMIN);
        Ok([User::ADMIN].into_iter().chain(others).map(describe).collect())
    }
}
