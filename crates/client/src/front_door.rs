//! What a front door, such as the HTTP API, may ask of the computer whose process it runs in.
//!
//! A front door does its users' work through a [`Client`] for each, so they meet the same rights
//! and budgets as any other. These traits are the little that a client cannot do. They are internal
//! to Postroad, and may change in any release.

use std::{
    net::{IpAddr, SocketAddr},
    pin::Pin,
};

pub use postroad_protocol::import::{
    Fate, FollowUp, Import, Imported, Progress, Sequenced, TransactionEnds, When,
};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::mpsc,
};

pub use crate::session::on_behalf_of;
use crate::{AuditOrigin, Client, ComputerId, Error, Result, User, Warning};

/// A future that a trait object can return.
pub type Later<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// The computer behind a front door.
///
/// It lasts as long as the process. While the computer is stopping or recovering, it and its
/// clients fail with `ServiceUnavailable`, and afterwards they work again.
pub trait Computer: Send + Sync {
    /// The computer's name.
    fn name(&self) -> &str;

    /// Its GUID.
    fn id(&self) -> ComputerId;

    /// Whom a token belongs to, if the computer knows it. One that no longer holds is refused.
    fn authenticate<'a>(
        &'a self,
        token: &'a str,
        address: Option<IpAddr>,
    ) -> Later<'a, Result<Option<Bearer>>>;

    /// Records a failed sign-in, and returns its error.
    fn turn_away(&self, origin: AuditOrigin, error: Error) -> Later<'_, Error>;

    /// A client for a user whom the front door vouches for. Many callers can share it, since its
    /// requests overtake one that waits for plugins.
    fn client<'a>(&'a self, user: &'a User) -> Later<'a, Result<Client>>;

    /// Hands over a message from outside the cluster, with the rights of such a user.
    ///
    /// If this is cancelled, the message may be stored all the same.
    fn import<'a>(&'a self, user: &'a User, import: Import) -> Later<'a, Result<Imported>>;

    /// How far the sequence of one of a user's producers has come.
    fn progress<'a>(&'a self, user: &'a User, producer: &'a str) -> Later<'a, Result<Progress>>;

    /// Whether this process is a replica that does not lead. It must then pass requests on.
    fn is_follower(&self) -> bool;

    /// Waits for a leader, and returns a stream that takes one request to its front door. There is
    /// none if this process has come to lead.
    fn find_leader(
        &self,
        door: Door,
        peer: SocketAddr,
    ) -> Later<'_, Result<Option<Box<dyn Stream>>>>;

    /// The requests that followers pass on to this front door. Call it once.
    fn relayed(&self, door: Door) -> mpsc::UnboundedReceiver<RelayedRequest>;

    /// Waits until this process is the one that runs the computer or, given false, is not.
    fn until_leading(&self, leads: bool) -> Later<'_, ()>;
}

/// Which front door.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Door {
    /// The HTTP API and the console.
    Http,
    /// Messages from MSMQ computers.
    Srmp,
}

/// Bytes between a follower and its leader.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// A request that a follower has taken.
pub struct RelayedRequest {
    /// It has the request, and takes the answer.
    pub stream: Box<dyn Stream>,
    /// The caller's address.
    pub peer: SocketAddr,
    /// The follower's name.
    pub through: String,
}

/// Someone who has shown a valid token.
pub struct Bearer {
    /// Whose token it is.
    pub user: User,
    /// The same for all requests with this token, and no others.
    pub id: String,
    /// For [`on_behalf_of`].
    pub origin: AuditOrigin,
    /// Ends when the token stops being valid. Stop all that was begun with the token then.
    pub revoked: Later<'static, ()>,
}

/// What monitoring asks. It needs no user, and has answers even while the computer recovers.
pub trait Monitor: Send + Sync {
    /// Every metric, in version 0.0.4 of Prometheus's text format.
    fn metrics(&self) -> Later<'_, String>;

    /// Why the computer refuses new messages; nothing if it is ready.
    fn obstacles(&self) -> Later<'_, Vec<Warning>>;

    /// On a follower, checks that a token's user may read the computer. It needs no leader.
    fn require_reader<'a>(&'a self, token: &'a str) -> Later<'a, Result<()>>;
}

/// The web console, as the computer sees it.
pub trait Console: Send + Sync {
    /// A link that signs a user of this computer in, once.
    fn link(&self, user: &User) -> String;

    /// Ends the sign-in links and console sessions of a user who was removed, or whose tokens were
    /// revoked.
    fn sign_out_everywhere(&self, name: &str);

    /// Ends every link and session.
    fn sign_out_everyone(&self);
}
