//! What the rules work with while they decide a proposal.

use std::sync::Arc;

use postroad_model::{Timestamp, User, inquiry::Interests};
use postroad_protocol::{Epoch, Transfer};

use super::parts::{
    batch::{History, OpenBatch},
    bodies::Bodies,
    catalog::CatalogEditor,
    confirmations::Confirmations,
    deferrals::Deferrals,
    duplicate_filter::DuplicateFilter,
    following::Following,
    full_lanes::FullLanes,
    idempotency::IdempotencyKeys,
    ids::Ids,
    lanes::Lanes,
    notices::Notices,
    outboxes::Outboxes,
    partials::Partials,
    plugin_states::PluginStates,
    quotas::Quotas,
    schedules::Schedules,
    trail::Trail,
};
use crate::{
    Disk, Entry, Key, Stored, View,
    inquiry::Answers,
    policy::{Keys, Policy},
};

/// The ledger's parts, lent for one proposal, with the time and the world outside. It has no state
/// of its own: the rules are its methods, and they change a part only through that part's methods.
pub(super) struct Decider<'a> {
    pub(super) batch: &'a mut OpenBatch,
    pub(super) catalog: &'a mut CatalogEditor,
    pub(super) ids: &'a mut Ids,
    pub(super) quotas: &'a mut Quotas,
    pub(super) outboxes: &'a mut Outboxes,
    pub(super) duplicates: &'a mut DuplicateFilter,
    pub(super) deferrals: &'a mut Deferrals,
    pub(super) partials: &'a mut Partials,
    pub(super) bodies: &'a mut Bodies,
    pub(super) schedules: &'a mut Schedules,
    pub(super) lanes: &'a mut Lanes,
    pub(super) full_lanes: &'a mut FullLanes,
    pub(super) following: &'a mut Following,
    pub(super) confirmations: &'a mut Confirmations,
    pub(super) notices: &'a mut Notices,
    pub(super) idempotency: &'a mut IdempotencyKeys,
    pub(super) plugin_states: &'a mut PluginStates,
    pub(super) trail: &'a mut Trail,
    pub(super) random: &'a mut fastrand::Rng,

    /// What the plugins want to be asked, and what they have said of this proposal.
    pub(super) interests: Interests,
    pub(super) answers: &'a Answers,
    /// Set if the proposal turns out to be a whole message that they have yet to see.
    pub(super) unanswered: Option<Box<Transfer>>,

    pub(super) epoch: Epoch,
    /// The sender of reports, acknowledgments and notices.
    pub(super) system: &'a User,
    pub(super) now: Timestamp,
    pub(super) wall: Timestamp,
    pub(super) disk: &'a dyn Disk,
    pub(super) keys: &'a dyn Keys,
    pub(super) policy: &'a dyn Policy,
}

/// Reads, each of which sees all that has been decided so far.
impl Decider<'_> {
    pub(super) fn view(&self) -> &View {
        self.catalog.view()
    }

    pub(super) fn entry(&self, key: Key) -> Option<Entry> {
        self.batch.entry(key, self.disk)
    }

    pub(super) fn load(&self, key: Key) -> Option<Arc<Stored>> {
        self.batch.message(key, self.disk)
    }

    pub(super) fn history(&self) -> History<'_> {
        self.batch.history(self.disk)
    }
}
