//! Signatures and seals that show misuse, without the cost of cryptography.

use std::hash::{DefaultHasher, Hash, Hasher};

use bytes::Bytes;
use postroad_model::{
    ComputerId, Result,
    internal::{Envelope, listed},
    refuse,
};
use postroad_protocol::envelope::signed_bytes;
use postroad_protocol::{Signed, envelope};
use uuid::Uuid;

use crate::{
    cluster::{Document, MemberRecord, Notary, Peer, Verified},
    policy::{Keys, Proves},
};

/// Any other signature on a directory document counts as genuine.
pub(crate) const FORGED: &str = "forged";

/// A computer's first key is its GUID.
pub(crate) struct FakeKeys(pub(crate) ComputerId);

impl FakeKeys {
    pub(crate) fn of(peer: &Peer) -> Self {
        Self(ComputerId(Uuid::from_u128(peer.id.0.as_u128() ^ u128::from(peer.generation))))
    }

    fn readers(&self, target: Option<&MemberRecord>) -> impl Iterator<Item = u8> + use<> {
        let other = target.map_or(self.0, |target| target.encryption_key.parse().unwrap());
        [self.0, other].into_iter().flat_map(|reader| reader.0.into_bytes())
    }

    /// A record with only the computer's identity and keys filled in.
    pub(crate) fn blank_record(peer: &Peer) -> MemberRecord {
        let key = Self::of(peer).0.to_string();
        MemberRecord { signing_key: key.clone(), encryption_key: key, ..MemberRecord::new(peer) }
    }
}

impl Notary for FakeKeys {
    fn verify_document(&self, document: Document, signed: Signed) -> Result<Verified> {
        if signed.signature == FORGED {
            refuse!(InvalidCredentials, "the document is not signed by its owner");
        }
        Ok(Verified { document, signed })
    }
}

impl Keys for FakeKeys {
    fn sign(&self, envelope: &Envelope) -> Bytes {
        let mut hasher = DefaultHasher::new();
        (self.0, signed_bytes(envelope)).hash(&mut hasher);
        Bytes::copy_from_slice(&hasher.finish().to_le_bytes())
    }

    fn verify(&self, envelope: &Envelope, signer: &MemberRecord) -> bool {
        signer
            .signing_key
            .parse()
            .is_ok_and(|key| envelope.signature == Some(Self(key).sign(envelope)))
            && envelope.has_its_body()
    }

    fn seal(&self, envelope: &Envelope, target: Option<&MemberRecord>) -> Option<Bytes> {
        Some(self.readers(target).chain(envelope.draft.body.iter().map(|byte| !byte)).collect())
    }

    fn reseal(&self, envelope: &Envelope, target: &MemberRecord) -> Option<Bytes> {
        self.seal(envelope, Some(target))
    }

    fn mac(&self, proves: Proves, envelope: &Envelope) -> u64 {
        let (mut hasher, mut properties) = (DefaultHasher::new(), Vec::new());
        envelope::put_tagged_properties(&mut properties, envelope);
        (self.0, proves, properties, &envelope.draft.body).hash(&mut hasher);
        hasher.finish()
    }

    fn verify_mac(&self, proves: Proves, envelope: &Envelope, tag: u64) -> bool {
        self.mac(proves, envelope) == tag
    }

    fn seal_shared(&self, body: &[u8]) -> (Bytes, [u8; 32]) {
        (body.iter().map(|byte| !byte).collect(), [0; 32])
    }

    fn wrap(&self, _: &[u8; 32], _: &Envelope, target: Option<&MemberRecord>) -> Option<Bytes> {
        Some(self.readers(target).collect())
    }

    fn open(&self, envelope: &Envelope) -> Option<Bytes> {
        let wrapped = envelope.draft.property_list.read(listed::WRAPPED_KEYS);
        let (readers, body) = match &wrapped {
            Some(readers) => (&readers[..], &envelope.draft.body[..]),
            None => envelope.draft.body.split_at_checked(32)?,
        };
        let is_reader = readers.chunks(16).any(|reader| reader == self.0.0.as_bytes());
        is_reader.then(|| body.iter().map(|byte| !byte).collect())
    }
}
