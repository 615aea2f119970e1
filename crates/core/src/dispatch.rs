//! Which machines run, and which of them gets each event.
//!
//! | Machine | Starts | Stops |
//! |---|---|---|
//! | A queue or its journal | With its first message or reader, so that an unused one costs little | Once the queue is deleted and empty |
//! | A system queue | At recovery | Never |
//! | An outgoing queue | At recovery, or with its first record | When the ledger drops it |

use std::collections::{BTreeMap, btree_map::Entry};

use postroad_model::Result;
use postroad_protocol::Epoch;

use crate::{Event, Outgoing, Queue, QueueId, View, cluster::Rerouted, queue};

/// Runs each machine behind a mailbox, which it reads in order. No method may wait.
pub trait Actors {
    /// The tickets that say whom to answer, as in [`Queue`] and [`Outgoing`].
    type Read;
    type Purge;
    type Redirect;
    type QueueMailbox;
    type OutgoingMailbox;

    fn epoch(&self) -> Epoch;

    /// The view that was last published.
    fn view(&self) -> View;

    /// Shows a view to sessions, links and the computer's machine.
    fn publish(&mut self, view: View);

    /// The machine is polled once, even if it gets no mail.
    fn start_queue(&mut self, machine: Queue<Self::Read, Self::Purge>) -> Self::QueueMailbox;

    /// The machine is given the latest topology before any mail.
    fn start_outgoing(
        &mut self,
        number: u32,
        machine: Outgoing<Self::Redirect>,
    ) -> Self::OutgoingMailbox;

    fn tell_queue(&mut self, mailbox: &Self::QueueMailbox, events: Vec<Event>);

    fn tell_outgoing(&mut self, mailbox: &Self::OutgoingMailbox, events: Vec<Event>);

    /// The mailbox takes no more, and the machine ends once it has handled what is there.
    fn stop_queue(&mut self, mailbox: Self::QueueMailbox);

    /// As for a queue.
    fn stop_outgoing(&mut self, mailbox: Self::OutgoingMailbox);
}

/// The mailboxes of the running machines: `Q` for a queue or journal, `O` for an outgoing queue.
///
/// One call publishes a view and starts its machines. So whoever sees an outgoing queue in the view,
/// and then looks here, finds its machine unless the queue has been dropped since.
#[derive(Debug)]
pub struct Dispatch<Q, O> {
    queues: BTreeMap<QueueId, Q>,
    outgoing: BTreeMap<u32, O>,
}

impl<Q, O> Default for Dispatch<Q, O> {
    fn default() -> Self {
        Self { queues: BTreeMap::new(), outgoing: BTreeMap::new() }
    }
}

impl<Q, O> Dispatch<Q, O> {
    /// Starts the machines that recovery has rebuilt.
    pub fn start<A: Actors<QueueMailbox = Q, OutgoingMailbox = O>>(
        &mut self,
        queues: BTreeMap<QueueId, Queue<A::Read, A::Purge>>,
        outgoing: BTreeMap<u32, Outgoing<A::Redirect>>,
        actors: &mut A,
    ) {
        for (id, machine) in queues {
            self.queues.insert(id, actors.start_queue(machine));
        }
        for (number, machine) in outgoing {
            self.outgoing.insert(number, actors.start_outgoing(number, machine));
        }
    }

    /// Hands out what an announced batch has changed. Give the batch's answers only afterwards, so
    /// that a client's next read finds the events of its last request ahead of it.
    pub fn deliver(
        &mut self,
        changed: Option<View>,
        events: BTreeMap<QueueId, Vec<Event>>,
        actors: &mut impl Actors<QueueMailbox = Q, OutgoingMailbox = O>,
    ) {
        // First, since a machine needs a view that is as new as its messages.
        if let Some(view) = changed {
            actors.publish(view);
        }
        for (id, events) in events {
            match id {
                QueueId::Outgoing(number) => self.deliver_to_outgoing(number, events, actors),
                _ => self.deliver_to_queue(id, events, actors),
            }
        }
    }

    /// The mailbox of a queue that a client has named, which fails if it has been deleted since.
    /// If it has no machine yet, `start` gets one with the rules that it has in `view`, which must
    /// be the last that was published.
    pub fn use_queue<R, P>(
        &mut self,
        id: QueueId,
        view: &View,
        start: impl FnOnce(Queue<R, P>) -> Q,
    ) -> Result<&Q> {
        let rules = view.catalog.rules(id);
        match self.queues.entry(id) {
            Entry::Occupied(running) => Ok(running.into_mut()),
            Entry::Vacant(place) if !rules.deleted => {
                Ok(place.insert(start(Queue::new(id, rules))))
            }
            Entry::Vacant(_) => Err(queue::deleted()),
        }
    }

    /// A queue or journal without a machine is empty.
    pub fn queues(&self) -> &BTreeMap<QueueId, Q> {
        &self.queues
    }

    pub fn outgoing(&self) -> &BTreeMap<u32, O> {
        &self.outgoing
    }

    /// The outgoing queues that must be given a new topology. `view` is the last that was published.
    pub fn rerouted(&self, rerouted: &Rerouted, view: &View) -> Vec<&O> {
        match rerouted.numbers(view) {
            Some(numbers) => numbers.iter().filter_map(|it| self.outgoing.get(it)).collect(),
            None => self.outgoing.values().collect(),
        }
    }

    fn deliver_to_queue(
        &mut self,
        id: QueueId,
        events: Vec<Event>,
        actors: &mut impl Actors<QueueMailbox = Q>,
    ) {
        let needs_machine = |event: &Event| matches!(event, Event::Added(..));
        let running = match self.queues.entry(id) {
            Entry::Occupied(running) => running,
            Entry::Vacant(place) if events.iter().any(needs_machine) => {
                let machine = Queue::new(id, actors.view().catalog.rules(id));
                place.insert_entry(actors.start_queue(machine))
            }
            // These events can be dropped. A queue gets its rules when its machine starts, and has
            // no readers until then.
            Entry::Vacant(_) => return,
        };
        let is_gone = events.last() == Some(&Event::Gone);
        actors.tell_queue(running.get(), events);
        if is_gone {
            actors.stop_queue(running.remove());
        }
    }

    fn deliver_to_outgoing(
        &mut self,
        number: u32,
        events: Vec<Event>,
        actors: &mut impl Actors<OutgoingMailbox = O>,
    ) {
        let running = match (self.outgoing.entry(number), events.first()) {
            (Entry::Occupied(running), _) => running,
            (Entry::Vacant(place), Some(Event::OutgoingConfigured(record))) => {
                let machine = Outgoing::new(record.clone(), actors.epoch());
                place.insert_entry(actors.start_outgoing(number, machine))
            }
            (Entry::Vacant(_), _) => return,
        };
        let is_gone = events.last() == Some(&Event::Gone);
        actors.tell_outgoing(running.get(), events);
        if is_gone {
            actors.stop_outgoing(running.remove());
        }
    }
}
