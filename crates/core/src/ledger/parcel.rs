//! A message between queues.

use std::sync::Arc;

use postroad_model::{Timestamp, internal::Envelope};
use postroad_protocol::{Trip, without_content};

use crate::Stored;

#[derive(Clone, Debug)]
pub(crate) struct Parcel {
    pub(super) envelope: Arc<Envelope>,
    pub(super) trip: Trip,
    pub(super) reach_by: Timestamp,
    pub(super) receive_by: Timestamp,
    /// For a message that was sent with a delay.
    pub(super) delay_ends_at: Option<Timestamp>,
    /// Whether its signature has been verified here.
    pub(super) authenticated: bool,
    /// Set while it is only offered, and its envelope has no content: the size of the whole envelope.
    pub(super) offered_size: Option<u64>,
    /// The size of the follow-ups that are stored beside an imported message.
    pub(super) follow_up_bytes: usize,
}

impl Parcel {
    /// A message that has not moved yet, and never expires.
    pub(super) fn new(envelope: impl Into<Arc<Envelope>>) -> Self {
        let envelope = envelope.into();
        Self {
            authenticated: envelope.signature.is_some(),
            envelope,
            trip: Trip::default(),
            reach_by: Timestamp::NEVER,
            receive_by: Timestamp::NEVER,
            delay_ends_at: None,
            offered_size: None,
            follow_up_bytes: 0,
        }
    }

    pub(super) fn of(stored: &Stored) -> Self {
        Self {
            envelope: stored.envelope.clone(),
            trip: stored.trip.clone(),
            reach_by: stored.entry.expires_at,
            receive_by: stored.entry.receive_by,
            delay_ends_at: stored.entry.delay_ends_at(),
            authenticated: stored.entry.authenticated,
            offered_size: None,
            follow_up_bytes: 0,
        }
    }

    pub(super) fn without_timers(self) -> Self {
        Self {
            reach_by: Timestamp::NEVER,
            receive_by: Timestamp::NEVER,
            delay_ends_at: None,
            ..self
        }
    }

    /// What it counts toward quotas. Its entry keeps the figure, and it leaves with that.
    pub(super) fn size(&self) -> u64 {
        self.envelope_size() + (self.trip.size() + self.follow_up_bytes) as u64
    }

    fn envelope_size(&self) -> u64 {
        self.offered_size.unwrap_or_else(|| self.envelope.size() as u64)
    }

    pub(super) fn is_offer(&self) -> bool {
        self.offered_size.is_some()
    }

    /// As much of it as decides whether there is room for it.
    pub(super) fn as_offer(&self) -> Self {
        let envelope = Arc::new(without_content(&self.envelope));
        Self { envelope, offered_size: Some(self.envelope_size()), ..self.clone() }
    }
}
