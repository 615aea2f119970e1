//! Creating, changing and deleting queues.

use postroad_model::{
    QueueInfo, QueueName, QueueOptions, QueueProperties, Result, Right, User,
    internal::{Locator, Part},
    limits, refuse, text,
};
use postroad_protocol::call;

use super::rule::Rule;
use crate::{
    Event, LocalQueue, Place, QueueId,
    ledger::{decider::Decider, parts::ids::new_guid},
    records::QueueRecord,
    state::access,
};

const QUEUES: usize = 100_000;
/// The most topics and public or transactional queues. The computer's directory record lists them, and every
/// member keeps a copy of it.
const LISTED_QUEUES: usize = 10_000;

impl Rule for call::CreateQueue {
    fn decide(self, ledger: &mut Decider<'_>, user: &User) -> Result<QueueInfo> {
        let path = ledger.create_queue(user, &self.queue, &self.options, false)?;
        Ok(ledger.view().describe(&ledger.view().local(&path)?))
    }
}

impl Rule for call::SetQueue {
    fn decide(self, ledger: &mut Decider<'_>, user: &User) -> Result<QueueInfo> {
        let (name, options) = (&self.queue, &self.options);
        let queue = ledger.managed(user, name)?;
        let before = ledger.view().catalog.properties(queue.id).cloned().unwrap_or_default();
        let mut after = before.clone();
        apply(options, &mut after)?;
        let mut retention_only = before.clone();
        (retention_only.retain_age, retention_only.retain_size) =
            (after.retain_age, after.retain_size);
        if !matches!(queue.id, QueueId::Application(_)) && after != retention_only {
            refuse!(
                UnsupportedOperation,
                "only retention can be set on {}; set the rest on its queue or computer",
                queue.path
            );
        }
        let mut of_topic = before.clone();
        (of_topic.label, of_topic.privacy, of_topic.require_authentication) =
            (after.label.clone(), after.privacy, after.require_authentication);
        if ledger.view().topic(&queue.path.with_part(Part::Main)).is_ok() && after != of_topic {
            refuse!(
                UnsupportedOperation,
                "{} is a topic, which has only a label and what it requires of messages; set the rest on its subscribers",
                queue.path
            );
        }
        if after.transactional != before.transactional {
            refuse!(
                TransactionUsage,
                "whether {} is transactional is fixed; delete it and create it again",
                queue.path
            );
        }
        if let Some(record) = ledger.record_of(&queue) {
            ledger.catalog.put_queue(
                ledger.batch,
                QueueRecord { properties: after, modified_at: ledger.wall, ..record },
            );
            return Ok(ledger.view().describe(&queue));
        }
        ledger.catalog.change_computer(ledger.batch, |computer| match queue.id {
            QueueId::DeadLetter => computer.dead_letter = after,
            QueueId::DeadXact => computer.dead_xact = after,
            _ => computer.journal = after,
        });
        let rules = ledger.view().catalog.rules(queue.id);
        ledger.batch.tell(queue.id, Event::Configured(rules));
        Ok(ledger.view().describe(&queue))
    }
}

impl Rule for call::DeleteQueue {
    fn decide(self, ledger: &mut Decider<'_>, user: &User) -> Result<()> {
        let queue = ledger.managed(user, &self.queue)?;
        let Some(record) =
            ledger.record_of(&queue).filter(|_| matches!(queue.id, QueueId::Application(_)))
        else {
            refuse!(
                UnsupportedOperation,
                [ReceiveAll],
                "{} cannot be deleted; empty it",
                queue.path
            );
        };
        if record.topic.is_some() {
            refuse!(
                UnsupportedOperation,
                [DeleteTopic],
                "{} is a topic; delete it as one",
                queue.path
            );
        }
        ledger.delete_queue(record);
        Ok(())
    }
}

impl Decider<'_> {
    /// Returns its path.
    pub(super) fn create_queue(
        &mut self,
        user: &User,
        name: &QueueName,
        options: &QueueOptions,
        is_topic: bool,
    ) -> Result<QueueName> {
        self.view().require_on_computer(user, Right::Create)?;
        let by_path = matches!(name.locator(), Locator::Public(..) | Locator::Private(..))
            && *name.part() == Part::Main;
        if !by_path {
            refuse!(
                InvalidName,
                r"{name} cannot be created; give a name such as orders, or .\orders for a public queue"
            );
        }
        let (place, name) = self.view().resolve(name)?;
        let (Place::Here, Locator::Public(_, queue) | Locator::Private(_, queue)) =
            (place, name.locator())
        else {
            refuse!(
                UnsupportedOperation,
                "{name} is not on {}; create it on its own computer",
                self.view().me.name
            );
        };
        match self.view().catalog.find(name.locator()).map(|it| it.topic.is_some()) {
            Some(false) if !is_topic => {
                refuse!(QueueExists, [SetQueue], "{name} already exists; use it, or change it")
            }
            Some(true) => refuse!(
                QueueExists,
                "{name} already exists as a topic; use it, or choose another name"
            ),
            Some(false) => {
                refuse!(QueueExists, "{name} already exists as a queue; choose another name")
            }
            None => {}
        }
        let mut properties = QueueProperties::default();
        apply(options, &mut properties)?;
        let guid = matches!(name.locator(), Locator::Public(..)).then(|| new_guid(self.random));
        let topic = is_topic.then(|| new_guid(self.random));
        self.require_room_for_queue(guid.is_some() || is_topic || properties.transactional)?;
        let number = self.ids.new_queue_number()?;
        self.catalog.show_next_queue(self.ids.next_queue_number());
        self.catalog.put_queue(
            self.batch,
            QueueRecord {
                number,
                name: queue.clone(),
                guid,
                properties,
                permissions: access::of_new_queue(user),
                created_at: self.wall,
                modified_at: self.wall,
                deleted: false,
                topic,
            },
        );
        Ok(name)
    }

    /// Its subscriptions end with it, so that whoever next takes its name gets no copies.
    pub(in crate::ledger) fn delete_queue(&mut self, record: QueueRecord) {
        let (catalog, path) = (self.view().catalog.clone(), self.view().path(&record));
        let own = catalog.topics().filter_map(|topic| catalog.subscriber(topic.number, &path));
        for subscriber in own.chain(catalog.subscribers(record.number)) {
            self.catalog.remove_subscriber(self.batch, subscriber);
        }
        self.catalog.put_queue(self.batch, QueueRecord { deleted: true, ..record });
    }

    pub(in crate::ledger) fn require_room_for_queue(&self, listed: bool) -> Result<()> {
        let (queues, listed_queues) = self.view().catalog.queue_counts();
        if queues >= QUEUES {
            refuse!(LimitExceeded, "a computer holds at most {QUEUES} queues; delete some");
        }
        if listed && listed_queues >= LISTED_QUEUES {
            refuse!(
                LimitExceeded,
                "a computer holds at most {LISTED_QUEUES} public or transactional queues, counting topics; delete some"
            );
        }
        Ok(())
    }

    pub(super) fn managed(&self, user: &User, name: &QueueName) -> Result<LocalQueue> {
        let queue = self.view().local(name)?;
        if queue.subqueue.is_some() {
            refuse!(
                UnsupportedOperation,
                "{} is a subqueue, which exists while it holds messages and shares its queue's settings; name the queue",
                queue.path
            );
        }
        self.view().require(user, Right::Manage, &queue)?;
        Ok(queue)
    }

    pub(super) fn record_of(&self, queue: &LocalQueue) -> Option<QueueRecord> {
        let (QueueId::Application(number) | QueueId::Journal(number)) = queue.id else {
            return None;
        };
        self.view().catalog.queue(number).map(|record| (**record).clone())
    }
}

fn apply(options: &QueueOptions, properties: &mut QueueProperties) -> Result<()> {
    options.apply_to(properties)?;
    let characters = text::characters(&properties.label);
    if characters > limits::QUEUE_NAME_CHARACTERS {
        refuse!(
            LabelTooLong,
            "a queue's label has at most {} characters, not {characters}; shorten it",
            limits::QUEUE_NAME_CHARACTERS
        );
    }
    Ok(())
}
