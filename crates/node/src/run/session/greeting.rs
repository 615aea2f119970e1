//! Finding out who a client is, and whether it wants this computer or another.

use std::{sync::Arc, time::Duration};

use postroad_core::{View, cluster::Peer};
use postroad_model::{Error, Identity, Result, User, error, refuse};
use postroad_protocol::{Greeting, MAX_GREETING_BYTES};
use postroad_transport::{read_one, write_one};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::timeout,
};

use super::{budgets::Share, conversation, state::Sessions};
use crate::identity::signing;

const GREETING_TIMEOUT: Duration = Duration::from_secs(10);

/// How a stream came in, which decides what its greeting must prove.
pub(crate) enum Entrance {
    DataDirectory,
    Network,
    InProcess(User),
    /// From a member, which vouches for its own users.
    Tunnel(Peer),
}

/// What a session rests on. It ends as soon as this no longer holds.
enum Credential {
    /// The users that every computer has cannot be removed.
    BuiltIn,
    /// A user's record, as it was made. One added again under the same name has another secret.
    User {
        name: String,
        secret_hash: Option<String>,
    },
    Member(Peer),
}

impl Credential {
    fn holds(&self, view: &View) -> bool {
        match self {
            Self::BuiltIn => true,
            Self::User { name, secret_hash } => {
                view.catalog.users.get(name).is_some_and(|user| user.secret_hash == *secret_hash)
            }
            Self::Member(peer) => view.directory.revocation(peer).is_none(),
        }
    }
}

/// A client that has proved who it is, and waits for its welcome.
pub(crate) struct SignedIn<S> {
    stream: S,
    user: User,
    credential: Credential,
    share: Arc<Share>,
    computer: Option<String>,
}

pub(crate) async fn serve(
    sessions: Arc<Sessions>,
    stream: impl AsyncRead + AsyncWrite + Unpin,
    entrance: Entrance,
) {
    if let Some(client) = sign_in(&sessions, stream, entrance).await {
        client.run(sessions).await;
    }
}

/// Reads the greeting. A client that is refused is told why.
pub(crate) async fn sign_in<S: AsyncRead + AsyncWrite + Unpin>(
    sessions: &Sessions,
    mut stream: S,
    entrance: Entrance,
) -> Option<SignedIn<S>> {
    let greeting = timeout(GREETING_TIMEOUT, read_one::<Greeting>(&mut stream, MAX_GREETING_BYTES))
        .await
        .ok()?;
    match greeting.and_then(|greeting| {
        let (user, credential) = identify(&sessions.views.get(), &greeting, entrance)?;
        Ok((
            sessions.budgets.join(&user, &sessions.keyring.member().name)?,
            user,
            credential,
            greeting.computer,
        ))
    }) {
        Ok((share, user, credential, computer)) => {
            Some(SignedIn { stream, user, credential, share, computer })
        }
        Err(error) => {
            refuse(&mut stream, error).await;
            None
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> SignedIn<S> {
    pub(crate) async fn run(self, sessions: Arc<Sessions>) {
        let Self { stream, user, credential, share, computer } = self;
        let mut views = sessions.views.subscribe();
        let revoked = async { drop(views.wait_for(|view| !credential.holds(view)).await) };
        tokio::select! {
            biased;
            () = revoked => {}
            () = converse(sessions, stream, user, share, computer) => {}
        }
    }
}

async fn converse(
    sessions: Arc<Sessions>,
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    user: User,
    share: Arc<Share>,
    computer: Option<String>,
) {
    let view = sessions.views.get();
    let target =
        computer.map(|name| view.member(&name).map(|member| (member.id, member.name.clone())));
    match target.transpose() {
        Err(error) => refuse(&mut stream, error).await,
        Ok(Some((target, name))) if target != view.me.id => {
            match sessions.tunnels.open(&user, target, &name).await {
                Ok((tunnel, identity)) => {
                    if write_one(&mut stream, &Ok::<_, Error>(identity)).await.is_ok() {
                        sessions.tunnels.splice(stream, tunnel).await;
                    }
                }
                Err(error) => refuse(&mut stream, error).await,
            }
        }
        Ok(_) => {
            let name = view.me.name.to_string();
            let identity = Identity::new(user.clone(), name.clone(), view.me.id, vec![name]);
            drop(view);
            if write_one(&mut stream, &Ok::<_, Error>(identity)).await.is_ok() {
                conversation::run(sessions, stream, user, share).await;
            }
        }
    }
}

fn identify(view: &View, greeting: &Greeting, entrance: Entrance) -> Result<(User, Credential)> {
    let me = &view.me.name;
    let claimed = greeting.user.as_deref().unwrap_or_default();
    let of_user = |user: User, secret_hash| {
        let credential = Credential::User { name: user.name().to_owned(), secret_hash };
        (user, credential)
    };
    let (user, credential) = match entrance {
        Entrance::DataDirectory => (User::new(User::ADMIN, me)?, Credential::BuiltIn),
        Entrance::InProcess(user) if [User::ADMIN, User::SRMP].contains(&user.name()) => {
            (user, Credential::BuiltIn)
        }
        Entrance::InProcess(user) => {
            let secret_hash =
                view.catalog.users.get(user.name()).and_then(|record| record.secret_hash.clone());
            of_user(user, secret_hash)
        }
        Entrance::Network => {
            let secret = greeting.secret.as_ref().map_or("", |secret| &secret.0);
            of_user(
                view.own_user(claimed).map_err(|_| unknown_user(me))?,
                Some(signing::hash(secret)),
            )
        }
        Entrance::Tunnel(_) if greeting.computer.is_some() => {
            refuse!(Protocol, "a relayed session cannot be relayed again")
        }
        Entrance::Tunnel(peer) => {
            if let Some(reason) = view.directory.revocation(&peer) {
                refuse!(AccessDenied, "{me} turned {} away: {reason}", peer.name);
            }
            // Rights go by name, so the name must be that of this member and no other.
            if view.member(&peer.name)?.id != peer.id {
                refuse!(AccessDenied, "{me} knows another computer as {}", peer.name);
            }
            (User::new(claimed, &peer.name)?, Credential::Member(peer))
        }
    };
    if !credential.holds(view) {
        return Err(unknown_user(me));
    }
    if let Credential::User { name, .. } = &credential
        && view.catalog.users.get(name).is_some_and(|record| record.suspended)
    {
        refuse!(
            InvalidCredentials,
            "{user} has been suspended since {me} was restored or salvaged; ask its admin to run `postroad user resume {name}`"
        );
    }
    Ok((user, credential))
}

fn unknown_user(computer: &str) -> Error {
    error!(
        InvalidCredentials,
        "{computer} knows no user with these credentials; ask for a new profile from `postroad user add`"
    )
}

async fn refuse(stream: &mut (impl AsyncWrite + Unpin), error: Error) {
    timeout(GREETING_TIMEOUT, write_one(stream, &Err::<Identity, _>(error))).await.ok();
}
