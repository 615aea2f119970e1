//! Starts, tells and stops actors, as core's `Dispatch` decides.

use std::{collections::BTreeMap, sync::Arc};

use postroad_core::{Computer, Event, QueueId, View, dispatch::Actors};
use postroad_model::{Redirected, Result};
use postroad_protocol::Epoch;
use ractor::{Actor, ActorRef, ActorRuntime};
use tokio::sync::{oneshot, watch};
use tokio_util::task::TaskTracker;

use super::{
    computer::ComputerActor,
    outgoing::{OutgoingActor, OutgoingHandles, OutgoingMachine},
    queue::{QueueActor, QueueMachine},
};
use crate::{
    clock::Clock,
    run::handles::{
        Changes, ComputerMessage, Latest, Mailboxes, OutgoingMessage, QueueMessage, ReadTicket,
        StorePages, Writer, tell,
    },
};

const UNNAMED: &str = "only a name that is in use can fail, and these have none";

/// The writer thread's way to announce a commit to the actors.
pub(crate) struct Dispatcher {
    pub(crate) epoch: Epoch,
    pub(crate) view: watch::Sender<View>,
    pub(crate) changes: Changes,
    pub(crate) queues: Arc<Queues>,
    pub(crate) outgoing: Arc<OutgoingHandles>,
}

/// Starts the actors of queues and journals.
pub(crate) struct Queues {
    pub(crate) clock: Arc<Clock>,
    pub(crate) views: Latest<View>,
    pub(crate) writer: Writer,
    pub(crate) pages: Arc<StorePages>,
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
        let mailboxes = &self.queues.mailboxes;
        let (computer, _) = ActorRuntime::spawn_instant(None, actor, computer).expect(UNNAMED);
        mailboxes.computer.get_or_init(|| computer);
        mailboxes.dispatch.write().start(queues, outgoing, &mut &*self);
        mailboxes.tell_computer(ComputerMessage::ViewChanged);
    }

    /// Publishes a batch's view, and hands out its events.
    pub(crate) fn deliver(&self, changed: Option<View>, events: BTreeMap<QueueId, Vec<Event>>) {
        self.queues.mailboxes.dispatch.write().deliver(changed, events, &mut &*self);
    }
}

impl Actors for &Dispatcher {
    type Read = ReadTicket;
    type Purge = oneshot::Sender<u64>;
    type Redirect = oneshot::Sender<Redirected>;
    type QueueMailbox = ActorRef<QueueMessage>;
    type OutgoingMailbox = ActorRef<OutgoingMessage>;

    fn epoch(&self) -> Epoch {
        self.epoch
    }

    fn view(&self) -> View {
        self.view.borrow().clone()
    }

    fn publish(&mut self, view: View) {
        self.changes.announce(&self.view.send_replace(view.clone()), &view);
        self.queues.mailboxes.tell_computer(ComputerMessage::ViewChanged);
    }

    fn start_queue(&mut self, machine: QueueMachine) -> Self::QueueMailbox {
        self.queues.start(machine)
    }

    fn start_outgoing(&mut self, number: u32, machine: OutgoingMachine) -> Self::OutgoingMailbox {
        let (handles, _alive) = (self.outgoing.clone(), self.queues.actors.token());
        spawn(&self.queues.mailboxes, OutgoingActor { handles, number, _alive }, Box::new(machine))
    }

    fn tell_queue(&mut self, actor: &Self::QueueMailbox, events: Vec<Event>) {
        tell(actor, QueueMessage::Events(events));
    }

    fn tell_outgoing(&mut self, actor: &Self::OutgoingMailbox, events: Vec<Event>) {
        tell(actor, OutgoingMessage::Events(events));
    }

    fn stop_queue(&mut self, actor: Self::QueueMailbox) {
        actor.drain().ok();
    }

    fn stop_outgoing(&mut self, actor: Self::OutgoingMailbox) {
        actor.drain().ok();
    }
}

impl Queues {
    /// The actor of a queue or journal that a client has named.
    pub(crate) fn actor(&self, id: QueueId) -> Result<ActorRef<QueueMessage>> {
        if let Some(actor) = self.mailboxes.running(id) {
            return Ok(actor);
        }
        // The view is read under the lock that `deliver` takes. Otherwise a commit could change the
        // view in between, and the new actor would start from the old one and never be told.
        let mut dispatch = self.mailboxes.dispatch.write();
        dispatch.use_queue(id, &self.views.get(), |machine| self.start(machine)).cloned()
    }

    fn start(&self, machine: QueueMachine) -> ActorRef<QueueMessage> {
        let (clock, writer, pages) = (self.clock.clone(), self.writer.clone(), self.pages.clone());
        let actor = QueueActor { clock, writer, pages, _alive: self.actors.token() };
        spawn(&self.mailboxes, actor, Box::new(machine))
    }
}

fn spawn<A: Actor>(mailboxes: &Mailboxes, actor: A, arguments: A::Arguments) -> ActorRef<A::Msg> {
    let supervisor = mailboxes.computer().get_cell();
    ActorRuntime::spawn_linked_instant(None, actor, arguments, supervisor).expect(UNNAMED).0
}
