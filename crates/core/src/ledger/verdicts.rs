//! Storing the state that plugins have written for a message, and counting their decisions.

use postroad_model::inquiry::Verdict;

use super::decider::Decider;

impl Decider<'_> {
    /// Call it once the proposal's messages are admitted, or refused for good.
    pub(super) fn settle_verdicts(&mut self, is_admitted: bool) {
        #[cfg(test)]
        let is_admitted =
            is_admitted || crate::planted::is(crate::planted::Bug::StateOfRefusedKept);
        let answers = self.answers;
        answers.effective(is_admitted).for_each(|verdict| self.settle_verdict(verdict));
    }

    pub(super) fn settle_verdict(&mut self, verdict: &Verdict) {
        verdict.accesses.iter().for_each(|access| self.plugin_states.apply(access));
        self.batch.add_tallies(&verdict.tallies);
    }
}
