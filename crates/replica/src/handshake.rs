//! The first words on a connection between replicas.
//!
//! TLS has shown that both ends have the computer's key. Each now signs a secret of that very
//! connection with a key of its own.

use std::{collections::BTreeMap, time::Duration};

use postroad_model::{Error, Result, error, refuse};
use postroad_protocol::Effort;
use postroad_transport::{Tls, UdpEndpoint};
use quinn::{Connection, RecvStream, SendStream};
use serde::{Deserialize, Serialize};

use crate::{
    credential::{PublicKey, SecretKey, Signature},
    roster::{Id, Member, PlacedRoster, dialable},
    wire,
};

/// Of all that replicas say, and of the entries. A release that adds to either must go on writing
/// the earlier version until every replica reads the later.
const VERSION: u32 = 1;
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);

const EFFORT: Effort = Effort {
    patience: Duration::from_secs(2),
    first_gap: Duration::from_millis(20),
    longest_gap: Duration::from_millis(200),
    looks_up: true,
    insists: false,
};

#[derive(Clone, Copy)]
pub(crate) enum Side {
    Dialler,
    Listener,
}

/// Its outer fields never change, so that any two releases can tell each other that they differ.
#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    oldest: u32,
    newest: u32,
    content: T,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Opening {
    Hello(Hello),
    Join(Application),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub(crate) group: u64,
    pub(crate) from: Id,
    pub(crate) to: Id,
    /// With the addresses that it has now.
    pub(crate) member: Member,
    /// Its [`Site::common`](crate::Site::common).
    pub(crate) settings: BTreeMap<String, String>,
    /// The latest that it knows to be committed.
    pub(crate) roster: PlacedRoster,
    /// Drawn at each start.
    pub(crate) process: u64,
    /// How much of the log the sender knows the receiver to have held.
    pub(crate) held_end: u64,
    pub(crate) proof: Signature,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Application {
    pub(crate) group: String,
    pub(crate) id: Id,
    pub(crate) member: Member,
    /// By the key of the invitation.
    pub(crate) proof: Signature,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "a connection has one")]
pub(crate) enum Answer {
    Welcome(Hello),
    /// The caller is a replica no more. It has proved nothing, so it gets only the listener's proof.
    Removed(Signature),
    Admitted {
        group: u64,
        roster: PlacedRoster,
    },
    /// Only the leader admits. These are its addresses, if there is one.
    AskLeader(Vec<String>),
    Refused(Error),
}

pub(crate) async fn dial(
    tls: &Tls,
    from: &UdpEndpoint,
    addresses: &[String],
) -> Result<Connection> {
    tls.dial_replica(from, &dialable(addresses), EFFORT).await
}

pub(crate) async fn ask(connection: &Connection, opening: Opening) -> Result<Answer> {
    let (_send, mut receive) = wire::open(connection, &versioned(opening)).await?;
    read(&mut receive).await
}

pub(crate) async fn answer(send: &mut SendStream, answer: Answer) -> Result<()> {
    wire::write(send, &versioned(answer)).await
}

pub(crate) async fn read<T: serde::de::DeserializeOwned>(receive: &mut RecvStream) -> Result<T> {
    let Versioned::<serde_json::Value> { oldest, newest, content } = wire::read(receive).await?;
    if !(oldest..=newest).contains(&VERSION) {
        refuse!(
            UnsupportedVersion,
            "one replica speaks versions {oldest} to {newest} of the replicas' protocol and another speaks version {VERSION}; upgrade the older one"
        );
    }
    T::deserialize(content)
        .map_err(|cause| error!(Protocol, "a replica's hello is not valid: {cause}"))
}

pub(crate) fn prove(key: &SecretKey, connection: &Connection, side: Side) -> Signature {
    key.sign(&statement(connection, side))
}

pub(crate) fn is_proof(key: &PublicKey, proof: &Signature, of: &Connection, side: Side) -> bool {
    key.has_signed(&statement(of, side), proof)
}

fn statement(connection: &Connection, side: Side) -> Vec<u8> {
    let mut secret = [0; 32];
    let exported =
        connection.export_keying_material(&mut secret, b"postroad replica", &[side as u8]);
    exported.expect("TLS can export this much");
    [b"Postroad replica connected\0", &secret[..]].concat()
}

fn versioned<T>(content: T) -> Versioned<T> {
    Versioned { oldest: VERSION, newest: VERSION, content }
}
