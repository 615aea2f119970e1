//! Which rule decides each kind of proposal.

use postroad_protocol::Committed;

use super::{
    decider::Decider,
    proposal::{Outcome, Proposal},
};
use crate::{Event, Key, QueueId};

impl Decider<'_> {
    pub(super) fn decide(&mut self, proposal: Proposal) -> Outcome {
        match proposal {
            Proposal::Work(work) => return Outcome::Done(self.work(work)),
            Proposal::Call(caller, change) => return Outcome::Called(self.call(&caller, *change)),
            Proposal::Recorded(act, proposal) => return self.decide_recorded(act, *proposal),
            Proposal::Record(act) => self.record(act),
            Proposal::CountRefusals => self.trail.store_counts(self.batch),
            Proposal::Manage(user, order) => {
                return Outcome::Done(self.manage(&user, *order).map(|()| Committed::default()));
            }
            Proposal::Import(user, import) => {
                return Outcome::Imported(self.import(&user, &import));
            }
            Proposal::Transfer(peer, transfer) => {
                return Outcome::Answer(self.transfer(&peer, *transfer));
            }
            Proposal::Offer(peer, offer) => return Outcome::Answer(self.offer(&peer, offer)),
            Proposal::Chunk(peer, chunk) => return Outcome::Answer(self.chunk(&peer, *chunk)),
            Proposal::Recheck(peer) => return self.recheck(&peer),
            Proposal::Learn(verified) => self.learn_and_follow(*verified),
            Proposal::Setup(step) => {
                return Outcome::Done(self.setup_step(*step).map(|()| Committed::default()));
            }
            Proposal::Discard { queue, messages } => {
                messages
                    .into_iter()
                    .for_each(|(lookup, why)| self.discard(Key { queue, lookup }, why));
            }
            Proposal::Activate { queue, messages } => {
                messages.into_iter().for_each(|lookup| self.activate(Key { queue, lookup }));
            }
            Proposal::BeginSweep { queue, action, act } => {
                self.begin_sweep(queue, action);
                self.record(act);
            }
            Proposal::EndSweep { queue } => self.end_sweep(queue),
            Proposal::Abort { queue, messages, beside_others } => {
                let alone = messages.len() == 1 && !beside_others;
                messages.into_iter().for_each(|lookup| self.abort(Key { queue, lookup }, alone));
            }
            Proposal::CloseReader { queue, reader, parting } => {
                self.batch.tell(queue, Event::ReaderClosed(reader, parting))
            }
            Proposal::Dispose { outgoing, messages } => {
                let queue = QueueId::Outgoing(outgoing);
                messages
                    .into_iter()
                    .for_each(|(lookup, how)| self.dispose(Key { queue, lookup }, how));
            }
            Proposal::SentWatermark { outgoing, sent } => {
                self.outboxes.set_sent(self.batch, outgoing, sent);
            }
            Proposal::Audit { outgoing, confirmed, has_hidden_copies } => {
                self.audit(outgoing, confirmed, has_hidden_copies)
            }
        }
        Outcome::Done(Ok(Committed::default()))
    }
}
