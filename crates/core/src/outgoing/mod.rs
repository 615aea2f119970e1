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
mod transmit;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use postroad_model::{
    Class, ComputerId, ErrorKind, Hint, LookupId, MessageId, OutgoingInfo, OutgoingState,
    QueueName, Redirected, Timestamp, internal::Failure,
};
use postroad_protocol::Epoch;

use self::{
    backlog::{Backlog, Slot, State},
    deferral::Deferral,
    doubt::Doubt,
    flight::{Flight, Window},
    lane::Lane,
};
use crate::{
    Entry, Event, Place, Stage,
    cluster::{Claim, LinkId, Peer, Route, Topology, Transmission},
    ledger::{Disposition, Proposal},
    pending_removals::PendingRemovals,
    records::OutgoingRecord,
    state::view,
};

/// Lets even a message with no time to reach its queue have one attempt on a link that is up.
const FIRST_ATTEMPT: Duration = Duration::from_millis(250);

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
    backlog: Backlog,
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
    tickets: Vec<(T, Redirected)>,
    outputs: Vec<Output<T>>,
}

impl<T> Outgoing<T> {
    pub fn new(record: OutgoingRecord, epoch: Epoch) -> Self {
        Self {
            doubt: Doubt::new(&record.sent),
            record,
            epoch,
            backlog: Backlog::default(),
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
            tickets: Vec::new(),
            outputs: Vec::new(),
        }
    }

    pub(crate) fn recover(&mut self, LookupId(number): LookupId, entry: &Entry) {
        self.doubt.recover(number);
        self.lane.recover(number, entry);
        self.backlog.insert(number, Slot::new(entry));
    }

    pub fn handle_event(&mut self, event: Event, now: Timestamp) {
        match event {
            Event::Added(LookupId(number), entry) => {
                let earliest_expiry = if self.link().is_some() { now + FIRST_ATTEMPT } else { now };
                self.backlog.insert(number, Slot::new(&entry).lasting_until(earliest_expiry));
                if self.dead_end.is_some() {
                    self.refuse_at_dead_end(number);
                }
            }
            Event::Removed(LookupId(number), _) => self.forget(number),
            Event::Updated(LookupId(number), entries)
                if entries[1].stage == Stage::AwaitingReceipt =>
            {
                self.forget(number);
                self.backlog.insert(number, Slot::new(&entries[1]));
                self.lane.hidden(number);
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

    pub fn handle_purge(&mut self, ticket: T) {
        let mut outcome = Redirected::default();
        for number in self.not_leaving() {
            outcome.redirected += 1;
            self.fail(
                number,
                Failure::new(Class::NACK_PURGED, "it was purged from an outgoing queue"),
            );
        }
        self.tickets.push((ticket, outcome));
    }

    pub fn handle_redirect(&mut self, to: &QueueName, include_in_doubt: bool, ticket: T) {
        let mut outcome = Redirected::default();
        for number in self.not_leaving() {
            match self.backlog.get(number) {
                Some(slot) if slot.state == State::AwaitingReceipt => {}
                Some(slot) if !slot.sent_from_here => outcome.from_elsewhere += 1,
                _ if self.may_have_left(number) && !include_in_doubt => outcome.in_doubt += 1,
                _ => {
                    outcome.redirected += 1;
                    let (to, in_doubt) = (to.clone(), self.may_have_left(number));
                    self.dispose(number, Disposition::Redirected { to, in_doubt });
                }
            }
        }
        self.tickets.push((ticket, outcome));
    }

    /// What to do now. Call it after each batch of events, and at `next_deadline`.
    ///
    /// `claim` is `Budget::claim` of a link, and grants nothing if that link is gone. Call this again
    /// when the budget calls the queue.
    pub fn poll(
        &mut self,
        now: Timestamp,
        claim: &mut dyn FnMut(LinkId, Claim) -> u64,
    ) -> Vec<Output<T>> {
        self.expire(now);
        self.poll_target(now);
        self.audit_lane();
        self.load(now, claim);
        self.release();
        self.store_sent_watermark();
        let chunks = [self.confirmations.next_chunk(), self.removals.next_chunk()];
        for messages in chunks.into_iter().flatten() {
            self.propose(messages);
        }
        if self.removals.is_idle() {
            self.outputs.extend(
                self.tickets.drain(..).map(|(ticket, outcome)| Output::Done(ticket, outcome)),
            );
        }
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
            .chain(self.next_target_poll())
            .min()
    }

    pub fn describe(&self, now: Timestamp) -> OutgoingInfo {
        let state = match self.link() {
            _ if self.record.paused => OutgoingState::Paused,
            Some(_) if self.hindrance().is_none() || !self.has_work() => OutgoingState::Connected,
            _ if self.has_work() => OutgoingState::Waiting,
            _ => OutgoingState::Inactive,
        };
        let mut info = OutgoingInfo::new(self.record.destination.clone(), state);
        info.next_hop = self.route.next_hop().map(|hop| hop.name.to_string());
        info.unsent = self.backlog.count(&[State::Unsent, State::Delayed, State::Loading]);
        info.unacknowledged =
            self.backlog.count(&[State::InFlight, State::Forwarded, State::Leaving]);
        info.awaiting_receipt = self.backlog.count(&[State::AwaitingReceipt]);
        info.bytes = self.backlog.total_bytes();
        info.oldest_age = self.backlog.oldest_arrival().map(|arrival| now.since(arrival));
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

    /// The lookup ids of everything in the queue, in order.
    pub fn lookups(&self) -> impl Iterator<Item = LookupId> {
        self.backlog.slots().map(|(number, _)| LookupId(number))
    }

    /// The messages that may have this id. Only their entries can tell.
    pub fn find(&self, id: MessageId) -> Vec<LookupId> {
        let slots = self.backlog.slots().filter(|(_, slot)| slot.counter == id.counter);
        slots.map(|(number, _)| LookupId(number)).collect()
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
        !self.record.paused && self.backlog.count(&states) > 0
    }

    fn not_leaving(&self) -> Vec<u64> {
        let slots = self.backlog.slots().filter(|(_, slot)| slot.state != State::Leaving);
        slots.map(|(number, _)| number).collect()
    }

    /// Why the next hop, a plugin or the target holds things up.
    fn hindrance(&self) -> Option<&String> {
        self.hold_up.as_ref().or(self.lane.no_room.as_ref())
    }

    fn expire(&mut self, now: Timestamp) {
        while let Some((_, number)) = self.backlog.next_expiry().filter(|(at, _)| *at <= now) {
            let failure = match self.backlog.get(number).map(|slot| slot.state) {
                Some(State::AwaitingReceipt) => Failure::new(
                    Class::NACK_RECEIVE_TIMEOUT_AT_SENDER,
                    "its time to be received ran out with no word from its target",
                ),
                _ => {
                    let why = self.hindrance().or(self.route.problem.as_ref());
                    let why = why.map_or_else(String::new, |why| format!(" ({why})"));
                    Failure::new(
                        Class::NACK_REACH_QUEUE_TIMEOUT,
                        format!("its time ran out before it reached its queue{why}"),
                    )
                }
            };
            self.fail(number, failure);
        }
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

    fn forget(&mut self, number: u64) {
        self.backlog.remove(number);
        self.doubt.forget(number);
        self.flights.remove(&number);
        self.confirmations.done(number);
        self.removals.done(number);
    }
}
