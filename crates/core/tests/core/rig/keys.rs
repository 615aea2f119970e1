//! Signatures and seals that show misuse, without the cost of cryptography.

use std::hash::{DefaultHasher, Hash, Hasher};

use bytes::Bytes;
use postroad_core::{cluster::MemberRecord, policy::Keys};
use postroad_model::{ComputerId, internal::Envelope};

pub(crate) struct FakeKeys(pub(crate) ComputerId);

impl Keys for FakeKeys {
    fn sign(&self, envelope: &Envelope) -> Bytes {
        let mut hasher = DefaultHasher::new();
        (self.0, envelope.id, envelope.destination.as_str()).hash(&mut hasher);
        (&envelope.draft.label, &envelope.draft.body).hash(&mut hasher);
        Bytes::copy_from_slice(&hasher.finish().to_le_bytes())
    }

    fn verify(&self, envelope: &Envelope, signer: &MemberRecord) -> bool {
        envelope.signature == Some(Self(signer.id).sign(envelope))
    }

    fn seal(&self, envelope: &Envelope, target: Option<&MemberRecord>) -> Option<Bytes> {
        let readers = [self.0, target.map_or(self.0, |target| target.id)];
        let header = readers.into_iter().flat_map(|reader| reader.0.into_bytes());
        Some(header.chain(envelope.draft.body.iter().map(|byte| !byte)).collect())
    }

    fn open(&self, envelope: &Envelope) -> Option<Bytes> {
        let (readers, body) = envelope.draft.body.split_at_checked(32)?;
        let is_reader = readers.chunks(16).any(|reader| reader == self.0.0.as_bytes());
        is_reader.then(|| body.iter().map(|byte| !byte).collect())
    }
}
