//! The directory: one record for each member, signed with that member's key.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use postroad_model::{
    ComputerId, PublicQueue, QueueName, Result, Timestamp, error,
    internal::{Host, Locator, Part},
};
use postroad_protocol::{Epoch, Signed};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::records::QueueRecord;

/// The high bits of a record's version are the generation of the key that signed it. So no record
/// of a revoked key can outrank one of its replacement.
const GENERATION_SHIFT: u32 = 36;
pub(crate) const LAST_GENERATION: u32 = (u64::MAX >> GENERATION_SHIFT) as u32;

pub(crate) fn generation_of(version: u64) -> u32 {
    (version >> GENERATION_SHIFT) as u32
}

/// A member, as its certificate describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub id: ComputerId,
    pub name: Arc<str>,
    pub router: bool,
    /// Of its key: 0 at first, and higher with each replacement.
    pub generation: u32,
}

impl Peer {
    /// The lowest version of the records that its key signs.
    pub(crate) fn first_version(&self) -> u64 {
        u64::from(self.generation) << GENERATION_SHIFT
    }
}

/// What a member says of itself. Its JSON is signed, stored and sent, so fields may be added,
/// with a default, but never renamed or removed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberRecord {
    // The certificate vouches for these.
    pub id: ComputerId,
    pub name: String,
    pub router: bool,
    pub founder: bool,
    /// In base64, like the keys.
    pub certificate: String,
    pub signing_key: String,

    pub version: u64,
    pub epoch: Epoch,
    /// By its wall clock, which may be wrong.
    pub started_at: Timestamp,
    /// The latest runs that it knew of when it started, which orders records without a clock.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_epochs: Vec<Epoch>,
    /// The epochs whose transfers it may still repeat.
    pub live_epochs: Vec<Epoch>,
    pub software: String,
    pub encryption_key: String,
    pub site: String,
    pub addresses: Vec<String>,
    pub via: Vec<String>,
    pub links: BTreeMap<String, u32>,
    /// For a router, the names of the members that it has a link to, sorted.
    pub connected: Vec<String>,
    pub queues: Vec<ListedQueue>,
    /// So that it reuses no queue number after a wipe.
    pub next_queue: u32,
    pub report_queue: Option<QueueName>,
    /// The signing keys of the machines that it has replaced, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revoked_keys: Vec<String>,
}

impl MemberRecord {
    /// The record of a member that has said nothing yet.
    pub fn new(peer: &Peer) -> Self {
        Self {
            id: peer.id,
            name: peer.name.to_string(),
            router: peer.router,
            founder: false,
            certificate: String::new(),
            signing_key: String::new(),
            version: 0,
            epoch: 0,
            started_at: Timestamp::default(),
            earlier_epochs: Vec::new(),
            live_epochs: Vec::new(),
            software: String::new(),
            encryption_key: String::new(),
            site: "default".into(),
            addresses: Vec::new(),
            via: Vec::new(),
            links: BTreeMap::new(),
            connected: Vec::new(),
            queues: Vec::new(),
            next_queue: 1,
            report_queue: None,
            revoked_keys: Vec::new(),
        }
    }

    /// Certificates of a lower generation are revoked.
    pub fn generation(&self) -> u32 {
        generation_of(self.version)
    }

    /// False for the record that the founder wrote for a computer that has never run.
    pub(crate) fn has_run(&self) -> bool {
        self.started_at != Timestamp::default()
    }

    /// Whether this record's run is known to have started after the other's.
    pub fn follows(&self, other: &Self) -> bool {
        self.earlier_epochs.contains(&other.epoch)
    }

    /// The listing of the queue that a locator names on this member.
    pub fn queue(&self, locator: &Locator) -> Option<&ListedQueue> {
        self.queues.iter().find(|queue| match locator {
            Locator::Public(_, name) => {
                queue.guid.is_some() && queue.name.to_lowercase() == name.to_lowercase()
            }
            Locator::PrivateNumber(_, number) => queue.guid.is_none() && queue.number == *number,
            _ => false,
        })
    }

    fn hosts(&self) -> impl Iterator<Item = &str> {
        let hosts = self.addresses.iter().filter_map(|address| address.rsplit_once(':'));
        hosts.map(|(host, _)| host.trim_matches(['[', ']']))
    }
}

/// A queue that others need to know of: a public one, or a transactional private one, whose two
/// spellings must share one lane.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListedQueue {
    pub number: u32,
    pub name: String,
    pub guid: Option<Uuid>,
    pub label: String,
    pub service_type: Option<Uuid>,
    pub transactional: bool,
    pub base_priority: i16,
}

impl ListedQueue {
    pub(crate) fn public(&self, computer: &str) -> Option<PublicQueue> {
        let path = Locator::Public(Host::Name(computer.to_owned()), self.name.clone());
        let format_name = QueueName::new(Locator::PublicId(self.guid?), Part::Main);
        let mut queue = PublicQueue::new(QueueName::new(path, Part::Main), format_name);
        queue.label.clone_from(&self.label);
        (queue.service_type, queue.transactional) = (self.service_type, self.transactional);
        Some(queue)
    }
}

impl QueueRecord {
    pub(crate) fn listing(&self) -> Option<ListedQueue> {
        let (public, properties) = (self.guid.is_some(), &self.properties);
        (public || properties.transactional).then(|| ListedQueue {
            number: self.number,
            name: self.name.clone(),
            guid: self.guid,
            label: if public { properties.label.clone() } else { String::new() },
            service_type: properties.service_type.filter(|_| public),
            transactional: properties.transactional,
            base_priority: if public { properties.base_priority } else { 0 },
        })
    }
}

/// The text of a [`Signed`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Document {
    /// Signed by the member.
    Member(Box<MemberRecord>),
    /// Signed by the authority. It is final.
    Removal { id: ComputerId, name: String },
}

impl Document {
    pub fn parse(text: &str) -> Result<Self> {
        serde_json::from_str(text)
            .map_err(|cause| error!(Protocol, "a directory record is malformed: {cause}"))
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).expect("documents have only text as map keys")
    }

    pub fn subject(&self) -> ComputerId {
        match self {
            Self::Member(record) => record.id,
            Self::Removal { id, .. } => *id,
        }
    }

    /// Of two documents about one member, the one of higher rank holds.
    pub fn rank(&self) -> (u64, Epoch) {
        match self {
            Self::Member(record) => (record.version.min(u64::MAX - 1), record.epoch),
            Self::Removal { .. } => (u64::MAX, 0),
        }
    }

    fn name(&self) -> &str {
        match self {
            Self::Member(record) => &record.name,
            Self::Removal { name, .. } => name,
        }
    }

    fn member(&self) -> Option<&MemberRecord> {
        match self {
            Self::Member(record) => Some(record),
            Self::Removal { .. } => None,
        }
    }
}

/// A document whose signature has been checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verified {
    pub document: Document,
    pub signed: Signed,
}

/// The result of looking for a computer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found<'a> {
    Member(ComputerId, &'a str),
    Nobody,
    Removed,
    Several,
}

#[derive(Clone, Debug, Default)]
pub struct Directory {
    documents: BTreeMap<ComputerId, Arc<Verified>>,
    names: BTreeMap<String, Vec<ComputerId>>,
}

impl Directory {
    pub fn get(&self, id: ComputerId) -> Option<&MemberRecord> {
        self.documents.get(&id)?.document.member()
    }

    /// The name of a member, even of one that was removed.
    pub fn name_of(&self, id: ComputerId) -> Option<&str> {
        Some(self.documents.get(&id)?.document.name())
    }

    pub fn members(&self) -> impl Iterator<Item = &MemberRecord> {
        self.documents().filter_map(|verified| verified.document.member())
    }

    /// Records and removals.
    pub fn documents(&self) -> impl Iterator<Item = &Verified> {
        self.documents.values().map(Arc::as_ref)
    }

    pub fn is_removed(&self, id: ComputerId) -> bool {
        self.documents.get(&id).is_some_and(|verified| verified.document.member().is_none())
    }

    /// Whether a document would replace what is known of its subject.
    pub fn is_news(&self, document: &Document) -> bool {
        self.documents
            .get(&document.subject())
            .is_none_or(|known| known.document.rank() < document.rank())
    }

    pub(crate) fn insert(&mut self, verified: Verified) {
        let id = verified.document.subject();
        let claimants = self.names.entry(verified.document.name().to_owned()).or_default();
        if !claimants.contains(&id) {
            claimants.push(id);
        }
        self.documents.insert(id, Arc::new(verified));
    }

    /// Looks by name or GUID, and then among the addresses, where `me` wins a tie.
    pub(crate) fn find(&self, host: &Host, me: ComputerId) -> Found<'_> {
        let by_address = |fits: &dyn Fn(&str) -> bool| {
            let fitting = self.members().filter(|member| member.hosts().any(fits));
            let ids: Vec<ComputerId> = fitting.map(|member| member.id).collect();
            self.one_of(if ids.contains(&me) { std::slice::from_ref(&me) } else { &ids })
        };
        match host {
            Host::Local => self.one_of(&[me]),
            Host::Id(id) => self.one_of(&[*id]),
            Host::Address(address) => by_address(&|host| host.parse::<IpAddr>() == Ok(*address)),
            Host::Name(name) => match self.names.get(name) {
                Some(claimants) => self.one_of(claimants),
                None => by_address(&|host| host.eq_ignore_ascii_case(name)),
            },
        }
    }

    fn one_of(&self, ids: &[ComputerId]) -> Found<'_> {
        let mut members = ids.iter().filter_map(|id| self.get(*id));
        match (members.next(), members.next()) {
            (Some(member), None) => Found::Member(member.id, &member.name),
            (Some(_), Some(_)) => Found::Several,
            (None, _) if ids.iter().any(|id| self.is_removed(*id)) => Found::Removed,
            (None, _) => Found::Nobody,
        }
    }
}
