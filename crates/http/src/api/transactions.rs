use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use postroad_client::{Committed, LookupId, Message, QueueName, Reader, Transaction};
use postroad_model::{error, refuse};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::SetOnce;

use super::{
    Renewed,
    read::{Choice, Move, Source},
    send::{AllSent, Batch},
};
use crate::{
    account::Charge,
    body::{Created, Done, Json, Options},
    extract::{self, Caller, Key, Path, Trace},
    leases::{Lease, Leases},
    limits,
    openapi::Api,
    problem::Result,
};

/// What it takes to remember a received message, which stays on disk.
const HELD_MESSAGE_BYTES: usize = 64;

pub(super) fn routes(api: &mut Api) {
    api.section(
        "Transactions",
        "Sends, receives and moves that take effect together or not at all. To receive or move in one, give its id as `transaction`. One whose lease runs out is aborted.",
    );
    let at = |action| format!("POST /v1/transactions/{{transaction}}/{action}");
    api.route("POST /v1/transactions", begin_transaction, "Begin a transaction");
    api.route(&at("send/{queue}"), send_in_transaction, "Add messages, to be sent at the commit");
    api.route(&at("reject"), reject_in_transaction, "Have the commit reject a received message");
    api.route(&at("commit"), commit_transaction, "Commit, or repeat the answer of a recent commit");
    api.route(&at("abort"), abort_transaction, "Abort, counting a failed attempt at each message");
    api.route(&at("renew"), renew_transaction, "Start the transaction's time afresh");
}

pub(crate) struct Transactions {
    open: Leases<Slot>,
    /// The latest commits, so that a caller who missed the answer can ask again.
    commits: Mutex<VecDeque<(String, Arc<Outcome>)>>,
}

/// Empty once the transaction is committed or aborted.
type Slot = tokio::sync::Mutex<Option<Open>>;
type Outcome = SetOnce<Result<AllSent>>;

struct Open {
    transaction: Transaction,
    /// The reader of each queue that a request has named.
    opened: Vec<(QueueName, Reader)>,
    received: Vec<(LookupId, Reader)>,
    memory: Charge,
}

impl Transactions {
    pub(crate) fn new() -> Self {
        Self { open: Leases::new("transaction"), commits: Mutex::default() }
    }

    /// The transaction's reader of a queue, opened at its first use.
    pub(super) async fn reader(
        &self,
        caller: &Caller,
        id: &str,
        queue: QueueName,
    ) -> Result<Reader> {
        let lease = self.open.get(id)?;
        let mut open = self.enter(&lease).await?;
        if let Some((_, reader)) = open.opened.iter().find(|(name, _)| *name == queue) {
            return Ok(reader.clone());
        }
        let reader = caller.client.open(&queue).await?;
        open.opened.push((queue, reader.clone()));
        Ok(reader)
    }

    pub(super) async fn receive(
        &self,
        caller: &Caller,
        id: &str,
        source: Source<'_>,
    ) -> Result<Vec<Message>> {
        let lease = self.open.get(id)?;
        let receive = async {
            let mut open = self.enter(&lease).await?;
            // Charged first: once the transaction holds a message, the caller must be told of it.
            let mut memory = caller.charge(limits::READ_MESSAGES * HELD_MESSAGE_BYTES)?;
            let (reader, messages) = match source {
                Source::Reader(reader, Choice { select, count, wait }) => {
                    (reader, open.transaction.receive_many(reader, select, count, wait).await?)
                }
                Source::Cursor(reader, cursor, wait) => {
                    (reader, Vec::from_iter(open.transaction.receive_at(cursor, wait).await?))
                }
            };
            open.received.extend(messages.iter().map(|held| (held.lookup_id(), reader.clone())));
            if let Some(used) = memory.split(messages.len() * HELD_MESSAGE_BYTES) {
                open.memory.merge(used);
            }
            Ok(messages)
        };
        lease.unless_ended(receive).await
    }

    pub(super) async fn move_message(
        &self,
        caller: &Caller,
        id: &str,
        reader: &Reader,
        what: Move,
    ) -> Result<()> {
        let lease = self.open.get(id)?;
        let (mut open, memory) = (self.enter(&lease).await?, caller.charge(HELD_MESSAGE_BYTES)?);
        open.transaction.move_message(reader, what.lookup_id, what.to).await?;
        open.memory.merge(memory);
        Ok(())
    }

    /// Waits for the request before this one, since a transaction does one thing at a time.
    async fn enter<'a>(
        &self,
        lease: &'a Lease<Slot>,
    ) -> Result<tokio::sync::MappedMutexGuard<'a, Open>> {
        let open = tokio::sync::MutexGuard::try_map(lease.lock().await, Option::as_mut);
        open.map_err(|_| self.open.unknown().into())
    }

    /// Begins the commit unless it has begun. It runs on even if the caller hangs up.
    fn commit(&self, id: String, key: Option<String>) -> Result<Arc<Outcome>> {
        let mut commits = self.commits.lock();
        let lease = match self.open.end(&id) {
            Ok(lease) => lease,
            Err(_) => {
                let earlier = commits.iter().rev().find(|(committed, _)| *committed == id);
                return earlier.map(|(_, outcome)| outcome.clone()).ok_or_else(|| {
                    error!(
                        InvalidHandle,
                        "this transaction was aborted, ran out, or is no longer remembered; do it again, with the same Idempotency-Key if it may have been committed"
                    )
                    .into()
                });
            }
        };
        let outcome = Arc::new(Outcome::new());
        forget_oldest(&mut commits);
        commits.push_back((id, outcome.clone()));
        let (told, unknown) = (outcome.clone(), self.open.unknown());
        tokio::spawn(async move {
            let committed = match lease.lock().await.take() {
                Some(open) => {
                    let Open { transaction, memory: _memory, .. } = open;
                    drop((open.opened, open.received));
                    commit_with(transaction, key).await
                }
                None => Err(unknown),
            };
            let _ = told.set(committed.map(AllSent::from).map_err(Into::into));
        });
        Ok(outcome)
    }
}

fn forget_oldest(commits: &mut VecDeque<(String, Arc<Outcome>)>) {
    let mut ids = 0;
    let fits = |(_, outcome): &&(String, Arc<Outcome>)| {
        ids += outcome.get().and_then(|all| all.as_ref().ok()).map_or(0, |all| all.sent.len());
        ids <= limits::REMEMBERED_IDS
    };
    let kept = commits.iter().rev().take(limits::REMEMBERED_COMMITS - 1).take_while(fits).count();
    commits.drain(..commits.len() - kept);
}

pub(super) async fn commit_with(
    transaction: Transaction,
    key: Option<String>,
) -> postroad_client::Result<Committed> {
    match key {
        Some(key) => transaction.commit_once(key).await,
        None => transaction.submit().await?.await,
    }
}

/// How to begin a transaction.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Begin {
    /// How long it stays open without a request that uses it; 30 unless set.
    #[schemars(range(min = limits::SHORTEST_LEASE_SECONDS, max = limits::LONGEST_LEASE_SECONDS))]
    lease_seconds: Option<f64>,
}

/// An open transaction.
#[derive(Serialize, JsonSchema)]
struct Begun {
    /// Names it in later requests.
    transaction: String,
    /// It is aborted when this long has passed without a request that uses it.
    lease_seconds: f64,
}

async fn begin_transaction(
    caller: Caller,
    Options(begin): Options<Begin>,
) -> Result<Created<Begun>> {
    let length = extract::lease(begin.lease_seconds)?;
    let open = Open {
        transaction: caller.client.transaction(),
        opened: Vec::new(),
        received: Vec::new(),
        memory: caller.charge(0)?,
    };
    let transaction = caller.transactions.open.grant(Some(open).into(), length)?;
    Ok(Created(Begun { transaction, lease_seconds: length.as_secs_f64() }))
}

async fn send_in_transaction(
    caller: Caller,
    Path((id, to)): Path<(String, String)>,
    trace: Trace,
    Json(batch): Json<Batch>,
) -> Result<Done> {
    let lease = caller.transactions.open.get(&id)?;
    let drafts = batch.into_drafts(&trace)?;
    let memory = caller.charge(drafts.iter().map(|draft| draft.size()).sum())?;
    let mut open = caller.transactions.enter(&lease).await?;
    open.transaction.send_all(to, drafts)?;
    open.memory.merge(memory);
    Ok(Done)
}

/// Which message to reject.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reject {
    /// A message that the transaction has received.
    lookup_id: LookupId,
}

async fn reject_in_transaction(
    caller: Caller,
    Path(id): Path,
    Json(Reject { lookup_id }): Json<Reject>,
) -> Result<Done> {
    let lease = caller.transactions.open.get(&id)?;
    let open = &mut *caller.transactions.enter(&lease).await?;
    // A transaction receives from one computer, which gives no lookup id twice.
    let Some((_, reader)) = open.received.iter().rfind(|(held, _)| *held == lookup_id) else {
        refuse!(
            MessageNotFound,
            "the transaction holds no message {lookup_id}; receive it in the transaction first"
        );
    };
    open.transaction.reject(reader, lookup_id)?;
    Ok(Done)
}

async fn commit_transaction(
    caller: Caller,
    Path(id): Path,
    Key(key): Key,
) -> Result<Json<AllSent>> {
    caller.transactions.commit(id, key)?.wait().await.clone().map(Json)
}

async fn abort_transaction(caller: Caller, Path(id): Path) -> Result<Done> {
    let lease = caller.transactions.open.end(&id)?;
    if let Some(open) = lease.lock().await.take() {
        open.transaction.abort().await?;
    }
    Ok(Done)
}

async fn renew_transaction(caller: Caller, Path(id): Path) -> Result<Json<Renewed>> {
    Ok(Json(Renewed::of(&*caller.transactions.open.get(&id)?)))
}
