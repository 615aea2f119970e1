//! A purge or a redirect of a whole queue. It is stored first and then worked off in pieces, so it
//! stalls nothing and goes on after a crash.

use std::sync::Arc;

use postroad_model::QueueName;
use serde::{Deserialize, Serialize};

use super::{
    commit::{BANDS, Entry, QueueId, band_of, band_range},
    summary::Section,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SweepAction {
    /// Of this subqueue, of a queue without its subqueues, or of all of an outgoing queue.
    Purge(Option<Arc<str>>),
    Redirect {
        to: QueueName,
        include_in_doubt: bool,
    },
}

/// A queue has one sweep at a time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sweep {
    pub queue: QueueId,
    pub action: SweepAction,
    /// For each band, the last lookup id that had been given out when it began.
    pub through: [u64; BANDS],
}

impl Sweep {
    pub(crate) fn key(queue: QueueId) -> String {
        let name = serde_json::to_string(&queue).expect("a queue's id has no map");
        format!("sweep/{name}")
    }

    pub(crate) fn is_of(&self, section: &Section) -> bool {
        match (&self.action, section) {
            (SweepAction::Purge(_), Section::Hidden) => true,
            (SweepAction::Purge(subqueue), _) => Section::from(subqueue) == *section,
            (SweepAction::Redirect { .. }, _) => *section == Section::Main,
        }
    }

    /// Whether a message with this [`Entry::moved`] came into its section after the sweep began.
    pub(crate) fn precedes_move(&self, moved: u64) -> bool {
        moved > self.through[0] - band_range(0).start
    }

    pub(crate) fn covers(&self, lookup: u64, entry: &Entry) -> bool {
        lookup <= self.through[band_of(lookup)]
            && !self.precedes_move(entry.moved)
            && self.is_of(&Section::of(entry))
    }
}
