//! Drafts and envelopes. The extension and the body follow the archive, in that order.

use std::time::Duration;

use bytes::Bytes;
use postroad_model::{
    Acks, Class, CorrelationId, Draft, Result, Timestamp, TransactionPart,
    internal::{Envelope, PropertyList},
};
use rkyv::{
    Archive, Serialize,
    with::{AsBox, Map},
};

use super::{
    ArchivedText, Blob, Extra, PROPERTIES, SENT_PROPERTIES, Text, TraceV1, check_extras_beside,
    computer, destinations, extra, message_id,
};
use crate::{
    bounds::{self, clip, journal_number},
    frame::{cut_short, malformed},
};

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

impl<'a> DraftV1<'a> {
    pub(super) fn to_send(draft: &'a Draft) -> Self {
        Self::new(draft, SENT_PROPERTIES, draft.property_list.sender_bytes())
    }

    fn new(draft: &'a Draft, tag: u16, list: &'a [u8]) -> Self {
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
            response_queue: Text::of_queues(draft.response_queue.as_ref()),
            admin_queue: draft.admin_queue.as_ref().map(Text::of_queue),
            acks: draft.acks.bits(),
            dead_letter_queue: draft.dead_letter_queue.as_ref().map(Text::of_queue),
            encrypt: draft.encrypt,
            authenticate: draft.authenticate,
            traceparent: draft.traceparent.map(TraceV1::new),
            tracestate: draft.tracestate.as_deref().map(Text),
            extras: Vec::from_iter((!list.is_empty()).then_some(Extra { tag, value: Blob(list) })),
        }
    }
}

/// Appends what follows the archive of a draft.
pub(super) fn put_raw(out: &mut Vec<u8>, draft: &Draft) {
    out.extend_from_slice(&draft.extension);
    out.extend_from_slice(&draft.body);
}

impl ArchivedDraftV1<'_> {
    /// The caller checks it against its bounds.
    pub(super) fn get(&self, mut raw: Bytes) -> Result<Draft> {
        check_extras_beside(&[SENT_PROPERTIES], &self.extras)?;
        let extension_bytes = self.extension_bytes.to_native() as usize;
        if extension_bytes > raw.len() {
            return Err(cut_short());
        }

        let extension = raw.split_to(extension_bytes);
        let mut draft = Draft::new(raw);
        draft.extension = extension;
        draft.body_type = self.body_type.to_native();
        draft.label = self.label.string();
        draft.priority = self.priority;
        draft.express = self.express;
        draft.journal = bounds::journal(self.journal)?;
        draft.trace = self.trace;
        draft.time_to_reach_queue = self.time_to_reach_queue.as_deref().map(|time| (*time).into());
        draft.time_to_be_received = self.time_to_be_received.as_deref().map(|time| (*time).into());
        draft.correlation_id = self.correlation_id.as_deref().map(|id| CorrelationId(*id));
        draft.app_specific = self.app_specific.to_native();
        draft.response_queue = destinations(&self.response_queue)?;
        draft.admin_queue = self.admin_queue.as_ref().map(ArchivedText::queue).transpose()?;
        draft.acks = Acks::from_bits(self.acks);
        draft.dead_letter_queue =
            self.dead_letter_queue.as_ref().map(ArchivedText::queue).transpose()?;
        draft.encrypt = self.encrypt;
        draft.authenticate = self.authenticate;
        draft.traceparent = self.traceparent.as_ref().map(|trace| trace.get().get());
        draft.tracestate = self.tracestate.as_ref().map(ArchivedText::string);
        let extra = |tag| extra(&self.extras, tag);
        if let Some(list) = extra(SENT_PROPERTIES).or(extra(PROPERTIES)) {
            let list = Bytes::copy_from_slice(list);
            draft.property_list = PropertyList::from_bytes(list).map_err(malformed)?;
        }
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
        let list = envelope.draft.property_list.as_bytes();
        Self {
            id: envelope.id.to_bytes(),
            class: envelope.class.0,
            destination: Text(envelope.destination.as_str()),
            destination_list: Text::of_queues(envelope.destination_list.as_ref()),
            source: envelope.source.0.into_bytes(),
            source_name: Text(&envelope.source_name),
            sender: Text(envelope.sender.as_str()),
            on_behalf_of: envelope.on_behalf_of.as_ref().map(|user| Text(user.as_str())),
            reason: envelope.reason.as_deref().map(|reason| Text(clip(reason))),
            sent_at: envelope.sent_at.as_micros(),
            transaction: envelope.transaction.map(|TransactionPart { id, first, last }| {
                TransactionV1 { id: id.to_bytes(), first, last }
            }),
            report_queue: envelope.report_queue.as_ref().map(Text::of_queue),
            sealed: envelope.sealed,
            signature: envelope.signature.as_deref().map(Blob),
            draft: DraftV1::new(&envelope.draft, PROPERTIES, list),
        }
    }
}

impl ArchivedEnvelopeV1<'_> {
    pub(super) fn get(&self, raw: Bytes) -> Result<Envelope> {
        let signature = self.signature.as_ref().map(|signature| signature.0.get());
        let envelope = Envelope {
            id: message_id(&self.id),
            class: Class(self.class.to_native()),
            draft: self.draft.get(raw)?,
            destination: self.destination.queue()?,
            destination_list: destinations(&self.destination_list)?,
            source: computer(self.source),
            source_name: self.source_name.string(),
            sender: self.sender.user()?,
            on_behalf_of: self.on_behalf_of.as_ref().map(ArchivedText::user).transpose()?,
            reason: self.reason.as_ref().map(ArchivedText::reason).transpose()?,
            sent_at: Timestamp::from_micros(self.sent_at.to_native()),
            transaction: self.transaction.as_deref().map(|part| TransactionPart {
                id: message_id(&part.id),
                first: part.first,
                last: part.last,
            }),
            report_queue: self.report_queue.as_ref().map(ArchivedText::queue).transpose()?,
            sealed: self.sealed,
            signature: signature.map(Bytes::copy_from_slice),
        };
        bounds::check_envelope(&envelope)?;
        Ok(envelope)
    }
}

#[cfg(test)]
mod tests {
    use postroad_model::{
        ErrorKind, MessageId,
        internal::{SetBy, Tag},
    };

    use super::*;
    use crate::{
        frame::{archive, put_archive},
        tests::samples,
    };

    #[test]
    fn later_extras_are_skipped_unless_essential() {
        let draft = Draft::new("body");
        let read_with = |tag: u16| {
            let mut newer = DraftV1::to_send(&draft);
            newer.extras.push(Extra { tag, value: Blob(b"later") });
            let mut bytes = Vec::new();
            put_archive(&mut bytes, &newer);
            put_raw(&mut bytes, &draft);
            let bytes = Bytes::from(bytes);
            let (archived, raw) = archive::<ArchivedDraftV1<'_>>(&bytes)?;
            archived.get(raw)
        };
        assert_eq!(read_with(0x0001).as_ref(), Ok(&draft));
        assert_eq!(read_with(0x8001).unwrap_err().kind(), ErrorKind::UnsupportedVersion);
    }

    fn requeued() -> Envelope {
        let mut message = samples::envelope();
        message.draft = (message.draft.first_id(MessageId::from_bytes([1; 20])))
            .first_sent_at(Timestamp::from_micros(2));
        message
    }

    fn extras<'a>(draft: &DraftV1<'a>) -> Vec<(u16, &'a [u8])> {
        draft.extras.iter().map(|extra| (extra.tag, extra.value.0)).collect()
    }

    fn read_back(written: &EnvelopeV1<'_>, draft: &Draft) -> Envelope {
        let mut bytes = Vec::new();
        put_archive(&mut bytes, written);
        put_raw(&mut bytes, draft);
        let bytes = Bytes::from(bytes);
        let (archived, raw) = archive::<ArchivedEnvelopeV1<'_>>(&bytes).unwrap();
        archived.get(raw).unwrap()
    }

    #[test]
    fn the_open_list_is_essential_in_a_send_and_never_for_a_reader() {
        let mut message = requeued();
        assert_eq!(extras(&DraftV1::to_send(&message.draft)), []);
        message.draft.property_list.set(Tag::new(7, SetBy::Sender, true), b"new");
        assert_eq!(extras(&DraftV1::to_send(&message.draft)), [(0x8004, &b"\x1D\x03new"[..])]);

        let written = EnvelopeV1::new(&message);
        assert_eq!(extras(&written.draft), [(3, message.draft.property_list.as_bytes())]);
        assert_eq!(read_back(&written, &message.draft), message);
    }
}
