//! The documents that the authority signs, other than removals.
//!
//! Each is `{"KIND": {"id": NIL, "version": V, "epoch": E, "content": ...}}`, so it spreads like a
//! document of an unknown kind. Of two with one kind, the higher version holds, and then the higher
//! epoch.

use std::collections::BTreeMap;

use postroad_model::{ComputerId, Result, refuse, text};
use postroad_protocol::{DocumentId, Rank};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use uuid::Uuid;

use super::document::{AUTHORITY_DOCUMENT_BYTES, Document, UnknownDocument};

const AUTHORITY: ComputerId = ComputerId(Uuid::nil());

/// The content of one kind of the authority's documents.
pub trait Decree: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Such as `setup`. Where there is a document for each subject, it is `KIND/SUBJECT`.
    const KIND: &str;
}

/// A document for the authority to sign.
#[derive(Clone, Debug)]
pub struct Unsigned {
    pub document: Document,
    pub text: String,
}

#[derive(Serialize)]
struct Written<'a, T> {
    id: ComputerId,
    version: u64,
    epoch: u64,
    content: &'a T,
}

#[derive(Deserialize)]
struct Read<T> {
    content: T,
}

impl Unsigned {
    /// Two holders that are apart may use one version, so the epoch must tell their texts apart.
    pub fn new<T: Decree>(content: &T, rank: Rank) -> Result<Self> {
        Self::about("", content, rank)
    }

    pub(crate) fn about<T: Decree>(subject: &str, content: &T, rank: Rank) -> Result<Self> {
        let (DocumentId { id, kind }, (version, epoch)) = (id_of::<T>(subject), rank);
        let written = BTreeMap::from([(&kind, Written { id, version, epoch, content })]);
        let text = serde_json::to_string(&written).expect("documents have only text as map keys");
        if text.len() > AUTHORITY_DOCUMENT_BYTES {
            refuse!(
                LimitExceeded,
                "the cluster's {kind} would take {}, and the limit is {}; make it smaller",
                text::size(text.len() as u64),
                text::size(AUTHORITY_DOCUMENT_BYTES as u64)
            );
        }
        let header = UnknownDocument { kind, id, version, epoch, certificate: String::new() };
        Ok(Self { document: Document::Unknown(header), text })
    }
}

pub(super) fn id_of<T: Decree>(subject: &str) -> DocumentId {
    let kind = if subject.is_empty() { T::KIND.into() } else { [T::KIND, "/", subject].concat() };
    DocumentId { id: AUTHORITY, kind }
}

pub(super) fn content<T: Decree>(text: &[u8]) -> Option<T> {
    let mut kinds: BTreeMap<String, Read<T>> = serde_json::from_slice(text).ok()?;
    kinds.pop_first().map(|(_, read)| read.content)
}
