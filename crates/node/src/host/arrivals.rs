//! How a connection gets from the host's listeners to the current run.

use std::time::Duration;

use postroad_core::session::Entrance;
use postroad_model::{Identity, Transport, User, error};
use postroad_protocol::{Greeting, MAX_GREETING_BYTES, Reason, ReasonCode};
use postroad_replica::RelayedStream;
use postroad_transport::{Member, close, read_one, write_one};
use quinn::Connection;
use tokio::{
    io::{AsyncRead, AsyncWrite, DuplexStream},
    net::UnixStream,
    sync::{OwnedSemaphorePermit, mpsc, watch},
    time::timeout,
};

/// How long a caller has for its handshake, and again for signing in. A slow line has longer.
pub(crate) const STRANGER_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a caller waits for a run before it is refused. Most recoveries take less.
const RUN_PATIENCE: Duration = Duration::from_secs(3);
/// How long a caller that is refused has to send its greeting, which the refusal answers.
const GREETING_PATIENCE: Duration = Duration::from_secs(1);

/// A new connection. Each permit counts it against a limit until the permit is dropped.
pub(crate) enum Arrival {
    Local(UnixStream, OwnedSemaphorePermit),
    /// For a user whom a front door in this process has authenticated.
    InProcess(DuplexStream, User),
    /// A session that came in at another replica.
    Relayed(RelayedStream, Entrance),
    /// One that came in at this replica before it took the lead.
    Held(DuplexStream, Entrance),
    /// With the generation of the key that this computer has shown it.
    Computer(Connection, Member, Transport, u32),
    /// A computer that wants to enrol. It counts as a stranger to the end.
    Applicant(Connection, OwnedSemaphorePermit),
    Client {
        connection: Connection,
        /// Counts against the limit on callers that have not signed in, until this one has.
        stranger: OwnedSemaphorePermit,
        client: OwnedSemaphorePermit,
    },
}

/// The way to whichever run takes connections. The listeners' limits bound how many wait.
#[derive(Clone, Default)]
pub(crate) struct Arrivals(watch::Sender<Option<mpsc::UnboundedSender<Arrival>>>);

impl Arrivals {
    /// For a run that is ready. It gets every connection until it drops the receiver.
    pub(crate) fn receive(&self) -> mpsc::UnboundedReceiver<Arrival> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.0.send_replace(Some(sender));
        receiver
    }

    /// Call it before a run is ended, so that a caller who is cut off and comes straight back is not
    /// given to that run again.
    pub(crate) fn withhold(&self) {
        self.0.send_replace(None);
    }

    /// Gives a connection to the current run, or returns it if there is none.
    pub(super) fn offer(&self, arrival: Arrival) -> Option<Arrival> {
        match &*self.0.borrow() {
            Some(run) => run.send(arrival).err().map(|unsent| unsent.0),
            None => Some(arrival),
        }
    }

    /// Gives a connection to the current run or the next, or else tells the caller to come back.
    pub(super) async fn hand_over(self, mut arrival: Arrival) {
        let (mut runs, deadline) = (self.0.subscribe(), tokio::time::Instant::now() + RUN_PATIENCE);
        loop {
            runs.mark_unchanged();
            let Some(unsent) = self.offer(arrival) else { return };
            arrival = unsent;
            if tokio::time::timeout_at(deadline, runs.changed()).await.is_err() {
                return refuse(arrival).await;
            }
        }
    }
}

const NO_RUN: &str = "the computer is recovering its queues; try again shortly";

async fn refuse(arrival: Arrival) {
    match arrival {
        Arrival::Local(stream, _permit) => refuse_session(stream).await,
        Arrival::InProcess(stream, _) | Arrival::Held(stream, _) => refuse_session(stream).await,
        Arrival::Relayed(stream, _) => refuse_session(stream).await,
        Arrival::Computer(connection, ..)
        | Arrival::Applicant(connection, _)
        | Arrival::Client { connection, .. } => {
            close(&connection, &Reason::new(ReasonCode::OTHER, NO_RUN));
        }
    }
}

async fn refuse_session(mut stream: impl AsyncRead + AsyncWrite + Unpin) {
    let refusing = async {
        read_one::<Greeting>(&mut stream, MAX_GREETING_BYTES).await?;
        write_one(&mut stream, &Err::<Identity, _>(error!(ServiceUnavailable, "{NO_RUN}"))).await
    };
    timeout(GREETING_PATIENCE, refusing).await.ok();
}
