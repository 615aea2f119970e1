//! The file that makes a computer a member. An invite is one, and the computer keeps a copy.

use std::{io, path::Path};

use postroad_model::{Result, bounded};
use postroad_protocol::Signed;
use postroad_replica::Invitation;
use postroad_transport::credentials::{Kind, base64};
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

/// Far more than the directory of any cluster, and far less than a file given by mistake may be.
const MAX_FILE_BYTES: u64 = 64 * 1024 * 1024;

/// A certificate or a PKCS #8 key. It has no `Debug`, so it cannot end up in a log.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Der(#[serde(with = "base64")] pub(super) Vec<u8>);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Credentials {
    pub(super) authority: Der,
    pub(super) certificate: Der,
    pub(super) key: Der,
    /// Only on the founder, until the authority is taken from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) authority_key: Option<Der>,
    /// The identities that the computer had before. Their keys open what they sealed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) former: Vec<Former>,
    /// The directory as of the invite.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) directory: Vec<Signed>,
    /// In an identity, the name under which this machine joined the computer as a replica.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) joined_as: Option<String>,
    /// Only in the invite for a replica. An identity goes into backups, which must not let anyone
    /// join.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) replica: Option<Invitation>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Former {
    pub(super) certificate: Der,
    pub(super) key: Der,
}

#[derive(Serialize, Deserialize)]
struct Checked<T> {
    #[serde(with = "base64")]
    checksum: Vec<u8>,
    #[serde(flatten)]
    credentials: T,
}

impl Credentials {
    pub(super) fn new(authority: &[u8], certificate: Der, key: Der) -> Self {
        Self {
            authority: Der(authority.to_vec()),
            certificate,
            key,
            authority_key: None,
            former: Vec::new(),
            directory: Vec::new(),
            joined_as: None,
            replica: None,
        }
    }

    pub(super) fn to_text(&self, kind: Kind, comment: &str) -> String {
        kind.write(comment, &Checked { checksum: self.checksum(), credentials: self })
    }

    pub(super) fn parse(kind: Kind, saved: &[u8]) -> Result<Self> {
        let Checked::<Self> { checksum, credentials } = kind.read(saved)?;
        if checksum != credentials.checksum() {
            return Err(kind.damaged("it is cut short or altered, as its checksum shows"));
        }
        Ok(credentials)
    }

    /// Covers the values and not their spelling, so an editor's line endings do no harm.
    fn checksum(&self) -> Vec<u8> {
        let keys = [&self.authority, &self.certificate, &self.key].into_iter();
        let former = self.former.iter().flat_map(|former| [&former.certificate, &former.key]);
        let keys = keys.chain(&self.authority_key).chain(former).map(|der| &der.0[..]);
        let records =
            self.directory.iter().flat_map(|record| [&record.document, &record.signature]);
        let mut digest = Context::new(&SHA256);
        let texts = records.chain(&self.joined_as).map(String::as_bytes);
        for value in keys.chain(texts).chain(self.replica.iter().flat_map(Invitation::values)) {
            digest.update(&(value.len() as u64).to_le_bytes());
            digest.update(value);
        }
        digest.finish().as_ref()[..12].to_vec()
    }
}

pub(super) fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    bounded::read_file(path, MAX_FILE_BYTES)
}
