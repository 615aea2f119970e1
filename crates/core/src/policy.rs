//! What the rules ask of the world outside: keys, and decisions that an operator may replace.

use std::time::Duration;

use bytes::Bytes;
use postroad_model::{QueueName, TraceContext, internal::Envelope};
use postroad_protocol::Trip;

use crate::state::{directory::MemberRecord, neighbour::Candidate};

/// This computer's cryptography.
pub trait Keys {
    fn sign(&self, envelope: &Envelope) -> Bytes;
    /// It also checks that the message [has its body](Envelope::has_its_body).
    fn verify(&self, envelope: &Envelope, signer: &MemberRecord) -> bool;
    /// Encrypts the body so that this computer can open it, and `target` too if there is one.
    fn seal(&self, envelope: &Envelope, target: Option<&MemberRecord>) -> Option<Bytes>;
    /// The same, but one envelope always gives the same bytes, so that a transfer that was cut off
    /// can go on where it was.
    fn reseal(&self, envelope: &Envelope, target: &MemberRecord) -> Option<Bytes>;
    /// Encrypts a body that a topic's copies will share, and gives its key.
    fn seal_shared(&self, body: &[u8]) -> (Bytes, [u8; 32]);
    /// Wraps that key for one copy, so that this computer can open it, and `target` too if there is one.
    fn wrap(&self, key: &[u8; 32], copy: &Envelope, target: Option<&MemberRecord>)
    -> Option<Bytes>;
    fn open(&self, envelope: &Envelope) -> Option<Bytes>;
    /// A code that only this computer can work out for the message, for its return tag.
    fn mac(&self, proves: Proves, envelope: &Envelope) -> u64;
    /// Whether this computer gave the message this code, under its present key or a former one.
    fn verify_mac(&self, proves: Proves, envelope: &Envelope, mac: u64) -> bool;
}

/// What a code in a return tag vouches for. It is part of the code, so that one kind cannot pass
/// for the other.
#[derive(Clone, Copy, Debug, Hash)]
pub enum Proves {
    Message = 1,
    Id = 2,
}

/// Decisions left to plugins and to the tracing set-up. The rules check every answer.
pub trait Policy {
    /// Asked of a message that is sent, redirected or imported on this computer.
    fn admit(&self, _envelope: &Envelope) -> Admission {
        Admission::Accept
    }

    /// Asked each time a message is about to leave. Notices and returned messages are exempt.
    fn route(&self, _envelope: &Envelope, _trip: &Trip, _candidates: &[Candidate]) -> Routing {
        Routing::Default
    }

    /// Asked at each departure and arrival of a message that has a report queue. `None` means the
    /// reports that MSMQ would write.
    fn reports(&self, _passage: &Passage<'_>) -> Option<Vec<ReportOrder>> {
        None
    }

    /// Whether to record the spans of a new message. Asked on its source only.
    fn sample(&self, _trace_id: u128, parent: Option<TraceContext>) -> bool {
        parent.is_some_and(|parent| parent.sampled)
    }
}

/// The policy of a computer without plugins or a collector.
pub struct BuiltIn;

impl Policy for BuiltIn {}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Admission {
    Accept,
    Redirect(QueueName),
    Reject(String),
    /// Whoever decides cannot be asked, for this reason. The sender keeps the message.
    Unavailable(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Routing {
    Default,
    /// The name of one of the candidates. If its link is down, the message waits for it.
    Via(String),
    Delay(Duration),
    Reject(String),
    /// Whoever decides cannot be asked, for this reason. The message waits until the policy
    /// changes.
    Unavailable(String),
}

/// A traced message leaving or reaching this computer.
#[derive(Clone, Copy, Debug)]
pub struct Passage<'a> {
    pub envelope: &'a Envelope,
    pub trip: &'a Trip,
    /// Absent for an arrival.
    pub next_hop: Option<&'a str>,
    pub computer: &'a str,
    /// The report queue named in the message.
    pub message_queue: &'a QueueName,
    /// The report queue of this computer.
    pub computer_queue: Option<&'a QueueName>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReportOrder {
    Route(QueueName),
    Conflict(QueueName),
}
