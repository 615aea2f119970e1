//! The signed texts that make up the directory.

use std::collections::BTreeMap;

use postroad_model::{ComputerId, Result, bounded::JsonCount, error, refuse};
use postroad_protocol::{DocumentId, Epoch, Rank, Signed};
use serde::{Deserialize, Serialize};

use super::member::{MemberRecord, generation_of};

/// The largest document of an unknown kind that is kept and passed on, and its longest kind.
const UNKNOWN_DOCUMENT_BYTES: usize = 256 << 10;
const KIND_BYTES: usize = 128;
/// The same for the authority's: a set-up of 1 MiB, and what surrounds it.
pub(super) const AUTHORITY_DOCUMENT_BYTES: usize = (1 << 20) + (16 << 10);
/// More than the longest list of queues has. Short values take many times their text once parsed.
const DOCUMENT_VALUES: usize = 3_000_000;

/// The text of a [`Signed`]: a JSON object whose one key is its kind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Document {
    /// Signed by the member.
    Member(Box<MemberRecord>),
    /// Signed by the authority.
    Removal(Removal),
    #[serde(skip)]
    Unknown(UnknownDocument),
}

/// Ends a computer's membership, for good.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Removal {
    pub id: ComputerId,
    pub name: String,
}

/// What every later kind of document must say of itself, so that a computer that does not know the
/// kind can still check its signature, keep its latest version and pass it on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnknownDocument {
    #[serde(skip)]
    pub kind: String,
    /// The member that signed it, or the nil GUID for the authority.
    pub id: ComputerId,
    /// A member's version has its key's generation in the high bits, as that of its record has.
    pub version: u64,
    #[serde(default)]
    pub epoch: Epoch,
    /// The member's, in base64.
    #[serde(default)]
    pub certificate: String,
}

impl UnknownDocument {
    pub fn is_by_authority(&self) -> bool {
        self.id.0.is_nil()
    }

    pub fn generation(&self) -> u32 {
        generation_of(self.version)
    }

    pub(super) fn document_id(&self) -> DocumentId {
        DocumentId { id: self.id, kind: self.kind.clone() }
    }

    fn parse(text: &str) -> Option<Self> {
        let text = Some(text).filter(|text| text.len() <= AUTHORITY_DOCUMENT_BYTES)?;
        let mut kinds: BTreeMap<String, Self> = serde_json::from_str(text).ok()?;
        let (kind, document) = kinds.pop_first().filter(|_| kinds.is_empty())?;
        let fits = document.is_by_authority() || text.len() <= UNKNOWN_DOCUMENT_BYTES;
        (fits && is_later_kind(&kind)).then_some(Self { kind, ..document })
    }
}

fn is_later_kind(kind: &str) -> bool {
    (1..=KIND_BYTES).contains(&kind.len()) && !matches!(kind, "member" | "removal")
}

impl Document {
    pub fn parse(text: &str) -> Result<Self> {
        if text.len() > DOCUMENT_VALUES
            && JsonCount::of(text.as_bytes(), 0).values > DOCUMENT_VALUES
        {
            refuse!(Protocol, "a directory record has more than {DOCUMENT_VALUES} values");
        }
        serde_json::from_str(text).or_else(|cause| {
            let unknown = UnknownDocument::parse(text).map(Self::Unknown);
            unknown.ok_or_else(|| error!(Protocol, "a directory record is malformed: {cause}"))
        })
    }

    /// For a document of an unknown kind, the text has only the fields that this release knows.
    pub fn to_text(&self) -> String {
        let text = match self {
            Self::Unknown(it) => serde_json::to_string(&BTreeMap::from([(&it.kind, it)])),
            known => serde_json::to_string(known),
        };
        text.expect("documents have only text as map keys")
    }

    pub fn subject(&self) -> ComputerId {
        match self {
            Self::Member(record) => record.id,
            Self::Removal(Removal { id, .. }) | Self::Unknown(UnknownDocument { id, .. }) => *id,
        }
    }

    /// A member's record and its removal have the same id, so the removal takes the record's place.
    pub fn id(&self) -> DocumentId {
        match self {
            Self::Unknown(unknown) => unknown.document_id(),
            known => DocumentId { id: known.subject(), kind: String::new() },
        }
    }

    /// Of two documents with one id, the one of higher rank holds.
    pub fn rank(&self) -> Rank {
        match self {
            Self::Member(record) => (record.version.min(u64::MAX - 1), record.epoch),
            Self::Removal(_) => (u64::MAX, 0),
            Self::Unknown(unknown) => (unknown.version, unknown.epoch),
        }
    }

    pub(super) fn name(&self) -> Option<&str> {
        match self {
            Self::Member(record) => Some(&record.name),
            Self::Removal(removal) => Some(&removal.name),
            Self::Unknown(_) => None,
        }
    }

    pub(super) fn member(&self) -> Option<&MemberRecord> {
        match self {
            Self::Member(record) => Some(record),
            _ => None,
        }
    }
}

/// A document whose signature has been checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verified {
    pub document: Document,
    pub signed: Signed,
}
