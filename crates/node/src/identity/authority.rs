//! The certificate authority of a cluster. Only its holders have its key.

use postroad_core::cluster::Peer;
use postroad_model::{ComputerId, Error, Result, error, internal::check_computer_name};
use postroad_transport::Member;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PKCS_ED25519, date_time_ymd,
};

use super::credentials::{Credentials, Der};

/// The object identifier of X.520's generation qualifier.
const GENERATION: [u64; 4] = [2, 5, 4, 44];
/// The same of its business category.
const TAGS: [u64; 4] = [2, 5, 4, 15];

/// Makes a new cluster, and returns the credentials of its first computer.
pub(super) fn found(name: &str) -> Result<Credentials> {
    let id = ComputerId(uuid::Builder::from_random_bytes(rand::random()).into_uuid());
    let key = KeyPair::generate_for(&PKCS_ED25519).map_err(failed)?;
    let mut params = everlasting(&format!("Postroad cluster {id}"));
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    let certificate = params.self_signed(&key).map_err(failed)?;
    let authority = Authority { certificate: certificate.der(), key: key.serialized_der() };
    let mut credentials = authority.issue(&Peer::new(id, name, true), true)?;
    credentials.authority_key = Some(Der(key.serialize_der()));
    Ok(credentials)
}

pub(super) struct Authority<'a> {
    pub(super) certificate: &'a [u8],
    pub(super) key: &'a [u8],
}

impl Authority<'_> {
    /// Makes a key for a computer, and certifies it.
    pub(super) fn issue(&self, peer: &Peer, founder: bool) -> Result<Credentials> {
        let (key, public_key) = new_key()?;
        Ok(Credentials::new(self.certificate, self.certify(peer, founder, public_key)?, key))
    }

    /// The same arguments always give the same certificate.
    pub(super) fn certify(&self, peer: &Peer, founder: bool, public_key: [u8; 32]) -> Result<Der> {
        let Peer { id, name, router, generation, tags } = peer.clone();
        check_computer_name(&name)?;
        let name = name.to_ascii_lowercase();
        let signer = KeyPair::try_from(self.key).map_err(failed)?;
        let issuer = Issuer::from_ca_cert_der(&self.certificate.into(), signer).map_err(failed)?;
        let member = Member { id, name, router, founder, generation, tags, public_key };

        let mut params = everlasting(&member.name);
        params.distinguished_name.push(DnType::OrganizationalUnitName, member.role());
        if generation > 0 {
            params.distinguished_name.push(DnType::from_oid(&GENERATION), generation.to_string());
        }
        if !member.tags.is_empty() {
            params.distinguished_name.push(DnType::from_oid(&TAGS), member.tags.join(","));
        }
        let dns_name = Member::dns_name(id).try_into().map_err(failed)?;
        params.subject_alt_names = vec![rcgen::SanType::DnsName(dns_name)];
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        let certificate = params.signed_by(&PublicKey(public_key), &issuer).map_err(failed)?;
        Ok(Der(certificate.der().to_vec()))
    }
}

/// A new Ed25519 key, and its public half.
pub(super) fn new_key() -> Result<(Der, [u8; 32])> {
    let key = KeyPair::generate_for(&PKCS_ED25519).map_err(failed)?;
    let public_key = key.public_key_raw().try_into().expect("Ed25519 keys have 32 bytes");
    Ok((Der(key.serialize_der()), public_key))
}

struct PublicKey([u8; 32]);

impl rcgen::PublicKeyData for PublicKey {
    fn der_bytes(&self) -> &[u8] {
        &self.0
    }

    fn algorithm(&self) -> &'static rcgen::SignatureAlgorithm {
        &PKCS_ED25519
    }
}

fn everlasting(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.not_before = date_time_ymd(1970, 1, 1);
    params.not_after = date_time_ymd(9999, 12, 31);
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

fn failed(cause: rcgen::Error) -> Error {
    error!(InvalidCredentials, "cannot make a certificate: {cause}")
}
