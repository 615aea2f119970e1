//! What the directory says of a queue, and which names find it there.

use postroad_model::{
    PublicQueue, QueueName,
    internal::{Host, Locator, Part},
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    indexed::{Tag, Tagged},
    records::QueueRecord,
};

/// A queue that others need to know of: a public one, a topic, or a transactional private one. A source must
/// see that the name and the number of the latter are one queue, or it would give it two lanes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListedQueue {
    pub number: u32,
    pub name: String,
    pub guid: Option<Uuid>,
    pub label: String,
    pub service_type: Option<Uuid>,
    pub transactional: bool,
    pub base_priority: i16,
    /// For a topic, the GUID of its `DL=` name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<Uuid>,
}

impl ListedQueue {
    pub(crate) fn path(&self, computer: &str) -> QueueName {
        let locator = if self.guid.is_some() { Locator::Public } else { Locator::Private };
        QueueName::new(locator(Host::Name(computer.to_owned()), self.name.clone()), Part::Main)
    }

    pub(crate) fn public(&self, computer: &str) -> Option<PublicQueue> {
        let format_name = QueueName::new(Locator::PublicId(self.guid?), Part::Main);
        let mut queue = PublicQueue::new(self.path(computer), format_name);
        queue.label.clone_from(&self.label);
        (queue.service_type, queue.transactional) = (self.service_type, self.transactional);
        Some(queue)
    }

    /// Whether a locator names it, given that any host in the locator is its computer.
    pub(crate) fn fits(&self, locator: &Locator) -> bool {
        let same =
            |one: &str, other: &str| one == other || one.to_lowercase() == other.to_lowercase();
        match (locator, self.guid) {
            (Locator::Public(_, name), Some(_)) | (Locator::Private(_, name), None) => {
                same(&self.name, name)
            }
            (Locator::List(wanted), _) => self.topic == Some(*wanted),
            (Locator::Label(label), Some(_)) => same(&self.label, label),
            (Locator::PublicId(wanted), Some(guid)) => guid == *wanted,
            (Locator::PrivateNumber(_, number), None) => self.number == *number,
            _ => false,
        }
    }

    /// The tags of the locators that fit it and name no computer.
    pub(crate) fn cluster_tags(&self) -> impl Iterator<Item = Tag> + use<> {
        let public = self.guid.map(|guid| [Tag::of(guid), label_tag(&self.label)]);
        public.into_iter().flatten().chain(self.topic.map(Tag::of))
    }
}

impl Tagged for ListedQueue {
    fn tags(&self) -> impl Iterator<Item = Tag> {
        let number = self.guid.is_none().then(|| Tag::of(self.number));
        self.cluster_tags().chain([name_tag(&self.name)]).chain(number)
    }
}

/// The tag of the listings that a locator fits, if it can fit any.
pub(crate) fn tag_of(locator: &Locator) -> Option<Tag> {
    match locator {
        Locator::Public(_, name) | Locator::Private(_, name) => Some(name_tag(name)),
        Locator::Label(label) => Some(label_tag(label)),
        Locator::PublicId(guid) | Locator::List(guid) => Some(Tag::of(guid)),
        Locator::PrivateNumber(_, number) => Some(Tag::of(number)),
        Locator::System(_) => None,
    }
}

fn name_tag(name: &str) -> Tag {
    Tag::of(("name", name.to_lowercase()))
}

fn label_tag(label: &str) -> Tag {
    Tag::of(("label", label.to_lowercase()))
}

impl QueueRecord {
    pub(crate) fn listing(&self) -> Option<ListedQueue> {
        let (public, properties) = (self.guid.is_some(), &self.properties);
        // Listing a set-up's private queue would make every member send its record to every other.
        let is_transactional = properties.transactional && !self.is_declared();
        (public || is_transactional || self.topic.is_some()).then(|| ListedQueue {
            number: self.number,
            name: self.name.clone(),
            guid: self.guid,
            label: if public { properties.label.clone() } else { String::new() },
            service_type: properties.service_type.filter(|_| public),
            transactional: properties.transactional,
            base_priority: if public { properties.base_priority } else { 0 },
            topic: self.topic,
        })
    }
}
