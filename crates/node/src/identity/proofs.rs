//! Asking for a certificate of a key that never leaves its computer, and giving one.

use base64::{Engine, engine::general_purpose::STANDARD};
use postroad_core::cluster::Peer;
use postroad_model::{Result, error};
use postroad_protocol::{Application, KeyChange};

use super::{
    AuthorityKey, Keyring,
    credentials::Der,
    keyring::{signer, statement},
    signing::key,
};

pub(super) const APPLICATION: &str = "application to enrol";
pub(super) const KEY_CHANGE: &str = "change of key";

/// A signature, in base64.
pub(super) fn prove(key: &Der, context: &str, bytes: &[u8]) -> Result<String> {
    Ok(STANDARD.encode(signer(key)?.sign(&statement(context, bytes))))
}

pub(crate) fn is_genuine_application(it: &Application, invite_key: &str) -> bool {
    let proofs = [(invite_key, &it.invite_proof), (it.key.as_str(), &it.key_proof)];
    are_proofs(proofs, APPLICATION, &it.statement())
}

pub(crate) fn is_genuine_change(it: &KeyChange, present_key: &str) -> bool {
    let proofs = [(present_key, &it.present_proof), (it.key.as_str(), &it.key_proof)];
    are_proofs(proofs, KEY_CHANGE, &it.statement())
}

fn are_proofs(proofs: [(&str, &String); 2], context: &str, bytes: &[u8]) -> bool {
    proofs.into_iter().all(|(signer, proof)| {
        let proof = STANDARD.decode(proof).unwrap_or_default();
        key(signer).is_some_and(|signer| Keyring::verify(&signer, context, bytes, &proof))
    })
}

impl AuthorityKey {
    /// The key and the certificate are in base64.
    pub(crate) fn certify(&self, peer: &Peer, founder: bool, public_key: &str) -> Result<String> {
        let public_key = key(public_key)
            .ok_or_else(|| error!(InvalidCredentials, "the key is not an Ed25519 key"))?;
        Ok(STANDARD.encode(self.issuer().certify(peer, founder, public_key)?.0))
    }
}

/// One that is not base64 then fails as any other bad certificate does.
pub(super) fn certificate(encoded: &str) -> Der {
    Der(STANDARD.decode(encoded).unwrap_or_default())
}
