//! Names, ids, messages and errors of Postroad.
//!
//! Applications get these types through `postroad-client`, which exports the public ones.

#![warn(missing_docs)]

mod address;
mod audit;
#[doc(hidden)]
pub mod bounded;
mod class;
mod computer;
mod correlation;
mod draft;
mod draft_check;
#[allow(missing_docs)]
mod envelope;
mod error;
mod headers;
mod hint;
mod id;
#[doc(hidden)]
#[allow(missing_docs)]
pub mod inquiry;
mod invite;
mod journey;
mod json;
mod json_value;
#[doc(hidden)]
pub mod lenient;
pub mod limits;
mod message;
mod name;
mod pattern;
mod plugin;
mod properties;
mod property_list;
mod queue;
mod replica;
mod rights;
mod role;
#[cfg(feature = "schema")]
mod schema;
mod select;
mod setup;
mod shared_body;
mod size;
pub mod text;
mod time;
mod token;
mod topic;
mod trace;

#[doc(hidden)]
pub mod internal;

pub use audit::{AuditOrigin, AuditOutcome, AuditRecord, AuditWay};
pub use class::Class;
pub use computer::{
    ComputerInfo, ComputerOptions, ComputerProperties, ComputerStatus, Identity, LinkInfo,
    OutgoingInfo, OutgoingState, Ping, Redirected, Transport, UserInfo,
};
pub use correlation::Correlation;
pub use draft::{Acks, Draft, Journal};
pub use envelope::TransactionPart;
pub use error::{Error, ErrorKind, Result, Warning};
pub use headers::{HeaderValue, Headers};
pub use hint::Hint;
pub use id::{ComputerId, CorrelationId, LookupId, MessageId};
pub use invite::{InviteInfo, InviteState};
pub use journey::{Health, Hop, Journey, Route, Sighting, SightingKind, Unasked};
#[doc(hidden)]
pub use json::{ImportLine, ReplayLine};
pub use message::{Message, Sent};
pub use name::{Destinations, QueueName};
pub use pattern::Pattern;
pub use plugin::{PluginInfo, PluginKind, PluginOptions, PluginStateEntry, PluginStateInfo};
pub use queue::{
    OrderedBy, Privacy, PublicQueue, QueueInfo, QueueKind, QueueOptions, QueueProperties,
    SubqueueInfo,
};
pub use replica::{ReplicaInfo, ReplicaRole, ReplicaRoute};
pub use rights::{Permission, Principal, Right, RightsChange, User};
pub use role::{HolderInfo, Role, RoleInfo};
pub use select::Select;
pub use setup::{
    ApplyOptions, FleetComputer, FleetStatus, HeldMessages, Selector, Setup, SetupAction,
    SetupChange, SetupGroup, SetupItem, SetupPlan, SetupPlugin, SetupQueue, SetupRights,
    SetupState, SetupSubscription, SetupTopic, SetupUser,
};
pub use time::Timestamp;
pub use token::TokenInfo;
pub use topic::{SubscriberInfo, SubscriberOptions, TopicInfo, TopicOptions};
pub use trace::TraceContext;

/// Serializes a type as its `Display` text, and reads it back with `FromStr`.
macro_rules! serde_as_text {
    ($($name:ty),*) => {$(
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
                String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )*};
}

serde_as_text!(
    ComputerId,
    Correlation,
    CorrelationId,
    Pattern,
    Destinations,
    LookupId,
    MessageId,
    Principal,
    QueueName,
    Selector,
    Timestamp,
    TraceContext,
    User
);
