//! How the directory crosses a link. No list and no document has to fit one frame.

use bytes::Bytes;
use postroad_model::ComputerId;
use serde::{Deserialize, Serialize};

use super::packing::{pack, unpack};

/// The longest text of a directory document. A longer one is passed over.
pub const MAX_DOCUMENT_BYTES: usize = 32 << 20;
/// The most of a packed text that is put in one frame.
pub const PART_BYTES: usize = 256 << 10;

/// A directory document, exactly as its signer wrote it, so that computers can pass on what they
/// do not understand.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signed {
    pub document: String,
    /// In base64.
    pub signature: String,
}

/// A piece of a document's packed text. The pieces of one document come in order, with no other's
/// between.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DocumentPart {
    pub packed: Bytes,
    /// Only the last piece has it.
    pub signature: Option<String>,
}

impl Signed {
    pub fn parts(&self) -> Vec<DocumentPart> {
        let packed = pack(self.document.as_bytes(), &[]);
        let part = |piece| DocumentPart { packed: packed.slice_ref(piece), signature: None };
        let mut parts: Vec<DocumentPart> = packed.chunks(PART_BYTES).map(part).collect();
        parts.last_mut().expect("a zstd frame has a header").signature =
            Some(self.signature.clone());
        parts
    }
}

/// Joins the pieces that come on one link.
#[derive(Debug, Default)]
pub struct PartialDocument {
    packed: Vec<u8>,
    is_too_long: bool,
}

impl PartialDocument {
    /// Returns the document once it is whole, unless it is too long or is no text.
    pub fn add(&mut self, DocumentPart { packed, signature }: DocumentPart) -> Option<Signed> {
        self.is_too_long |= self.packed.len() + packed.len() > MAX_DOCUMENT_BYTES;
        if self.is_too_long {
            self.packed = Vec::new();
        } else {
            self.packed.extend_from_slice(&packed);
        }
        let signature = signature?;
        let text = unpack(&std::mem::take(self).packed, &[], MAX_DOCUMENT_BYTES)?;
        Some(Signed { document: String::from_utf8(text).ok()?, signature })
    }
}

/// Names a document, whatever its version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DocumentId {
    /// The member that it is about, or the nil GUID for one about the whole cluster.
    pub id: ComputerId,
    /// Empty for the member's record, and for its removal.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kind: String,
}

/// A document's version, then the epoch of the run that wrote it. Of two copies, the one with the
/// higher rank is kept.
pub type Rank = (u64, u64);

/// What the dialler has of the directory. It follows its hello.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// The documents are dealt into this many groups, and each digest covers the ids and ranks in
    /// one. With no groups, the dialler has nothing.
    pub digests: Vec<u128>,
    /// For each member that has been replaced, 32 bits of its GUID and the generation of its key.
    pub replacements: Vec<(u32, u32)>,
}

/// One page of the answer to a [`Summary`]. The pages follow the hello of the side that was dialled.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KnownPage {
    /// Groups in which the two sides differ.
    pub groups: Vec<u32>,
    /// What the sender has in those groups.
    pub documents: Vec<(DocumentId, Rank)>,
    /// Whether another page follows.
    pub more: bool,
}

/// A step in bringing one document up to date without sending all of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Update {
    /// A new version, packed with an earlier one that the receiver has as its base.
    Change { base: Rank, rank: Rank, packed: Bytes, signature: String },
    /// Asks for the latest version: whole, or else in whichever way is shorter.
    Want { whole: bool },
    /// A new version, for a receiver whose own the sender does not have. It is cut into blocks, and
    /// these are their hashes.
    Outline { rank: Rank, length: u32, hashes: Vec<u64>, signature: String },
    /// Answers hashes, with a bit set for each block that the receiver has not found in its own
    /// version. With none set, it needs no more.
    Lacks { rank: Rank, bits: Bytes },
    /// The hashes of smaller blocks, into which the lacking ones are cut.
    Finer { hashes: Vec<u64> },
    /// The lacking blocks, packed as one text.
    Blocks { packed: Bytes },
}
