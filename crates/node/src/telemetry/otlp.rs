//! Spans as OTLP carries them. The numbers are those of the fields in its `trace.proto`.

use std::{collections::BTreeMap, io::Write};

use bytes::Bytes;
use opentelemetry::trace::TraceState;
use opentelemetry_proto::tonic::trace::v1::{
    SpanFlags, span::SpanKind as Role, status::StatusCode,
};
use postroad_core::{Journaled, Span, SpanKind, cluster::Peer};
use postroad_model::Timestamp;
use postroad_model::internal::listed;

use super::{
    Tracing,
    protobuf::Fields,
    span_record::{decision, waited},
};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const SAMPLED: u32 = 1;

/// Wraps spans in a request that says whose they are.
pub(super) struct Requests {
    resource: Vec<u8>,
}

impl Requests {
    /// Each computer is a service, unless the settings name another.
    pub(super) fn new(settings: &Tracing, me: &Peer) -> Self {
        let id = me.id.to_string();
        let mut attributes = BTreeMap::from([
            ("service.name", &*me.name),
            ("service.namespace", "postroad"),
            ("service.instance.id", &id),
            ("service.version", VERSION),
            ("postroad.computer", &me.name),
        ]);
        attributes.extend(settings.resource.iter().map(|(key, value)| (&**key, &**value)));
        let mut resource = Vec::new();
        for (key, value) in attributes {
            Attributes(&mut Fields(&mut resource), 1).text(key, value);
        }
        Self { resource }
    }

    /// `spans` is what [`put_span`] has appended.
    pub(super) fn of(&self, spans: &[u8]) -> Bytes {
        let mut request = Vec::with_capacity(spans.len() + self.resource.len() + 128);
        Fields(&mut request).nested(1, |of_resource| {
            of_resource.bytes(1, &self.resource);
            of_resource.nested(2, |of_scope| {
                of_scope.nested(1, |scope| {
                    scope.bytes(1, "postroad");
                    scope.bytes(2, VERSION);
                });
                of_scope.0.extend_from_slice(spans);
            });
        });
        request.into()
    }
}

/// Appends a span. Its message's body, label and headers are never exported.
pub(super) fn put_span(out: &mut Vec<u8>, span: &Span) {
    // OpenTelemetry's conventions for messaging have operation types only for the two ends of the
    // journey.
    let (operation, is_end, role) = match span.kind {
        SpanKind::Send { .. } => ("send", true, Role::Producer),
        SpanKind::Copy => ("copy", false, Role::Internal),
        SpanKind::Departure { .. } => ("depart", false, Role::Client),
        SpanKind::Arrival { .. } => ("arrive", false, Role::Server),
        SpanKind::Receive => ("receive", true, Role::Client),
        SpanKind::Failure => ("fail", false, Role::Internal),
        SpanKind::DeadLetter => ("dead-letter", false, Role::Internal),
    };
    let has_remote_parent = span.parent.is_some()
        && matches!(span.kind, SpanKind::Send { .. } | SpanKind::Arrival { .. });
    let remote = if has_remote_parent { SpanFlags::ContextIsRemoteMask as u32 } else { 0 };
    let state = span.envelope.draft.tracestate.as_deref();
    let nanoseconds = |time: Timestamp| time.as_micros().saturating_mul(1000);

    Fields(out).nested(2, |fields| {
        fields.bytes(1, span.context.trace_id.to_be_bytes());
        fields.bytes(2, span.context.span_id.to_be_bytes());
        if let Some(state) = state.and_then(|state| state.parse::<TraceState>().ok()) {
            fields.bytes(3, state.header());
        }
        if let Some(parent) = span.parent {
            fields.bytes(4, parent.to_be_bytes());
        }
        fields.nested(5, |name| {
            for word in [operation, " ", span.envelope.destination.as_str()] {
                name.0.extend_from_slice(word.as_bytes());
            }
        });
        fields.number(6, role as u64);
        fields.fixed_64(7, nanoseconds(span.started_at));
        fields.fixed_64(8, nanoseconds(span.ended_at));
        let mut attributes = Attributes(fields, 9);
        attributes.text("messaging.operation.name", operation);
        if is_end {
            attributes.text("messaging.operation.type", operation);
        }
        put_attributes(attributes, span);
        fields.nested(15, |status| {
            if let Some(failure) = &span.failure {
                status.bytes(2, &failure.reason);
                status.number(3, StatusCode::Error as u64);
            }
        });
        fields.fixed_32(16, SAMPLED | SpanFlags::ContextHasIsRemoteMask as u32 | remote);
    });
}

fn put_attributes(mut all: Attributes<'_, '_>, span: &Span) {
    let envelope = &*span.envelope;
    all.text("messaging.system", "postroad");
    all.text("messaging.destination.name", envelope.destination.as_str());
    all.shown("messaging.message.id", envelope.id);
    all.number("messaging.message.body.size", envelope.draft.body.len() as u64);
    if let Some(id) = envelope.draft.correlation() {
        all.shown("messaging.message.conversation_id", id);
    }
    let list = &envelope.draft.property_list;
    if let Some(topic) = list.topic() {
        all.text("postroad.message.topic", topic.as_str());
    }
    if let Some(group) = list.group() {
        all.text("postroad.message.group", &group);
    }
    if let Some(content_type) = list.content_type() {
        all.text("postroad.message.content_type", &content_type);
    }
    let delayed = || Some(envelope.sent_at + list.read(listed::DELIVER_AFTER)?);
    if let Some(time) = list.read(listed::DELIVER_AT).or_else(delayed) {
        all.shown("postroad.message.deliver_at", time);
    }
    all.text("postroad.message.class", envelope.class.name());
    all.flag("postroad.message.transactional", envelope.transaction.is_some());
    all.number("postroad.hop", span.hop.into());
    match &span.kind {
        SpanKind::Departure { next_hop, attempts, .. } => {
            all.text("postroad.next_hop", next_hop);
            all.text("server.address", next_hop);
            all.number("postroad.attempts", (*attempts).into());
        }
        SpanKind::Arrival { previous_hop, .. } => all.text("postroad.previous_hop", previous_hop),
        _ => {}
    }
    if let Some(time) = waited(&span.kind, span.started_at, span.ended_at) {
        all.put("postroad.waited_seconds", |value| value.fixed_64(4, time.as_secs_f64().to_bits()));
    }
    if let Some(words) = decision(&span.kind) {
        all.text("postroad.plugin.decision", words);
    }
    match span.journaled {
        Some(Journaled::Kept) => all.text("postroad.journal", "kept"),
        Some(Journaled::JournalFull) => all.text("postroad.journal", "full"),
        None => {}
    }
    if let Some(failure) = &span.failure {
        all.text("error.type", failure.class.name());
        all.flag("postroad.in_doubt", failure.in_doubt);
    }
}

/// A message, and the number of the field that lists its attributes.
struct Attributes<'a, 'b>(&'a mut Fields<'b>, u8);

impl<'b> Attributes<'_, 'b> {
    #[inline]
    fn text(&mut self, key: &str, text: &str) {
        self.put(key, |value| value.bytes(1, text));
    }

    fn shown(&mut self, key: &str, shown: impl std::fmt::Display) {
        let write = |text: &mut Fields<'_>| write!(text.0, "{shown}").expect("a vector grows");
        self.put(key, |value| value.nested(1, write));
    }

    #[inline]
    fn flag(&mut self, key: &str, flag: bool) {
        self.put(key, |value| value.number(2, flag.into()));
    }

    #[inline]
    fn number(&mut self, key: &str, number: u64) {
        self.put(key, |value| value.number(3, number));
    }

    #[inline]
    fn put(&mut self, key: &str, value: impl FnOnce(&mut Fields<'b>)) {
        self.0.nested(self.1, |pair| {
            pair.bytes(1, key);
            pair.nested(2, value);
        });
    }
}
