//! Drafts and envelopes. The extension and the body follow the archive, in that order.

use std::time::Duration;

use bytes::Bytes;
use postroad_model::{
    Acks, Class, CorrelationId, Draft, Journal, Result, Timestamp, TransactionPart,
    internal::{Envelope, FirstSend, check_computer_name},
    limits, text,
};
use rkyv::{
    Archive, Serialize,
    with::{AsBox, Map},
};

use super::{
    ArchivedText, Blob, Extra, FIRST_SEND, MAX_SEAL_OVERHEAD_BYTES, Text, TraceV1, at_most,
    check_extras, clip, computer, extra, message_id, names,
};
use crate::frame::{archive, cut_short, malformed, put_archive};

const MAX_SIGNATURE_BYTES: usize = 8 * 1024;
const MAX_PRIORITY: u8 = 7;
const JOURNALS: [Journal; 5] =
    [Journal::Auto, Journal::None, Journal::Positive, Journal::Negative, Journal::Both];

#[derive(Archive, Serialize)]
pub(super) struct DraftV1<'a> {
    extension_bytes: u32,
    body_type: u32,
    label: Text<'a>,
    priority: u8,
    express: bool,
    journal: u8,
    trace: bool,
    #[rkyv(with = Map<AsBox>)]
    time_to_reach_queue: Option<Duration>,
    #[rkyv(with = Map<AsBox>)]
    time_to_be_received: Option<Duration>,
    #[rkyv(with = Map<AsBox>)]
    correlation_id: Option<[u8; 20]>,
    app_specific: u32,
    response_queue: Vec<Text<'a>>,
    admin_queue: Option<Text<'a>>,
    acks: u8,
    dead_letter_queue: Option<Text<'a>>,
    encrypt: bool,
    authenticate: bool,
    #[rkyv(with = Map<AsBox>)]
    traceparent: Option<TraceV1>,
    tracestate: Option<Text<'a>>,
    extras: Vec<Extra<'a>>,
}

pub(crate) fn journal_number(journal: Journal) -> u8 {
    let number = JOURNALS.iter().position(|known| *known == journal);
    number.expect("every kind of journaling has a number") as u8
}

impl<'a> DraftV1<'a> {
    pub(super) fn new(draft: &'a Draft) -> Self {
        Self {
            extension_bytes: draft.extension.len().try_into().unwrap_or(u32::MAX),
            body_type: draft.body_type,
            label: Text(&draft.label),
            priority: draft.priority,
            express: draft.express,
            journal: journal_number(draft.journal),
            trace: draft.trace,
            time_to_reach_queue: draft.time_to_reach_queue,
            time_to_be_received: draft.time_to_be_received,
            correlation_id: draft.correlation_id.map(|id| id.0),
            app_specific: draft.app_specific,
            response_queue: names::list(draft.response_queue.as_ref()),
            admin_queue: names::optional(draft.admin_queue.as_ref()),
            acks: draft.acks.bits(),
            dead_letter_queue: names::optional(draft.dead_letter_queue.as_ref()),
            encrypt: draft.encrypt,
            authenticate: draft.authenticate,
            traceparent: draft.traceparent.map(TraceV1::new),
            tracestate: draft.tracestate.as_deref().map(Text),
            extras: Vec::new(),
        }
    }
}

/// Appends what follows the archive of a draft.
pub(super) fn put_raw(out: &mut Vec<u8>, draft: &Draft) {
    out.extend_from_slice(&draft.extension);
    out.extend_from_slice(&draft.body);
}

impl ArchivedDraftV1<'_> {
    pub(super) fn get(&self, mut raw: Bytes, limit_bytes: usize) -> Result<Draft> {
        check_extras(&self.extras)?;
        let label = self.label.as_str();
        let tracestate = self.tracestate.as_ref().map(ArchivedText::as_str);
        let size = raw.len() + label.len() + limits::FIXED_PROPERTY_BYTES;
        at_most("bytes in a message", size, limit_bytes)?;
        if label.len() > limits::LABEL_CHARACTERS {
            at_most("characters in a label", text::characters(label), limits::LABEL_CHARACTERS)?;
        }
        at_most("bytes of tracestate", tracestate.map_or(0, str::len), limits::TRACESTATE_BYTES)?;
        if self.priority > MAX_PRIORITY {
            return Err(malformed(format_args!("there is no priority {}", self.priority)));
        }
        let Some(&journal) = JOURNALS.get(usize::from(self.journal)) else {
            return Err(malformed(format_args!("there is no journaling of kind {}", self.journal)));
        };
        let extension_bytes = self.extension_bytes.to_native() as usize;
        if extension_bytes > raw.len() {
            return Err(cut_short());
        }

        let extension = raw.split_to(extension_bytes);
        let mut draft = Draft::new(raw);
        draft.extension = extension;
        draft.body_type = self.body_type.to_native();
        draft.label = label.to_owned();
        draft.priority = self.priority;
        draft.express = self.express;
        draft.journal = journal;
        draft.trace = self.trace;
        draft.time_to_reach_queue = self.time_to_reach_queue.as_deref().map(|time| (*time).into());
        draft.time_to_be_received = self.time_to_be_received.as_deref().map(|time| (*time).into());
        draft.correlation_id = self.correlation_id.as_deref().map(|id| CorrelationId(*id));
        draft.app_specific = self.app_specific.to_native();
        draft.response_queue = names::destinations(&self.response_queue)?;
        draft.admin_queue = self.admin_queue.as_ref().map(names::queue).transpose()?;
        draft.acks = Acks::from_bits(self.acks);
        draft.dead_letter_queue = self.dead_letter_queue.as_ref().map(names::queue).transpose()?;
        draft.encrypt = self.encrypt;
        draft.authenticate = self.authenticate;
        draft.traceparent = self.traceparent.as_ref().map(|trace| trace.get().get());
        draft.tracestate = tracestate.map(str::to_owned);
        Ok(draft)
    }
}

#[derive(Archive, Serialize)]
struct TransactionV1 {
    id: [u8; 20],
    first: bool,
    last: bool,
}

#[derive(Archive, Serialize)]
pub(super) struct EnvelopeV1<'a> {
    id: [u8; 20],
    class: u16,
    destination: Text<'a>,
    destination_list: Vec<Text<'a>>,
    source: [u8; 16],
    source_name: Text<'a>,
    sender: Text<'a>,
    on_behalf_of: Option<Text<'a>>,
    reason: Option<Text<'a>>,
    sent_at: u64,
    #[rkyv(with = Map<AsBox>)]
    transaction: Option<TransactionV1>,
    report_queue: Option<Text<'a>>,
    sealed: bool,
    signature: Option<Blob<'a>>,
    draft: DraftV1<'a>,
}

impl<'a> EnvelopeV1<'a> {
    pub(super) fn new(envelope: &'a Envelope) -> Self {
        let first_send =
            envelope.first_send.iter().map(|it| Extra { tag: FIRST_SEND, value: Blob(&it.0) });
        Self {
            id: envelope.id.to_bytes(),
            class: envelope.class.0,
            destination: Text(envelope.destination.as_str()),
            destination_list: names::list(envelope.destination_list.as_ref()),
            source: envelope.source.0.into_bytes(),
            source_name: Text(&envelope.source_name),
            sender: Text(envelope.sender.as_str()),
            on_behalf_of: envelope.on_behalf_of.as_ref().map(|user| Text(user.as_str())),
            reason: envelope.reason.as_deref().map(|reason| Text(clip(reason))),
            sent_at: envelope.sent_at.as_micros(),
            transaction: envelope.transaction.map(|TransactionPart { id, first, last }| {
                TransactionV1 { id: id.to_bytes(), first, last }
            }),
            report_queue: names::optional(envelope.report_queue.as_ref()),
            sealed: envelope.sealed,
            signature: envelope.signature.as_deref().map(Blob),
            draft: DraftV1 { extras: first_send.collect(), ..DraftV1::new(&envelope.draft) },
        }
    }
}

impl ArchivedEnvelopeV1<'_> {
    pub(super) fn get(&self, raw: Bytes) -> Result<Envelope> {
        let signature = self.signature.as_ref().map(|signature| signature.0.get());
        at_most("bytes in a signature", signature.map_or(0, <[u8]>::len), MAX_SIGNATURE_BYTES)?;
        let sender = names::user(&self.sender)?;
        if sender.computer() != self.source_name.as_str() {
            check_computer_name(self.source_name.as_str()).map_err(malformed)?;
        }
        let first_send = extra(&self.draft.extras, FIRST_SEND).map(TryInto::try_into).transpose();
        Ok(Envelope {
            first_send: first_send.map_err(malformed)?.map(FirstSend),
            id: message_id(&self.id),
            class: Class(self.class.to_native()),
            draft: self.draft.get(raw, limits::MESSAGE_BYTES + MAX_SEAL_OVERHEAD_BYTES)?,
            destination: names::queue(&self.destination)?,
            destination_list: names::destinations(&self.destination_list)?,
            source: computer(self.source),
            source_name: self.source_name.string(),
            sender,
            on_behalf_of: self.on_behalf_of.as_ref().map(names::user).transpose()?,
            reason: self.reason.as_ref().map(ArchivedText::reason).transpose()?,
            sent_at: Timestamp::from_micros(self.sent_at.to_native()),
            transaction: self.transaction.as_deref().map(|part| TransactionPart {
                id: message_id(&part.id),
                first: part.first,
                last: part.last,
            }),
            report_queue: self.report_queue.as_ref().map(names::queue).transpose()?,
            sealed: self.sealed,
            signature: signature.map(Bytes::copy_from_slice),
        })
    }
}

pub(crate) fn put_envelope(out: &mut Vec<u8>, envelope: &Envelope) {
    put_archive(out, &EnvelopeV1::new(envelope));
    put_raw(out, &envelope.draft);
}

pub(crate) fn envelope(payload: &Bytes) -> Result<Envelope> {
    let (envelope, raw) = archive::<ArchivedEnvelopeV1<'_>>(payload)?;
    envelope.get(raw)
}

#[cfg(test)]
mod tests {
    use postroad_model::ErrorKind;

    use super::*;

    #[test]
    fn later_properties_are_skipped_unless_essential() {
        let draft = Draft::new("body");
        let read_with = |tag: u16| {
            let mut newer = DraftV1::new(&draft);
            newer.extras.push(Extra { tag, value: Blob(b"later") });
            let mut bytes = Vec::new();
            put_archive(&mut bytes, &newer);
            put_raw(&mut bytes, &draft);
            let bytes = Bytes::from(bytes);
            let (archived, raw) = archive::<ArchivedDraftV1<'_>>(&bytes)?;
            archived.get(raw, limits::MESSAGE_BYTES)
        };
        assert_eq!(read_with(0x0001).as_ref(), Ok(&draft));
        assert_eq!(read_with(0x8001).unwrap_err().kind(), ErrorKind::UnsupportedVersion);
    }
}
