//! Which of the peers' outgoing queues this computer has deferred.
//!
//! A peer sends transfers without waiting for answers. Once one is deferred, those already on the
//! way behind it must be deferred too, or they would overtake it. They carry the same round, and
//! the peer begins a new round when it tries again.

use std::collections::BTreeMap;

use postroad_model::ComputerId;
use postroad_protocol::Reason;

/// Forgetting a deferral risks only the order of messages that are not transactional.
const REMEMBERED: usize = 65_536;

/// The round that was deferred and why, by peer and outgoing queue.
#[derive(Debug, Default)]
pub(crate) struct Deferrals(BTreeMap<(ComputerId, u32), (u32, Reason)>);

impl Deferrals {
    /// Why this round is deferred, if it is. Any other round ends the deferral.
    pub(crate) fn reason(&mut self, peer: ComputerId, outgoing: u32, round: u32) -> Option<Reason> {
        let (deferred, reason) = self.0.get(&(peer, outgoing))?;
        if *deferred == round {
            return Some(reason.clone());
        }
        self.0.remove(&(peer, outgoing));
        None
    }

    pub(crate) fn defer(&mut self, peer: ComputerId, outgoing: u32, round: u32, reason: Reason) {
        if self.0.len() >= REMEMBERED {
            self.0.pop_first();
        }
        self.0.insert((peer, outgoing), (round, reason));
    }
}
