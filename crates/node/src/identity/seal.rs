//! Encrypting a body for two recipients: its target and its source.
//!
//! A sealed body is a format number, a content key wrapped for each recipient with HPKE (X25519,
//! HKDF-SHA256, ChaCha20-Poly1305), and the body under that key. A topic's copies share the sealed
//! body, which then has only its format number before it. Each has the wrapped keys in a property.

use bytes::Bytes;
use hpke::{
    Deserializable, Kem, OpModeR, OpModeS, Serializable, aead::ChaCha20Poly1305 as Cipher,
    kdf::HkdfSha256 as Kdf, kem::X25519HkdfSha256 as Curve,
};
use postroad_model::{Result, error};
use rand::{Rng, SeedableRng, rngs::StdRng};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};

const FORMAT: u8 = 1;
const SHARED_FORMAT: u8 = 2;
const PURPOSE: &[u8] = b"Postroad sealed body 1";
const READERS: usize = 2;
const KEY_BYTES: usize = 32;
const TAG_BYTES: usize = 16;
/// An ephemeral public key, the content key and its tag.
const WRAPPED_BYTES: usize = 2 * KEY_BYTES + TAG_BYTES;
const HEADER_BYTES: usize = 1 + READERS * WRAPPED_BYTES;
const _: () = assert!(HEADER_BYTES + TAG_BYTES <= postroad_protocol::MAX_SEAL_OVERHEAD_BYTES);

/// All its keys follow from `seed`, which must be secret, and serve no other body or readers.
pub(super) fn seal(
    body: &[u8],
    aad: &[u8],
    readers: [&[u8; 32]; READERS],
    seed: [u8; 32],
) -> Result<Bytes> {
    let mut random = StdRng::from_seed(seed);
    let content_key: [u8; KEY_BYTES] = random.random();
    let mut sealed = Vec::with_capacity(HEADER_BYTES + body.len() + TAG_BYTES);
    sealed.push(FORMAT);
    put_wrapped(&mut sealed, &content_key, aad, readers, &mut random)?;
    Ok(encrypt_after(sealed, body, &content_key))
}

/// Also returns the content key.
pub(super) fn seal_shared(body: &[u8]) -> (Bytes, [u8; KEY_BYTES]) {
    let (content_key, mut sealed) =
        (rand::random(), Vec::with_capacity(1 + body.len() + TAG_BYTES));
    sealed.push(SHARED_FORMAT);
    (encrypt_after(sealed, body, &content_key), content_key)
}

pub(super) fn wrap(
    key: &[u8; KEY_BYTES],
    aad: &[u8],
    readers: [&[u8; 32]; READERS],
) -> Result<Bytes> {
    let mut wrapped = Vec::with_capacity(READERS * WRAPPED_BYTES);
    put_wrapped(&mut wrapped, key, aad, readers, &mut StdRng::from_seed(rand::random()))?;
    Ok(wrapped.into())
}

fn put_wrapped(
    out: &mut Vec<u8>,
    content_key: &[u8; KEY_BYTES],
    aad: &[u8],
    readers: [&[u8; 32]; READERS],
    random: &mut StdRng,
) -> Result<()> {
    for reader in readers {
        let wrapped = <Curve as Kem>::PublicKey::from_bytes(reader).and_then(|reader| {
            hpke::single_shot_seal::<Cipher, Kdf, Curve, _>(
                &OpModeS::Base,
                &reader,
                PURPOSE,
                content_key,
                aad,
                random,
            )
        });
        let (ephemeral, wrapped) = wrapped.map_err(|_| {
            error!(EncryptionMismatch, "the target has published an unusable encryption key")
        })?;
        out.extend_from_slice(&ephemeral.to_bytes());
        out.extend_from_slice(&wrapped);
    }
    Ok(())
}

/// Appends the encrypted body to its header.
fn encrypt_after(mut sealed: Vec<u8>, body: &[u8], content_key: &[u8; KEY_BYTES]) -> Bytes {
    let header_bytes = sealed.len();
    sealed.extend_from_slice(body);
    let (header, body) = sealed.split_at_mut(header_bytes);
    let (key, nonce) = single_use(content_key).expect("the key has the right length");
    let tag = key.seal_in_place_separate_tag(nonce, Aad::from(header), body);
    sealed.extend_from_slice(tag.expect("a body is far below the cipher's limit").as_ref());
    sealed.into()
}

/// A content key encrypts one body only, so its nonce need not vary.
fn single_use(content_key: &[u8]) -> Option<(LessSafeKey, Nonce)> {
    let key = UnboundKey::new(&CHACHA20_POLY1305, content_key).ok()?;
    Some((LessSafeKey::new(key), Nonce::assume_unique_for_key([0; 12])))
}

pub(super) struct Recipient {
    private: <Curve as Kem>::PrivateKey,
    public: <Curve as Kem>::PublicKey,
}

impl Recipient {
    pub(super) fn from_seed(seed: &[u8]) -> Self {
        let (private, public) = Curve::derive_keypair(seed);
        Self { private, public }
    }

    pub(super) fn public_key(&self) -> [u8; 32] {
        self.public.to_bytes().into()
    }

    /// `wrapped` has the keys of a shared body.
    pub(super) fn open(&self, sealed: &[u8], wrapped: Option<&[u8]>, aad: &[u8]) -> Option<Bytes> {
        let (format, header_bytes) = wrapped.map_or((FORMAT, HEADER_BYTES), |_| (SHARED_FORMAT, 1));
        let (header, ciphertext) = sealed.split_at_checked(header_bytes)?;
        let in_header = header.strip_prefix(&[format])?;
        let mut wrapped = wrapped.unwrap_or(in_header).chunks_exact(WRAPPED_BYTES).take(READERS);
        let (key, nonce) =
            single_use(&wrapped.find_map(|wrapped| self.content_key(wrapped, aad))?)?;
        let mut body = ciphertext.to_vec();
        let length = key.open_in_place(nonce, Aad::from(header), &mut body).ok()?.len();
        body.truncate(length);
        Some(body.into())
    }

    fn content_key(&self, wrapped: &[u8], aad: &[u8]) -> Option<Vec<u8>> {
        let (ephemeral, wrapped) = wrapped.split_at(KEY_BYTES);
        let ephemeral = <Curve as Kem>::EncappedKey::from_bytes(ephemeral).ok()?;
        let (mode, key) = (&OpModeR::Base, &self.private);
        hpke::single_shot_open::<Cipher, Kdf, Curve>(mode, key, &ephemeral, PURPOSE, wrapped, aad)
            .ok()
    }
}
