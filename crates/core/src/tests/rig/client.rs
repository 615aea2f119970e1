//! What a test asks of the ledger and the queues directly, with no session in between. Each call
//! waits for its answer.

use postroad_model::{
    ComputerOptions, Draft, Message, OutgoingInfo, QueueName, QueueOptions, Redirected, Result,
    RightsChange, User,
};
use postroad_protocol::{
    Committed, Send,
    call::{self, AnyChange, Call},
    import::{Import, Imported},
};

use super::{Answer, HostId, Ticket, World};
use crate::{
    Key, QueueId,
    audit::{Act, Caller, Deed},
    ledger::{Management, Proposal, Work},
    queue::Depth,
};

pub(crate) fn name(text: &str) -> QueueName {
    text.parse().unwrap()
}

/// Bytes that do not compress.
pub(crate) fn noise(bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(bytes as u64).fill(&mut noise);
    noise
}

pub(crate) fn send(to: &str, draft: impl Into<Draft>) -> Send {
    Send { to: to.parse().unwrap(), draft: draft.into() }
}

/// For a sweep whose audit record does not matter.
pub(crate) fn some_act() -> Act {
    Caller::from(User::new("someone", "hq").unwrap()).does(Deed::new("sweep", ""))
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
            act: None,
        }
    }

    pub(crate) fn commit(&mut self, host: HostId, work: Work) -> Result<Committed> {
        self.decide(host, Proposal::Work(work))
    }

    pub(crate) fn decide(&mut self, host: HostId, proposal: Proposal) -> Result<Committed> {
        let ticket = self.propose(host, proposal);
        self.outcome(ticket)
    }

    pub(crate) fn outcome(&mut self, ticket: Ticket) -> Result<Committed> {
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
        let ticket = self.propose(host, Proposal::Call(user.into(), Box::new(call.into())));
        let Answer::Called(answer) = self.take_answer(ticket) else { unreachable!() };
        Ok(serde_json::from_slice(&answer?).unwrap())
    }

    pub(crate) fn pause(&mut self, host: HostId, destination: &str, paused: bool) {
        self.call(host, call::PauseOutgoing { destination: name(destination), paused }).unwrap();
    }

    pub(crate) fn import(&mut self, host: HostId, user: User, import: Import) -> Result<Imported> {
        let ticket = self.propose(host, Proposal::Import(user, Box::new(import)));
        let Answer::Imported(imported) = self.take_answer(ticket) else { unreachable!() };
        imported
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

    pub(crate) fn purge(&mut self, host: HostId, queue: &str) -> Result<u64> {
        let queue = self.view(host).purgeable(&self.admin(host), &name(queue))?;
        let (actor, ticket) = (self.use_queue(host, queue.id)?, self.number());
        self.mail(&actor, move |_, it, _| it.handle_purge(&queue.subqueue, some_act(), ticket));
        let Answer::Purged(count) = self.take_answer(ticket) else { unreachable!() };
        Ok(count)
    }

    pub(crate) fn outgoing(&mut self, host: HostId, destination: &str) -> OutgoingInfo {
        let (number, now) = (self.outgoing_number(host, destination), self.clock(host));
        self.running(host).dispatch.borrow().outgoing()[&number]
            .machine
            .borrow_mut()
            .queue
            .describe(&self.pages(host), now)
    }

    /// How many messages the machines of all queues and journals hold, outgoing ones included.
    pub(crate) fn indexed(&self, host: HostId) -> u64 {
        let dispatch = self.running(host).dispatch.borrow();
        let outgoing = dispatch.outgoing().values();
        let waiting = outgoing.map(|it| {
            let info = it.machine.borrow_mut().queue.describe(&self.pages(host), self.clock(host));
            info.unsent + info.unacknowledged + info.awaiting_receipt
        });
        let depths = dispatch.queues().keys().map(|id| self.depth(host, *id));
        let in_subqueues =
            |depth: &Depth| -> u64 { depth.subqueues.iter().map(|it| it.messages).sum() };
        depths
            .map(|depth| depth.messages + depth.scheduled + in_subqueues(&depth))
            .chain(waiting)
            .sum()
    }

    /// How many entries those machines have in memory.
    pub(crate) fn in_memory(&self, host: HostId) -> usize {
        let dispatch = self.running(host).dispatch.borrow();
        let outgoing = dispatch.outgoing().values().map(|it| it.machine.borrow().queue.in_memory());
        dispatch.queues().values().map(|it| it.machine.borrow().in_memory()).chain(outgoing).sum()
    }

    pub(crate) fn is_sealed_on_disk(&self, host: HostId, queue: &str, message: &Message) -> bool {
        let queue = self.view(host).local(&name(queue)).unwrap().id;
        let key = Key { queue, lookup: message.lookup_id() };
        self.hosts[host].disk.written.messages[&key].envelope.sealed
    }

    pub(crate) fn depth(&self, host: HostId, id: QueueId) -> Depth {
        let dispatch = self.running(host).dispatch.borrow();
        dispatch
            .queues()
            .get(&id)
            .map(|it| it.machine.borrow_mut().depth(&None, &self.pages(host), self.clock(host)))
            .unwrap_or_default()
    }

    pub(crate) fn purge_outgoing(&mut self, host: HostId, destination: &str) -> u64 {
        let (number, ticket) = (self.outgoing_number(host, destination), self.number());
        self.tell_outgoing(host, number, move |queue, _| queue.handle_purge(some_act(), ticket));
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
        self.tell_outgoing(host, number, move |queue, _| {
            queue.handle_redirect(&to, include_in_doubt, some_act(), ticket);
        });
        let Answer::Redirected(done) = self.take_answer(ticket) else { unreachable!() };
        done
    }

    fn outgoing_number(&self, host: HostId, destination: &str) -> u32 {
        self.view(host).require_outgoing(&name(destination)).unwrap()[0]
    }

    pub(super) fn take_answer(&mut self, ticket: Ticket) -> Answer {
        self.run_until_idle();
        self.answers.remove(&ticket).expect("the request has been answered")
    }
}
