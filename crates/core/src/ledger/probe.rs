//! Test messages. They travel like any other, and their target checks them and lets them go.

use postroad_model::{Class, Destinations, Result, User};
use postroad_protocol::{Committed, Probe, Send};

use super::Decider;

impl Decider<'_> {
    pub(super) fn probe(&mut self, user: &User, probe: &Probe) -> Result<Committed> {
        let to = Destinations::new([probe.destination.clone()])?;
        let (send, id) = (Send { to, draft: probe.draft() }, self.new_id());
        let copies = self.address(user, send, (id, None), Class::PROBE, None, &mut Vec::new())?;
        // Or a mistyped computer would leave an outgoing queue behind.
        for copy in &copies {
            self.view.known_place(&copy.envelope.destination)?;
        }
        self.plan(copies, 0)?.into_iter().for_each(|planned| self.send(planned));
        Ok(Committed { ids: vec![id], ..Committed::default() })
    }
}
