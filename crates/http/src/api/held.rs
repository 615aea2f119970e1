//! Settling the messages that a receive holds under a lease.

use std::time::Duration;

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use postroad_client::{Delivery, LookupId};
use postroad_model::refuse;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Renewed;
use crate::{
    account::Charge,
    body::{Done, Json, Options},
    extract::{Caller, Path},
    openapi::Api,
    problem::Result,
};

pub(super) fn routes(api: &mut Api) {
    api.section(
        "Leases",
        "A lease holds the messages of one receive. When it runs out, they return to their places, and a failed attempt is counted.",
    );
    api.route("POST /v1/leases/{lease}/confirm", confirm, "Remove the messages from their queue");
    api.route("POST /v1/leases/{lease}/release", release, "Put them back in their places");
    api.route("POST /v1/leases/{lease}/abort", abort, "Put them back, counting a failed attempt");
    api.route("POST /v1/leases/{lease}/reject", reject, "Remove them as not to be processed");
    api.route("POST /v1/leases/{lease}/renew", renew_lease, "Start the lease's time afresh");
}

pub(crate) struct HeldMessages {
    deliveries: Mutex<Vec<Delivery>>,
    _memory: Charge,
}

impl HeldMessages {
    /// One of the messages may have killed their caller.
    pub(crate) fn lapse(&self) {
        tokio::spawn(Delivery::abort_all(std::mem::take(&mut *self.deliveries.lock())));
    }
}

/// The lease on these messages, if there are any.
pub(super) fn grant(
    caller: &Caller,
    deliveries: Vec<Delivery>,
    length: Duration,
) -> Result<Option<String>> {
    if deliveries.is_empty() {
        return Ok(None);
    }
    let memory = caller.charge(deliveries.iter().map(|held| held.properties().size()).sum())?;
    let held = HeldMessages { deliveries: deliveries.into(), _memory: memory };
    caller.messages.grant(held, length).map(Some)
}

/// Which of a lease's messages are meant.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Settle {
    /// Only these, while the lease goes on holding the others. Without it, all.
    lookup_ids: Option<Vec<LookupId>>,
}

fn take(caller: &Caller, id: &str, which: Settle) -> Result<Vec<Delivery>> {
    let lease = caller.messages.get(id)?;
    let mut held = lease.deliveries.lock();
    // Another request may have just taken the last of them.
    if held.is_empty() {
        return Err(caller.messages.unknown().into());
    }
    let is_held = |lookup: &&LookupId| held.iter().any(|held| held.lookup_id() == **lookup);
    let mut lookups = which.lookup_ids;
    if let Some(lookups) = &mut lookups {
        lookups.sort_unstable();
        lookups.dedup();
        if let Some(stray) = lookups.iter().find(|lookup| !is_held(lookup)) {
            refuse!(
                MessageNotFound,
                "the lease does not hold message {stray}, so nothing was done; name only those that it still holds"
            );
        }
    }
    let is_meant = |held: &mut Delivery| {
        lookups.as_ref().is_none_or(|lookups| lookups.binary_search(&held.lookup_id()).is_ok())
    };
    let taken = held.extract_if(.., is_meant).collect();
    if held.is_empty() {
        caller.messages.end(id)?;
    }
    Ok(taken)
}

async fn confirm(caller: Caller, Path(id): Path, Options(which): Options<Settle>) -> Result<Done> {
    Delivery::confirm_all(take(&caller, &id, which)?).await?;
    Ok(Done)
}

async fn release(caller: Caller, Path(id): Path, Options(which): Options<Settle>) -> Result<Done> {
    each(take(&caller, &id, which)?, Delivery::release).await
}

async fn abort(caller: Caller, Path(id): Path, Options(which): Options<Settle>) -> Result<Done> {
    Delivery::abort_all(take(&caller, &id, which)?).await?;
    Ok(Done)
}

async fn reject(caller: Caller, Path(id): Path, Options(which): Options<Settle>) -> Result<Done> {
    each(take(&caller, &id, which)?, Delivery::reject).await
}

async fn each<F>(deliveries: Vec<Delivery>, settle: fn(Delivery) -> F) -> Result<Done>
where
    F: Future<Output = postroad_client::Result<()>>,
{
    try_join_all(deliveries.into_iter().map(settle)).await?;
    Ok(Done)
}

async fn renew_lease(caller: Caller, Path(id): Path) -> Result<Json<Renewed>> {
    Ok(Json(Renewed::of(&*caller.messages.get(&id)?)))
}
