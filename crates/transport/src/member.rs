//! What a certificate says of a computer.
//!
//! The subject's common name is the computer's name and its organizational unit is the role. The
//! GUID is in the one DNS name, which lets TLS itself check that the right computer answered.
//! The subject of a later key also has a generation qualifier. Tags are its business category, with
//! commas between them.

use postroad_model::{ComputerId, Result, error, internal::check_computer_name};
use x509_parser::{
    certificate::X509Certificate,
    extensions::GeneralName,
    oid_registry::{OID_SIG_ED25519, OID_X509_BUSINESS_CATEGORY, OID_X509_GENERATION_QUALIFIER},
};

const DNS_SUFFIX: &str = ".postroad.invalid";

/// A computer, as its cluster's authority vouches for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub id: ComputerId,
    pub name: String,
    /// Whether it may pass on the messages of others.
    pub router: bool,
    /// Whether it founded the cluster. The founder is also a router.
    pub founder: bool,
    /// The generation of its key: 0 at first, and higher with each replacement or rotation.
    pub generation: u32,
    pub tags: Vec<String>,
    /// Its Ed25519 key.
    pub public_key: [u8; 32],
}

impl Member {
    /// Reads a certificate without asking who signed it.
    pub fn from_der(certificate: &[u8]) -> Result<Self> {
        parse(certificate).ok_or_else(|| {
            error!(InvalidCredentials, "the certificate is not that of a Postroad computer")
        })
    }

    /// The DNS name in the certificate of this computer.
    pub fn dns_name(id: ComputerId) -> String {
        format!("{id}{DNS_SUFFIX}")
    }

    /// The organizational unit in this computer's certificate.
    pub fn role(&self) -> &'static str {
        match (self.founder, self.router) {
            (true, _) => "founder",
            (false, true) => "router",
            (false, false) => "member",
        }
    }
}

fn parse(der: &[u8]) -> Option<Member> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    let name = certificate.subject().iter_common_name().next()?.as_str().ok()?;
    check_computer_name(name).ok()?;
    let role = certificate.subject().iter_organizational_unit().next()?.as_str().ok()?;
    let names = &certificate.subject_alternative_name().ok()??.value.general_names;
    let id = names.iter().find_map(|name| match name {
        GeneralName::DNSName(name) => name.strip_suffix(DNS_SUFFIX)?.parse().ok(),
        _ => None,
    })?;
    let generation = match certificate.subject().iter_by_oid(&OID_X509_GENERATION_QUALIFIER).next()
    {
        Some(qualifier) => qualifier.as_str().ok()?.parse().ok()?,
        None => 0,
    };
    let tags = match certificate.subject().iter_by_oid(&OID_X509_BUSINESS_CATEGORY).next() {
        Some(tags) => tags.as_str().ok()?.split(',').map(str::to_owned).collect(),
        None => Vec::new(),
    };
    Some(Member {
        id,
        name: name.to_owned(),
        router: matches!(role, "founder" | "router"),
        founder: role == "founder",
        generation,
        tags,
        public_key: public_key(&certificate)?,
    })
}

pub(crate) fn public_key(certificate: &X509Certificate<'_>) -> Option<[u8; 32]> {
    let key =
        Some(certificate.public_key()).filter(|key| key.algorithm.algorithm == OID_SIG_ED25519);
    key?.subject_public_key.data.as_ref().try_into().ok()
}
