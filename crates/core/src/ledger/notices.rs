//! Sending notices about transactional messages, and acting on those that arrive.

use postroad_model::{
    Class, Draft, Journal, LookupId, Result,
    internal::{Envelope, Part},
};

use super::{
    admission::{Target, Way},
    decider::Decider,
    parcel::Parcel,
    uptake::Uptake,
};
use crate::{
    Event, Key, Notice, Place, QueueId, View,
    records::Holder,
    state::{
        directory::{MemberRecord, Peer},
        view::system_queue,
    },
};

impl Decider<'_> {
    /// Sends a notice to the source of a message, at the end of the batch.
    pub(super) fn notify(&mut self, about: &Envelope, notice: Notice) {
        if let Notice::Final { stamp, failure } = &notice {
            let (history, lane) = (self.batch.history(self.disk), (about.source, stamp.series));
            self.lanes.note_finished(history, lane, stamp.number, failure.is_none());
            // The source acts on one batch's notices in one commit, and may copy each message that
            // they name to a journal. Counting those here keeps that commit within bounds too.
            self.batch.add_bytes(about.size() as u64);
        }
        self.notices.push(&about.source_name, notice);
    }

    pub(super) fn send_notices(&mut self) {
        for (computer, body) in self.notices.drain() {
            self.send_as_notices(&computer, body);
        }
    }

    /// Signs lines of JSON, and sends them to a computer's ledger.
    pub(super) fn send_as_notices(&mut self, computer: &str, body: Vec<u8>) {
        let destination = system_queue(computer, Part::Subqueue("notices".into()));
        let draft = Draft::new(body).priority(7).journal(Journal::None);
        let mut envelope = self.system_message(Class::ORDER_ACK, draft, destination.clone());
        if *computer == *self.view().me.name {
            // This router has stopped a message of its own that came round to it again.
            let View { me, directory, .. } = self.view().clone();
            if let Some(signer) = directory.get(me.id) {
                self.act_on_notices(&envelope, signer, &me);
            }
            return;
        }
        envelope.signature = Some(self.keys.sign(&envelope));
        let parcel = Parcel::new(envelope);
        let permit = self.admit_always(Way::Notice, Target::Outgoing(&destination), &parcel);
        self.put(permit, parcel);
    }

    /// Notices enter no queue here. An error means that the signature cannot be checked yet.
    pub(super) fn arrive_as_notices(&mut self, peer: &Peer, parcel: &Parcel) -> Result<Uptake> {
        let envelope = &*parcel.envelope;
        self.require_known_source(envelope)?;
        if parcel.is_offer() {
            return Ok(Uptake::Wanted(Some(Holder::Computer)));
        }
        let directory = self.view().directory.clone();
        match directory.get(envelope.source).filter(|_| self.has_valid_signature(envelope)) {
            Some(signer) => self.act_on_notices(envelope, signer, peer),
            None => self.batch.count_discard("stray_notice"),
        }
        Ok(Uptake::Done)
    }

    fn act_on_notices(&mut self, envelope: &Envelope, signer: &MemberRecord, peer: &Peer) {
        for line in envelope.draft.body.split(|byte| *byte == b'\n').filter(|line| !line.is_empty())
        {
            match serde_json::from_slice(line) {
                Ok(audit @ Notice::Audit { .. }) => self.answer_audit(signer, audit),
                Ok(notice) => self.act_as_source(notice, signer, peer),
                Err(_) if self.hear_report(signer, line) => {}
                Err(_) => self.batch.count_discard("unknown_notice"),
            }
        }
    }

    fn act_as_source(&mut self, notice: Notice, signer: &MemberRecord, peer: &Peer) {
        let outgoing = notice.series().outgoing;
        // The queue may have been dropped, once all its messages had gone.
        let Some(destination) = self.outboxes.destination(outgoing) else { return };
        let place = self.view().resolve(destination).map(|(place, _)| place);
        let queue = QueueId::Outgoing(outgoing);
        match notice {
            Notice::Stopped { .. } | Notice::Gap { .. } if signer.router => {
                self.batch.tell(queue, Event::Notice(notice))
            }
            _ if place != Ok(Place::Member(signer.id)) => self.batch.count_discard("stray_notice"),
            // A final notice is sent only once. An event could be lost in a crash, so the ledger
            // acts on it here, in the commit that accepts its transfer.
            Notice::Final { stamp, failure } => {
                let key = Key { queue, lookup: LookupId(stamp.number) };
                self.conclude(key, stamp.series.epoch, failure, peer);
            }
            _ => self.batch.tell(queue, Event::Notice(notice)),
        }
    }
}
