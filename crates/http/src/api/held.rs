//! Settling the messages that a receive holds under a lease.

use postroad_client::{Delivery, LookupId};
use schemars::JsonSchema;
use serde::Deserialize;

use super::common::Renewed;
use crate::{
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

/// Which of a lease's messages are meant.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Settle {
    /// Only these, while the lease goes on holding the others. Without it, all.
    lookup_ids: Option<Vec<LookupId>>,
}

async fn confirm(caller: Caller, Path(id): Path, Options(which): Options<Settle>) -> Result<Done> {
    Delivery::confirm_all(caller.held.take(&id, which.lookup_ids)?).await?;
    Ok(Done)
}

async fn release(caller: Caller, Path(id): Path, Options(which): Options<Settle>) -> Result<Done> {
    Delivery::release_all(caller.held.take(&id, which.lookup_ids)?).await?;
    Ok(Done)
}

async fn abort(caller: Caller, Path(id): Path, Options(which): Options<Settle>) -> Result<Done> {
    Delivery::abort_all(caller.held.take(&id, which.lookup_ids)?).await?;
    Ok(Done)
}

async fn reject(caller: Caller, Path(id): Path, Options(which): Options<Settle>) -> Result<Done> {
    Delivery::reject_all(caller.held.take(&id, which.lookup_ids)?).await?;
    Ok(Done)
}

async fn renew_lease(caller: Caller, Path(id): Path) -> Result<Json<Renewed>> {
    Ok(Json(Renewed::of(caller.held.renew(&id)?)))
}
