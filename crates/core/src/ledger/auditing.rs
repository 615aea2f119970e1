//! Recording an act in the commit of its effect.

use super::{
    decider::Decider,
    proposal::{Outcome, Proposal},
};
use crate::audit::Act;

impl Decider<'_> {
    pub(super) fn record(&mut self, act: Act) {
        let record = act.into_record(&self.view().me.name, self.wall);
        self.trail.record(self.batch, self.now, record);
    }

    pub(super) fn decide_recorded(&mut self, act: Act, proposal: Proposal) -> Outcome {
        let outcome = self.decide(proposal);
        self.record(act.unless(outcome.error()));
        outcome
    }
}
