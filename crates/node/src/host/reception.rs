//! Where each new connection goes: to the run or, on a replica without one, to the leader.

use std::{sync::Arc, time::Duration};

use postroad_model::{Identity, Result, error};
use postroad_protocol::{Greeting, MAX_GREETING_BYTES, Reason, ReasonCode};
use postroad_replica::Replica;
use postroad_transport::{Member, close, patience, read_one, trust, write_one};
use quinn::Connection;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    sync::OwnedSemaphorePermit,
    time::{sleep, timeout},
};
use tokio_util::either::Either;

use super::{
    arrivals::{Arrival, Arrivals, STRANGER_TIMEOUT},
    purpose::{Purpose, Way},
    standby,
};
use crate::{replication::Replication, tasks::Tasks};

const RELAY_BYTES: usize = 64 << 10;
/// How often a greeting is repeated to a leader that is replaced before it answers.
const ATTEMPTS: usize = 20;
const PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub(super) struct Reception {
    pub(super) arrivals: Arrivals,
    pub(super) replication: Arc<Replication>,
    pub(super) tasks: Tasks,
}

impl Reception {
    pub(super) fn me(&self) -> &Member {
        self.replication.site.tls.member()
    }

    pub(super) async fn hand_over(self, arrival: Arrival) {
        let Some(arrival) = self.arrivals.offer(arrival) else { return };
        let Some(replica) = self.replication.replica() else {
            return self.arrivals.hand_over(arrival).await;
        };
        self.tasks.clone().spawn(async move {
            match arrival {
                Arrival::Local(mut stream, _permit) => {
                    let Some(greeting) = read_greeting(&mut stream).await else { return };
                    match greeting.this_replica {
                        true => standby::serve(stream, &replica, &self.replication.site).await,
                        false => self.serve(stream, greeting, Way::DataDirectory).await,
                    }
                }
                Arrival::InProcess(mut stream, user) => {
                    let Some(greeting) = read_greeting(&mut stream).await else { return };
                    self.serve(stream, greeting, Way::InProcess(user)).await;
                }
                Arrival::Client { connection, stranger, client: _permit } => {
                    self.serve_client(connection, stranger).await;
                }
                Arrival::Computer(connection, ..) | Arrival::Applicant(connection, _) => {
                    let words = format!("this replica of {} does not lead", self.me().name);
                    close(&connection, &Reason::new(ReasonCode::OTHER, words));
                }
                Arrival::Relayed(..) | Arrival::Held(..) => {}
            }
        });
    }

    async fn serve(
        &self,
        mut stream: impl AsyncRead + AsyncWrite + Send + Unpin,
        greeting: Greeting,
        way: Way,
    ) {
        if let Some(leader) = self.sign_in(&mut stream, &greeting, way).await {
            splice(stream, leader).await;
        }
    }

    /// Each stream is a session. The connection outlasts any leader, and counts as a stranger's
    /// until one of its sessions has signed in.
    async fn serve_client(&self, connection: Connection, stranger: OwnedSemaphorePermit) {
        let next = async || {
            let (send, receive) = connection.accept_bi().await.ok()?;
            let mut stream = tokio::io::join(receive, send);
            let limit = patience(&connection, STRANGER_TIMEOUT);
            let greeting = timeout(limit, read_one(&mut stream, MAX_GREETING_BYTES)).await;
            let Ok(Ok(greeting)) = greeting else { return Some(false) };
            let way = Way::Network(connection.remote_address().ip());
            let leader = self.sign_in(&mut stream, &greeting, way).await;
            Some(leader.map(|leader| self.tasks.spawn(splice(stream, leader))).is_some())
        };
        if timeout(patience(&connection, 2 * STRANGER_TIMEOUT), next()).await != Ok(Some(true)) {
            // Long enough for the refusal to be read.
            let moment = Duration::from_secs(1) + connection.rtt().min(STRANGER_TIMEOUT);
            timeout(moment, connection.closed()).await.ok();
            return close(&connection, &Reason::new(ReasonCode::OTHER, "no session was begun"));
        }
        drop(stranger);
        trust(&connection);
        while next().await.is_some() {}
    }

    /// Has the leader judge a greeting, and passes its answer on. Returns the stream to the leader
    /// if the client is welcome.
    async fn sign_in(
        &self,
        client: &mut (dyn AsyncWrite + Send + Unpin),
        greeting: &Greeting,
        way: Way,
    ) -> Option<impl AsyncRead + AsyncWrite + Unpin + use<>> {
        let mut outcome = Err(error!(ServiceUnavailable, "the leader keeps changing; try again"));
        for _ in 0..ATTEMPTS {
            let replica = self.replication.replica();
            let mut leader = match self.find_leader(replica.as_deref(), &way).await {
                Ok(leader) => leader,
                Err(error) => {
                    outcome = Err(error);
                    break;
                }
            };
            if write_one(&mut leader, greeting).await.is_ok()
                && let Ok(welcome) =
                    read_one::<Result<Identity>>(&mut leader, MAX_GREETING_BYTES).await
            {
                outcome =
                    welcome.map(|identity| (self.through(identity, replica.as_deref()), leader));
                break;
            }
            sleep(PAUSE).await;
        }
        let welcome = outcome.as_ref().map(|(identity, _)| identity.clone()).map_err(Clone::clone);
        timeout(STRANGER_TIMEOUT, write_one(client, &welcome)).await.ok()?.ok()?;
        Some(outcome.ok()?.1)
    }

    async fn find_leader(
        &self,
        replica: Option<&Replica>,
        way: &Way,
    ) -> Result<impl AsyncRead + AsyncWrite + Unpin + use<>> {
        if let Some(replica) = replica
            && let Some(stream) = Purpose::Session(way.clone()).route(replica).await?
        {
            return Ok(Either::Left(stream));
        }
        let (near, far) = tokio::io::duplex(4 * RELAY_BYTES);
        self.tasks.spawn(self.arrivals.clone().hand_over(Arrival::Held(far, way.clone().into())));
        Ok(Either::Right(near))
    }

    /// Notes in a welcome which replica the client has reached.
    fn through(&self, mut identity: Identity, replica: Option<&Replica>) -> Identity {
        let route = identity.replicas.as_mut().filter(|_| identity.computer_id == self.me().id);
        if let Some((route, replica)) = route.zip(replica) {
            route.through = replica.name().to_owned();
        }
        identity
    }
}

async fn read_greeting(stream: &mut (impl AsyncRead + Unpin)) -> Option<Greeting> {
    timeout(STRANGER_TIMEOUT, read_one(stream, MAX_GREETING_BYTES)).await.ok()?.ok()
}

/// Copies both ways until either side is done.
pub(super) async fn splice(near: impl AsyncRead + AsyncWrite, far: impl AsyncRead + AsyncWrite) {
    let ((near_in, mut near_out), (far_in, mut far_out)) =
        (tokio::io::split(near), tokio::io::split(far));
    let mut near_in = tokio::io::BufReader::with_capacity(RELAY_BYTES, near_in);
    let mut far_in = tokio::io::BufReader::with_capacity(RELAY_BYTES, far_in);
    tokio::select! {
        _ = tokio::io::copy_buf(&mut near_in, &mut far_out) => {}
        _ = tokio::io::copy_buf(&mut far_in, &mut near_out) => {}
    }
    let ending = async { tokio::join!(near_out.shutdown(), far_out.shutdown()) };
    timeout(Duration::from_secs(1), ending).await.ok();
}
