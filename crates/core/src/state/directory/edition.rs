//! One version of a document, and the forms in which it crosses links. Each form is made once,
//! however many links there are.

use std::{
    any::Any,
    collections::VecDeque,
    sync::{Mutex, OnceLock, PoisonError},
};

use bytes::Bytes;
use postroad_protocol::{DocumentPart, Rank, pack_change};

use super::{
    blocks::Blocks,
    decree::{self, Decree},
    document::Verified,
};

/// Links are seldom at more versions of one document than this.
const BASES_KEPT: usize = 16;

#[derive(Debug)]
pub(crate) struct Edition {
    pub(crate) verified: Verified,
    parts: OnceLock<Vec<DocumentPart>>,
    hashes: OnceLock<Vec<u64>>,
    content: OnceLock<Option<Box<dyn Any + Send + Sync>>>,
    /// By the rank of their base.
    changes: Mutex<VecDeque<(Rank, Bytes)>>,
}

impl Edition {
    pub(crate) fn new(verified: Verified) -> Self {
        let (parts, hashes, content, changes) = Default::default();
        Self { verified, parts, hashes, content, changes }
    }

    pub(crate) fn rank(&self) -> Rank {
        self.verified.document.rank()
    }

    pub(crate) fn text(&self) -> &[u8] {
        self.verified.signed.document.as_bytes()
    }

    /// What one of the authority's documents says, parsed at the first call.
    pub(super) fn content<T: Decree>(&self) -> Option<&T> {
        let parse = || decree::content::<T>(self.text()).map(|it| Box::new(it) as Box<_>);
        self.content.get_or_init(parse).as_ref()?.downcast_ref()
    }

    pub(crate) fn parts(&self) -> &[DocumentPart] {
        self.parts.get_or_init(|| self.verified.signed.parts())
    }

    /// Those of the first cut into blocks.
    pub(crate) fn hashes(&self) -> &[u64] {
        self.hashes.get_or_init(|| Blocks::of(self.text().len()).hashes(self.text()))
    }

    /// The text, packed for someone who has `base`.
    pub(crate) fn change_from(&self, base: &Self) -> Bytes {
        let mut changes = self.changes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, packed)) = changes.iter().find(|(rank, _)| *rank == base.rank()) {
            return packed.clone();
        }
        let packed = pack_change(self.text(), base.text());
        changes.truncate(BASES_KEPT - 1);
        changes.push_front((base.rank(), packed.clone()));
        packed
    }
}
