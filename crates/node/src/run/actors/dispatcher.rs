//! Starting and stopping actors as queues come and go, and handing them their events.

use std::{collections::BTreeMap, sync::Arc};

use postroad_core::{Computer, Event, Outgoing, Queue, QueueId, View};
use postroad_model::Result;
use postroad_protocol::Epoch;
use ractor::{Actor, ActorRef, ActorRuntime};
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

use super::{
    computer::ComputerActor,
    outgoing::{OutgoingActor, OutgoingHandles, OutgoingMachine},
    queue::{QueueActor, QueueMachine},
};
use crate::{
    clock::Clock,
    run::handles::{
        ComputerMessage, Latest, Mailboxes, OutgoingMessage, QueueMessage, Writer, tell,
    },
};

const UNNAMED: &str = "only a name that is in use can fail, and these have none";

/// The writer thread's way to announce a commit to the actors.
pub(crate) struct Dispatcher {
    pub(crate) epoch: Epoch,
    pub(crate) view: watch::Sender<View>,
    pub(crate) queues: Arc<Queues>,
    pub(crate) outgoing: Arc<OutgoingHandles>,
}

/// Starts the actors of queues and journals.
pub(crate) struct Queues {
    pub(crate) clock: Arc<Clock>,
    pub(crate) views: Latest<View>,
    pub(crate) writer: Writer,
    pub(crate) mailboxes: Arc<Mailboxes>,
    /// Each actor holds a token of it, so that the end of the run can wait for them all.
    pub(crate) actors: TaskTracker,
}

impl Dispatcher {
    /// Starts the computer actor, and under it those of the recovered machines.
    pub(crate) fn start(
        &self,
        actor: ComputerActor,
        computer: Computer,
        queues: BTreeMap<QueueId, QueueMachine>,
        outgoing: BTreeMap<u32, OutgoingMachine>,
    ) {
        let mailboxes = self.mailboxes();
        let (computer, _) = ActorRuntime::spawn_instant(None, actor, computer).expect(UNNAMED);
        mailboxes.computer.get_or_init(|| computer);
        for (id, machine) in queues {
            mailboxes.queues.write().insert(id, self.queues.spawn(machine));
        }
        for (number, machine) in outgoing {
            mailboxes.outgoing.write().insert(number, self.spawn_outgoing(number, machine));
        }
        mailboxes.tell_computer(ComputerMessage::ViewChanged);
    }

    /// Hands out the events of a commit, starting and stopping actors as queues come and go, and
    /// publishes its view. Under one lock, so that the view and the actors always agree.
    pub(crate) fn deliver(&self, changed: Option<View>, events: BTreeMap<QueueId, Vec<Event>>) {
        let mut queues = self.mailboxes().queues.write();
        let mut outgoing = self.mailboxes().outgoing.write();
        if let Some(view) = changed {
            self.view.send_replace(view);
            self.mailboxes().tell_computer(ComputerMessage::ViewChanged);
        }
        for (id, events) in events {
            let gone = events.last() == Some(&Event::Gone);
            if let QueueId::Outgoing(number) = id {
                self.deliver_outgoing(&mut outgoing, number, events, gone);
                continue;
            }
            let needs_actor = match id {
                QueueId::Journal(_) => events.iter().any(|event| matches!(event, Event::Added(..))),
                _ => events.iter().any(|event| matches!(event, Event::Configured(_))),
            };
            if needs_actor {
                queues.entry(id).or_insert_with(|| self.queues.spawn_empty(id));
            }
            let Some(actor) = (if gone { queues.remove(&id) } else { queues.get(&id).cloned() })
            else {
                continue;
            };
            tell(&actor, QueueMessage::Events(events));
            if gone {
                actor.drain().ok();
            }
        }
    }

    fn deliver_outgoing(
        &self,
        outgoing: &mut BTreeMap<u32, ActorRef<OutgoingMessage>>,
        number: u32,
        events: Vec<Event>,
        gone: bool,
    ) {
        if let Some(Event::OutgoingConfigured(record)) = events.first() {
            outgoing.entry(number).or_insert_with(|| {
                let machine = Outgoing::new(record.clone(), self.epoch);
                self.spawn_outgoing(number, machine)
            });
        }
        let Some(actor) =
            (if gone { outgoing.remove(&number) } else { outgoing.get(&number).cloned() })
        else {
            return;
        };
        tell(&actor, OutgoingMessage::Events(events));
        if gone {
            actor.drain().ok();
        }
    }

    fn spawn_outgoing(&self, number: u32, machine: OutgoingMachine) -> ActorRef<OutgoingMessage> {
        let (handles, _alive) = (self.outgoing.clone(), self.queues.actors.token());
        spawn(self.mailboxes(), OutgoingActor { handles, number, _alive }, Box::new(machine))
    }

    fn mailboxes(&self) -> &Mailboxes {
        &self.queues.mailboxes
    }
}

impl Queues {
    /// The actor of a queue or journal that is in the view.
    pub(crate) fn actor(&self, id: QueueId) -> Result<ActorRef<QueueMessage>> {
        if let Some(actor) = self.mailboxes.running(id) {
            return Ok(actor);
        }
        let mut queues = self.mailboxes.queues.write();
        match id {
            QueueId::Journal(number) if queues.contains_key(&QueueId::Application(number)) => {
                Ok(queues.entry(id).or_insert_with(|| self.spawn_empty(id)).clone())
            }
            _ => Err(postroad_core::queue::deleted()),
        }
    }

    fn spawn_empty(&self, id: QueueId) -> ActorRef<QueueMessage> {
        let mut machine = Queue::new(id);
        machine
            .handle_event(Event::Configured(self.views.get().catalog.rules(id)), self.clock.now());
        self.spawn(machine)
    }

    fn spawn(&self, machine: QueueMachine) -> ActorRef<QueueMessage> {
        let (clock, writer) = (self.clock.clone(), self.writer.clone());
        let actor = QueueActor { clock, writer, _alive: self.actors.token() };
        spawn(&self.mailboxes, actor, Box::new(machine))
    }
}

fn spawn<A: Actor>(mailboxes: &Mailboxes, actor: A, arguments: A::Arguments) -> ActorRef<A::Msg> {
    let supervisor = mailboxes.computer().get_cell();
    ActorRuntime::spawn_linked_instant(None, actor, arguments, supervisor).expect(UNNAMED).0
}
