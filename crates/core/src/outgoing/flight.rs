//! Transfers that await the next hop's answer, and how many there may be.

use std::time::Duration;

use postroad_model::Timestamp;
use postroad_protocol::Transfer;

use crate::{cluster::LinkId, ledger::Departure};

const SMALLEST_WINDOW_BYTES: u64 = 64 << 10;
const LARGEST_WINDOW_BYTES: u64 = 16 << 20;
/// The window grows while answers come faster than this. So on a slow link it holds about this
/// much time's worth of bytes, which bounds both memory and the wait of other queues.
const PROMPT_ANSWER: Duration = Duration::from_millis(1500);

#[derive(Debug)]
pub(super) struct Flight {
    pub(super) link: LinkId,
    pub(super) departure: Departure,
    /// The transfer and its urgency, until the sent watermark covers it.
    pub(super) withheld: Option<(u8, Box<Transfer>)>,
    /// Whether no earlier transmission of the message may have been accepted.
    pub(super) is_first: bool,
    pub(super) round: u32,
    pub(super) sent_at: Timestamp,
}

/// A message may leave while fewer than this many bytes are in flight.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window(pub(super) u64);

impl Window {
    pub(super) const FIRST: Self = Self(4 * SMALLEST_WINDOW_BYTES);
    pub(super) const ONE_MESSAGE: Self = Self(1);

    /// The window once a message of this size has been accepted, after this long in flight.
    pub(super) fn after(self, size: u64, in_flight: Duration) -> Self {
        let bytes = match in_flight < PROMPT_ANSWER {
            true => self.0 + size,
            false => self.0.saturating_sub(size / 2),
        };
        Self(bytes.clamp(SMALLEST_WINDOW_BYTES, LARGEST_WINDOW_BYTES))
    }
}
