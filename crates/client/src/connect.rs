//! Opening sessions, and keeping one with each computer.

use std::{
    collections::HashMap,
    path::PathBuf,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use postroad_protocol::{Greeting, call::Call};
use tokio::{
    io::DuplexStream,
    sync::OnceCell,
    time::{Instant, sleep, timeout},
};

use crate::{
    Error, ErrorKind, Identity, Result,
    greeting::{Halves, greet_nearby},
    network::Network,
    session::Session,
};

/// How long after a loss the client begins new attempts.
const FAILOVER_PATIENCE: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// A leader that steps down may refuse requests a moment before it ends their sessions.
const ENDING_PATIENCE: Duration = Duration::from_secs(1);

/// The way to the user's own computer.
pub(crate) enum Transport {
    Local { directory: PathBuf, this_replica: bool },
    Network(Arc<Network>),
    InProcess(Arc<dyn Fn() -> DuplexStream + Send + Sync>),
}

impl Transport {
    /// Opens a session with the user's own computer or, through it, with another.
    async fn open(&self, computer: Option<&str>) -> Result<Arc<Session>> {
        let greeting = Greeting { computer: computer.map(str::to_owned), ..Greeting::default() };
        match self {
            Self::Local { directory, this_replica } => {
                let stream = async {
                    let (incoming, outgoing) =
                        postroad_transport::local::connect(directory).await?.into_split();
                    Ok::<Halves, _>((Box::new(incoming), Box::new(outgoing)))
                };
                greet_nearby(stream, &Greeting { this_replica: *this_replica, ..greeting }).await
            }
            Self::InProcess(connector) => {
                let (incoming, outgoing) = tokio::io::split(connector());
                let stream: Halves = (Box::new(incoming), Box::new(outgoing));
                greet_nearby(async { Ok(stream) }, &greeting).await
            }
            Self::Network(network) => match computer {
                Some(computer) => network.open_beyond(computer).await,
                None => network.open_home().await,
            },
        }
    }

    /// What a front door holds for its callers must end with the leader in its process.
    fn follows_the_leader(&self) -> bool {
        matches!(self, Self::Network(_) | Self::Local { .. })
    }
}

/// The time that one operation has for getting over a change of leader.
#[derive(Default)]
pub(crate) struct Patience {
    first_failure: Option<Instant>,
}

impl Patience {
    /// Pauses before another attempt, unless the time is up. The first repeat is at once.
    async fn allows_another(&mut self) -> bool {
        let Some(since) = self.first_failure else {
            self.first_failure = Some(Instant::now());
            return true;
        };
        if since.elapsed() >= FAILOVER_PATIENCE {
            return false;
        }
        sleep((since.elapsed() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        true
    }
}

/// One attempt to open a session, whose outcome all who ask meanwhile share.
type Attempt = Arc<OnceCell<Result<Arc<Session>>>>;

/// The sessions of a client and its clones.
pub(crate) struct Sessions {
    pub(crate) home: Identity,
    transport: Transport,
    home_attempt: Mutex<Attempt>,
    /// By computer name, in lower case.
    relayed: Mutex<HashMap<String, Attempt>>,
    /// As the latest welcome said.
    home_has_replicas: AtomicBool,
    /// Nothing is repeated after that, or it would connect again.
    was_closed: AtomicBool,
}

impl Sessions {
    pub(crate) async fn open(transport: Transport) -> Result<Self> {
        let session = match transport.open(None).await {
            // Nothing tells yet of replicas, but this one may have just handed over.
            Err(error) if matches!(transport, Transport::Local { .. }) && is_loss(&error) => {
                transport.open(None).await?
            }
            opened => opened?,
        };
        Ok(Self {
            home_has_replicas: session.identity.replicas.is_some().into(),
            was_closed: false.into(),
            home: session.identity.clone(),
            transport,
            home_attempt: Mutex::new(Arc::new(Ok(session).into())),
            relayed: Mutex::default(),
        })
    }

    /// The session with a computer, opened if there is none or it has been lost.
    pub(crate) async fn get(&self, computer: &str) -> Result<Arc<Session>> {
        let relay_to = (!computer.eq_ignore_ascii_case(&self.home.computer)).then_some(computer);
        let attempt = self.attempt(relay_to);
        if let Some(outcome) = attempt.get() {
            return outcome.clone();
        }
        // Boxed to keep the future of every send small.
        Box::pin(attempt.get_or_init(|| self.open_patiently(relay_to))).await.clone()
    }

    /// Whether the end of this session may be a change of leader, after which the work can go on.
    pub(crate) fn may_fail_over(&self, session: &Session) -> bool {
        self.home_may_fail_over() || (session.identity.replicas.is_some() && self.may_repeat())
    }

    /// Whether a request that failed so was cut off by what may be a change of leader.
    pub(crate) async fn was_cut_off(&self, session: &Session, error: &Error) -> bool {
        is_loss(error)
            && self.may_fail_over(session)
            && timeout(ENDING_PATIENCE, session.ended()).await.is_ok()
            && self.may_repeat()
    }

    /// The session that takes the place of one that was cut off with `error`.
    pub(crate) async fn resume(
        &self,
        lost: &Session,
        mut error: Error,
        patience: &mut Patience,
    ) -> Result<Arc<Session>> {
        while patience.allows_another().await && self.may_repeat() {
            error = match self.get(&lost.identity.computer).await {
                // A new leader takes a moment to have its links.
                Err(error) if is_loss(&error) || error.kind() == ErrorKind::ComputerUnreachable => {
                    error
                }
                outcome => return outcome,
            };
        }
        Err(error)
    }

    /// Does something on a session, and again on the next if a change of leader cuts it off. So it
    /// must be harmless to repeat after it has failed.
    pub(crate) async fn persist<T, Work: Future<Output = Result<T>>>(
        &self,
        mut session: Arc<Session>,
        work: impl Fn(Arc<Session>) -> Work,
    ) -> Result<T> {
        let mut patience = Patience::default();
        loop {
            match work(session.clone()).await {
                Err(error) if self.was_cut_off(&session, &error).await => {
                    session = Box::pin(self.resume(&session, error, &mut patience)).await?;
                }
                outcome => return outcome,
            }
        }
    }

    /// Persists in a call that changes nothing.
    pub(crate) async fn query<C: Call + Clone>(
        &self,
        session: Arc<Session>,
        call: C,
    ) -> Result<C::Answer> {
        let ask = |session: Arc<Session>| {
            let call = call.clone();
            async move { session.call(call).await }
        };
        self.persist(session, ask).await
    }

    fn may_repeat(&self) -> bool {
        self.transport.follows_the_leader() && !self.was_closed.load(Relaxed)
    }

    fn home_may_fail_over(&self) -> bool {
        self.home_has_replicas.load(Relaxed) && self.may_repeat()
    }

    async fn open_patiently(&self, relay_to: Option<&str>) -> Result<Arc<Session>> {
        // The time counts from here, since dialling alone may use it up.
        let mut patience = Patience { first_failure: Some(Instant::now()) };
        loop {
            if relay_to.is_some() && self.home_may_fail_over() {
                // That finds the leader, for this session too.
                self.home_session().await?;
            }
            match self.transport.open(relay_to).await {
                Ok(session) => {
                    if relay_to.is_none() {
                        self.home_has_replicas.store(session.identity.replicas.is_some(), Relaxed);
                    }
                    return Ok(session);
                }
                Err(error) => {
                    let may_pass = is_loss(&error) && self.home_may_fail_over();
                    if !(may_pass && patience.allows_another().await) {
                        return Err(error);
                    }
                }
            }
        }
    }

    /// Boxed, since opening another session asks for this one.
    fn home_session(&self) -> Pin<Box<dyn Future<Output = Result<Arc<Session>>> + Send + '_>> {
        Box::pin(self.get(&self.home.computer))
    }

    fn attempt(&self, relay_to: Option<&str>) -> Attempt {
        let Some(computer) = relay_to else {
            let mut attempt = self.home_attempt.lock();
            if is_over(&attempt) {
                *attempt = Attempt::default();
            }
            return attempt.clone();
        };
        let (mut relayed, computer) = (self.relayed.lock(), computer.to_ascii_lowercase());
        if relayed.get(&computer).is_none_or(is_over) {
            relayed.retain(|_, attempt| !is_over(attempt));
        }
        relayed.entry(computer).or_default().clone()
    }

    pub(crate) async fn close(&self) {
        self.was_closed.store(true, Relaxed);
        let mut attempts = vec![self.home_attempt.lock().clone()];
        attempts.extend(self.relayed.lock().values().cloned());
        for session in attempts.iter().filter_map(|attempt| attempt.get()).flatten() {
            session.close().await;
        }
        if let Transport::Network(network) = &self.transport {
            network.close().await;
        }
    }
}

/// Whether this is how requests fail when their session ends.
pub(crate) fn is_loss(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::ServiceUnavailable | ErrorKind::OutcomeUnknown)
}

/// Whether the attempt has failed, been given up, or made a session that is now lost.
fn is_over(attempt: &Attempt) -> bool {
    match attempt.get() {
        Some(Ok(session)) => session.check_alive().is_err(),
        Some(Err(_)) => true,
        None => Arc::strong_count(attempt) == 1,
    }
}
