//! The limits that every decoder holds a message to, whoever wrote it.

use postroad_model::{
    Draft, Journal, Result,
    internal::{Envelope, check_computer_name},
    limits, text,
};

use crate::frame::malformed;

/// How much larger than the message limit a message may be once its source has sealed it, or made
/// it a topic's copy.
pub const MAX_SEAL_OVERHEAD_BYTES: usize = 10 << 10;
/// Longer reasons are cut when written, so that no reason can make a frame too large.
const MAX_REASON_BYTES: usize = 16 * 1024;
const MAX_SIGNATURE_BYTES: usize = 8 * 1024;
const MAX_PRIORITY: u8 = 7;
/// Each kind of journaling is written as its index here.
const JOURNALS: [Journal; 5] =
    [Journal::Auto, Journal::None, Journal::Positive, Journal::Negative, Journal::Both];

pub(crate) fn at_most(what: &str, count: usize, limit: usize) -> Result<()> {
    if count > limit {
        return Err(malformed(format_args!("there are {count} {what} and the limit is {limit}")));
    }
    Ok(())
}

pub(crate) fn check_draft(draft: &Draft, limit_bytes: usize) -> Result<()> {
    at_most("bytes in a message", draft.size(), limit_bytes)?;
    if draft.label.len() > limits::LABEL_CHARACTERS {
        at_most("characters in a label", text::characters(&draft.label), limits::LABEL_CHARACTERS)?;
    }
    let tracestate = draft.tracestate.as_ref().map_or(0, String::len);
    at_most("bytes of tracestate", tracestate, limits::TRACESTATE_BYTES)?;
    if draft.priority > MAX_PRIORITY {
        return Err(malformed(format_args!("there is no priority {}", draft.priority)));
    }
    Ok(())
}

pub(crate) fn check_envelope(envelope: &Envelope) -> Result<()> {
    check_draft(&envelope.draft, limits::MESSAGE_BYTES + MAX_SEAL_OVERHEAD_BYTES)?;
    let signature = envelope.signature.as_ref().map_or(0, |signature| signature.len());
    at_most("bytes in a signature", signature, MAX_SIGNATURE_BYTES)?;
    // Parsing the sender has checked the name of its computer.
    if envelope.source_name != envelope.sender.computer() {
        check_computer_name(&envelope.source_name).map_err(malformed)?;
    }
    Ok(())
}

/// As much of a reason as is written.
pub(crate) fn clip(reason: &str) -> &str {
    &reason[..reason.floor_char_boundary(MAX_REASON_BYTES)]
}

pub(crate) fn reason(text: &str) -> Result<String> {
    at_most("bytes in a reason", text.len(), MAX_REASON_BYTES)?;
    Ok(text.to_owned())
}

pub(crate) fn journal_number(journal: Journal) -> u8 {
    let number = JOURNALS.iter().position(|known| *known == journal);
    number.expect("every kind of journaling has a number") as u8
}

pub(crate) fn journal(number: u8) -> Result<Journal> {
    (JOURNALS.get(usize::from(number)).copied())
        .ok_or_else(|| malformed(format_args!("there is no journaling of kind {number}")))
}
