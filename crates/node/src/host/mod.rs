//! What lasts as long as the process: the data directory, keys, store, replica, listeners,
//! telemetry and clock. It knows nothing of a run but that one may take its connections.

mod arrivals;
mod doors;
mod listen;
mod opening;
mod purpose;
mod reception;
mod relayed;
mod standby;
mod websocket;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use postroad_client::Client;
use postroad_model::{Result, User, error};
use postroad_protocol::{Reason, ReasonCode};
use postroad_replica::SharedStore;
use postroad_store::Store;
use postroad_transport::{UdpEndpoint, local};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

pub(crate) use self::{
    arrivals::{Arrival, Arrivals, STRANGER_TIMEOUT},
    purpose::Purpose,
};
use crate::{
    DataDirectory, Keyring, Settings,
    advertised::Bound,
    clock::Clock,
    console::Console,
    identity::signing,
    maintenance::{self, ids::IdFloor},
    plugins::Compiled,
    replication::Replication,
    status::Status,
    tasks::{Tasks, stopping},
    telemetry::Telemetry,
};

const IN_PROCESS_BUFFER_BYTES: usize = 256 << 10;
/// How long peers are given to hear that the computer is stopping.
const FAREWELL: Duration = Duration::from_millis(500);

/// What lasts as long as the process. No part of a run keeps the whole host: `run/start.rs` gives
/// each only the fields that it uses.
pub(crate) struct Host {
    pub(crate) settings: Settings,
    /// It changes only while there is no run.
    keyring: watch::Sender<Arc<Keyring>>,
    pub(crate) store: Arc<SharedStore>,
    pub(crate) replication: Arc<Replication>,
    pub(crate) compiled: Arc<Compiled>,
    pub(crate) doors: Arc<doors::Doors>,
    pub(crate) clock: Arc<Clock>,
    pub(crate) status: Arc<Status>,
    pub(crate) telemetry: Arc<Telemetry>,
    pub(crate) console: Arc<Console>,
    pub(crate) endpoint: UdpEndpoint,
    pub(crate) bound: Bound,
    pub(crate) arrivals: Arrivals,
    pub(crate) id_floor: IdFloor,
    listeners: Tasks,
    reception: reception::Reception,
    websockets: Arc<websocket::Open>,
    /// Has one permit, since two runs would both write to the store.
    one_run: Arc<Semaphore>,
    has_run: AtomicBool,
    /// Locked until the host closes.
    pub(crate) directory: Arc<Mutex<Option<DataDirectory>>>,
}

/// Makes clients of this computer, inside its process.
#[derive(Clone)]
pub(crate) struct Clients {
    tasks: Tasks,
    reception: reception::Reception,
}

impl Clients {
    pub(crate) async fn connect(&self, user: User) -> Result<Client> {
        let Self { tasks, reception } = self.clone();
        Client::over(Arc::new(move || {
            let (ours, theirs) = tokio::io::duplex(IN_PROCESS_BUFFER_BYTES);
            tasks.spawn(reception.clone().hand_over(Arrival::InProcess(ours, user.clone())));
            theirs
        }))
        .await
    }
}

impl Host {
    /// Takes the data directory, opens the store and listens. It blocks, and needs a runtime.
    pub(crate) fn open(settings: Settings) -> Result<Self> {
        settings.check_values()?;
        let directory = DataDirectory::lock(&settings.data)?;
        // Early, so that a taken port founds no cluster and uses up no invite.
        let (tcp, websocket) = settings.websocket.map(websocket::bind).transpose()?.unzip();
        let name = settings.name.as_deref();
        let (keyring, _) =
            Keyring::establish(&directory, name, &settings.start(), settings.listen)?;
        settings.check_role(&keyring.member().name, keyring.member().router)?;
        let endpoint = keyring.tls().endpoint(settings.listen, keyring.endpoint_secret())?;
        let udp = endpoint.local_addr().map_err(|cause| error!(Io, "cannot listen: {cause}"))?;
        let bound = Bound { udp, websocket };

        let (status, last_synced) = (Status::new(), Store::last_synced(&directory.store_path()));
        let (relayed, callers) = tokio::sync::mpsc::unbounded_channel();
        let opening = opening::Opening {
            settings: &settings,
            directory: &directory,
            keyring: &keyring,
            endpoint: &endpoint,
            bound,
            relayed: relayed.clone(),
        };
        let (site, replica) = opening.open()?;
        let store = site.store.get()?;
        let id_floor = match replica {
            Some(_) => IdFloor::of_replica(&store, last_synced)?,
            None => IdFloor::find(&store, last_synced)?,
        };
        if replica.is_none() {
            maintenance::hand_over(&store, &keyring)?;
        }
        endpoint.take_links(replica.is_none());
        let replication = Arc::new(Replication::new(site, replica, relayed));
        maintenance::remove_snapshots(directory.path());
        let clock = Clock::recover(&store)?;
        let telemetry =
            Telemetry::start(settings.tracing.as_ref(), &signing::peer(keyring.member()))?;

        let socket = local::listen(directory.path())?;
        let (listeners, arrivals) = (Tasks::default(), Arrivals::default());
        let keyring = Arc::new(keyring);
        let keyrings = watch::Sender::new(keyring.clone());
        let (name, limits) = (&keyring.member().name, settings.limits);
        let reception = reception::Reception {
            arrivals: arrivals.clone(),
            replication: replication.clone(),
            tasks: listeners.clone(),
        };
        let listener = listen::Listener::new(reception.clone(), name, limits.clients);
        let files = listen::OpenFiles::share(tcp.is_some());
        listeners.spawn(listener.clone().local(socket, files.local));
        listeners.spawn(listener.clone().network(endpoint.clone(), limits, keyrings.subscribe()));
        let websockets = Arc::<websocket::Open>::default();
        let most = (limits.strangers, files.websocket);
        let port = websocket::Port::new(listener, keyrings.subscribe(), websockets.clone(), most);
        if let Some(tcp) = tcp {
            listeners.spawn(port.clone().serve(tcp));
        }
        let doors = Arc::<doors::Doors>::default();
        listeners.spawn(relayed::serve(callers, reception.clone(), port, doors.clone()));
        let compiled = Compiled::new(
            settings.compiler,
            keyring.plugin_cache(directory.path()),
            settings.disk_floor,
            &settings.plugins,
            listeners.clone(),
        );
        Ok(Self {
            settings,
            keyring: keyrings,
            store: replication.site.store.clone(),
            replication,
            compiled: Arc::new(compiled),
            doors,
            clock: Arc::new(clock),
            status: Arc::new(status),
            telemetry: Arc::new(telemetry),
            console: Arc::default(),
            endpoint,
            bound,
            arrivals,
            id_floor,
            listeners,
            reception,
            websockets,
            one_run: Arc::new(Semaphore::new(1)),
            has_run: AtomicBool::new(false),
            directory: Arc::new(Mutex::new(Some(directory))),
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.reception.me().name
    }

    pub(crate) fn keyring(&self) -> Arc<Keyring> {
        self.keyring.borrow().clone()
    }

    /// Takes the latest keys among a store's records. Hold the permit of a run. It blocks.
    pub(crate) fn take_rotated_keys(&self, state: &[(String, Bytes)]) -> Result<()> {
        let Some(keyring) = self.keyring().rotated(state)? else { return Ok(()) };
        // The store has the key, so the next start would take it again.
        if let Some(Err(error)) = self.directory.lock().as_ref().map(|it| keyring.save(it)) {
            tracing::warn!("{error}");
        }
        self.endpoint.present(keyring.tls())?;
        let generation = keyring.member().generation;
        tracing::info!(generation, "{} has taken its new keys", self.name());
        self.keyring.send_replace(Arc::new(keyring));
        Ok(())
    }

    /// If there is no run, keeps any from starting until the permit is dropped.
    pub(crate) fn exclude_runs(&self) -> Option<OwnedSemaphorePermit> {
        self.one_run.clone().try_acquire_owned().ok()
    }

    /// Waits until nothing is left of the last run. The next keeps the permit until it has ended.
    pub(crate) async fn admit_run(&self) -> Result<OwnedSemaphorePermit> {
        self.one_run.clone().acquire_owned().await.map_err(|_| stopping())
    }

    /// Call it after a recovery, before any id is given out. The first call writes the file `RUN`,
    /// and reports the warning that a restore or a salvage left in the store. A start that fails
    /// earlier leaves both for the next start. It blocks.
    pub(crate) fn note_recovery(&self, first_message: u64) -> Result<()> {
        if self.has_run.load(Ordering::Relaxed) || self.replication.replica().is_some() {
            return Ok(());
        }
        let store = self.store.get()?;
        maintenance::ids::note_start(store.path(), first_message)?;
        self.has_run.store(true, Ordering::Relaxed);
        if let Some(note) = maintenance::take_note(&store)? {
            self.status.report(note);
        }
        if let Some(Err(error)) = self.directory.lock().as_ref().map(DataDirectory::leave_to_owner)
        {
            tracing::warn!("{error}");
        }
        Ok(())
    }

    /// A client inside this process. Each of its sessions is with the run of that moment.
    pub(crate) async fn client(&self, user: User) -> Result<Client> {
        self.clients().connect(user).await
    }

    pub(crate) fn clients(&self) -> Clients {
        Clients { tasks: self.listeners.clone(), reception: self.reception.clone() }
    }

    /// Takes no more connections, and tells all who are connected over the network why.
    pub(crate) fn stop_listening(&self) {
        let reason = farewell(self.name());
        self.endpoint.close(reason.code.0.into(), reason.words.as_bytes());
        self.websockets.close(&reason);
        self.listeners.stop();
    }

    /// Syncs the store and flushes its log, after which no run can use it. Leave it out after a
    /// failure: a sync that follows a failed one may report what was lost as safe.
    pub(crate) async fn close_store(&self) {
        let store = self.store.clone();
        if let Ok(Err(error)) = self.listeners.blocking(move || store.get()?.close()).await {
            tracing::error!("cannot close the store: {error}");
        }
    }

    /// Gives up the data directory, once the last run has ended.
    pub(crate) async fn close(&self) {
        self.stop_listening();
        let Ok(_no_run) = self.admit_run().await else { return };
        self.one_run.close();
        self.listeners.ended().await;
        let Some(directory) = self.directory.lock().take() else { return };
        if self.has_run.load(Ordering::Relaxed) {
            maintenance::ids::note_stop(&directory.store_path());
        }
        self.telemetry.flush().await;
        std::fs::remove_file(local::socket_path(directory.path())).ok();
        tokio::time::timeout(FAREWELL, self.endpoint.wait_idle()).await.ok();
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.stop_listening();
    }
}

/// What peers show as the reason why their messages wait.
pub(crate) fn farewell(computer: &str) -> Reason {
    Reason::new(ReasonCode::STOPPING, format!("{computer} was stopped"))
}
