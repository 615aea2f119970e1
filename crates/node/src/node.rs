//! Starting and stopping a computer.

use std::{net::SocketAddr, sync::Arc, thread, time::Duration};

use postroad_client::Client;
use postroad_core::{
    Computer, Machines, Recovery,
    cluster::{Document, MemberRecord},
    ledger::{Context, Proposal},
};
use postroad_model::{Error, Result, User, Warning, error};
use postroad_protocol::Signed;
use postroad_store::Store;
use postroad_transport::local;
use tokio::sync::{Mutex, Semaphore, oneshot, watch};

use crate::{
    DataDirectory, Keyring, Settings,
    actors::Actors,
    clock::{Clock, wall_time},
    listen,
    log::LocalLog,
    maintenance::ids,
    plugins::Plugins,
    policy::Policies,
    reidentify,
    session::{self, Entrance, ReadTicket},
    shared::{DISK_READERS, Shared, stopping},
    signing,
    telemetry::{Sampler, Telemetry},
    writer::{self, Writer},
};

const IN_PROCESS_BUFFER_BYTES: usize = 256 << 10;
/// How long peers are given to hear that the computer is stopping.
const FAREWELL: Duration = Duration::from_millis(500);

/// A running computer. Clones are handles to the same one.
#[derive(Clone)]
pub struct Node {
    pub(crate) shared: Arc<Shared>,
    address: SocketAddr,
    running: Arc<Mutex<Option<Running>>>,
}

struct Running {
    writer: thread::JoinHandle<()>,
    actors: tokio::task::JoinHandle<()>,
    directory: DataDirectory,
}

type Recovered =
    Machines<ReadTicket, oneshot::Sender<u64>, oneshot::Sender<postroad_model::Redirected>>;

/// What is read from disk before anything runs.
struct Opened {
    directory: DataDirectory,
    keyring: Keyring,
    endpoint: quinn::Endpoint,
    store: Store,
    clock: Clock,
    machines: Recovered,
    plugins: Plugins,
}

impl Node {
    /// Recovers the computer from its data directory, and returns once it takes requests.
    pub async fn start(settings: Settings) -> Result<Self> {
        settings.check_values()?;
        let (epoch, started_at) = (rand::random(), wall_time());
        let opening = tokio::task::spawn_blocking({
            let settings = settings.clone();
            move || open(&settings, epoch)
        });
        let Opened { directory, keyring, endpoint, store, clock, machines, plugins } = opening
            .await
            .map_err(|cause| error!(Storage, "cannot recover the store: {cause}"))??;
        let Machines { ledger, queues, outgoing } = machines;
        let address =
            endpoint.local_addr().map_err(|cause| error!(Io, "cannot listen: {cause}"))?;
        let socket = local::listen(directory.path())?;
        if let Err(error) = directory.leave_to_owner() {
            tracing::warn!("{error}");
        }

        let view = ledger.view().clone();
        let record = MemberRecord {
            epoch,
            started_at,
            live_epochs: ledger.live_epochs(),
            ..keyring.blank_record()
        };
        let computer = Computer::new(record, settings.position(address), view.clone());
        let telemetry = Telemetry::start(&settings, &view.me)?;
        let sampler = settings.tracing.as_ref().map_or(Sampler::PARENT_ONLY, |set| set.sampler);
        let (writer, inbox) = Writer::new();
        let shared = Arc::new(Shared {
            keyring,
            epoch,
            started_at,
            clock,
            endpoint,
            store: Arc::new(store),
            writer,
            telemetry,
            view: watch::Sender::new(view),
            topology: watch::Sender::new(Arc::new(computer.topology().clone())),
            disk_readers: Semaphore::new(DISK_READERS),
            stalled_tunnels: Semaphore::new(crate::tunnel::STALLED_TUNNELS),
            staging: Arc::new(Semaphore::new(session::STAGING_BYTES)),
            policies: Policies { plugins, sampler },
            actors: Default::default(),
            links: Default::default(),
            status: Default::default(),
            console: Default::default(),
            failure: Default::default(),
            stopping: Default::default(),
            tasks: Default::default(),
            budgets: Default::default(),
            serial: Default::default(),
        });
        if let Some(note) = crate::maintenance::begin_run(&directory, &shared.store)? {
            shared.status.report(note);
        }
        let actors = Actors::start(&shared, computer, queues, outgoing).await?;
        let log = LocalLog::start(shared.store.clone(), shared.writer.waker())?;
        let writer = writer::start(shared.clone(), ledger, log, inbox, settings.disk_floor)?;
        let running = Arc::new(Mutex::new(Some(Running { writer, actors, directory })));
        let node = Self { shared: shared.clone(), address, running };

        shared.actors.view_changed();
        if let Err(error) = node.first_record().await {
            node.stop().await;
            return Err(error);
        }
        warn_of_unknown_routers(&shared, &settings);
        shared.spawn(listen::local(shared.clone(), socket));
        shared.spawn(listen::network(shared.clone(), settings.limits));
        Ok(node)
    }

    pub fn name(&self) -> &str {
        self.shared.name()
    }

    pub fn quic_address(&self) -> SocketAddr {
        self.address
    }

    /// A client inside this process, for a user whom the caller has authenticated.
    pub async fn client(&self, user: &User) -> Result<Client> {
        let (shared, user) = (self.shared.clone(), user.clone());
        Client::over(Arc::new(move || {
            let (ours, theirs) = tokio::io::duplex(IN_PROCESS_BUFFER_BYTES);
            shared.spawn(session::serve(shared.clone(), ours, Entrance::InProcess(user.clone())));
            theirs
        }))
        .await
    }

    /// The user that a bearer token belongs to.
    pub fn authenticate(&self, token: &str) -> Option<User> {
        match self.shared.view().catalog.user_with_token(&signing::hash(token)) {
            Some(user) => User::new(&user.name, self.name()).ok(),
            None => self.shared.console.user(token),
        }
    }

    /// Waits until a bearer token has been revoked, or its user removed.
    pub async fn revoked(&self, token: &str) {
        let mut views = self.shared.view.subscribe();
        while self.authenticate(token).is_some() && views.changed().await.is_ok() {}
    }

    /// Waits until the computer stops by itself, and tells why. Call `stop` afterwards.
    pub async fn failed(&self) -> Error {
        let mut failure = self.shared.failure.subscribe();
        let failure = failure.wait_for(Option::is_some).await.map(|failure| failure.clone());
        failure.ok().flatten().unwrap_or_else(stopping)
    }

    /// Stops in order: connections, then the writer with a last fsync, then the actors.
    /// The store closes when the last handle is dropped.
    pub async fn stop(&self) {
        let mut running = self.running.lock().await;
        let Some(Running { writer, actors, directory }) = running.take() else { return };
        let shared = &self.shared;
        let farewell = format!("{} was stopped", self.name());
        shared.stopping.cancel();
        shared.links.all().iter().for_each(|link| link.close(&farewell));
        shared.endpoint.close(0u8.into(), farewell.as_bytes());
        shared.tasks.close();
        shared.tasks.wait().await;

        shared.writer.stop();
        tokio::task::spawn_blocking(|| writer.join()).await.ok();
        ids::Run::end(&directory.store_path());
        shared.actors.stop();
        actors.await.ok();
        shared.telemetry.flush().await;
        std::fs::remove_file(local::socket_path(directory.path())).ok();
        tokio::time::timeout(FAREWELL, shared.endpoint.wait_idle()).await.ok();
    }

    /// Waits until this run's record is stored, since routes and invites depend on it.
    async fn first_record(&self) -> Result<()> {
        let shared = &self.shared;
        let (id, mut topologies) = (shared.keyring.member().id, shared.topology.subscribe());
        let stored = topologies.wait_for(|topology| {
            topology.shut_out.is_some()
                || topology
                    .view
                    .directory
                    .get(id)
                    .is_some_and(|record| record.epoch == shared.epoch)
        });
        tokio::select! {
            _ = stored => Ok(()),
            error = self.failed() => Err(error),
        }
    }
}

fn open(settings: &Settings, epoch: u64) -> Result<Opened> {
    settings.check_start()?;
    let directory = DataDirectory::lock(&settings.data)?;
    let (keyring, invited_with) =
        Keyring::establish(&directory, settings.name.as_deref(), &settings.start, settings.listen)?;
    let member = keyring.member();
    settings.check_role(member)?;
    let endpoint = keyring.tls().endpoint(settings.listen, keyring.endpoint_secret())?;
    let path = directory.store_path();
    let last_synced = Store::last_synced(&path);
    let store = directory.open_store()?;
    let skip = ids::resume(&store, last_synced)?;
    reidentify::hand_over(&store, &keyring)?;
    let (state, clock) = (store.state()?, Clock::recover(&store, member.id)?);
    let is_joining = state.is_empty() && !member.founder;
    let mut recovery = Recovery::new(signing::peer(member), epoch, state, clock.now())?;
    if is_joining {
        recovery.randomize_message_ids();
    }
    ids::Run::begin(&path, recovery.skip_ids(skip.messages, skip.lookups))?;
    store.entries(|key, entry| recovery.add(key, entry))?;
    let mut machines = recovery.finish();
    learn(&mut machines, &store, &clock, &keyring, epoch, invited_with)?;
    let attachments = &machines.ledger.view().catalog.attachments;
    let plugins = Plugins::start(&member.name, &settings.plugins, attachments)?;
    Ok(Opened { directory, keyring, endpoint, store, clock, machines, plugins })
}

/// Notes this run, and the records that came with the invite, for the writer's first batch.
fn learn(
    machines: &mut Recovered,
    store: &Store,
    clock: &Clock,
    keyring: &Keyring,
    epoch: u64,
    records: Vec<Signed>,
) -> Result<()> {
    let (disk, (now, wall)) = (writer::Reads::new(store), clock.stamp());
    let context =
        Context { now, wall, disk: &disk, keys: keyring, policy: &postroad_core::policy::BuiltIn };
    reidentify::claim(&mut machines.ledger, epoch, context)?;
    for signed in records {
        let document = Document::parse(&signed.document)?;
        if machines.ledger.view().directory.is_news(&document) {
            machines.ledger.decide(
                Proposal::Learn(Box::new(keyring.verify_document(document, signed)?)),
                context,
            );
        }
    }
    Ok(())
}

/// A mistyped router is not an error, as it may be one that has yet to join.
fn warn_of_unknown_routers(shared: &Shared, settings: &Settings) {
    let view = shared.view();
    for name in settings.via.iter().chain(settings.links.keys()) {
        match view.member(name) {
            Ok(member) if member.router => {}
            Ok(_) => shared.status.report(Warning::new(
                "not_a_router",
                format!("{name} is not a router, so nothing can go through it; name a computer that was invited with --router"),
            )),
            Err(_) => tracing::warn!("no router named {name} is known yet; check the name if it should be"),
        }
    }
}
