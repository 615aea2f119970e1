//! The computer actor. It supervises the others and keeps the links up; no message passes through it.

use std::{collections::BTreeMap, sync::Arc};

use postroad_core::{
    Computer, View,
    cluster::{Output, Topology},
    ledger::Proposal,
};
use postroad_model::{ComputerId, Result, error, text};
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::watch;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::alarm::Alarm;
use crate::{
    Keyring,
    clock::Clock,
    run::{
        handles::{ComputerMessage, Latest, Mailboxes, OutgoingMessage, RunFailure, Writer, tell},
        link::{self, Linker},
    },
    status::Status,
    tasks::Tasks,
};

pub(crate) struct ComputerActor {
    pub(crate) clock: Arc<Clock>,
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) status: Arc<Status>,
    pub(crate) views: Latest<View>,
    pub(crate) topology: watch::Sender<Arc<Topology>>,
    pub(crate) writer: Writer,
    pub(crate) mailboxes: Arc<Mailboxes>,
    pub(crate) linker: Arc<Linker>,
    pub(crate) tasks: Tasks,
    pub(crate) failure: RunFailure,
    pub(crate) _alive: TaskTrackerToken,
}

pub(crate) struct State {
    machine: Computer,
    alarm: Alarm,
    /// The last failure logged for each peer, so that an outage is not logged at every attempt.
    logged: BTreeMap<ComputerId, String>,
}

impl Actor for ComputerActor {
    type Msg = ComputerMessage;
    type State = State;
    type Arguments = Computer;

    async fn pre_start(
        &self,
        _: ActorRef<ComputerMessage>,
        machine: Computer,
    ) -> Result<State, ActorProcessingErr> {
        Ok(State { machine, alarm: Alarm::default(), logged: BTreeMap::new() })
    }

    async fn handle(
        &self,
        me: ActorRef<ComputerMessage>,
        message: ComputerMessage,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let now = self.clock.now();
        match message {
            ComputerMessage::ViewChanged => state.machine.handle_view(self.views.get()),
            ComputerMessage::Refusal(peer, reply) => drop(reply.send(state.machine.refusal(&peer))),
            ComputerMessage::NewKeys(keys) => state.machine.handle_new_keys(keys),
            ComputerMessage::LinkUp(peer, link) => {
                if state.logged.remove(&peer.id).is_some() {
                    tracing::info!("connected to {}", peer.name);
                }
                state.machine.handle_link_up(&peer, link);
            }
            ComputerMessage::LinkDown(peer, link, error) => {
                if state.machine.topology().link(peer) == Some(link) {
                    self.log_failure(state, peer, "lost the link to", &error);
                }
                state.machine.handle_link_down(peer, link, error, now);
            }
            ComputerMessage::DialFailed(peer, error) => {
                if state.machine.topology().link(peer).is_none() {
                    self.log_failure(state, peer, "cannot reach", &error);
                }
                state.machine.handle_dial_failed(peer, error, now);
            }
            ComputerMessage::Farewell(peer, words) => state.machine.handle_farewell(&peer, &words),
            ComputerMessage::Want(peer) => state.machine.handle_want(peer),
            ComputerMessage::Alarm => state.alarm.clear(),
        }
        state.machine.poll(now).into_iter().for_each(|output| self.carry_out(output));
        state.alarm.set(state.machine.next_deadline(), now, &me, || ComputerMessage::Alarm);
        Ok(())
    }

    /// A queue's actor cannot be restarted while commits about it are under way, so its failure is
    /// the computer's. One that merely ends belonged to a deleted queue.
    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<ComputerMessage>,
        event: SupervisionEvent,
        _: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorFailed(_, cause) = event {
            self.failure.report(error!(
                Other,
                "a queue met a broken invariant ({cause}); start the computer again"
            ));
        }
        Ok(())
    }
}

impl ComputerActor {
    fn carry_out(&self, output: Output) {
        match output {
            Output::Dial { peer, addresses } => {
                self.tasks.spawn(link::dial(self.linker.clone(), peer, addresses))
            }
            Output::Close { link, reason } => {
                self.linker.links.by_id(link).iter().for_each(|link| link.close(&reason))
            }
            Output::Publish(record) => {
                self.writer.propose(Proposal::Learn(Box::new(self.keyring.sign_record(record))))
            }
            Output::Topology(topology) => {
                self.topology.send_replace(topology);
                self.mailboxes
                    .all_outgoing()
                    .iter()
                    .for_each(|actor| tell(actor, OutgoingMessage::TopologyChanged));
            }
            Output::Propose(proposal) => self.writer.propose(proposal),
            Output::Problem(problem) => self.status.report(problem),
        }
    }

    fn log_failure(&self, state: &mut State, peer: ComputerId, what: &str, error: &str) {
        if self.tasks.is_stopping() {
            return;
        }
        let error = error.trim_start_matches("the connection was lost: ");
        if state.logged.insert(peer, error.to_owned()).is_none_or(|earlier| earlier != error) {
            tracing::warn!("{what} {}: {}", self.name_of(peer), text::escape_control(error));
        }
    }

    fn name_of(&self, peer: ComputerId) -> String {
        self.views.get().directory.name_of(peer).map_or_else(|| peer.to_string(), str::to_owned)
    }
}
