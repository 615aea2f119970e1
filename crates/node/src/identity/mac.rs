//! The codes in return tags: HMAC-SHA256 of a message, under a key that only its source has.

use std::cell::RefCell;

use postroad_core::policy::Proves;
use postroad_model::internal::Envelope;
use postroad_protocol::envelope;
use ring::hmac;

/// 64 bits are enough, since a forger cannot test a guess offline: each guess takes a transfer to
/// the source.
pub(super) fn mac(key: &hmac::Key, proves: Proves, envelope: &Envelope) -> u64 {
    thread_local! {
        /// Kept, so that a message costs no allocation.
        static PROPERTIES: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    }
    let mut context = hmac::Context::with_key(key);
    PROPERTIES.with_borrow_mut(|properties| {
        properties.clear();
        properties.push(proves as u8);
        envelope::put_tagged_properties(properties, envelope);
        context.update(properties);
    });
    // A digest among the properties stands for the body, which is then checked against that.
    if envelope.body_digest().is_none() {
        context.update(&envelope.draft.body);
    }
    u64::from_le_bytes(*context.sign().as_ref().first_chunk().expect("it has 32 bytes"))
}
