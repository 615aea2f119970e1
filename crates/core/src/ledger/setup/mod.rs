//! Following the fleet's set-up.
//!
//! A new version is applied in the commit that learns it, but for plugins, which become jobs for
//! the running computer. After any other change, the computer only looks for drift, repeats what
//! failed, and keeps its topics' subscribers in step with the members.

mod components;
mod holding;
mod reconcile;
mod reports;
mod things;

use postroad_model::{Result, User, refuse};
use postroad_protocol::Rank;

use super::{decider::Decider, parts::following::Touched, proposal::SetupStep};
use crate::{
    records,
    setup::{APPLIED, Applied, LAST_SEEN, Lost},
    state::directory::{Document, Verified, is_setup},
};

impl Decider<'_> {
    pub(super) fn setup_step(&mut self, step: SetupStep) -> Result<()> {
        match step {
            SetupStep::PeerHas(peer, rank) => self.note_peers_setup(peer, rank),
            SetupStep::Part { sha256, offset, bytes } => self.add_part(&sha256, offset, bytes)?,
            SetupStep::PluginDone(job, failure) => self.finish_plugin_job(&job, failure),
            SetupStep::Tidy => self.drop_unneeded_components(),
            SetupStep::Seen(times) => self.keep_json(LAST_SEEN, Some(&times)),
        }
        Ok(())
    }

    /// Stores a version that this computer has signed, unless another has come since it was planned.
    pub(super) fn issue_setup(&mut self, user: &User, base: Rank, setup: Verified) -> Result<()> {
        self.view().require_authority(user)?;
        if self.view().setup_rank() != base {
            refuse!(SetupConflict, "another set-up came while this was applied; plan it again");
        }
        self.learn_and_follow(setup);
        Ok(())
    }

    pub(super) fn learn_and_follow(&mut self, verified: Verified) {
        self.following.touch(Touched::Directory);
        if let Document::Removal(removal) = &verified.document {
            self.forget_report(removal.id);
        }
        if !is_setup(&verified.document.id()) || !self.view().directory.is_news(&verified.document)
        {
            return self.learn(verified);
        }
        let rank = self.view().setup_rank();
        let earlier = self.view().setup().map(|it| Lost { rank, by: it.by.clone() });
        self.learn(verified);
        let (view, applied) = (self.view().clone(), self.view().applied());
        let is_lost = |it: &Lost| view.setup().is_some_and(|later| later.overrides(it.rank));
        let earlier = earlier.filter(|_| view.holds_authority(view.me.id));
        let lost = earlier.filter(is_lost).or(applied.lost.clone().filter(is_lost));
        self.keep_json(APPLIED, Some(&Applied { lost, ..applied }));
        self.following.catch_up(view.setup_rank());
        self.reconcile();
    }

    /// Call it at the end of each batch.
    pub(super) fn review_setup(&mut self) {
        let touched = self.following.take_touched();
        if touched == Touched::Nothing || self.view().setup_rank() == Rank::default() {
            return;
        }
        if touched == Touched::Catalog || self.following.duties(self.catalog.view()).is_none() {
            self.reconcile();
        }
        self.tell_holders();
    }

    /// Stores an attachment as JSON or removes it, unless it is so already.
    fn keep_json(&mut self, name: &str, value: Option<&impl serde::Serialize>) {
        let value = value.map(records::encode);
        if self.view().catalog.attachments.get(name) != value.as_ref() {
            self.catalog.attach(self.batch, name.to_owned(), value);
        }
    }
}
