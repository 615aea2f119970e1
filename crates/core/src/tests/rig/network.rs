//! Connections: ordered streams, one for each urgency, that lag and break.
//!
//! What is said on them, and which of them are links, is left to the real rules.

use std::{cmp::Reverse, collections::VecDeque, sync::Arc, time::Duration};

use bytes::Bytes;
use postroad_model::{ComputerId, Result, Timestamp};
use postroad_protocol::{
    Epoch, Frame, HEADER_BYTES, LinkPacket, MAX_FRAME_BYTES, Packet, Reason, ReasonCode,
};

use super::{
    FakeKeys, HostId, World,
    mailbox::Mailbox,
    transfers::Streams,
    wire::{Datagram, Shape, Wire},
    writer::ReplyTo,
};
use crate::{
    cluster::{
        self, ControlStream, Document, Ending, Greeting, LineEstimate, LinkId, Output, Peer,
        Reaction, Topology,
    },
    ledger::Proposal,
};

/// The control stream, after the priority streams of the eight urgencies.
pub(crate) const CONTROL: usize = 8;

const FAST_RATE: u64 = 1 << 30;

pub(super) struct Connection {
    ends: [End; 2],
    /// Its lag, as a multiple of the world's latency.
    slowness: u64,
    /// Whether the control stream crosses as bytes, as transfers do. That is slow, so in a simulation
    /// only some do.
    encodes: bool,
    broken: bool,
    /// Without one, the line is as good as infinitely fast.
    shape: Option<Shape>,
}

struct End {
    host: HostId,
    /// Of the run that has this end.
    epoch: Epoch,
    connection: cluster::Connection,
    hello: Greeting,
    /// Once the peer's hello has been read.
    control: Option<ControlStream>,
    is_admitted: bool,
    is_closed: bool,
    /// What has arrived, and has not been read.
    unread_control: VecDeque<LinkPacket>,
    streams: Streams,
    wire: Wire,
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

/// What tests do to the network.
impl World {
    pub(crate) fn cut(&mut self, one: HostId, other: HostId) {
        self.log(one, || format!("is cut off from {}", self.hosts[other].peer.name));
        self.cuts.insert((one.min(other), one.max(other)));
        for link in self.connections_of(one) {
            if self.connection(link).seen_from(one).1.host == other {
                self.break_link(link);
            }
        }
    }

    pub(crate) fn mend(&mut self, one: HostId, other: HostId) {
        self.cuts.remove(&(one.min(other), one.max(other)));
    }

    pub(crate) fn mend_all(&mut self) {
        self.cuts.clear();
    }

    /// Puts a slow line between two computers. A link that they have is broken, and comes back on it.
    pub(crate) fn shape(&mut self, one: HostId, other: HostId, shape: Shape) {
        self.shapes.insert((one.min(other), one.max(other)), shape);
        self.link_between(one, other).into_iter().for_each(|link| self.break_link(link));
    }

    /// The bytes that have crossed a slow line in both directions, with their headers.
    pub(crate) fn bytes_between(&self, one: HostId, other: HostId) -> u64 {
        self.seen.line_bytes.get(&(one.min(other), one.max(other))).copied().unwrap_or(0)
    }

    /// Holds back all that `from` sends to `to` for a while. The link stays up.
    pub(crate) fn stall(&mut self, from: HostId, to: HostId, duration: Duration) {
        let (Some(link), until) = (self.link_between(from, to), self.now + duration) else {
            return;
        };
        for at in &mut self.link_end(from, link).last_at {
            *at = until.max(*at);
        }
    }

    /// Whether a packet is on its way, or a link is stalled.
    pub(crate) fn is_carrying(&self) -> bool {
        let ends = self.connections.values().flat_map(|connection| &connection.ends);
        ends.flat_map(|end| end.last_at).any(|at| at > self.now)
    }

    pub(crate) fn topology(&self, host: HostId) -> &Topology {
        self.hosts[host].process.as_ref().expect("the computer runs").computer.topology()
    }

    pub(crate) fn link_between(&self, one: HostId, other: HostId) -> Option<LinkId> {
        let topology = self.hosts[one].process.as_ref()?.computer.topology();
        let link = topology.link(self.hosts[other].peer.id)?;
        let connection = &self.connections[&link];
        (!connection.broken && connection.ends.iter().any(|end| end.host == other)).then_some(link)
    }

    /// Each end notices in its own time, and goes on sending until it does.
    pub(crate) fn break_link(&mut self, link: LinkId) {
        let reason = Reason::new(ReasonCode::OTHER, "the link broke");
        self.hang_up(link, Ending { reason, by_peer: false });
    }

    /// Closes a host's end at once. The other end hears why, unless the connection has broken.
    pub(crate) fn close_link(&mut self, host: HostId, link: LinkId, reason: Reason) {
        self.notice_end(host, link, Ending { reason: reason.clone(), by_peer: false });
        self.hang_up(link, Ending { reason, by_peer: true });
    }

    pub(crate) fn send_packet(
        &mut self,
        from: HostId,
        link: LinkId,
        stream: usize,
        packet: LinkPacket,
    ) {
        let Connection { slowness, encodes, broken: false, shape, .. } = *self.connection(link)
        else {
            return;
        };
        let mut bytes = Vec::new();
        if shape.is_some() || (encodes && stream == CONTROL) {
            packet.encode(&mut bytes);
        }
        if let Some(shape) = shape {
            let wire = &mut self.link_end(from, link).wire;
            wire.write(stream, packet, bytes.len());
            if !std::mem::replace(&mut wire.is_pumping, true) {
                self.plan_on(from, self.now, move |world| world.pump(from, link, shape));
            }
            return;
        }
        let packet = packets_in(bytes).next().unwrap_or(packet);
        let earliest = self.now + self.lag(slowness);
        self.carry(from, link, stream, packet, earliest);
    }

    /// Sends datagrams for as long as the line's buffer takes them.
    fn pump(&mut self, from: HostId, link: LinkId, shape: Shape) {
        let (now, to) = (self.now, self.other_host(from, link));
        while !self.connection(link).broken {
            let wire = &mut self.link_end(from, link).wire;
            match wire.next_room(shape) {
                None => return wire.is_pumping = false,
                Some(at) if at > now => {
                    return self.plan_on(from, at, move |world| world.pump(from, link, shape));
                }
                Some(_) => {}
            }
            let Datagram { bytes, arrives_at, packets } = wire.send(shape, now);
            *self.seen.line_bytes.entry((from.min(to), from.max(to))).or_default() += bytes;
            packets
                .into_iter()
                .for_each(|(stream, it)| self.carry(from, link, stream, it, arrives_at));
        }
    }

    fn carry(
        &mut self,
        from: HostId,
        link: LinkId,
        stream: usize,
        packet: LinkPacket,
        earliest: Timestamp,
    ) {
        let (own, other) = self.connection(link).seen_from(from);
        own.last_at[stream] = own.last_at[stream].max(earliest);
        let (at, to, epoch) = (own.last_at[stream], other.host, other.epoch);
        self.plan_in((to, epoch), at, move |world| {
            let broken = world.connection(link).broken;
            let end = world.link_end(to, link);
            if end.is_closed || (broken && !end.lingers) {
                return;
            }
            if stream == CONTROL {
                end.unread_control.push_back(packet);
                return world.read_control(to, link);
            }
            end.streams.unread.push((stream as u8, packet));
            if end.streams.unread.len() == 1 {
                // Those that arrive meanwhile are read together with it.
                let at = world.now + world.lag(1);
                world.plan_on(to, at, move |world| world.read_transfers(to, link));
            }
        });
    }

    /// Opens a connection whether or not the dialler's machine has asked for one.
    pub(crate) fn connect(&mut self, dialler: HostId, callee: HostId) -> LinkId {
        let (link, slowness) = (LinkId(self.number()), [2, 10, 10, 100][self.random.usize(..4)]);
        self.log(dialler, || format!("opens {link:?} to {}", self.hosts[callee].peer.name));
        let ends = [(dialler, callee), (callee, dialler)].map(|(host, peer)| End {
            host,
            epoch: self.running(host).epoch,
            connection: cluster::Connection {
                link,
                peer: self.hosts[peer].peer.clone(),
                dialled: host == dialler,
                transport: postroad_model::Transport::Udp,
                address: format!("host {peer}"),
                round_trip: self.latency * slowness as u32,
            },
            hello: Greeting::new(
                self.hosts[host].peer.id,
                self.process(host).epoch,
                self.hosts[peer].peer.id,
            )
            .in_tenure(self.running(host).tenure),
            control: None,
            is_admitted: false,
            is_closed: false,
            unread_control: VecDeque::new(),
            streams: Streams::default(),
            wire: Wire::default(),
            last_at: Default::default(),
            lingers: false,
        });
        let encodes = self.latency.is_zero() || self.random.u8(..8) == 0;
        let shape = self.shapes.get(&(dialler.min(callee), dialler.max(callee))).copied();
        self.connections.insert(link, Connection { ends, slowness, encodes, broken: false, shape });
        self.process(dialler).links.insert(link);
        self.process(callee).links.insert(link);
        self.say_hello(dialler, link);
        link
    }
}

/// What a computer's machines ask of the network.
impl World {
    pub(super) fn poll_computer(
        &mut self,
        actor: &Mailbox<()>,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let host = actor.host;
        let computer = &mut self.process(host).computer;
        let (outputs, deadline) = (computer.poll(now), computer.next_deadline());
        for output in outputs {
            match output {
                Output::Dial { peer, .. } => self.dial(host, peer),
                Output::DialWebsocket { .. } => unreachable!("no host has such an address"),
                Output::Admit(link) => self.admit(host, link),
                Output::ReadTransfers(link) => {
                    self.link_end(host, link).streams.may_read = true;
                    self.read_transfers(host, link);
                }
                Output::Ping(link) => {
                    let ping =
                        self.link_end(host, link).control.as_mut().expect("it is a link").ping();
                    self.send_packet(host, link, CONTROL, ping);
                }
                Output::Close { link, reason } => {
                    if reason.code == ReasonCode::DEPOSED {
                        self.seen.note("deposed leaders turned away");
                    }
                    self.close_link(host, link, reason);
                }
                Output::Publish(record) => self.publish(host, Document::Member(record)),
                Output::Topology(topology, to) => self.spread_topology(host, topology, &to),
                Output::Propose(proposal) => self.submit(host, proposal, ReplyTo::Nobody),
                Output::Problem(problem) => self.hosts[host].problems.push(problem),
                Output::Outage(line) => self.log(host, || line),
                Output::Reconnected(peer) => self.log(host, || format!("connected to {peer}")),
            }
        }
        deadline
    }

    /// A host's end of a connection, unless it is closed.
    pub(super) fn streams(&mut self, host: HostId, link: LinkId) -> Option<&mut Streams> {
        Some(self.link_end(host, link)).filter(|end| !end.is_closed).map(|end| &mut end.streams)
    }

    pub(super) fn peer(&mut self, host: HostId, link: LinkId) -> Arc<Peer> {
        self.link_end(host, link).connection.peer.clone()
    }

    pub(super) fn other_host(&mut self, host: HostId, link: LinkId) -> HostId {
        self.connection(link).seen_from(host).1.host
    }

    pub(super) fn line(&mut self, link: LinkId) -> LineEstimate {
        let Connection { shape, ends, .. } = self.connection(link);
        let (rate, round_trip) = match shape {
            Some(shape) => (shape.rate, shape.round_trip),
            None => (FAST_RATE, ends[0].connection.round_trip),
        };
        LineEstimate { rate, round_trip, metered: false }
    }

    /// Sends each peer the documents that it lacks.
    pub(super) fn gossip(&mut self, host: HostId) {
        let directory = self.view(host).directory.clone();
        for link in self.connections_of(host) {
            if let End { control: Some(control), is_admitted: true, .. } = self.link_end(host, link)
            {
                for packet in control.due(&directory) {
                    self.send_packet(host, link, CONTROL, packet);
                }
            }
        }
    }

    /// Of several machines with the peer's GUID, its address leads to the one with the latest key.
    fn dial(&mut self, host: HostId, peer: ComputerId) {
        let at = self.now + self.lag(20);
        self.plan_on(host, at, move |world| {
            let answering = (0..world.hosts.len()).filter(|it| world.answers_call(*it, peer, host));
            match answering.min_by_key(|callee| Reverse(world.hosts[*callee].peer.generation)) {
                Some(callee) => drop(world.connect(host, callee)),
                None => world.tell_computer(host, move |computer, now| {
                    let reason = Reason::new(ReasonCode::OTHER, "no answer");
                    computer.handle_dial_failed(peer, reason, now);
                }),
            }
        });
    }

    fn answers_call(&self, host: HostId, dialled: ComputerId, caller: HostId) -> bool {
        let callee = &self.hosts[host];
        let behind_nat = !callee.peer.router && !callee.location.via.is_empty();
        callee.peer.id == dialled
            && self.is_up(host)
            && !behind_nat
            && !self.cuts.contains(&(host.min(caller), host.max(caller)))
    }

    fn say_hello(&mut self, host: HostId, link: LinkId) {
        let directory = self.view(host).directory.clone();
        let End { hello, connection, .. } = self.link_end(host, link);
        for packet in if connection.dialled { hello.open(&directory) } else { hello.reply() } {
            self.send_packet(host, link, CONTROL, packet);
        }
    }

    fn admit(&mut self, host: HostId, link: LinkId) {
        let end = self.link_end(host, link);
        end.is_admitted = true;
        if !end.connection.dialled {
            self.say_hello(host, link);
        }
        self.gossip(host);
        self.read_control(host, link);
    }

    /// Between the peer's hello and the admission, nothing is read.
    fn read_control(&mut self, host: HostId, link: LinkId) {
        loop {
            let end = self.link_end(host, link);
            let may_read = !end.is_closed && (end.is_admitted || end.control.is_none());
            let Some(packet) = end.unread_control.pop_front_if(|_| may_read) else { return };
            if let Err(error) = self.handle_control(host, link, packet) {
                self.close_link(host, link, error.into());
            }
        }
    }

    fn handle_control(&mut self, host: HostId, link: LinkId, packet: LinkPacket) -> Result<()> {
        let directory = self.view(host).directory.clone();
        let notary = FakeKeys::of(&self.hosts[host].peer);
        let end = self.link_end(host, link);
        let Some(control) = &mut end.control else {
            if let Some((hello, control)) = end.hello.receive(packet, &directory)? {
                end.control = Some(control);
                let connection = end.connection.clone();
                self.tell_computer(host, |it, now| it.handle_hello(connection, hello, now));
            }
            return Ok(());
        };
        let reaction = control.receive(packet, &directory, &notary)?;
        if control.owes() {
            self.gossip(host);
        }
        match reaction {
            Some(Reaction::Answers(answers)) => self.hear_answers(host, link, answers),
            Some(Reaction::Learn(it)) => self.submit(host, Proposal::Learn(it), ReplyTo::Nobody),
            Some(Reaction::Pinged) => self.send_packet(host, link, CONTROL, LinkPacket::Pong),
            Some(Reaction::Ponged) => {
                self.tell_computer(host, move |computer, now| computer.handle_pong(link, now));
            }
            None => {}
        }
        Ok(())
    }

    fn hang_up(&mut self, link: LinkId, ending: Ending) {
        if std::mem::replace(&mut self.connection(link).broken, true) {
            return;
        }
        let [one, other] = self.connection(link).ends.each_ref().map(|end| end.host);
        self.log(one, || format!("ends {link:?} to {}: {ending:?}", self.hosts[other].peer.name));
        for host in [one, other] {
            self.link_end(host, link).lingers = self.random.bool();
            let (at, ending) = (self.now + self.lag(100), ending.clone());
            let epoch = self.link_end(host, link).epoch;
            self.plan_in((host, epoch), at, move |world| world.notice_end(host, link, ending));
        }
    }

    fn notice_end(&mut self, host: HostId, link: LinkId, ending: Ending) {
        self.end_transfers(host, link);
        let end = self.link_end(host, link);
        if !std::mem::replace(&mut end.is_closed, true) {
            let connection = end.connection.clone();
            self.process(host).links.remove(&link);
            self.tell_computer(host, move |it, now| it.handle_closed(&connection, ending, now));
        }
    }

    fn connections_of(&self, host: HostId) -> Vec<LinkId> {
        self.hosts[host].process.iter().flat_map(|process| &process.links).copied().collect()
    }

    fn link_end(&mut self, host: HostId, link: LinkId) -> &mut End {
        self.connection(link).seen_from(host).0
    }

    fn connection(&mut self, link: LinkId) -> &mut Connection {
        self.connections.get_mut(&link).expect("connections are never forgotten")
    }
}

pub(super) fn packets_in(frames: Vec<u8>) -> impl Iterator<Item = LinkPacket> {
    let mut frames = Bytes::from(frames);
    std::iter::from_fn(move || {
        let header = *frames.first_chunk()?;
        let length = Frame::length(header, MAX_FRAME_BYTES).expect("what was written fits a frame");
        let frame = Frame::new(header, frames.split_to(length).slice(HEADER_BYTES..));
        Some(LinkPacket::decode(frame).expect("what was written can be read"))
    })
}
