//! Changes to the catalog.

use std::{collections::BTreeSet, sync::Arc};

use postroad_model::{
    ComputerOptions, Destinations, Principal, QueueName, QueueOptions, QueueProperties, Result,
    Right, RightsChange, User, Warning, error,
    internal::{Locator, Part},
    limits, refuse, text,
};

use super::{Decider, Ledger, Management};
use crate::{
    Change, Event, LocalQueue, Place, QueueId, Table, access,
    records::{ATTACHMENT_PREFIX, ComputerRecord, QueueRecord, Record, UserRecord},
};

const QUEUES: u64 = 100_000;
/// The directory record that lists these must fit in one packet.
const LISTED_QUEUES: usize = 10_000;
const TOKENS_PER_USER: usize = 1_000;
const PERMISSIONS: usize = 1_000;

impl Decider<'_> {
    pub(super) fn manage(&mut self, user: &User, order: Management) -> Result<Vec<Warning>> {
        match order {
            Management::CreateQueue(name, options) => self.create_queue(user, &name, &options)?,
            Management::SetQueue(name, options) => self.set_queue(user, &name, &options)?,
            Management::DeleteQueue(name) => self.delete_queue(user, &name)?,
            Management::ChangeRights { queue, change, principal, rights } => {
                return self.change_rights(user, queue.as_ref(), change, &principal, &rights);
            }
            Management::SetComputer(options) => self.set_computer(user, &options)?,
            Management::PauseOutgoing(destination, paused) => {
                self.pause(user, &destination, paused)?
            }
            Management::AddUser { name, secret_hash } => self.add_user(user, &name, secret_hash)?,
            Management::Import(import) => self.import(user, *import)?,
            Management::RemoveUser(name) => self.remove_user(user, &name)?,
            Management::AddToken { name, token_hash } => {
                let mut record = self.user_record(user, &name)?;
                if record.token_hashes.len() >= TOKENS_PER_USER {
                    refuse!(
                        LimitExceeded,
                        "{name} has {TOKENS_PER_USER} tokens, which is the limit; revoke them first"
                    );
                }
                record.token_hashes.insert(token_hash);
                self.put_user(record);
            }
            Management::RevokeTokens(name) => {
                let record = self.user_record(user, &name)?;
                self.put_user(UserRecord { token_hashes: BTreeSet::new(), ..record });
            }
            Management::Attach(name, value) => {
                self.view.require_administrator(user)?;
                let key = format!("{ATTACHMENT_PREFIX}{name}");
                self.change(match &value {
                    Some(value) => Change::PutRecord(Table::State, key, value.clone()),
                    None => Change::DeleteRecord(Table::State, key),
                });
                self.catalog().attachments.remove(&name);
                self.catalog().attachments.extend(value.map(|value| (name, value)));
            }
        }
        Ok(Vec::new())
    }

    fn create_queue(
        &mut self,
        user: &User,
        name: &QueueName,
        options: &QueueOptions,
    ) -> Result<()> {
        self.view.require_on_computer(user, Right::Create)?;
        let by_path = matches!(name.locator(), Locator::Public(..) | Locator::Private(..))
            && *name.part() == Part::Main;
        if !by_path {
            refuse!(
                InvalidName,
                r"{name} cannot be created; give a name such as orders, or .\orders for a public queue"
            );
        }
        let (place, name) = self.view.resolve(name)?;
        let (Place::Here, Locator::Public(_, queue) | Locator::Private(_, queue)) =
            (place, name.locator())
        else {
            refuse!(
                UnsupportedOperation,
                "{name} is not on {}; create it on its own computer",
                self.view.me.name
            );
        };
        if self.view.catalog.find(name.locator()).is_some() {
            refuse!(
                QueueExists,
                "{name} already exists; use it, or change it with `postroad queue set`"
            );
        }
        let mut properties = QueueProperties::default();
        apply(options, &mut properties)?;
        let guid = matches!(name.locator(), Locator::Public(..)).then(|| {
            uuid::Builder::from_random_bytes(self.random.u128(..).to_le_bytes()).into_uuid()
        });
        self.require_room_for_queue(guid.is_some() || properties.transactional)?;
        let number = self.next.queue;
        self.next.queue = number
            .checked_add(1)
            .ok_or_else(|| error!(LimitExceeded, "this computer has used every queue number"))?;
        self.catalog().next_queue = number + 1;
        self.ledger.put_queue(QueueRecord {
            number,
            name: queue.clone(),
            guid,
            properties,
            permissions: access::of_new_queue(user),
            created_at: self.now,
            modified_at: self.now,
            deleted: false,
        });
        Ok(())
    }

    fn require_room_for_queue(&self, listed: bool) -> Result<()> {
        // Numbers only rise, so the count is needed only once that many have been used.
        if (self.next.queue as usize) < LISTED_QUEUES {
            return Ok(());
        }
        let queues = || self.view.catalog.queues();
        if queues().count() as u64 >= QUEUES {
            refuse!(LimitExceeded, "a computer holds at most {QUEUES} queues; delete some");
        }
        if listed
            && queues()
                .filter(|queue| queue.guid.is_some() || queue.properties.transactional)
                .count()
                >= LISTED_QUEUES
        {
            refuse!(
                LimitExceeded,
                "a computer holds at most {LISTED_QUEUES} public or transactional queues; delete some"
            );
        }
        Ok(())
    }

    fn set_queue(&mut self, user: &User, name: &QueueName, options: &QueueOptions) -> Result<()> {
        let queue = self.managed(user, name)?;
        let before = self.view.catalog.properties(queue.id).cloned().unwrap_or_default();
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
        if let Some(record) = self.record_of(&queue) {
            self.ledger.put_queue(QueueRecord {
                properties: after,
                modified_at: self.now,
                ..record
            });
            return Ok(());
        }
        self.change_computer(|computer| match queue.id {
            QueueId::DeadLetter => computer.dead_letter = after,
            QueueId::DeadXact => computer.dead_xact = after,
            _ => computer.journal = after,
        });
        let rules = self.view.catalog.rules(queue.id);
        self.tell(queue.id, Event::Configured(rules));
        Ok(())
    }

    fn delete_queue(&mut self, user: &User, name: &QueueName) -> Result<()> {
        let queue = self.managed(user, name)?;
        let Some(record) =
            self.record_of(&queue).filter(|_| matches!(queue.id, QueueId::Application(_)))
        else {
            refuse!(
                UnsupportedOperation,
                "{} cannot be deleted; empty it with `postroad receive --all`",
                queue.path
            );
        };
        self.deleting.insert(record.number);
        self.put_queue(QueueRecord { deleted: true, ..record });
        Ok(())
    }

    fn change_rights(
        &mut self,
        user: &User,
        queue: Option<&QueueName>,
        change: RightsChange,
        principal: &str,
        rights: &[Right],
    ) -> Result<Vec<Warning>> {
        let queue = queue.map(|name| self.managed(user, name)).transpose()?;
        let record = queue.as_ref().and_then(|queue| self.record_of(queue));
        if record.is_none() {
            self.view.require_on_computer(user, Right::Manage)?;
        }
        let (kind, known) = if record.is_some() {
            ("queue", Right::OF_QUEUE)
        } else {
            ("computer", Right::OF_COMPUTER)
        };
        if rights.is_empty() || rights.iter().any(|right| !known.contains(right)) {
            let known: Vec<String> = known.iter().map(Right::to_string).collect();
            refuse!(
                InvalidArgument,
                "the rights on a {kind} are {}; name some of those",
                known.join(", ")
            );
        }
        let principal = Principal::parse_on(principal, &self.view.me.name)?;
        let mut permissions = self.view.permissions(queue.map(|queue| queue.id)).to_vec();
        let mut warnings = access::change(&mut permissions, change, &principal, rights);
        warnings.extend(self.unknown(&principal).filter(|_| change != RightsChange::Revoke));
        if permissions.len() > PERMISSIONS {
            refuse!(
                LimitExceeded,
                "a list holds at most {PERMISSIONS} principals; use patterns such as *@computer"
            );
        }
        match record {
            Some(record) => self.put_queue(QueueRecord { permissions, ..record }),
            None => self.change_computer(|computer| computer.permissions = permissions),
        }
        Ok(warnings)
    }

    /// A misspelt name would otherwise leave a denial without effect, and nobody the wiser.
    fn unknown(&self, principal: &Principal) -> Option<Warning> {
        let computer = match principal {
            Principal::User(user) => user.computer(),
            Principal::UsersOf(computer) => computer,
            _ => return None,
        };
        let cause = match principal {
            _ if self.view.member(computer).is_err() => format!("no computer is named {computer}"),
            Principal::User(user) if *computer == *self.view.me.name => {
                let built_in = [User::ADMIN, User::SYSTEM, User::SRMP].contains(&user.name());
                if built_in || self.view.catalog.users.contains_key(user.name()) {
                    return None;
                }
                format!("there is no user {user}")
            }
            _ => return None,
        };
        let message = format!("{cause}, so this applies to nobody yet; check the spelling");
        Some(Warning::new("unknown_principal", message))
    }

    fn set_computer(&mut self, user: &User, options: &ComputerOptions) -> Result<()> {
        self.view.require_on_computer(user, Right::Manage)?;
        let before = &self.view.catalog.computer.properties;
        let mut properties = before.clone();
        options.apply_to(&mut properties)?;
        if let Some(name) = properties
            .report_queue
            .as_mut()
            .filter(|name| before.report_queue.as_ref() != Some(name))
        {
            Destinations::new([name.clone()])?;
            let place;
            (place, *name) = self.view.resolve(name)?;
            if place == Place::Here && self.view.application_queue(name)?.properties.transactional {
                refuse!(
                    TransactionUsage,
                    "{name} is transactional and reports are not; name another report queue"
                );
            }
        }
        self.change_computer(|computer| computer.properties = properties);
        Ok(())
    }

    fn pause(&mut self, user: &User, destination: &QueueName, paused: bool) -> Result<()> {
        self.view.require_on_computer(user, Right::Manage)?;
        // A destination can be paused ahead of its first message.
        if paused && matches!(self.view.resolve(destination)?, (Place::Member(_), _)) {
            self.require_outgoing(destination)?;
            self.outgoing_for(destination);
        }
        for number in self.view.require_outgoing(destination)? {
            self.change_outgoing(number, |record| record.paused = paused);
        }
        Ok(())
    }

    fn add_user(&mut self, user: &User, name: &str, secret_hash: String) -> Result<()> {
        self.view.require_administrator(user)?;
        let name = self.view.own_user(name)?.name().to_owned();
        if [User::SYSTEM, User::SRMP].contains(&name.as_str()) {
            refuse!(
                UserExists,
                "{name} is a user that every computer has for itself; choose another name"
            );
        }
        let earlier = self.view.catalog.users.get(&name);
        if earlier.is_some_and(|earlier| earlier.secret_hash.is_some()) {
            refuse!(
                UserExists,
                "{name} already exists; remove the user first to issue a new profile"
            );
        }
        let token_hashes = earlier.map(|earlier| earlier.token_hashes.clone()).unwrap_or_default();
        let created_at = Some(self.now);
        self.put_user(UserRecord {
            name,
            secret_hash: Some(secret_hash),
            token_hashes,
            created_at,
        });
        Ok(())
    }

    /// Removing `admin` ends its profile and tokens; the data directory still admits it.
    fn remove_user(&mut self, user: &User, name: &str) -> Result<()> {
        self.view.require_administrator(user)?;
        let record = self.user_record(user, name)?;
        if self.catalog().users.remove(&record.name).is_none() {
            refuse!(
                UnsupportedOperation,
                "admin is whoever can read the data directory, and cannot be removed"
            );
        }
        self.unstore(&Record::User(record));
        Ok(())
    }

    /// The record of a user of this computer, for that user or an administrator.
    fn user_record(&self, asking: &User, name: &str) -> Result<UserRecord> {
        let subject = self.view.own_user(name)?;
        if subject != *asking {
            self.view.require_administrator(asking)?;
        }
        match self.view.catalog.users.get(subject.name()) {
            Some(record) => Ok((**record).clone()),
            None if subject.name() == User::ADMIN => Ok(UserRecord {
                name: User::ADMIN.into(),
                secret_hash: None,
                token_hashes: BTreeSet::new(),
                created_at: None,
            }),
            None => refuse!(
                UserNotFound,
                "there is no user {subject}; add one with `postroad user add`"
            ),
        }
    }

    fn managed(&self, user: &User, name: &QueueName) -> Result<LocalQueue> {
        let queue = self.view.local(name)?;
        if queue.subqueue.is_some() {
            refuse!(
                UnsupportedOperation,
                "{} is a subqueue, which exists while it holds messages and shares its queue's settings; name the queue",
                queue.path
            );
        }
        self.view.require(user, Right::Manage, &queue)?;
        Ok(queue)
    }

    fn record_of(&self, queue: &LocalQueue) -> Option<QueueRecord> {
        let (QueueId::Application(number) | QueueId::Journal(number)) = queue.id else {
            return None;
        };
        self.view.catalog.queue(number).map(|record| (**record).clone())
    }
}

impl Ledger {
    /// Forgets the deleted queues whose messages have all been discarded.
    pub(super) fn finish_deletions(&mut self) {
        let parts = |number| [QueueId::Application(number), QueueId::Journal(number)];
        let is_empty =
            |number: &u32| parts(*number).iter().all(|queue| self.usages.of(*queue).messages == 0);
        for number in self.deleting.extract_if(.., is_empty).collect::<Vec<_>>() {
            if let Some(record) = self.view.catalog.queue(number).cloned() {
                self.unstore(&Record::Queue((*record).clone()));
            }
            self.catalog().forget_queue(number);
            parts(number).into_iter().for_each(|queue| self.tell(queue, Event::Gone));
        }
    }

    fn put_queue(&mut self, record: QueueRecord) {
        let number = record.number;
        self.store(Record::Queue(record.clone()));
        self.catalog().put_queue(record);
        for queue in [QueueId::Application(number), QueueId::Journal(number)] {
            self.tell(queue, Event::Configured(self.view.catalog.rules(queue)));
        }
    }

    fn put_user(&mut self, record: UserRecord) {
        self.store(Record::User(record.clone()));
        self.catalog().users.insert(record.name.clone(), Arc::new(record));
    }

    fn change_computer(&mut self, change: impl FnOnce(&mut ComputerRecord)) {
        change(&mut self.catalog().computer);
        self.store(Record::Computer(Box::new(self.view.catalog.computer.clone())));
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
