//! What computers say to each other.

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use postroad_model::{
    ComputerId, TraceContext,
    internal::{Envelope, Failure},
};
use serde::{Deserialize, Serialize};

/// A random number drawn at each start of a computer, so that nothing it numbers after a wipe,
/// a restore or a copy can be taken for something it numbered before.
pub type Epoch = u64;

/// What one outgoing queue took in during one epoch, numbered by lookup id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Series {
    pub epoch: Epoch,
    pub outgoing: u32,
}

/// Names a message in an outgoing queue, forever.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stamp {
    pub series: Series,
    pub number: u64,
}

/// The place of a transactional message in its lane, as of one transmission by its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sequence {
    pub stamp: Stamp,
    /// The unconfirmed message before this one, which the target must have decided first.
    pub previous: Option<Stamp>,
    /// The source has settled every lower number of the series.
    pub settled_below: u64,
    /// The highest number of the series that the source knows to have arrived, or 0.
    pub confirmed: u64,
    /// Whether a next hop already took an earlier transmission.
    pub resend: bool,
    /// Changes whenever the source resends the lane, so that one gap causes one resend.
    pub pass: u32,
}

/// The first transfer of a message's journey. By it the target knows a copy that took another route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub computer: ComputerId,
    pub stamp: Stamp,
    pub floor: u64,
}

/// What changes about a message as it travels.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trip {
    /// Links crossed.
    pub hops: u8,
    /// The routers passed, with loops cut out, so that an outage uses up no hops.
    pub path: Vec<ComputerId>,
    /// How often a plugin chose the next hop. Counted apart, as such loops never end unaided.
    pub diversions: u8,
    /// The latest span.
    pub trace: Option<TraceContext>,
    pub sequence: Option<Sequence>,
    /// Set by the first router.
    pub origin: Option<Origin>,
    /// Set once the message has failed and is, or is on its way to become, a dead letter.
    pub failure: Option<Failure>,
}

/// One message crossing one link.
#[derive(Clone, Debug, PartialEq)]
pub struct Transfer {
    pub stamp: Stamp,
    /// The sender holds no lower number of this priority any more.
    pub floor: u64,
    /// Rises whenever the sender starts over, so that a receiver can keep the order after deferring.
    pub round: u32,
    /// Time remaining, as clocks differ.
    pub time_to_reach_queue: Option<Duration>,
    pub time_to_be_received: Option<Duration>,
    pub trip: Trip,
    pub envelope: Arc<Envelope>,
}

/// The receiver's answer to transfers, given after its commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TransferAnswer {
    /// The receiver has taken charge of these, now or before.
    Accepted { outgoing: u32, numbers: RangeInclusive<u64> },
    /// The receiver takes no more of this round; the sender keeps the rest and tries later.
    Deferred { outgoing: u32, round: u32, reason: String },
}

/// A directory record or a removal, exactly as its signer wrote it, so that computers pass on
/// what they do not understand.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signed {
    pub document: String,
    /// In base64.
    pub signature: String,
}

/// The first thing each side of a link says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkHello {
    pub epoch: Epoch,
    /// The version of each directory record that the sender has.
    pub known: Vec<(ComputerId, u64, Epoch)>,
}

/// A packet on a link.
#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "nearly every packet is a transfer")]
pub enum LinkPacket {
    Hello(LinkHello),
    Transfer(Transfer),
    Answers(Vec<TransferAnswer>),
    Directory(Signed),
    /// Asks for a `Pong`, to tell a restarted peer from its clone.
    Ping,
    Pong,
}

/// Opens a stream that routers relay to another computer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TunnelRequest {
    pub target: ComputerId,
    /// The names of the computers passed so far.
    pub route: Vec<String>,
}
