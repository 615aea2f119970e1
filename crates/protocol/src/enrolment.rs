//! How a computer asks for a certificate of a key that it has made. Keys and signatures are in base64.

use postroad_model::{ComputerId, Result};
use serde::{Deserialize, Serialize};

use crate::{
    frame::{Frame, LINK, Packet, kind},
    opening::opening_packets,
};

/// Asks to join with an invite for many computers. It holds no secret, so routers may carry it, and
/// whoever repeats it gets only a certificate for a key that they lack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Application {
    /// The invite's id.
    pub invite: String,
    pub name: String,
    pub key: String,
    /// Of the [`statement`](Self::statement), with the invite's key.
    pub invite_proof: String,
    /// The same with the computer's key.
    pub key_proof: String,
}

impl Application {
    pub fn statement(&self) -> Vec<u8> {
        serde_json::to_vec(&[&self.invite, &self.name, &self.key]).expect("it is only text")
    }
}

/// Answers an [`Application`]. The directory follows, in the packets of a link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enrolled {
    pub certificate: String,
    /// How many follow.
    pub documents: usize,
}

/// A member's request for a certificate of its next key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyChange {
    pub computer: ComputerId,
    pub key: String,
    /// Of the [`statement`](Self::statement), with its present key.
    pub present_proof: String,
    /// The same with the next.
    pub key_proof: String,
}

impl KeyChange {
    pub fn statement(&self) -> Vec<u8> {
        [self.computer.0.as_bytes(), self.key.as_bytes()].concat()
    }
}

opening_packets! {
    LINK;
    Application => kind::APPLICATION,
    Result<Enrolled> => kind::ENROLLED,
}
