//! Signing as the cluster's authority, on any computer that holds it.

use std::sync::atomic::Ordering::Relaxed;

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use postroad_core::{
    View,
    cluster::{Document, Peer, Removal, Unsigned, Verified},
};
use postroad_model::{Result, error};
use postroad_protocol::Signed;
use ring::signature::{Ed25519KeyPair, KeyPair};

use super::{
    DataDirectory, Keyring,
    authority::Authority,
    credentials::{Credentials, Der},
    keyring::{signer, statement},
    signing::{DOCUMENT, REMOVAL},
};

/// What the sealed key is tied to. The same for a message has a NUL, so neither passes for the other.
const SEALED_AS: &[u8] = b"the key of the cluster's authority";

/// The authority's key. It has no `Debug`, so it cannot end up in a log.
pub(crate) struct AuthorityKey {
    certificate: Der,
    key: Der,
    signer: Ed25519KeyPair,
}

impl Keyring {
    /// The authority's key, if this computer is a holder.
    pub(crate) fn authority_key(&self, view: &View) -> Result<AuthorityKey> {
        view.require_holding()?;
        self.kept_authority_key(view).ok_or_else(|| {
            error!(
                UnsupportedOperation,
                "{} has lost the authority's key with its store; add it to the holders again, on another of them",
                view.me.name
            )
        })
    }

    /// The same, whether or not it is one.
    pub(crate) fn kept_authority_key(&self, view: &View) -> Option<AuthorityKey> {
        let stored = view.catalog.attachments.get(View::AUTHORITY_KEY);
        stored.and_then(|sealed| self.open_authority_key(sealed)).or_else(|| self.founders_key())
    }

    /// The key, if it was sealed for this computer and is this cluster's.
    pub(crate) fn open_authority_key(&self, sealed: &[u8]) -> Option<AuthorityKey> {
        self.as_authority_key(Der(self.open(sealed, SEALED_AS)?.to_vec()))
    }

    pub(super) fn founders_key(&self) -> Option<AuthorityKey> {
        self.as_authority_key(
            self.credentials.authority_key.clone().filter(|_| self.has_founders_key())?,
        )
    }

    /// Whether the identity has the authority's key, as the founder's does.
    pub(crate) fn has_founders_key(&self) -> bool {
        self.credentials.authority_key.is_some() && !self.gave_up_authority.load(Relaxed)
    }

    /// Rewrites the identity without that key. It blocks on the disk.
    pub(crate) fn delete_founders_key(&self, directory: &DataDirectory) -> Result<()> {
        if let Some(stored) = Self::stored(directory.path())? {
            Self::new(Credentials { authority_key: None, ..stored.credentials })?
                .save(directory)?;
        }
        self.gave_up_authority.store(true, Relaxed);
        Ok(())
    }

    /// The credentials, less what has been deleted since they were read.
    pub(super) fn present_credentials(&self) -> Credentials {
        let mut credentials = self.credentials.clone();
        credentials.authority_key.take_if(|_| !self.has_founders_key());
        credentials
    }

    fn as_authority_key(&self, key: Der) -> Option<AuthorityKey> {
        let signer = signer(&key).ok()?;
        let is_ours = signer.public_key().as_ref() == self.tls().authority_key();
        let certificate = self.credentials.authority.clone();
        is_ours.then_some(AuthorityKey { certificate, key, signer })
    }
}

impl AuthorityKey {
    /// What makes certificates.
    pub(super) fn issuer(&self) -> Authority<'_> {
        Authority { certificate: &self.certificate.0, key: &self.key.0 }
    }

    /// The keys of a new computer.
    pub(crate) fn issue(&self, peer: &Peer) -> Result<Keyring> {
        Keyring::new(self.issuer().issue(peer, false)?)
    }

    /// The ledger is to learn the result, and it spreads from there.
    pub(crate) fn sign(&self, Unsigned { document, text }: Unsigned) -> Verified {
        self.sign_text(DOCUMENT, document, text)
    }

    pub(crate) fn sign_removal(&self, removal: Removal) -> Verified {
        let document = Document::Removal(removal);
        let text = document.to_text();
        self.sign_text(REMOVAL, document, text)
    }

    /// Encrypts the key for the computer with this encryption key, and for `sealer`.
    pub(crate) fn seal(&self, sealer: &Keyring, encryption_key: &[u8; 32]) -> Result<Bytes> {
        sealer.seal(&self.key.0, SEALED_AS, encryption_key)
    }

    /// Signs for one purpose, which `context` names. [`Keyring::verify_authority`] checks it.
    pub(crate) fn sign_bytes(&self, context: &str, bytes: &[u8]) -> Vec<u8> {
        self.signer.sign(&statement(context, bytes)).as_ref().to_vec()
    }

    fn sign_text(&self, context: &str, document: Document, text: String) -> Verified {
        let signature = STANDARD.encode(self.sign_bytes(context, text.as_bytes()));
        Verified { document, signed: Signed { document: text, signature } }
    }
}
