//! The way to find an actor.

use std::sync::OnceLock;

use futures_util::{StreamExt, stream};
use parking_lot::RwLock;
use postroad_core::{
    QueueId, View,
    cluster::Rerouted,
    dispatch::Dispatch,
    queue::{Depth, Subqueue},
};
use postroad_model::{OutgoingInfo, Result};
use ractor::{ActorRef, Message};
use tokio::sync::oneshot;

use super::{ComputerMessage, OutgoingMessage, QueueMessage};

/// How many actors are asked at once, when all of them must be.
const ASKED_AT_ONCE: usize = 64;

/// ractor's own registry is shared by the whole process, so each run keeps this instead. Only the
/// code that starts actors writes to it.
#[derive(Default)]
pub(crate) struct Mailboxes {
    pub(crate) computer: OnceLock<ActorRef<ComputerMessage>>,
    pub(crate) dispatch: RwLock<Dispatch<ActorRef<QueueMessage>, ActorRef<OutgoingMessage>>>,
}

impl Mailboxes {
    pub(crate) fn computer(&self) -> &ActorRef<ComputerMessage> {
        self.computer.get().expect("the computer actor starts first")
    }

    pub(crate) fn tell_computer(&self, message: ComputerMessage) {
        tell(self.computer(), message);
    }

    /// The actor of a queue or journal, if it has one.
    pub(crate) fn running(&self, id: QueueId) -> Option<ActorRef<QueueMessage>> {
        self.dispatch.read().queues().get(&id).cloned()
    }

    pub(crate) fn outgoing(&self, number: u32) -> Option<ActorRef<OutgoingMessage>> {
        self.dispatch.read().outgoing().get(&number).cloned()
    }

    fn all_outgoing(&self) -> Vec<ActorRef<OutgoingMessage>> {
        self.dispatch.read().outgoing().values().cloned().collect()
    }

    /// A queue without an actor is empty.
    pub(crate) async fn depth(&self, id: QueueId, subqueue: Subqueue) -> Depth {
        let Some(actor) = self.running(id) else { return Depth::default() };
        ask(&actor, |reply| QueueMessage::Depth(subqueue, reply)).await.unwrap_or_default()
    }

    pub(crate) async fn describe_outgoing(&self) -> Vec<OutgoingInfo> {
        let describe = async |actor| {
            // A dial that fails again changes only the time of the next, and no queue is told.
            tell(&actor, OutgoingMessage::TopologyChanged);
            ask(&actor, OutgoingMessage::Describe).await
        };
        let asking = self.all_outgoing().into_iter().map(describe).collect();
        gather(asking).await.into_iter().flatten().collect()
    }

    /// `view` must have been read after the topology was published.
    pub(crate) fn topology_changed(&self, rerouted: &Rerouted, view: &View) {
        let actors: Vec<_> =
            self.dispatch.read().rerouted(rerouted, view).into_iter().cloned().collect();
        actors.iter().for_each(|actor| tell(actor, OutgoingMessage::TopologyChanged));
    }

    /// Has every outgoing queue ask the routing plugins again.
    pub(crate) fn policy_changed(&self) {
        self.all_outgoing().iter().for_each(|actor| tell(actor, OutgoingMessage::PolicyChanged));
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

/// The answers to any number of questions, in order. Awaiting all at once would be quadratic: tokio
/// lets a task take only a few answers in each turn, and each turn would poll all that are ready.
pub(crate) async fn gather<T>(asking: Vec<impl Future<Output = T>>) -> Vec<T> {
    stream::iter(asking).buffered(ASKED_AT_ONCE).collect().await
}
