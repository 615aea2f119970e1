//! The queues, users and settings of a computer.

use std::{collections::BTreeSet, ops::Bound, sync::Arc, time::Duration};

use bytes::Bytes;
use postroad_model::{Error, OrderedBy, QueueName, QueueProperties, error, internal::Locator};
use rpds::{RedBlackTreeMapSync as Map, RedBlackTreeSetSync as Set};

use super::{
    destinations::OutgoingNames,
    indexed::Tag,
    listing::{ListedQueue, tag_of},
    revision::Revision,
};
use crate::{
    QueueId,
    records::{ComputerRecord, QueueRecord, SubscriberRecord, UserRecord},
};

/// What administrators have set up on a computer.
///
/// Each commit that changes it publishes a copy. Its maps are persistent, so a copy has all but the
/// changed entries in common with the one before.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Catalog {
    pub computer: Arc<ComputerRecord>,
    pub users: Map<String, Arc<UserRecord>>,
    /// Named blobs. Some the rules never read, such as plugins. In others they keep small facts,
    /// such as a holder's invites and why the computer is shut out.
    pub attachments: Map<String, Bytes>,
    pub outgoing: OutgoingNames,
    /// The number that the next queue gets.
    pub next_queue: u32,
    queues: Map<u32, Arc<QueueRecord>>,
    /// By [`path_key`]. Deleted queues are neither here nor in the two that follow.
    numbers: Map<Box<str>, u32>,
    /// Those that the directory lists, by whether they are public and then by name in lower case.
    listed: Map<(bool, String), u32>,
    /// The public ones and the topics, by the tags of their GUIDs and labels.
    public: Set<(Tag, u32)>,
    /// The numbers of those that are topics.
    topics: Set<u32>,
    /// By the topic's number, and the key of the queue's name.
    subscribers: Map<(u32, String), Arc<SubscriberRecord>>,
    /// The name of the user that has each token's hash.
    tokens: Map<String, String>,
    /// Of what the directory lists.
    pub(crate) listing: Revision,
    /// Of all that could end a session or take a right from it.
    pub(crate) access: Revision,
}

impl Catalog {
    /// The queue with this number, even if it is being deleted.
    pub fn queue(&self, number: u32) -> Option<&Arc<QueueRecord>> {
        self.queues.get(&number)
    }

    /// The queues that exist, in the order of their paths.
    pub fn queues(&self) -> impl Iterator<Item = &Arc<QueueRecord>> {
        self.numbers.values().map(|number| &self.queues[number])
    }

    /// The same, beginning with the one that a path names, or with the next if there is none.
    pub(crate) fn queues_from(&self, path: &Locator) -> impl Iterator<Item = &Arc<QueueRecord>> {
        let first = match path {
            Locator::Public(_, name) => Bound::Included(path_key(true, name)),
            Locator::Private(_, name) => Bound::Included(path_key(false, name)),
            _ => Bound::Unbounded,
        };
        let numbers = self.numbers.range::<Box<str>, _>((first, Bound::Unbounded));
        numbers.map(|(_, number)| &self.queues[number])
    }

    pub(crate) fn topics(&self) -> impl Iterator<Item = &Arc<QueueRecord>> {
        self.topics.iter().map(|number| &self.queues[number])
    }

    /// In the order of their names.
    pub(crate) fn subscribers(&self, topic: u32) -> impl Iterator<Item = &Arc<SubscriberRecord>> {
        let from = self.subscribers.range((topic, String::new())..).map(|(_, it)| it);
        from.take_while(move |it| it.topic == topic)
    }

    pub(crate) fn subscriber(
        &self,
        topic: u32,
        queue: &QueueName,
    ) -> Option<&Arc<SubscriberRecord>> {
        self.subscribers.get(&(topic, queue.key()))
    }

    /// How many queues exist, and how many of those the directory lists.
    pub(crate) fn queue_counts(&self) -> (usize, usize) {
        (self.numbers.size(), self.listed.size())
    }

    /// What the directory is to list: the private queues, then the public ones, each by name.
    pub(crate) fn listings(&self) -> impl Iterator<Item = ListedQueue> {
        self.listed.values().filter_map(|number| self.queues[number].listing())
    }

    /// The public queues with a GUID or a label.
    pub(crate) fn public<'a>(
        &'a self,
        locator: &Locator,
    ) -> impl Iterator<Item = &'a Arc<QueueRecord>> {
        let tagged = |tag| self.public.range((tag, 0)..=(tag, u32::MAX));
        let queues = tag_of(locator).into_iter().flat_map(tagged).map(|it| &self.queues[&it.1]);
        queues.filter(|queue| queue.listing().is_some_and(|listing| listing.fits(locator)))
    }

    /// The queue that a locator names, whatever computer it names.
    pub fn find(&self, locator: &Locator) -> Option<&Arc<QueueRecord>> {
        let named = |public, name| self.numbers.get(&path_key(public, name));
        let queue = match locator {
            Locator::Public(_, name) => self.queue(*named(true, name)?),
            Locator::Private(_, name) => self.queue(*named(false, name)?),
            Locator::PrivateNumber(_, number) => self.queue(*number).filter(|q| q.guid.is_none()),
            Locator::PublicId(_) | Locator::List(_) => self.public(locator).next(),
            Locator::System(_) | Locator::Label(_) => None,
        };
        queue.filter(|queue| !queue.deleted)
    }

    /// The properties that govern a queue; for a journal, those of the queue that it belongs to.
    pub fn properties(&self, queue: QueueId) -> Option<&QueueProperties> {
        match queue {
            QueueId::Application(number) | QueueId::Journal(number) => {
                self.queue(number).map(|queue| &queue.properties)
            }
            QueueId::ComputerJournal => Some(&self.computer.journal),
            QueueId::DeadLetter => Some(&self.computer.dead_letter),
            QueueId::DeadXact => Some(&self.computer.dead_xact),
            QueueId::Outgoing(_) => None,
        }
    }

    /// What the machine of a queue or journal needs to know.
    pub fn rules(&self, queue: QueueId) -> Rules {
        let deleted = match queue {
            QueueId::Application(number) | QueueId::Journal(number) => {
                self.queue(number).is_none_or(|queue| queue.deleted)
            }
            _ => false,
        };
        let (retrying, retaining) = match queue {
            QueueId::Application(_) => (self.properties(queue), None),
            _ => (None, self.properties(queue)),
        };
        Rules {
            deleted,
            retain_age: retaining.and_then(|properties| properties.retain_age),
            retain_size: retaining.and_then(|properties| properties.retain_size),
            retry_limit: retrying.and_then(|properties| properties.retry_limit),
            ordered_by: retrying.and_then(|properties| properties.ordered_by),
        }
    }

    /// Whom a bearer token was made for. It may no longer hold.
    pub(crate) fn owner_of_token(&self, token_hash: &str) -> Option<&Arc<UserRecord>> {
        self.users.get(self.tokens.get(token_hash)?)
    }

    pub(crate) fn deleted_queues(&self) -> impl Iterator<Item = u32> {
        self.queues.values().filter(|queue| queue.deleted).map(|queue| queue.number)
    }

    pub(crate) fn put_queue(&mut self, queue: QueueRecord) {
        let (number, before) = (queue.number, self.queues.get(&queue.number).cloned());
        // A deletion does not count: the queue itself ends the reads that wait for it.
        if before.as_ref().is_some_and(|it| it.permissions != queue.permissions) {
            self.access.renew();
        }
        let path = path_key(queue.guid.is_some(), &queue.name);
        if !queue.deleted {
            self.numbers.insert_mut(path, number);
        } else if self.numbers.get(&path) == Some(&number) {
            self.numbers.remove_mut(&path);
        }
        if queue.topic.is_some() && !queue.deleted {
            self.topics.insert_mut(number);
        } else {
            self.topics.remove_mut(&number);
        }
        let listing = |queue: &QueueRecord| queue.listing().filter(|_| !queue.deleted);
        self.relist(before.as_deref().and_then(listing), listing(&queue));
        self.queues.insert_mut(number, Arc::new(queue));
    }

    pub(crate) fn forget_queue(&mut self, number: u32) {
        self.queues.remove_mut(&number);
    }

    pub(crate) fn put_subscriber(&mut self, record: SubscriberRecord) {
        self.subscribers.insert_mut((record.topic, record.queue.key()), Arc::new(record));
    }

    pub(crate) fn remove_subscriber(&mut self, record: &SubscriberRecord) {
        self.subscribers.remove_mut(&(record.topic, record.queue.key()));
    }

    pub(crate) fn put_user(&mut self, user: UserRecord) {
        let before = self.users.get(&user.name).cloned();
        let (none, after) = (BTreeSet::new(), &user.token_hashes);
        let earlier = before.as_ref().map_or(&none, |it| &it.token_hashes);
        let had = BTreeSet::from_iter(before.iter().flat_map(|it| it.known_tokens()));
        let has = BTreeSet::from_iter(user.known_tokens());
        for hash in had.difference(&has) {
            self.tokens.remove_mut(*hash);
        }
        for hash in has.difference(&had) {
            self.tokens.insert_mut((*hash).clone(), user.name.clone());
        }
        let only_gains = |before: &Arc<UserRecord>| {
            !user.suspended && before.secret_hash == user.secret_hash && earlier.is_subset(after)
        };
        if !before.as_ref().is_none_or(only_gains) {
            self.access.renew();
        }
        self.users.insert_mut(user.name.clone(), Arc::new(user));
    }

    pub(crate) fn remove_user(&mut self, name: &str) {
        for hash in self.users.get(name).iter().flat_map(|user| user.known_tokens()) {
            self.tokens.remove_mut(hash);
        }
        self.users.remove_mut(name);
        self.access.renew();
    }

    fn relist(&mut self, before: Option<ListedQueue>, after: Option<ListedQueue>) {
        if before == after {
            return;
        }
        let place = |queue: &ListedQueue| (queue.guid.is_some(), queue.name.to_lowercase());
        if let Some(queue) = before {
            self.listed.remove_mut(&place(&queue));
            for tag in queue.cluster_tags() {
                self.public.remove_mut(&(tag, queue.number));
            }
        }
        if let Some(queue) = after {
            self.listed.insert_mut(place(&queue), queue.number);
            queue.cluster_tags().for_each(|tag| self.public.insert_mut((tag, queue.number)));
        }
        self.listing.renew();
    }
}

/// A queue's path without its computer, in lower case.
fn path_key(public: bool, name: &str) -> Box<str> {
    [if public { "" } else { r"private$\" }, &name.to_lowercase()].concat().into()
}

/// What the machine of a queue or journal needs of its properties.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    pub deleted: bool,
    pub retain_age: Option<Duration>,
    pub retain_size: Option<u64>,
    pub retry_limit: Option<u32>,
    pub ordered_by: Option<OrderedBy>,
}

/// The error for any use of a queue after its deletion.
pub fn deleted() -> Error {
    error!(QueueDeleted, "the queue has been deleted; create it and open it again")
}
