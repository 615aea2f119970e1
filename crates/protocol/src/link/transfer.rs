//! A message crossing a link, and the answer to it.

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use bytes::Bytes;
use postroad_model::{
    Class, ComputerId, Result, TraceContext,
    internal::{Envelope, Failure},
};
use serde::{Deserialize, Serialize};

use super::mark::Mark;
use crate::{Reason, bounds};

/// A smaller body crosses with each of its copies, since a digest would save little.
pub const SHARED_BODY_BYTES: usize = 256;
const MOST_BESIDE_SHARED_BODY_BYTES: usize = 32 << 10;

/// The random number that names a run, so that nothing a computer numbers after a wipe, a restore
/// or a copy can be mistaken for something it numbered before.
pub type Epoch = u64;

/// The messages that entered one outgoing queue during one run. Their lookup ids are their numbers.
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
pub struct LaneHeader {
    pub stamp: Stamp,
    /// The unconfirmed message before this one, which the target must have decided first.
    pub previous: Option<Stamp>,
    /// The lowest unconfirmed number: the source knows the outcome of every lower one.
    pub unconfirmed_from: u64,
    /// The highest number of the series that the source knows the target to have decided, or 0.
    pub confirmed: u64,
    /// Whether a next hop already accepted an earlier transmission.
    pub resend: bool,
    /// Changes whenever the source resends the lane, so that one gap causes one resend.
    pub pass: u32,
}

/// The stamp and floor of a message's first hop. The target filters by them too, to catch a copy
/// that came by another route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub computer: ComputerId,
    pub stamp: Stamp,
    pub floor: u64,
}

/// Shows the source of a returned message that it did send it. Only the source can work it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReturnTag {
    /// A MAC of the body and the properties.
    pub message: u64,
    /// For a signed message, which its target returns if it was altered: a MAC of its id and
    /// sender.
    pub id: Option<u64>,
}

/// What changes about a message as it travels.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trip {
    /// Links crossed.
    pub hops: u8,
    /// The routers passed, with loops cut out, so that an outage cannot use up the hop limit.
    pub path: Vec<ComputerId>,
    /// How often a plugin chose the next hop. It has a limit of its own, since `path` does not
    /// count loops and a plugin could send a message round one for ever.
    pub diversions: u8,
    /// The latest span.
    pub trace: Option<TraceContext>,
    pub lane_header: Option<LaneHeader>,
    /// Set by the first router.
    pub origin: Option<Origin>,
    /// Set once the message has failed and is, or is on its way to become, a dead letter.
    pub failure: Option<Failure>,
    /// Set as the message leaves its source, unless it can never be returned.
    pub return_tag: Option<ReturnTag>,
}

impl Trip {
    /// What it adds to the size of its envelope, toward quotas.
    pub fn size(&self) -> usize {
        self.failure.as_ref().map_or(0, |failure| failure.reason.len())
    }

    /// Whether this is a source's question about its lane, which travels in a message's place.
    pub fn is_poll(&self, envelope: &Envelope) -> bool {
        self.lane_header.is_some() && envelope.class == Class::ORDER_ACK
    }
}

/// One message crossing one link.
#[derive(Clone, Debug, PartialEq)]
pub struct Transfer {
    pub stamp: Stamp,
    /// The lowest number of this band that the sender still holds. Nothing below it can come again,
    /// so the duplicate filter may forget those numbers.
    pub floor: u64,
    /// Rises when the sender starts over after a deferral. The receiver defers the rest of a round
    /// that it has deferred once, which keeps the order.
    pub round: u32,
    /// Time remaining, as clocks differ.
    pub time_to_reach_queue: Option<Duration>,
    pub time_to_be_received: Option<Duration>,
    /// What is left of the delay that it was sent with.
    pub delay: Option<Duration>,
    /// Whether the envelope lacks its body, which the receiver has had with another copy.
    pub omits_body: bool,
    pub trip: Trip,
    pub envelope: Arc<Envelope>,
}

impl Transfer {
    /// Takes off its timers a time that it has spent on its way.
    pub fn spend(&mut self, time: Duration) {
        for timer in [&mut self.time_to_reach_queue, &mut self.time_to_be_received, &mut self.delay]
        {
            *timer = timer.map(|remaining| remaining.saturating_sub(time));
        }
    }

    /// The digest of its body, if that is worth leaving out and the rest fits an offer.
    pub fn shared_body(&self) -> Option<[u8; 32]> {
        let (digest, body) = (self.envelope.body_digest()?, self.envelope.draft.body.len());
        let rest = self.envelope.size() + self.trip.size() - body;
        (body >= SHARED_BODY_BYTES && rest <= MOST_BESIDE_SHARED_BODY_BYTES).then_some(digest)
    }

    pub fn without_body(mut self) -> Self {
        Arc::make_mut(&mut self.envelope).draft.body = Bytes::new();
        Self { omits_body: true, ..self }
    }

    /// Fails if the two together are over a message's limit.
    pub fn with_body(mut self, body: Bytes) -> Result<Self> {
        Arc::make_mut(&mut self.envelope).draft.body = body;
        bounds::check_envelope(&self.envelope)?;
        Ok(Self { omits_body: false, ..self })
    }

    /// Whether it is a poll on its first hop. That is no flight, and gets no answer.
    pub fn is_own_poll(&self) -> bool {
        self.trip.hops == 0 && self.trip.is_poll(&self.envelope)
    }
}

/// What the receiver says of the transfers from one outgoing queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TransferAnswer {
    /// The receiver has taken charge of these: it has stored them, now or before, or dealt with
    /// them.
    Accepted {
        outgoing: u32,
        numbers: RangeInclusive<u64>,
    },
    /// The receiver accepts no more of this round. The sender keeps the rest and tries later.
    Deferred {
        outgoing: u32,
        round: u32,
        reason: Reason,
        /// The number of the offer that the receiver has kept, if any. It will answer `Room` once it
        /// can take that.
        watched: Option<u64>,
    },
    /// The offer that was deferred in this round could now be taken.
    Room {
        outgoing: u32,
        round: u32,
    },
    /// The receiver can take an offer, and has its bytes before this offset already.
    Wanted {
        offer: u32,
        from: u32,
    },
    Read(Mark),
    /// The receiver cannot understand this one. The sender fails it, and goes on with the others.
    Refused {
        outgoing: u32,
        number: u64,
        reason: Reason,
    },
}

impl TransferAnswer {
    /// The number of the sender's outgoing queue, if that must hear of it. The others concern only
    /// the link.
    pub fn outgoing(&self) -> Option<u32> {
        match self {
            Self::Accepted { outgoing, .. }
            | Self::Deferred { outgoing, .. }
            | Self::Room { outgoing, .. }
            | Self::Refused { outgoing, .. } => Some(*outgoing),
            Self::Wanted { .. } | Self::Read(_) => None,
        }
    }
}
