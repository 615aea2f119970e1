use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{ComputerId, Hint, QueueName, Timestamp, User, Warning, queue::properties};

properties! {
    /// What can be set on a running computer.
    ComputerProperties,
    /// Properties to change on a computer.
    ComputerOptions {
        /// Where the route reports of the computer's traced messages go.
        report_queue: Option<QueueName> = None,
        /// The most bytes in all the computer's queues together.
        quota: Option<u64> = None,
        /// The most bytes in the computer journal.
        journal_quota: Option<u64> = None,
        /// The size of the dead letters at which local sends are refused.
        dead_letter_quota: Option<u64> = Some(1 << 30),
        /// The most bytes that a router holds for any one other computer.
        transit_quota: Option<u64> = Some(1 << 30),
        /// Whether a router journals what it forwards with positive journaling.
        journal_forwarded: bool = true,
        /// How long audit records are kept: at least 30 days or, if absent, for ever.
        #[serde(rename = "audit_retention_seconds", with = "crate::time::seconds")]
        #[cfg_attr(feature = "schema", schemars(with = "Option<f64>"))]
        audit_retention: Option<Duration> = Some(Duration::from_secs(180 * 24 * 3600)),
    }
}

/// A member of the cluster, as the directory describes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ComputerInfo {
    /// The name.
    pub name: String,
    /// The GUID.
    pub id: ComputerId,
    /// The site.
    pub site: String,
    /// Whether it may pass on the messages of others.
    pub router: bool,
    /// Whether it founded the cluster. It holds the authority unless that was taken from it.
    pub founder: bool,
    /// The tags from its invite.
    #[serde(default)]
    pub tags: Vec<String>,
    /// 0 for its first key, and higher with each rotation or replacement.
    #[serde(default)]
    pub key_generation: u32,
    /// Where others dial it: `host:port` for UDP, or a `ws://` or `wss://` URL.
    pub addresses: Vec<String>,
    /// The routers that all its traffic goes through, in order of preference.
    pub via: Vec<String>,
    /// The routers of other sites that it links to, with the cost of each link.
    pub links: BTreeMap<String, u32>,
    /// Its report queue.
    pub report_queue: Option<QueueName>,
    /// The version of Postroad that it runs.
    pub version: String,
    /// Whether the computer that answered knows a route to it on which every link is up.
    pub reachable: bool,
    /// For a router, the members that it says it is connected to.
    pub connected_to: Vec<String>,
}

impl ComputerInfo {
    #[doc(hidden)]
    pub fn new(name: String, id: ComputerId) -> Self {
        Self {
            name,
            id,
            site: String::new(),
            router: false,
            founder: false,
            tags: Vec::new(),
            key_generation: 0,
            addresses: Vec::new(),
            via: Vec::new(),
            links: BTreeMap::new(),
            report_queue: None,
            version: String::new(),
            reachable: false,
            connected_to: Vec::new(),
        }
    }
}

/// What a computer says of its own state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct ComputerStatus {
    /// The name.
    pub name: String,
    /// When the process started.
    pub started_at: Timestamp,
    /// What is set on it.
    #[serde(flatten)]
    pub properties: ComputerProperties,
    /// Messages in all its queues, of every kind.
    pub messages: u64,
    /// Their size.
    pub bytes: u64,
    /// The members that it has a link to now.
    pub connected_to: Vec<String>,
    /// Messages and copies dropped since it started, by reason.
    pub discards: BTreeMap<String, u64>,
    /// What an operator should look into, such as a clone or a gap left by a restore.
    pub problems: Vec<Warning>,
}

/// Who and where a client is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Identity {
    /// The user that the client acts as.
    pub user: User,
    /// The name of the computer that answers.
    pub computer: String,
    /// Its GUID.
    pub computer_id: ComputerId,
    /// The computers that the connection crosses, from the user's own to the one that answers.
    pub route: Vec<String>,
    /// Present if the computer that answers has replicas.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<crate::ReplicaRoute>,
}

impl Identity {
    #[doc(hidden)]
    pub fn new(user: User, computer: String, computer_id: ComputerId, route: Vec<String>) -> Self {
        Self { user, computer, computer_id, route, replicas: None }
    }
}

/// The answer to a ping.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Ping {
    /// The computer that answered.
    pub computer: String,
    /// The computers on the way, both ends included.
    pub route: Vec<String>,
    /// How long the answer took.
    #[serde(rename = "round_trip_seconds", with = "crate::time::seconds")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<f64>"))]
    pub round_trip: Option<Duration>,
}

/// A user made on a computer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct UserInfo {
    /// The name, as `name@computer`.
    pub name: String,
    /// When the user was added; absent for `admin`.
    pub created_at: Option<Timestamp>,
    /// How many bearer tokens the user has.
    pub tokens: u64,
    /// Whether the user's profile and tokens are refused, after a restore, until the user is resumed.
    #[serde(default)]
    pub suspended: bool,
}

/// The messages that wait on a computer for one queue elsewhere.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct OutgoingInfo {
    /// The queue that they are for.
    pub destination: QueueName,
    /// Whether they are moving.
    pub state: OutgoingState,
    /// The computer that they go to next, or would.
    pub next_hop: Option<String>,
    /// Messages that have not left, or will be sent again.
    pub unsent: u64,
    /// Messages that have left, unconfirmed by the next hop or, if transactional, by the target.
    pub unacknowledged: u64,
    /// Copies of transactional messages that have arrived, kept until they are received.
    pub awaiting_receipt: u64,
    /// The size of all of these.
    pub bytes: u64,
    /// Why the messages are not moving.
    pub last_error: Option<String>,
    /// The way out of that, for programs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<Hint>,
    /// When the next attempt is due.
    pub next_retry_at: Option<Timestamp>,
    /// How long the oldest has been there.
    #[serde(rename = "oldest_age_seconds", with = "crate::time::seconds")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<f64>"))]
    pub oldest_age: Option<Duration>,
}

impl OutgoingInfo {
    #[doc(hidden)]
    pub fn new(destination: QueueName, state: OutgoingState) -> Self {
        Self {
            destination,
            state,
            next_hop: None,
            unsent: 0,
            unacknowledged: 0,
            awaiting_receipt: 0,
            bytes: 0,
            last_error: None,
            hints: Vec::new(),
            next_retry_at: None,
            oldest_age: None,
        }
    }
}

/// Whether an outgoing queue is moving.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OutgoingState {
    /// The link to the next hop is up and takes messages.
    Connected,
    /// Messages wait; `last_error` says why.
    Waiting,
    /// An administrator has stopped it.
    Paused,
    /// It has nothing to send and no link.
    Inactive,
}

/// What carries a link. Either way it is the same QUIC connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Transport {
    /// UDP, which is tried first.
    Udp,
    /// A WebSocket, for where UDP is blocked.
    Websocket,
}

/// A computer's link to one of its neighbours.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct LinkInfo {
    /// The neighbour's name.
    pub peer: String,
    /// Whether the link is up.
    pub up: bool,
    /// When it came up or went down; absent if it has not been up since the computer started.
    pub since: Option<Timestamp>,
    /// What carries it, while it is up.
    pub transport: Option<Transport>,
    /// How long a round trip takes, while it is up.
    #[serde(rename = "round_trip_seconds", with = "crate::time::seconds")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<f64>"))]
    pub round_trip: Option<Duration>,
    /// Bytes sent on all connections with the neighbour since the computer started, with their IP
    /// and UDP or TCP headers.
    pub bytes_sent: u64,
    /// Bytes received, counted in the same way.
    pub bytes_received: u64,
    /// Why it is down.
    pub last_error: Option<String>,
}

/// What a redirect did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Redirected {
    /// Messages that now go to the new destination.
    pub redirected: u64,
    /// Messages left alone because they may already have left.
    pub in_doubt: u64,
    /// Messages left alone because only their source can redirect them.
    pub from_elsewhere: u64,
}
