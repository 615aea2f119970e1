//! Who a client may claim to be, and for how long.

use std::net::IpAddr;

use postroad_model::{
    AuditOrigin, AuditWay, ComputerId, Error, ErrorKind, Result, User, error, refuse,
};
use postroad_protocol::Greeting;

use crate::{View, audit::Act, state::directory::Peer};

/// How a connection came in, which decides what its greeting must prove.
#[derive(Clone, Debug)]
pub enum Entrance {
    /// Through the socket in the data directory. Whoever can reach that is `admin`.
    DataDirectory,
    /// From anywhere, so the greeting must have a user's secret.
    Network(IpAddr),
    /// From a front door in this process, which has authenticated the user.
    InProcess(User),
    /// From a member of the cluster, which vouches for its own users and for no others.
    Tunnel(Peer),
}

impl Entrance {
    fn origin(&self, greeting: &Greeting) -> AuditOrigin {
        match self {
            Self::DataDirectory => AuditOrigin::new(AuditWay::DataDirectory, None),
            Self::Network(address) => AuditOrigin::new(AuditWay::Network, Some(*address)),
            Self::InProcess(_) => AuditOrigin::default(),
            Self::Tunnel(peer) => {
                let unknown = || AuditOrigin::new(AuditWay::Other, None);
                let mut origin = greeting.origin.clone().unwrap_or_else(unknown);
                origin.relayed_by = Some(peer.name.to_string());
                origin
            }
        }
    }

    /// What to record of a greeting that was refused, if that was for who it claimed to be.
    pub fn refusal(&self, view: &View, greeting: &Greeting, error: &Error) -> Option<Act> {
        let is_own = matches!(self, Self::Network(_));
        let claimed = greeting.user.as_ref().and_then(|name| view.own_user(name).ok());
        let claimed = claimed.filter(|user| is_own && view.catalog.users.contains_key(user.name()));
        matches!(error.kind(), ErrorKind::InvalidCredentials | ErrorKind::AccessDenied)
            .then(|| Act::failed_sign_in(self.origin(greeting), claimed.as_ref(), "", error))
    }
}

/// What a session rests on. The session ends as soon as this stops holding.
#[derive(Clone, Debug)]
pub enum Credential {
    /// The users that every computer has cannot be removed.
    BuiltIn,
    /// The secret tells this user from a later one of the same name.
    User {
        name: String,
        secret_hash: Option<String>,
    },
    Member(Peer),
}

impl Credential {
    pub fn holds(&self, view: &View) -> bool {
        match self {
            Self::BuiltIn => true,
            Self::User { name, secret_hash } => {
                view.catalog.users.get(name).is_some_and(|user| user.secret_hash == *secret_hash)
            }
            Self::Member(peer) => view.directory.revocation(peer).is_none(),
        }
    }
}

/// A client that has proved who it is.
#[derive(Clone, Debug)]
pub struct SignIn {
    pub user: User,
    pub credential: Credential,
    pub origin: AuditOrigin,
    /// The other computer that it wants its session on, and that one's name.
    pub relay_to: Option<(ComputerId, String)>,
}

impl SignIn {
    /// Whose limits on connections and memory the session counts against. The users of another
    /// computer count as one, since that computer can name any number of them.
    pub fn account(&self) -> &str {
        match self.credential {
            Credential::Member(_) => self.user.computer(),
            _ => self.user.as_str(),
        }
    }
}

/// Judges a greeting. `hash` turns a secret into the form in which the catalog keeps it.
pub fn identify(
    view: &View,
    greeting: &Greeting,
    entrance: Entrance,
    hash: impl FnOnce(&str) -> String,
) -> Result<SignIn> {
    let (me, origin) = (&view.me.name, entrance.origin(greeting));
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
        Entrance::Network(_) => {
            let secret = greeting.secret.as_ref().map_or("", |secret| &secret.0);
            of_user(view.own_user(claimed).map_err(|_| unknown_user(me))?, Some(hash(secret)))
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
            let user = User::new(claimed, &peer.name)?;
            let grant = view.grant(peer.id, user.name()).filter(|_| view.holds_authority(peer.id));
            if grant.is_some_and(|grant| Some(grant.user_since) != greeting.user_since) {
                refuse!(
                    AccessDenied,
                    "{me} still knows of the role of an earlier user called {user}; try again, or revoke that role"
                );
            }
            (user, Credential::Member(peer))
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
            [ResumeUser { user: name.clone() }],
            "{user} has been suspended since {me} was restored or salvaged; ask its admin to resume the user"
        );
    }
    let wanted = greeting.computer.as_ref().map(|name| view.member(name)).transpose()?;
    let relay_to = wanted.filter(|it| it.id != view.me.id).map(|it| (it.id, it.name.clone()));
    Ok(SignIn { user, credential, origin, relay_to })
}

/// The same for a wrong name and a wrong secret, so that nobody can find out which users exist.
fn unknown_user(computer: &str) -> Error {
    error!(
        InvalidCredentials,
        [AddUser],
        "{computer} knows no user with these credentials; ask its admin for a new profile, made by adding the user"
    )
}
