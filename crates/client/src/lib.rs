//! The Rust client of Postroad: store-and-forward messaging with the model of MSMQ.
//!
//! An application talks to its own computer, which takes messages even when the network is down
//! and carries them to their queues.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use postroad_client::{Client, Draft, Select};
//!
//! # async fn example() -> postroad_client::Result<()> {
//! let client = Client::local("/var/lib/postroad").await?;
//! client.send("orders@hq", Draft::new("2 crates of apples").label("order 17")).await?;
//!
//! let replies = client.open("replies").await?;
//! if let Some(reply) = replies.receive(Select::First, Duration::from_secs(30)).await? {
//!     println!("{:?}", reply.text());
//!     // Until this line the message is only held: a crash puts it back in its place.
//!     reply.confirm().await?;
//! }
//! # Ok(()) }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | send, and know that the message is safe | [`Client::send`] |
//! | send many without waiting for each | [`Client::submit`] |
//! | retry a send without sending twice | [`Client::send_once`] |
//! | send and receive all or nothing, exactly once and in order | [`Transaction`] |
//! | peek, receive or move chosen messages | [`Reader`], [`Cursor`] |
//! | receive at full speed | [`Subscription`] |
//! | add headers, or deliver later | [`Draft::header`], [`Draft::deliver_at`], [`Draft::deliver_after`] |
//! | reach many queues with one send | [`Client::create_topic`] |
//! | keep order with many readers | [`Draft::group`], [`QueueOptions::ordered_by`] |
//! | send dead letters again | [`Client::requeue`] |
//! | follow a route, or find a message | [`Client::trace`], [`Client::find`] |
//! | manage another computer | [`Client::on`] |
//!
//! # Waiting
//!
//! A read takes how long to wait for a message: [`NO_WAIT`], any duration, or [`FOREVER`].
//! Finding no message is not an error.
//!
//! # Lost connections
//!
//! A send or commit that may have left fails with [`ErrorKind::OutcomeUnknown`], and anything else
//! with [`ErrorKind::ServiceUnavailable`]. With a lone computer the client repeats nothing by
//! itself, but connects again at its next use. Readers end with their connection, and what they held
//! returns to its place; open them again.
//!
//! # Replicas
//!
//! If the computer has replicas, the client finds the new leader by itself, and tries for about ten
//! seconds. Without a majority it fails sooner, with [`ErrorKind::NoQuorum`].
//!
//! - Sends with an idempotency key, and such commits that hold no message, are repeated in their
//!   order. If that fails, their outcome is unknown.
//! - A send or commit without a key waits for the new leader if it has not left. Otherwise its
//!   outcome is unknown.
//! - A [`Reader`] or a [`Subscription`] opens its queue again, and goes on waiting. What it held is
//!   delivered again, and can no longer be confirmed.
//! - A management call that lists or shows something is repeated. Any other that was under way fails.
//! - Cursors, exclusive readers and transactions that hold messages end.
//!
//! # Cancellation
//!
//! Dropping a future never loses a message. Each method says what else it may leave behind.

#![warn(missing_docs)]

mod audit;
mod authority;
mod client;
mod commit;
mod connect;
mod cursor;
mod delivery;
mod export;
#[doc(hidden)]
pub mod front_door;
mod greeting;
mod invites;
mod journey;
mod manage;
mod names;
mod network;
mod open;
mod outbox;
mod plugins;
mod reader;
mod replicas;
mod requeue;
mod send;
mod session;
mod setup;
mod subscription;
#[cfg(test)]
mod tests;
mod tokens;
mod topics;
mod trace;
mod transaction;

use std::time::Duration;

pub use bytes::Bytes;
pub use postroad_model::{
    Acks, Class, ComputerId, ComputerInfo, ComputerOptions, ComputerProperties, ComputerStatus,
    Correlation, CorrelationId, Destinations, Draft, Error, ErrorKind, HeaderValue, Headers,
    Health, Hint, Hop, Identity, InviteInfo, InviteState, Journal, Journey, LinkInfo, LookupId,
    Message, MessageId, OrderedBy, OutgoingInfo, OutgoingState, Pattern, Permission, Ping,
    PluginInfo, PluginKind, PluginOptions, PluginStateEntry, PluginStateInfo, Principal, Privacy,
    PublicQueue, QueueInfo, QueueKind, QueueName, QueueOptions, QueueProperties, Redirected,
    ReplicaInfo, ReplicaRole, ReplicaRoute, Result, Right, Route, Select, Sent, Sighting,
    SightingKind, SubqueueInfo, SubscriberInfo, SubscriberOptions, Timestamp, TopicInfo,
    TopicOptions, TraceContext, TransactionPart, Transport, Unasked, User, UserInfo, Warning,
    limits,
};
pub use postroad_model::{
    ApplyOptions, FleetComputer, FleetStatus, HeldMessages, Selector, Setup, SetupAction,
    SetupChange, SetupGroup, SetupItem, SetupPlan, SetupPlugin, SetupQueue, SetupRights,
    SetupState, SetupSubscription, SetupTopic, SetupUser,
};
pub use postroad_model::{AuditOrigin, AuditOutcome, AuditRecord, AuditWay, TokenInfo};
pub use postroad_model::{HolderInfo, Role, RoleInfo};
#[doc(hidden)]
pub use postroad_protocol::call;
pub use uuid::Uuid;

pub use self::{
    audit::{AuditOptions, AuditTrail},
    client::Client,
    commit::{Committed, PendingCommit},
    cursor::Cursor,
    delivery::Delivery,
    export::Export,
    invites::EnrolmentOptions,
    manage::{Credentials, InviteOptions},
    names::{ToDestinations, ToQueueName},
    reader::{OpenOptions, Reader},
    requeue::{Requeue, Requeued},
    send::PendingSend,
    subscription::Subscription,
    tokens::Token,
    trace::TraceOptions,
    transaction::Transaction,
};

/// A wait that ends at once.
pub const NO_WAIT: Duration = Duration::ZERO;
/// A wait that ends only when a message comes.
pub const FOREVER: Duration = Duration::MAX;
