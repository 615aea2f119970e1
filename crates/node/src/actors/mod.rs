//! The actors, each around one of core's machines, and the way to find them.

mod alarm;
pub(crate) mod computer;
pub(crate) mod outgoing;
pub(crate) mod queue;

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, OnceLock},
};

use parking_lot::RwLock;
use postroad_core::{
    Computer, Event, Outgoing, Queue, QueueId, View,
    queue::{Depth, Subqueue},
};
use postroad_model::{OutgoingInfo, Result, error};
use ractor::{Actor, ActorRef, ActorRuntime, Message};
use tokio::{sync::oneshot, task::JoinHandle};

use self::{
    computer::{ComputerActor, ComputerMessage},
    outgoing::{OutgoingActor, OutgoingMachine, OutgoingMessage},
    queue::{QueueActor, QueueMachine, QueueMessage},
};
use crate::shared::Shared;

/// ractor's own registry is shared by the whole process, so each computer keeps this instead.
#[derive(Default)]
pub(crate) struct Actors {
    computer: OnceLock<ActorRef<ComputerMessage>>,
    /// A journal gets its actor when it is first used.
    queues: RwLock<HashMap<QueueId, ActorRef<QueueMessage>>>,
    outgoing: RwLock<BTreeMap<u32, ActorRef<OutgoingMessage>>>,
}

impl Actors {
    /// Starts the computer actor, and under it those of the recovered machines.
    pub(crate) async fn start(
        shared: &Arc<Shared>,
        computer: Computer,
        queues: BTreeMap<QueueId, QueueMachine>,
        outgoing: BTreeMap<u32, OutgoingMachine>,
    ) -> Result<JoinHandle<()>> {
        let started = Actor::spawn(None, ComputerActor(shared.clone()), computer).await;
        let (computer, ended) =
            started.map_err(|cause| error!(Other, "cannot start the computer actor: {cause}"))?;
        let actors = &shared.actors;
        actors.computer.get_or_init(|| computer);
        for (id, machine) in queues {
            actors
                .queues
                .write()
                .insert(id, actors.spawn(QueueActor(shared.clone()), Box::new(machine)));
        }
        for (number, machine) in outgoing {
            let actor = OutgoingActor { shared: shared.clone(), number };
            actors.outgoing.write().insert(number, actors.spawn(actor, Box::new(machine)));
        }
        // Nobody supervises the supervisor, and without it no queue would answer again.
        let shared = shared.clone();
        Ok(tokio::spawn(async move {
            ended.await.ok();
            if !shared.stopping.is_cancelled() {
                shared
                    .fail(error!(Other, "the computer actor has ended; start the computer again"));
            }
        }))
    }

    /// Stops the computer actor, which takes the others with it.
    pub(crate) fn stop(&self) {
        self.computer().stop(None);
    }

    pub(crate) fn tell_computer(&self, message: ComputerMessage) {
        tell(self.computer(), message);
    }

    pub(crate) fn view_changed(&self) {
        self.tell_computer(ComputerMessage::ViewChanged);
    }

    /// The actor of a queue or journal, if it has one.
    pub(crate) fn running(&self, id: QueueId) -> Option<ActorRef<QueueMessage>> {
        self.queues.read().get(&id).cloned()
    }

    /// The actor of a queue or journal that is in the view.
    pub(crate) fn queue(
        &self,
        shared: &Arc<Shared>,
        id: QueueId,
    ) -> Result<ActorRef<QueueMessage>> {
        if let Some(actor) = self.running(id) {
            return Ok(actor);
        }
        let mut queues = self.queues.write();
        match id {
            QueueId::Journal(number) if queues.contains_key(&QueueId::Application(number)) => {
                Ok(queues.entry(id).or_insert_with(|| self.spawn_queue(shared, id)).clone())
            }
            _ => Err(postroad_core::queue::deleted()),
        }
    }

    pub(crate) fn outgoing(&self, number: u32) -> Option<ActorRef<OutgoingMessage>> {
        self.outgoing.read().get(&number).cloned()
    }

    pub(crate) fn all_outgoing(&self) -> Vec<ActorRef<OutgoingMessage>> {
        self.outgoing.read().values().cloned().collect()
    }

    /// A queue without an actor is empty.
    pub(crate) async fn depth(&self, id: QueueId, subqueue: Subqueue) -> Depth {
        let Some(actor) = self.running(id) else { return Depth::default() };
        ask(&actor, |reply| QueueMessage::Depth(subqueue, reply)).await.unwrap_or_default()
    }

    pub(crate) async fn describe_outgoing(&self) -> Vec<OutgoingInfo> {
        let mut all = Vec::new();
        for actor in self.all_outgoing() {
            all.extend(ask(&actor, OutgoingMessage::Describe).await);
        }
        all
    }

    /// Hands out the events of a commit, starting and stopping actors as queues come and go, and
    /// publishes its view. Under one lock, so that the view and the actors always agree.
    pub(crate) fn deliver(
        &self,
        shared: &Arc<Shared>,
        changed: Option<View>,
        events: BTreeMap<QueueId, Vec<Event>>,
    ) {
        let mut queues = self.queues.write();
        let mut outgoing = self.outgoing.write();
        if let Some(view) = changed {
            shared.view.send_replace(view);
            self.view_changed();
        }
        for (id, events) in events {
            let gone = events.last() == Some(&Event::Gone);
            if let QueueId::Outgoing(number) = id {
                self.deliver_outgoing(shared, &mut outgoing, number, events, gone);
                continue;
            }
            let needs_actor = match id {
                QueueId::Journal(_) => events.iter().any(|event| matches!(event, Event::Added(..))),
                _ => events.iter().any(|event| matches!(event, Event::Configured(_))),
            };
            if needs_actor {
                queues.entry(id).or_insert_with(|| self.spawn_queue(shared, id));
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
        shared: &Arc<Shared>,
        outgoing: &mut BTreeMap<u32, ActorRef<OutgoingMessage>>,
        number: u32,
        events: Vec<Event>,
        gone: bool,
    ) {
        if let Some(Event::OutgoingConfigured(record)) = events.first() {
            outgoing.entry(number).or_insert_with(|| {
                let machine = Outgoing::new(record.clone(), shared.epoch);
                self.spawn(OutgoingActor { shared: shared.clone(), number }, Box::new(machine))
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

    fn spawn_queue(&self, shared: &Arc<Shared>, id: QueueId) -> ActorRef<QueueMessage> {
        let mut machine = Queue::new(id);
        machine
            .handle_event(Event::Configured(shared.view().catalog.rules(id)), shared.clock.now());
        self.spawn(QueueActor(shared.clone()), Box::new(machine))
    }

    fn spawn<A: Actor>(&self, actor: A, arguments: A::Arguments) -> ActorRef<A::Msg> {
        let spawned =
            ActorRuntime::spawn_linked_instant(None, actor, arguments, self.computer().get_cell());
        spawned.expect("only a taken name can fail, and these have none").0
    }

    fn computer(&self) -> &ActorRef<ComputerMessage> {
        self.computer.get().expect("the computer actor starts first")
    }
}

/// An actor is gone only if its queue is, or the computer is stopping, so nobody needs to know.
pub(crate) fn tell<M: Message>(actor: &ActorRef<M>, message: M) {
    actor.send_message(message).ok();
}

/// Sends a message and waits for its answer. Cancelling it does not withdraw the message.
pub(crate) async fn ask<M: Message, T>(
    actor: &ActorRef<M>,
    message: impl FnOnce(oneshot::Sender<T>) -> M,
) -> Result<T> {
    let (reply, answer) = oneshot::channel();
    tell(actor, message(reply));
    answer.await.map_err(|_| postroad_core::queue::deleted())
}

#[cfg(test)]
mod tests {
    use std::{net::Ipv4Addr, time::Duration};

    use crate::{Node, Settings};

    #[tokio::test]
    async fn the_end_of_the_computer_actor_stops_the_computer() {
        let data = tempfile::tempdir().unwrap();
        let settings = Settings {
            name: Some("hq".into()),
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            ..Settings::new(data.path().join("hq"))
        };
        let node = Node::start(settings).await.unwrap();
        node.shared.actors.computer().kill();
        let error = tokio::time::timeout(Duration::from_secs(60), node.failed()).await.unwrap();
        assert!(error.message().contains("computer actor"), "{error}");
        node.stop().await;
    }
}
