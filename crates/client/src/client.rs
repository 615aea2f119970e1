use std::{fmt, path::Path, sync::Arc, time::Instant};

use postroad_model::internal::{Host, check_computer_name};
use postroad_protocol::call::{self, Call, Located};
use tokio::io::DuplexStream;

use crate::{
    Identity, Ping, QueueName, Result, ToQueueName,
    connect::{Sessions, Transport},
    names::qualify,
    network::Network,
    outbox::Outbox,
    session::Session,
};

/// A connection to a computer. Clones are cheap and share it.
///
/// A queue is named in any spelling that [`QueueName`] knows, and may be on any computer of the
/// cluster. Sending never needs the queue's computer to be reachable; reading and managing do.
///
/// # Cancellation
///
/// Unless a method says otherwise, dropping its future leaves the request either done in full or
/// not at all, without telling which.
#[derive(Clone)]
pub struct Client {
    pub(crate) sessions: Arc<Sessions>,
    identity: Arc<Identity>,
    /// The computer that takes its sends, if not the user's own.
    sends_on: Option<Arc<str>>,
    pub(crate) outbox: Arc<Outbox>,
}

impl Client {
    /// Connects, as its `admin`, to the computer that runs on this data directory.
    ///
    /// Cancelling it has no effect.
    pub async fn local(data: impl AsRef<Path>) -> Result<Self> {
        let directory = data.as_ref().to_owned();
        Self::connect(Transport::Local { directory, this_replica: false }).await
    }

    /// The same, but a follower answers by itself, even without a majority. It can only list the
    /// replicas and take a snapshot.
    #[doc(hidden)]
    pub async fn this_replica(data: impl AsRef<Path>) -> Result<Self> {
        let directory = data.as_ref().to_owned();
        Self::connect(Transport::Local { directory, this_replica: true }).await
    }

    /// Connects as the user of a profile, the file that `postroad user add` writes.
    /// `server`, as `host:port` or a `ws://` or `wss://` URL, overrides the addresses in it.
    /// It may be several, separated by commas, such as one for each replica.
    ///
    /// Cancelling it has no effect.
    pub async fn from_profile(path: impl AsRef<Path>, server: Option<&str>) -> Result<Self> {
        Self::connect(Transport::Network(Network::from_profile(path.as_ref(), server).await?)).await
    }

    /// Connects to a computer in this process. Each call of `connector` begins a session.
    #[doc(hidden)]
    pub async fn over(connector: Arc<dyn Fn() -> DuplexStream + Send + Sync>) -> Result<Self> {
        Self::connect(Transport::InProcess(connector)).await
    }

    async fn connect(transport: Transport) -> Result<Self> {
        let sessions = Sessions::open(transport).await?;
        Ok(Self {
            identity: Arc::new(sessions.home.clone()),
            sessions: Arc::new(sessions),
            sends_on: None,
            outbox: Arc::default(),
        })
    }

    /// Who the client acts as, and on which computer.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// A client for managing another computer, as the same user, through this connection.
    /// To it, `.` and short names like `orders` mean that computer's queues. What it sends still
    /// leaves from the user's own computer.
    ///
    /// Cancelling it has no effect.
    ///
    /// ```no_run
    /// # async fn example(client: postroad_client::Client) -> postroad_client::Result<()> {
    /// for waiting in client.on("shop7").await?.outgoing().await? {
    ///     println!("{}: {} unsent", waiting.destination, waiting.unsent);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn on(&self, computer: &str) -> Result<Self> {
        let identity = Arc::new(self.session_with(computer).await?.identity.clone());
        Ok(Self { identity, ..self.clone() })
    }

    /// If `queue` is on another computer: a client whose sends commit there, and the queue's name
    /// there. Such sends need a route, and can fill the queue's subqueues.
    #[doc(hidden)]
    pub async fn beside(&self, queue: QueueName) -> Result<Option<(Self, QueueName)>> {
        let (session, queue) = self.locate(queue).await?;
        let Identity { computer, computer_id, .. } = &session.identity;
        let sends_on = Some(computer.as_str().into());
        let client = Self { sends_on, outbox: Arc::default(), ..self.clone() };
        let is_elsewhere = *computer_id != self.sessions.home.computer_id;
        Ok(is_elsewhere.then(|| (client, qualify(&queue, computer))))
    }

    /// Measures a round trip from the user's own computer to another, and tells its route.
    ///
    /// Cancelling it has no effect.
    pub async fn ping(&self, computer: &str) -> Result<Ping> {
        let session = self.session_with(computer).await?;
        let began = Instant::now();
        session.call(call::Ping {}).await?;
        let mut ping = Ping::default();
        ping.round_trip = Some(began.elapsed());
        ping.computer.clone_from(&session.identity.computer);
        ping.route.clone_from(&session.identity.route);
        Ok(ping)
    }

    /// Ends the connection, for every clone, and tells the computer so. Without this, a program
    /// that exits may look lost: it keeps its readers until the computer notices, and what they
    /// hold counts as failed attempts.
    ///
    /// Cancelling it may leave the computer untold.
    pub async fn close(self) {
        self.sessions.close().await;
    }

    /// Makes a call on the client's computer.
    #[doc(hidden)]
    pub async fn call<C: Call>(&self, call: C) -> Result<C::Answer> {
        self.sessions.get(&self.identity.computer).await?.call(call).await
    }

    /// Makes a call on the computer that has `queue`.
    pub(crate) async fn call_on_queue<C: Call>(
        &self,
        queue: impl ToQueueName,
        call: impl FnOnce(QueueName) -> C,
    ) -> Result<C::Answer> {
        let (session, queue) = self.locate(queue.to_queue_name()?).await?;
        session.call(call(queue)).await
    }

    /// Like [`call`](Self::call), for one that changes nothing. It rides out a change of leader.
    pub(crate) async fn query<C: Call + Clone>(&self, call: C) -> Result<C::Answer> {
        self.sessions.query(self.sessions.get(&self.identity.computer).await?, call).await
    }

    /// The same on the computer that has `queue`.
    pub(crate) async fn query_on_queue<C: Call + Clone>(
        &self,
        queue: impl ToQueueName,
        call: impl FnOnce(QueueName) -> C,
    ) -> Result<C::Answer> {
        let (session, queue) = self.locate(queue.to_queue_name()?).await?;
        self.sessions.query(session, call(queue)).await
    }

    /// The session with the computer that has `queue`, and the queue's name there.
    pub(crate) async fn locate(&self, queue: QueueName) -> Result<(Arc<Session>, QueueName)> {
        if queue.locator().host() == Some(Host::Local) {
            return Ok((self.sessions.get(&self.identity.computer).await?, queue));
        }
        let locate = |home: Arc<Session>| {
            let queue = queue.clone();
            async move { Ok((home.call(call::Locate { queue }).await?, home)) }
        };
        let (Located { computer, queue }, home) =
            self.sessions.persist(self.home().await?, locate).await?;
        match computer {
            Some(computer) => Ok((self.sessions.get(&computer).await?, queue)),
            None => Ok((home, queue)),
        }
    }

    /// The session with the user's own computer.
    pub(crate) async fn home(&self) -> Result<Arc<Session>> {
        self.sessions.get(&self.sessions.home.computer).await
    }

    /// The session that takes the client's sends.
    pub(crate) async fn sending(&self) -> Result<Arc<Session>> {
        self.sessions.get(self.sends_on.as_deref().unwrap_or(&self.sessions.home.computer)).await
    }

    /// What `.` stands for, if it would be misread on `session`.
    pub(crate) fn qualifier(&self, session: &Session) -> Option<&str> {
        let elsewhere = session.identity.computer_id != self.identity.computer_id;
        elsewhere.then_some(&self.identity.computer)
    }

    pub(crate) async fn session_with(&self, computer: &str) -> Result<Arc<Session>> {
        let computer = match computer.trim() {
            "." => &self.identity.computer,
            name => name,
        };
        check_computer_name(computer)?;
        self.sessions.get(computer).await
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("identity", &self.identity).finish_non_exhaustive()
    }
}
