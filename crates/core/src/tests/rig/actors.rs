//! A running computer: each machine behind a mailbox, and its outputs carried out.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    sync::Arc,
};

use postroad_model::{Class, LookupId, Result, Timestamp};
use postroad_protocol::{Epoch, Signed, Tenure};

use super::{
    Answer, FakeKeys, FakePages, HostId, Ticket, World,
    asking::Loaded,
    mailbox::{Actor, Mailbox},
    sessions::{Client, Conversation, ReadTicket},
    writer::{ReplyTo, Writer},
};
use crate::{
    Computer, Disk, Event, Key, Machines, Outgoing, Queue, QueueId, Recovery, View,
    cluster::{Candidate, Document, LinkId, MemberRecord, Renewal, Rerouted, Topology, Verified},
    dispatch::{Actors, Dispatch},
    ledger::{Disposition, Proposal},
    outgoing, queue,
    session::Resources,
};

type QueueMachine = Queue<ReadTicket, Ticket>;
pub(super) type QueueMailbox = Mailbox<QueueMachine>;
type OutgoingMailbox = Mailbox<OutgoingState>;

pub(super) struct Process {
    pub(super) epoch: Epoch,
    pub(super) tenure: Option<Tenure>,
    /// Whether another replica has taken the lead from it.
    pub(super) is_deposed: bool,
    pub(super) view: View,
    pub(super) writer: Writer,
    /// Counted, so that it can be borrowed beside the world that it acts on.
    pub(super) dispatch: Rc<RefCell<Dispatch<QueueMailbox, OutgoingMailbox>>>,
    pub(super) computer: Computer,
    /// Its connections, whether or not they have become links.
    pub(super) links: BTreeSet<LinkId>,
    pub(super) resources: Resources,
    pub(super) conversations: BTreeMap<Client, Conversation>,
    computer_mailbox: Mailbox<()>,
    topology: Arc<Topology>,
}

pub(super) struct OutgoingState {
    pub(super) queue: Outgoing<Ticket>,
    number: u32,
    renewal: Renewal,
}

/// One computer of the world, as `Dispatch` sees it.
struct ActorsOf<'a>(&'a mut World, HostId);

impl Actors for ActorsOf<'_> {
    type Read = ReadTicket;
    type Purge = Ticket;
    type Redirect = Ticket;
    type QueueMailbox = QueueMailbox;
    type OutgoingMailbox = OutgoingMailbox;

    fn epoch(&self) -> Epoch {
        self.0.running(self.1).epoch
    }

    fn view(&self) -> View {
        self.0.view(self.1).clone()
    }

    fn publish(&mut self, view: View) {
        let Self(world, host) = self;
        world.process(*host).view = view.clone();
        world.show_view_to_sessions(*host);
        world.tell_computer(*host, |computer, now| computer.handle_view(view, now));
        world.gossip(*host);
    }

    fn start_queue(&mut self, machine: QueueMachine) -> QueueMailbox {
        let actor = Actor::new(self.1, machine, World::poll_queue);
        self.0.mail(&actor, |_, _, _| ());
        actor
    }

    fn start_outgoing(&mut self, number: u32, queue: Outgoing<Ticket>) -> OutgoingMailbox {
        let state = OutgoingState { queue, number, renewal: Renewal::default() };
        let actor = Actor::new(self.1, state, World::poll_outgoing);
        self.0.tell_topology(&actor);
        actor
    }

    fn tell_queue(&mut self, actor: &QueueMailbox, events: Vec<Event>) {
        self.0.mail(actor, |_, queue, now| {
            events.into_iter().for_each(|event| queue.handle_event(event, now));
        });
    }

    fn tell_outgoing(&mut self, actor: &OutgoingMailbox, events: Vec<Event>) {
        self.0.mail(actor, |_, state, now| {
            events.into_iter().for_each(|event| state.queue.handle_event(event, now));
        });
    }

    fn stop_queue(&mut self, actor: QueueMailbox) {
        actor.close();
    }

    fn stop_outgoing(&mut self, actor: OutgoingMailbox) {
        actor.close();
    }
}

impl World {
    /// Starts a computer from what its disk holds or, if that is empty, from an invite.
    pub(crate) fn start(&mut self, host: HostId) {
        self.log(host, || "starts".into());
        // As the store does when it recovers its log.
        self.hosts[host].disk.sync();
        let epoch = self.random.u64(..);
        let tenure = self.begin_term(host, epoch);
        let (me, stored) = (self.hosts[host].peer.clone(), &self.hosts[host].disk.written);
        let joins = stored.state.is_empty() && host != 0;
        let state = stored.state.clone().into_iter().collect();
        let mut recovery = Recovery::new((*me).clone(), epoch, state).unwrap();
        for (group, summary) in &stored.summaries {
            recovery.add(group, summary).unwrap();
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
            tenure,
            started_at: self.wall_clock(host),
            live_epochs: ledger.live_epochs(),
            ..FakeKeys::blank_record(&me)
        };
        let view = ledger.view().clone();
        let computer = Computer::new(record, self.hosts[host].location.clone(), view.clone());
        let (dispatch, mailbox) = (Rc::default(), Actor::new(host, (), Self::poll_computer));
        self.hosts[host].process = Some(Process {
            epoch,
            tenure,
            is_deposed: false,
            view,
            writer: self.new_writer(ledger),
            dispatch: Rc::clone(&dispatch),
            topology: Arc::new(computer.topology().clone()),
            computer,
            links: BTreeSet::new(),
            resources: Resources::default(),
            conversations: BTreeMap::new(),
            computer_mailbox: mailbox.clone(),
        });
        dispatch.borrow_mut().start(queues, outgoing, &mut ActorsOf(self, host));
        self.poll(&mailbox);
    }

    /// Ends the process at once. What it has written stays.
    pub(crate) fn kill(&mut self, host: HostId) {
        self.log(host, || "stops".into());
        self.hosts[host].power_fails_at = None;
        self.hosts[host].disk.apply();
        if let Some(process) = self.hosts[host].process.take() {
            process.links.into_iter().for_each(|link| self.break_link(link));
            self.end_term(host);
        }
    }

    pub(crate) fn lose_power(&mut self, host: HostId) {
        self.kill(host);
        // Replicas hold nothing unsynced, so they are excused nothing.
        if self.hosts[host].replicas.is_none() {
            self.hosts[host].power_failed_at = Some(self.now);
            self.hosts[host].disk.lose_power(&mut self.random);
        }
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

    /// Does nothing if the queue has no machine.
    pub(crate) fn tell_queue(
        &mut self,
        host: HostId,
        id: QueueId,
        mail: impl FnOnce(&mut QueueMachine, Timestamp) + 'static,
    ) {
        let actor = self.running(host).dispatch.borrow().queues().get(&id).cloned();
        if let Some(actor) = actor {
            self.mail(&actor, |_, queue, now| mail(queue, now));
        }
    }

    pub(crate) fn tell_outgoing(
        &mut self,
        host: HostId,
        number: u32,
        mail: impl FnOnce(&mut Outgoing<Ticket>, Timestamp) + 'static,
    ) {
        let actor = self.running(host).dispatch.borrow().outgoing().get(&number).cloned();
        if let Some(actor) = actor {
            self.mail(&actor, move |_, state, now| mail(&mut state.queue, now));
        }
    }

    pub(super) fn tell_computer(
        &mut self,
        host: HostId,
        mail: impl FnOnce(&mut Computer, Timestamp) + 'static,
    ) {
        let actor = self.running(host).computer_mailbox.clone();
        self.mail(&actor, move |world, (), now| mail(&mut world.process(host).computer, now));
    }

    pub(crate) fn has_machine(&self, host: HostId, id: QueueId) -> bool {
        let dispatch = self.running(host).dispatch.borrow();
        match id {
            QueueId::Outgoing(number) => dispatch.outgoing().contains_key(&number),
            _ => dispatch.queues().contains_key(&id),
        }
    }

    pub(crate) fn use_queue(&mut self, host: HostId, id: QueueId) -> Result<QueueMailbox> {
        let (dispatch, view) = (self.running(host).dispatch.clone(), self.view(host).clone());
        let start = |machine| ActorsOf(self, host).start_queue(machine);
        dispatch.borrow_mut().use_queue(id, &view, start).cloned()
    }

    pub(super) fn deliver(
        &mut self,
        host: HostId,
        changed: Option<View>,
        events: BTreeMap<QueueId, Vec<Event>>,
    ) {
        let dispatch = self.running(host).dispatch.clone();
        dispatch.borrow_mut().deliver(changed, events, &mut ActorsOf(self, host));
    }

    fn tell_topology(&mut self, actor: &OutgoingMailbox) {
        let topology = self.running(actor.host).topology.clone();
        self.mail(actor, move |_, state, now| state.queue.handle_topology(&topology, now));
    }

    fn poll_queue(&mut self, actor: &QueueMailbox, now: Timestamp) -> Option<Timestamp> {
        let (host, mut queue) = (actor.host, actor.machine.borrow_mut());
        let (outputs, deadline) =
            (queue.poll(&self.pages(host), now, self.wall_clock(host)), queue.next_deadline());
        for output in outputs {
            match output {
                queue::Output::Read(ticket, found) => self.found(ticket, found),
                queue::Output::Purged(ticket, count) => self.answer(ticket, Answer::Purged(count)),
                queue::Output::Propose(proposal) => self.submit(host, proposal, ReplyTo::Nobody),
            }
        }
        deadline
    }

    fn poll_outgoing(&mut self, actor: &OutgoingMailbox, now: Timestamp) -> Option<Timestamp> {
        let (host, OutgoingState { queue, number, .. }) =
            (actor.host, &mut *actor.machine.borrow_mut());
        // The disk is lent, so that it can be read beside the world that the claims change.
        let disk = std::mem::take(&mut self.hosts[host].disk);
        let pages = FakePages(&disk, self.sizes);
        let outputs = queue.poll(&pages, now, &mut |link, it| self.claim(host, link, *number, it));
        self.hosts[host].disk = disk;
        let deadline = queue.next_deadline(now);
        for output in outputs {
            match output {
                outgoing::Output::Load(lookups) => self.load(actor.clone(), lookups),
                outgoing::Output::Transmit { link, urgency, transmission } => {
                    self.transmit(host, link, urgency, *transmission);
                }
                outgoing::Output::Withdraw { link, urgency, number: withdrawn } => {
                    self.withdraw(host, link, urgency, *number, withdrawn);
                }
                outgoing::Output::Want(peer) => {
                    let asker = *number;
                    self.tell_computer(host, move |it, _| it.handle_want_of(asker, peer));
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

    pub(super) fn spread_topology(&mut self, host: HostId, topology: Arc<Topology>, to: &Rerouted) {
        self.process(host).topology = topology;
        let dispatch = self.running(host).dispatch.clone();
        for actor in dispatch.borrow().rerouted(to, self.view(host)) {
            self.seen.rerouted += 1;
            self.tell_topology(actor);
        }
    }

    fn load(&mut self, actor: OutgoingMailbox, lookups: Vec<LookupId>) {
        let (host, at) = (actor.host, self.now + self.lag(2));
        self.plan_on(host, at, move |world| {
            let queue = QueueId::Outgoing(actor.machine.borrow().number);
            let mut loaded = world.read_messages(host, queue, lookups);
            world.mail(&actor.clone(), move |world, state, now| {
                let keys = FakeKeys::of(&world.hosts[host].peer);
                for stored in loaded.iter_mut().filter_map(|(_, stored)| stored.as_mut()) {
                    state.renewal.renew(state.number, stored, world.view(host), &keys, now);
                }
                let hops = state.queue.candidates().to_vec();
                match world.hosts[host].plugin.route {
                    Some(_) => world.route_later(actor, loaded, hops),
                    None => state.queue.handle_loaded(world.route(host, loaded, &hops), now),
                }
            });
        });
    }

    /// The machine goes on with its other mail while the plugin is asked.
    fn route_later(&mut self, actor: OutgoingMailbox, loaded: Loaded, hops: Vec<Candidate>) {
        let (host, at) = (actor.host, self.now + self.lag(2));
        let revision = self.hosts[host].plugin.revision;
        self.plan_on(host, at, move |world| {
            let mut routed = world.route(host, loaded, &hops);
            world.mail(&actor, move |world, state, now| {
                if world.hosts[host].plugin.revision != revision {
                    routed.iter_mut().for_each(|(.., routing)| *routing = None);
                }
                state.queue.handle_loaded(routed, now);
            });
        });
    }

    pub(super) fn read_messages(
        &self,
        host: HostId,
        queue: QueueId,
        lookups: Vec<LookupId>,
    ) -> Loaded {
        let read = |lookup| (lookup, self.hosts[host].disk.message(Key { queue, lookup }));
        lookups.into_iter().map(read).collect()
    }

    fn note_giving_up(&mut self, host: HostId, proposal: &Proposal) {
        let Proposal::Dispose { outgoing, messages } = proposal else { return };
        for (lookup, disposition) in messages {
            let key = Key { queue: QueueId::Outgoing(*outgoing), lookup: *lookup };
            if let Disposition::Failed(_) = disposition
                && !self.running(host).is_deposed
                && let Some(stored) = self.hosts[host].disk.message(key)
                && stored.envelope.class == Class::NORMAL
                && stored.envelope.draft.property_list.copy_of().is_none()
            {
                self.seen.given_up.insert((stored.envelope.draft.app_specific, host));
            }
        }
    }

    pub(super) fn answer(&mut self, ticket: Ticket, answer: Answer) {
        assert!(self.answers.insert(ticket, answer).is_none(), "a request was answered twice");
    }
}
