//! Whatever numbers a peer puts in a transfer or a notice, no invariant breaks. The rig checks the
//! ledger's parts after each commit.

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use postroad_model::{
    Acks, Draft, Journal, TransactionPart,
    internal::{Envelope, Failure, Part},
};
use postroad_protocol::{LaneHeader, Origin, Series, Stamp, Transfer, Trip};

use super::{A, B, Class, HostId, R, SECOND, World, only, relayed};
use crate::{
    Key, Notice, QueueId, Refusal,
    ledger::Proposal,
    policy::Keys,
    records,
    state::{ranges::Ranges, view::system_queue},
    tests::rig::{FakeKeys, name},
};

const SEEDS: u64 = 8;
const TRANSFERS: usize = 250;

#[test]
fn no_transfer_or_notice_reaches_an_assertion() {
    let mut stored = 0;
    for seed in 0..SEEDS {
        let mut world = relayed();
        let mut peer = Faulty::new(&mut world, seed);
        for _ in 0..TRANSFERS {
            let (from, to) = peer.pick(&[(B, R), (R, A), (R, A)]);
            let transfer = Box::new(peer.transfer(&world, to));
            world.propose(to, Proposal::Transfer(world.hosts[from].peer.clone(), transfer));
            if peer.random.bool() {
                world.run_until_idle();
            }
        }
        world.wait(SECOND);
        stored += world.total(A).0;

        world.restart(A);
        world.create(A, "new", Default::default());
        world.wait(5 * SECOND);
        world.send(R, "new@a", "the computer still works");
        only(&mut world, A, "new");
    }
    assert!(stored > 10 * SEEDS, "only {stored} were stored, so most rules were never reached");
}

/// The computer `b`, with a bug that fills in fields at random.
struct Faulty {
    random: Rng,
    template: Envelope,
    /// Those of messages that `a` holds, so that notices hit something.
    stamps: Vec<Stamp>,
}

impl Faulty {
    fn new(world: &mut World, seed: u64) -> Self {
        world.send(B, "plain", "x");
        let template = (*world.receive(B, "plain").envelope).clone();
        for _ in 0..3 {
            world.pay(A, "paid@b", Draft::from("a hidden copy").journal(Journal::Negative));
        }
        world.cut(R, B);
        for _ in 0..3 {
            world.pay(A, "paid@b", Draft::from("not confirmed").journal(Journal::Negative));
        }
        let stamps = world.hosts[A].disk.written.messages.iter().filter_map(|(key, stored)| {
            let Key { queue: QueueId::Outgoing(outgoing), lookup } = *key else { return None };
            Some(Stamp { series: Series { epoch: stored.entry.epoch, outgoing }, number: lookup.0 })
        });
        Self { random: Rng::with_seed(seed), template, stamps: stamps.collect() }
    }

    fn transfer(&mut self, world: &World, to: HostId) -> Transfer {
        let (mut envelope, mut trip) = (self.template.clone(), Trip::default());
        let queues = ["plain@a", "paid@a", "paid@r", "missing@a", "plain;sub@a", "plain@nowhere"];
        envelope.destination = name(self.pick(&queues));
        envelope.draft.priority = self.random.u8(..8);
        envelope.draft.journal = self.pick(&[Journal::None, Journal::Auto, Journal::Negative]);
        envelope.draft.acks = Acks::from_bits(self.random.u8(..16));
        envelope.draft.admin_queue = self.maybe(|it| name(it.pick(&queues)));
        envelope.report_queue = self.maybe(|it| name(it.pick(&queues)));
        match self.random.u8(..4) {
            0 => trip.failure = self.maybe(Self::failure),
            1 => {
                let computer = &world.hosts[to].peer.name;
                envelope.destination = system_queue(computer, Part::Subqueue("notices".into()));
                envelope.class = Class::ORDER_ACK;
                envelope.draft.body = records::encode(&self.notice());
                envelope.signature = Some(FakeKeys::of(&world.hosts[B].peer).sign(&envelope));
            }
            _ => {
                let (id, first, last) = (envelope.id, self.random.bool(), self.random.bool());
                envelope.transaction = Some(TransactionPart { id, first, last });
                trip.lane_header = Some(self.lane_header());
            }
        }
        (trip.hops, trip.diversions) = (self.pick(&[0, 1, u8::MAX]), self.pick(&[0, 0, u8::MAX]));
        let computer = envelope.source;
        trip.origin = self.maybe(|it| Origin { computer, stamp: it.stamp(), floor: it.number() });
        // Not the series that the real routers use, whose messages this would make duplicates.
        let series = Series { epoch: self.random.u64(..3), outgoing: self.random.u32(..40) };
        Transfer {
            stamp: Stamp { series, number: self.number() },
            floor: self.number(),
            round: self.random.u32(..),
            time_to_reach_queue: self.maybe(|it| it.pick(&[Duration::ZERO, Duration::MAX])),
            delay: None,
            omits_body: false,
            time_to_be_received: self.maybe(|it| it.pick(&[Duration::ZERO, Duration::MAX])),
            trip,
            envelope: Arc::new(envelope),
        }
    }

    fn lane_header(&mut self) -> LaneHeader {
        LaneHeader {
            stamp: self.stamp(),
            previous: self.maybe(Self::stamp),
            unconfirmed_from: self.number(),
            confirmed: self.maybe(Self::number).unwrap_or(0),
            resend: self.random.bool(),
            pass: self.random.u32(..),
        }
    }

    fn notice(&mut self) -> Notice {
        let stamp @ Stamp { series, .. } = self.stamp();
        match self.random.u8(..5) {
            0 => {
                let (first, last) = (self.number(), self.number());
                let refusals = vec![Refusal { first, last, failure: self.failure() }];
                Notice::Decided { series, through: self.number(), refusals }
            }
            1 => Notice::Final { stamp, failure: self.maybe(Self::failure) },
            2 => Notice::Stopped { stamp, failure: self.failure() },
            3 => Notice::Finished { series, received: self.ranges(), failed: self.ranges() },
            _ => {
                let (confirmed, has_hidden_copies) = (self.number(), self.random.bool());
                Notice::Audit { series, confirmed, queue: name("paid@a"), has_hidden_copies }
            }
        }
    }

    /// They may overlap, or end before they begin.
    fn ranges(&mut self) -> Ranges {
        let [a, b, c, d] = std::array::from_fn(|_| self.number());
        serde_json::from_str(&format!(r#"{{"{a}":{b},"{c}":{d}}}"#)).unwrap()
    }

    fn stamp(&mut self) -> Stamp {
        let series = Series { epoch: self.random.u64(..20), outgoing: self.pick(&[0, u32::MAX]) };
        let made_up = Stamp { series, number: self.number() };
        self.maybe(Self::real_stamp).unwrap_or(made_up)
    }

    fn real_stamp(&mut self) -> Stamp {
        self.stamps[self.random.usize(..self.stamps.len())]
    }

    /// At or beside an edge.
    fn number(&mut self) -> u64 {
        let real = self.real_stamp().number;
        let edge = self.pick(&[0, 1 << 56, 8 << 56, real, u64::MAX]);
        edge.wrapping_add_signed(self.random.i64(-2..=2))
    }

    fn failure(&mut self) -> Failure {
        let classes = [Class::NACK_BAD_DST_Q, Class::NACK_RECEIVE_TIMEOUT, Class::NORMAL];
        Failure::new(self.pick(&classes), "é".repeat(self.random.usize(..1000)))
    }

    fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        (self.random.u8(..3) == 0).then(|| make(self))
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }
}
