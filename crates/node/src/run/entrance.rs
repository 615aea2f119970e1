//! Gives each new connection to a session or a link.

use std::{sync::Arc, time::Duration};

use postroad_core::session::Entrance;
use postroad_protocol::{Reason, ReasonCode};
use postroad_transport::{Line, close, patience};
use quinn::Connection;
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc},
    time::timeout,
};

use super::{
    link::{self, Linker},
    session::{self, Sessions},
    tunnel::Tunnels,
};
use crate::{
    host::{Arrival, STRANGER_TIMEOUT, farewell},
    tasks::Tasks,
};

/// Tells a client why its connection ends with the run. One that is merely dropped gives no reason.
struct Farewell(Connection, Reason);

impl Drop for Farewell {
    fn drop(&mut self) {
        if self.0.close_reason().is_none() {
            close(&self.0, &self.1);
        }
    }
}

/// Serves what the host's listeners hand over.
pub(super) async fn serve_arrivals(
    mut arrivals: mpsc::UnboundedReceiver<Arrival>,
    sessions: Arc<Sessions>,
    linker: Arc<Linker>,
    tasks: Tasks,
) {
    while let Some(arrival) = arrivals.recv().await {
        let sessions = sessions.clone();
        match arrival {
            Arrival::Local(stream, permit) => tasks.spawn(async move {
                session::serve(sessions, stream, Entrance::DataDirectory).await;
                drop(permit);
            }),
            Arrival::InProcess(stream, user) => {
                tasks.spawn(session::serve(sessions, stream, Entrance::InProcess(user)));
            }
            Arrival::Relayed(stream, entrance) => {
                tasks.spawn(session::serve(sessions, stream, entrance));
            }
            Arrival::Held(stream, entrance) => {
                tasks.spawn(session::serve(sessions, stream, entrance))
            }
            // The peer would learn over this link that the key is revoked, and turn this run away.
            Arrival::Computer(connection, .., shown)
                if shown < linker.keyring.member().generation =>
            {
                close(&connection, &farewell(&linker.keyring.member().name));
            }
            Arrival::Computer(connection, member, transport, _) => {
                tasks.spawn(link::accept(linker.clone(), connection, member, transport));
            }
            Arrival::Applicant(connection, stranger) => tasks.spawn(async move {
                if let Err(error) = sessions.applicants.serve(&connection).await {
                    tracing::debug!("an applicant was not answered: {error}");
                }
                drop(stranger);
            }),
            Arrival::Client { connection, stranger, client } => {
                let farewell =
                    Farewell(connection.clone(), farewell(&linker.keyring.member().name));
                let serving = serve_client(sessions, connection, stranger, tasks.clone());
                tasks.spawn(async move {
                    serving.await;
                    drop((farewell, client));
                });
            }
        }
    }
}

/// Serves the tunnels that peers open, on each link that comes up.
pub(super) async fn serve_tunnels(
    mut links: mpsc::UnboundedReceiver<Line>,
    tunnels: Arc<Tunnels>,
    sessions: Arc<Sessions>,
    tasks: Tasks,
) {
    while let Some(link) = links.recv().await {
        let sessions = sessions.clone();
        let serve =
            move |stream, peer| session::serve(sessions.clone(), stream, Entrance::Tunnel(peer));
        tasks.spawn(tunnels.clone().accept(link, serve));
    }
}

/// Each stream is a session. Until one has signed in, the connection gets only that one.
async fn serve_client(
    sessions: Arc<Sessions>,
    connection: Connection,
    stranger: OwnedSemaphorePermit,
    tasks: Tasks,
) {
    let entrance = || Entrance::Network(connection.remote_address().ip());
    let first = async {
        let (send, receive) = connection.accept_bi().await.ok()?;
        session::sign_in(&sessions, tokio::io::join(receive, send), entrance()).await
    };
    let Ok(Some(first)) = timeout(patience(&connection, STRANGER_TIMEOUT), first).await else {
        // Long enough for the refusal to be read.
        timeout(
            Duration::from_secs(1) + connection.rtt().min(STRANGER_TIMEOUT),
            connection.closed(),
        )
        .await
        .ok();
        let refusal = Reason::new(ReasonCode::NOT_TRUSTED, "sign in with a valid profile");
        return close(&connection, &refusal);
    };
    drop(stranger);
    postroad_transport::trust(&connection);
    tasks.spawn(first.run(sessions.clone()));
    while let Ok((send, receive)) = connection.accept_bi().await {
        // Streams sign in one at a time, since a session counts against its user's limit only once
        // it has signed in.
        let stream = tokio::io::join(receive, send);
        if let Some(client) = session::sign_in(&sessions, stream, entrance()).await {
            tasks.spawn(client.run(sessions.clone()));
        }
    }
}
