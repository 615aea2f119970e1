//! What the rules ask of the world outside: keys, and decisions that an operator may replace.

use std::sync::Arc;

use bytes::Bytes;
use postroad_model::{
    TraceContext,
    inquiry::{Interests, Interrupted, Passage, State, Subject, Verdict},
    internal::Envelope,
};

use crate::state::directory::MemberRecord;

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

/// A message's signature is Ed25519's. Unless the key is its computer's first, the generation follows.
pub fn signature_with_generation(mut signature: Vec<u8>, generation: u32) -> Bytes {
    signature.extend((generation > 0).then(|| generation.to_le_bytes()).into_iter().flatten());
    signature.into()
}

/// The two parts of such a signature.
pub fn split_signature(signature: &[u8]) -> (&[u8], u32) {
    match signature.split_last_chunk() {
        Some((bare, generation)) if bare.len() == 64 => (bare, u32::from_le_bytes(*generation)),
        _ => (signature, 0),
    }
}

/// What a code in a return tag vouches for. It is part of the code, so that one kind cannot pass
/// for the other.
#[derive(Clone, Copy, Debug, Hash)]
pub enum Proves {
    Message = 1,
    Id = 2,
}

/// What the ledger asks as it decides. None of it takes time.
pub trait Policy {
    /// Which answers a proposal must come with.
    fn interests(&self) -> Interests {
        Interests::default()
    }

    /// Whether to record the spans of a new message. Asked on its source only.
    fn sample(&self, _trace_id: u128, parent: Option<TraceContext>) -> bool {
        parent.is_some_and(|parent| parent.sampled)
    }
}

/// The policy of a computer without plugins or a collector.
pub struct BuiltIn;

impl Policy for BuiltIn {}

/// `None` if no plugin has anything to say.
pub type Asked = Result<Option<Box<Verdict>>, Interrupted>;

/// A computer's plugins, as they were at one moment. Asking them blocks, so the ledger is never
/// given them. The rules check every answer.
pub trait Plugins {
    fn interests(&self) -> Interests;

    /// Asked of a message that is sent, redirected or imported on this computer.
    fn admit(&self, subject: &Arc<Subject>, state: &State) -> Asked;

    /// Asked of a message that is about to enter a queue of this computer.
    fn arrive(&self, subject: &Arc<Subject>, state: &State) -> Asked;

    /// Asked at each departure and arrival of a message that has a report queue.
    fn reports(&self, subject: &Arc<Subject>, passage: &Arc<Passage>, state: &State) -> Asked;
}
