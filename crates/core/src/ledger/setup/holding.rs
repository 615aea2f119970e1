//! Keeping a peer's messages waiting until the computer is set up for them.
//!
//! A peer says which set-up it has ahead of its transfers, and a router learns it before it takes
//! messages to pass on. So a message never overtakes the set-up that its source had.

use postroad_model::{Class, ComputerId, Result, internal::Envelope, refuse};
use postroad_protocol::Rank;

use crate::ledger::{decider::Decider, parts::following::PATIENCE};

impl Decider<'_> {
    pub(super) fn note_peers_setup(&mut self, peer: ComputerId, rank: Rank) {
        if rank > self.view().setup_rank() {
            self.following.note_ahead(peer, rank, self.now);
        }
    }

    /// An error means "not now". Notices depend on no set-up, and never wait.
    pub(in crate::ledger) fn require_set_up(
        &mut self,
        peer: ComputerId,
        envelope: &Envelope,
        is_here: bool,
    ) -> Result<()> {
        if envelope.class == Class::ORDER_ACK {
            return Ok(());
        }
        if let Some(version) = self.following.awaited(peer, self.now) {
            let me = &self.view().me.name;
            refuse!(
                Busy,
                "{me} takes messages once version {version} of the set-up has reached it"
            );
        }
        if !is_here || envelope.class != Class::NORMAL {
            return Ok(());
        }
        let mut jobs = self.view().plugin_jobs();
        let Some(job) = jobs.iter().find(|job| job.holds_arrivals) else { return Ok(()) };
        if self.following.hold(self.now) {
            let (me, name) = (&self.view().me.name, &job.name);
            refuse!(Busy, "{me} takes messages once its new plugin {name} runs");
        }
        for job in jobs.iter_mut().filter(|job| job.holds_arrivals) {
            job.holds_arrivals = false;
            let minutes = PATIENCE.as_secs() / 60;
            let reason = format!(
                "none of its bytes came for {minutes} minutes, so messages arrive without it until they do; check the route to a holder"
            );
            self.set_plugin_failure(job, Some(reason));
        }
        self.keep_jobs(jobs);
        Ok(())
    }
}
