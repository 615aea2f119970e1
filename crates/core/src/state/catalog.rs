//! The queues, users and settings of a computer.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use postroad_model::{Error, QueueName, QueueProperties, error, internal::Locator};
use rpds::RedBlackTreeMapSync as Map;

use crate::{
    QueueId,
    records::{ComputerRecord, QueueRecord, UserRecord},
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
    /// such as the founder's invites and why the computer is shut out.
    pub attachments: Map<String, Bytes>,
    /// The destination of each outgoing queue.
    pub outgoing: Map<u32, QueueName>,
    /// The number that the next queue gets.
    pub next_queue: u32,
    queues: Map<u32, Arc<QueueRecord>>,
    /// By whether they are public, then by name in lower case. Deleted queues are not here.
    numbers: Map<(bool, Arc<str>), u32>,
}

impl Catalog {
    /// The queue with this number, even if it is being deleted.
    pub fn queue(&self, number: u32) -> Option<&Arc<QueueRecord>> {
        self.queues.get(&number)
    }

    /// The queues that exist: the private ones, then the public ones, each by name.
    pub fn queues(&self) -> impl Iterator<Item = &Arc<QueueRecord>> {
        self.numbers.values().map(|number| &self.queues[number])
    }

    /// The queue that a locator names, whatever computer it names.
    pub fn find(&self, locator: &Locator) -> Option<&Arc<QueueRecord>> {
        let named = |public, name: &str| self.numbers.get(&(public, name.to_lowercase().into()));
        let queue = match locator {
            Locator::Public(_, name) => self.queue(*named(true, name)?),
            Locator::Private(_, name) => self.queue(*named(false, name)?),
            Locator::PrivateNumber(_, number) => self.queue(*number).filter(|q| q.guid.is_none()),
            Locator::PublicId(guid) => self.queues().find(|queue| queue.guid == Some(*guid)),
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
        }
    }

    /// The user that a bearer token lets in.
    pub fn user_with_token(&self, token_hash: &str) -> Option<&Arc<UserRecord>> {
        self.users.values().find(|user| !user.suspended && user.token_hashes.contains(token_hash))
    }

    pub(crate) fn deleted_queues(&self) -> impl Iterator<Item = u32> {
        self.queues.values().filter(|queue| queue.deleted).map(|queue| queue.number)
    }

    pub(crate) fn put_queue(&mut self, queue: QueueRecord) {
        let name = (queue.guid.is_some(), queue.name.to_lowercase().into());
        if !queue.deleted {
            self.numbers.insert_mut(name, queue.number);
        } else if self.numbers.get(&name) == Some(&queue.number) {
            self.numbers.remove_mut(&name);
        }
        self.queues.insert_mut(queue.number, Arc::new(queue));
    }

    pub(crate) fn forget_queue(&mut self, number: u32) {
        self.queues.remove_mut(&number);
    }
}

/// What the machine of a queue or journal needs of its properties.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    pub deleted: bool,
    pub retain_age: Option<Duration>,
    pub retain_size: Option<u64>,
    pub retry_limit: Option<u32>,
}

/// The error for any use of a queue after its deletion.
pub fn deleted() -> Error {
    error!(QueueDeleted, "the queue has been deleted; create it and open it again")
}
