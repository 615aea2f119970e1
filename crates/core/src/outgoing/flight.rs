//! Transfers that await the next hop's answer, and how many there may be.

use crate::{
    cluster::{LinkId, Transmission},
    ledger::Departure,
};

#[derive(Debug)]
pub(super) struct Flight {
    pub(super) link: LinkId,
    pub(super) departure: Departure,
    /// The transfer and its urgency, until the sent watermark covers it.
    pub(super) withheld: Option<(u8, Box<Transmission>)>,
    /// Whether no earlier transmission of the message may have been accepted.
    pub(super) is_first: bool,
    pub(super) round: u32,
}

/// A message may leave while fewer than this many bytes are in flight. It is small only after a
/// deferral, when the next hop may well have room for just a little.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Window(pub(super) u64);

impl Window {
    pub(super) const OPEN: Self = Self(32 << 20);
    pub(super) const ONE_MESSAGE: Self = Self(1);

    /// The window once a message of this size has been accepted.
    pub(super) fn after(self, size: u64) -> Self {
        Self((self.0 + 2 * size).min(Self::OPEN.0))
    }
}
