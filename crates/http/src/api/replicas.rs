use axum::Extension;
use postroad_client::{ReplicaInfo, Warning};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::common::OnComputer;
use crate::{
    body::{Created, Done, Json},
    extract::{Caller, Path, Query},
    openapi::Api,
    problem::Result,
    relay::Through,
};

pub(super) fn routes(api: &mut Api) {
    api.section("Replicas", "The machines on which one computer runs.");
    api.route("GET /v1/replicas", list, "List the replicas, with their roles and lags");
    api.route("POST /v1/replicas", invite, "Make the invite with which a replica joins");
    api.route("DELETE /v1/replicas/{replica}", remove, "Take a replica out, and revoke its invite");
    api.route("POST /v1/replicas/{replica}/lead", lead, "Hand a replica the lead");
}

/// The replicas of a computer.
#[derive(Serialize, JsonSchema)]
struct Replicas {
    /// A lone computer lists itself, as its own leader.
    replicas: Vec<ReplicaInfo>,
}

async fn list(
    caller: Caller,
    through: Option<Extension<Through>>,
    Query(on): Query<OnComputer>,
) -> Result<Json<Replicas>> {
    let client = caller.on(on.computer.as_deref()).await?;
    let mut replicas = client.replicas().await?;
    let is_own = client.identity().computer_id == caller.client.identity().computer_id;
    if let Some(Extension(Through(through))) = through.filter(|_| is_own) {
        replicas.iter_mut().for_each(|replica| replica.here = replica.name == through);
    }
    Ok(Json(Replicas { replicas }))
}

/// Which replica to invite.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReplicaInvite {
    /// A new name, or that of a replica which has lost its disk.
    name: String,
}

/// The invite for a replica.
#[derive(Serialize, JsonSchema)]
struct ReplicaInvited {
    /// The text of the file for `postroad serve --join`. It has the computer's keys.
    invite: String,
    /// What to know before handing it out.
    warnings: Vec<Warning>,
}

async fn invite(
    caller: Caller,
    Query(on): Query<OnComputer>,
    Json(whom): Json<ReplicaInvite>,
) -> Result<Created<ReplicaInvited>> {
    let made = caller.on(on.computer.as_deref()).await?.invite_replica(&whom.name).await?;
    Ok(Created(ReplicaInvited { invite: made.text().to_owned(), warnings: made.warnings().into() }))
}

async fn remove(caller: Caller, Path(name): Path, Query(on): Query<OnComputer>) -> Result<Done> {
    caller.on(on.computer.as_deref()).await?.remove_replica(&name).await?;
    Ok(Done)
}

async fn lead(caller: Caller, Path(name): Path, Query(on): Query<OnComputer>) -> Result<Done> {
    caller.on(on.computer.as_deref()).await?.lead_replica(&name).await?;
    Ok(Done)
}
