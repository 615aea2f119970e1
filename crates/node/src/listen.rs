//! Taking connections.

mod srmp;

use std::{sync::Arc, time::Duration};

use postroad_transport::Caller;
use quinn::{Connection, Incoming};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::UnixListener,
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use crate::{
    link,
    session::{self, Entrance},
    shared::Shared,
};

const STRANGER_TIMEOUT: Duration = Duration::from_secs(10);
/// The most connections to the socket in the data directory. Further ones wait their turn.
const LOCAL_CLIENTS: u64 = 4096;
/// The open files that local clients must leave, as the store stops if it cannot open one.
const RESERVED_FILES: u64 = 768;

/// The most connections that are taken over the network.
#[derive(Clone, Copy, Debug)]
pub struct ConnectionLimits {
    /// For those that have yet to prove who they are.
    pub strangers: usize,
    pub clients: usize,
}

impl Default for ConnectionLimits {
    fn default() -> Self {
        Self { strangers: 1024, clients: 8192 }
    }
}

/// Serves whoever can open the socket in the data directory, as `admin`.
pub(crate) async fn local(shared: Arc<Shared>, listener: UnixListener) {
    let most = allow_open_files().saturating_sub(RESERVED_FILES).clamp(16, LOCAL_CLIENTS);
    let slots = Arc::new(Semaphore::new(most as usize));
    while let Ok(place) = slots.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => {
                let serving = session::serve(shared.clone(), stream, Entrance::DataDirectory);
                shared.spawn(async move {
                    serving.await;
                    drop(place);
                });
            }
            Err(cause) => {
                tracing::warn!("cannot take a local connection: {cause}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

/// Takes as many open files as the system allows, and tells how many that is.
fn allow_open_files() -> u64 {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Serves computers, and clients with a profile.
pub(crate) async fn network(shared: Arc<Shared>, limits: ConnectionLimits) {
    let strangers = Arc::new(Semaphore::new(limits.strangers));
    let clients = Arc::new(Semaphore::new(limits.clients));
    while let Some(incoming) = shared.endpoint.accept().await {
        // In a crowd, a caller must first show that its address is its own.
        if strangers.available_permits() < limits.strangers / 2 && incoming.may_retry() {
            incoming.retry().ok();
            continue;
        }
        match strangers.clone().try_acquire_owned() {
            Ok(place) => shared.spawn(answer(
                shared.clone(),
                incoming,
                place,
                clients.clone(),
                limits.clients,
            )),
            Err(_) => incoming.refuse(),
        }
    }
}

async fn answer(
    shared: Arc<Shared>,
    incoming: Incoming,
    place: OwnedSemaphorePermit,
    clients: Arc<Semaphore>,
    limit: usize,
) {
    let Ok(Ok(connection)) = timeout(STRANGER_TIMEOUT, incoming).await else { return };
    match postroad_transport::caller(&connection) {
        Ok(Caller::Computer(member)) => {
            drop(place);
            link::accept(shared, connection, member).await;
        }
        Ok(Caller::Client) => match clients.try_acquire() {
            Ok(_client) => serve_client(shared, connection, place).await,
            Err(_) => {
                let name = shared.name();
                let full = format!("{name} has its limit of {limit} clients; try later");
                link::close(&connection, &full);
            }
        },
        Err(error) => link::close(&connection, error.message()),
    }
}

/// Each stream is a session. Until one has signed in, the connection gets only that one.
async fn serve_client(shared: Arc<Shared>, connection: Connection, place: OwnedSemaphorePermit) {
    let first = async {
        let (send, receive) = connection.accept_bi().await.ok()?;
        session::sign_in(&shared, tokio::io::join(receive, send), Entrance::Network).await
    };
    let Ok(Some(first)) = timeout(STRANGER_TIMEOUT, first).await else {
        // Long enough for the refusal to be read.
        timeout(Duration::from_secs(1), connection.closed()).await.ok();
        return link::close(&connection, "sign in with a valid profile");
    };
    drop(place);
    postroad_transport::trust(&connection);
    shared.spawn(first.run(shared.clone()));
    while let Ok((send, receive)) = connection.accept_bi().await {
        // One at a time, since only those that have signed in are counted.
        let stream = tokio::io::join(receive, send);
        if let Some(client) = session::sign_in(&shared, stream, Entrance::Network).await {
            shared.spawn(client.run(shared.clone()));
        }
    }
}
