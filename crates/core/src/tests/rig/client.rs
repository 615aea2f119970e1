//! What applications and administrators do. Each call waits for its answer.

use std::time::Duration;

use postroad_model::{
    ComputerOptions, Draft, LookupId, Message, OutgoingInfo, QueueName, QueueOptions, Redirected,
    Result, RightsChange, Select, User,
};
use postroad_protocol::{
    ActionKind, Committed, Position, Read, ReadMode, Send,
    call::{self, AnyChange, Call},
};

use super::{Answer, HostId, Ticket, World};
use crate::{
    Access, Disk, Key, Parting, QueueId, ReaderId,
    ledger::{Management, Proposal, Settlement, Work},
    queue::{Depth, ReadRequest},
};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Reader {
    pub(crate) host: HostId,
    pub(crate) queue: QueueId,
    pub(crate) id: ReaderId,
}

impl Reader {
    pub(crate) fn settlement(self, lookup: LookupId, action: ActionKind) -> Settlement {
        let key = Key { queue: self.queue, lookup };
        Settlement { key, reader: self.id, action, is_attempt: true }
    }
}

pub(crate) fn name(text: &str) -> QueueName {
    text.parse().unwrap()
}

pub(crate) fn send(to: &str, draft: impl Into<Draft>) -> Send {
    Send { to: to.parse().unwrap(), draft: draft.into() }
}

impl World {
    pub(crate) fn admin(&self, host: HostId) -> User {
        User::new(User::ADMIN, &self.hosts[host].peer.name).unwrap()
    }

    /// Work of the computer's administrator that does nothing yet.
    pub(crate) fn work(&self, host: HostId) -> Work {
        Work {
            user: self.admin(host),
            sends: Vec::new(),
            settlements: Vec::new(),
            transactional: false,
            idempotency_key: None,
        }
    }

    pub(crate) fn commit(&mut self, host: HostId, work: Work) -> Result<Committed> {
        self.decide(host, Proposal::Work(work))
    }

    pub(crate) fn decide(&mut self, host: HostId, proposal: Proposal) -> Result<Committed> {
        let ticket = self.propose(host, proposal);
        let Answer::Decided(outcome) = self.take_answer(ticket) else { unreachable!() };
        outcome
    }

    pub(crate) fn manage(&mut self, host: HostId, order: Management) -> Result<Committed> {
        self.decide(host, Proposal::Manage(self.admin(host), Box::new(order)))
    }

    /// Has the computer's administrator make a change.
    pub(crate) fn call<C: Call + Into<AnyChange>>(
        &mut self,
        host: HostId,
        call: C,
    ) -> Result<C::Answer> {
        self.call_as(host, self.admin(host), call)
    }

    pub(crate) fn call_as<C: Call + Into<AnyChange>>(
        &mut self,
        host: HostId,
        user: User,
        call: C,
    ) -> Result<C::Answer> {
        let ticket = self.propose(host, Proposal::Call(user, Box::new(call.into())));
        let Answer::Called(answer) = self.take_answer(ticket) else { unreachable!() };
        Ok(serde_json::from_slice(&answer?).unwrap())
    }

    pub(crate) fn pause(&mut self, host: HostId, destination: &str, paused: bool) {
        self.call(host, call::PauseOutgoing { destination: name(destination), paused }).unwrap();
    }

    pub(crate) fn create(&mut self, host: HostId, queue: &str, options: QueueOptions) {
        self.call(host, call::CreateQueue { queue: name(queue), options }).unwrap();
    }

    pub(crate) fn set_queue(&mut self, host: HostId, queue: &str, options: QueueOptions) {
        self.call(host, call::SetQueue { queue: name(queue), options }).unwrap();
    }

    pub(crate) fn delete(&mut self, host: HostId, queue: &str) {
        self.call(host, call::DeleteQueue { queue: name(queue) }).unwrap();
    }

    pub(crate) fn change_rights(
        &mut self,
        host: HostId,
        queue: &str,
        change: RightsChange,
        principal: &str,
        right: &str,
    ) {
        let (queue, principal) = (Some(name(queue)), principal.to_owned());
        let rights = vec![right.parse().unwrap()];
        self.call(host, call::ChangeRights { queue, change, principal, rights }).unwrap();
    }

    pub(crate) fn set_computer(&mut self, host: HostId, options: ComputerOptions) {
        self.call(host, call::SetComputer { options }).unwrap();
    }

    pub(crate) fn try_send(
        &mut self,
        host: HostId,
        to: &str,
        draft: impl Into<Draft>,
    ) -> Result<Committed> {
        self.commit(host, Work { sends: vec![send(to, draft)], ..self.work(host) })
    }

    pub(crate) fn send(&mut self, host: HostId, to: &str, draft: impl Into<Draft>) -> Committed {
        self.try_send(host, to, draft).unwrap()
    }

    /// Sends one message in a transaction of its own.
    pub(crate) fn pay(&mut self, host: HostId, to: &str, draft: impl Into<Draft>) -> Committed {
        self.transact(host, vec![send(to, draft)]).unwrap()
    }

    pub(crate) fn transact(&mut self, host: HostId, sends: Vec<Send>) -> Result<Committed> {
        self.commit(host, Work { sends, transactional: true, ..self.work(host) })
    }

    pub(crate) fn try_open(
        &mut self,
        host: HostId,
        queue: &str,
        access: Access,
        exclusive: bool,
    ) -> Result<Reader> {
        let (queue, id) = (self.view(host).local(&name(queue))?, ReaderId(self.number()));
        let actor = self.use_queue(host, queue.id)?;
        actor.machine.borrow_mut().handle_open(id, queue.subqueue, access, exclusive)?;
        Ok(Reader { host, queue: queue.id, id })
    }

    pub(crate) fn open(&mut self, host: HostId, queue: &str) -> Reader {
        self.try_open(host, queue, Access::Receive, false).unwrap()
    }

    pub(crate) fn close(&mut self, reader: Reader) {
        self.part(reader, Parting::Closed);
    }

    pub(crate) fn part(&mut self, Reader { host, queue, id }: Reader, parting: Parting) {
        self.decide(host, Proposal::CloseReader { queue, reader: id, parting }).unwrap();
    }

    /// Starts a read, and does not wait.
    pub(crate) fn begin_read(
        &mut self,
        reader: Reader,
        position: Position,
        mode: ReadMode,
        count: u32,
        wait: Duration,
    ) -> Ticket {
        let (ticket, read) = (self.number(), Read { handle: 0, position, mode, count, wait });
        if !self.has_machine(reader.host, reader.queue) {
            self.answer(ticket, Answer::Read(Err(crate::queue::deleted())));
        }
        self.tell_queue(reader.host, reader.queue, move |queue, now| {
            queue.handle_read(ReadRequest { reader: reader.id, read, ticket }, now);
        });
        ticket
    }

    pub(crate) fn end_read(&mut self, reader: Reader, ticket: Ticket) -> Result<Vec<Message>> {
        let Answer::Read(found) = self.take_answer(ticket) else { unreachable!() };
        Ok(found?.into_iter().map(|(lookup, _)| self.message(reader, lookup).unwrap()).collect())
    }

    pub(crate) fn message(&self, reader: Reader, lookup: LookupId) -> Option<Message> {
        let stored = self.hosts[reader.host].disk.message(Key { queue: reader.queue, lookup })?;
        Some(stored.to_message(lookup, self.clock(reader.host)))
    }

    pub(crate) fn read(
        &mut self,
        reader: Reader,
        position: Position,
        mode: ReadMode,
    ) -> Result<Option<Message>> {
        let ticket = self.begin_read(reader, position, mode, 1, Duration::ZERO);
        Ok(self.end_read(reader, ticket)?.pop())
    }

    /// Takes hold of the first message.
    pub(crate) fn hold(&mut self, reader: Reader) -> Message {
        let first = self.read(reader, Position::Select(Select::First), ReadMode::Transactional);
        first.unwrap().expect("a message is available")
    }

    pub(crate) fn act(
        &mut self,
        reader: Reader,
        message: &Message,
        action: ActionKind,
    ) -> Result<Committed> {
        let settlements = vec![reader.settlement(message.lookup_id(), action)];
        self.commit(reader.host, Work { settlements, ..self.work(reader.host) })
    }

    pub(crate) fn abort(&mut self, Reader { host, queue, .. }: Reader, message: &Message) {
        let messages = vec![message.lookup_id()];
        self.decide(host, Proposal::Abort { queue, messages, beside_others: false }).unwrap();
    }

    /// Takes the first message of a queue, and settles it.
    pub(crate) fn take(&mut self, host: HostId, queue: &str, action: ActionKind) -> Message {
        let reader = self.open(host, queue);
        let message = self.hold(reader);
        self.act(reader, &message, action).unwrap();
        self.close(reader);
        message
    }

    pub(crate) fn receive(&mut self, host: HostId, queue: &str) -> Message {
        self.take(host, queue, ActionKind::Confirm)
    }

    /// Every message that a reader of the queue can see, in order.
    pub(crate) fn peek_all(&mut self, host: HostId, queue: &str) -> Vec<Message> {
        let reader = self.try_open(host, queue, Access::Peek, false).unwrap();
        let mut all: Vec<Message> = Vec::new();
        loop {
            let select = all.last().map_or(Select::First, |last| Select::After(last.lookup_id()));
            let position = Position::Select(select);
            let ticket = self.begin_read(reader, position, ReadMode::Peek, 1000, Duration::ZERO);
            let page = self.end_read(reader, ticket).unwrap();
            if page.is_empty() {
                self.close(reader);
                return all;
            }
            all.extend(page);
        }
    }

    /// The bodies of those.
    pub(crate) fn texts(&mut self, host: HostId, queue: &str) -> Vec<String> {
        self.peek_all(host, queue).iter().map(|it| it.text().unwrap().into_owned()).collect()
    }

    pub(crate) fn purge(&mut self, host: HostId, queue: &str) -> Result<u64> {
        let queue = self.view(host).purgeable(&self.admin(host), &name(queue))?;
        let (actor, ticket) = (self.use_queue(host, queue.id)?, self.number());
        self.mail(&actor, move |_, it, _| it.handle_purge(&queue.subqueue, ticket));
        let Answer::Purged(count) = self.take_answer(ticket) else { unreachable!() };
        Ok(count)
    }

    pub(crate) fn outgoing(&mut self, host: HostId, destination: &str) -> OutgoingInfo {
        let (number, now) = (self.outgoing_number(host, destination), self.clock(host));
        self.running(host).dispatch.borrow().outgoing()[&number]
            .machine
            .borrow()
            .queue
            .describe(now)
    }

    /// How many messages the machines of all queues and journals hold, outgoing ones included.
    pub(crate) fn indexed(&self, host: HostId) -> u64 {
        let dispatch = self.running(host).dispatch.borrow();
        let outgoing = dispatch.outgoing().values();
        let waiting = outgoing.map(|it| it.machine.borrow().queue.lookups().count() as u64);
        let depths = dispatch.queues().keys().map(|id| self.depth(host, *id));
        let in_subqueues =
            |depth: &Depth| -> u64 { depth.subqueues.iter().map(|it| it.messages).sum() };
        depths.map(|depth| depth.messages + in_subqueues(&depth)).chain(waiting).sum()
    }

    pub(crate) fn depth(&self, host: HostId, id: QueueId) -> Depth {
        self.running(host).dispatch.borrow().queues()[&id].machine.borrow().depth(&None)
    }

    pub(crate) fn purge_outgoing(&mut self, host: HostId, destination: &str) -> u64 {
        let (number, ticket) = (self.outgoing_number(host, destination), self.number());
        self.tell_outgoing(host, number, move |queue, _, _| queue.handle_purge(ticket));
        let Answer::Redirected(done) = self.take_answer(ticket) else { unreachable!() };
        done.redirected
    }

    pub(crate) fn redirect(
        &mut self,
        host: HostId,
        destination: &str,
        to: &str,
        include_in_doubt: bool,
    ) -> Redirected {
        let (number, ticket) = (self.outgoing_number(host, destination), self.number());
        let to = self.view(host).redirect_target(&name(to)).unwrap();
        self.tell_outgoing(host, number, move |queue, _, _| {
            queue.handle_redirect(&to, include_in_doubt, ticket);
        });
        let Answer::Redirected(done) = self.take_answer(ticket) else { unreachable!() };
        done
    }

    fn outgoing_number(&self, host: HostId, destination: &str) -> u32 {
        self.view(host).require_outgoing(&name(destination)).unwrap()[0]
    }

    fn take_answer(&mut self, ticket: Ticket) -> Answer {
        self.settle();
        self.answers.remove(&ticket).expect("the request has been answered")
    }
}
