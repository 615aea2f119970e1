//! One span of a message, as `postroad trace` sees it.

use std::{sync::Arc, time::Duration};

use postroad_core::{Span, SpanKind, search};
use postroad_model::{
    MessageId, QueueName, Sighting, SightingKind, Timestamp, User, internal::Failure,
};

/// A span without its message, so that no body is kept in memory.
pub(crate) struct SpanRecord {
    pub(crate) id: MessageId,
    pub(crate) sender: User,
    pub(crate) report_queue: Option<QueueName>,
    kind: SpanKind,
    started_at: Timestamp,
    ended_at: Timestamp,
    hop: u8,
    failure: Option<Failure>,
    destination: QueueName,
    topic: Option<QueueName>,
}

impl From<Span> for SpanRecord {
    fn from(span: Span) -> Self {
        let envelope = &span.envelope;
        Self {
            id: envelope.id,
            sender: search::owner(envelope),
            report_queue: envelope.report_queue.clone(),
            kind: span.kind,
            started_at: span.started_at,
            ended_at: span.ended_at,
            hop: span.hop,
            failure: span.failure,
            destination: envelope.destination.clone(),
            topic: envelope.draft.property_list.topic(),
        }
    }
}

impl SpanRecord {
    /// A dead letter gives none, as it is found in its queue.
    pub(crate) fn to_sighting(&self, computer: &str) -> Option<Sighting> {
        let kind = match self.kind {
            SpanKind::Send { .. } | SpanKind::Copy => SightingKind::Sent,
            SpanKind::Departure { .. } => SightingKind::Departed,
            SpanKind::Arrival { .. } => SightingKind::Arrived,
            SpanKind::Receive => SightingKind::Received,
            SpanKind::Failure => SightingKind::Failed,
            SpanKind::DeadLetter => return None,
        };
        // A copy's way begins at its topic.
        let hop = if self.kind == SpanKind::Copy { 0 } else { self.hop };
        let mut sighting =
            Sighting::new(kind, computer, self.ended_at, hop, self.destination.clone());
        if let SpanKind::Departure { next_hop, .. } = &self.kind {
            sighting.next_hop = Some(next_hop.to_string());
        }
        sighting.topic.clone_from(&self.topic);
        sighting.waited = waited(&self.kind, self.started_at, self.ended_at);
        sighting.decision = decision(&self.kind).cloned();
        Some(search::with_failure(sighting, self.failure.as_ref()))
    }

    pub(crate) fn previous_hop(&self) -> Option<&Arc<str>> {
        let SpanKind::Arrival { previous_hop, .. } = &self.kind else { return None };
        Some(previous_hop)
    }
}

/// How long the message waited, for the steps that it waits for.
pub(super) fn waited(kind: &SpanKind, from: Timestamp, until: Timestamp) -> Option<Duration> {
    matches!(kind, SpanKind::Departure { .. } | SpanKind::Receive).then(|| until.since(from))
}

/// What a plugin decided at this step.
pub(super) fn decision(kind: &SpanKind) -> Option<&String> {
    match kind {
        SpanKind::Send { decision }
        | SpanKind::Departure { decision, .. }
        | SpanKind::Arrival { decision, .. } => decision.as_ref(),
        _ => None,
    }
}
