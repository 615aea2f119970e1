use postroad_client::LookupId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{batch::Batch, common::Renewed, send::AllSent};
use crate::{
    body::{Created, Done, Json, Options},
    extract::{self, Caller, Key, Path, Trace},
    limits,
    openapi::Api,
    problem::Result,
};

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
    let transaction = caller.transactions.begin(length)?;
    Ok(Created(Begun { transaction, lease_seconds: length.as_secs_f64() }))
}

async fn send_in_transaction(
    caller: Caller,
    Path((id, to)): Path<(String, String)>,
    trace: Trace,
    batch: Batch,
) -> Result<Done> {
    caller.transactions.send(&id, &to, batch.into_drafts(&trace)?).await?;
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
    caller.transactions.reject(&id, lookup_id).await?;
    Ok(Done)
}

async fn commit_transaction(
    caller: Caller,
    Path(id): Path,
    Key(key): Key,
) -> Result<Json<AllSent>> {
    Ok(Json(caller.transactions.commit(id, key).await?.into()))
}

async fn abort_transaction(caller: Caller, Path(id): Path) -> Result<Done> {
    caller.transactions.abort(&id).await?;
    Ok(Done)
}

async fn renew_transaction(caller: Caller, Path(id): Path) -> Result<Json<Renewed>> {
    Ok(Json(Renewed::of(caller.transactions.renew(&id)?)))
}
