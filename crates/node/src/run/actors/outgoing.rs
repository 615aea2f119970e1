//! The actor of an outgoing queue.

use std::sync::Arc;

use postroad_core::{
    Outgoing, QueueId, View,
    cluster::{LinkId, Renewal, Topology, Transmission},
    outgoing::Output,
};
use postroad_model::{LookupId, OutgoingInfo, Redirected, Result, Timestamp, inquiry::Routing};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::oneshot;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::alarm::Alarm;
use crate::{
    Keyring,
    clock::Clock,
    plugins::Contribution,
    run::{
        handles::{
            ComputerMessage, Latest, Loaded, Loader, Mailboxes, OutgoingMessage, StorePages,
            Writer, tell,
        },
        link::Links,
        routing::Departures,
    },
    tasks::Tasks,
};

pub(crate) type OutgoingMachine = Outgoing<oneshot::Sender<Redirected>>;

/// What the actors of all outgoing queues use.
pub(crate) struct OutgoingHandles {
    pub(crate) clock: Arc<Clock>,
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) views: Latest<View>,
    pub(crate) topologies: Latest<Arc<Topology>>,
    pub(crate) departures: Arc<Departures>,
    pub(crate) writer: Writer,
    pub(crate) mailboxes: Arc<Mailboxes>,
    pub(crate) links: Arc<Links>,
    pub(crate) loader: Arc<Loader>,
    pub(crate) pages: Arc<StorePages>,
    pub(crate) tasks: Tasks,
}

pub(super) struct OutgoingActor {
    pub(super) handles: Arc<OutgoingHandles>,
    pub(super) number: u32,
    pub(super) _alive: TaskTrackerToken,
}

pub(super) struct State {
    machine: Box<OutgoingMachine>,
    topology: Arc<Topology>,
    alarm: Alarm,
    contribution: Contribution,
    renewal: Renewal,
    is_removing: bool,
}

impl Actor for OutgoingActor {
    type Msg = OutgoingMessage;
    type State = State;
    type Arguments = Box<OutgoingMachine>;

    async fn pre_start(
        &self,
        me: ActorRef<OutgoingMessage>,
        machine: Box<OutgoingMachine>,
    ) -> Result<State, ActorProcessingErr> {
        let topology = self.handles.topologies.get();
        // The actor hears of no change until it is in `Mailboxes`, so it reads the topology again
        // once it runs.
        tell(&me, OutgoingMessage::TopologyChanged);
        let (alarm, contribution, renewal, is_removing) = Default::default();
        Ok(State { machine, topology, alarm, contribution, renewal, is_removing })
    }

    /// The machine first runs here, since a failure in `pre_start` reaches no supervisor.
    async fn post_start(
        &self,
        _: ActorRef<OutgoingMessage>,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        state.machine.handle_topology(&state.topology, self.handles.clock.now());
        Ok(())
    }

    async fn handle(
        &self,
        me: ActorRef<OutgoingMessage>,
        message: OutgoingMessage,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let (machine, now) = (&mut state.machine, self.handles.clock.now());
        match message {
            OutgoingMessage::Events(events) => {
                events.into_iter().for_each(|event| machine.handle_event(event, now))
            }
            OutgoingMessage::TopologyChanged => {
                let latest = self.handles.topologies.get();
                if !Arc::ptr_eq(&latest, &state.topology) {
                    machine.handle_topology(&latest, now);
                    state.topology = latest;
                }
            }
            OutgoingMessage::PolicyChanged => machine.handle_policy_changed(),
            OutgoingMessage::Loaded(mut loaded) => {
                let view = self.handles.views.get();
                for stored in loaded.iter_mut().filter_map(|(_, stored)| stored.as_mut()) {
                    state.renewal.renew(self.number, stored, &view, &*self.handles.keyring, now);
                }
                self.route(&me, machine, loaded, now);
            }
            OutgoingMessage::Routed(mut routed, revision) => {
                if revision != self.handles.departures.asker.interests().revision {
                    routed.iter_mut().for_each(|(.., routing)| *routing = None);
                }
                machine.handle_loaded(routed, now);
            }
            OutgoingMessage::Answer(link, answer) => machine.handle_answer(link, answer, now),
            OutgoingMessage::Called => {}
            OutgoingMessage::Purge(act, reply) => machine.handle_purge(act, reply),
            OutgoingMessage::Redirect { to, include_in_doubt, act, reply } => {
                machine.handle_redirect(&to, include_in_doubt, act, reply)
            }
            OutgoingMessage::Describe(reply) => drop(reply.send(self.describe(machine, now))),
            OutgoingMessage::Find(id, reply) => {
                let found = machine.find(id, &*self.handles.pages, now);
                reply.send((!found.is_empty()).then(|| (found, self.describe(machine, now)))).ok();
            }
            OutgoingMessage::Alarm => state.alarm.clear(),
        }
        self.carry_out(&me, state);
        Ok(())
    }
}

impl OutgoingActor {
    fn describe(&self, machine: &mut OutgoingMachine, now: Timestamp) -> OutgoingInfo {
        let mut info = machine.describe(&*self.handles.pages, now);
        info.next_retry_at = info.next_retry_at.map(|at| self.handles.clock.wall_at(at));
        info
    }

    /// The actor goes on with its other mail while plugins are asked.
    fn route(
        &self,
        me: &ActorRef<OutgoingMessage>,
        machine: &mut OutgoingMachine,
        loaded: Loaded,
        now: Timestamp,
    ) {
        let departures = &self.handles.departures;
        let interests = departures.asker.interests();
        if !interests.route {
            let usual = |(lookup, stored)| (lookup, stored, Some(Routing::Default));
            return machine.handle_loaded(loaded.into_iter().map(usual), now);
        }
        let (hops, departures, me) =
            (departures.hops(machine.candidates()), departures.clone(), me.clone());
        self.handles.tasks.spawn(async move {
            if let Ok(routed) = departures.route(loaded, hops).await {
                tell(&me, OutgoingMessage::Routed(routed, interests.revision));
            }
        });
    }

    fn carry_out(&self, me: &ActorRef<OutgoingMessage>, state: &mut State) {
        let State { machine, alarm, contribution, is_removing, .. } = state;
        let (handles, now) = (&self.handles, self.handles.clock.now());
        let mut runs: Vec<(LinkId, u8, Vec<Transmission>)> = Vec::new();
        let mut claim = |link, claim| {
            let link = handles.links.by_id(link);
            link.map_or(0, |it| {
                it.outlet.claim(self.number, claim, it.estimate(), now, &handles.mailboxes)
            })
        };
        let outputs = machine.poll(&*handles.pages, now, &mut claim);
        handles.pages.count_removing(is_removing, machine.is_removing());
        if handles.pages.has_failed() {
            return;
        }
        for output in outputs {
            match output {
                Output::Load(lookups) => self.load(me, lookups),
                Output::Transmit { link, urgency, transmission } => match runs.last_mut() {
                    Some(run) if (run.0, run.1) == (link, urgency) => run.2.push(*transmission),
                    _ => runs.push((link, urgency, vec![*transmission])),
                },
                Output::Withdraw { link, urgency, number } => {
                    if let Some(link) = handles.links.by_id(link) {
                        link.outlet.withdraw(self.number, urgency, number);
                    }
                }
                Output::Want(peer) => {
                    handles.mailboxes.tell_computer(ComputerMessage::WantOf(self.number, peer))
                }
                Output::Propose(proposal) => handles.writer.propose(proposal),
                Output::Done(reply, outcome) => {
                    reply.send(outcome).ok();
                }
            }
        }
        for (link, urgency, transfers) in runs {
            // If the link is gone, the topology that says so is on its way.
            if let Some(link) = handles.links.by_id(link) {
                link.outlet.transmit(self.number, urgency, transfers);
            }
        }
        let waiting = handles.departures.asker.interests().route.then(|| machine.waiting());
        handles.departures.totals.update(self.number, contribution, waiting.flatten());
        alarm.set(machine.next_deadline(now), now, me, || OutgoingMessage::Alarm);
    }

    fn load(&self, me: &ActorRef<OutgoingMessage>, lookups: Vec<LookupId>) {
        let queue = QueueId::Outgoing(self.number);
        if let Some(loaded) = self.handles.loader.load_recent(queue, &lookups) {
            return tell(me, OutgoingMessage::Loaded(loaded));
        }
        let (loader, me) = (self.handles.loader.clone(), me.clone());
        self.handles.tasks.spawn(async move {
            if let Ok(loaded) = loader.load(queue, lookups).await {
                tell(&me, OutgoingMessage::Loaded(loaded));
            }
        });
    }
}
