//! Taking connections, up to their limits.

use std::{sync::Arc, time::Duration};

use postroad_model::Transport;
use postroad_protocol::{Reason, ReasonCode};
use postroad_transport::{Caller, close};
use quinn::{Endpoint, Incoming};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::UnixListener,
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::{Arrival, Arrivals};
use crate::{ConnectionLimits, tasks::Tasks};

/// How long a caller has for its handshake, and again for signing in.
pub(crate) const STRANGER_TIMEOUT: Duration = Duration::from_secs(10);
/// The most connections to the socket in the data directory. Further ones wait.
const LOCAL_CLIENTS: u64 = 4096;
/// The open files that local clients must leave, as the store stops if it cannot open one.
const RESERVED_FILES: u64 = 768;

#[derive(Clone)]
pub(super) struct Listener {
    pub(super) tasks: Tasks,
    pub(super) arrivals: Arrivals,
}

/// The budget of clients on the network.
struct Clients {
    room: Arc<Semaphore>,
    refusal: Reason,
}

impl Listener {
    /// Takes whoever can open the socket in the data directory.
    pub(super) async fn local(self, socket: UnixListener) {
        let most = allow_open_files().saturating_sub(RESERVED_FILES).clamp(16, LOCAL_CLIENTS);
        let room = Arc::new(Semaphore::new(most as usize));
        while let Ok(permit) = room.clone().acquire_owned().await {
            match socket.accept().await {
                Ok((stream, _)) => {
                    self.tasks
                        .spawn(self.arrivals.clone().hand_over(Arrival::Local(stream, permit)));
                }
                Err(cause) => {
                    tracing::warn!("cannot take a local connection: {cause}");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }

    /// Takes computers, and clients with a profile.
    pub(super) async fn network(self, endpoint: Endpoint, name: String, limits: ConnectionLimits) {
        let strangers = Arc::new(Semaphore::new(limits.strangers));
        let clients = Arc::new(Clients {
            room: Arc::new(Semaphore::new(limits.clients)),
            refusal: Reason::new(
                ReasonCode::LIMIT,
                format!("{name} has its limit of {} clients; try later", limits.clients),
            ),
        });
        while let Some(incoming) = endpoint.accept().await {
            // When many callers have yet to sign in, a new one must first answer a QUIC retry, so
            // that forged addresses cannot use up the permits.
            if strangers.available_permits() < limits.strangers / 2 && incoming.may_retry() {
                incoming.retry().ok();
                continue;
            }
            match strangers.clone().try_acquire_owned() {
                Ok(stranger) => {
                    let arrivals = self.arrivals.clone();
                    self.tasks.spawn(answer(incoming, stranger, clients.clone(), arrivals));
                }
                Err(_) => incoming.refuse(),
            }
        }
    }
}

async fn answer(
    incoming: Incoming,
    stranger: OwnedSemaphorePermit,
    clients: Arc<Clients>,
    arrivals: Arrivals,
) {
    let Ok(Ok(connection)) = timeout(STRANGER_TIMEOUT, incoming).await else { return };
    let arrival = match postroad_transport::caller(&connection) {
        Ok(Caller::Computer(member)) => Arrival::Computer(connection, member, Transport::Udp),
        Ok(Caller::Client) => match clients.room.clone().try_acquire_owned() {
            Ok(client) => Arrival::Client { connection, stranger, client },
            Err(_) => return close(&connection, &clients.refusal),
        },
        Err(error) => return close(&connection, &error.into()),
    };
    arrivals.hand_over(arrival).await;
}

/// Takes as many open files as the system allows, and tells how many that is.
fn allow_open_files() -> u64 {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}
