//! Format 2 of an envelope. It never changes: a new property goes in the open list.
//!
//! It is one [compact](super::compact) record: the id, the time of the send, the destination and
//! the sender; then each other field only if it differs from the usual; and last the body. A plain
//! message has about 60 bytes before its body.

use bytes::{Buf, Bytes};
use postroad_model::{
    Acks, Class, ComputerId, CorrelationId, Destinations, Draft, Journal, MessageId, QueueName,
    Result, Timestamp, TraceContext, TransactionPart, User, error,
    internal::{Envelope, PropertyList},
    limits, refuse,
};
use uuid::Uuid;

use super::compact::{Reader, Writer};
use crate::{bounds, frame::malformed, names};

const FORMAT: u8 = 2;
const USUAL_PRIORITY: u8 = 3;

/// Appends the stored form: the number of the format, and then what [`put`] appends.
pub fn encode(envelope: &Envelope, out: &mut Vec<u8>) {
    out.push(FORMAT);
    put(out, envelope);
}

/// Checks and reads the stored form. The body shares the memory of `stored`.
pub fn decode(mut stored: Bytes) -> Result<Envelope> {
    match stored.try_get_u8() {
        Ok(FORMAT) => read(stored)
            .map_err(|cause| error!(Storage, "a stored message cannot be read ({cause})")),
        Ok(format) => refuse!(
            UnsupportedVersion,
            "a stored message has format {format} and this program reads format {FORMAT}; run the Postroad that stored it"
        ),
        Err(_) => refuse!(Storage, "a stored message is empty"),
    }
}

/// Appends an envelope. It has no length of its own, so nothing may follow it.
///
/// Returns the place in `out` from which on it has only what its sender wrote.
pub fn put(out: &mut Vec<u8>, envelope: &Envelope) -> usize {
    let draft_start = put_before_body(out, envelope);
    out.extend_from_slice(&envelope.draft.body);
    draft_start
}

/// The same without the body.
pub(crate) fn put_before_body(out: &mut Vec<u8>, envelope: &Envelope) -> usize {
    put_properties(out, envelope, envelope.destination.as_str(), envelope.signature.as_ref())
}

/// Appends what a return tag covers before the body. That leaves out what a target may change: the
/// destination when it takes a new name, and a signature whose key is revoked.
pub fn put_tagged_properties(out: &mut Vec<u8>, envelope: &Envelope) {
    put_properties(out, envelope, "", None);
}

fn put_properties(
    out: &mut Vec<u8>,
    envelope: &Envelope,
    destination: &str,
    signature: Option<&Bytes>,
) -> usize {
    let Envelope {
        id,
        class,
        draft,
        destination: _,
        destination_list,
        source,
        source_name,
        sender,
        on_behalf_of,
        reason,
        sent_at,
        transaction,
        report_queue,
        sealed,
        signature: _,
    } = envelope;
    let mut to = Writer::new(out);
    to.array(id.to_bytes());
    to.array(sent_at.as_micros().to_le_bytes());
    to.blob(destination);
    to.blob(sender.as_str());
    to.flag(*sealed);
    to.optional(unless(class.0, Class::NORMAL.0), Writer::number);
    to.optional(destination_list.as_ref(), put_queues);
    to.optional(unless(*source, id.computer), |to, source| to.array(source.0.into_bytes()));
    to.optional(unless(source_name.as_str(), sender.computer()), Writer::blob);
    to.optional(on_behalf_of.as_ref().map(User::as_str), Writer::blob);
    to.optional(reason.as_deref().map(bounds::clip), Writer::blob);
    to.optional(*transaction, |to, part| put_transaction(to, part, id.computer));
    to.optional(report_queue.as_ref(), put_queue);
    to.optional(signature, Writer::blob);
    let draft_start = to.position();
    put_draft(to, draft);
    draft_start
}

/// Checks and reads what [`put`] appended. The body shares the memory of `bytes`.
///
/// It never fails on a property that it does not know: only the target judges those.
pub fn read(bytes: Bytes) -> Result<Envelope> {
    let mut from = Reader::new(&bytes)?;
    let id = MessageId::from_bytes(from.array()?);
    let sent_at = Timestamp::from_micros(u64::from_le_bytes(from.array()?));
    let (destination, sender) = (queue(&mut from)?, user(&mut from)?);
    // The fields are read in the order in which they stand here.
    let envelope = Envelope {
        id,
        sent_at,
        destination,
        sealed: from.flag(),
        class: from.optional(Reader::number)?.map_or(Class::NORMAL, Class),
        destination_list: from.optional(queues)?,
        source: from.optional(computer)?.unwrap_or(id.computer),
        source_name: from.optional(Reader::text)?.unwrap_or_else(|| sender.computer()).to_owned(),
        sender,
        on_behalf_of: from.optional(user)?,
        reason: from.optional(|from| bounds::reason(from.text()?))?,
        transaction: from.optional(|from| transaction(from, id.computer))?,
        report_queue: from.optional(queue)?,
        signature: from.optional(Reader::blob)?,
        draft: draft(from)?,
    };
    bounds::check_envelope(&envelope)?;
    Ok(envelope)
}

fn put_draft(mut to: Writer<'_>, draft: &Draft) {
    for flag in [draft.express, draft.trace, draft.encrypt, draft.authenticate] {
        to.flag(flag);
    }
    to.optional(unless(draft.priority, USUAL_PRIORITY), Writer::number);
    to.optional(unless(draft.journal, Journal::Auto).map(bounds::journal_number), Writer::number);
    to.optional(unless(draft.acks.bits(), 0), Writer::number);
    to.optional(unless(draft.body_type, 0), Writer::number);
    to.optional(unless(draft.app_specific, 0), Writer::number);
    to.optional(unless(draft.label.as_str(), ""), Writer::blob);
    to.optional(draft.time_to_reach_queue, Writer::duration);
    to.optional(draft.time_to_be_received, Writer::duration);
    to.optional(draft.correlation_id.map(|id| id.0), Writer::array);
    to.optional(draft.response_queue.as_ref(), put_queues);
    to.optional(draft.admin_queue.as_ref(), put_queue);
    to.optional(draft.dead_letter_queue.as_ref(), put_queue);
    to.optional(draft.traceparent, put_trace);
    to.optional(draft.tracestate.as_ref(), Writer::blob);
    to.optional(unless(draft.property_list.as_bytes(), &[]), Writer::blob);
    to.optional(unless(&draft.extension[..], &[]), Writer::blob);
    to.finish();
}

fn draft(mut from: Reader<'_>) -> Result<Draft> {
    let mut draft = Draft::default();
    draft.express = from.flag();
    draft.trace = from.flag();
    draft.encrypt = from.flag();
    draft.authenticate = from.flag();
    draft.priority = from.optional(Reader::number)?.unwrap_or(USUAL_PRIORITY);
    draft.journal = from.optional(|from| bounds::journal(from.number()?))?.unwrap_or(Journal::Auto);
    draft.acks = from.optional(Reader::number)?.map_or(Acks::NONE, Acks::from_bits);
    draft.body_type = from.optional(Reader::number)?.unwrap_or(0);
    draft.app_specific = from.optional(Reader::number)?.unwrap_or(0);
    draft.label = from.optional(Reader::text)?.unwrap_or_default().to_owned();
    draft.time_to_reach_queue = from.optional(Reader::duration)?;
    draft.time_to_be_received = from.optional(Reader::duration)?;
    draft.correlation_id = from.optional(Reader::array)?.map(CorrelationId);
    draft.response_queue = from.optional(queues)?;
    draft.admin_queue = from.optional(queue)?;
    draft.dead_letter_queue = from.optional(queue)?;
    draft.traceparent = from.optional(trace)?;
    draft.tracestate = from.optional(Reader::text)?.map(str::to_owned);
    if let Some(list) = from.optional(Reader::blob)? {
        draft.property_list = PropertyList::from_bytes(list).map_err(malformed)?;
    }
    draft.extension = from.optional(Reader::blob)?.unwrap_or_default();
    draft.body = from.finish()?;
    Ok(draft)
}

/// A value, unless it is the usual one, which is not written.
fn unless<T: PartialEq>(value: T, usual: T) -> Option<T> {
    (value != usual).then_some(value)
}

fn computer(from: &mut Reader<'_>) -> Result<ComputerId> {
    from.array().map(|guid| ComputerId(Uuid::from_bytes(guid)))
}

fn user(from: &mut Reader<'_>) -> Result<User> {
    names::user(from.text()?)
}

fn put_queue(to: &mut Writer<'_>, queue: &QueueName) {
    to.blob(queue.as_str());
}

fn queue(from: &mut Reader<'_>) -> Result<QueueName> {
    names::queue(from.text()?)
}

fn put_queues(to: &mut Writer<'_>, list: &Destinations) {
    to.number(list.queues().len() as u64);
    list.queues().iter().for_each(|queue| put_queue(to, queue));
}

fn queues(from: &mut Reader<'_>) -> Result<Destinations> {
    let count = from.number()?;
    bounds::at_most("queues in a list", count, limits::DESTINATIONS)?;
    let mut texts = [""; limits::DESTINATIONS];
    for text in &mut texts[..count] {
        *text = from.text()?;
    }
    names::destinations(texts[..count].iter().copied())
}

// The bits of the byte that a transaction begins with.
const FIRST: u8 = 1;
const LAST: u8 = 2;
/// The GUID of the transaction's id follows. Without this bit, it is that of the message's id.
const OWN_GUID: u8 = 4;

fn put_transaction(to: &mut Writer<'_>, part: TransactionPart, usual: ComputerId) {
    let own_guid = part.id.computer != usual;
    let bit = |bit: u8, is_set: bool| if is_set { bit } else { 0 };
    to.array([bit(FIRST, part.first) | bit(LAST, part.last) | bit(OWN_GUID, own_guid)]);
    if own_guid {
        to.array(part.id.computer.0.into_bytes());
    }
    to.array(part.id.counter.to_le_bytes());
}

fn transaction(from: &mut Reader<'_>, usual: ComputerId) -> Result<TransactionPart> {
    let [bits] = from.array()?;
    let computer = if bits & OWN_GUID == 0 { usual } else { computer(from)? };
    let id = MessageId { computer, counter: u32::from_le_bytes(from.array()?) };
    Ok(TransactionPart { id, first: bits & FIRST != 0, last: bits & LAST != 0 })
}

fn put_trace(to: &mut Writer<'_>, trace: TraceContext) {
    to.array(trace.trace_id.to_le_bytes());
    to.array(trace.span_id.to_le_bytes());
    to.array([u8::from(trace.sampled)]);
}

fn trace(from: &mut Reader<'_>) -> Result<TraceContext> {
    Ok(TraceContext {
        trace_id: u128::from_le_bytes(from.array()?),
        span_id: u64::from_le_bytes(from.array()?),
        sampled: from.array()? != [0],
    })
}
