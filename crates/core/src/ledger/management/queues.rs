//! Creating, changing and deleting queues.

use postroad_model::{
    QueueInfo, QueueName, QueueOptions, QueueProperties, Result, Right, User,
    internal::{Locator, Part},
    limits, refuse, text,
};
use postroad_protocol::call;

use super::rule::Rule;
use crate::{
    Event, LocalQueue, Place, QueueId, ledger::decider::Decider, records::QueueRecord,
    state::access,
};

const QUEUES: usize = 100_000;
/// The most public or transactional queues. The computer's directory record lists them, and every
/// member keeps a copy of it.
const LISTED_QUEUES: usize = 10_000;

impl Rule for call::CreateQueue {
    fn decide(self, ledger: &mut Decider<'_>, user: &User) -> Result<QueueInfo> {
        let (name, options) = (&self.queue, &self.options);
        ledger.view().require_on_computer(user, Right::Create)?;
        let by_path = matches!(name.locator(), Locator::Public(..) | Locator::Private(..))
            && *name.part() == Part::Main;
        if !by_path {
            refuse!(
                InvalidName,
                r"{name} cannot be created; give a name such as orders, or .\orders for a public queue"
            );
        }
        let (place, name) = ledger.view().resolve(name)?;
        let (Place::Here, Locator::Public(_, queue) | Locator::Private(_, queue)) =
            (place, name.locator())
        else {
            refuse!(
                UnsupportedOperation,
                "{name} is not on {}; create it on its own computer",
                ledger.view().me.name
            );
        };
        if ledger.view().catalog.find(name.locator()).is_some() {
            refuse!(QueueExists, [SetQueue], "{name} already exists; use it, or change it");
        }
        let mut properties = QueueProperties::default();
        apply(options, &mut properties)?;
        let guid = matches!(name.locator(), Locator::Public(..)).then(|| {
            uuid::Builder::from_random_bytes(ledger.random.u128(..).to_le_bytes()).into_uuid()
        });
        ledger.require_room_for_queue(guid.is_some() || properties.transactional)?;
        let number = ledger.ids.new_queue_number()?;
        ledger.catalog.show_next_queue(ledger.ids.next_queue_number());
        ledger.catalog.put_queue(
            ledger.batch,
            QueueRecord {
                number,
                name: queue.clone(),
                guid,
                properties,
                permissions: access::of_new_queue(user),
                created_at: ledger.wall,
                modified_at: ledger.wall,
                deleted: false,
            },
        );
        Ok(ledger.view().describe(&ledger.view().local(&name)?))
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
        ledger.catalog.put_queue(ledger.batch, QueueRecord { deleted: true, ..record });
        Ok(())
    }
}

impl Decider<'_> {
    fn require_room_for_queue(&self, listed: bool) -> Result<()> {
        let (queues, listed_queues) = self.view().catalog.queue_counts();
        if queues >= QUEUES {
            refuse!(LimitExceeded, "a computer holds at most {QUEUES} queues; delete some");
        }
        if listed && listed_queues >= LISTED_QUEUES {
            refuse!(
                LimitExceeded,
                "a computer holds at most {LISTED_QUEUES} public or transactional queues; delete some"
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
