//! The target's half of exactly-once delivery, and the notices that carry its word.

mod audit;

use std::collections::{BTreeMap, BTreeSet};

use postroad_model::{
    Class, ComputerId, Draft, Journal, LookupId,
    internal::{Envelope, Failure, Part},
};
use postroad_protocol::{Sequence, Series};

use super::{Decider, messages::Parcel};
use crate::{
    Change, Event, Key, Notice, Place, QueueId, Refusal, Table, View,
    records::{self, LaneRecord},
    state::{
        directory::{MemberRecord, Peer},
        view::system_queue,
    },
};

/// Lanes are read again from disk when more than this many have been in use.
const CACHED_LANES: usize = 16_384;
const NOTICE_MESSAGE_BYTES: usize = 256 << 10;
/// Keeps one notice well within one message, however the reasons vary.
const REFUSALS_PER_NOTICE: usize = 512;

type LaneKey = (ComputerId, Series);

#[derive(Debug, Default)]
pub(super) struct Lanes {
    cached: BTreeMap<LaneKey, LaneRecord>,
    changed: BTreeSet<LaneKey>,
    /// The lanes whose sources are owed a `Decided`, with the names of those.
    to_answer: BTreeMap<LaneKey, String>,
    /// Other notices, by the name of the computer that they are for.
    notices: BTreeMap<String, Vec<Notice>>,
    /// How far the open batch has seen this computer's own series confirmed.
    confirmed: BTreeMap<Series, u64>,
}

/// Where a transmission stands in its lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Turn {
    Now,
    /// It is a duplicate or came too early, and its source will be told.
    NotNow,
}

impl Decider<'_> {
    pub(super) fn turn(&mut self, envelope: &Envelope, sequence: &Sequence) -> Turn {
        let (source, series) = (envelope.source, sequence.stamp.series);
        self.note_losses(
            source,
            &envelope.source_name,
            series,
            sequence.confirmed,
            &envelope.destination,
        );
        let lane = self.lane(source, series);
        // Duplicates count too: only they can make room in a notice for the refusals that follow.
        lane.refusals.retain(|run| run.last >= sequence.settled_below);
        if sequence.stamp.number <= lane.decided {
            self.lanes.to_answer.insert((source, series), envelope.source_name.clone());
            return Turn::NotNow;
        }
        if sequence
            .previous
            .is_some_and(|previous| previous.number > self.lane(source, previous.series).decided)
        {
            self.notify(envelope, Notice::Gap { series, pass: sequence.pass });
            return Turn::NotNow;
        }
        Turn::Now
    }

    /// Uses up a number, whether its message was admitted or refused.
    pub(super) fn decide_turn(
        &mut self,
        envelope: &Envelope,
        sequence: &Sequence,
        refusal: Option<Failure>,
    ) {
        let (key, number) = ((envelope.source, sequence.stamp.series), sequence.stamp.number);
        let lane = self.lane(key.0, key.1);
        let before = std::mem::replace(&mut lane.decided, number);
        match (refusal, lane.refusals.last_mut()) {
            (Some(failure), Some(run)) if run.last == before && run.failure == failure => {
                run.last = number
            }
            (Some(failure), _) => {
                lane.refusals.push(Refusal { first: number, last: number, failure })
            }
            // No hidden copy waits for this one, so it may as well keep the runs whole.
            (None, _) if !lane.received.is_empty() && !envelope.draft.journal.is_negative() => {
                self.note_finished(key.0, sequence.stamp, true)
            }
            (None, _) => {}
        }
        self.lanes.changed.insert(key);
        self.lanes.to_answer.entry(key).or_insert_with(|| envelope.source_name.clone());
    }

    /// Has the source of a message keep it, and its turn, until its queue has room.
    pub(super) fn postpone_turn(
        &mut self,
        envelope: &Envelope,
        sequence: &Sequence,
        reason: String,
    ) {
        let (series, pass) = (sequence.stamp.series, sequence.pass);
        self.notify(envelope, Notice::Full { series, pass, reason });
    }

    /// Sends a notice to the source of a message, at the end of the batch.
    pub(super) fn notify(&mut self, about: &Envelope, notice: Notice) {
        if let Notice::Final { stamp, failure } = &notice {
            self.note_finished(about.source, *stamp, failure.is_none());
            // The source copies all that one batch's notices name in one commit of its own.
            self.batch_bytes += about.draft.size() as u64;
        }
        let notices = self.lanes.notices.entry(about.source_name.clone()).or_default();
        if notices.last() != Some(&notice) {
            notices.push(notice);
        }
    }

    pub(super) fn send_notices(&mut self) {
        self.store_confirmed();
        for key in std::mem::take(&mut self.lanes.changed) {
            #[cfg(test)]
            if crate::planted::is(crate::planted::Bug::LanesNotStored) {
                continue;
            }
            let record = records::encode(&self.lanes.cached[&key]);
            self.change(Change::PutRecord(Table::History, LaneRecord::key(key.0, key.1), record));
        }
        for (key, computer) in std::mem::take(&mut self.lanes.to_answer) {
            let lane = &self.lanes.cached[&key];
            // With more refusals than fit, it confirms less; the source asks again for the rest.
            let through =
                lane.refusals.get(REFUSALS_PER_NOTICE).map_or(lane.decided, |run| run.first - 1);
            let refusals = lane.refusals.iter().take(REFUSALS_PER_NOTICE);
            let refusals = lane.losses.iter().chain(refusals).cloned().collect();
            self.lanes
                .notices
                .entry(computer)
                .or_default()
                .insert(0, Notice::Decided { series: key.1, through, refusals });
        }
        for (computer, notices) in std::mem::take(&mut self.lanes.notices) {
            let mut body = Vec::new();
            for notice in &notices {
                body.extend(records::encode(notice));
                body.push(b'\n');
                if body.len() >= NOTICE_MESSAGE_BYTES {
                    self.send_notice_message(&computer, std::mem::take(&mut body));
                }
            }
            if !body.is_empty() {
                self.send_notice_message(&computer, body);
            }
        }
        if self.lanes.cached.len() > CACHED_LANES {
            self.lanes.cached.clear();
        }
    }

    /// Acts on the notices in a message whose signature is `signer`'s.
    pub(super) fn take_notices(&mut self, envelope: &Envelope, signer: &MemberRecord, peer: &Peer) {
        for line in envelope.draft.body.split(|byte| *byte == b'\n').filter(|line| !line.is_empty())
        {
            let Ok(notice) = serde_json::from_slice::<Notice>(line) else {
                self.count_discard("unknown_notice");
                continue;
            };
            if let Notice::Audit { .. } = notice {
                self.answer_audit(signer, notice);
                continue;
            }
            let outgoing = notice.series().outgoing;
            // The queue may be gone, if all that it held was settled before.
            let Some(destination) = self.outboxes.destination(outgoing) else { continue };
            let from_target = matches!(self.view.resolve(destination), Ok((Place::Member(id), _)) if id == signer.id);
            let queue = QueueId::Outgoing(outgoing);
            match notice {
                Notice::Stopped { .. } if signer.router => self.tell(queue, Event::Notice(notice)),
                _ if !from_target => self.count_discard("stray_notice"),
                // It is never repeated, so it must take effect in the commit that takes it in.
                Notice::Final { stamp, failure } => {
                    self.conclude(
                        Key { queue, lookup: LookupId(stamp.number) },
                        stamp.series.epoch,
                        failure,
                        peer,
                    );
                }
                _ => self.tell(queue, Event::Notice(notice)),
            }
        }
    }

    fn send_notice_message(&mut self, computer: &str, body: Vec<u8>) {
        let destination = system_queue(computer, Part::Subqueue("notices".into()));
        let draft = Draft::new(body).priority(7).journal(Journal::None);
        let mut envelope = self.system_message(Class::ORDER_ACK, draft, destination.clone());
        if *computer == *self.view.me.name {
            // A router has stopped a message of its own that came round again.
            let View { me, directory, .. } = self.view.clone();
            if let Some(signer) = directory.get(me.id) {
                self.take_notices(&envelope, signer, &me);
            }
            return;
        }
        envelope.signature = Some(self.keys.sign(&envelope));
        self.dispatch(&destination, Parcel::new(envelope));
    }

    fn lane(&mut self, source: ComputerId, series: Series) -> &mut LaneRecord {
        self.ledger.lanes.cached.entry((source, series)).or_insert_with(|| {
            self.ledger.overlay.history(&LaneRecord::key(source, series), self.disk).map_or_else(
                LaneRecord::default,
                |stored| {
                    // Guessing would repeat or skip payments, so this stops the computer.
                    serde_json::from_slice(&stored)
                        .expect("a lane's record is damaged; run `postroad check`")
                },
            )
        })
    }
}
