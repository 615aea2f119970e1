//! Sealing and signing what this computer sends, and verifying what arrives. To *seal* a message is
//! to encrypt its body.

use std::sync::Arc;

use postroad_model::{Result, error, internal::Envelope, refuse};

use super::{decider::Decider, parcel::Parcel};
use crate::{Place, policy::split_signature, state::directory::MemberRecord};

/// How many of a source's revoked keys a signature is tried against. A member writes its own
/// record, and could list any number.
const REVOKED_KEYS_TRIED: usize = 8;

impl Decider<'_> {
    /// Seals and signs, as the sender asked. Nothing in the envelope may change afterwards.
    pub(super) fn secure(&self, envelope: &mut Envelope, place: Place) -> Result<()> {
        if envelope.draft.encrypt {
            envelope.unshare_body();
            let sealed = match place {
                _ if envelope.sealed => None,
                Place::Here => self.keys.seal(envelope, None),
                Place::Member(id) => self
                    .view()
                    .directory
                    .get(id)
                    .and_then(|target| self.keys.seal(envelope, Some(target))),
                Place::Unknown => refuse!(
                    ComputerNotFound,
                    "the computer of {} is unknown, so there is no key to encrypt for; check the name, or wait until it joins",
                    envelope.destination
                ),
            };
            let unusable = || {
                error!(
                    EncryptionMismatch,
                    "the body cannot be encrypted for {}; send the message afresh",
                    envelope.destination
                )
            };
            (envelope.draft.body, envelope.sealed) = (sealed.ok_or_else(unusable)?, true);
        }
        envelope.signature = None;
        if envelope.draft.authenticate {
            envelope.signature = Some(self.keys.sign(envelope));
        }
        Ok(())
    }

    /// The message with its body in the clear, if this computer can open that.
    pub(super) fn opened(&self, envelope: &Envelope) -> Envelope {
        let mut opened = envelope.clone();
        if let Some(body) = envelope.sealed.then(|| self.keys.open(envelope)).flatten() {
            (opened.draft.body, opened.sealed) = (body, false);
        }
        opened
    }

    /// Verifies the signature of a message that has reached its target, for the admission to judge.
    pub(super) fn authenticate(&self, parcel: &mut Parcel) {
        if parcel.envelope.signature.is_none() {
            return;
        }
        if parcel.is_offer() {
            // Only the content can prove it false.
            parcel.authenticated = true;
            return;
        }
        parcel.authenticated = self.has_valid_signature(&parcel.envelope);
        if !parcel.authenticated && self.has_revoked_signature(&parcel.envelope) {
            // A revoked key proves nothing, but the message was most likely signed before the
            // replacement. So it counts as unsigned, not as forged.
            Arc::make_mut(&mut parcel.envelope).signature = None;
        }
    }

    pub(super) fn has_valid_signature(&self, envelope: &Envelope) -> bool {
        self.view().directory.get(envelope.source).is_some_and(|signer| {
            signer.name == envelope.source_name && self.is_signed_by(envelope, signer)
        })
    }

    /// With its present key, or with one that it has lately retired.
    pub(super) fn is_signed_by(&self, envelope: &Envelope, signer: &MemberRecord) -> bool {
        let mut retired = signer.retired_keys.iter().rev().take(MemberRecord::RETIRED_KEYS);
        self.keys.verify(envelope, signer) || retired.any(|key| self.is_signed_with(envelope, key))
    }

    fn is_signed_with(&self, envelope: &Envelope, key: &str) -> bool {
        let signer = MemberRecord { signing_key: key.into(), ..MemberRecord::new(&self.view().me) };
        self.keys.verify(envelope, &signer)
    }

    /// Fails if a message has overtaken the record with its source's key. Every hop checks this, so
    /// a source that lies about its key, or withholds its record, holds up only its own messages.
    pub(super) fn require_signers_key(&self, envelope: &Envelope) -> Result<()> {
        self.require_known_signer(envelope)?;
        let generation = envelope.signature.as_ref().map_or(0, |it| split_signature(it).1);
        let is_behind = |source: &MemberRecord| source.generation() < generation;
        if generation > 0 && self.view().directory.get(envelope.source).is_some_and(is_behind) {
            let (me, source) = (&self.view().me.name, &envelope.source_name);
            refuse!(ComputerNotFound, "{me} has not yet learned the new key of {source}");
        }
        Ok(())
    }

    /// Whether a message was signed by a machine that its source has since replaced.
    pub(super) fn has_revoked_signature(&self, envelope: &Envelope) -> bool {
        let source = self.view().directory.get(envelope.source);
        let revoked = source.into_iter().flat_map(|source| source.revoked_keys.iter().rev());
        revoked.take(REVOKED_KEYS_TRIED).any(|key| self.is_signed_with(envelope, key))
    }

    /// Fails while the source's record, and so its key, is still on its way here.
    pub(super) fn require_known_source(&self, envelope: &Envelope) -> Result<()> {
        let directory = &self.view().directory;
        if directory.get(envelope.source).is_none() && !directory.is_removed(envelope.source) {
            refuse!(
                ComputerNotFound,
                "{} has not yet learned of {}",
                self.view().me.name,
                envelope.source_name
            );
        }
        Ok(())
    }

    /// The same, for a message that need not be signed.
    pub(super) fn require_known_signer(&self, envelope: &Envelope) -> Result<()> {
        envelope.signature.as_ref().map_or(Ok(()), |_| self.require_known_source(envelope))
    }
}
