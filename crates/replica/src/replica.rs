//! A replica as its process sees it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use postroad_core::replicas::Position;
use postroad_model::{Error, ReplicaRoute, Result, error};
use postroad_protocol::{Epoch, Tenure};
use quinn::Connection;
use tokio::{
    runtime::{self, Runtime},
    sync::{OwnedSemaphorePermit, mpsc, watch},
    task::JoinHandle,
    time::{sleep, timeout},
};

use crate::{
    Files, Invitation, Relayed, RelayedStream, ReplicatedLog, Report, Site, Standing, contact,
    credential::group_text,
    damage::{for_replica, is_damage},
    engine::{self, Order},
    files,
    group::Group,
    keeper,
    machine::{Machine, Raft},
    network::Network,
    observer,
    peers::{Peer, Peers},
    proposer::{self, Fate},
    relay, report,
    serve::Server,
    steward,
};

/// How long a stop waits for a disk that may have stalled.
const STOP_PATIENCE: Duration = Duration::from_secs(5);

/// It has a thread of its own, so that busy sessions cannot delay a heartbeat.
pub struct Replica {
    group: Arc<Group>,
    server: Arc<Server>,
    handle: runtime::Handle,
    runtime: Mutex<Option<Runtime>>,
}

impl Replica {
    /// Starts as a follower. While it leads, `relayed` gets the callers that the others pass on. It
    /// blocks.
    pub fn start(
        site: Site,
        files: Files,
        relayed: mpsc::UnboundedSender<Relayed>,
    ) -> Result<Self> {
        let mut builder = runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name("replica").enable_all().build();
        let runtime = runtime.map_err(|cause| error!(Io, "cannot start a thread: {cause}"))?;
        let Files { identity: me, log, state, roster, fatal } = files;
        let machine = Machine::new(&site.data, site.store.clone(), state, fatal.clone());
        let peers = Arc::<Peers>::default();
        let network = Network {
            site: site.clone(),
            peers: peers.clone(),
            fatal: fatal.clone(),
            log: log.clone(),
            machine: machine.clone(),
        };
        let config = Arc::new(engine::config(&site.settings));
        let raft =
            runtime.block_on(Raft::new(me.id, config, network, log.clone(), machine.clone()));
        let raft = raft.map_err(|cause| {
            fatal.raise(crate::damage::unfit(format_args!(
                "its log and its store do not fit ({cause})"
            )));
            runtime.block_on(fatal.wait())
        })?;
        let standing = Standing {
            tenure: Tenure { group: me.group, term: 0 },
            leads: false,
            addresses: roster.roster.addresses(),
            disk_problem: None,
            is_alone: false,
            leader: None,
        };
        let group = Arc::new(Group {
            site,
            me,
            process: rand::random(),
            raft,
            log,
            machine,
            peers,
            fatal,
            roster: watch::Sender::new(Arc::new(roster)),
            heard_roster: Mutex::default(),
            standing: watch::Sender::new(standing),
            leaderless_since: Mutex::new(Some(Instant::now())),
            leaders_seen: 0.into(),
            serving: watch::Sender::default(),
            has_room: AtomicBool::new(true),
            is_retired: AtomicBool::new(false),
            changing: tokio::sync::Mutex::default(),
        });
        runtime.spawn(observer::run(group.clone()));
        runtime.spawn(contact::keep_all(group.clone()));
        runtime.spawn(steward::run(group.clone()));
        runtime.spawn(keeper::tend(group.clone()));
        runtime.spawn(keeper::write_gathered(group.clone()));
        runtime.spawn(keeper::watch(group.clone()));
        let server = Arc::new(Server { group: group.clone(), relayed });
        Ok(Self { group, server, handle: runtime.handle().clone(), runtime: Some(runtime).into() })
    }

    /// Makes a lone computer the only replica of a new group, and returns once it leads, with the
    /// term. Nothing may write to the store meanwhile, and `position` is its last commit. It blocks.
    pub fn found(
        site: Site,
        position: Position,
        relayed: mpsc::UnboundedSender<Relayed>,
    ) -> Result<(Self, u64)> {
        let (store, named) = (site.store.get()?, (site.computer(), &site.addresses[..]));
        let files = Files::found(&site.data, &site.settings, &store, named, position)?;
        let replica = Self::start(site, files, relayed)?;
        let mut standings = replica.standings();
        let term = replica.handle.block_on(async {
            tokio::select! {
                Ok(standing) = standings.wait_for(|it| it.leads) => Ok(standing.tenure.term),
                error = replica.group.fatal.wait() => Err(error),
            }
        })?;
        Ok((replica, term))
    }

    pub fn name(&self) -> &str {
        &self.group.me.member.name
    }

    pub fn standings(&self) -> watch::Receiver<Standing> {
        self.group.standing.subscribe()
    }

    pub fn standing(&self) -> Standing {
        self.group.standing.borrow().clone()
    }

    /// Changes whenever an attachment in the store, such as a plugin, may have.
    pub fn attachments_revision(&self) -> u64 {
        self.group.machine.state.borrow().attachments
    }

    /// Whether an invitation is to the group that this replica is in.
    pub fn is_in_group_of(&self, invitation: &Invitation) -> bool {
        invitation.group == group_text(self.group.me.group)
    }

    /// Whether it is in touch with a majority of the voters.
    pub fn has_majority(&self) -> bool {
        self.group.roster().roster.has_majority(|id| self.group.is_reachable(id))
    }

    /// Waits a moment for the first word of the other replicas, and fails if that shows this one to
    /// have been removed or rolled back. It blocks.
    pub fn await_first_contact(&self) -> Result<()> {
        let group = &self.group;
        // Not only a majority, since the leader may be the only one that knows.
        let is_tried = |id: &u64| {
            *id == group.me.id
                || group.peers.read(*id, |peer| peer.is_reachable() || peer.error.is_some())
        };
        let contact = async {
            while !(self.has_majority() && group.roster().roster.members.keys().all(is_tried)) {
                sleep(Duration::from_millis(5)).await;
            }
        };
        self.handle.block_on(async {
            tokio::select! {
                biased;
                error = group.fatal.wait() => Err(error),
                _ = timeout(group.site.settings.silence(), contact) => Ok(()),
            }
        })
    }

    pub fn report(&self) -> Report {
        report::report(&self.group)
    }

    /// For the welcome of a session with this replica as the leader.
    pub fn route_here(&self) -> ReplicaRoute {
        report::route(&self.group)
    }

    /// Serves another replica, or one that wants to join. `stranger` is kept until the caller has
    /// proved itself.
    pub fn accept(&self, connection: Connection, stranger: impl Send + 'static) {
        self.handle.spawn(self.server.clone().serve(connection, stranger));
    }

    /// Readies the store for a new run, and holds it. All that earlier runs have proposed is then
    /// either in the store, or never will be. None if the lead is lost first.
    pub async fn begin(&self, term: u64, epoch: Epoch) -> Option<OwnedSemaphorePermit> {
        let fate = proposer::submit(&self.group, term, Order::Begin(epoch)).await.await;
        let hold = self.hold().await;
        let is_ours = self.group.machine.state.borrow().applied.position.epoch == epoch;
        hold.filter(|_| fate == Fate::Applied && is_ours)
    }

    /// Keeps the commits of any later run out of the store. A run takes its store to change only by
    /// its own commits, so keep this until nothing is left of it.
    pub async fn hold(&self) -> Option<OwnedSemaphorePermit> {
        self.group.machine.holds.clone().acquire_owned().await.ok()
    }

    /// The log for a run whose commits up to `after` are durable. `wake` is called when more are.
    /// The task ends once the log is dropped, or can commit no more.
    pub fn log(
        &self,
        term: u64,
        after: u64,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> (ReplicatedLog, JoinHandle<()>) {
        let (log, task) = proposer::start(self.group.clone(), term, after, wake);
        (log, self.handle.spawn(task))
    }

    /// Says in which term this replica has a run that takes callers.
    pub fn set_serving(&self, term: Option<u64>) {
        self.group.serving.send_replace(term);
    }

    /// Waits for a leader that takes callers. Returns a stream to it, or None if it is this replica.
    /// The stream ends if that leader is replaced.
    pub async fn route(&self, purpose: serde_json::Value) -> Result<Option<RelayedStream>> {
        relay::route(&self.group, purpose).await
    }

    /// Waits until the store shows all that was acknowledged before the call, if the leader can be
    /// asked. False if this replica is too far behind for that.
    pub async fn catch_up(&self) -> bool {
        let (group, called_at) = (&self.group, Instant::now());
        let leaders_end = |peer: &Peer| {
            peer.status.filter(|(_, asked_at)| *asked_at > called_at).map(|it| it.0.applied_end)
        };
        let mut target = None;
        while called_at.elapsed() < group.site.settings.stall() {
            let leader = group.standing.borrow().leader;
            target = target.or(leader.map_or(Some(1), |id| group.about(id, Some(1), leaders_end)));
            if target.is_some_and(|target| group.machine.applied_end() >= target) {
                return true;
            }
            sleep(Duration::from_millis(10)).await;
        }
        false
    }

    pub async fn invite(&self, name: &str) -> Result<Invitation> {
        steward::invite(&self.group, name).await
    }

    /// False if it is this replica, which then hands over, so that the next leader can do it.
    pub async fn remove(&self, name: &str) -> Result<bool> {
        steward::remove(&self.group, name).await
    }

    /// True if it leads already. Otherwise the handover is about to begin.
    pub async fn lead(&self, name: &str) -> Result<bool> {
        steward::lead(&self.group, name).await
    }

    /// Whether no other replica is left or invited.
    pub fn is_alone(&self) -> bool {
        self.group.is_alone()
    }

    /// Before a stop: stands for no more elections, and waits for another to lead if one can.
    pub async fn retire(&self) {
        let (group, mut standings) = (&self.group, self.standings());
        if group.is_retired.swap(true, Relaxed) {
            return;
        }
        group.raft.runtime_config().elect(false);
        let handing = async {
            if group.leads() && steward::hand_over(group, |_| true).await {
                standings.wait_for(|it| it.leader.is_some() && !it.leads).await.ok();
            }
        };
        timeout(group.site.settings.silence(), handing).await.ok();
    }

    /// Waits until this replica cannot go on, and tells why.
    pub async fn failed(&self) -> Error {
        self.group.fatal.wait().await
    }

    /// Ends its part in the group, for an error outside it.
    pub fn fail(&self, error: Error) {
        self.group.fatal.raise(error);
    }

    /// For an error that ends the process. If it shows damage, this replica never votes again.
    /// Returns the error as the operator should see it. It blocks.
    pub fn condemn_if_damaged(&self, error: Error) -> Error {
        let error = for_replica(error);
        self.group.fatal.raise(error.clone());
        if is_damage(&error) {
            files::condemn(&self.group.site.data, &error);
        }
        error
    }

    /// Stops the engine and all tasks. True if all went well, so that the store may be synced. It
    /// blocks.
    pub fn stop(&self) -> bool {
        let Some(runtime) = self.runtime.lock().take() else { return false };
        self.group.is_retired.store(true, Relaxed);
        let was_sound = !self.group.fatal.has_happened();
        let stopping = async {
            self.group.raft.shutdown().await.ok();
            self.group.log.flush().await.is_ok() && self.group.machine.catch_up().await.is_ok()
        };
        let is_flushed = runtime.block_on(async { timeout(STOP_PATIENCE, stopping).await });
        runtime.shutdown_timeout(STOP_PATIENCE);
        was_sound && is_flushed == Ok(true)
    }

    /// Makes the only replica a lone computer. Nothing may write to the store meanwhile. It blocks.
    pub fn disband(&self) -> Result<()> {
        if !self.stop() {
            return Err(error!(Storage, "the replica's log did not close; check the disk"));
        }
        files::disband(&self.group.site.data, &*self.group.site.store.get()?)
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        // The engine must not write while the process exits. A task may not wait for a runtime.
        if let Some(runtime) = self.runtime.get_mut().take() {
            std::thread::spawn(|| runtime.shutdown_timeout(STOP_PATIENCE)).join().ok();
        }
    }
}
