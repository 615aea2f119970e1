//! The stored form of everything but messages.
//!
//! These are JSON, and part of the store's format. A field may be added, with a default. Any other
//! change needs a step in the store's migration, which alone knows the old forms.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    time::Duration,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use postroad_model::{
    ComputerId, ComputerProperties, MessageId, Permission, QueueName, QueueProperties, Result,
    SubscriberOptions, Timestamp, User, error,
    inquiry::{Slot, StateKey},
    internal::Failure,
};
use postroad_protocol::{DocumentId, Epoch, Origin, Series, Signed, Stamp};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{DeserializeOwned, Error},
};
use uuid::Uuid;

use crate::state::{
    commit::{BANDS, band_of, band_range},
    indexed::Indexed,
    ranges::Ranges,
    sweep::Sweep,
};

/// A record of the state table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Counters(Counters),
    Computer(Box<ComputerRecord>),
    Queue(QueueRecord),
    Subscriber(SubscriberRecord),
    Outgoing(OutgoingRecord),
    User(UserRecord),
    /// A member's directory record, or its removal.
    Directory {
        id: ComputerId,
        signed: Signed,
    },
    /// A directory document of any other kind.
    Document {
        id: DocumentId,
        signed: Signed,
    },
    Accepted(AcceptedRange),
    Partial(PartialRecord),
    Sweep(Sweep),
    PluginKey(PluginKeyRecord),
}

const WEEK: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// Attachments are stored as they are, under their name with this prefix.
pub const ATTACHMENT_PREFIX: &str = "attachment/";
/// A plugin's attachment is its name with this prefix. It has a line of JSON, and then the file.
pub const PLUGIN_PREFIX: &str = "plugin/";

impl Record {
    pub(crate) fn directory_key(id: ComputerId) -> String {
        format!("directory/{id}")
    }

    pub(crate) fn document_key(DocumentId { id, kind }: &DocumentId) -> String {
        format!("document/{id}/{kind}")
    }

    pub fn key(&self) -> String {
        match self {
            Self::Counters(_) => "counters".into(),
            Self::Computer(_) => "computer".into(),
            Self::Queue(queue) => format!("queue/{:08x}", queue.number),
            Self::Subscriber(it) => format!("subscriber/{:08x}/{}", it.topic, it.queue.key()),
            Self::Outgoing(outgoing) => format!("outgoing/{:08x}", outgoing.number),
            Self::User(user) => format!("user/{}", user.name),
            Self::Directory { id, .. } => Self::directory_key(*id),
            Self::Document { id, .. } => Self::document_key(id),
            Self::Accepted(range) => {
                format!("accepted/{}/{:016x}", series_key(range.from, range.series), range.first)
            }
            Self::Partial(partial) => partial.key(),
            Self::Sweep(sweep) => Sweep::key(sweep.queue),
            Self::PluginKey(it) => PluginKeyRecord::key(&it.plugin, &it.key),
        }
    }
}

/// The next message id, lookup id and queue number. Nothing at or above these has been handed out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    /// Numbers messages and transactions.
    pub message: u64,
    pub lookup: u64,
    pub queue: u32,
}

impl Default for Counters {
    fn default() -> Self {
        Self { message: 1, lookup: 1, queue: 1 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ComputerRecord {
    pub properties: ComputerProperties,
    pub permissions: Indexed<Permission>,
    // Only retention applies to these.
    pub journal: QueueProperties,
    pub dead_letter: QueueProperties,
    pub dead_xact: QueueProperties,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueRecord {
    pub number: u32,
    pub name: String,
    /// Public queues have one.
    pub guid: Option<Uuid>,
    pub properties: QueueProperties,
    pub permissions: Indexed<Permission>,
    pub created_at: Timestamp,
    pub modified_at: Timestamp,
    /// Its name is free again, and its messages are being discarded.
    pub deleted: bool,
    /// Makes it a topic, which holds no messages. This GUID is that of its `DL=` name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<Uuid>,
}

impl QueueRecord {
    /// The queues that a set-up makes have numbers from here up, which the counter never gives.
    pub const FIRST_DECLARED: u32 = 1 << 31;

    pub fn is_declared(&self) -> bool {
        self.number >= Self::FIRST_DECLARED
    }
}

/// A queue that gets copies of a topic's messages.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SubscriberRecord {
    /// The topic's number.
    pub topic: u32,
    pub queue: QueueName,
    /// Who subscribed it. Each copy needs that user's rights on the topic and on the queue.
    pub user: User,
    /// Whether that user has been removed since. One of the same name may be someone else.
    #[serde(default)]
    pub orphaned: bool,
    pub options: SubscriberOptions,
    pub discarded: u64,
    /// By the wall clock.
    pub last_discarded_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutgoingRecord {
    pub number: u32,
    pub destination: QueueName,
    pub paused: bool,
    pub sent: SentWatermark,
}

/// Which messages of an outgoing queue may have left. It is written ahead of any transmission,
/// so that it is known after a crash without a write for each message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SentWatermark {
    /// Any of them. The offline tools set this when the store has lost part of its past.
    Open,
    /// Those with these lookup ids.
    Ranges(Ranges),
}

impl SentWatermark {
    /// Those up to these lookup ids, of which there is one for each band.
    pub fn through(last: [u64; BANDS]) -> Self {
        let mut ranges = Ranges::default();
        for last in last {
            ranges.insert_range(band_range(band_of(last)).start..=last);
        }
        Self::Ranges(ranges)
    }

    pub(crate) fn ranges(&self) -> Ranges {
        let mut ranges = Ranges::default();
        match self {
            Self::Open => ranges.insert_range(0..=u64::MAX),
            Self::Ranges(stored) => ranges.clone_from(stored),
        }
        ranges
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserRecord {
    pub name: String,
    /// Only hashes are stored, so that a copy of the store signs nobody in.
    pub secret_hash: Option<String>,
    pub token_hashes: BTreeSet<String>,
    pub created_at: Option<Timestamp>,
    /// The secret and tokens come from a backup, and may have been withdrawn since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspended: bool,
    /// What else is known of those tokens, and of the last that were revoked, by their hashes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tokens: BTreeMap<String, TokenRecord>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TokenRecord {
    pub created_at: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
    /// The same in microseconds of steady time.
    pub steady_end: Option<u64>,
    pub last_used_at: Option<Timestamp>,
    pub revoked_at: Option<Timestamp>,
}

impl UserRecord {
    /// The hashes of its tokens, revoked or not. Some come twice.
    pub(crate) fn known_tokens(&self) -> impl Iterator<Item = &String> {
        self.token_hashes.iter().chain(self.tokens.keys())
    }

    pub fn has_credentials(&self) -> bool {
        self.secret_hash.is_some() || !self.token_hashes.is_empty()
    }
}

/// One key of a plugin's state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PluginKeyRecord {
    plugin: String,
    key: String,
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    value: Bytes,
    /// In microseconds of steady time.
    expires_at: Option<u64>,
}

impl PluginKeyRecord {
    pub(crate) fn new(StateKey { store, key }: &StateKey, slot: &Slot) -> Self {
        let expires_at = (slot.expires_at != Timestamp::NEVER).then(|| slot.expires_at.as_micros());
        Self {
            plugin: store.to_string(),
            key: key.to_string(),
            value: slot.value.clone(),
            expires_at,
        }
    }

    pub(crate) fn key(plugin: &str, key: &str) -> String {
        format!("plugin/{plugin}/{key}")
    }

    pub(crate) fn into_entry(self) -> (StateKey, Slot) {
        let expires_at = self.expires_at.map_or(Timestamp::NEVER, Timestamp::from_micros);
        let key = StateKey { store: self.plugin.into(), key: self.key.into() };
        (key, Slot { value: self.value, expires_at })
    }
}

fn to_base64<S: Serializer>(bytes: &Bytes, to: S) -> std::result::Result<S::Ok, S::Error> {
    BASE64_STANDARD.encode(bytes).serialize(to)
}

fn from_base64<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<Bytes, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(from)?).map(Bytes::from).map_err(D::Error::custom)
}

/// A range of transfers that this computer has stored: part of its duplicate filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AcceptedRange {
    pub from: ComputerId,
    pub series: Series,
    pub first: u64,
    pub last: u64,
}

/// A message of which a peer has sent the first bytes. Those are in the history table, in chunks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartialRecord {
    pub from: ComputerId,
    pub stamp: Stamp,
    /// The same two of its first hop, which are the same by any route.
    pub origin: (ComputerId, Stamp),
    /// As offered, to tell whether a later offer is of the same bytes.
    pub length: u32,
    pub checksum: u32,
    /// What it counts toward the quotas of the computer and of its holder.
    pub reserved: u32,
    pub holder: Holder,
    pub stored: u32,
    pub chunks: u32,
    pub touched_at: Timestamp,
}

impl PartialRecord {
    fn key(&self) -> String {
        format!("partial/{}/{:016x}", series_key(self.from, self.stamp.series), self.stamp.number)
    }

    pub(crate) fn chunk_key(&self, chunk: u32) -> String {
        format!("{}/{chunk:08x}", self.key())
    }
}

/// Whose quota a partial message takes room from, beside the computer's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Holder {
    Queue(u32),
    /// The transit quota for the computer of this name.
    Transit(String),
    Computer,
}

/// History: what a target has decided about one series of transactional messages.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaneRecord {
    pub decided: u64,
    /// Kept until the source is known to have heard of them.
    pub refusals: Vec<Refusal>,
    /// What had arrived and was lost in a restore or a wipe. It is kept as long as the lane, since
    /// the source may hold hidden copies of it for any time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub losses: Vec<Refusal>,
    /// What the final notices have said, for a source that is restored and must hear it again.
    #[serde(default, skip_serializing_if = "Ranges::is_empty")]
    pub received: Ranges,
    #[serde(default, skip_serializing_if = "Ranges::is_empty")]
    pub failed: Ranges,
}

impl LaneRecord {
    pub fn key(source: ComputerId, series: Series) -> String {
        format!("lane/{}", series_key(source, series))
    }

    /// The keys of all the lanes of one run.
    pub(crate) fn keys_of_run(source: ComputerId, epoch: Epoch) -> Range<String> {
        // `0` is the character after `/`.
        format!("lane/{source}/{epoch:016x}/")..format!("lane/{source}/{epoch:016x}0")
    }
}

/// History: a run of a source that has lanes here. Each source has one list of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceRun {
    pub epoch: Epoch,
    /// Since when the source's record has said that it holds no message of this run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub emptied_at: Option<Timestamp>,
}

impl SourceRun {
    pub fn list_key(source: ComputerId) -> String {
        format!("runs/{source}")
    }

    /// Marks a run whose lanes have been dropped.
    pub fn retired_key(source: ComputerId, epoch: Epoch) -> String {
        format!("retired/{source}/{epoch:016x}")
    }
}

/// History: the outcome of a commit with an idempotency key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRecord {
    /// The first send's id; those of the others follow it.
    pub first: Option<MessageId>,
    pub sends: u32,
    /// A hash of what was sent, and where. An imported message's key has none, and covers any
    /// content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
}

impl KeyRecord {
    /// The week under which a key is filed that is used at this time.
    pub fn week(time: Timestamp) -> u64 {
        time.as_micros() / WEEK.as_micros() as u64
    }

    /// When the week began under which a history record is filed, if it is an idempotency key's.
    pub fn week_start(key: &str) -> Option<Timestamp> {
        let week = u32::from_str_radix(key.strip_prefix("key/")?.get(..8)?, 16).ok()?;
        Some(Timestamp::default() + WEEK * week)
    }

    /// Keys are filed by week, so that old ones go with one range deletion.
    pub fn key(week: u64, user: &User, key: &str) -> String {
        format!("{}{user}/{key}", Self::week_prefix(week))
    }

    pub fn week_prefix(week: u64) -> String {
        format!("key/{week:08x}/")
    }
}

/// History: the ranges of numbers in a series of returned messages that have come back.
pub fn returned_ranges_key(Origin { computer, stamp, .. }: &Origin) -> String {
    format!("returns/{}", series_key(*computer, stamp.series))
}

/// History: marks one that is in none of those ranges.
pub fn returned_key(Origin { computer, stamp, .. }: &Origin) -> String {
    format!("returned/{}/{:016x}", series_key(*computer, stamp.series), stamp.number)
}

fn series_key(computer: ComputerId, series: Series) -> String {
    format!("{computer}/{:016x}/{:08x}", series.epoch, series.outgoing)
}

pub fn encode(record: &impl Serialize) -> Bytes {
    serde_json::to_vec(record).expect("records have only text as map keys").into()
}

pub fn decode<T: DeserializeOwned>(key: &str, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|cause| {
        error!(Storage, "the stored record {key:?} is damaged ({cause}); run `postroad check`")
    })
}

/// A range of transactional messages that a target refused for one reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub first: u64,
    pub last: u64,
    pub failure: Failure,
}
