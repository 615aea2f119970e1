//! The connection of a client with a profile, which moves from replica to replica as they fail.

mod race;
mod silence;

use std::{
    path::Path,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use postroad_model::{refuse, text};
use postroad_protocol::Greeting;
use postroad_transport::Profile;
use quinn::Connection;
use tokio::{io::AsyncReadExt, task::AbortHandle, time::sleep};

use self::{
    race::{Race, Reached, is_of_one_replica},
    silence::Silence,
};
use crate::{ErrorKind, Result, greeting::greet_over, session::Session};

/// Far more than any profile, so that naming the wrong file does no harm.
const PROFILE_BYTES: u64 = 1024 * 1024;
/// How many milliseconds closing waits for its last packet to leave.
const CLOSE_MILLISECONDS: usize = 100;
/// Between two searches for a replica to take the place of a silent one.
const SEARCH_PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Network {
    profile: Arc<Profile>,
    server: Option<String>,
    state: Mutex<State>,
    dialling: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    connection: Option<Connection>,
    /// The replicas' addresses, if the last welcome came from a computer that has any.
    replicas: Option<Vec<String>>,
    watch: Option<Watch>,
    /// The session with which the watch found the connection, until it is asked for.
    found: Option<Arc<Session>>,
}

/// The task that replaces a silent connection. Dropping it ends the task.
struct Watch(AbortHandle);

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Network {
    pub(crate) async fn from_profile(path: &Path, server: Option<&str>) -> Result<Arc<Self>> {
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
        let (profile, server) = (Arc::new(profile), server.map(str::to_owned));
        Ok(Arc::new(Self { profile, server, state: Mutex::default(), dialling: ().into() }))
    }

    /// Opens a session with the user's own computer.
    pub(crate) async fn open_home(self: &Arc<Self>) -> Result<Arc<Session>> {
        let (found, has_replicas) = {
            let mut state = self.state.lock();
            (state.found.take(), state.replicas.is_some())
        };
        if let Some(session) = found.filter(|session| session.check_alive().is_ok()) {
            return Ok(session);
        }
        let reached = if has_replicas {
            let mut race = self.race();
            self.live_connection().into_iter().for_each(|kept| race.greet(kept));
            race.run().await?
        } else {
            self.reach_unknown().await?
        };
        Ok(self.adopt(&mut self.state.lock(), reached))
    }

    /// Opens a session with another computer, through the user's own.
    pub(crate) async fn open_beyond(&self, computer: &str) -> Result<Arc<Session>> {
        greet_over(&self.connection().await?, &self.greeting(Some(computer))).await
    }

    /// Takes the first address that answers, which is all that a lone computer needs. The others
    /// are raced only if the answer suggests replicas.
    async fn reach_unknown(&self) -> Result<Reached> {
        let connection = self.connection().await?;
        let has_choice = self.addresses().len() > 1;
        match greet_over(&connection, &self.greeting(None)).await {
            Ok(session) => {
                let reached = Reached { connection, session };
                if reached.detour().is_none() || !(has_choice || self.server.is_none()) {
                    return Ok(reached);
                }
                let mut race = self.race();
                race.fall_back_on(reached);
                race.run().await
            }
            Err(error) if has_choice && is_of_one_replica(&error) => self.race().run().await,
            Err(error) => Err(error),
        }
    }

    fn race(&self) -> Race {
        let mut race = Race::new(self.profile.clone(), self.greeting(None), self.server.is_none());
        race.dial(&self.addresses());
        race
    }

    /// Whoever names the addresses may have no way to those that the replicas advertise.
    fn addresses(&self) -> Vec<String> {
        let given = self.profile.addresses_or(self.server.as_deref());
        let learnt = self.state.lock().replicas.clone().filter(|_| self.server.is_none());
        given.into_iter().map(str::to_owned).chain(learnt.into_iter().flatten()).collect()
    }

    fn greeting(&self, computer: Option<&str>) -> Greeting {
        Greeting {
            computer: computer.map(str::to_owned),
            user: Some(self.profile.user.clone()),
            secret: Some(self.profile.secret.clone()),
            ..Greeting::default()
        }
    }

    fn live_connection(&self) -> Option<Connection> {
        self.state.lock().connection.clone().filter(|kept| kept.close_reason().is_none())
    }

    /// The connection, which is dialled if there is none or it has been lost.
    async fn connection(&self) -> Result<Connection> {
        let _dialling = self.dialling.lock().await;
        if let Some(kept) = self.live_connection() {
            return Ok(kept);
        }
        let addresses = self.addresses();
        let connection =
            self.profile.connect_to(addresses.iter().map(|it| &**it).collect()).await?;
        self.state.lock().connection = Some(connection.clone());
        Ok(connection)
    }

    /// Goes over to a connection. That ends the sessions of the one before.
    fn adopt(self: &Arc<Self>, state: &mut State, reached: Reached) -> Arc<Session> {
        let Reached { connection, session } = reached;
        let former = state.connection.replace(connection.clone());
        if let Some(former) = former.filter(|it| it.stable_id() != connection.stable_id()) {
            former.close(0_u8.into(), b"the client went over to another replica");
        }
        state.replicas = session.identity.replicas.as_ref().map(|route| route.addresses.clone());
        state.watch = state.replicas.is_some().then(|| {
            Watch(tokio::spawn(Self::watch(Arc::downgrade(self), connection)).abort_handle())
        });
        session
    }

    async fn watch(network: Weak<Self>, connection: Connection) {
        tokio::select! {
            _ = connection.closed() => {}
            _ = Self::replace_when_silent(network, &connection) => {}
        }
    }

    /// Silence alone ends nothing, since the line or this process may only be slow. It takes a
    /// welcome on another connection meanwhile.
    async fn replace_when_silent(network: Weak<Self>, connection: &Connection) -> Option<()> {
        loop {
            let silence = Silence::begun(connection).await;
            let race = network.upgrade()?.race();
            let reached = tokio::select! {
                reached = race.run() => reached,
                () = silence.ended() => continue,
            };
            match reached {
                Ok(reached) if silence.lasts() => {
                    let network = network.upgrade()?;
                    let mut state = network.state.lock();
                    if state.connection.as_ref()?.stable_id() == connection.stable_id() {
                        state.found = Some(network.adopt(&mut state, reached));
                    }
                    return Some(());
                }
                Ok(_) => {}
                // So that what is under way fails now, and not at QUIC's timeout.
                Err(error) if error.kind() == ErrorKind::NoQuorum && silence.lasts() => {
                    connection.close(0_u8.into(), b"the replica stopped answering");
                }
                Err(_) => sleep(SEARCH_PAUSE).await,
            }
        }
    }

    pub(crate) async fn close(&self) {
        let connection = {
            let mut state = self.state.lock();
            (state.watch, state.found) = (None, None);
            state.connection.take()
        };
        let Some(connection) = connection.filter(|it| it.close_reason().is_none()) else { return };
        connection.close(0_u8.into(), b"the client closed the connection");
        // quinn sends that from a task of its own, and has no way to wait for just this.
        for _ in 0..CLOSE_MILLISECONDS {
            sleep(Duration::from_millis(1)).await;
            if connection.stats().frame_tx.connection_close > 0 {
                break;
            }
        }
    }
}
