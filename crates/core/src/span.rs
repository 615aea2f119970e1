//! The steps of a message's journey, for a trace.

use std::sync::Arc;

use postroad_model::{
    Timestamp, TraceContext,
    internal::{Envelope, Failure},
};

/// A finished step of a sampled message.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub kind: SpanKind,
    pub context: TraceContext,
    pub parent: Option<u64>,
    /// For a departure or a receive, when the message began to wait.
    pub started_at: Timestamp,
    pub ended_at: Timestamp,
    pub envelope: Arc<Envelope>,
    /// Links crossed before this step.
    pub hop: u8,
    pub journaled: Option<Journaled>,
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SpanKind {
    /// `decision` is a plugin's, if it was not the default.
    Send {
        decision: Option<String>,
    },
    /// A topic or a plugin has made this copy.
    Copy,
    Departure {
        next_hop: Arc<str>,
        attempts: u32,
        decision: Option<String>,
    },
    Arrival {
        previous_hop: Arc<str>,
        decision: Option<String>,
    },
    Receive,
    /// The message failed here.
    Failure,
    /// It entered a dead-letter queue here.
    DeadLetter,
}

/// What became of a journal copy that a step called for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Journaled {
    Kept,
    JournalFull,
}

/// The context of the step after this one.
///
/// It is derived rather than drawn, so a transfer can name the span of its departure before
/// that span has ended, and a repeat after a crash names the same one.
pub(crate) fn child(parent: TraceContext) -> TraceContext {
    branch(parent, 0)
}

/// The context of a step beside the usual next one, such as a failure.
pub(crate) fn branch(parent: TraceContext, branch: u64) -> TraceContext {
    if !parent.sampled {
        return parent;
    }
    // SplitMix64, spelt out because every version must derive the same ids.
    let mut id = parent.span_id.wrapping_add((branch + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    id = (id ^ (id >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    id = (id ^ (id >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    TraceContext { span_id: (id ^ (id >> 31)).max(1), ..parent }
}
