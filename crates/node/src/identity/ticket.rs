//! The file of an invite for many computers, and the key that one of them enrols with.

use std::{io::ErrorKind, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use postroad_core::{
    View,
    cluster::{Document, Notary},
};
use postroad_model::{ComputerId, InviteInfo, Pattern, Result, Timestamp, refuse};
use postroad_protocol::{Application, Secret, Signed};
use postroad_transport::credentials::Kind;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{
    DataDirectory, Keyring,
    authority::new_key,
    credentials::{Credentials, Der, read_file},
    directory::{APPLICANT, shown},
    proofs::{APPLICATION, certificate, prove},
};

/// It holds no computer's key. Its own only signs applications.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ticket {
    pub(crate) id: String,
    pub(super) names: Pattern,
    authority: Der,
    secret: Der,
    checksum: String,
    pub(crate) dial: Vec<Door>,
}

/// A member to enrol through.
#[derive(Serialize, Deserialize)]
pub(crate) struct Door {
    pub(crate) name: String,
    pub(crate) id: ComputerId,
    pub(crate) addresses: Vec<String>,
}

/// The key of an invite that is being made.
pub(crate) struct TicketKey {
    secret: Der,
    /// In base64.
    pub(crate) public: String,
}

/// A computer's key, as it is kept until it has a certificate.
#[derive(Serialize, Deserialize)]
pub(crate) struct Candidate {
    key: Der,
    pub(crate) application: Application,
}

impl TicketKey {
    pub(crate) fn new() -> Result<Self> {
        new_key().map(|(secret, public)| Self { secret, public: STANDARD.encode(public) })
    }

    /// The text of the invite's file.
    pub(crate) fn into_file(self, info: &InviteInfo, of: &Keyring, view: &View) -> Result<Secret> {
        let doors = view.doors().cloned();
        let mut ticket = Ticket {
            id: info.id.clone(),
            names: info.names.parse()?,
            authority: of.credentials.authority.clone(),
            secret: self.secret,
            checksum: String::new(),
            dial: doors
                .map(|it| Door { name: it.name, id: it.id, addresses: it.addresses })
                .collect(),
        };
        ticket.checksum = ticket.checksum();
        let comment = format!(
            "A Postroad invite for up to {} computers named {}, until {}.\n\
             Use it with `postroad serve --join FILE --name NAME`.\n\
             Whoever has this file can join under a free name that fits: keep it secret.",
            info.uses,
            info.names,
            info.expires_at.unwrap_or(Timestamp::NEVER)
        );
        Ok(Secret(Kind::Invite.write(&comment, &ticket)))
    }
}

impl Ticket {
    /// None if the file is anything else, or cannot be read.
    pub(super) fn read(path: &Path) -> Result<Option<Self>> {
        let Some(saved) = read_file(path).ok().filter(|it| Self::is_in(it)) else {
            return Ok(None);
        };
        let ticket = Kind::Invite.read::<Self>(&saved).and_then(|ticket| {
            if ticket.checksum != ticket.checksum() {
                return Err(
                    Kind::Invite.damaged("it is cut short or altered, as its checksum shows")
                );
            }
            Ok(Some(ticket))
        });
        ticket.map_err(|cause| cause.prefixed(format_args!("{}: ", shown(path))))
    }

    pub(super) fn is_in(saved: &[u8]) -> bool {
        #[derive(Deserialize)]
        struct Glance {
            names: Option<IgnoredAny>,
        }
        Kind::Invite.read::<Glance>(saved).is_ok_and(|glance| glance.names.is_some())
    }

    /// The certificate of the cluster's authority, in DER.
    pub(crate) fn authority(&self) -> &[u8] {
        &self.authority.0
    }

    /// The key that an earlier attempt left in the directory, or else a new one that is on its disk.
    /// One for another name may have come with a copied image, so it is not used.
    pub(crate) fn candidate(&self, directory: &DataDirectory, name: &str) -> Result<Candidate> {
        let path = directory.path().join(APPLICANT);
        let earlier = match read_file(&path) {
            Ok(saved) => Kind::Identity.read::<Candidate>(&saved).ok(),
            Err(cause) if cause.kind() == ErrorKind::NotFound => None,
            Err(cause) => refuse!(Io, "cannot read {}: {cause}; check its owner", shown(&path)),
        };
        let is_same =
            |it: &Candidate| it.application.invite == self.id && it.application.name == name;
        if let Some(earlier) = earlier.filter(is_same) {
            return Ok(earlier);
        }
        let (key, public_key) = new_key()?;
        let mut application = Application {
            invite: self.id.clone(),
            name: name.to_owned(),
            key: STANDARD.encode(public_key),
            invite_proof: String::new(),
            key_proof: String::new(),
        };
        application.invite_proof = prove(&self.secret, APPLICATION, &application.statement())?;
        application.key_proof = prove(&key, APPLICATION, &application.statement())?;
        let candidate = Candidate { key, application };
        let comment = "The key of a Postroad computer that has yet to enrol. Keep it secret.";
        directory.write_secret(APPLICANT, &Kind::Identity.write(comment, &candidate))?;
        Ok(candidate)
    }

    /// Checks what a member has answered. Documents that are not genuine are left out.
    pub(crate) fn keyring(
        &self,
        candidate: &Candidate,
        issued: &str,
        mut directory: Vec<Signed>,
    ) -> Result<Keyring> {
        let own = Credentials::new(self.authority(), certificate(issued), candidate.key.clone());
        let keyring = Keyring::new(own)?;
        directory.retain(|signed| {
            let document = Document::parse(&signed.document);
            document.and_then(|it| keyring.verify_document(it, signed.clone())).is_ok()
        });
        Keyring::new(Credentials { directory, ..keyring.credentials })
    }

    /// Covers the values and not their spelling, so an editor's line endings do no harm.
    fn checksum(&self) -> String {
        let values = (&self.id, &self.names, &self.authority, &self.secret, &self.dial);
        let values = serde_json::to_vec(&values).expect("it has no maps");
        STANDARD.encode(&digest(&SHA256, &values).as_ref()[..12])
    }
}
