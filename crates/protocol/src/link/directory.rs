//! How the directory crosses a link. No list and no document has to fit one frame.

use postroad_model::ComputerId;
use serde::{Deserialize, Serialize};

/// The longest text of a directory document. A longer one is passed over.
pub const MAX_DOCUMENT_BYTES: usize = 32 << 20;
const PART_BYTES: usize = 256 << 10;

/// A directory document, exactly as its signer wrote it, so that computers can pass on what they
/// do not understand.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signed {
    pub document: String,
    /// In base64.
    pub signature: String,
}

/// A piece of a document's text. The pieces of one document come in order, with no other's between.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DocumentPart {
    pub text: String,
    /// Only the last piece has it.
    pub signature: Option<String>,
}

impl Signed {
    pub fn parts(&self) -> impl Iterator<Item = DocumentPart> {
        let mut unsent = Some(self.document.as_str());
        std::iter::from_fn(move || {
            let all = unsent?;
            let (text, rest) = all.split_at(all.floor_char_boundary(PART_BYTES));
            unsent = Some(rest).filter(|rest| !rest.is_empty());
            let signature = unsent.is_none().then(|| self.signature.clone());
            Some(DocumentPart { text: text.to_owned(), signature })
        })
    }
}

/// Joins the pieces that come on one link.
#[derive(Debug, Default)]
pub struct PartialDocument {
    text: String,
    is_too_long: bool,
}

impl PartialDocument {
    /// Returns the document once it is whole, unless it is too long.
    pub fn add(&mut self, DocumentPart { text, signature }: DocumentPart) -> Option<Signed> {
        self.is_too_long |= self.text.len() + text.len() > MAX_DOCUMENT_BYTES;
        if self.is_too_long {
            self.text = String::new();
        } else {
            self.text.push_str(&text);
        }
        let signature = signature?;
        let Self { text: document, is_too_long } = std::mem::take(self);
        (!is_too_long).then_some(Signed { document, signature })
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

/// One page of the list of documents that the sender has. The pages follow its hello.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KnownPage {
    pub documents: Vec<(DocumentId, Rank)>,
    /// Whether another page follows.
    pub more: bool,
}
