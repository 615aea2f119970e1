use postroad_client::{OutgoingInfo, QueueName, Redirected};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::common::{OnComputer, Purged};
use crate::{
    body::{Done, Json},
    extract::{Caller, Path, Query},
    openapi::Api,
    problem::Result,
};

pub(super) fn routes(api: &mut Api) {
    api.section("Outgoing queues", "The messages that wait on a computer for a queue elsewhere.");
    let at = |action| format!("POST /v1/outgoing/{{destination}}/{action}");
    api.route("GET /v1/outgoing", list_outgoing, "List what waits, and why");
    api.route(&at("pause"), pause_outgoing, "Keep the messages on the computer");
    api.route(&at("resume"), resume_outgoing, "Let them move again");
    api.route(&at("purge"), purge_outgoing, "Discard them");
    api.route(&at("redirect"), redirect_outgoing, "Give them a new destination");
}

/// The outgoing queues of a computer.
#[derive(Serialize, JsonSchema)]
struct OutgoingQueues {
    /// One for each destination.
    outgoing: Vec<OutgoingInfo>,
}

async fn list_outgoing(
    caller: Caller,
    Query(on): Query<OnComputer>,
) -> Result<Json<OutgoingQueues>> {
    let outgoing = caller.on(on.computer.as_deref()).await?.outgoing().await?;
    Ok(Json(OutgoingQueues { outgoing }))
}

async fn pause_outgoing(
    caller: Caller,
    Path(to): Path,
    Query(on): Query<OnComputer>,
) -> Result<Done> {
    caller.on(on.computer.as_deref()).await?.pause_outgoing(to).await?;
    Ok(Done)
}

async fn resume_outgoing(
    caller: Caller,
    Path(to): Path,
    Query(on): Query<OnComputer>,
) -> Result<Done> {
    caller.on(on.computer.as_deref()).await?.resume_outgoing(to).await?;
    Ok(Done)
}

async fn purge_outgoing(
    caller: Caller,
    Path(to): Path,
    Query(on): Query<OnComputer>,
) -> Result<Json<Purged>> {
    Ok(Json(Purged { purged: caller.on(on.computer.as_deref()).await?.purge_outgoing(to).await? }))
}

/// Where waiting messages should go instead.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Redirect {
    /// The new destination.
    to: QueueName,
    /// Also redirects those that may already have left, which may then arrive in both queues.
    #[serde(default)]
    include_in_doubt: bool,
}

async fn redirect_outgoing(
    caller: Caller,
    Path(destination): Path,
    Query(on): Query<OnComputer>,
    Json(Redirect { to, include_in_doubt }): Json<Redirect>,
) -> Result<Json<Redirected>> {
    let client = caller.on(on.computer.as_deref()).await?;
    Ok(Json(client.redirect(destination, to, include_in_doubt).await?))
}
