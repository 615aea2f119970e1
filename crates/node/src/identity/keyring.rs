//! A computer's keys, and all that is done with them.

use std::{fmt, iter, path::Path, sync::atomic::AtomicBool};

use bytes::Bytes;
use postroad_model::{Result, error};
use postroad_plugin::Cache;
use postroad_protocol::{Secret, Signed};
use postroad_replica::Invitation;
use postroad_transport::{Member, Tls, credentials::Kind};
use ring::{
    digest::{SHA256, digest},
    hmac,
    signature::{ED25519, Ed25519KeyPair, UnparsedPublicKey},
};

use super::{
    credentials::{Credentials, Der},
    seal::Recipient,
};

/// The keys of one computer.
pub struct Keyring {
    pub(super) credentials: Credentials,
    tls: Tls,
    signer: Ed25519KeyPair,
    /// Whether the authority's key has been deleted from the identity since that was read.
    pub(super) gave_up_authority: AtomicBool,
    endpoint_secret: hmac::Tag,
    /// The present one first, then those of former identities.
    recipients: Vec<Recipient>,
    /// The keys for return tags, in the same order as `recipients`.
    pub(super) return_keys: Vec<hmac::Key>,
}

impl Keyring {
    pub(super) fn new(credentials: Credentials) -> Result<Self> {
        let Credentials { authority, certificate, key, former, joined_as, .. } = &credentials;
        let recipient = |key: &Der| Recipient::from_seed(derive(key, "encryption").as_ref());
        let return_key =
            |key: &Der| hmac::Key::new(hmac::HMAC_SHA256, derive(key, "return tag").as_ref());
        let keys = || iter::once(key).chain(former.iter().map(|former| &former.key));
        Ok(Self {
            tls: Tls::new(&authority.0, &certificate.0, &key.0)?,
            signer: signer(key)?,
            gave_up_authority: AtomicBool::new(false),
            // Or one replica could be made to reset the connections of another.
            endpoint_secret: derive(
                key,
                &format!("endpoint{}", joined_as.as_deref().unwrap_or("")),
            ),
            recipients: keys().map(recipient).collect(),
            return_keys: keys().map(return_key).collect(),
            credentials,
        })
    }

    /// This computer.
    pub fn member(&self) -> &Member {
        self.tls.member()
    }

    /// The settings for its connections.
    pub fn tls(&self) -> &Tls {
        &self.tls
    }

    /// Its certificate, in DER.
    pub fn certificate(&self) -> &[u8] {
        &self.credentials.certificate.0
    }

    /// The certificate of the cluster's authority, in DER.
    pub fn authority(&self) -> &[u8] {
        &self.credentials.authority.0
    }

    /// For [`Tls::endpoint`]; the same at every start.
    pub fn endpoint_secret(&self) -> &[u8] {
        self.endpoint_secret.as_ref()
    }

    /// The compiled plugins in its data directory.
    pub(crate) fn plugin_cache(&self, data: &Path) -> Option<Cache> {
        Cache::new(data, derive(&self.credentials.key, "compiled plugins").as_ref())
    }

    /// Signs bytes for one purpose, which `context` names. The signature serves no other.
    pub fn sign(&self, context: &str, bytes: &[u8]) -> Vec<u8> {
        self.signer.sign(&statement(context, bytes)).as_ref().to_vec()
    }

    /// Whether the computer with this key signed these bytes for this purpose.
    pub fn verify(public_key: &[u8; 32], context: &str, bytes: &[u8], signature: &[u8]) -> bool {
        let key = UnparsedPublicKey::new(&ED25519, public_key);
        key.verify(&statement(context, bytes), signature).is_ok()
    }

    /// Whether the cluster's authority signed these bytes for this purpose.
    pub fn verify_authority(&self, context: &str, bytes: &[u8], signature: &[u8]) -> bool {
        Self::verify(self.tls.authority_key(), context, bytes, signature)
    }

    /// The X25519 key that others seal bodies to.
    pub fn encryption_key(&self) -> [u8; 32] {
        self.recipients[0].public_key()
    }

    /// Encrypts a body so that the target and this computer can open it, given the same `aad`.
    pub fn seal(&self, body: &[u8], aad: &[u8], target_key: &[u8; 32]) -> Result<Bytes> {
        super::seal::seal(body, aad, [target_key, &self.encryption_key()], rand::random())
    }

    /// The same, but the same arguments give the same bytes. `aad` names one message, so that shows
    /// nobody that two bodies are equal.
    pub fn seal_repeatably(&self, body: &[u8], aad: &[u8], target_key: &[u8; 32]) -> Result<Bytes> {
        let key = derive(&self.credentials.key, "repeatable seal");
        let mut seed = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, key.as_ref()));
        [target_key, digest(&SHA256, aad).as_ref(), body]
            .into_iter()
            .for_each(|it| seed.update(it));
        let seed = *seed.sign().as_ref().first_chunk().expect("it has 32 bytes");
        super::seal::seal(body, aad, [target_key, &self.encryption_key()], seed)
    }

    /// The body, if it was sealed for or by this computer with this `aad`, and is unaltered.
    pub fn open(&self, sealed: &[u8], aad: &[u8]) -> Option<Bytes> {
        self.recipients.iter().find_map(|recipient| recipient.open(sealed, None, aad))
    }

    /// The same for a body that a topic's copies share.
    pub(super) fn open_shared(&self, sealed: &[u8], wrapped: &[u8], aad: &[u8]) -> Option<Bytes> {
        self.recipients.iter().find_map(|recipient| recipient.open(sealed, Some(wrapped), aad))
    }

    /// The text of the invite that hands these keys to their computer.
    pub fn into_invite(self, directory: Vec<Signed>) -> Secret {
        let comment = format!(
            "A Postroad invite for the computer {}. Use it with `postroad serve --join FILE`.\n\
             Whoever has this file can be that computer: keep it secret.",
            self.member().name
        );
        Secret(Credentials { directory, ..self.credentials }.to_text(Kind::Invite, &comment))
    }

    /// The text of the invite that hands these very keys to a replica.
    pub(crate) fn replica_invite(&self, invitation: Invitation) -> Secret {
        let (computer, name) = (&self.member().name, &invitation.name);
        let comment = format!(
            "A Postroad invite for the replica {name} of {computer}. Use it with `postroad serve --join FILE`.\n\
             Whoever has this file can be that computer, and read all that it holds: keep it secret."
        );
        let (directory, replica) = (Vec::new(), Some(invitation));
        let credentials =
            Credentials { directory, joined_as: None, replica, ..self.present_credentials() };
        Secret(credentials.to_text(Kind::Invite, &comment))
    }

    /// The name under which this machine joined the computer as a replica, if it did.
    pub(crate) fn joined_as(&self) -> Option<&str> {
        self.credentials.joined_as.as_deref()
    }
}

impl fmt::Debug for Keyring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keyring").field("member", self.member()).finish_non_exhaustive()
    }
}

pub(super) fn signer(key: &Der) -> Result<Ed25519KeyPair> {
    Ed25519KeyPair::from_pkcs8_maybe_unchecked(&key.0)
        .map_err(|_| error!(InvalidCredentials, "a key is not an Ed25519 key"))
}

/// Other secrets follow from the key, so a wiped computer gets them back from its invite.
fn derive(key: &Der, purpose: &str) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key.0), purpose.as_bytes())
}

/// The bytes that are really signed. The same keys sign TLS handshakes and certificates, and the
/// prefix keeps a signature made here from passing for one of those.
pub(super) fn statement(context: &str, bytes: &[u8]) -> Vec<u8> {
    [b"Postroad signature 1\0", digest(&SHA256, bytes).as_ref(), context.as_bytes()].concat()
}
