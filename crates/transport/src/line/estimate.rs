//! What is known of a line's round trip before the handshake.
//!
//! QUIC repeats its first packets after three assumed round trips, and on a slow line each repeat
//! takes seconds. So the dialler writes what it knows into the first connection id, which it may
//! choose freely, and both ends assume the same. The id also tells whether the handshake is for a
//! link, so that a follower can leave it to its leader.

use std::time::Duration;

use quinn::ConnectionId;
use ring::rand::{self, SystemRandom};

const MARK: [u8; 4] = *b"trip";
const LINK_MARK: [u8; 4] = *b"link";
const UNANSWERED: u16 = u16::MAX;
/// Bounds the patience that a stranger can ask for.
const LONGEST: Duration = Duration::from_secs(15);
/// Three of these are more than the slowest line takes to carry a full packet there and back.
const SLOWEST_PACKET: Duration = Duration::from_millis(1500);
/// The slowest line first carries the packets that were repeated too early.
const UNANSWERED_ALLOWANCE: Duration = Duration::from_secs(40);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Estimate {
    /// The round trip of a knock.
    Measured(Duration),
    /// No knock has been answered yet, so the line may be slow.
    Unanswered,
    /// The dialler does not say, as release 0.1.0 does not.
    Untold,
}

impl Estimate {
    /// The round trip to assume for full packets. They are thirty times as long as a knock, and may
    /// take that much longer.
    pub(crate) fn assumed(self) -> Duration {
        const LEAST: Duration = Duration::from_millis(100);
        match self {
            Self::Measured(trip) => (trip + (trip * 10).min(SLOWEST_PACKET)).max(LEAST),
            Self::Unanswered => SLOWEST_PACKET,
            Self::Untold => LEAST,
        }
    }

    /// What a handshake needs beyond its usual time: enough to lose a packet and send it again.
    pub(crate) fn allowance(self) -> Duration {
        match self {
            Self::Unanswered => UNANSWERED_ALLOWANCE,
            _ => self.assumed() * 5,
        }
    }

    pub(crate) fn measured(self) -> Option<Duration> {
        match self {
            Self::Measured(trip) => Some(trip),
            Self::Unanswered | Self::Untold => None,
        }
    }

    pub(crate) fn to_id(self, is_for_link: bool) -> ConnectionId {
        let milliseconds =
            self.measured().map_or(UNANSWERED, |it| it.min(LONGEST).as_millis() as u16);
        let random = rand::generate::<[u8; 8]>(&SystemRandom::new());
        let random = random.expect("TLS has had random numbers").expose();
        let mark = if is_for_link { LINK_MARK } else { MARK };
        ConnectionId::new(&[&random[..], &mark, &milliseconds.to_le_bytes()].concat())
    }

    pub(crate) fn is_for_link(id: &[u8]) -> bool {
        id.get(8..).is_some_and(|rest| rest.starts_with(&LINK_MARK))
    }

    pub(crate) fn from_id(id: &[u8]) -> Self {
        let mark = if Self::is_for_link(id) { LINK_MARK } else { MARK };
        let told = id.get(8..).and_then(|rest| rest.strip_prefix(&mark)?.try_into().ok());
        match told.map(u16::from_le_bytes) {
            Some(UNANSWERED) => Self::Unanswered,
            Some(told) => Self::Measured(Duration::from_millis(told.into()).min(LONGEST)),
            None => Self::Untold,
        }
    }
}
