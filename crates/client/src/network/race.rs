//! Greeting through all the replicas at once. A handshake proves little, since a replica may be cut
//! off from the others, but a welcome comes only from a working leader.

use std::{sync::Arc, time::Duration};

use postroad_model::error;
use postroad_protocol::Greeting;
use postroad_transport::{Profile, patience};
use quinn::Connection;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout_at},
};

use crate::{Error, ErrorKind, ReplicaRoute, Result, greeting::greet_over, session::Session};

/// How long the leader has to welcome by itself once a follower has, besides some round trips.
const LEADER_GRACE: Duration = Duration::from_millis(50);
/// The same for the other addresses to answer at all, once a replica has refused.
const DIAL_GRACE: Duration = Duration::from_secs(1);

/// A session with the user's own computer, and the connection that it is on.
pub(super) struct Reached {
    pub(super) connection: Connection,
    pub(super) session: Arc<Session>,
}

impl Reached {
    /// Present if a follower passes the session on.
    pub(super) fn detour(&self) -> Option<&ReplicaRoute> {
        self.session.identity.replicas.as_ref().filter(|route| route.through != route.leader)
    }
}

enum Step {
    Dialled(Result<Connection>),
    Greeted(Connection, Result<Arc<Session>>),
}

/// Dropping it ends all that it has begun.
pub(super) struct Race {
    profile: Arc<Profile>,
    greeting: Greeting,
    /// Whether it may dial addresses that a welcome names.
    learns: bool,
    dialled: Vec<String>,
    steps: JoinSet<Step>,
    /// How many replicas have a greeting that they have yet to answer.
    greeted: usize,
    /// The first welcome through a follower, and when to make do with it.
    relayed: Option<(Reached, Instant)>,
}

impl Race {
    pub(super) fn new(profile: Arc<Profile>, greeting: Greeting, learns: bool) -> Self {
        let (dialled, steps) = Default::default();
        Self { profile, greeting, learns, dialled, steps, greeted: 0, relayed: None }
    }

    pub(super) fn dial(&mut self, addresses: &[String]) {
        for address in addresses {
            if self.dialled.contains(address) {
                continue;
            }
            self.dialled.push(address.clone());
            let delay = Profile::delay_of(address, addresses);
            let (profile, address) = (self.profile.clone(), address.clone());
            self.steps.spawn(async move {
                if !delay.is_zero() {
                    sleep(delay).await;
                }
                Step::Dialled(profile.connect_to(vec![&address]).await)
            });
        }
    }

    pub(super) fn greet(&mut self, connection: Connection) {
        let greeting = self.greeting.clone();
        self.greeted += 1;
        self.steps.spawn(async move {
            let welcome = greet_over(&connection, &greeting).await;
            Step::Greeted(connection, welcome)
        });
    }

    /// Keeps a welcome through a follower, in case the leader cannot be reached.
    pub(super) fn fall_back_on(&mut self, reached: Reached) {
        if let Some(route) = reached.detour().filter(|_| self.learns) {
            self.dial(&route.leader_addresses);
        }
        let until = Instant::now() + patience(&reached.connection, LEADER_GRACE);
        self.relayed.get_or_insert((reached, until));
    }

    pub(super) async fn run(mut self) -> Result<Reached> {
        let (mut refusal, mut unreached) = (None::<(Error, Instant)>, None);
        loop {
            let deadline = match (&self.relayed, &refusal) {
                (Some((_, until)), _) => Some(*until),
                (None, Some((_, until))) if self.greeted == 0 => Some(*until),
                _ => None,
            };
            let step = match deadline {
                Some(deadline) => timeout_at(deadline, self.steps.join_next()).await.ok().flatten(),
                None => self.steps.join_next().await,
            };
            let Some(Ok(step)) = step else { break };
            self.greeted -= usize::from(matches!(step, Step::Greeted(..)));
            match step {
                Step::Dialled(Ok(connection)) => self.greet(connection),
                Step::Dialled(Err(error)) => unreached = unreached.or(Some(error)),
                Step::Greeted(connection, Ok(session)) => {
                    let reached = Reached { connection, session };
                    if reached.detour().is_none() {
                        return Ok(reached);
                    }
                    self.fall_back_on(reached);
                }
                Step::Greeted(connection, Err(error)) if is_of_one_replica(&error) => {
                    let until = Instant::now() + patience(&connection, DIAL_GRACE);
                    // That there is no majority says more than that a connection was lost.
                    let telling = refusal.filter(|(it, _)| it.kind() == ErrorKind::NoQuorum);
                    refusal = telling.or(Some((error, until)));
                }
                Step::Greeted(_, Err(error)) if self.relayed.is_none() => return Err(error),
                Step::Greeted(..) => {}
            }
        }
        self.relayed.map(|(reached, _)| reached).ok_or_else(|| {
            refusal.map(|(error, _)| error).or(unreached).unwrap_or_else(|| {
                error!(ServiceUnavailable, [ChooseServer], "no address is known; give one")
            })
        })
    }
}

/// Whether another replica might welcome the greeting that failed so.
pub(super) fn is_of_one_replica(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::NoQuorum | ErrorKind::ServiceUnavailable | ErrorKind::Busy)
}
