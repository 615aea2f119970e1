//! What a plugin can learn about a message's way.

use std::time::Duration;

use crate::{Hop, host};

/// A message is about to leave this computer.
pub struct Departure<'a>(pub(crate) &'a host::Departure);

/// More about a hop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Link {
    /// None while the connection is down.
    pub round_trip: Option<Duration>,
    /// Whether either end pays by the byte. False while the connection is down.
    pub metered: bool,
    pub backlog_bytes: u64,
    /// How long the oldest message of its backlog has waited here.
    pub backlog_age: Duration,
}

impl Departure<'_> {
    /// The computers that `Choice::Via` may name.
    pub fn hops(&self) -> Vec<Hop> {
        self.0.hops()
    }

    /// None unless the name is that of one of the hops.
    pub fn link(&self, hop: &str) -> Option<Link> {
        self.0.link(hop).map(|link| Link {
            round_trip: link.round_trip.map(Duration::from_micros),
            metered: link.metered,
            backlog_bytes: link.backlog_bytes,
            backlog_age: Duration::from_millis(link.backlog_age),
        })
    }
}

/// A traced message leaves this computer or arrives at it.
pub struct Event<'a>(pub(crate) &'a host::Event);

impl Event<'_> {
    /// Where the message goes, for a departure. None for an arrival.
    pub fn next_hop(&self) -> Option<String> {
        self.0.next_hop()
    }

    /// The report queue that the message names, which is its source's.
    pub fn message_report_queue(&self) -> Option<String> {
        self.0.message_report_queue()
    }

    /// This computer's own report queue.
    pub fn computer_report_queue(&self) -> Option<String> {
        self.0.computer_report_queue()
    }
}
