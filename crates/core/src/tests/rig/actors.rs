//! A running computer: each machine behind a mailbox, and its outputs carried out.

use std::{collections::BTreeMap, sync::Arc};

use postroad_model::{Class, ComputerId, LookupId, Timestamp};
use postroad_protocol::{Epoch, Signed};

use super::{
    Answer, FakeKeys, HostId, Ticket, World,
    writer::{ReplyTo, Writer},
};
use crate::{
    Computer, Disk, Event, Key, Machines, Outgoing, Queue, QueueId, Recovery, View,
    cluster::{self, Document, LinkId, MemberRecord, Renewal, Topology, Verified},
    ledger::{Proposal, Settlement},
    outgoing,
    policy::Policy,
    queue,
};

pub(super) struct Process {
    pub(super) epoch: Epoch,
    pub(super) view: View,
    pub(super) writer: Writer,
    pub(super) queues: BTreeMap<QueueId, Queue<Ticket, Ticket>>,
    pub(super) outgoing: BTreeMap<u32, Outgoing<Ticket>>,
    pub(super) computer: Computer,
    pub(super) links: BTreeMap<ComputerId, LinkId>,
    topology: Option<Arc<Topology>>,
    renewals: BTreeMap<u32, Renewal>,
    mailboxes: BTreeMap<Actor, Mailbox>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Actor {
    Computer,
    Queue(QueueId),
}

#[derive(Default)]
struct Mailbox {
    waiting: usize,
    /// When the last of those is handled. Nothing overtakes it.
    last_at: Timestamp,
    alarm: Option<Timestamp>,
}

impl World {
    /// Starts a computer from what its disk holds or, if that is empty, from an invite.
    pub(crate) fn start(&mut self, host: HostId) {
        self.log(host, || "starts".into());
        // As the store does when it recovers its log.
        self.hosts[host].disk.sync();
        let (now, epoch) = (self.clock(host), self.random.u64(..));
        let (me, stored) = (self.hosts[host].peer.clone(), &self.hosts[host].disk.written);
        let joins = stored.state.is_empty() && host != 0;
        let state = stored.state.clone().into_iter().collect();
        let mut recovery = Recovery::new((*me).clone(), epoch, state, now).unwrap();
        for (key, stored) in &stored.messages {
            recovery.add(*key, stored.entry.clone()).unwrap();
        }
        let Machines { mut ledger, queues, outgoing } = recovery.finish();
        // A new key comes with an invite too.
        let is_rekeyed =
            ledger.view().directory.get(me.id).is_some_and(|it| it.generation() < me.generation);
        if joins || is_rekeyed {
            for verified in self.view(0).directory.documents() {
                let proposal = Proposal::Learn(Box::new(verified.clone()));
                self.with_context(host, |context| ledger.decide(proposal, context));
            }
        }
        let record = MemberRecord {
            founder: me == self.hosts[0].peer,
            epoch,
            started_at: self.wall_clock(host),
            live_epochs: ledger.live_epochs(),
            ..FakeKeys::blank_record(&me)
        };
        let view = ledger.view().clone();
        let ids: Vec<QueueId> = queues.keys().copied().collect();
        let writer = self.new_writer(ledger);
        self.hosts[host].process = Some(Process {
            epoch,
            computer: Computer::new(record, self.hosts[host].position.clone(), view.clone()),
            view,
            writer,
            queues,
            outgoing,
            links: BTreeMap::new(),
            topology: None,
            renewals: BTreeMap::new(),
            mailboxes: BTreeMap::new(),
        });
        self.poll(host, Actor::Computer);
        ids.into_iter().for_each(|id| self.tell_queue(host, id, |_, _| ()));
    }

    /// Ends the process at once. What it has written stays.
    pub(crate) fn kill(&mut self, host: HostId) {
        self.log(host, || "stops".into());
        self.hosts[host].power_fails_at = None;
        self.hosts[host].disk.apply();
        if let Some(process) = self.hosts[host].process.take() {
            process.links.into_values().for_each(|link| self.break_link(link));
        }
    }

    pub(crate) fn lose_power(&mut self, host: HostId) {
        self.kill(host);
        self.hosts[host].power_failed_at = Some(self.now);
        self.hosts[host].disk.lose_power(&mut self.random);
    }

    pub(crate) fn restart(&mut self, host: HostId) {
        self.lose_power(host);
        self.start(host);
    }

    /// Signs a document, and has a computer learn it.
    pub(crate) fn publish(&mut self, host: HostId, document: Document) {
        let signed = Signed { document: document.to_text(), signature: String::new() };
        let verified = Box::new(Verified { document, signed });
        self.submit(host, Proposal::Learn(verified), ReplyTo::Nobody);
    }

    pub(crate) fn tell_queue(
        &mut self,
        host: HostId,
        id: QueueId,
        mail: impl FnOnce(&mut Queue<Ticket, Ticket>, Timestamp) + 'static,
    ) {
        self.mail(host, Actor::Queue(id), move |process, _, now| {
            if let Some(queue) = process.queues.get_mut(&id) {
                mail(queue, now);
            }
        });
    }

    pub(crate) fn tell_outgoing(
        &mut self,
        host: HostId,
        number: u32,
        mail: impl FnOnce(&mut Outgoing<Ticket>, &dyn Policy, Timestamp) + 'static,
    ) {
        self.mail(host, Actor::Queue(QueueId::Outgoing(number)), move |process, policy, now| {
            if let Some(queue) = process.outgoing.get_mut(&number) {
                mail(queue, policy, now);
            }
        });
    }

    pub(super) fn tell_computer(
        &mut self,
        host: HostId,
        mail: impl FnOnce(&mut Computer, Timestamp) + 'static,
    ) {
        self.mail(host, Actor::Computer, |process, _, now| mail(&mut process.computer, now));
    }

    /// The machine of a queue or journal, made if need be.
    pub(crate) fn queue(&mut self, host: HostId, id: QueueId) -> &mut Queue<Ticket, Ticket> {
        let now = self.clock(host);
        let Process { queues, view, .. } = self.process(host);
        queues.entry(id).or_insert_with(|| {
            let mut queue = Queue::new(id);
            queue.handle_event(Event::Configured(view.catalog.rules(id)), now);
            queue
        })
    }

    pub(super) fn deliver_events(&mut self, host: HostId, id: QueueId, events: Vec<Event>) {
        let QueueId::Outgoing(number) = id else {
            self.queue(host, id);
            return self.tell_queue(host, id, |queue, now| {
                events.into_iter().for_each(|event| queue.handle_event(event, now));
            });
        };
        let now = self.clock(host);
        let Process { outgoing, topology, epoch, .. } = self.process(host);
        if let Some(Event::OutgoingConfigured(record)) = events.first() {
            outgoing.entry(number).or_insert_with(|| {
                let mut queue = Outgoing::new(record.clone(), *epoch);
                topology.iter().for_each(|topology| queue.handle_topology(topology, now));
                queue
            });
        }
        if events.contains(&Event::Gone) {
            outgoing.remove(&number);
        }
        self.tell_outgoing(host, number, |queue, _, now| {
            events.into_iter().for_each(|event| queue.handle_event(event, now));
        });
    }

    fn mail(
        &mut self,
        host: HostId,
        actor: Actor,
        mail: impl FnOnce(&mut Process, &dyn Policy, Timestamp) + 'static,
    ) {
        let earliest = self.now + self.lag(1);
        let mailbox = self.mailbox(host, actor);
        mailbox.waiting += 1;
        mailbox.last_at = mailbox.last_at.max(earliest);
        let at = mailbox.last_at;
        self.plan_on(host, at, move |world| {
            let (now, policy) = (world.clock(host), world.hosts[host].policy.clone());
            mail(world.process(host), &*policy, now);
            let mailbox = world.mailbox(host, actor);
            mailbox.waiting -= 1;
            // An actor may take any number of messages before it polls.
            if mailbox.waiting == 0 || world.random.bool() {
                world.poll(host, actor);
            }
        });
    }

    fn mailbox(&mut self, host: HostId, actor: Actor) -> &mut Mailbox {
        self.process(host).mailboxes.entry(actor).or_default()
    }

    fn poll(&mut self, host: HostId, actor: Actor) {
        let now = self.clock(host);
        let deadline = match actor {
            Actor::Computer => self.poll_computer(host, now),
            Actor::Queue(QueueId::Outgoing(number)) => self.poll_outgoing(host, number, now),
            Actor::Queue(id) => self.poll_queue(host, id, now),
        };
        let Some(deadline) = deadline else { return };
        assert!(deadline > now, "{actor:?} would be polled without pause");
        // As in a real process, a sleep lasts its length whatever happens to the clock.
        let at = self.now + deadline.since(now);
        let alarm = &mut self.mailbox(host, actor).alarm;
        if alarm.is_none_or(|alarm| at < alarm) {
            *alarm = Some(at);
            self.plan_on(host, at, move |world| {
                if world.mailbox(host, actor).alarm.take_if(|alarm| *alarm == at).is_some() {
                    world.poll(host, actor);
                }
            });
        }
    }

    fn poll_queue(&mut self, host: HostId, id: QueueId, now: Timestamp) -> Option<Timestamp> {
        let queue = self.process(host).queues.get_mut(&id)?;
        let (outputs, deadline) = (queue.poll(now), queue.next_deadline());
        for output in outputs {
            match output {
                queue::Output::Read(ticket, found) => self.answer(ticket, Answer::Read(found)),
                queue::Output::Purged(ticket, count) => self.answer(ticket, Answer::Purged(count)),
                queue::Output::Propose(proposal) => self.submit(host, proposal, ReplyTo::Nobody),
            }
        }
        deadline
    }

    fn poll_outgoing(&mut self, host: HostId, number: u32, now: Timestamp) -> Option<Timestamp> {
        let queue = self.process(host).outgoing.get_mut(&number)?;
        let (outputs, deadline) = (queue.poll(now), queue.next_deadline(now));
        for output in outputs {
            match output {
                outgoing::Output::Load(lookups) => self.load(host, number, lookups),
                outgoing::Output::Transmit { link, urgency, transfer } => {
                    self.transmit(host, link, urgency, transfer);
                }
                outgoing::Output::Want(peer) => {
                    self.tell_computer(host, move |computer, _| computer.handle_want(peer));
                }
                outgoing::Output::Propose(proposal) => {
                    self.note_giving_up(host, &proposal);
                    self.submit(host, proposal, ReplyTo::Nobody);
                }
                outgoing::Output::Done(ticket, done) => {
                    self.answer(ticket, Answer::Redirected(done));
                }
            }
        }
        deadline
    }

    fn poll_computer(&mut self, host: HostId, now: Timestamp) -> Option<Timestamp> {
        let computer = &mut self.process(host).computer;
        let (outputs, deadline) = (computer.poll(now), computer.next_deadline());
        for output in outputs {
            match output {
                cluster::Output::Dial { peer, .. } => self.dial(host, peer),
                cluster::Output::Close { link, .. } => self.break_link(link),
                cluster::Output::Publish(record) => self.publish(host, Document::Member(record)),
                cluster::Output::Propose(proposal) => self.submit(host, proposal, ReplyTo::Nobody),
                cluster::Output::Problem(problem) => self.hosts[host].problems.push(problem),
                cluster::Output::Topology(topology) => {
                    let process = self.process(host);
                    process.topology = Some(topology.clone());
                    for number in process.outgoing.keys().copied().collect::<Vec<_>>() {
                        let topology = topology.clone();
                        self.tell_outgoing(host, number, move |queue, _, now| {
                            queue.handle_topology(&topology, now);
                        });
                    }
                }
            }
        }
        deadline
    }

    fn load(&mut self, host: HostId, number: u32, lookups: Vec<LookupId>) {
        let at = self.now + self.lag(2);
        self.plan_on(host, at, move |world| {
            let (disk, queue) = (&world.hosts[host].disk, QueueId::Outgoing(number));
            let read = |lookup| (lookup, disk.message(Key { queue, lookup }));
            let mut loaded: Vec<_> = lookups.into_iter().map(read).collect();
            let (keys, now) = (FakeKeys::of(&world.hosts[host].peer), world.clock(host));
            let Process { renewals, view, .. } = world.process(host);
            for stored in loaded.iter_mut().filter_map(|(_, stored)| stored.as_mut()) {
                renewals.entry(number).or_default().renew(number, stored, view, &keys, now);
            }
            world.tell_outgoing(host, number, |queue, policy, now| {
                queue.handle_loaded(loaded, policy, now);
            });
        });
    }

    fn note_giving_up(&mut self, host: HostId, proposal: &Proposal) {
        let Proposal::Settle { outgoing, messages } = proposal else { return };
        for (lookup, settlement) in messages {
            let key = Key { queue: QueueId::Outgoing(*outgoing), lookup: *lookup };
            if let Settlement::Failed(_) = settlement
                && let Some(stored) = self.hosts[host].disk.message(key)
                && stored.envelope.class == Class::NORMAL
            {
                self.seen.given_up.insert((stored.envelope.draft.app_specific, host));
            }
        }
    }

    pub(super) fn answer(&mut self, ticket: Ticket, answer: Answer) {
        assert!(self.answers.insert(ticket, answer).is_none(), "a request was answered twice");
    }
}
