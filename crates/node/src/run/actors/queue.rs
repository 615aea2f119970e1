//! The actor of a queue, a journal or a dead-letter queue.

use std::sync::Arc;

use postroad_core::{Queue, queue::Output, session::PendingRead};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::oneshot;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::alarm::Alarm;
use crate::{
    clock::{Clock, wall_time},
    run::handles::{QueueMessage, ReadTicket, StorePages, Writer},
};

pub(crate) type QueueMachine = Queue<ReadTicket, oneshot::Sender<u64>>;

pub(super) struct QueueActor {
    pub(super) clock: Arc<Clock>,
    pub(super) writer: Writer,
    pub(super) pages: Arc<StorePages>,
    pub(super) _alive: TaskTrackerToken,
}

pub(super) struct State {
    machine: Box<QueueMachine>,
    alarm: Alarm,
    is_removing: bool,
}

impl Actor for QueueActor {
    type Msg = QueueMessage;
    type State = State;
    type Arguments = Box<QueueMachine>;

    async fn pre_start(
        &self,
        _: ActorRef<QueueMessage>,
        machine: Box<QueueMachine>,
    ) -> Result<State, ActorProcessingErr> {
        Ok(State { machine, alarm: Alarm::default(), is_removing: false })
    }

    /// The machine first runs here, since a failure in `pre_start` reaches no supervisor.
    async fn post_start(
        &self,
        me: ActorRef<QueueMessage>,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        self.carry_out(&me, state);
        Ok(())
    }

    async fn handle(
        &self,
        me: ActorRef<QueueMessage>,
        message: QueueMessage,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let (machine, pages, now) = (&mut state.machine, &*self.pages, self.clock.now());
        match message {
            QueueMessage::Events(events) => {
                events.into_iter().for_each(|event| machine.handle_event(event, now))
            }
            QueueMessage::Open(open, reply) => drop(reply.send(open.apply(machine))),
            QueueMessage::Read(ticket) => PendingRead::apply(ticket, machine, now),
            QueueMessage::Command(command) => command.apply(machine),
            QueueMessage::Purge(subqueue, act, reply) => {
                machine.handle_purge(&subqueue, act, reply)
            }
            QueueMessage::Depth(subqueue, reply) => {
                drop(reply.send(machine.depth(&subqueue, pages, now)))
            }
            QueueMessage::Find(id, reply) => drop(reply.send(machine.find(id, pages, now))),
            QueueMessage::Alarm => state.alarm.clear(),
        }
        self.carry_out(&me, state);
        Ok(())
    }
}

impl QueueActor {
    fn carry_out(&self, me: &ActorRef<QueueMessage>, state: &mut State) {
        let State { machine, alarm, is_removing } = state;
        let now = self.clock.now();
        let outputs = machine.poll(&*self.pages, now, wall_time());
        self.pages.count_removing(is_removing, machine.is_removing());
        if self.pages.has_failed() {
            return;
        }
        for output in outputs {
            match output {
                Output::Read(ticket, found) => ticket.answer(found),
                Output::Purged(reply, count) => {
                    reply.send(count).ok();
                }
                Output::Propose(proposal) => self.writer.propose(proposal),
            }
        }
        alarm.set(machine.next_deadline(), now, me, || QueueMessage::Alarm);
    }
}
