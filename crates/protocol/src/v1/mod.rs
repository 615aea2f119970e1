//! The archived types of session protocol 1. rkyv has no schema evolution, so none of them may ever
//! change: add a tagged [`Extra`], or a version 2 beside this one.
//!
//! The types borrow from the model's, so encoding copies text only once. Bulky optional fields are
//! boxed in the archive, so they cost five bytes when absent.

pub(crate) mod message;
pub(crate) mod session;

use postroad_model::{
    Class, ComputerId, Destinations, MessageId, QueueName, Result, TraceContext, User,
    internal::Failure, limits, refuse,
};
use rkyv::{Archive, Serialize, with::InlineAsBox};
use uuid::Uuid;

use crate::{
    bounds::{self, at_most, clip},
    names,
};

#[derive(Archive, Serialize)]
struct Text<'a>(#[rkyv(with = InlineAsBox)] &'a str);

impl ArchivedText<'_> {
    fn as_str(&self) -> &str {
        self.0.get()
    }

    fn string(&self) -> String {
        self.as_str().to_owned()
    }

    fn reason(&self) -> Result<String> {
        bounds::reason(self.as_str())
    }

    fn queue(&self) -> Result<QueueName> {
        names::queue(self.as_str())
    }

    fn user(&self) -> Result<User> {
        names::user(self.as_str())
    }
}

impl<'a> Text<'a> {
    fn of_queue(queue: &'a QueueName) -> Self {
        Self(queue.as_str())
    }

    fn of_queues(list: Option<&'a Destinations>) -> Vec<Self> {
        list.map_or(&[][..], Destinations::queues).iter().map(Self::of_queue).collect()
    }
}

/// A list of queues, or none if it is empty.
fn destinations(texts: &[ArchivedText<'_>]) -> Result<Option<Destinations>> {
    at_most("queues in a list", texts.len(), limits::DESTINATIONS)?;
    let list = || names::destinations(texts.iter().map(ArchivedText::as_str));
    (!texts.is_empty()).then(list).transpose()
}

#[derive(Archive, Serialize)]
struct Blob<'a>(#[rkyv(with = InlineAsBox)] &'a [u8]);

/// A field added after version 1. A reader skips a tag that it does not know, unless the
/// tag's highest bit says that the packet would then be misunderstood.
#[derive(Archive, Serialize)]
struct Extra<'a> {
    tag: u16,
    value: Blob<'a>,
}

const ESSENTIAL: u16 = 0x8000;
/// In a message that is read: the name of its subqueue.
const SUBQUEUE: u16 = 1;
/// In a read: it covers the whole queue, as `Position::Whole` does. There is no value.
const WHOLE_QUEUE: u16 = ESSENTIAL | 2;
/// In the draft of a message that is read: its open list of properties. This is not essential even
/// if a property in it is, since the target has judged those and a reader need not.
const PROPERTIES: u16 = 3;
/// In the draft of a send: the properties that the sender lists. It is essential because a computer
/// that skipped it would lose them.
const SENT_PROPERTIES: u16 = ESSENTIAL | 4;
/// In a commit's answer: the hints of each of its warnings, in JSON.
const WARNING_HINTS: u16 = 5;
/// In a message that is read: when the delay that it was sent with ends, in microseconds.
const DELAY_ENDS_AT: u16 = 6;

fn extra<'a>(extras: &'a [ArchivedExtra<'_>], tag: u16) -> Option<&'a [u8]> {
    extras.iter().find(|extra| extra.tag == tag).map(|extra| extra.value.0.get())
}

fn check_extras(extras: &[ArchivedExtra<'_>]) -> Result<()> {
    check_extras_beside(&[], extras)
}

fn check_extras_beside(known: &[u16], extras: &[ArchivedExtra<'_>]) -> Result<()> {
    let is_missed = |tag: u16| tag & ESSENTIAL != 0 && !known.contains(&tag);
    if let Some(extra) = extras.iter().find(|extra| is_missed(extra.tag.to_native())) {
        refuse!(
            UnsupportedVersion,
            "a packet depends on property {:#06x}, which Postroad {} does not know; upgrade it",
            extra.tag.to_native(),
            env!("CARGO_PKG_VERSION")
        );
    }
    Ok(())
}

fn computer(guid: [u8; 16]) -> ComputerId {
    ComputerId(Uuid::from_bytes(guid))
}

fn message_id(bytes: &[u8; 20]) -> MessageId {
    MessageId::from_bytes(*bytes)
}

#[derive(Archive, Serialize)]
struct TraceV1 {
    trace_id: u128,
    span_id: u64,
    sampled: bool,
}

impl TraceV1 {
    fn new(TraceContext { trace_id, span_id, sampled }: TraceContext) -> Self {
        Self { trace_id, span_id, sampled }
    }
}

impl ArchivedTraceV1 {
    fn get(&self) -> TraceContext {
        TraceContext {
            trace_id: self.trace_id.to_native(),
            span_id: self.span_id.to_native(),
            sampled: self.sampled,
        }
    }
}

#[derive(Archive, Serialize)]
struct FailureV1<'a> {
    class: u16,
    reason: Text<'a>,
    in_doubt: bool,
}

impl<'a> FailureV1<'a> {
    fn new(Failure { class, reason, in_doubt }: &'a Failure) -> Self {
        Self { class: class.0, reason: Text(clip(reason)), in_doubt: *in_doubt }
    }
}

impl ArchivedFailureV1<'_> {
    fn get(&self) -> Result<Failure> {
        let class = Class(self.class.to_native());
        Ok(Failure { class, reason: self.reason.reason()?, in_doubt: self.in_doubt })
    }
}
