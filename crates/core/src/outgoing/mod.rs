//! The state machine of an outgoing queue: the messages on this computer for one queue elsewhere.
//!
//! A message stays until the next hop has it on disk or, if it is transactional and from here,
//! until its target has.

mod backlog;
mod deferral;
mod doubt;
mod end_to_end;
mod flight;
mod lane;
mod loading;
mod polls;
mod taking;
mod transmit;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::ControlFlow,
    sync::Arc,
};

use postroad_model::{
    Class, ComputerId, ErrorKind, Hint, LookupId, MessageId, OutgoingInfo, OutgoingState,
    Redirected, Timestamp, internal::Failure,
};
use postroad_protocol::Epoch;

pub use self::transmit::{Waiting, is_routed};
use self::{
    backlog::{Backlog, IndexedBytes, State},
    deferral::Deferral,
    doubt::Doubt,
    flight::{Flight, Window},
    lane::{Ending, Lane},
};
use crate::{
    Entry, Event, Group, Place, QueueId, Section, Stage, Summary,
    cluster::{Claim, LinkId, Peer, Route, Topology, Transmission},
    index::{FIRST_ATTEMPT, Filter, Index, Pages},
    ledger::{Disposition, Proposal},
    pending_removals::PendingRemovals,
    records::OutgoingRecord,
    state::view,
    sweeps::Sweeps,
};

/// `T` is whatever the caller needs to answer a purge or a redirect.
#[derive(Debug)]
pub enum Output<T> {
    /// Read these, and answer with `handle_loaded`.
    Load(Vec<LookupId>),
    /// `urgency` picks the link's stream: the message's priority plus its queue's base priority,
    /// kept within 0 to 7. Transfers of one urgency must reach the peer in order.
    Transmit {
        link: LinkId,
        urgency: u8,
        transmission: Box<Transmission>,
    },
    /// The link need write no more of this message.
    Withdraw {
        link: LinkId,
        urgency: u8,
        number: u64,
    },
    /// Ask the computer to dial this peer.
    Want(ComputerId),
    Propose(Proposal),
    /// A purge or redirect is on disk. For a purge, `redirected` is the number purged.
    Done(T, Redirected),
}

#[derive(Debug)]
pub struct Outgoing<T> {
    /// As committed.
    record: OutgoingRecord,
    doubt: Doubt,
    epoch: Epoch,
    /// Each message is in one of these two.
    index: Index,
    backlog: Backlog,
    indexed_bytes: IndexedBytes,
    /// Whether the index has a message that is before the backlog's first unsent one.
    lacks_next: bool,
    lane: Lane,

    me: Option<Arc<Peer>>,
    route: Route,
    base_priority: i16,
    /// Set once the destination's computer is removed from the cluster.
    dead_end: Option<String>,
    asked_for_link: bool,

    loading: bool,
    flights: BTreeMap<u64, Flight>,
    window: Window,
    round: u32,
    /// The link that it last claimed room on, and the one that its last message took.
    claimed_on: Option<LinkId>,
    last_link: Option<LinkId>,
    /// When a next hop last accepted a message.
    accepted_at: Option<Timestamp>,
    /// For each source whose lane a plugin has diverted here, the next hop that its polls follow.
    diverted: BTreeMap<ComputerId, ComputerId>,
    /// Why the next hop or a plugin has held things up.
    hold_up: Option<String>,
    deferral: Option<Deferral>,
    delays: BTreeSet<(Timestamp, u64)>,

    /// Dispositions on their way to the ledger. `confirmations` has those that a next hop's answer
    /// or a target's confirmation gave, and `removals` the rest: failures, redirects and the ends
    /// of hidden copies.
    confirmations: PendingRemovals<Disposition>,
    removals: PendingRemovals<Disposition>,
    /// Whether more may be due to go than those two have room for.
    is_behind: bool,
    endings: VecDeque<Ending>,
    sweeps: Sweeps<T>,
    outputs: Vec<Output<T>>,
}

impl<T> Outgoing<T> {
    pub fn new(record: OutgoingRecord, epoch: Epoch) -> Self {
        Self {
            doubt: Doubt::new(&record.sent),
            index: Index::new(QueueId::Outgoing(record.number)),
            record,
            epoch,
            backlog: Backlog::default(),
            indexed_bytes: IndexedBytes::default(),
            lacks_next: false,
            lane: Lane::new(epoch),
            me: None,
            route: Route::default(),
            base_priority: 0,
            dead_end: None,
            asked_for_link: false,
            loading: false,
            flights: BTreeMap::new(),
            window: Window::OPEN,
            round: 0,
            claimed_on: None,
            last_link: None,
            accepted_at: None,
            diverted: BTreeMap::new(),
            hold_up: None,
            deferral: None,
            delays: BTreeSet::new(),
            confirmations: PendingRemovals::default(),
            removals: PendingRemovals::default(),
            is_behind: false,
            endings: VecDeque::new(),
            sweeps: Sweeps::default(),
            outputs: Vec::new(),
        }
    }

    pub(crate) fn recover(&mut self, group: &Group, summary: &Summary) {
        self.index.recover(group, summary);
        *self.indexed_bytes.of(&group.section) += summary.bytes;
        if group.section == Section::Hidden {
            summary.epochs.iter().for_each(|(epoch, (_, last))| self.lane.confirm(*epoch, *last));
        } else {
            self.doubt.recover(summary.first..=summary.last);
            self.lane.last_number = self.lane.last_number.max(summary.last);
        }
    }

    pub fn handle_event(&mut self, event: Event, now: Timestamp) {
        match event {
            Event::Added(LookupId(number), entry) => {
                // Even a message with no time to reach its queue has one attempt on a link that is
                // up.
                let earliest_expiry = self.link().map(|_| now + FIRST_ATTEMPT);
                if entry.sent_from_here && entry.transactional {
                    self.lane.last_number = number;
                }
                self.add(number, entry, earliest_expiry);
            }
            Event::Removed(LookupId(number), entry) => self.forget(number, &entry),
            Event::Updated(LookupId(number), entries)
                if entries[1].stage == Stage::AwaitingReceipt =>
            {
                let [before, after] = *entries;
                self.forget(number, &before);
                self.add(number, after, None);
                self.lane.hidden(number);
            }
            Event::SweepBegun(sweep) => self.begin_sweep(*sweep),
            Event::Gone => {
                self.outputs.extend(self.sweeps.end_proposal(self.queue()).map(Output::Propose));
                let ended = self.sweeps.end_all().into_iter();
                self.outputs.extend(ended.map(|(ticket, outcome)| Output::Done(ticket, outcome)));
            }
            Event::OutgoingConfigured(record) => {
                self.doubt.handle_record(&record.sent);
                self.record = record;
            }
            Event::Notice(notice) => self.handle_notice(notice, now),
            _ => {}
        }
    }

    pub fn handle_topology(&mut self, topology: &Topology, now: Timestamp) {
        let destination = &self.record.destination;
        (self.me, self.dead_end) = (Some(topology.view.me.clone()), None);
        let route = match topology.view.resolve(destination) {
            Ok((Place::Member(target), name)) => {
                let member = topology.view.directory.get(target);
                self.follow_target(member.map(|member| (member.id, member.epoch)));
                let listed = member.and_then(|member| member.queue(name.locator()));
                self.base_priority = listed.map_or(0, |queue| queue.base_priority);
                topology.route(target)
            }
            Ok((Place::Here, name)) => {
                Route::blocked(format!("this is now {name}; redirect the messages to it"))
            }
            Ok((Place::Unknown, name)) => {
                let problem = name.locator().host().map_or_else(String::new, |host| {
                    format!(
                        "{}, and redirect the messages if the name is wrong",
                        view::unknown(&host)
                    )
                });
                Route {
                    hints: vec![Hint::ListComputers, Hint::RedirectOutgoing],
                    ..Route::blocked(problem)
                }
            }
            Err(error) => {
                self.dead_end =
                    (error.kind() == ErrorKind::ComputerNotFound).then(|| error.to_string());
                Route::blocked(error.to_string())
            }
        };
        let earlier = std::mem::replace(&mut self.route, route);
        self.asked_for_link = false;
        if earlier.next_hop().map(|hop| hop.link) != self.route.next_hop().map(|hop| hop.link) {
            (self.hold_up, self.deferral, self.last_link, self.accepted_at) = Default::default();
        }
        let up = &topology.up;
        self.recall(|flight| !up.contains(&flight.link));
        if self.last_link.take_if(|link| !up.contains(link)).is_some() {
            // No word of room will come on a link that is gone.
            self.deferral = None;
        }
        self.follow_route(&earlier, now);
        if self.dead_end.is_some() {
            for number in self.not_leaving() {
                self.refuse_at_dead_end(number);
            }
        }
    }

    /// What to do now. Call it after each batch of events, and at `next_deadline`.
    ///
    /// `claim` is `Budget::claim` of a link, and grants nothing if that link is gone. Call this again
    /// when the budget calls the queue.
    pub fn poll(
        &mut self,
        pages: &dyn Pages,
        now: Timestamp,
        claim: &mut dyn FnMut(LinkId, Claim) -> u64,
    ) -> Vec<Output<T>> {
        self.take_leaving(pages, now);
        self.expire(now);
        if self.end_sweep() {
            self.take_leaving(pages, now);
        }
        self.take_next(pages, now);
        self.poll_target(now);
        self.audit_lane();
        self.load(pages, now, claim);
        if self.index.next_expiry().is_some_and(|at| at <= now) {
            // A page that was just read had some that have expired.
            self.take_leaving(pages, now);
        }
        self.release();
        self.store_sent_watermark();
        let chunks = [self.confirmations.next_chunk(), self.removals.next_chunk()];
        for messages in chunks.into_iter().flatten() {
            self.propose(messages);
        }
        self.outputs.extend(self.sweeps.next_proposal(self.queue()).map(Output::Propose));
        self.index.trim(pages.sizes(), now);
        let needs_link = self.has_work() || self.audit_is_due();
        if let Some(peer) = self.route.wanted.filter(|_| needs_link && !self.asked_for_link) {
            self.asked_for_link = true;
            self.outputs.push(Output::Want(peer));
        }
        std::mem::take(&mut self.outputs)
    }

    pub fn next_deadline(&self, now: Timestamp) -> Option<Timestamp> {
        let pauses = [self.resume_at(), self.lane.held_until].into_iter().filter(|at| *at > now);
        let timers = [self.backlog.next_expiry(), self.delays.first().copied()];
        timers
            .into_iter()
            .flatten()
            .map(|(at, _)| at)
            .chain(pauses)
            // While it is behind, the ledger's answer to the last piece brings the next poll.
            .chain(self.index.next_expiry().filter(|_| !self.is_behind))
            .chain(self.index.next_trim())
            .chain(self.next_target_poll())
            .min()
    }

    pub fn describe(&mut self, pages: &dyn Pages, now: Timestamp) -> OutgoingInfo {
        let state = match self.link() {
            _ if self.record.paused => OutgoingState::Paused,
            Some(_) if self.hindrance().is_none() || !self.has_work() => OutgoingState::Connected,
            _ if self.has_work() => OutgoingState::Waiting,
            _ => OutgoingState::Inactive,
        };
        let mut info = OutgoingInfo::new(self.record.destination.clone(), state);
        info.next_hop = self.route.next_hop().map(|hop| hop.name.to_string());
        info.unsent = self.backlog.count(&[State::Unsent, State::Delayed, State::Loading])
            + self.index.len(&Section::Main);
        info.unacknowledged =
            self.backlog.count(&[State::InFlight, State::Forwarded, State::Leaving]);
        info.awaiting_receipt = self.index.len(&Section::Hidden);
        info.bytes =
            self.backlog.total_bytes() + self.indexed_bytes.waiting + self.indexed_bytes.hidden;
        let indexed = [Section::Main, Section::Hidden]
            .map(|section| self.with_index(pages, now, |index, it| index.oldest(&section, it)));
        let arrivals = indexed.into_iter().flatten().map(|(at, _)| at);
        info.oldest_age =
            arrivals.chain(self.backlog.oldest_arrival()).min().map(|at| now.since(at));
        if self.has_work() {
            info.last_error = self.hindrance().or(self.route.problem.as_ref()).cloned();
            if self.hindrance().is_none() {
                info.hints.clone_from(&self.route.hints);
            }
            let pauses =
                [self.resume_at(), self.lane.held_until].into_iter().filter(|at| *at > now);
            let delay = self.delays.first().map(|(at, _)| *at);
            info.next_retry_at =
                pauses.chain(delay).chain(self.route.retry_at).min().map(|at| at.max(now));
        }
        info
    }

    /// The messages that have this id.
    pub fn find(&mut self, id: MessageId, pages: &dyn Pages, now: Timestamp) -> Vec<LookupId> {
        let slots = self.backlog.slots().filter(|(_, slot)| slot.id == id);
        let mut found = Vec::from_iter(slots.map(|(number, _)| LookupId(number)));
        let mut visit = |number, _: &Entry| {
            found.push(LookupId(number));
            ControlFlow::Continue(())
        };
        self.with_index(pages, now, |index, it| index.find(&Filter::Id(id), it, &mut visit));
        found
    }

    /// How many entries it has in memory.
    #[cfg(test)]
    pub(crate) fn in_memory(&self) -> usize {
        self.index.in_memory() + self.backlog.slots().count()
    }

    fn queue(&self) -> QueueId {
        QueueId::Outgoing(self.record.number)
    }

    fn add(&mut self, number: u64, entry: Entry, earliest_expiry: Option<Timestamp>) {
        *self.indexed_bytes.of(&Section::of(&entry)) += u64::from(entry.size);
        self.index.add_lasting_until(number, entry, earliest_expiry.unwrap_or_default());
    }

    /// The end of the wait after a deferral.
    fn resume_at(&self) -> Timestamp {
        let first = || self.backlog.first_unsent().map(|(number, _)| number);
        self.deferral.map_or_else(Timestamp::default, |deferral| deferral.resume_at(first()))
    }

    /// The link to the next hop, if it is up.
    fn link(&self) -> Option<LinkId> {
        self.route.next_hop()?.link
    }

    fn next_hop_name(&self) -> Arc<str> {
        self.route.next_hop().map_or_else(Arc::default, |hop| hop.name.clone())
    }

    fn has_work(&self) -> bool {
        let states =
            [State::Unsent, State::Delayed, State::Loading, State::InFlight, State::Forwarded];
        !self.record.paused && self.backlog.count(&states) + self.index.len(&Section::Main) > 0
    }

    /// Why the next hop, a plugin or the target holds things up.
    fn hindrance(&self) -> Option<&String> {
        self.hold_up.as_ref().or(self.lane.no_room.as_ref())
    }

    fn expire(&mut self, now: Timestamp) {
        while let Some((_, number)) = self.backlog.next_expiry().filter(|(at, _)| *at <= now) {
            self.fail_as_expired(number);
        }
    }

    fn fail_as_expired(&mut self, number: u64) {
        let failure = if self.backlog.get(number).is_some_and(|slot| slot.is_hidden) {
            Failure::new(
                Class::NACK_RECEIVE_TIMEOUT_AT_SENDER,
                "its time to be received ran out with no word from its target",
            )
        } else {
            let why = self.hindrance().or(self.route.problem.as_ref());
            let why = why.map_or_else(String::new, |why| format!(" ({why})"));
            Failure::new(
                Class::NACK_REACH_QUEUE_TIMEOUT,
                format!("its time ran out before it reached its queue{why}"),
            )
        };
        self.fail(number, failure);
    }

    fn refuse_at_dead_end(&mut self, number: u64) {
        self.fail(
            number,
            Failure::new(Class::NACK_BAD_DST_Q, self.dead_end.clone().unwrap_or_default()),
        );
    }

    /// Gives up on a message for a reason found here.
    fn fail(&mut self, number: u64, mut failure: Failure) {
        failure.in_doubt |= self.may_have_left(number);
        self.dispose(number, Disposition::Failed(failure));
    }

    /// Ends a message's flight, if it has one, without an answer.
    fn withdraw(&mut self, number: u64) {
        if let Some(Flight { link, withheld: None, .. }) = self.flights.remove(&number) {
            self.outputs.push(Output::Withdraw { link, urgency: self.urgency(number), number });
        }
    }

    fn dispose(&mut self, number: u64, disposition: Disposition) {
        self.withdraw(number);
        let slot = self.backlog.set(number, State::Leaving);
        self.removals.add(number, slot.size, disposition);
    }

    fn confirm(&mut self, number: u64, disposition: Disposition) {
        self.flights.remove(&number);
        let slot = self.backlog.set(number, State::Leaving);
        self.confirmations.add(number, slot.size, disposition);
    }

    fn propose(&mut self, messages: Vec<(LookupId, Disposition)>) {
        self.outputs
            .push(Output::Propose(Proposal::Dispose { outgoing: self.record.number, messages }));
    }

    fn forget(&mut self, number: u64, entry: &Entry) {
        if !self.backlog.remove(number) {
            let section = Section::of(entry);
            self.index.remove(&section, number);
            *self.indexed_bytes.of(&section) -= u64::from(entry.size);
        }
        self.doubt.forget(number);
        self.flights.remove(&number);
        self.confirmations.done(number);
        self.removals.done(number);
    }
}
