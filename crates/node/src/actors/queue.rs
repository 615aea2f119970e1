//! The actor of a queue, a journal or a dead-letter queue.

use std::sync::Arc;

use postroad_core::{
    Access, Event, Queue, ReaderId,
    queue::{Depth, Output, ReadRequest, Subqueue},
};
use postroad_model::{LookupId, MessageId, Result};
use postroad_protocol::RequestId;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::oneshot;

use super::alarm::Alarm;
use crate::{session::ReadTicket, shared::Shared};

pub(crate) type QueueMachine = Queue<ReadTicket, oneshot::Sender<u64>>;

pub(crate) enum QueueMessage {
    Events(Vec<Event>),
    Open {
        reader: ReaderId,
        subqueue: Subqueue,
        access: Access,
        exclusive: bool,
        reply: oneshot::Sender<Result<()>>,
    },
    Read(ReadRequest<ReadTicket>),
    /// Ends one waiting read of a reader, or all of them.
    Cancel(ReaderId, Option<RequestId>),
    Release(ReaderId, Vec<LookupId>),
    CloseCursor(ReaderId, u32),
    Purge(Subqueue, oneshot::Sender<u64>),
    Depth(Subqueue, oneshot::Sender<Depth>),
    Find(MessageId, oneshot::Sender<Vec<(Subqueue, LookupId)>>),
    Alarm,
}

pub(super) struct QueueActor(pub(super) Arc<Shared>);

pub(super) struct State {
    machine: Box<QueueMachine>,
    alarm: Alarm,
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
        Ok(State { machine, alarm: Alarm::default() })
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
        let (machine, now) = (&mut state.machine, self.0.clock.now());
        match message {
            QueueMessage::Events(events) => {
                events.into_iter().for_each(|event| machine.handle_event(event, now))
            }
            QueueMessage::Open { reader, subqueue, access, exclusive, reply } => {
                reply.send(machine.handle_open(reader, subqueue, access, exclusive)).ok();
            }
            QueueMessage::Read(request) => machine.handle_read(request, now),
            QueueMessage::Cancel(reader, id) => {
                machine.handle_cancel(reader, |ticket| id.is_none_or(|id| id == ticket.id))
            }
            QueueMessage::Release(reader, lookups) => machine.handle_release(reader, &lookups),
            QueueMessage::CloseCursor(reader, cursor) => {
                machine.handle_close_cursor(reader, cursor)
            }
            QueueMessage::Purge(subqueue, reply) => machine.handle_purge(&subqueue, reply),
            QueueMessage::Depth(subqueue, reply) => drop(reply.send(machine.depth(&subqueue))),
            QueueMessage::Find(id, reply) => drop(reply.send(machine.find(id))),
            QueueMessage::Alarm => state.alarm.clear(),
        }
        self.carry_out(&me, state);
        Ok(())
    }
}

impl QueueActor {
    fn carry_out(&self, me: &ActorRef<QueueMessage>, State { machine, alarm }: &mut State) {
        let now = self.0.clock.now();
        for output in machine.poll(now) {
            match output {
                Output::Read(ticket, found) => ticket.answer(found),
                Output::Purged(reply, count) => {
                    reply.send(count).ok();
                }
                Output::Propose(proposal) => self.0.writer.propose(proposal),
            }
        }
        alarm.set(machine.next_deadline(), now, me, || QueueMessage::Alarm);
    }
}
