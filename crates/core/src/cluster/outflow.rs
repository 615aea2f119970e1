//! The sending end of a link's stream for one urgency.
//!
//! The outgoing queues take turns, by the bytes that each has had. Small messages leave in bundles.
//! A large one is offered, and then leaves in pieces, between which the other queues get their turns.
//! Of a topic's copies, only the first takes the body along.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use postroad_model::Timestamp;
use postroad_protocol::{
    BundleWriter, LinkPacket, Mark, OPEN_OFFERS, Offer, Packet, Rank, ReasonCode, TransferAnswer,
};

use super::{
    budget::URGENCIES,
    flow::{Ask, Flow, Offered, Transmission},
    line::LineEstimate,
    pacing::Pacing,
};
use crate::{policy::Keys, recent_bodies::RecentBodies, return_tag};

/// From this size on, a message that is not compressed has a frame of its own on a fast line, where
/// copying it costs more than its head does.
const LONE_BYTES: usize = 1 << 10;
/// The most that one frame's messages, or one piece, may take once they are expanded.
const EXPANDED_BYTES: usize = 256 << 10;
/// A message is large enough to ask about if it takes a round trip to cross, or has this size.
const ALWAYS_LARGE_BYTES: u64 = 64 << 10;
const NEVER_LARGE_BYTES: u64 = 4 << 10;
/// How much a message's first piece is expected to shrink.
const FIRST_RATIO: usize = 8;
/// The peer is expected to keep this much of the bodies that it has had, for this long.
const KNOWN_BODY_BYTES: u64 = 32 << 20;
const KNOWN_BODY_TIME: Duration = Duration::from_secs(5 * 60);

#[derive(Debug)]
pub struct Outflow {
    urgency: u8,
    flows: BTreeMap<u32, Flow>,
    /// The flows that have something to write, the least served first.
    ready: BTreeSet<(u64, u32)>,
    /// How far the flow whose turn it last was had been served. A new flow begins there.
    served: u64,
    /// The outgoing queue of each open offer, by the remainder of its id.
    offers: BTreeMap<u32, u32>,
    offers_made: u32,
    crowded_out: Vec<u32>,
    /// The digests of the shared bodies that the peer has had, and of those that are offered now.
    known_bodies: RecentBodies<[u8; 32], ()>,
    crossing_bodies: BTreeSet<[u8; 32]>,
    /// For each outgoing queue, the last number that was written and is not answered.
    unanswered: BTreeMap<u32, u64>,
    /// The set-up that this computer has, and the last that the stream has named.
    setup: Rank,
    named_setup: Rank,
    pacing: Pacing,
    bundle: BundleWriter,
    released: BTreeMap<u32, u64>,
}

impl Outflow {
    pub fn new(urgency: u8) -> Self {
        Self {
            urgency,
            flows: BTreeMap::new(),
            ready: BTreeSet::new(),
            served: 0,
            offers: BTreeMap::new(),
            offers_made: 0,
            crowded_out: Vec::new(),
            known_bodies: RecentBodies::new(KNOWN_BODY_BYTES, KNOWN_BODY_TIME),
            crossing_bodies: BTreeSet::new(),
            unanswered: BTreeMap::new(),
            setup: Rank::default(),
            named_setup: Rank::default(),
            pacing: Pacing::default(),
            bundle: BundleWriter::default(),
            released: BTreeMap::new(),
        }
    }

    /// Call it between `push` and `poll`. The peer takes no message until it has this set-up too.
    pub fn follow_setup(&mut self, rank: Rank) {
        self.setup = rank;
    }

    /// Those of one outgoing queue reach the peer in order.
    pub fn push(&mut self, transmission: Transmission, now: Timestamp) {
        let outgoing = transmission.transfer.stamp.series.outgoing;
        let flow = self.flows.entry(outgoing).or_insert_with(|| {
            self.ready.insert((self.served, outgoing));
            Flow { served: self.served, ..Flow::default() }
        });
        flow.waiting.push_back((transmission, now));
    }

    /// Drops a message that its queue has given up, unless it is written already.
    pub fn withdraw(&mut self, outgoing: u32, number: u64) {
        self.change(outgoing, |outflow, flow| {
            // Numbers rise along a flow, so a purge finds each at once, or stops at once.
            let numbers = flow.waiting.iter().map(|(it, _)| it.transfer.stamp.number);
            match numbers.take_while(|it| *it <= number).position(|it| it == number) {
                None => {}
                Some(0) => {
                    if flow.offered.is_some() {
                        outflow.unanswered.remove(&outgoing);
                    }
                    outflow.finish_first(flow);
                }
                Some(place) => {
                    flow.waiting.remove(place).into_iter().for_each(|(it, _)| outflow.release(&it))
                }
            }
        });
    }

    /// Give it every answer that comes on the link.
    pub fn handle_answer(&mut self, answer: &TransferAnswer, now: Timestamp) {
        match *answer {
            TransferAnswer::Read(Mark { urgency, position }) if urgency == self.urgency => {
                self.pacing.handle_read(position, now);
            }
            TransferAnswer::Wanted { offer, from } => {
                if let Some(&outgoing) = self.offers.get(&(offer % OPEN_OFFERS)) {
                    self.change(outgoing, |_, flow| flow.handle_wanted(offer, from));
                }
            }
            TransferAnswer::Accepted { outgoing, ref numbers } => {
                self.handle_decided(outgoing, |number| numbers.contains(&number), now);
            }
            TransferAnswer::Refused { outgoing, number, .. } => {
                self.handle_decided(outgoing, |it| it == number, now);
            }
            // The outgoing queue takes back all of that round.
            TransferAnswer::Deferred { outgoing, round, ref reason, .. } => {
                if reason.code == ReasonCode::BODY_MISSING {
                    self.known_bodies.clear();
                }
                self.unanswered.remove(&outgoing);
                self.change(outgoing, |outflow, flow| {
                    while flow.waiting.front().is_some_and(|(it, _)| it.transfer.round == round) {
                        outflow.finish_first(flow);
                    }
                });
            }
            TransferAnswer::Read(_) | TransferAnswer::Room { .. } => {}
        }
    }

    /// The next frames to write, which are none if the stream must wait. Call it after each event,
    /// and again for as long as it gives some.
    pub fn poll(&mut self, line: LineEstimate, keys: &dyn Keys, now: Timestamp) -> Vec<u8> {
        self.pacing.begin_period(now);
        let mut out = Vec::new();
        let (frame_bytes, piece_bytes) =
            (self.pacing.frame_bytes(line), self.pacing.piece_bytes(line));
        let mut has_room = self.pacing.may_write(line);
        if has_room && !self.ready.is_empty() && self.named_setup != self.setup {
            self.named_setup = self.setup;
            LinkPacket::Setup(self.setup).encode(&mut out);
        }
        while has_room && let Some(&(_, outgoing)) = self.ready.first() {
            self.change(outgoing, |outflow, flow| {
                let next_served = outflow.ready.first().map_or(u64::MAX, |(served, _)| *served);
                while has_room && flow.is_ready() && flow.served <= next_served {
                    outflow.served = flow.served.max(outflow.served);
                    outflow.take_turn(outgoing, flow, &mut out, line, keys, now);
                    let enough = if flow.offered.is_some() { piece_bytes / 2 } else { frame_bytes };
                    has_room = out.len() + outflow.bundle.bytes() < enough
                        && outflow.bundle.expanded_bytes() < EXPANDED_BYTES;
                }
            });
        }
        self.close_bundle(&mut out);
        self.pacing.wrote(out.len());
        if let Some(position) = self.pacing.mark(line) {
            LinkPacket::Mark(Mark { urgency: self.urgency, position }).encode(&mut out);
        }
        out
    }

    /// The bytes of each outgoing queue that have left memory since the last call.
    pub fn released(&mut self) -> BTreeMap<u32, u64> {
        std::mem::take(&mut self.released)
    }

    /// Whether messages are under way, so that the peer's silence must be noticed soon.
    pub fn awaits_answers(&self) -> bool {
        !self.flows.is_empty() || !self.unanswered.is_empty()
    }

    /// Changes a flow, if there is one, and keeps its place among those that are ready.
    fn change(&mut self, outgoing: u32, change: impl FnOnce(&mut Self, &mut Flow)) {
        let Some(mut flow) = self.flows.remove(&outgoing) else { return };
        self.ready.remove(&(flow.served, outgoing));
        change(self, &mut flow);
        // A flow that has waited saves up no turns.
        flow.served = flow.served.max(self.served);
        if flow.is_ready() {
            self.ready.insert((flow.served, outgoing));
        }
        if !flow.waiting.is_empty() {
            self.flows.insert(outgoing, flow);
        }
    }

    /// Writes the flow's first message, its offer, or its next piece.
    fn take_turn(
        &mut self,
        outgoing: u32,
        flow: &mut Flow,
        out: &mut Vec<u8>,
        line: LineEstimate,
        keys: &dyn Keys,
        now: Timestamp,
    ) {
        if flow.offered.is_some() {
            return self.write_piece(flow, out, line, now);
        }
        let (first, read_at) = flow.waiting.front().expect("a flow ends with its last transfer");
        let large = line.bytes_in(line.round_trip).clamp(NEVER_LARGE_BYTES, ALWAYS_LARGE_BYTES);
        let (shared_body, body) =
            (first.transfer.shared_body(), first.transfer.envelope.draft.body.len());
        let omits_body = first.ask != Ask::Always
            && shared_body.is_some_and(|digest| self.known_bodies.get(digest, now).is_some());
        let waits = match first.ask {
            Ask::Never => false,
            Ask::IfLarge => !flow.was_wanted && !omits_body && first.size() > large,
            Ask::Always => true,
        };
        let size = first.size() as usize - if omits_body { body } else { 0 };
        let is_offered = waits || (!omits_body && size > self.pacing.frame_bytes(line));
        let awaits_body =
            !omits_body && shared_body.is_some_and(|it| self.crossing_bodies.contains(&it));
        if awaits_body || (is_offered && self.offers.len() == OPEN_OFFERS as usize) {
            flow.is_crowded_out = true;
            return self.crowded_out.push(outgoing);
        }
        let mut transfer = first.transfer.clone();
        transfer.spend(now.since(*read_at));
        // Done here, and not when the message is sent, to keep the work off the writer.
        if transfer.trip.hops == 0 && transfer.trip.failure.is_none() {
            transfer.trip.return_tag = return_tag::issue(&transfer.envelope, keys);
        }
        if !transfer.is_own_poll() {
            self.unanswered.insert(outgoing, transfer.stamp.number);
        }
        if is_offered {
            let (offer, encoded) = Offer::new(self.open_offer(outgoing), waits, &transfer);
            let (id, length, next) = (offer.id, offer.length, (!waits).then_some(0));
            flow.offered =
                Some(Offered { id, encoded, length, shared_body, next, ratio: FIRST_RATIO });
            self.crossing_bodies.extend(shared_body);
            flow.served += self.write(LinkPacket::Offer(offer), out);
            return;
        }
        match shared_body {
            Some(_) if omits_body => transfer = transfer.without_body(),
            Some(digest) => self.known_bodies.insert(digest, (), body, now),
            None => {}
        }
        let may_compress = !transfer.envelope.sealed && self.pacing.may_compress(size, line, now);
        flow.served += match size < LONE_BYTES || may_compress || !self.pacing.is_fast(line) {
            true => self.bundle.add(&transfer, may_compress) as u64,
            false => self.write(LinkPacket::Transfer(transfer), out),
        };
        self.finish_first(flow);
    }

    fn write_piece(
        &mut self,
        flow: &mut Flow,
        out: &mut Vec<u8>,
        line: LineEstimate,
        now: Timestamp,
    ) {
        let sealed = flow.waiting[0].0.transfer.envelope.sealed;
        let Some(Offered { id, encoded, length, next: Some(next), ratio, .. }) = &mut flow.offered
        else {
            unreachable!("a flow that awaits an answer is not ready");
        };
        let aim = self.pacing.piece_bytes(line);
        let plain = (aim * *ratio).min(EXPANDED_BYTES).min((*length - *next) as usize);
        let may_compress = !sealed && self.pacing.may_compress(plain, line, now);
        let mut piece =
            encoded.piece(*id, *next, if may_compress { plain } else { aim }, may_compress);
        *ratio = (piece.length as usize / piece.bytes().max(1)).max(1);
        if piece.bytes() > 2 * aim {
            // It has shrunk less than was expected.
            piece = encoded.piece(*id, *next, aim * *ratio, may_compress);
        }
        *next += piece.length;
        let is_last = next == length;
        flow.served += self.write(LinkPacket::Piece(piece), out);
        if is_last {
            self.finish_offer(flow, now);
        }
    }

    fn write(&mut self, packet: LinkPacket, out: &mut Vec<u8>) -> u64 {
        self.close_bundle(out);
        let before = out.len();
        packet.encode(out);
        (out.len() - before) as u64
    }

    fn close_bundle(&mut self, out: &mut Vec<u8>) {
        if let Some(bundle) = self.bundle.finish() {
            LinkPacket::Bundle(bundle).encode(out);
        }
    }

    /// Returns an id that no other stream of the link gives, and whose remainder is free.
    fn open_offer(&mut self, outgoing: u32) -> u32 {
        let free = (0..).find(|it| !self.offers.contains_key(it)).expect("few are open");
        self.offers.insert(free, outgoing);
        self.offers_made = self.offers_made.wrapping_add(1);
        let serial = self.offers_made.wrapping_mul(URGENCIES as u32) + u32::from(self.urgency);
        serial.wrapping_mul(OPEN_OFFERS) + free
    }

    /// The peer may decide a message on its offer alone.
    fn handle_decided(&mut self, outgoing: u32, is_decided: impl Fn(u64) -> bool, now: Timestamp) {
        if self.unanswered.get(&outgoing).is_some_and(|number| is_decided(*number)) {
            self.unanswered.remove(&outgoing);
        }
        self.change(outgoing, |outflow, flow| {
            if flow.offered.is_some() && is_decided(flow.waiting[0].0.transfer.stamp.number) {
                outflow.finish_offer(flow, now);
            }
        });
    }

    /// For an offer that needs no more pieces. The peer then has its body, as a rule.
    fn finish_offer(&mut self, flow: &mut Flow, now: Timestamp) {
        if let Some(Offered { shared_body: Some(digest), length, .. }) = flow.offered {
            self.known_bodies.insert(digest, (), length as usize, now);
        }
        self.finish_first(flow);
    }

    fn release(&mut self, transmission: &Transmission) {
        let outgoing = transmission.transfer.stamp.series.outgoing;
        *self.released.entry(outgoing).or_default() += transmission.size();
    }

    /// Lets go of a flow's first transfer, however much of it was written.
    fn finish_first(&mut self, flow: &mut Flow) {
        let (first, _) = flow.waiting.pop_front().expect("a flow ends with its last transfer");
        self.release(&first);
        flow.is_crowded_out = false;
        if let Some(offered) = flow.offered.take() {
            self.offers.remove(&(offered.id % OPEN_OFFERS));
            offered.shared_body.inspect(|digest| _ = self.crossing_bodies.remove(digest));
            // Those that have waited longest go first, as they have been served least.
            for outgoing in std::mem::take(&mut self.crowded_out) {
                if let Some(flow) = self.flows.get_mut(&outgoing).filter(|it| it.is_crowded_out) {
                    flow.is_crowded_out = false;
                    self.ready.insert((flow.served, outgoing));
                }
            }
        }
    }
}
