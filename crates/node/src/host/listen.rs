//! Taking connections, up to their limits.

use std::{sync::Arc, time::Duration};

use postroad_model::Transport;
use postroad_protocol::{Reason, ReasonCode};
use postroad_transport::{Caller, UdpEndpoint, close};
use quinn::{Connection, ConnectionError};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::UnixListener,
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    time::timeout,
};

use super::{
    arrivals::{Arrival, STRANGER_TIMEOUT},
    reception::Reception,
};
use crate::{ConnectionLimits, Keyring, tasks::Tasks};

/// The most connections to the socket in the data directory. Further ones wait.
const LOCAL_CLIENTS: u64 = 4096;
const WEBSOCKETS: u64 = 16_384;
/// The open files that connections must leave, as the store stops if it cannot open one.
const RESERVED_FILES: u64 = 768;

#[derive(Clone)]
pub(super) struct Listener {
    pub(super) tasks: Tasks,
    pub(super) reception: Reception,
    clients: Arc<Clients>,
}

/// The budget of clients on the network.
struct Clients {
    room: Arc<Semaphore>,
    refusal: Reason,
}

/// How many connections may be open, of those that take a file each.
pub(super) struct OpenFiles {
    pub(super) local: usize,
    pub(super) websocket: usize,
}

impl OpenFiles {
    pub(super) fn share(has_websocket: bool) -> Self {
        let spare = allow_open_files().saturating_sub(RESERVED_FILES);
        let local = if has_websocket { spare / 2 } else { spare }.clamp(16, LOCAL_CLIENTS);
        let websocket = spare.saturating_sub(local).clamp(16, WEBSOCKETS);
        Self { local: local as usize, websocket: websocket as usize }
    }
}

impl Listener {
    pub(super) fn new(reception: Reception, name: &str, most_clients: usize) -> Self {
        let words = format!("{name} has its limit of {most_clients} clients; try later");
        let refusal = Reason::new(ReasonCode::LIMIT, words);
        let clients = Arc::new(Clients { room: Arc::new(Semaphore::new(most_clients)), refusal });
        Self { tasks: reception.tasks.clone(), reception, clients }
    }

    /// Takes whoever can open the socket in the data directory.
    pub(super) async fn local(self, socket: UnixListener, most: usize) {
        let room = Arc::new(Semaphore::new(most));
        while let Ok(permit) = room.clone().acquire_owned().await {
            match socket.accept().await {
                Ok((stream, _)) => {
                    self.tasks
                        .spawn(self.reception.clone().hand_over(Arrival::Local(stream, permit)));
                }
                Err(cause) => {
                    tracing::warn!("cannot take a local connection: {cause}");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }

    /// Takes computers, replicas, and clients with a profile.
    pub(super) async fn network(
        self,
        endpoint: UdpEndpoint,
        limits: ConnectionLimits,
        keyring: watch::Receiver<Arc<Keyring>>,
    ) {
        let strangers = Arc::new(Semaphore::new(limits.strangers));
        while let Some(incoming) = endpoint.accept().await {
            if endpoint.is_deaf_to(&incoming) {
                incoming.ignore();
                continue;
            }
            // When many callers have yet to sign in, a new one must first answer a QUIC retry, so
            // that forged addresses cannot use up the permits.
            let is_crowded = strangers.available_permits() < limits.strangers / 2;
            if is_crowded && incoming.may_retry() {
                incoming.retry().ok();
                continue;
            }
            match strangers.clone().try_acquire_owned() {
                Ok(stranger) => {
                    let shown = keyring.borrow().member().generation;
                    let Ok((handshake, allowance)) = endpoint.answer(incoming) else { continue };
                    // Anyone can claim a slow line, so that wins time for only half of the permits.
                    let allowance = if is_crowded { Duration::ZERO } else { allowance };
                    let listener = self.clone();
                    self.tasks.spawn(async move {
                        listener
                            .answer(handshake, allowance, stranger, Transport::Udp, shown)
                            .await;
                    });
                }
                Err(_) => incoming.refuse(),
            }
        }
    }

    /// Finishes a handshake and hands the connection over. False if it is refused instead.
    /// `shown` is the generation of the certificate that the handshake shows.
    pub(super) async fn answer(
        &self,
        handshake: impl IntoFuture<Output = Result<Connection, ConnectionError>>,
        allowance: Duration,
        stranger: OwnedSemaphorePermit,
        transport: Transport,
        shown: u32,
    ) -> bool {
        let Ok(Ok(connection)) = timeout(STRANGER_TIMEOUT + allowance, handshake).await else {
            return false;
        };
        let refuse = |reason: &Reason| {
            close(&connection, reason);
            false
        };
        let arrival = match postroad_transport::caller(&connection) {
            Ok(Caller::Computer(member)) => Arrival::Computer(connection, member, transport, shown),
            Ok(Caller::Client) => match self.clients.room.clone().try_acquire_owned() {
                Ok(client) => Arrival::Client { connection, stranger, client },
                Err(_) => return refuse(&self.clients.refusal),
            },
            Ok(Caller::Applicant) => Arrival::Applicant(connection, stranger),
            Ok(Caller::Replica(member)) => {
                let (me, replica) = (self.reception.me(), self.reception.replication.replica());
                let words = match replica {
                    // One that missed a rotation has an earlier key. Its own key then decides.
                    Some(replica) if member.id == me.id => {
                        replica.accept(connection, stranger);
                        return true;
                    }
                    Some(_) => format!("only a replica of {0} has the key of {0}", me.name),
                    None => format!("{} runs without replicas now", me.name),
                };
                return refuse(&Reason::new(ReasonCode::NOT_TRUSTED, words));
            }
            Err(error) => return refuse(&error.into()),
        };
        self.reception.clone().hand_over(arrival).await;
        true
    }
}

/// Takes as many open files as the system allows, and tells how many that is.
fn allow_open_files() -> u64 {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}
