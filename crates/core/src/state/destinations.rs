//! The destinations of a computer's outgoing queues.

use postroad_model::{QueueName, internal::Locator};
use rpds::{RedBlackTreeMapSync as Map, RedBlackTreeSetSync as Set};

use super::indexed::Tag;

/// The destination of each outgoing queue, as it was spelt when the queue was made.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OutgoingNames {
    by_number: Map<u32, QueueName>,
    /// The tags of its host and of its queue's name, and its number. What they mean is left to the
    /// directory, so a change of that changes nothing here.
    by_host: Set<(Tag, Option<Tag>, u32)>,
}

impl OutgoingNames {
    pub fn get(&self, number: &u32) -> Option<&QueueName> {
        self.by_number.get(number)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&u32, &QueueName)> {
        self.by_number.iter()
    }

    pub fn keys(&self) -> impl Iterator<Item = &u32> {
        self.by_number.keys()
    }

    /// Those whose host is spelt this way, and very rarely another.
    pub(crate) fn on_host(&self, host: &str) -> impl Iterator<Item = u32> + use<'_> {
        let host = Tag::of(host);
        let from_first = self.by_host.range((host, None, 0)..);
        from_first.take_while(move |it| it.0 == host).map(|it| it.2)
    }

    /// Those among them that have the queue name of `like`, or name their queue by number.
    pub(crate) fn alike(&self, host: &str, like: &QueueName) -> Vec<u32> {
        let (host, mut names) = (Tag::of(host), vec![None, name_of(like)]);
        names.dedup();
        let named = |name| self.by_host.range((host, name, 0)..=(host, name, u32::MAX));
        names.into_iter().flat_map(named).map(|it| it.2).collect()
    }

    pub(crate) fn insert(&mut self, number: u32, destination: QueueName) {
        self.by_host.insert_mut(place(number, &destination));
        self.by_number.insert_mut(number, destination);
    }

    pub(crate) fn remove(&mut self, number: u32) {
        if let Some(destination) = self.by_number.get(&number) {
            self.by_host.remove_mut(&place(number, destination));
            self.by_number.remove_mut(&number);
        }
    }
}

/// The computer of a queue, as the name spells it.
pub(crate) fn host_spelt(destination: &QueueName) -> String {
    destination.locator().host().map(|host| host.to_string().to_lowercase()).unwrap_or_default()
}

fn place(number: u32, destination: &QueueName) -> (Tag, Option<Tag>, u32) {
    (Tag::of(host_spelt(destination).as_str()), name_of(destination), number)
}

fn name_of(destination: &QueueName) -> Option<Tag> {
    match destination.locator() {
        Locator::Public(_, name) | Locator::Private(_, name) => Some(Tag::of(name.to_lowercase())),
        _ => None,
    }
}
