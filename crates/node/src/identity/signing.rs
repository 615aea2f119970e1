//! What the keyring signs and seals: messages, directory records and users' secrets.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use bytes::Bytes;
use postroad_core::tokens::SECRET_PREFIX;
use postroad_core::{
    cluster::{Document, MemberRecord, Notary, Peer, Verified},
    policy::{Keys, Proves, signature_with_generation, split_signature},
};
use postroad_model::{
    Result,
    internal::{Envelope, listed},
    refuse,
};
use postroad_protocol::{Secret, Signed, envelope::signed_bytes};
use postroad_transport::Member;
use ring::digest;

use super::{Keyring, mac::mac, seal};

const MESSAGE: &str = "message";
const RECORD: &str = "directory record";
pub(super) const REMOVAL: &str = "removal";
/// The signing purpose of every kind of document that a later release adds, whoever signs it.
pub(super) const DOCUMENT: &str = "directory document";

impl Keys for Keyring {
    fn sign(&self, envelope: &Envelope) -> Bytes {
        let signature = self.sign(MESSAGE, &signed_bytes(envelope));
        signature_with_generation(signature, self.member().generation)
    }

    fn verify(&self, envelope: &Envelope, signer: &MemberRecord) -> bool {
        let (Some(key), Some(signature)) = (key(&signer.signing_key), &envelope.signature) else {
            return false;
        };
        let (signature, _) = split_signature(signature);
        Self::verify(&key, MESSAGE, &signed_bytes(envelope), signature) && envelope.has_its_body()
    }

    fn seal(&self, envelope: &Envelope, target: Option<&MemberRecord>) -> Option<Bytes> {
        self.seal(&envelope.draft.body, &address_of(envelope), &self.key_of(target)?).ok()
    }

    fn reseal(&self, envelope: &Envelope, target: &MemberRecord) -> Option<Bytes> {
        self.seal_repeatably(
            &envelope.draft.body,
            &address_of(envelope),
            &key(&target.encryption_key)?,
        )
        .ok()
    }

    fn seal_shared(&self, body: &[u8]) -> (Bytes, [u8; 32]) {
        seal::seal_shared(body)
    }

    fn wrap(
        &self,
        key: &[u8; 32],
        copy: &Envelope,
        target: Option<&MemberRecord>,
    ) -> Option<Bytes> {
        seal::wrap(key, &address_of_copy(copy)?, [&self.key_of(target)?, &self.encryption_key()])
            .ok()
    }

    fn open(&self, envelope: &Envelope) -> Option<Bytes> {
        let body = &envelope.draft.body;
        match envelope.draft.property_list.read(listed::WRAPPED_KEYS) {
            None => self.open(body, &address_of(envelope)),
            Some(_) if !envelope.has_its_body() => None,
            Some(wrapped) => self.open_shared(body, &wrapped, &address_of_copy(envelope)?),
        }
    }

    fn mac(&self, proves: Proves, envelope: &Envelope) -> u64 {
        mac(&self.return_keys[0], proves, envelope)
    }

    fn verify_mac(&self, proves: Proves, envelope: &Envelope, tag: u64) -> bool {
        self.return_keys.iter().any(|key| mac(key, proves, envelope) == tag)
    }
}

impl Keyring {
    /// The encryption key of a target or, without one, of this computer.
    fn key_of(&self, target: Option<&MemberRecord>) -> Option<[u8; 32]> {
        target.map_or(Some(self.encryption_key()), |target| key(&target.encryption_key))
    }

    /// As its directory record has it.
    pub(crate) fn signing_key(&self) -> String {
        STANDARD.encode(self.member().public_key)
    }

    /// This computer's directory record, with only its identity and keys filled in.
    pub(crate) fn blank_record(&self) -> MemberRecord {
        MemberRecord {
            founder: self.member().founder,
            certificate: STANDARD.encode(self.certificate()),
            signing_key: self.signing_key(),
            encryption_key: STANDARD.encode(self.encryption_key()),
            software: env!("CARGO_PKG_VERSION").into(),
            ..MemberRecord::new(&peer(self.member()))
        }
    }

    pub(crate) fn sign_record(&self, record: Box<MemberRecord>) -> Verified {
        let document = Document::Member(record);
        let text = document.to_text();
        let signature = STANDARD.encode(self.sign(RECORD, text.as_bytes()));
        Verified { document, signed: Signed { document: text, signature } }
    }
}

impl Notary for Keyring {
    fn verify_document(&self, document: Document, signed: Signed) -> Result<Verified> {
        let (text, signature) =
            (signed.document.as_bytes(), STANDARD.decode(&signed.signature).unwrap_or_default());
        let certified = |certificate: &str| {
            self.tls().verify_certificate(&STANDARD.decode(certificate).unwrap_or_default())
        };
        let genuine = match &document {
            Document::Removal(_) => self.verify_authority(REMOVAL, text, &signature),
            Document::Unknown(unknown) if unknown.is_by_authority() => {
                self.verify_authority(DOCUMENT, text, &signature)
            }
            Document::Unknown(unknown) => {
                let member = certified(&unknown.certificate)?;
                (member.id, member.generation) == (unknown.id, unknown.generation())
                    && Self::verify(&member.public_key, DOCUMENT, text, &signature)
            }
            Document::Member(record) => {
                let member = certified(&record.certificate)?;
                let genuine = (member.id, &member.name, member.router, member.founder)
                    == (record.id, &record.name, record.router, record.founder)
                    && member.tags == record.tags
                    && key(&record.signing_key) == Some(member.public_key)
                    && Self::verify(&member.public_key, RECORD, text, &signature);
                if genuine && record.generation() > member.generation {
                    refuse!(
                        AccessDenied,
                        "a record of {} is signed with a revoked key",
                        record.name
                    );
                }
                genuine
            }
        };
        if !genuine {
            refuse!(
                InvalidCredentials,
                "the directory record of {} is not signed by its owner",
                document.subject()
            );
        }
        Ok(Verified { document, signed })
    }
}

/// What a sealed body is tied to. A router could otherwise readdress it to a queue that it may
/// read, and have the target open it there.
fn address_of(Envelope { id, source, sender, destination, .. }: &Envelope) -> Vec<u8> {
    let destination = destination.as_str().to_ascii_lowercase();
    let (id, source) = (id.to_bytes(), source.0.into_bytes());
    [&id[..], &source, sender.as_str().as_bytes(), b"\0", destination.as_bytes()].concat()
}

/// A copy's key is tied to its body too. Every subscriber learns that key, and could otherwise seal
/// another body with it for the others.
fn address_of_copy(copy: &Envelope) -> Option<Vec<u8>> {
    Some([&address_of(copy)[..], b"\0", &copy.body_digest()?].concat())
}

pub(crate) fn peer(member: &Member) -> Peer {
    Peer {
        id: member.id,
        name: member.name.as_str().into(),
        router: member.router,
        generation: member.generation,
        tags: member.tags.clone(),
    }
}

/// A new secret for a profile or a bearer token.
pub(crate) fn new_secret() -> Secret {
    Secret(format!("{SECRET_PREFIX}{}", URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())))
}

/// Secrets are random and long, so a plain hash is enough to keep them.
pub(crate) fn hash(secret: &str) -> String {
    STANDARD.encode(digest::digest(&digest::SHA256, secret.as_bytes()))
}

/// The key that a member's record says to seal to.
pub(crate) fn encryption_key_of(member: &MemberRecord) -> Result<[u8; 32]> {
    match key(&member.encryption_key) {
        Some(key) => Ok(key),
        None => refuse!(InvalidCredentials, "{} has published no key; start it first", member.name),
    }
}

pub(crate) fn key(encoded: &str) -> Option<[u8; 32]> {
    STANDARD.decode(encoded).ok()?.try_into().ok()
}
