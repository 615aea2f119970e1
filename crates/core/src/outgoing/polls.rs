//! Asking a silent target how far it has decided a lane.
//!
//! A *poll* has the lane header of the last forwarded message, and nothing of its content. Routers
//! queue it behind that message, so it reaches the target first only if the message is lost. Only then
//! does the target report a gap, and only then does a second copy leave.

use std::sync::Arc;

use postroad_model::{
    Class, ComputerId, Draft, Journal, MessageId, Timestamp, TransactionPart, User,
    internal::Envelope,
};
use postroad_protocol::{Series, Stamp, Transfer, Trip};

use super::{Outgoing, Output, backlog::State};
use crate::{
    cluster::{Ask, Candidate, Peer, Transmission},
    state::commit::{band_of, priority_of},
};

impl<T> Outgoing<T> {
    /// While the path is broken, silence means nothing, and a poll would only queue up behind it.
    pub(super) fn next_target_poll(&self) -> Option<Timestamp> {
        // While a message is being removed, a poll could name it as a predecessor.
        let is_removing = !self.removals.is_idle() || self.sweeps.running.is_some();
        let may_poll = self.route.whole && !self.record.paused && !is_removing;
        (self.expects_word() && may_poll).then(|| self.lane.last_progress + self.lane.patience)
    }

    pub(super) fn expects_word(&self) -> bool {
        self.backlog.count(&[State::Forwarded]) > 0 || self.awaited_room().is_some()
    }

    /// The message that the target has no room for, if it is still to be sent.
    pub(super) fn awaited_room(&self) -> Option<u64> {
        self.lane
            .full_for
            .filter(|number| self.backlog.get(*number).is_some_and(|it| it.state == State::Unsent))
    }

    pub(super) fn poll_target(&mut self, now: Timestamp) {
        if self.next_target_poll().is_none_or(|due| due > now) {
            return;
        }
        self.lane.polled(now);
        if let Some(me) = self.me.clone()
            && let Some(number) = self.lane_in(&[State::Forwarded]).pop().or(self.awaited_room())
            && let Some(link) = self.hop_of_lane(me.id).and_then(|hop| hop.link).or(self.link())
        {
            let transfer = self.poll_about(number, &me, now);
            let transmission = Box::new(Transmission { transfer, ask: Ask::Never });
            self.outputs.push(Output::Transmit {
                link,
                urgency: self.urgency(number),
                transmission,
            });
        }
    }

    /// Where a plugin sent the last transactional message of a source, if that link is still up.
    pub(super) fn hop_of_lane(&self, source: ComputerId) -> Option<&Candidate> {
        let chosen = self.diverted.get(&source)?;
        self.route.candidates.iter().find(|hop| hop.id == *chosen && hop.link.is_some())
    }

    fn poll_about(&self, number: u64, me: &Peer, now: Timestamp) -> Transfer {
        let epoch = self.backlog.get(number).map_or(self.epoch, |slot| slot.epoch);
        let stamp = Stamp { series: Series { epoch, outgoing: self.record.number }, number };
        // No message has this id, so a search for one never finds a poll.
        let id = MessageId { computer: me.id, counter: 0 };
        let envelope = Envelope {
            id,
            class: Class::ORDER_ACK,
            draft: Draft::default().priority(priority_of(number)).journal(Journal::None),
            destination: self.record.destination.clone(),
            destination_list: None,
            source: me.id,
            source_name: me.name.to_string(),
            sender: User::new(User::SYSTEM, &me.name).expect("a member's name is valid"),
            on_behalf_of: None,
            reason: None,
            sent_at: now,
            transaction: Some(TransactionPart { id, first: true, last: true }),
            report_queue: None,
            sealed: false,
            signature: None,
        };
        Transfer {
            stamp,
            floor: self.backlog.floor(band_of(number)).unwrap_or(number),
            round: self.round,
            time_to_reach_queue: None,
            delay: None,
            omits_body: false,
            time_to_be_received: None,
            trip: Trip { lane_header: Some(self.lane_header(stamp, true)), ..Trip::default() },
            envelope: Arc::new(envelope),
        }
    }
}
