//! Topics that feed queues and each other, and a model of where their copies belong.

use std::collections::{BTreeMap, BTreeSet};

use postroad_model::{
    Acks, Class, Draft, HeaderValue, Journal, QueueName, SubscriberOptions, TopicOptions,
    internal::listed,
};
use postroad_protocol::call;

use super::{
    Simulation,
    check::Violation,
    history::{History, Put, route_of},
    layout::{PLAIN, TRANSACTIONAL},
    workload::{Flow, Sent},
};
use crate::tests::rig::{HostId, World, name};

pub(super) struct Topic {
    pub(super) name: String,
    pub(super) host: HostId,
    pub(super) transactional: bool,
    subscribers: Vec<Subscriber>,
}

struct Subscriber {
    name: String,
    host: HostId,
    /// Set if it is a topic itself.
    topic: Option<usize>,
    filter: Filter,
    quota: Option<u64>,
}

#[derive(Clone, Copy)]
enum Filter {
    None,
    North,
    PricesForShopsFromTen,
}

impl Filter {
    fn options(self) -> SubscriberOptions {
        let (all, pattern) = (SubscriberOptions::new(), |text: &str| text.parse().unwrap());
        match self {
            Self::None => all,
            Self::North => all.header("region", pattern("north")),
            Self::PricesForShopsFromTen => {
                all.label(pattern("price*")).header("shop", pattern("1*"))
            }
        }
    }

    fn fits(self, draft: &Draft) -> bool {
        let headers = draft.property_list.read(listed::HEADERS).unwrap_or_default();
        match self {
            Self::None => true,
            Self::North => headers.get("region").and_then(HeaderValue::as_str) == Some("north"),
            Self::PricesForShopsFromTen => {
                let shop = headers.get("shop").and_then(HeaderValue::as_i64);
                draft.label == "price list" && shop >= Some(10)
            }
        }
    }
}

impl Topic {
    /// Up to three of each kind, and at most two of those on one computer.
    pub(super) fn create_some(world: &mut World, flows: &[Flow]) -> Vec<Self> {
        let (mut topics, hosts) = (Vec::<Self>::new(), world.hosts.len());
        for transactional in [false, true] {
            let mut homes =
                vec![flows[0].source, world.random.usize(..hosts), (flows[0].source + 1) % hosts];
            world.random.shuffle(&mut homes);
            for host in homes.into_iter().take(world.random.usize(1..=3)) {
                let topic = format!("news{}@{}", topics.len(), world.hosts[host].peer.name);
                let options = TopicOptions::new().transactional(transactional);
                world.call(host, call::CreateTopic { topic: name(&topic), options }).unwrap();
                topics.push(Self { name: topic, host, transactional, subscribers: Vec::new() });
            }
        }
        for number in 0..topics.len() {
            let Self { host: home, transactional, .. } = topics[number];
            let queue = if transactional { TRANSACTIONAL } else { PLAIN };
            let queues = (world.hosts.iter().enumerate())
                .map(|(host, it)| (format!("{queue}@{}", it.peer.name), host, None));
            let others = (topics.iter().enumerate())
                .filter(|(other, it)| *other != number && it.transactional == transactional)
                .map(|(other, it)| (it.name.clone(), it.host, Some(other)));
            for (queue, host, topic) in Vec::from_iter(queues.chain(others)) {
                let random = &mut world.random;
                if random.bool() {
                    continue;
                }
                let filters =
                    [Filter::None, Filter::None, Filter::North, Filter::PricesForShopsFromTen];
                let filter = filters[random.usize(..filters.len())];
                let quota = (random.u8(..8) == 0).then(|| random.u64(1..3000));
                let options = filter.options().quota(quota);
                let to = name(&topics[number].name);
                world
                    .call(home, call::Subscribe { topic: to, queue: name(&queue), options })
                    .unwrap();
                let subscriber = Subscriber { name: queue, host, topic, filter, quota };
                topics[number].subscribers.push(subscriber);
            }
        }
        topics
    }

    pub(super) fn has_bounds(&self) -> bool {
        self.subscribers.iter().any(|it| it.quota.is_some())
    }
}

/// A copy that is to reach a queue.
struct Expected {
    /// The topics that it passes, and then the queue.
    way: Vec<String>,
    host: HostId,
    /// Whether a subscription on its way has a quota.
    is_bounded: bool,
    /// Whether its queue was deleted on its topic's computer, which ends the subscription.
    may_have_left: bool,
}

impl Simulation {
    pub(super) fn check_published(
        &self,
        number: usize,
        histories: &[History],
    ) -> Result<(), &'static str> {
        let (sent, history) = (&self.sent[number], &histories[number]);
        let Sent { flow, draft, .. } = sent;
        let puts = Vec::from_iter(history.puts.iter().filter(|put| !put.is_requeued()));
        require!(
            puts.is_empty() || sent.acknowledged != Some(false),
            "a refused send sends nothing"
        );
        // A message that fits no subscriber leaves no trace, so any of its commit speaks for it.
        let has_committed = self.sent.iter().zip(histories).any(|(other, history)| {
            other.first_of_commit == sent.first_of_commit && !history.puts.is_empty()
        });
        let Some(topic) = sent.topic.filter(|_| has_committed || sent.acknowledged == Some(true))
        else {
            return Ok(());
        };
        let mut expected = Vec::new();
        self.expect(draft, topic, (&[], false), &mut BTreeSet::new(), &mut expected);

        let arrivals = Vec::from_iter(puts.iter().filter(|put| put.is_arrival()));
        let dead = Vec::from_iter(puts.iter().filter(|put| put.is_dead_letter()));
        for put in &puts {
            let route = route_of(&put.stored.envelope);
            let is_new = |(place, topic)| !route[..place].contains(topic);
            require!(route.iter().enumerate().all(is_new), "no topic takes a message twice");
        }
        for put in &dead {
            let source = put.stored.envelope.source;
            require!(
                self.world.hosts[put.host].peer.id == source,
                "dead letters end on the source"
            );
        }
        let may_expire = draft.time_to_reach_queue.or(draft.time_to_be_received).is_some();
        let is_auto = draft.journal == Journal::Auto;
        let may_vanish = is_auto && (may_expire || self.faults.discards);
        let (settled, taken) = (sent.confirmations + sent.rejections, arrivals.len() as u32);
        require!(settled <= taken, "a message is received once");
        let ended = sent.confirmations + sent.unanswered_confirmations + dead.len() as u32;
        require!(ended >= taken || may_vanish, "nothing acknowledged is lost");
        let is_single = !self.may_be_two(number);
        if draft.acks.contains(Acks::ARRIVAL) && flow.source != flow.target && is_single {
            let told = history.acknowledgments.iter().filter(|it| **it == Class::ACK_REACH_QUEUE);
            let least = usize::from(!arrivals.is_empty());
            require!((least..=1).contains(&told.count()), "acknowledgment counts are exact");
        }
        if expected.iter().any(|copy| self.may_be_redirected(&copy.way)) {
            return Ok(());
        }

        let is = |put: &Put, copy: &Expected| put.host == copy.host && self.way_of(put) == copy.way;
        require!(
            arrivals.iter().all(|put| expected.iter().any(|copy| is(put, copy))),
            "only a fitting subscriber gets a copy"
        );
        for copy in &expected {
            let count = arrivals.iter().filter(|put| is(put, copy)).count();
            require!(count <= 1 || !is_single, "a subscriber gets a message once");
            let has_failed = dead.iter().any(|put| copy.way.starts_with(&self.way_of(put)));
            require!(
                count > 0
                    || has_failed
                    || may_vanish
                    || copy.may_have_left
                    || (is_auto && copy.is_bounded),
                "each fitting subscriber gets a copy"
            );
        }
        Ok(())
    }

    /// What one source publishes in transactions reaches each subscriber in the order of its ids.
    pub(super) fn check_order_of_copies(&self, histories: &[History]) -> Result<(), Violation> {
        let mut lanes: BTreeMap<_, Vec<&Put>> = BTreeMap::new();
        for (number, (sent, history)) in self.sent.iter().zip(histories).enumerate() {
            let given_up = self.world.seen.given_up.iter().any(|(it, _)| *it as usize == number);
            if sent.topic.is_none() || !sent.flow.transactional || given_up {
                continue;
            }
            let arrivals = history.puts.iter().filter(|put| put.is_arrival() && !put.is_requeued());
            for put in arrivals.filter(|_| self.is_promised(sent)) {
                lanes.entry((sent.flow.source, self.way_of(put))).or_default().push(put);
            }
        }
        for (lane, mut puts) in lanes {
            puts.sort_by_key(|put| put.place);
            let is_in_order = puts.is_sorted_by_key(|put| put.stored.envelope.id.counter);
            if !is_in_order && self.faults.redirected.is_empty() {
                let rule = "transactional copies arrive in order";
                return Err(Violation { rule, detail: format!("{lane:?} got {puts:?}") });
            }
        }
        Ok(())
    }

    /// Follows a message from a topic on. In one commit a computer serves each subscriber once,
    /// and `served` has those.
    fn expect(
        &self,
        draft: &Draft,
        topic: usize,
        (passed, is_bounded): (&[String], bool),
        served: &mut BTreeSet<String>,
        expected: &mut Vec<Expected>,
    ) {
        let topic = &self.features.topics[topic];
        let passed = [passed, &[self.spelling(&name(&topic.name))]].concat();
        let fitting = (topic.subscribers.iter().filter(|it| it.filter.fits(draft)))
            .map(|it| (it, self.spelling(&name(&it.name))))
            .filter(|(_, queue)| !passed.contains(queue) && served.insert(queue.clone()));
        for (subscriber, queue) in Vec::from_iter(fitting) {
            let is_bounded = is_bounded || subscriber.quota.is_some();
            let (so_far, is_local) = ((&passed[..], is_bounded), subscriber.host == topic.host);
            match subscriber.topic {
                Some(next) if is_local => self.expect(draft, next, so_far, served, expected),
                Some(next) => self.expect(draft, next, so_far, &mut BTreeSet::new(), expected),
                None => expected.push(Expected {
                    way: [&passed[..], &[queue]].concat(),
                    host: subscriber.host,
                    is_bounded,
                    may_have_left: is_local && self.faults.deleted.contains(&subscriber.name),
                }),
            }
        }
    }

    fn may_be_redirected(&self, way: &[String]) -> bool {
        self.faults.redirected.iter().any(|it| way.contains(&self.spelling(&name(it))))
    }

    fn way_of(&self, put: &Put) -> Vec<String> {
        let envelope = &put.stored.envelope;
        let route = route_of(envelope);
        route.iter().chain([&envelope.destination]).map(|it| self.spelling(it)).collect()
    }

    fn spelling(&self, queue: &QueueName) -> String {
        self.world.view(0).outgoing_name(queue).key()
    }
}
