//! What a peer has of the directory, so that it is sent only what it lacks.

use std::{collections::BTreeMap, sync::Arc};

use postroad_protocol::{DocumentId, Rank};

use crate::state::directory::Edition;

#[derive(Debug)]
pub(super) struct Holding {
    pub(super) rank: Rank,
    /// That very version, if it is at hand here. It is the base of the next change, either way.
    pub(super) edition: Option<Arc<Edition>>,
}

#[derive(Debug, Default)]
pub(in crate::cluster) struct Holdings(BTreeMap<DocumentId, Holding>);

impl Holdings {
    /// Notes that the peer has this version, unless it is known to have a later one.
    pub(in crate::cluster) fn note(&mut self, edition: &Arc<Edition>) {
        let (id, rank) = (edition.verified.document.id(), edition.rank());
        if self.get(&id).is_none_or(|held| held.rank <= rank) {
            self.0.insert(id, Holding { rank, edition: Some(edition.clone()) });
        }
    }

    /// The same, for a version that is known only by its rank.
    pub(in crate::cluster) fn note_rank(&mut self, id: &DocumentId, rank: Rank) {
        if self.get(id).is_none_or(|held| held.rank < rank) {
            self.0.insert(id.clone(), Holding { rank, edition: None });
        }
    }

    pub(super) fn get(&self, id: &DocumentId) -> Option<&Holding> {
        self.0.get(id)
    }

    pub(super) fn get_mut(&mut self, id: &DocumentId) -> Option<&mut Holding> {
        self.0.get_mut(id)
    }

    pub(super) fn forget(&mut self, id: &DocumentId) {
        self.0.remove(id);
    }
}
