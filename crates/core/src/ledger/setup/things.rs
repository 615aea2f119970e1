//! Making and removing one thing that the set-up declares, as the computer's own `admin` would.

use postroad_model::{ComputerProperties, Result, Right, RightsChange, internal::Locator, refuse};
use postroad_protocol::call;
use serde_json::{Value, json};

use crate::{
    QueueId,
    ledger::{decider::Decider, management::Rule, parts::ids::new_guid},
    records::{QueueRecord, UserRecord},
    setup::{Issued, Key, QueueWant, Want, setting},
    state::{access, topics::mismatch},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Removal {
    Done,
    Absent,
    /// It holds messages.
    Kept,
}

impl Decider<'_> {
    pub(super) fn make_thing(&mut self, key: &Key, want: &Want) -> Result<()> {
        match (key, want) {
            (Key::Queue(_) | Key::Topic(_), Want::Queue(want)) => {
                self.make_queue(want, matches!(key, Key::Topic(_)))
            }
            (Key::Subscriber { topic, queue }, Want::Subscription { options, transactional }) => {
                let (topic, queue, options) = (topic.parse()?, queue.parse()?, options.clone());
                let of_topic = self.view().topic(&topic)?.properties.transactional;
                if of_topic != *transactional {
                    return Err(mismatch(&queue, of_topic));
                }
                self.as_admin(call::Subscribe { topic, queue, options })
            }
            (Key::Setting(name), Want::Setting(value)) => self.set(name, value.clone()),
            (Key::Right(who, right), Want::Right(change)) => self.set_right(who, *right, *change),
            (Key::User(name), _) => {
                let (name, created_at) = (name.clone(), Some(self.wall));
                self.catalog
                    .put_user(self.batch, UserRecord { name, created_at, ..UserRecord::default() });
                Ok(())
            }
            _ => unreachable!("plugins have jobs, and each other key has its own kind of want"),
        }
    }

    pub(super) fn remove_thing(&mut self, key: &Key, setup: &Issued) -> Result<Removal> {
        match key {
            Key::Queue(name) | Key::Topic(name) => {
                let is_topic = matches!(key, Key::Topic(_));
                let found = self.view().declared_queue(name);
                let Some(queue) = found.filter(|it| it.topic.is_some() == is_topic).cloned() else {
                    return Ok(Removal::Absent);
                };
                let parts = [QueueId::Application(queue.number), QueueId::Journal(queue.number)];
                let is_pruned =
                    setup.prune.get(name).is_some_and(|it| it.contains(&*self.view().me.name));
                if !is_pruned && parts.iter().any(|part| !self.quotas.of(*part).is_empty()) {
                    return Ok(Removal::Kept);
                }
                self.delete_queue(QueueRecord::clone(&queue));
            }
            Key::Subscriber { topic, queue } => {
                let Some(record) = self.view().declared_subscriber(topic, queue).cloned() else {
                    return Ok(Removal::Absent);
                };
                self.catalog.remove_subscriber(self.batch, &record);
            }
            Key::User(name) if self.view().catalog.users.contains_key(name) => {
                self.as_admin(call::RemoveUser { name: name.clone() })?;
            }
            Key::Setting(name) => {
                self.set(name, json!(ComputerProperties::default())[name].clone())?
            }
            Key::Right(who, right) => {
                let usual = access::of_new_computer(&self.view().me.name);
                self.set_right(who, *right, self.view().right_in(&usual, who, *right))?;
            }
            Key::User(_) | Key::Subscription { .. } | Key::Plugin(_) => return Ok(Removal::Absent),
        }
        Ok(Removal::Done)
    }

    fn make_queue(&mut self, want: &QueueWant, is_topic: bool) -> Result<()> {
        let (properties, modified_at) = (want.properties.clone(), self.wall);
        let permissions = self.view().permissions_for(want)?.into();
        let record = match self.view().catalog.find(want.name.locator()) {
            Some(other) if other.topic.is_some() != is_topic => {
                let kind = if is_topic { "queue" } else { "topic" };
                refuse!(
                    QueueExists,
                    "a {kind} has that name; delete it there, or choose another name"
                )
            }
            Some(it) if it.properties.transactional != properties.transactional => {
                let is = if it.properties.transactional { "is" } else { "is not" };
                refuse!(
                    TransactionUsage,
                    "it {is} transactional, which cannot be changed; delete it there, or choose another name"
                )
            }
            Some(it) => {
                QueueRecord { properties, permissions, modified_at, ..QueueRecord::clone(it) }
            }
            None => {
                let (Locator::Public(_, name) | Locator::Private(_, name)) = want.name.locator()
                else {
                    refuse!(
                        InvalidName,
                        "{} cannot be created; give a name such as orders",
                        want.name
                    );
                };
                let is_public = matches!(want.name.locator(), Locator::Public(..));
                self.require_room_for_queue(is_public || is_topic)?;
                QueueRecord {
                    number: self.new_declared_number(),
                    name: name.clone(),
                    guid: is_public.then(|| new_guid(self.random)),
                    properties,
                    permissions,
                    created_at: self.wall,
                    modified_at,
                    deleted: false,
                    topic: is_topic.then(|| new_guid(self.random)),
                }
            }
        };
        self.catalog.put_queue(self.batch, record);
        Ok(())
    }

    /// Chance keeps these from repeating, even after a wipe. The counter is in the computer's
    /// record, which must not change with the set-up.
    fn new_declared_number(&mut self) -> u32 {
        loop {
            let number = self.random.u32(QueueRecord::FIRST_DECLARED..);
            if self.view().catalog.queue(number).is_none() {
                return number;
            }
        }
    }

    fn set(&mut self, name: &str, value: Value) -> Result<()> {
        self.as_admin(call::SetComputer { options: setting(name, value)? })
    }

    fn set_right(&mut self, who: &str, right: Right, change: RightsChange) -> Result<()> {
        let (principal, rights) = (who.to_owned(), vec![right]);
        self.as_admin(call::ChangeRights { queue: None, change, principal, rights })
    }

    fn as_admin(&mut self, call: impl Rule) -> Result<()> {
        let admin = self.view().own_admin();
        call.decide(self, &admin).map(drop)
    }
}
