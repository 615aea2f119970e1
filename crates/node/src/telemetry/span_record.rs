//! One span of a message, and how OpenTelemetry and `postroad trace` see it.

use std::{sync::Arc, time::Duration};

use opentelemetry::{
    InstrumentationScope, KeyValue,
    trace::{SpanContext, SpanKind as Role, Status, TraceFlags},
};
use opentelemetry_sdk::trace::SpanData;
use postroad_core::{Journaled, Span, SpanKind, search};
use postroad_model::{
    Class, CorrelationId, MessageId, QueueName, Sighting, SightingKind, Timestamp, TraceContext,
    User, internal::Failure,
};

/// A span without its message, so that no body is kept in memory or can be exported.
pub(crate) struct SpanRecord {
    pub(crate) id: MessageId,
    pub(crate) sender: User,
    pub(crate) report_queue: Option<QueueName>,
    kind: SpanKind,
    context: TraceContext,
    parent: Option<u64>,
    tracestate: Option<String>,
    started_at: Timestamp,
    ended_at: Timestamp,
    hop: u8,
    journaled: Option<Journaled>,
    failure: Option<Failure>,
    class: Class,
    destination: QueueName,
    correlation_id: Option<CorrelationId>,
    body_bytes: usize,
    transactional: bool,
}

impl From<Span> for SpanRecord {
    fn from(span: Span) -> Self {
        let envelope = &span.envelope;
        Self {
            id: envelope.id,
            sender: envelope.sender.clone(),
            report_queue: envelope.report_queue.clone(),
            kind: span.kind,
            context: span.context,
            parent: span.parent,
            tracestate: envelope.draft.tracestate.clone(),
            started_at: span.started_at,
            // The clock may have been set back while the message waited.
            ended_at: span.ended_at.max(span.started_at),
            hop: span.hop,
            journaled: span.journaled,
            failure: span.failure,
            class: envelope.class,
            destination: envelope.destination.clone(),
            correlation_id: envelope.draft.correlation_id,
            body_bytes: envelope.draft.body.len(),
            transactional: envelope.transaction.is_some(),
        }
    }
}

impl SpanRecord {
    pub(super) fn to_span(&self, scope: &InstrumentationScope) -> SpanData {
        // OpenTelemetry's conventions for messaging have operation types only for the two ends of
        // the journey.
        let (operation, operation_type, role) = match self.kind {
            SpanKind::Send { .. } => ("send", Some("send"), Role::Producer),
            SpanKind::Departure { .. } => ("depart", None, Role::Client),
            SpanKind::Arrival { .. } => ("arrive", None, Role::Server),
            SpanKind::Receive => ("receive", Some("receive"), Role::Client),
            SpanKind::Failure => ("fail", None, Role::Internal),
            SpanKind::DeadLetter => ("dead-letter", None, Role::Internal),
        };
        let mut attributes = self.attributes();
        attributes.push(KeyValue::new("messaging.operation.name", operation));
        attributes
            .extend(operation_type.map(|name| KeyValue::new("messaging.operation.type", name)));
        let state = self.tracestate.as_deref().and_then(|state| state.parse().ok());
        SpanData {
            span_context: SpanContext::new(
                self.context.trace_id.into(),
                self.context.span_id.into(),
                TraceFlags::SAMPLED,
                false,
                state.unwrap_or_default(),
            ),
            parent_span_id: self.parent.unwrap_or_default().into(),
            parent_span_is_remote: self.parent.is_some()
                && matches!(self.kind, SpanKind::Send { .. } | SpanKind::Arrival { .. }),
            span_kind: role,
            name: format!("{operation} {}", self.destination).into(),
            start_time: self.started_at.into(),
            end_time: self.ended_at.into(),
            attributes,
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: (self.failure.as_ref())
                .map_or(Status::Unset, |failure| Status::error(failure.reason.clone())),
            instrumentation_scope: scope.clone(),
        }
    }

    /// A dead letter gives none, as it is found in its queue.
    pub(crate) fn to_sighting(&self, computer: &str) -> Option<Sighting> {
        let kind = match self.kind {
            SpanKind::Send { .. } => SightingKind::Sent,
            SpanKind::Departure { .. } => SightingKind::Departed,
            SpanKind::Arrival { .. } => SightingKind::Arrived,
            SpanKind::Receive => SightingKind::Received,
            SpanKind::Failure => SightingKind::Failed,
            SpanKind::DeadLetter => return None,
        };
        let mut sighting =
            Sighting::new(kind, computer, self.ended_at, self.hop, self.destination.clone());
        if let SpanKind::Departure { next_hop, .. } = &self.kind {
            sighting.next_hop = Some(next_hop.to_string());
        }
        (sighting.waited, sighting.decision) = (self.waited(), self.decision().cloned());
        Some(search::with_failure(sighting, self.failure.as_ref()))
    }

    pub(crate) fn previous_hop(&self) -> Option<&Arc<str>> {
        let SpanKind::Arrival { previous_hop } = &self.kind else { return None };
        Some(previous_hop)
    }

    fn attributes(&self) -> Vec<KeyValue> {
        let mut all = Vec::with_capacity(16);
        all.extend([
            KeyValue::new("messaging.system", "postroad"),
            KeyValue::new("messaging.destination.name", self.destination.as_str().to_owned()),
            KeyValue::new("messaging.message.id", self.id.to_string()),
            KeyValue::new("messaging.message.body.size", self.body_bytes as i64),
            KeyValue::new("postroad.message.class", self.class.name()),
            KeyValue::new("postroad.message.transactional", self.transactional),
            KeyValue::new("postroad.hop", i64::from(self.hop)),
        ]);
        if let SpanKind::Departure { next_hop, attempts, .. } = &self.kind {
            all.push(KeyValue::new("postroad.next_hop", next_hop.clone()));
            all.push(KeyValue::new("server.address", next_hop.clone()));
            all.push(KeyValue::new("postroad.attempts", i64::from(*attempts)));
        }
        if let Some(failure) = &self.failure {
            all.push(KeyValue::new("error.type", failure.class.name()));
            all.push(KeyValue::new("postroad.in_doubt", failure.in_doubt));
        }
        let journal = self.journaled.map(|journaled| match journaled {
            Journaled::Kept => "kept",
            Journaled::JournalFull => "full",
        });
        let correlation_id = self.correlation_id.map(|id| id.to_string());
        let optional = [
            correlation_id.map(|id| KeyValue::new("messaging.message.conversation_id", id)),
            self.previous_hop().map(|name| KeyValue::new("postroad.previous_hop", name.clone())),
            self.waited().map(|time| KeyValue::new("postroad.waited_seconds", time.as_secs_f64())),
            self.decision().map(|words| KeyValue::new("postroad.plugin.decision", words.clone())),
            journal.map(|outcome| KeyValue::new("postroad.journal", outcome)),
        ];
        all.extend(optional.into_iter().flatten());
        all
    }

    fn waited(&self) -> Option<Duration> {
        matches!(self.kind, SpanKind::Departure { .. } | SpanKind::Receive)
            .then(|| self.ended_at.since(self.started_at))
    }

    fn decision(&self) -> Option<&String> {
        match &self.kind {
            SpanKind::Send { decision } | SpanKind::Departure { decision, .. } => decision.as_ref(),
            _ => None,
        }
    }
}
