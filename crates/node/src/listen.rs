//! Taking connections.

use std::{sync::Arc, time::Duration};

use postroad_wire::Caller;
use quinn::{Connection, Incoming};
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

/// The most connections that have yet to prove who they are.
const STRANGERS: usize = 1024;
/// With fewer places than this left, a caller must first show that its address is its own.
const CROWDED: usize = STRANGERS / 2;
const STRANGER_TIMEOUT: Duration = Duration::from_secs(10);

/// Serves whoever can open the socket in the data directory, as `admin`.
pub(crate) async fn local(shared: Arc<Shared>, listener: UnixListener) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                shared.spawn(session::serve(shared.clone(), stream, Entrance::DataDirectory))
            }
            Err(cause) => {
                tracing::warn!("cannot take a local connection: {cause}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

/// Serves computers, and clients with a profile.
pub(crate) async fn network(shared: Arc<Shared>) {
    let strangers = Arc::new(Semaphore::new(STRANGERS));
    while let Some(incoming) = shared.endpoint.accept().await {
        if strangers.available_permits() < CROWDED && incoming.may_retry() {
            incoming.retry().ok();
            continue;
        }
        match strangers.clone().try_acquire_owned() {
            Ok(place) => shared.spawn(answer(shared.clone(), incoming, place)),
            Err(_) => incoming.refuse(),
        }
    }
}

async fn answer(shared: Arc<Shared>, incoming: Incoming, place: OwnedSemaphorePermit) {
    let Ok(Ok(connection)) = timeout(STRANGER_TIMEOUT, incoming).await else { return };
    match postroad_wire::caller(&connection) {
        Ok(Caller::Computer(member)) => {
            drop(place);
            link::accept(shared, connection, member).await;
        }
        Ok(Caller::Client) => serve_client(shared, connection, place).await,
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
    postroad_wire::trust(&connection);
    shared.spawn(first.run(shared.clone()));
    while let Ok((send, receive)) = connection.accept_bi().await {
        shared.spawn(session::serve(
            shared.clone(),
            tokio::io::join(receive, send),
            Entrance::Network,
        ));
    }
}
