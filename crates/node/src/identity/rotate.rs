//! Making a computer's next key, and taking it from the store.

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use postroad_core::cluster::Rotation;
use postroad_model::{Result, Timestamp, refuse};
use postroad_protocol::KeyChange;
use postroad_store::damage;
use postroad_transport::Member;

use super::{
    Keyring,
    authority::new_key,
    credentials::{Credentials, Der, Former},
    proofs::{KEY_CHANGE, certificate, prove},
};

/// What the sealed key is tied to.
const SEALED_AS: &[u8] = b"the next key of this computer";

/// A key that has no certificate yet.
pub(crate) struct NextKey {
    key: Der,
    pub(crate) change: KeyChange,
}

impl Keyring {
    pub(crate) fn next_key(&self) -> Result<NextKey> {
        let (key, public_key) = new_key()?;
        let mut change = KeyChange {
            computer: self.member().id,
            key: STANDARD.encode(public_key),
            present_proof: String::new(),
            key_proof: String::new(),
        };
        change.present_proof = prove(&self.credentials.key, KEY_CHANGE, &change.statement())?;
        change.key_proof = prove(&key, KEY_CHANGE, &change.statement())?;
        Ok(NextKey { key, change })
    }

    /// What to store. It first checks that a run could start with the key and its certificate.
    pub(crate) fn rotation(&self, next: NextKey, issued: &str, now: Timestamp) -> Result<Rotation> {
        let pair = Former { certificate: certificate(issued), key: next.key };
        let (was, successor) = (self.member(), self.with_key(pair.clone())?);
        let Member { generation, public_key, .. } = *successor.member();
        if generation <= was.generation
            || *successor.member() != (Member { generation, public_key, ..was.clone() })
        {
            refuse!(
                InvalidCredentials,
                "the holder's certificate is not that of {} with a later key; try again",
                was.name
            );
        }
        let pair = serde_json::to_vec(&pair).expect("it is only text");
        let sealed = STANDARD.encode(self.seal(&pair, SEALED_AS, &self.encryption_key())?);
        Ok(Rotation::new(self.signing_key(), successor.signing_key(), sealed, now))
    }

    /// The keys after all the rotations in a store's records, if there was one since these.
    pub(crate) fn rotated(&self, state: &[(String, Bytes)]) -> Result<Option<Self>> {
        let Some(rotation) = Rotation::stored(state, &self.signing_key())? else { return Ok(None) };
        let sealed = STANDARD.decode(rotation.sealed).unwrap_or_default();
        let pair = self.open(&sealed, SEALED_AS).and_then(|it| serde_json::from_slice(&it).ok());
        let unreadable = || damage(format_args!("the computer's next key cannot be read"));
        let next = self.with_key(pair.ok_or_else(unreadable)?)?;
        Ok(Some(next.rotated(state)?.unwrap_or(next)))
    }

    /// The present key is kept, to open what was sealed for it and to know its return tags.
    fn with_key(&self, Former { certificate, key }: Former) -> Result<Self> {
        let old = self.present_credentials();
        let mut former = old.former;
        former.push(Former { certificate: old.certificate, key: old.key });
        Self::new(Credentials { certificate, key, former, ..old })
    }
}
