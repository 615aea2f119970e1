//! Who is calling, and what the server keeps for them between requests.

use std::{collections::HashMap, sync::Arc};

use axum::{
    body::{Body, HttpBody},
    extract::{Request, State},
    http::StatusCode,
    middleware::Next,
    response::Response,
};
use futures_util::StreamExt;
use parking_lot::Mutex;
use postroad_client::{Client, User};
use postroad_model::{error, refuse, text};
use postroad_node::Node;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout_at},
};

use crate::{
    api::{HeldMessages, OpenReader, Transactions},
    guard::bearer,
    leases::Leases,
    limits,
    problem::{Problem, Result},
};

pub(crate) struct Accounts {
    node: Node,
    by_user: Mutex<HashMap<User, Arc<Account>>>,
}

/// One user's connection and leases. No other user can name them.
pub(crate) struct Account {
    pub(crate) client: Client,
    pub(crate) messages: Leases<HeldMessages>,
    pub(crate) readers: Leases<OpenReader>,
    pub(crate) transactions: Transactions,
    memory: Arc<Semaphore>,
}

/// A share of a user's memory, given back when it is dropped.
pub(crate) type Charge = OwnedSemaphorePermit;

/// What one request is charged, until it is answered.
#[derive(Clone)]
pub(crate) struct RequestMemory(Arc<(Arc<Account>, Mutex<Charge>)>);

impl RequestMemory {
    pub(crate) fn add(&self, bytes: usize) -> Result<()> {
        let (account, charge) = &*self.0;
        charge.lock().merge(account.charge(bytes)?);
        Ok(())
    }
}

impl Accounts {
    pub(crate) fn new(node: Node) -> Self {
        Self { node, by_user: Mutex::default() }
    }

    async fn of(&self, user: User) -> Result<Arc<Account>> {
        if let Some(account) = self.by_user.lock().get(&user) {
            return Ok(account.clone());
        }
        let account = Arc::new(Account {
            client: self.node.client(&user).await?,
            messages: Leases::new("lease").on_lapse(HeldMessages::lapse),
            readers: Leases::new("reader"),
            transactions: Transactions::new(),
            memory: Arc::new(Semaphore::new(limits::USER_BYTES)),
        });
        Ok(self.by_user.lock().entry(user).or_insert(account).clone())
    }
}

impl Account {
    pub(crate) fn charge(&self, bytes: usize) -> Result<Charge> {
        let bytes = bytes.try_into().unwrap_or(u32::MAX);
        self.memory.clone().try_acquire_many_owned(bytes).map_err(|_| {
            let (user, limit) = (&self.client.identity().user, limits::USER_BYTES >> 20);
            Problem::from(error!(
                Busy,
                "the requests, leases and transactions of {user} would take over {limit} MiB; finish some, and try again"
            ))
        })
    }

    /// The client for managing `computer`, which is the user's own if none is named.
    pub(crate) async fn on(&self, computer: Option<&str>) -> Result<Client> {
        Ok(self.client.on(computer.unwrap_or(".")).await?)
    }
}

/// Lets in only requests with a valid token, and reads their bodies within the limits.
pub(crate) async fn admit(
    State(accounts): State<Arc<Accounts>>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let (mut head, body) = request.into_parts();
    let Some(token) = bearer(&head.headers).map(str::to_owned) else {
        refuse!(
            InvalidCredentials,
            "the request has no token; make one with `postroad user token NAME`, and send it as `Authorization: Bearer TOKEN`"
        );
    };
    let Some(user) = accounts.node.authenticate(&token) else {
        refuse!(
            InvalidCredentials,
            "the token is not valid on this computer; make a new one with `postroad user token NAME`, or see in `postroad user list` whether its user is suspended"
        );
    };
    let account = accounts.of(user).await?;
    let (body, charge) = read_body(body, limits::BODY_BYTES, |bytes| account.charge(bytes)).await?;
    let memory = RequestMemory(Arc::new((account.clone(), charge.into())));
    head.extensions.insert(account);
    head.extensions.insert(memory.clone());
    tokio::select! {
        biased;
        () = accounts.node.revoked(&token) => refuse!(
            InvalidCredentials,
            "the token was revoked while the request ran, so a change may or may not have been made; check with a new token"
        ),
        response = next.run(Request::from_parts(head, body.into())) => Ok(response),
    }
}

/// Reads at most `limit` bytes, and has `take` find the memory for them as they come.
pub(crate) async fn read_body(
    body: Body,
    limit: usize,
    take: impl Fn(usize) -> Result<Charge>,
) -> Result<(Vec<u8>, Charge)> {
    let check_size = |bytes: u64| -> Result<()> {
        if bytes > limit as u64 {
            refuse!(
                MessageTooLarge,
                "the request's body is over {}; send fewer messages at a time, each of at most 4 MiB",
                text::size(limit as u64)
            );
        }
        Ok(())
    };
    check_size(body.size_hint().lower())?;
    let (mut chunks, end) = (body.into_data_stream(), Instant::now() + limits::UPLOAD);
    let (mut bytes, mut charge) = (Vec::new(), take(0)?);
    loop {
        let next = timeout_at(end.min(Instant::now() + limits::STALL), chunks.next()).await;
        let chunk = match next {
            Ok(Some(Ok(chunk))) => chunk,
            Ok(None) => return Ok((bytes, charge)),
            Ok(Some(Err(cause))) => {
                refuse!(
                    InvalidArgument,
                    "the request's body is incomplete ({cause}); send it again"
                )
            }
            Err(_) => {
                let error = error!(
                    LimitExceeded,
                    "the request's body paused for {} s or took over {} s; send less at a time",
                    limits::STALL.as_secs(),
                    limits::UPLOAD.as_secs()
                );
                return Err(Problem::new(StatusCode::REQUEST_TIMEOUT, error));
            }
        };
        check_size((bytes.len() + chunk.len()) as u64)?;
        charge.merge(take(chunk.len())?);
        bytes.extend_from_slice(&chunk);
    }
}
