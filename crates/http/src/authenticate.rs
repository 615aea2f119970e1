//! Finding out who is calling.

use std::{collections::HashMap, net::SocketAddr, sync::Arc};

use axum::{
    extract::{ConnectInfo, Request, State},
    middleware::Next,
    response::Response,
};
use parking_lot::Mutex;
use postroad_client::{
    AuditOrigin, AuditWay, User,
    front_door::{Bearer, Computer, Later, on_behalf_of},
};
use postroad_listener::read_body;
use postroad_model::{error, refuse};
use tokio_util::sync::CancellationToken;

use crate::{
    account::Account, headers::bearer, leases, limits, memory::RequestMemory, problem::Result,
    sessions::Sessions,
};

pub(crate) struct Accounts {
    computer: Arc<dyn Computer>,
    sessions: Arc<Sessions>,
    by_user: Mutex<HashMap<User, Arc<Account>>>,
    /// For each token that has been used and still holds, what its end will cancel.
    ends: Arc<Mutex<HashMap<String, CancellationToken>>>,
}

impl Drop for Accounts {
    fn drop(&mut self) {
        self.ends.lock().values().for_each(CancellationToken::cancel);
    }
}

impl Accounts {
    pub(crate) fn new(computer: Arc<dyn Computer>, sessions: Arc<Sessions>) -> Self {
        Self { computer, sessions, by_user: Mutex::default(), ends: Arc::default() }
    }

    /// One task watches each token, for all its requests and leases.
    fn end_of(&self, id: String, revoked: Later<'static, ()>) -> CancellationToken {
        let mut ends = self.ends.lock();
        let watch = |id: &String| {
            let (end, ends, id) = (CancellationToken::new(), self.ends.clone(), id.clone());
            let ending = end.clone().drop_guard();
            tokio::spawn(end.clone().run_until_cancelled_owned(async move {
                revoked.await;
                ends.lock().remove(&id);
                drop(ending);
            }));
            end
        };
        ends.entry(id).or_insert_with_key(watch).clone()
    }

    async fn of(&self, user: User) -> Result<Arc<Account>> {
        if let Some(account) = self.by_user.lock().get(&user) {
            return Ok(account.clone());
        }
        let account = Arc::new(Account::new(self.computer.client(&user).await?));
        Ok(self.by_user.lock().entry(user).or_insert(account).clone())
    }
}

/// Lets in only requests with a valid token, and reads their bodies within the limits.
pub(crate) async fn require_token(
    State(accounts): State<Arc<Accounts>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let (mut head, body) = request.into_parts();
    let Some(token) = bearer(&head.headers) else {
        refuse!(
            InvalidCredentials,
            "the request has no token; make one with `postroad user token NAME`, and send it as `Authorization: Bearer TOKEN`"
        );
    };
    let (computer, address) = (&accounts.computer, Some(peer.ip()));
    let known = computer.authenticate(token, address).await?;
    let known = known.or_else(|| accounts.sessions.authenticate(token, address));
    let Some(Bearer { user, id, origin, revoked }) = known else {
        let error = error!(
            InvalidCredentials,
            [ListUsers],
            "the token is not valid on this computer; make a new one with `postroad user token NAME`, or see in the list of users whether its user is suspended"
        );
        let origin = AuditOrigin::new(AuditWay::Http, address);
        return Err(computer.turn_away(origin, error).await.into());
    };
    let end = accounts.end_of(id, revoked);
    let account = accounts.of(user).await?;
    let (body, charge) =
        read_body(body, limits::BODY_BYTES, |bytes| account.memory.charge(bytes)).await?;
    let memory = RequestMemory::new(account.memory.clone(), charge);
    head.extensions.insert(account);
    head.extensions.insert(memory.clone());
    let response = next.run(Request::from_parts(head, body.into()));
    tokio::select! {
        biased;
        () = end.cancelled() => refuse!(
            InvalidCredentials,
            "the token was revoked or expired while the request ran, so a change may or may not have been made; check with a new token"
        ),
        response = leases::ending_with(end.clone(), on_behalf_of(origin, response)) => Ok(response),
    }
}
