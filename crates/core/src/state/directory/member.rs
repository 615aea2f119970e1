//! What a member's certificate and its directory record say of it.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use postroad_model::{
    ComputerId, QueueName, Timestamp,
    internal::{Address, Locator, Scheme},
};
use postroad_protocol::{Epoch, Features, Tenure};
use serde::{Deserialize, Serialize};

use crate::state::{
    indexed::Indexed,
    listing::{ListedQueue, tag_of},
};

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
    /// Of its key: 0 at first, and higher with each replacement or rotation.
    pub generation: u32,
    /// From its invite.
    pub tags: Vec<String>,
}

impl Peer {
    /// One with its first key, and no tags.
    pub fn new(id: ComputerId, name: &str, router: bool) -> Self {
        Self { id, name: name.into(), router, generation: 0, tags: Vec::new() }
    }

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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// In base64, like the keys.
    pub certificate: String,
    pub signing_key: String,

    pub version: u64,
    pub epoch: Epoch,
    /// By its wall clock, which may be wrong.
    pub started_at: Timestamp,
    /// The epochs of its latest earlier runs. They tell which of two runs is later, without a
    /// clock.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_epochs: Vec<Epoch>,
    /// Of the leader that wrote it, if the member has replicas.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenure: Option<Tenure>,
    /// The epochs whose transfers it may still repeat.
    pub live_epochs: Vec<Epoch>,
    pub software: String,
    /// What a source and a target go by. Neighbours go by the features in the hello instead.
    #[serde(default, skip_serializing_if = "Features::is_empty")]
    pub features: Features,
    pub encryption_key: String,
    pub site: String,
    pub addresses: Vec<String>,
    pub via: Vec<String>,
    #[serde(rename = "links")]
    pub link_costs: BTreeMap<String, u32>,
    /// For a router, the names of the members that it has a link to, sorted.
    pub connected: Vec<String>,
    pub queues: Indexed<ListedQueue>,
    /// The number of its next queue. It is published so that after a wipe the member can learn it
    /// back, and reuse no number.
    pub next_queue: u32,
    pub report_queue: Option<QueueName>,
    /// The signing keys that it has rotated away from, and whose signatures still count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retired_keys: Vec<String>,
    /// Its other earlier signing keys, and those of the machines that it has replaced, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revoked_keys: Vec<String>,
}

impl MemberRecord {
    /// How many retired keys count. A member writes its own record, and could list any number.
    pub(crate) const RETIRED_KEYS: usize = 16;

    /// The record of a member that has said nothing yet.
    pub fn new(peer: &Peer) -> Self {
        Self {
            id: peer.id,
            name: peer.name.to_string(),
            router: peer.router,
            founder: false,
            tags: peer.tags.clone(),
            certificate: String::new(),
            signing_key: String::new(),
            version: 0,
            epoch: 0,
            started_at: Timestamp::default(),
            earlier_epochs: Vec::new(),
            tenure: None,
            live_epochs: Vec::new(),
            software: String::new(),
            features: Features::default(),
            encryption_key: String::new(),
            site: "default".into(),
            addresses: Vec::new(),
            via: Vec::new(),
            link_costs: BTreeMap::new(),
            connected: Vec::new(),
            queues: Indexed::default(),
            next_queue: 1,
            report_queue: None,
            retired_keys: Vec::new(),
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

    /// Whether it is the record that the founder wrote when it gave the member a new key.
    pub(crate) fn announces_replacement(&self) -> bool {
        self.generation() > 0 && self.version == u64::from(self.generation()) << GENERATION_SHIFT
    }

    /// Whether this record's run is known to have started after the other's.
    pub fn follows(&self, other: &Self) -> bool {
        self.earlier_epochs.contains(&other.epoch)
    }

    /// The listing of the queue that a locator names on this member.
    pub fn queue(&self, locator: &Locator) -> Option<&ListedQueue> {
        self.queues_named(locator).next()
    }

    /// A label may name several.
    pub(crate) fn queues_named<'a>(
        &'a self,
        locator: &Locator,
    ) -> impl Iterator<Item = &'a ListedQueue> {
        let tagged = tag_of(locator).into_iter().flat_map(|tag| self.queues.tagged(tag));
        tagged.filter(|queue| queue.fits(locator))
    }

    /// Whether the two give the same names to the private queues that they list.
    pub(crate) fn numbers_queues_like(&self, other: &Self) -> bool {
        fn private(record: &MemberRecord) -> impl Iterator<Item = (u32, &str)> {
            let private = record.queues.iter().filter(|queue| queue.guid.is_none());
            private.map(|queue| (queue.number, &*queue.name))
        }
        private(self).eq(private(other))
    }

    /// What decides which names lead to it, and what it may do.
    pub(crate) fn identity(&self) -> impl PartialEq {
        (Vec::from_iter(self.spellings()), self.router, self.founder, self.generation())
    }

    /// The hosts that may stand for it in the name of a queue.
    pub(crate) fn spellings(&self) -> impl Iterator<Item = String> {
        [self.id.to_string(), self.name.to_lowercase()].into_iter().chain(self.hosts())
    }

    /// The addresses that this release can read.
    pub(crate) fn parsed_addresses(&self) -> impl Iterator<Item = Address> {
        self.addresses.iter().filter_map(|address| address.parse().ok())
    }

    /// The hosts that stand for it. That of a WebSocket may be a proxy in front of several computers,
    /// so it counts only for want of another. Each is spelt as a queue's name would spell it.
    pub(super) fn hosts(&self) -> impl Iterator<Item = String> {
        let (udp, websocket): (Vec<_>, Vec<_>) =
            self.parsed_addresses().partition(|address| address.scheme == Scheme::Udp);
        let spell = |Address { host, .. }| {
            host.parse::<IpAddr>().map_or_else(|_| host.to_ascii_lowercase(), |ip| ip.to_string())
        };
        if udp.is_empty() { websocket } else { udp }.into_iter().map(spell)
    }
}
