//! How a source recognizes a message of its own that comes back, though it has kept nothing of it.

use postroad_model::{Draft, Journal, internal::Envelope};
use postroad_protocol::ReturnTag;

use crate::policy::{Keys, Proves};

/// The tag for a message that leaves its source, unless it can never be returned.
pub(crate) fn issue(envelope: &Envelope, keys: &dyn Keys) -> Option<ReturnTag> {
    let journal = envelope.draft.journal;
    (journal == Journal::Auto || journal.is_negative()).then(|| ReturnTag {
        message: keys.mac(Proves::Message, envelope),
        id: envelope.signature.as_ref().map(|_| keys.mac(Proves::Id, &without_content(envelope))),
    })
}

/// Whether this computer sent this very message.
pub(crate) fn proves_message(tag: ReturnTag, envelope: &Envelope, keys: &dyn Keys) -> bool {
    keys.verify_mac(Proves::Message, envelope, tag.message) && envelope.has_its_body()
}

/// As much of an altered message as this computer can tell that it sent.
pub(crate) fn proven_part(
    tag: ReturnTag,
    envelope: &Envelope,
    keys: &dyn Keys,
) -> Option<Envelope> {
    let mac = tag.id?;
    Some(without_content(envelope)).filter(|rest| keys.verify_mac(Proves::Id, rest, mac))
}

/// Only which message it is, and who sent it when.
pub(crate) fn without_content(envelope: &Envelope) -> Envelope {
    Envelope {
        draft: Draft::default(),
        destination_list: None,
        on_behalf_of: None,
        reason: None,
        report_queue: None,
        sealed: false,
        signature: None,
        ..envelope.clone()
    }
}
