//! What a front door, such as the HTTP API, may ask of the computer whose process it runs in.
//!
//! A front door does its users' work through a [`Client`] for each, so they meet the same rights
//! and budgets as any other. These traits are the little that a client cannot do. They are internal
//! to Postroad, and may change in any release.

use std::pin::Pin;

pub use postroad_protocol::import::{
    Fate, FollowUp, Import, Imported, Progress, Sequenced, TransactionEnds, When,
};

use crate::{Client, Result, User, Warning};

/// A future that a trait object can return.
pub type Later<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// The computer behind a front door.
///
/// It lasts as long as the process. While the computer is stopping or recovering, it and its
/// clients fail with `ServiceUnavailable`, and afterwards they work again.
pub trait Computer: Send + Sync {
    /// The computer's name.
    fn name(&self) -> &str;

    /// Whom a token belongs to, if it is valid.
    fn authenticate<'a>(&'a self, token: &'a str) -> Later<'a, Result<Option<Bearer>>>;

    /// A client for a user whom the front door vouches for.
    fn client<'a>(&'a self, user: &'a User) -> Later<'a, Result<Client>>;

    /// Hands over a message from outside the cluster, with the rights of such a user.
    ///
    /// If this is cancelled, the message may be stored all the same.
    fn import<'a>(&'a self, user: &'a User, import: Import) -> Later<'a, Result<Imported>>;

    /// How far the sequence of one of a user's producers has come.
    fn progress<'a>(&'a self, user: &'a User, producer: &'a str) -> Later<'a, Result<Progress>>;
}

/// Someone who has shown a valid token.
pub struct Bearer {
    /// Whose token it is.
    pub user: User,
    /// Ends when the token stops being valid. Stop all that was begun with the token then.
    pub revoked: Later<'static, ()>,
}

/// What monitoring asks. It needs no user, and has answers even while the computer recovers.
pub trait Monitor: Send + Sync {
    /// Every metric, in version 0.0.4 of Prometheus's text format.
    fn metrics(&self) -> Later<'_, String>;

    /// Why the computer refuses new messages; nothing if it is ready.
    fn obstacles(&self) -> Later<'_, Vec<Warning>>;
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
