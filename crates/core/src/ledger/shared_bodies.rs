//! Taking in a topic's copies, of which only the first brings the body across a link.

use bytes::Bytes;
use postroad_protocol::{Reason, ReasonCode, Series, Stamp, Transfer, TransferAnswer};

use super::decider::Decider;
use crate::state::directory::Peer;

/// What the first pieces of a shared body are stored under. It is the same for all its copies, since
/// any of them may be the first to be offered on the next link.
pub(super) fn stamp_of_shared_body(transfer: &Transfer) -> Option<Stamp> {
    let digest = transfer.envelope.body_digest()?;
    let [epoch, number, ..] = *digest.as_chunks().0 else { return None };
    let series = Series { epoch: u64::from_le_bytes(epoch), outgoing: u32::MAX };
    Some(Stamp { series, number: u64::from_le_bytes(number) })
}

impl Decider<'_> {
    pub(super) fn known_body(&mut self, peer: &Peer, transfer: &Transfer) -> Option<Bytes> {
        self.bodies.get((peer.id, transfer.envelope.body_digest()?), self.now).cloned()
    }

    /// Keeps the body for the other copies, whatever becomes of this one.
    pub(super) fn remember_body(&mut self, peer: &Peer, transfer: &Transfer) {
        if let Some(digest) = transfer.shared_body()
            && self.known_body(peer, transfer).is_none()
            && transfer.envelope.has_its_body()
        {
            // Copied, since it would keep all that was read with it.
            let body = Bytes::copy_from_slice(&transfer.envelope.draft.body);
            self.bodies.insert((peer.id, digest), body.clone(), body.len(), self.now);
        }
    }

    /// The whole of a transfer that has come without its body, or else the answer to it.
    pub(super) fn add_body(
        &mut self,
        peer: &Peer,
        transfer: Transfer,
    ) -> Result<Transfer, TransferAnswer> {
        let (Stamp { series: Series { outgoing, .. }, number }, round) =
            (transfer.stamp, transfer.round);
        let Some(body) = self.known_body(peer, &transfer) else {
            let words =
                format!("{} needs a body again that it has had before", self.view().me.name);
            let reason = Reason::new(ReasonCode::BODY_MISSING, words);
            return Err(self.deferrals.defer(peer.id, outgoing, round, reason, None));
        };
        let refused =
            |error| TransferAnswer::Refused { outgoing, number, reason: Reason::from(error) };
        transfer.with_body(body).map_err(refused)
    }
}
