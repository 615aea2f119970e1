//! Connections: ordered streams, one for each urgency, that lag and break.

use std::time::Duration;

use postroad_model::{Class, ComputerId, Timestamp};
use postroad_protocol::{Transfer, TransferAnswer};

use super::{HostId, World, actors::Process, writer::ReplyTo};
use crate::{
    cluster::{Document, Gossip, LinkId, NewKeys, Verified},
    ledger::Proposal,
};

/// The stream of answers and directory records, after those of the eight urgencies.
const CONTROL: usize = 8;

pub(super) struct Connection {
    ends: [End; 2],
    /// Its lag, as a multiple of the world's latency.
    slowness: u64,
    broken: bool,
}

struct End {
    host: HostId,
    gossip: Gossip,
    /// For each stream, when the last packet sent from here arrives.
    last_at: [Timestamp; CONTROL + 1],
    /// Whether packets that were on their way here at the break still arrive.
    lingers: bool,
}

impl Connection {
    /// A host's own end, and the other one.
    fn seen_from(&mut self, host: HostId) -> (&mut End, &mut End) {
        let [first, second] = &mut self.ends;
        if first.host == host { (first, second) } else { (second, first) }
    }
}

impl World {
    pub(crate) fn cut(&mut self, one: HostId, other: HostId) {
        self.log(one, || format!("is cut off from {}", self.hosts[other].peer.name));
        self.cuts.insert((one.min(other), one.max(other)));
        if let Some(link) = self.link_between(one, other) {
            self.break_link(link);
        }
    }

    pub(crate) fn mend(&mut self, one: HostId, other: HostId) {
        self.cuts.remove(&(one.min(other), one.max(other)));
    }

    pub(crate) fn mend_all(&mut self) {
        self.cuts.clear();
    }

    /// Holds back all that `from` sends to `to` for a while. The link stays up.
    pub(crate) fn stall(&mut self, from: HostId, to: HostId, duration: Duration) {
        let (Some(link), until) = (self.link_between(from, to), self.now + duration) else {
            return;
        };
        for at in &mut self.connection(link).seen_from(from).0.last_at {
            *at = until.max(*at);
        }
    }

    pub(crate) fn link_between(&self, one: HostId, other: HostId) -> Option<LinkId> {
        let link = *self.hosts[one].process.as_ref()?.links.get(&self.hosts[other].peer.id)?;
        let connection = &self.connections[&link];
        (!connection.broken && connection.ends.iter().any(|end| end.host == other)).then_some(link)
    }

    /// Each end notices in its own time, and goes on sending until it does.
    pub(crate) fn break_link(&mut self, link: LinkId) {
        if std::mem::replace(&mut self.connection(link).broken, true) {
            return;
        }
        let [one, other] = self.connection(link).ends.each_ref().map(|end| end.host);
        self.log(one, || format!("loses {link:?} to {}", self.hosts[other].peer.name));
        for (host, peer) in [(one, other), (other, one)] {
            self.connection(link).seen_from(host).0.lingers = self.random.bool();
            let (peer, at) = (self.hosts[peer].peer.id, self.now + self.lag(100));
            self.plan_on(host, at, move |world| {
                world.process(host).links.retain(|_, open| *open != link);
                world.tell_computer(host, move |computer, now| {
                    computer.handle_link_down(peer, link, "the link broke".into(), now);
                });
            });
        }
    }

    pub(super) fn dial(&mut self, host: HostId, peer: ComputerId) {
        let at = self.now + self.lag(20);
        self.plan_on(host, at, move |world| {
            match (0..world.hosts.len()).find(|other| world.accepts(*other, peer, host)) {
                Some(other) if world.link_between(host, other).is_some() => {}
                Some(other) => world.connect(host, other),
                None => {
                    let farewell = (0..world.hosts.len())
                        .filter(|other| world.answers_call(*other, peer, host))
                        .find_map(|other| {
                            Some((world.hosts[other].peer.clone(), world.refusal(other, host)?))
                        });
                    world.tell_computer(host, move |computer, now| {
                        farewell.iter().for_each(|(by, words)| computer.handle_farewell(by, words));
                        computer.handle_dial_failed(peer, "no answer".into(), now);
                    });
                }
            }
        });
    }

    pub(super) fn transmit(
        &mut self,
        host: HostId,
        link: LinkId,
        urgency: u8,
        transfer: Box<Transfer>,
    ) {
        let to = self.connection(link).seen_from(host).1.host;
        self.seen.transfers += 1;
        if *self.seen.next_hops.entry((host, transfer.stamp)).or_insert(to) != to {
            match transfer.envelope.class {
                Class::NORMAL => self.seen.forked.insert(transfer.envelope.draft.app_specific),
                _ => self.seen.forked_ids.insert(transfer.envelope.id),
            };
        }
        let peer = self.hosts[host].peer.clone();
        self.send_packet(host, link, urgency.into(), move |world| {
            world.submit(to, Proposal::Transfer(peer, transfer), ReplyTo::Link(link));
        });
    }

    pub(super) fn reply(&mut self, host: HostId, link: LinkId, answer: TransferAnswer) {
        let to = self.connection(link).seen_from(host).1.host;
        let (TransferAnswer::Accepted { outgoing, .. } | TransferAnswer::Deferred { outgoing, .. }) =
            answer;
        self.send_packet(host, link, CONTROL, move |world| {
            world.log(to, || format!("hears {answer:x?} on {link:?}"));
            world.tell_outgoing(to, outgoing, move |queue, _, now| {
                queue.handle_answer(link, answer, now);
            });
        });
    }

    /// Sends each peer the directory records that it lacks.
    pub(super) fn gossip(&mut self, host: HostId) {
        let directory = self.view(host).directory.clone();
        for link in self.process(host).links.values().copied().collect::<Vec<_>>() {
            let (own, other) = self.connection(link).seen_from(host);
            let to = other.host;
            for signed in own.gossip.due(&directory) {
                self.send_packet(host, link, CONTROL, move |world| {
                    let document = Document::parse(&signed.document).unwrap();
                    world.connection(link).seen_from(to).0.gossip.learn(&document);
                    if world.view(to).directory.is_news(&document) {
                        let verified = Box::new(Verified { document, signed });
                        world.submit(to, Proposal::Learn(verified), ReplyTo::Nobody);
                    }
                });
            }
        }
    }

    fn accepts(&self, host: HostId, dialled: ComputerId, caller: HostId) -> bool {
        self.answers_call(host, dialled, caller)
            && self.refusal(host, caller).is_none()
            && self.refusal(caller, host).is_none()
    }

    fn answers_call(&self, host: HostId, dialled: ComputerId, caller: HostId) -> bool {
        let callee = &self.hosts[host];
        let behind_nat = !callee.peer.router && !callee.position.via.is_empty();
        callee.peer.id == dialled
            && self.is_up(host)
            && !behind_nat
            && !self.cuts.contains(&(host.min(caller), host.max(caller)))
    }

    fn refusal(&self, host: HostId, peer: HostId) -> Option<String> {
        self.hosts[host].process.as_ref()?.computer.refusal(&self.hosts[peer].peer)
    }

    fn connect(&mut self, one: HostId, other: HostId) {
        let (link, pairs) = (LinkId(self.number()), [(one, other), (other, one)]);
        self.log(one, || format!("opens {link:?} to {}", self.hosts[other].peer.name));
        let ends = pairs.map(|(host, peer)| {
            let peer = self.process(peer);
            let gossip = Gossip::new(&Gossip::hello(&peer.view.directory, peer.epoch));
            End { host, gossip, last_at: Default::default(), lingers: false }
        });
        let slowness = [2, 10, 10, 100][self.random.usize(..4)];
        self.connections.insert(link, Connection { ends, slowness, broken: false });
        for (host, peer) in pairs {
            let Process { view, epoch, .. } = self.process(peer);
            let hello = Gossip::hello(&view.directory, *epoch);
            let new_keys = NewKeys::of(&hello, &self.view(host).directory);
            let peer = self.hosts[peer].peer.clone();
            if let Some(replaced) = self.process(host).links.insert(peer.id, link) {
                self.break_link(replaced);
            }
            self.tell_computer(host, move |computer, _| {
                computer.handle_new_keys(new_keys);
                computer.handle_link_up(&peer, link)
            });
            self.gossip(host);
        }
    }

    fn send_packet(
        &mut self,
        from: HostId,
        link: LinkId,
        stream: usize,
        arrive: impl FnOnce(&mut Self) + 'static,
    ) {
        let Connection { slowness, broken: false, .. } = *self.connection(link) else { return };
        let (earliest, peer) = (self.now + self.lag(slowness), self.hosts[from].peer.id);
        let (own, other) = self.connection(link).seen_from(from);
        own.last_at[stream] = own.last_at[stream].max(earliest);
        let (at, to) = (own.last_at[stream], other.host);
        self.plan_on(to, at, move |world| {
            let is_open = world.process(to).links.get(&peer) == Some(&link);
            let connection = world.connection(link);
            if is_open && (!connection.broken || connection.seen_from(to).0.lingers) {
                arrive(world);
            }
        });
    }

    fn connection(&mut self, link: LinkId) -> &mut Connection {
        self.connections.get_mut(&link).expect("connections are never forgotten")
    }
}
