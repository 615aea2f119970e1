//! Finding out who is calling.

use std::{collections::HashMap, sync::Arc};

use axum::{
    extract::{Request, State},
    middleware::Next,
    response::Response,
};
use parking_lot::Mutex;
use postroad_client::{
    User,
    front_door::{Bearer, Computer},
};
use postroad_listener::read_body;
use postroad_model::refuse;

use crate::{
    account::Account, headers::bearer, limits, memory::RequestMemory, problem::Result,
    sessions::Sessions,
};

pub(crate) struct Accounts {
    computer: Arc<dyn Computer>,
    sessions: Arc<Sessions>,
    by_user: Mutex<HashMap<User, Arc<Account>>>,
}

impl Accounts {
    pub(crate) fn new(computer: Arc<dyn Computer>, sessions: Arc<Sessions>) -> Self {
        Self { computer, sessions, by_user: Mutex::default() }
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
    let known = accounts.computer.authenticate(token).await?;
    let Some(Bearer { user, revoked }) = known.or_else(|| accounts.sessions.authenticate(token))
    else {
        refuse!(
            InvalidCredentials,
            [ListUsers],
            "the token is not valid on this computer; make a new one with `postroad user token NAME`, or see in the list of users whether its user is suspended"
        );
    };
    let account = accounts.of(user).await?;
    let (body, charge) =
        read_body(body, limits::BODY_BYTES, |bytes| account.memory.charge(bytes)).await?;
    let memory = RequestMemory::new(account.memory.clone(), charge);
    head.extensions.insert(account);
    head.extensions.insert(memory.clone());
    tokio::select! {
        biased;
        () = revoked => refuse!(
            InvalidCredentials,
            "the token was revoked while the request ran, so a change may or may not have been made; check with a new token"
        ),
        response = next.run(Request::from_parts(head, body.into())) => Ok(response),
    }
}
