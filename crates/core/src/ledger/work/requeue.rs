//! Sending a stored message again, and in whose name.

use std::sync::Arc;

use postroad_model::{
    Class, Right, User,
    internal::{Envelope, listed},
};
use postroad_protocol::{ActionKind, Send};

use crate::{
    QueueId,
    ledger::{decider::Decider, proposal::Settlement},
};

impl Decider<'_> {
    /// The message that a send repeats, if it is a requeue: the settlement beside it removes a
    /// message that was held in order to be moved, and the send is that very message.
    pub(crate) fn original_of(
        &self,
        send: &Send,
        settlement: &Settlement,
    ) -> Option<Arc<Envelope>> {
        if settlement.is_attempt || settlement.action != ActionKind::Confirm {
            return None;
        }
        let original = self.load(settlement.key)?.envelope.clone();
        let mut draft = original.draft.clone();
        if original.sealed {
            draft.body = self.keys.open(&original)?;
        }
        // The property lists are compared apart. A send lacks the properties that a source sets,
        // and an older client drops the whole list.
        draft.property_list = send.draft.property_list.clone();
        let listed = send.draft.property_list.sender_bytes();
        let same_list = listed.is_empty() || listed == original.draft.property_list.sender_bytes();
        (same_list && draft == send.draft).then_some(original)
    }

    /// Whether a message that `operator` requeues goes out from its first sender. That is only for
    /// one that was first sent on this computer and goes to the same queue again, or is redirected
    /// by one with the operator's role. So requeuing is no way to send one's own words as another's.
    pub(crate) fn keeps_sender(
        &self,
        operator: &User,
        from: QueueId,
        original: &Envelope,
        send: &Send,
    ) -> bool {
        let view = self.view();
        let repairs = view.may_repair(operator, from);
        // An operator may do to a dead letter what a redirect does to a message that waits. A topic's
        // copy rests on the right of one subscriber, so it is not for another queue.
        let redirects = repairs
            && from.has_dead_letters()
            && send.to.queues().len() == 1
            && original.draft.property_list.topic().is_none();
        // A journal copy was delivered once, and sending it leaves a new copy. So anyone who may
        // receive from the journal could repeat another user's message without end.
        let is_replay = matches!(from, QueueId::Journal(_) | QueueId::ComputerJournal);
        let may_send = (view.local(&original.destination).ok())
            .is_none_or(|queue| view.require(operator, Right::Send, &queue).is_ok());
        (redirects || self.goes_to_same_queue(original, send))
            && original.source == view.me.id
            && original.class == Class::NORMAL
            && (repairs || view.is_administrator(operator) || (may_send && !is_replay))
    }

    pub(super) fn goes_to_same_queue(&self, original: &Envelope, send: &Send) -> bool {
        let name = |queue| self.view().outgoing_name(queue);
        matches!(send.to.queues(), [to] if name(to) == name(&original.destination))
    }
}

/// A topic's copy that keeps its sender stays that topic's. So it rests on the right of whoever
/// subscribed its queue, and does not pass a topic twice.
pub(super) fn keep_topic(original: &Envelope, again: &mut Envelope) {
    let list = &original.draft.property_list;
    let Some(topic) = list.topic() else { return };
    let mut draft = std::mem::take(&mut again.draft).topic(topic);
    if let Some(publisher) = list.publisher() {
        draft = draft.publisher(publisher);
    }
    draft.property_list.write(listed::SUBSCRIBED_BY, list.read(listed::SUBSCRIBED_BY));
    draft.property_list.write(listed::EARLIER_TOPICS, list.read(listed::EARLIER_TOPICS));
    again.draft = draft;
}
