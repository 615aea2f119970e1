//! The keys with which replicas prove who they are.
//!
//! All replicas have the computer's key, but so has every backup. So each also makes a key of its
//! own when it joins, which it can only do with the key of an invitation.

use std::fmt;

use postroad_transport::credentials::base64;
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PublicKey(#[serde(with = "base64")] Vec<u8>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Signature(#[serde(with = "base64")] Vec<u8>);

/// The seed of an Ed25519 key.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SecretKey(#[serde(with = "base64")] Vec<u8>);

impl SecretKey {
    pub(crate) fn generate() -> Self {
        Self(rand::random::<[u8; 32]>().into())
    }

    pub(crate) fn public(&self) -> PublicKey {
        PublicKey(self.pair().map(|pair| pair.public_key().as_ref().into()).unwrap_or_default())
    }

    /// Begin a statement with words that say what it is for.
    pub(crate) fn sign(&self, statement: &[u8]) -> Signature {
        Signature(self.pair().map(|pair| pair.sign(statement).as_ref().into()).unwrap_or_default())
    }

    /// A seed of the wrong length has no pair, and proves nothing.
    fn pair(&self) -> Option<Ed25519KeyPair> {
        Ed25519KeyPair::from_seed_unchecked(&self.0).ok()
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SecretKey")
    }
}

impl PublicKey {
    pub(crate) fn has_signed(&self, statement: &[u8], signature: &Signature) -> bool {
        UnparsedPublicKey::new(&ED25519, &self.0).verify(statement, &signature.0).is_ok()
    }
}

/// What a replica's invite has beside the computer's keys. It is valid until its name is removed or
/// invited again, so a replica that has lost its disk can use it once more.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Invitation {
    pub name: String,
    /// In hexadecimal, since TOML has no room for all 64 bits.
    pub(crate) group: String,
    pub(crate) key: SecretKey,
    /// Of the replicas at the time.
    pub addresses: Vec<String>,
}

impl Invitation {
    /// All its values, for a checksum.
    pub fn values(&self) -> impl Iterator<Item = &[u8]> {
        let texts = [&self.name, &self.group].into_iter().chain(&self.addresses);
        texts.map(String::as_bytes).chain([&self.key.0[..]])
    }
}

pub(crate) fn group_text(group: u64) -> String {
    format!("{group:016x}")
}
