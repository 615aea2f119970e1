//! Requeuing by an operator, who may neither receive the messages nor always see them.

use postroad_model::{Result, Right, User, refuse};
use postroad_protocol::{ActionKind, Send};

use crate::{
    QueueId,
    ledger::{decider::Decider, proposal::Settlement},
    state::catalog,
};

impl Decider<'_> {
    /// The sends to make instead, if the user removes messages that it may not receive. Each such
    /// message is sent again as it is stored, whatever the client says that it holds.
    pub(crate) fn repaired_sends(
        &self,
        user: &User,
        sends: &[Send],
        settlements: &[Settlement],
    ) -> Result<Option<Vec<Send>>> {
        let view = self.view();
        let is_repair = |it: &Settlement| {
            !it.is_attempt
                && it.action == ActionKind::Confirm
                && !matches!(it.key.queue, QueueId::Journal(_) | QueueId::ComputerJournal)
                && !view.allows(view.permissions(Some(it.key.queue)), user, Right::Receive)
        };
        let mut repaired = None;
        for (index, Settlement { key, .. }) in
            settlements.iter().enumerate().filter(|(_, it)| is_repair(it))
        {
            let send = repaired.get_or_insert_with(|| sends.to_vec()).get_mut(index);
            let Some(send) = send.filter(|_| view.may_repair(user, key.queue)) else {
                refuse!(
                    AccessDenied,
                    [GrantOnQueue],
                    "{user} lacks the receive right, which removing a message takes; a manager can give it"
                );
            };
            let original = self.opened(&self.load(*key).ok_or_else(catalog::deleted)?.envelope);
            if original.sealed {
                refuse!(
                    EncryptionMismatch,
                    "message {} is encrypted for other computers; requeue it on its source",
                    original.id
                );
            }
            if !key.queue.has_dead_letters() && !self.goes_to_same_queue(&original, send) {
                refuse!(
                    AccessDenied,
                    [GrantOnQueue],
                    "{user} can requeue the message only to {}, where it was going; for another queue, a manager can give the receive right",
                    original.destination
                );
            }
            send.draft = original.draft;
        }
        Ok(repaired)
    }
}
