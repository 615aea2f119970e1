//! The datagrams that are sent outside any connection, because QUIC's first packet has 1,200 bytes.
//!
//! They prove nothing. A forged one can only bring about a handshake or a keep-alive.

use std::time::Duration;

use postroad_model::ComputerId;
use uuid::Uuid;

const MARK: &[u8; 3] = b"\0PR";
/// Shorter than any QUIC packet.
const KNOCK_BYTES: usize = 12;
/// More than the keep-alive that it brings about, and its acknowledgment.
const STARTED_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// Asks whether a computer listens at an address. The number means something only to its sender.
    Knock(u64),
    /// The same before a link. Of a computer's replicas, only the leader answers it.
    LinkKnock(u64),
    /// Gives the number back, in as many bytes.
    Answer(u64),
    /// This computer has started, so any link to its earlier run is dead.
    Started(ComputerId),
}

impl Signal {
    pub fn encode(self) -> Vec<u8> {
        match self {
            Self::Knock(number) => [MARK, &b"?"[..], &number.to_le_bytes()].concat(),
            Self::LinkKnock(number) => [MARK, &b"="[..], &number.to_le_bytes()].concat(),
            Self::Answer(number) => [MARK, &b"!"[..], &number.to_le_bytes()].concat(),
            Self::Started(computer) => {
                let mut bytes = [MARK, &b"^"[..], computer.0.as_bytes()].concat();
                bytes.resize(STARTED_BYTES, 0);
                bytes
            }
        }
    }

    /// Gives `None` for any other datagram.
    pub fn decode(datagram: &[u8]) -> Option<Self> {
        let (kind, rest) = datagram.strip_prefix(MARK)?.split_first()?;
        match (kind, datagram.len()) {
            (b'?', KNOCK_BYTES) => Some(Self::Knock(u64::from_le_bytes(*rest.first_chunk()?))),
            (b'=', KNOCK_BYTES) => Some(Self::LinkKnock(u64::from_le_bytes(*rest.first_chunk()?))),
            (b'!', KNOCK_BYTES) => Some(Self::Answer(u64::from_le_bytes(*rest.first_chunk()?))),
            (b'^', STARTED_BYTES) => {
                let (id, padding) = rest.split_first_chunk()?;
                let started = Self::Started(ComputerId(Uuid::from_bytes(*id)));
                padding.iter().all(|byte| *byte == 0).then_some(started)
            }
            _ => None,
        }
    }
}

/// What one attempt to reach a computer may send. An answered knock always leads to a handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effort {
    /// How long to wait for an answer.
    pub patience: Duration,
    /// The time from the first knock to the second. It doubles, up to `longest_gap`.
    pub first_gap: Duration,
    pub longest_gap: Duration,
    /// Whether to look host names up again, which costs as much as ten knocks.
    pub looks_up: bool,
    /// Whether to try a handshake though no knock is answered, which costs as much as a hundred.
    /// Release 0.1.0 answers none, and some firewalls pass only QUIC.
    pub insists: bool,
}

impl Effort {
    /// For a first attempt. It outwaits a round trip of 10 s.
    pub const FULL: Self = Self {
        patience: Duration::from_secs(12),
        first_gap: Duration::from_millis(250),
        longest_gap: Duration::from_secs(1),
        looks_up: true,
        insists: true,
    };
}
