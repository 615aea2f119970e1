//! Rebuilding and checking the documents that a peer sends.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use postroad_model::{ErrorKind, Result};
use postroad_protocol::{
    DocumentId, DocumentPart, LinkPacket, MAX_DOCUMENT_BYTES, PartialDocument, Rank, Signed,
    Update, unpack, unpack_change,
};

use super::holdings::Holdings;
use crate::state::directory::{Blocks, Directory, Document, Edition, Verified};

/// How many questions may be open. It bounds what a peer that names made-up documents can cost.
const OPEN_QUESTIONS: usize = 100_000;

/// Checks signatures of documents against the cluster's authority.
pub trait Notary {
    /// Checks that `document`, parsed from `signed`, comes from the only one who may write it.
    /// `AccessDenied` means a genuine signature on a version that only a later key may give.
    fn verify_document(&self, document: Document, signed: Signed) -> Result<Verified>;
}

pub(super) struct Context<'a> {
    pub(super) holdings: &'a mut Holdings,
    pub(super) directory: &'a Directory,
    pub(super) notary: &'a dyn Notary,
}

/// A text that is being put together from its outline.
#[derive(Debug)]
struct Draft {
    rank: Rank,
    signature: String,
    base: Arc<Edition>,
    text: Vec<u8>,
    lacking: Blocks,
}

#[derive(Debug, Default)]
pub(super) struct Receiver {
    partial: PartialDocument,
    /// Together they are no longer than one document may be.
    drafts: BTreeMap<DocumentId, Draft>,
    /// What has been asked for. Changes to it that are still on their way cause no second question.
    asked: BTreeSet<DocumentId>,
    /// Not yet sent: the questions, with whether each is for the whole, and the answers to hashes.
    wants: BTreeMap<DocumentId, bool>,
    lacks: BTreeMap<DocumentId, (Rank, Bytes)>,
}

impl Receiver {
    pub(super) fn want(&mut self, id: DocumentId, whole: bool) {
        if self.asked.len().max(self.wants.len()) < OPEN_QUESTIONS && self.asked.insert(id.clone())
        {
            *self.wants.entry(id).or_default() |= whole;
        }
    }

    pub(super) fn owes(&self) -> bool {
        !self.wants.is_empty() || !self.lacks.is_empty()
    }

    pub(super) fn due(&mut self) -> Vec<LinkPacket> {
        let lacks = std::mem::take(&mut self.lacks).into_iter();
        let lacks = lacks.map(|(id, (rank, bits))| (id, Update::Lacks { rank, bits }));
        let wants = std::mem::take(&mut self.wants).into_iter();
        let wants = wants.map(|(id, whole)| (id, Update::Want { whole }));
        lacks.chain(wants).map(|(id, update)| LinkPacket::Update(id, update)).collect()
    }

    /// Passes over all that an honest peer could have sent. Only a forgery is an error.
    pub(super) fn part(
        &mut self,
        part: DocumentPart,
        mut context: Context<'_>,
    ) -> Result<Option<Verified>> {
        let is_last = part.signature.is_some();
        let signed = self.partial.add(part);
        let Some((document, signed)) = signed.and_then(parse) else {
            if is_last {
                // It may have been the answer to any of them.
                self.asked.clear();
            }
            return Ok(None);
        };
        self.begin(&document.id());
        // A later kind may be signed in a way that this release cannot check.
        let is_unknown = matches!(document, Document::Unknown(_));
        match context.news(document, signed) {
            Err(error) if is_unknown || error.kind() == ErrorKind::AccessDenied => Ok(None),
            outcome => outcome,
        }
    }

    pub(super) fn change(
        &mut self,
        id: DocumentId,
        (base, rank): (Rank, Rank),
        packed: Bytes,
        signature: String,
        mut context: Context<'_>,
    ) -> Option<Verified> {
        let bases = context.bases(&id);
        if !context.lacks(&id, rank) {
            return None;
        }
        let Some(base) = bases.iter().find(|edition| edition.rank() == base) else {
            self.want(id, bases.is_empty());
            return None;
        };
        self.finish(id, unpack_change(packed, base.text(), MAX_DOCUMENT_BYTES), signature, context)
    }

    pub(super) fn outline(
        &mut self,
        id: DocumentId,
        rank: Rank,
        length: u32,
        hashes: &[u64],
        signature: String,
        mut context: Context<'_>,
    ) -> Option<Verified> {
        self.begin(&id);
        let base = context.bases(&id).into_iter().max_by_key(|edition| edition.rank());
        if !context.lacks(&id, rank) {
            self.lacks.insert(id, (rank, Bytes::new()));
            return None;
        }
        let (length, drafted) = (length as usize, self.drafts.values().map(|it| it.text.len()));
        let room = MAX_DOCUMENT_BYTES - drafted.sum::<usize>();
        let Some(base) = base.filter(|_| length <= room) else {
            self.want(id, true);
            return None;
        };
        let (text, lacking) = (vec![0; length], Blocks::of(length));
        self.search(id, Draft { rank, signature, base, text, lacking }, hashes, context)
    }

    pub(super) fn finer(
        &mut self,
        id: DocumentId,
        hashes: &[u64],
        context: Context<'_>,
    ) -> Option<Verified> {
        let draft = self.drafts.remove(&id)?;
        match draft.lacking.finer() {
            Some(lacking) => self.search(id, Draft { lacking, ..draft }, hashes, context),
            None => self.finish(id, None, draft.signature, context),
        }
    }

    pub(super) fn blocks(
        &mut self,
        id: DocumentId,
        packed: &[u8],
        context: Context<'_>,
    ) -> Option<Verified> {
        let Draft { signature, mut text, lacking, .. } = self.drafts.remove(&id)?;
        let text = unpack(packed, &[], lacking.bytes()).map(|gathered| {
            lacking.scatter(&gathered, &mut text);
            text
        });
        self.finish(id, text, signature, context)
    }

    /// A whole document or an outline answers a question, and takes the place of any draft.
    fn begin(&mut self, id: &DocumentId) {
        self.asked.remove(id);
        self.wants.remove(id);
        self.drafts.remove(id);
    }

    fn search(
        &mut self,
        id: DocumentId,
        mut draft: Draft,
        hashes: &[u64],
        context: Context<'_>,
    ) -> Option<Verified> {
        let bits = draft.lacking.fill(hashes, draft.base.text(), &mut draft.text);
        self.lacks.insert(id.clone(), (draft.rank, bits));
        if draft.lacking.count() == 0 {
            return self.finish(id, Some(draft.text), draft.signature, context);
        }
        self.drafts.insert(id, draft);
        None
    }

    /// Whatever is wrong with a rebuilt text may be the fault of its base, so this asks for the whole.
    fn finish(
        &mut self,
        id: DocumentId,
        text: Option<Vec<u8>>,
        signature: String,
        mut context: Context<'_>,
    ) -> Option<Verified> {
        let document = text.and_then(|text| String::from_utf8(text).ok());
        let parsed = document.and_then(|document| parse(Signed { document, signature }));
        let parsed = parsed.filter(|(document, _)| document.id() == id);
        let outcome = parsed.and_then(|(document, signed)| context.news(document, signed).ok());
        if outcome.is_none() {
            self.want(id, true);
        }
        outcome.flatten()
    }
}

impl Context<'_> {
    /// The versions at hand: the directory's, and the last that crossed this link, which the ledger
    /// may not have learnt yet.
    fn bases(&self, id: &DocumentId) -> Vec<Arc<Edition>> {
        let crossed = self.holdings.get(id).and_then(|held| held.edition.as_ref());
        self.directory.edition(id).into_iter().chain(crossed).cloned().collect()
    }

    /// Notes that the peer has a version. True if the directory has none as late.
    fn lacks(&mut self, id: &DocumentId, rank: Rank) -> bool {
        // Only for an id that the directory has, so that a peer cannot add holdings without limit.
        let Some(own) = self.directory.edition(id) else { return true };
        self.holdings.note_rank(id, rank);
        if own.rank() == rank {
            self.holdings.note(own);
        }
        own.rank() < rank
    }

    /// Checks a document, unless it is no news.
    fn news(&mut self, document: Document, signed: Signed) -> Result<Option<Verified>> {
        self.lacks(&document.id(), document.rank());
        if !self.directory.is_news(&document) {
            return Ok(None);
        }
        let verified = self.notary.verify_document(document, signed)?;
        self.holdings.note(&Arc::new(Edition::new(verified.clone())));
        Ok(Some(verified))
    }
}

fn parse(signed: Signed) -> Option<(Document, Signed)> {
    Some((Document::parse(&signed.document).ok()?, signed))
}
