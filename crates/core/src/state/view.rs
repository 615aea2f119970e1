//! A computer's picture of itself and the cluster, and what names mean in it.

use std::{collections::BTreeSet, sync::Arc};

use postroad_model::{
    ComputerId, Destinations, Error, PublicQueue, QueueInfo, QueueKind, QueueName, Result, Right,
    User, error,
    internal::{Host, Locator, Part},
    refuse,
};

use crate::{
    Catalog, QueueId,
    records::QueueRecord,
    state::{
        destinations::host_spelt,
        directory::{Directory, Found, MemberRecord, Peer},
    },
};

/// The catalog and the directory as of one commit. Cheap to clone.
#[derive(Clone, Debug)]
pub struct View {
    pub me: Arc<Peer>,
    pub catalog: Arc<Catalog>,
    pub directory: Arc<Directory>,
}

/// Where a name leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Here,
    Member(ComputerId),
    /// No member has the name or address, but one may join.
    Unknown,
}

/// A queue, subqueue or journal of this computer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocalQueue {
    pub id: QueueId,
    pub subqueue: Option<Arc<str>>,
    pub path: QueueName,
}

impl View {
    /// This computer's tags, which its certificate has. Those of others are in their records.
    pub fn tags(&self) -> &[String] {
        &self.me.tags
    }

    /// Finds the computer of a name, and a spelling of it that means the same everywhere.
    pub fn resolve(&self, name: &QueueName) -> Result<(Place, QueueName)> {
        let Some(host) = name.locator().host() else {
            return self.resolve(&self.listed(name)?.with_part(name.part().clone()));
        };
        let (place, computer) = match self.find(&host) {
            Found::Member(id, computer) if id == self.me.id => (Place::Here, computer),
            Found::Member(id, computer) => (Place::Member(id), computer),
            Found::Nobody => return Ok((Place::Unknown, name.clone())),
            Found::Removed => return Err(removed(&host)),
            Found::Several => return Err(ambiguous(&host)),
        };
        let named = || Host::Name(computer.to_owned());
        let locator = match name.locator() {
            _ if matches!(&host, Host::Name(spelt) if spelt == computer) => None,
            Locator::Public(_, queue) => Some(Locator::Public(named(), queue.clone())),
            Locator::Private(_, queue) => Some(Locator::Private(named(), queue.clone())),
            Locator::System(_) => Some(Locator::System(named())),
            _ => None,
        };
        let respelt = locator.map(|locator| QueueName::new(locator, name.part().clone()));
        Ok((place, respelt.unwrap_or_else(|| name.clone())))
    }

    /// Like `resolve`, but a name that leads nowhere is kept as it is. It is for names that a
    /// message only carries, such as its response queue.
    pub fn absolute(&self, name: &QueueName) -> QueueName {
        self.resolve(name).map_or_else(|_| name.clone(), |(_, name)| name)
    }

    /// The one spelling of a remote queue's name that its outgoing queue goes by.
    pub fn outgoing_name(&self, name: &QueueName) -> QueueName {
        if let Locator::PrivateNumber(computer, _) = name.locator()
            && let Some(member) = self.directory.get(*computer)
            && let Some(queue) = member.queue(name.locator())
        {
            let by_name = Locator::Private(Host::Name(member.name.clone()), queue.name.clone());
            return QueueName::new(by_name, Part::Main);
        }
        self.absolute(name)
    }

    /// The outgoing queues for a destination. There are several only if it was sent to under
    /// names that the directory later showed to be the same.
    pub fn outgoing(&self, destination: &QueueName) -> Vec<u32> {
        let wanted = self.outgoing_name(destination);
        let (names, spelt) = (&self.catalog.outgoing, host_spelt(&wanted));
        let mut hosts = match self.resolve(&wanted) {
            Ok((Place::Member(id), _)) => self.spellings(id),
            Ok((Place::Here, _)) => self.spellings(self.me.id),
            _ => BTreeSet::new(),
        };
        // A name without a host is kept as it is only while no public queue has it.
        hosts.extend([spelt, String::new()]);
        let mut numbers: Vec<u32> = hosts.iter().flat_map(|it| names.alike(it, &wanted)).collect();
        numbers.retain(|it| names.get(it).is_some_and(|name| self.outgoing_name(name) == wanted));
        numbers.sort_unstable();
        numbers
    }

    /// The outgoing queues that lead to a member, and perhaps some others.
    pub(crate) fn outgoing_to(&self, member: ComputerId) -> impl Iterator<Item = u32> {
        self.spellings(member).into_iter().flat_map(|host| self.catalog.outgoing.on_host(&host))
    }

    /// The hosts that may stand for a member in the name of a queue.
    fn spellings(&self, id: ComputerId) -> BTreeSet<String> {
        let mut hosts = BTreeSet::from([id.to_string()]);
        hosts.extend((id == self.me.id).then(|| self.me.name.to_string()));
        hosts.extend(self.directory.get(id).into_iter().flat_map(MemberRecord::spellings));
        hosts
    }

    /// Like `outgoing`, but there must be one.
    pub fn require_outgoing(&self, destination: &QueueName) -> Result<Vec<u32>> {
        let numbers = self.outgoing(destination);
        if numbers.is_empty() {
            refuse!(
                QueueNotFound,
                [ListOutgoing],
                "{} has no outgoing queue for {destination}; list those it has",
                self.me.name
            );
        }
        Ok(numbers)
    }

    /// Checks where a redirect leads, so that one mistake is not mended with another.
    pub fn redirect_target(&self, to: &QueueName) -> Result<QueueName> {
        Destinations::new([to.clone()])?;
        let (place, to) = self.resolve(to)?;
        match (place, to.locator().host()) {
            (Place::Here, _) => drop(self.application_queue(&to)?),
            (Place::Unknown, Some(host)) => return Err(unknown(&host)),
            _ => {}
        }
        Ok(to)
    }

    /// Checks that receives from a queue may join a transaction.
    pub fn require_transactional(&self, queue: QueueId) -> Result<()> {
        if let QueueId::Application(number) = queue
            && let Some(queue) =
                self.catalog.queue(number).filter(|queue| !queue.properties.transactional)
        {
            refuse!(
                TransactionUsage,
                "{} is not transactional; receive from it outside a transaction",
                self.path(queue)
            );
        }
        Ok(())
    }

    /// The queue that a user may purge under this name.
    pub fn purgeable(&self, user: &User, name: &QueueName) -> Result<LocalQueue> {
        let queue = self.readable(name)?;
        if !matches!(queue.id, QueueId::Application(_)) {
            refuse!(
                UnsupportedOperation,
                [ReceiveAll, SetQueue],
                "{} is a record and cannot be purged; receive its messages, or set retention",
                queue.path
            );
        }
        self.require(user, Right::Receive, &queue)?;
        Ok(queue)
    }

    /// The user of this computer that `name` or `name@computer` stands for.
    pub fn own_user(&self, typed: &str) -> Result<User> {
        let user = if typed.contains('@') {
            typed.parse()
        } else {
            User::new(typed.trim(), &self.me.name)
        }?;
        if *user.computer() != *self.me.name {
            refuse!(
                UserNotFound,
                [AskAnotherComputer],
                "{user} is not a user of {}; ask its own computer",
                self.me.name
            );
        }
        Ok(user)
    }

    /// The member that a name or address stands for.
    pub fn find(&self, host: &Host) -> Found<'_> {
        let me = Found::Member(self.me.id, &self.me.name);
        match host {
            Host::Local => me,
            Host::Id(id) if *id == self.me.id => me,
            Host::Name(name) if **name == *self.me.name => me,
            _ => self.directory.find(host, self.me.id),
        }
    }

    /// The record of the member that someone typed the name, address or GUID of.
    pub fn member(&self, typed: &str) -> Result<&MemberRecord> {
        let typed = typed.trim().to_ascii_lowercase();
        let host = (typed.parse().map(Host::Id).ok())
            .or_else(|| typed.parse().map(Host::Address).ok())
            .unwrap_or(if typed == "." { Host::Local } else { Host::Name(typed) });
        match self.find(&host) {
            Found::Member(id, _) => self.directory.get(id).ok_or_else(|| unknown(&host)),
            Found::Nobody => Err(unknown(&host)),
            Found::Removed => Err(removed(&host)),
            Found::Several => Err(ambiguous(&host)),
        }
    }

    /// The queue of this computer that a name stands for.
    pub fn local(&self, name: &QueueName) -> Result<LocalQueue> {
        let (place, name) = self.resolve(name)?;
        if place != Place::Here {
            refuse!(
                UnsupportedOperation,
                "{name} is not on {}; ask the computer that it is on",
                self.me.name
            );
        }
        let part = name.part().clone();
        if let Locator::System(_) = name.locator() {
            let id = match part {
                Part::Journal => QueueId::ComputerJournal,
                Part::DeadLetter => QueueId::DeadLetter,
                Part::DeadXact => QueueId::DeadXact,
                _ => refuse!(UnsupportedOperation, "{name} holds no messages; name another queue"),
            };
            return Ok(LocalQueue { id, subqueue: None, path: name });
        }
        let queue = self.application_queue(&name)?;
        let (id, subqueue) = match &part {
            Part::Journal => (QueueId::Journal(queue.number), None),
            Part::Subqueue(name) => {
                (QueueId::Application(queue.number), Some(name.as_str().into()))
            }
            _ => (QueueId::Application(queue.number), None),
        };
        Ok(LocalQueue { id, subqueue, path: self.path(queue).with_part(part) })
    }

    /// The same, unless it is a topic, which holds no messages.
    pub fn readable(&self, name: &QueueName) -> Result<LocalQueue> {
        let queue = self.local(name)?;
        if self.catalog.find(queue.path.locator()).is_some_and(|it| it.topic.is_some()) {
            refuse!(
                UnsupportedOperation,
                [SubscribeQueue],
                "{} is a topic, and holds no messages; subscribe a queue to it, and use that",
                queue.path.with_part(Part::Main)
            );
        }
        Ok(queue)
    }

    /// The application queue behind a name that is known to be on this computer.
    pub(crate) fn application_queue(&self, name: &QueueName) -> Result<&Arc<QueueRecord>> {
        self.catalog.find(name.locator()).ok_or_else(|| {
            let name = name.with_part(Part::Main);
            error!(
                QueueNotFound,
                [CreateQueue],
                "there is no queue {name}; check the name, or create it"
            )
        })
    }

    pub fn path(&self, queue: &QueueRecord) -> QueueName {
        let (host, name) = (Host::Name(self.me.name.to_string()), queue.name.clone());
        let locator = match queue.guid {
            Some(_) => Locator::Public(host, name),
            None => Locator::Private(host, name),
        };
        QueueName::new(locator, Part::Main)
    }

    /// Every application queue. With `system`, each is followed by its journal, and the computer's
    /// own queues come last.
    pub fn local_queues(&self, system: bool) -> Vec<LocalQueue> {
        self.local_queues_after(None, system).collect()
    }

    /// Those of them that come after a path, whether or not that is still there.
    pub(crate) fn local_queues_after(
        &self,
        after: Option<&QueueName>,
        system: bool,
    ) -> impl Iterator<Item = LocalQueue> {
        let whole = |id, path| LocalQueue { id, subqueue: None, path };
        let start = after.map_or(&Locator::System(Host::Local), QueueName::locator);
        let system_part = after.filter(|_| matches!(start, Locator::System(_))).map(|it| it.part());
        let named = self.catalog.find(start).map(|queue| queue.number);
        let queues = self.catalog.queues_from(start).take_while(move |_| system_part.is_none());
        let applications = queues.filter(|queue| queue.topic.is_none()).flat_map(move |queue| {
            let (path, is_later) = (self.path(queue), named != Some(queue.number));
            let has_journal = is_later || after.is_some_and(|it| *it.part() == Part::Main);
            let journal = (system && has_journal)
                .then(|| whole(QueueId::Journal(queue.number), path.journal()));
            let main = is_later.then(|| whole(QueueId::Application(queue.number), path));
            main.into_iter().chain(journal)
        });
        let own = [
            (QueueId::DeadLetter, Part::DeadLetter),
            (QueueId::DeadXact, Part::DeadXact),
            (QueueId::ComputerJournal, Part::Journal),
        ];
        let given = own.iter().position(|(_, part)| Some(part) == system_part).map(|at| at + 1);
        let own = own.into_iter().skip(given.unwrap_or(0)).filter(move |_| system);
        applications.chain(own.map(move |(id, part)| whole(id, system_queue(&self.me.name, part))))
    }

    /// Describes a queue, as if it were empty.
    pub fn describe(&self, queue: &LocalQueue) -> QueueInfo {
        let record = match queue.id {
            QueueId::Application(number) | QueueId::Journal(number) => self.catalog.queue(number),
            _ => None,
        };
        let locator = match record {
            Some(record) => {
                (record.topic.map(Locator::List).or(record.guid.map(Locator::PublicId)))
                    .unwrap_or(Locator::PrivateNumber(self.me.id, record.number))
            }
            None => Locator::System(Host::Id(self.me.id)),
        };
        let kind = match (queue.path.part(), &locator) {
            (Part::Journal, _) => QueueKind::Journal,
            (Part::DeadLetter | Part::DeadXact, _) => QueueKind::DeadLetter,
            (Part::Subqueue(_), _) => QueueKind::Subqueue,
            (Part::Main, Locator::PublicId(_)) => QueueKind::Public,
            (Part::Main, Locator::List(_)) => QueueKind::Topic,
            (Part::Main, _) => QueueKind::Private,
        };
        let format_name = QueueName::new(locator, queue.path.part().clone());
        let mut info = QueueInfo::empty(queue.path.clone(), format_name, kind);
        if let (QueueId::Application(_), Some(record)) = (queue.id, record) {
            info.properties = record.properties.clone();
            (info.created_at, info.modified_at) =
                (Some(record.created_at), Some(record.modified_at));
        } else {
            let rules = self.catalog.rules(queue.id);
            info.properties.transactional = queue.id == QueueId::DeadXact;
            info.properties.quota = self.journal_quota(queue.id);
            info.properties.retain_age = rules.retain_age;
            info.properties.retain_size = rules.retain_size;
        }
        info
    }

    pub(crate) fn journal_quota(&self, journal: QueueId) -> Option<u64> {
        match journal {
            QueueId::Journal(_) => self.catalog.properties(journal)?.journal_quota,
            QueueId::ComputerJournal => self.catalog.computer.properties.journal_quota,
            _ => None,
        }
    }

    /// The public queues of the whole cluster.
    pub fn public_queues(&self) -> Vec<PublicQueue> {
        // Our own record in the directory may lag behind the catalog.
        let own = self.catalog.listings().filter_map(|queue| queue.public(&self.me.name));
        let others = self.directory.members().filter(|member| member.id != self.me.id);
        let others =
            others.flat_map(|member| member.queues.iter().filter_map(|q| q.public(&member.name)));
        own.chain(others).collect()
    }

    /// The path of the one public queue or topic with a GUID or label.
    fn listed(&self, name: &QueueName) -> Result<QueueName> {
        let own = self.catalog.public(name.locator()).map(|queue| self.path(queue));
        let others = self.directory.listed(name.locator()).filter(|it| it.0.id != self.me.id);
        let others = others.flat_map(|(member, queues)| queues.map(|it| it.path(&member.name)));
        let mut matches = own.chain(others);
        match (matches.next(), matches.next()) {
            (Some(path), None) => Ok(path),
            (None, _) if matches!(name.locator(), Locator::List(_)) => refuse!(
                QueueNotFound,
                "the directory lists no topic {name}; check the name, or use the topic's path"
            ),
            (None, _) => refuse!(
                QueueNotFound,
                "the directory lists no public queue {name}; check the name, or use the queue's path"
            ),
            (Some(one), Some(other)) => {
                refuse!(AmbiguousName, "{name} fits both {one} and {other}; use a path")
            }
        }
    }
}

pub(crate) fn system_queue(computer: &str, part: Part) -> QueueName {
    QueueName::new(Locator::System(Host::Name(computer.to_owned())), part)
}

pub(crate) fn unknown(host: &Host) -> Error {
    error!(
        ComputerNotFound,
        [ListComputers],
        "the computer {host} is unknown; see the list of members"
    )
}

fn removed(host: &Host) -> Error {
    error!(
        ComputerNotFound,
        "{host} was removed from the cluster; invite it again, or name another computer"
    )
}

fn ambiguous(host: &Host) -> Error {
    error!(
        AmbiguousName,
        "{host} fits more than one member; use a name that fits one, or remove the stray member by its GUID"
    )
}
