//! From hop to hop: putting messages on a link, under a window, and acting on the answers.

use std::{sync::Arc, time::Duration};

use postroad_model::{
    Class, ComputerId, LookupId, Timestamp,
    inquiry::{Refusal, Routing},
    internal::Failure,
};
use postroad_protocol::{Series, Stamp, Transfer, TransferAnswer};

use super::{
    Outgoing, Output,
    backlog::State,
    deferral::Deferral,
    flight::{Flight, Window},
};
use crate::{
    Section, Stored,
    cluster::{Ask, Candidate, LinkId, Transmission},
    ledger::{Departure, Disposition, Proposal},
    span,
    state::commit::band_of,
};

/// After this long without an acceptance, the next hop may have filled up, and is asked first.
const STALE: Duration = Duration::from_secs(5);
/// The pause after a plugin chose a link that is down.
const RETRY: Duration = Duration::from_secs(1);
/// Without it, a plugin that always asks for no delay would be called in a busy loop.
const SHORTEST_DELAY: Duration = Duration::from_millis(10);
/// The delay while the policy is unavailable. It can be long, since a change of policy ends it.
const HOLD: Duration = Duration::from_secs(24 * 60 * 60);
/// The pause after a plugin missed its deadline.
const LATE: Duration = Duration::from_secs(5);

/// The backlog of an outgoing queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waiting {
    /// The usual next hop.
    pub hop: ComputerId,
    pub messages: u64,
    pub bytes: u64,
    /// When the oldest of those that are next in line came to this computer.
    pub since: Option<Timestamp>,
}

/// Whether plugins are asked to route a message. Notices and returned messages are exempt.
pub fn is_routed(stored: &Stored) -> bool {
    stored.envelope.class != Class::ORDER_ACK && stored.trip.failure.is_none()
}

impl<T> Outgoing<T> {
    /// Takes the answer to `Output::Load`, with what the routing plugins said of each message that
    /// [is theirs to route](is_routed). One that has left the queue since is absent. One that they
    /// did not get to has no routing, and is loaded again.
    pub fn handle_loaded(
        &mut self,
        loaded: impl IntoIterator<Item = (LookupId, Option<Arc<Stored>>, Option<Routing>)>,
        now: Timestamp,
    ) {
        self.loading = false;
        for (LookupId(number), stored, routing) in loaded {
            if self.backlog.get(number).is_none_or(|slot| slot.state != State::Loading) {
                continue;
            }
            match (stored, routing) {
                // Its `Removed` event is on the way.
                (None, _) => drop(self.backlog.set(number, State::Leaving)),
                (Some(stored), Some(routing)) if self.may_send(number, now) => {
                    self.route_one(number, &stored, routing, now)
                }
                _ => drop(self.backlog.set(number, State::Unsent)),
            }
        }
    }

    /// The hops that routing plugins may choose from.
    pub fn candidates(&self) -> &[Candidate] {
        &self.route.candidates
    }

    /// Ends all delays, since the policy that asked for them may be gone.
    pub fn handle_policy_changed(&mut self) {
        self.delays =
            self.delays.iter().map(|(_, number)| (Timestamp::default(), *number)).collect();
        self.lane.held_until = Timestamp::default();
        self.diverted.clear();
    }

    /// What no hop has accepted yet, unless there is no route.
    pub fn waiting(&self) -> Option<Waiting> {
        let states = [State::Unsent, State::Delayed, State::Loading, State::InFlight];
        Some(Waiting {
            hop: self.route.next_hop()?.id,
            messages: self.backlog.count(&states) + self.index.len(&Section::Main),
            bytes: self.backlog.bytes(&states) + self.indexed_bytes.waiting,
            since: self.backlog.oldest_arrival(),
        })
    }

    pub fn handle_answer(&mut self, link: LinkId, answer: TransferAnswer, now: Timestamp) {
        match answer {
            TransferAnswer::Accepted { numbers, .. } if !numbers.is_empty() => {
                let flights = self.flights.range(numbers).filter(|(_, flight)| flight.link == link);
                let numbers: Vec<u64> = flights.map(|(number, _)| *number).collect();
                let mut departed = Vec::new();
                for number in numbers {
                    departed.extend(
                        self.accepted(number, now).map(|departure| (LookupId(number), departure)),
                    );
                }
                if !departed.is_empty() {
                    self.propose(departed);
                }
            }
            TransferAnswer::Deferred { round, reason, watched, .. } => {
                // The round may be over already, if another link has deferred it too.
                let refused = self.recall(|flight| flight.link == link && flight.round == round);
                self.doubt.deferred(&refused);
                if round == self.round {
                    self.round = round.wrapping_add(1);
                    // One message is enough to learn whether there is room again.
                    self.window = Window::ONE_MESSAGE;
                    // Room on a link that the queue has left is not worth waiting for.
                    let watched = watched.filter(|_| self.last_link.or(self.link()) == Some(link));
                    self.deferral = Some(Deferral::new(self.deferral, watched, now));
                    self.hold_up = Some(reason.words);
                }
            }
            TransferAnswer::Room { round, .. } => {
                if let Some(deferral) =
                    self.deferral.as_mut().filter(|_| round.wrapping_add(1) == self.round)
                {
                    deferral.end();
                }
            }
            TransferAnswer::Refused { number, reason, .. } => {
                if let Some(flight) = self.flights.get(&number).filter(|it| it.link == link) {
                    let words = format!("{} cannot read it: {reason}", flight.departure.next_hop);
                    self.fail(number, Failure::new(Class::NACK_UNSUPPORTED, words));
                }
            }
            TransferAnswer::Accepted { .. }
            | TransferAnswer::Wanted { .. }
            | TransferAnswer::Read(_) => {}
        }
    }

    /// Takes back flights that will get no answer, to send them again in order. Returns the
    /// messages that went on the link with these flights for the first time.
    pub(super) fn recall(&mut self, lost: impl Fn(&Flight) -> bool) -> Vec<u64> {
        let mut first_tries = Vec::new();
        for (number, flight) in self.flights.extract_if(.., |_, flight| lost(flight)) {
            self.backlog.set(number, State::Unsent);
            match flight.withheld {
                _ if !flight.is_first => {}
                Some(_) => self.doubt.stayed(number),
                None => first_tries.push(number),
            }
        }
        first_tries
    }

    fn route_one(&mut self, number: u64, stored: &Stored, routing: Routing, now: Timestamp) {
        let routing = if stored.trip.is_poll(&stored.envelope) {
            let hop = self.hop_of_lane(stored.envelope.source);
            hop.map_or(Routing::Default, |hop| Routing::Via(hop.name.to_string()))
        } else {
            routing
        };
        let chosen = match routing {
            Routing::Default => self.route.next_hop().ok_or_else(String::new),
            Routing::Via(name) => {
                let is_named = |hop: &&Candidate| hop.name.eq_ignore_ascii_case(&name);
                let Some(hop) = self.route.candidates.iter().find(is_named) else {
                    // The routes have changed since the plugin was asked.
                    let why = format!("a plugin chose {name}, which no longer leads there");
                    return self.delay(number, now + RETRY, why);
                };
                Ok(hop)
            }
            Routing::Delay(delay) => {
                return self.delay(
                    number,
                    now + delay.max(SHORTEST_DELAY),
                    "a plugin has delayed it".into(),
                );
            }
            Routing::Refused(Refusal::Stopped(why)) => return self.delay(number, now + HOLD, why),
            Routing::Refused(Refusal::Late(why)) => return self.delay(number, now + LATE, why),
            Routing::Refused(Refusal::Rejected(reason)) => Err(reason),
        };
        match chosen.cloned() {
            Ok(hop) => match hop.link {
                Some(link) => self.transmit(number, stored, &hop, link, now),
                None => {
                    self.outputs
                        .extend(self.route.wanted.filter(|peer| *peer == hop.id).map(Output::Want));
                    self.delay(
                        number,
                        now + RETRY,
                        format!("a plugin chose {}, which is not connected", hop.name),
                    );
                }
            },
            Err(reason) => self.fail(number, Failure::new(Class::NACK_PLUGIN_REFUSED, reason)),
        }
    }

    fn delay(&mut self, number: u64, until: Timestamp, why: String) {
        let slot = self.backlog.update(number, |slot| {
            slot.was_delayed = true;
            slot.state = if slot.transactional { State::Unsent } else { State::Delayed };
        });
        if slot.transactional {
            self.lane.held_until = until;
        } else {
            self.delays.insert((until, number));
        }
        self.hold_up = Some(why);
    }

    fn transmit(
        &mut self,
        number: u64,
        stored: &Stored,
        hop: &Candidate,
        link: LinkId,
        now: Timestamp,
    ) {
        let slot = self.backlog.update(number, |slot| {
            slot.state = State::InFlight;
            slot.attempts = slot.attempts.saturating_add(1);
        });
        let stamp =
            Stamp { series: Series { epoch: slot.epoch, outgoing: self.record.number }, number };
        let mut trip = stored.trip.clone();
        if trip.failure.is_none() {
            trip.trace = trip.trace.map(span::child);
        }
        trip.diversions = trip.diversions.saturating_add(u8::from(!hop.default));
        if slot.in_lane() {
            trip.lane_header = Some(self.lane_header(stamp, slot.was_accepted));
        }
        let transfer = Transfer {
            stamp,
            floor: self.backlog.floor(band_of(number)).unwrap_or(number),
            round: self.round,
            time_to_reach_queue: stored.entry.expires_at.remaining(now),
            time_to_be_received: stored.entry.receive_by.remaining(now),
            delay: stored.entry.delay_ends_at().map(|end| end.since(now)),
            omits_body: false,
            trip,
            envelope: stored.envelope.clone(),
        };
        let decision = match (hop.default, slot.was_delayed) {
            (true, false) => None,
            (true, true) => Some("delay".to_owned()),
            (false, _) => Some(format!("via {}", hop.name)),
        };
        let departure =
            Departure { next_hop: hop.name.clone(), attempts: slot.attempts.into(), decision };
        if slot.transactional {
            match hop.default {
                true => self.diverted.remove(&stored.envelope.source),
                false => self.diverted.insert(stored.envelope.source, hop.id),
            };
        }
        let urgency = self.urgency(number);
        let is_first = self.doubt.leaving(number, slot.size, urgency);
        let is_stale =
            self.flights.is_empty() && self.accepted_at.is_none_or(|at| at + STALE < now);
        let ask = match self.deferral {
            Some(_) => Ask::Always,
            None if is_stale || !is_first || self.window != Window::OPEN => Ask::IfLarge,
            None => Ask::Never,
        };
        let withheld = Some((urgency, Box::new(Transmission { transfer, ask })));
        self.last_link = Some(link);
        self.flights
            .insert(number, Flight { link, departure, withheld, is_first, round: self.round });
    }

    /// Acts on the next hop's acceptance of a flight. A message of the lane stays in the queue, but
    /// if it is traced its departure must still be reported, so this gives the disposition for
    /// that.
    fn accepted(&mut self, number: u64, now: Timestamp) -> Option<Disposition> {
        let flight = self.flights.remove(&number)?;
        let before = *self.backlog.get(number)?;
        (self.window, self.accepted_at) = (self.window.after(before.size.into()), Some(now));
        if flight.round == self.round {
            self.deferral = None;
        }
        if self.backlog.count(&[State::Delayed]) == 0
            && self.lane.held_until <= now
            && self.deferral.is_none()
        {
            self.hold_up = None;
        }
        let departed = Disposition::Departed(flight.departure);
        if !before.in_lane() {
            self.confirm(number, departed);
            return None;
        }
        self.forwarded(number, now);
        (before.traced && !before.was_accepted).then_some(departed)
    }

    pub(super) fn may_have_left(&self, number: u64) -> bool {
        self.doubt.may_have_left(number)
            || self.backlog.get(number).is_some_and(|slot| slot.was_accepted)
    }

    /// Transmits, in order, the flights that the sent watermark covers.
    pub(super) fn release(&mut self) {
        while let Some(number) = self.doubt.release(|number| self.flights.contains_key(&number)) {
            if let Some(Flight { link, withheld, .. }) = self.flights.get_mut(&number)
                && let Some((urgency, transmission)) = withheld.take()
            {
                self.outputs.push(Output::Transmit { link: *link, urgency, transmission });
            }
        }
    }

    pub(super) fn store_sent_watermark(&mut self) {
        let has_unsent = self.backlog.count(&[State::Unsent]) + self.index.len(&Section::Main) > 0;
        let some_stay = self.backlog.count(&[State::Delayed]) > 0 || (has_unsent && !self.loading);
        let flows = self.link().is_some() && !self.record.paused && !some_stay;
        let holds_any =
            |range| self.index.may_have(&Section::Main, &range) || self.backlog.holds_any(range);
        if let Some(sent) = self.doubt.next_record(holds_any, flows, self.hold_up.is_none()) {
            let outgoing = self.record.number;
            self.outputs.push(Output::Propose(Proposal::SentWatermark { outgoing, sent }));
        }
    }
}
