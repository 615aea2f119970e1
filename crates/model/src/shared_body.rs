//! The digest that stands for a body which the copies of a message share.

use ring::digest::{SHA256, digest};

use crate::{envelope::Envelope, properties::listed};

impl Envelope {
    /// The hash of a body that the message shares with other copies.
    pub fn body_digest(&self) -> Option<[u8; 32]> {
        self.draft.property_list.read(listed::BODY_DIGEST)
    }

    /// Whether the body fits its digest, if it has one. Whatever trusts the digest must ask this.
    pub fn has_its_body(&self) -> bool {
        self.body_digest().is_none_or(|digest| digest == body_digest(&self.draft.body))
    }

    /// For a copy whose body is about to be sealed for it alone.
    pub fn unshare_body(&mut self) {
        self.draft.property_list.write(listed::BODY_DIGEST, None);
        self.draft.property_list.write(listed::WRAPPED_KEYS, None);
    }
}

/// The SHA-256 of a body as it is stored.
pub fn body_digest(body: &[u8]) -> [u8; 32] {
    digest(&SHA256, body).as_ref().try_into().expect("it has 32 bytes")
}
