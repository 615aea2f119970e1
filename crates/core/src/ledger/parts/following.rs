//! What the ledger keeps in memory while it follows the set-up.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use postroad_model::{ComputerId, Timestamp};
use postroad_protocol::{Epoch, Rank};

use crate::{
    View,
    setup::{Share, Status},
    state::revision::Revision,
};

/// How long messages wait for a set-up, or for more of a plugin's bytes, that do not come.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10 * 60);
/// Longer than a peer ever pauses before it offers a deferred message again. After this the link
/// was down, so no bytes could come either.
const ABSENCE: Duration = Duration::from_secs(6 * 60);

/// What the open batch has changed, as far as the set-up is concerned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Touched {
    #[default]
    Nothing,
    Directory,
    Catalog,
}

#[derive(Debug, Default)]
pub(crate) struct Following {
    touched: Touched,
    /// With the set-up and the members that they were worked out from.
    duties: Option<(Rank, Revision, Arc<Share>)>,
    /// The last status, its number, and the generation of the key that it was sent under.
    status: Option<(Status, u32)>,
    reports: u64,
    /// The run of each holder that was sent that status. A later one may have been restored.
    told: BTreeMap<ComputerId, Epoch>,
    /// The later set-ups that peers have, and until when their messages wait for them.
    ahead: BTreeMap<ComputerId, (Rank, Timestamp)>,
    /// When messages began to wait for a plugin, and when one last came.
    held: Option<(Timestamp, Timestamp)>,
}

impl Following {
    pub(crate) fn touch(&mut self, what: Touched) {
        self.touched = self.touched.max(what);
    }

    pub(crate) fn take_touched(&mut self) -> Touched {
        std::mem::take(&mut self.touched)
    }

    /// None if they must be worked out anew.
    pub(crate) fn duties(&self, view: &View) -> Option<Arc<Share>> {
        let (rank, members, duties) = self.duties.as_ref()?;
        (*rank == view.setup_rank() && members.is(&view.directory.membership))
            .then(|| duties.clone())
    }

    pub(crate) fn set_duties(&mut self, view: &View, duties: Arc<Share>) {
        self.duties = Some((view.setup_rank(), view.directory.membership.clone(), duties));
    }

    /// Returns its number, if it is news.
    pub(crate) fn set_status(&mut self, status: &Status, generation: u32) -> Option<u64> {
        if self.status.as_ref().is_some_and(|it| it.0 == *status && it.1 == generation) {
            return None;
        }
        (self.status, self.reports) = (Some((status.clone(), generation)), self.reports + 1);
        self.told.clear();
        Some(self.reports)
    }

    /// Notes that a holder's run is sent the last status. False if it has been already.
    pub(crate) fn tell(&mut self, holder: ComputerId, run: Epoch) -> bool {
        self.status.is_some() && self.told.insert(holder, run) != Some(run)
    }

    /// Each naming begins the wait anew, since the last link may have broken before the set-up
    /// crossed. Streams can overtake each other, so the highest that is awaited stays.
    pub(crate) fn note_ahead(&mut self, peer: ComputerId, rank: Rank, now: Timestamp) {
        let awaited = self.ahead.get(&peer).filter(|(_, until)| now < *until);
        let rank = awaited.map_or(rank, |(known, _)| rank.max(*known));
        self.ahead.insert(peer, (rank, now + PATIENCE));
    }

    pub(crate) fn catch_up(&mut self, rank: Rank) {
        self.ahead.retain(|_, (theirs, _)| *theirs > rank);
    }

    /// The version that a peer's messages wait for.
    pub(crate) fn awaited(&self, peer: ComputerId, now: Timestamp) -> Option<u64> {
        self.ahead.get(&peer).filter(|(_, until)| now < *until).map(|(rank, _)| rank.0)
    }

    /// Notes that a message waits for a plugin. False once they have waited too long.
    pub(crate) fn hold(&mut self, now: Timestamp) -> bool {
        let since = self.held.filter(|(_, last)| now < *last + ABSENCE).map_or(now, |it| it.0);
        self.held = Some((since, now));
        now < since + PATIENCE
    }

    pub(crate) fn note_progress(&mut self) {
        self.held = None;
    }
}
