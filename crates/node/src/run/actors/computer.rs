//! The computer actor. It supervises the others and keeps the links up; no message passes through
//! it.

use std::sync::Arc;

use postroad_core::{
    Computer, View,
    cluster::{LinkId, Output, Topology},
    ledger::Proposal,
};
use postroad_model::{Result, error, text};
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::watch;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::alarm::Alarm;
use crate::{
    Keyring,
    clock::Clock,
    run::{
        handles::{ComputerMessage, Latest, Mailboxes, RunFailure, Writer},
        link::{self, Link, Linker, Stage},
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
        Ok(State { machine, alarm: Alarm::default() })
    }

    async fn handle(
        &self,
        me: ActorRef<ComputerMessage>,
        message: ComputerMessage,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let now = self.clock.now();
        match message {
            ComputerMessage::ViewChanged => state.machine.handle_view(self.views.get(), now),
            ComputerMessage::Hello(connection, hello) => {
                state.machine.handle_hello(connection, hello, now)
            }
            ComputerMessage::Pong(link) => state.machine.handle_pong(link, now),
            ComputerMessage::Closed(connection, ending) => {
                state.machine.handle_closed(&connection, ending, now)
            }
            ComputerMessage::DialFailed(peer, reason) => {
                state.machine.handle_dial_failed(peer, reason, now)
            }
            ComputerMessage::WebsocketFailed(peer, how) => {
                state.machine.handle_websocket_failed(peer, how, now)
            }
            ComputerMessage::Want(peer) => state.machine.handle_want(peer),
            ComputerMessage::WantOf(number, peer) => state.machine.handle_want_of(number, peer),
            ComputerMessage::Replicas(tenure, at) => state.machine.handle_replicas(tenure, at),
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
            Output::Dial { peer, addresses, effort } => {
                self.tasks.spawn(link::dial(self.linker.clone(), peer, addresses, effort))
            }
            Output::DialWebsocket { peer, addresses, effort } => {
                self.tasks.spawn(link::dial_websocket(self.linker.clone(), peer, addresses, effort))
            }
            Output::Admit(link) => self.with_link(link, |link| link.advance(Stage::Admitted)),
            Output::ReadTransfers(link) => {
                self.with_link(link, |link| link.advance(Stage::Reading))
            }
            Output::Ping(link) => self.with_link(link, Link::ping),
            Output::Close { link, reason } => self.with_link(link, |link| link.close(&reason)),
            Output::Publish(record) => {
                self.writer.propose(Proposal::Learn(Box::new(self.keyring.sign_record(record))))
            }
            Output::Topology(topology, rerouted) => {
                self.topology.send_replace(topology);
                self.mailboxes.topology_changed(&rerouted, &self.views.get());
            }
            Output::Propose(proposal) => self.writer.propose(proposal),
            Output::Problem(problem) => self.status.report(problem),
            // A stop ends every link, so those outages are not worth a warning.
            Output::Outage(_) if self.tasks.is_stopping() => {}
            Output::Outage(line) => tracing::warn!("{}", text::escape_control(&line)),
            Output::Reconnected(peer) => tracing::info!("connected to {peer}"),
        }
    }

    /// If the link is gone, the message that says so is on its way.
    fn with_link(&self, id: LinkId, action: impl FnOnce(&Link)) {
        if let Some(link) = self.linker.links.by_id(id) {
            action(&link);
        }
    }
}
