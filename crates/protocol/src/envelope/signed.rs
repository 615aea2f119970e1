//! What the source of a message signs.

use std::time::Duration;

use postroad_model::{Destinations, QueueName, internal::Envelope};

use crate::bounds::{clip, journal_number};

/// Everything but the signature, in a form that no release may change.
///
/// Each field is a number, a 64-bit length and a value, with numbers in little-endian order. An
/// absent field is left out. Names are in lower case, since case does not change what they name.
/// The open list of properties is one field, so it is covered without being understood. A body with
/// a digest in that list is left out, so whoever verifies must check [`Envelope::has_its_body`].
pub fn signed_bytes(envelope: &Envelope) -> Vec<u8> {
    let Envelope {
        id,
        class,
        draft,
        destination,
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
    let body = envelope.body_digest().map_or(&draft.body[..], |_| &[]);
    let mut fields = Fields(Vec::with_capacity(draft.size() - draft.body.len() + body.len() + 512));
    fields.put(1, id.to_bytes());
    fields.put(2, class.0.to_le_bytes());
    fields.queues(3, [destination]);
    fields.queues(4, destination_list.iter().flat_map(Destinations::queues));
    fields.put(5, source.0.as_bytes());
    fields.put(6, source_name);
    fields.put(7, sender.as_str());
    fields.optional(8, on_behalf_of.as_ref().map(|user| user.as_str()));
    fields.optional(9, reason.as_deref().map(clip));
    fields.put(10, sent_at.as_micros().to_le_bytes());
    if let Some(part) = transaction {
        fields.put(11, part.id.to_bytes());
        fields.put(12, [part.first, part.last].map(u8::from));
    }
    fields.queues(13, report_queue);
    let flags = [*sealed, draft.express, draft.trace, draft.encrypt, draft.authenticate];
    fields.put(14, flags.map(u8::from));
    fields.put(15, draft.body_type.to_le_bytes());
    fields.put(16, &draft.label);
    fields.put(17, [draft.priority, journal_number(draft.journal), draft.acks.bits()]);
    let nanoseconds = |time: Duration| time.as_nanos().to_le_bytes();
    fields.optional(18, draft.time_to_reach_queue.map(nanoseconds));
    fields.optional(19, draft.time_to_be_received.map(nanoseconds));
    fields.optional(20, draft.correlation_id.map(|id| id.0));
    fields.put(21, draft.app_specific.to_le_bytes());
    fields.queues(22, draft.response_queue.iter().flat_map(Destinations::queues));
    fields.queues(23, &draft.admin_queue);
    fields.queues(24, &draft.dead_letter_queue);
    fields.optional(25, draft.traceparent.map(|trace| trace.to_string()));
    fields.optional(26, draft.tracestate.as_ref());
    fields.put(27, &draft.extension);
    fields.put(28, body);
    fields.optional(29, Some(draft.property_list.as_bytes()).filter(|list| !list.is_empty()));
    fields.0
}

struct Fields(Vec<u8>);

impl Fields {
    fn put(&mut self, tag: u8, value: impl AsRef<[u8]>) {
        let value = value.as_ref();
        self.0.push(tag);
        self.0.extend_from_slice(&(value.len() as u64).to_le_bytes());
        self.0.extend_from_slice(value);
    }

    fn optional(&mut self, tag: u8, value: Option<impl AsRef<[u8]>>) {
        if let Some(value) = value {
            self.put(tag, value);
        }
    }

    fn queues<'a>(&mut self, tag: u8, queues: impl IntoIterator<Item = &'a QueueName>) {
        for queue in queues {
            self.put(tag, queue.as_str().to_ascii_lowercase());
        }
    }
}
