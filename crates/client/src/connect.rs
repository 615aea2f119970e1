//! Opening sessions, and keeping one with each computer.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use postroad_model::{error, refuse, text};
use postroad_protocol::{Greeting, MAX_FRAME_BYTES};
use postroad_transport::{FrameReader, Profile, explain, patience, read_one, write_one};
use tokio::{
    io::{AsyncRead, AsyncReadExt, DuplexStream},
    sync::OnceCell,
    time,
};

use crate::{
    Identity, Result,
    session::{Outgoing, Session},
};

/// For the user's own computer. Over the network, some round trips are added.
const GREETING_TIMEOUT: Duration = Duration::from_secs(20);
/// Added for another computer. The user's own gives up on a slow route first, and says why.
const RELAY_TIMEOUT: Duration = Duration::from_secs(120);
/// Far more than any profile, so that naming the wrong file does no harm.
const PROFILE_BYTES: u64 = 1024 * 1024;
/// How many milliseconds closing waits for its last packet to leave.
const CLOSE_MILLISECONDS: usize = 100;

/// The way to the user's own computer.
pub(crate) enum Transport {
    Local {
        directory: PathBuf,
        this_replica: bool,
    },
    Network {
        profile: Box<Profile>,
        server: Option<String>,
        connection: tokio::sync::Mutex<Option<quinn::Connection>>,
    },
    InProcess(Arc<dyn Fn() -> DuplexStream + Send + Sync>),
}

impl Transport {
    pub(crate) async fn from_profile(path: &Path, server: Option<&str>) -> Result<Self> {
        let shown = text::escape_control(&path.to_string_lossy()).into_owned();
        let mut saved = Vec::new();
        let read = async {
            tokio::fs::File::open(path).await?.take(PROFILE_BYTES).read_to_end(&mut saved).await
        };
        if let Err(cause) = read.await {
            refuse!(
                Io,
                [AddUser],
                "cannot read the profile {shown}: {cause}; name the file that was written when the user was added"
            );
        }
        let profile =
            Profile::parse(&saved).map_err(|error| error.prefixed(format_args!("{shown}: ")))?;
        let (profile, server) = (Box::new(profile), server.map(str::to_owned));
        Ok(Self::Network { profile, server, connection: None.into() })
    }

    /// Opens a session with the user's own computer or, through it, with another.
    async fn open(&self, computer: Option<&str>) -> Result<Arc<Session>> {
        let mut greeting =
            Greeting { computer: computer.map(str::to_owned), ..Greeting::default() };
        greeting.this_replica = matches!(self, Self::Local { this_replica: true, .. });
        if let Self::Network { profile, .. } = self {
            greeting.user = Some(profile.user.clone());
            greeting.secret = Some(profile.secret.clone());
        }
        // Dialling has timeouts of its own.
        let usual = match self.connection().await? {
            Some(connection) => patience(&connection, GREETING_TIMEOUT),
            None => GREETING_TIMEOUT,
        };
        let limit = if computer.is_some() { usual + RELAY_TIMEOUT } else { usual };
        let greet = async {
            let (mut incoming, mut outgoing) = self.stream().await?;
            write_one(&mut outgoing, &greeting).await?;
            let identity = read_one::<Result<Identity>>(&mut incoming, MAX_FRAME_BYTES).await??;
            let incoming = FrameReader::new(incoming, MAX_FRAME_BYTES);
            Ok(Arc::new(Session::start(identity, incoming, outgoing)))
        };
        time::timeout(limit, greet).await.unwrap_or_else(|_| {
            let seconds = limit.as_secs();
            Err(match computer {
                Some(name) => error!(
                    ComputerUnreachable,
                    "{name} did not answer in {seconds} s; check that it runs and has a route"
                ),
                None => error!(
                    ServiceUnavailable,
                    "the computer did not answer in {seconds} s; see its log, or restart it"
                ),
            })
        })
    }

    /// Over the network, the connection, which is dialled if there is none or it has been lost.
    async fn connection(&self) -> Result<Option<quinn::Connection>> {
        let Self::Network { profile, server, connection } = self else { return Ok(None) };
        let mut kept = connection.lock().await;
        if kept.as_ref().is_none_or(|kept| kept.close_reason().is_some()) {
            *kept = Some(profile.connect(server.as_deref()).await?);
        }
        Ok(kept.clone())
    }

    async fn stream(&self) -> Result<(Box<dyn AsyncRead + Send + Unpin>, Outgoing)> {
        match self {
            Self::Local { directory, .. } => {
                let (incoming, outgoing) =
                    postroad_transport::local::connect(directory).await?.into_split();
                Ok((Box::new(incoming), Box::new(outgoing)))
            }
            Self::InProcess(connector) => {
                let (incoming, outgoing) = tokio::io::split(connector());
                Ok((Box::new(incoming), Box::new(outgoing)))
            }
            Self::Network { .. } => {
                let connection = self.connection().await?.expect("it is over the network");
                let (outgoing, incoming) = connection.open_bi().await.map_err(|cause| {
                    let cause = explain(&cause);
                    error!(ServiceUnavailable, "the connection was lost: {cause}; try again")
                })?;
                Ok((Box::new(incoming), Box::new(outgoing)))
            }
        }
    }

    async fn close(&self) {
        let Self::Network { connection, .. } = self else { return };
        let Some(connection) = connection.lock().await.take() else { return };
        if connection.close_reason().is_some() {
            return;
        }
        connection.close(0_u8.into(), b"the client closed the connection");
        // quinn sends that from a task of its own, and has no way to wait for just this.
        for _ in 0..CLOSE_MILLISECONDS {
            time::sleep(Duration::from_millis(1)).await;
            if connection.stats().frame_tx.connection_close > 0 {
                break;
            }
        }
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
}

impl Sessions {
    pub(crate) async fn open(transport: Transport) -> Result<Self> {
        let session = transport.open(None).await?;
        Ok(Self {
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
        Box::pin(attempt.get_or_init(|| self.transport.open(relay_to))).await.clone()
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
        let mut attempts = vec![self.home_attempt.lock().clone()];
        attempts.extend(self.relayed.lock().values().cloned());
        for session in attempts.iter().filter_map(|attempt| attempt.get()).flatten() {
            session.close().await;
        }
        self.transport.close().await;
    }
}

/// Whether the attempt has failed, been given up, or made a session that is now lost.
fn is_over(attempt: &Attempt) -> bool {
    match attempt.get() {
        Some(Ok(session)) => session.check_alive().is_err(),
        Some(Err(_)) => true,
        None => Arc::strong_count(attempt) == 1,
    }
}
