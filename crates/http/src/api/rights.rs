use postroad_client::{Permission, Right, Warning};
use postroad_model::RightsChange;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    body::Json,
    extract::{Caller, Path},
    openapi::Api,
    problem::Result,
};

pub(super) fn routes(api: &mut Api) {
    api.section("Rights", "Who may do what. A denial beats any grant.");
    let (queue, computer) =
        ("/v1/queues/{queue}/permissions", "/v1/computers/{computer}/permissions");
    api.route(&format!("GET {queue}"), queue_permissions, "List the rights on a queue");
    api.route(&format!("POST {queue}"), change_queue_rights, "Grant, deny or revoke them");
    api.route(&format!("GET {computer}"), computer_permissions, "List the rights on a computer");
    api.route(&format!("POST {computer}"), change_computer_rights, "Grant, deny or revoke them");
}

/// The rights on a queue or a computer.
#[derive(Serialize, JsonSchema)]
struct Permissions {
    /// One for each principal.
    permissions: Vec<Permission>,
}

/// A change to the rights of one principal.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ChangeRights {
    /// What to do with the rights.
    change: RightsChange,
    /// `name@computer`, `*@computer`, `*`, or the bare name of a user of the computer concerned.
    principal: String,
    /// The rights.
    rights: Vec<Right>,
}

/// The answer to a change of rights.
#[derive(Serialize, JsonSchema)]
struct RightsChanged {
    /// What the caller should know, such as that a pattern still allows a revoked right.
    warnings: Vec<Warning>,
}

async fn queue_permissions(caller: Caller, Path(queue): Path) -> Result<Json<Permissions>> {
    Ok(Json(Permissions { permissions: caller.client.permissions(queue).await? }))
}

async fn computer_permissions(caller: Caller, Path(name): Path) -> Result<Json<Permissions>> {
    let permissions = caller.client.on(&name).await?.computer_permissions().await?;
    Ok(Json(Permissions { permissions }))
}

async fn change_queue_rights(
    caller: Caller,
    Path(queue): Path,
    Json(ChangeRights { change, principal, rights }): Json<ChangeRights>,
) -> Result<Json<RightsChanged>> {
    let warnings = match change {
        RightsChange::Grant => caller.client.grant(queue, &principal, &rights).await?,
        RightsChange::Deny => caller.client.deny(queue, &principal, &rights).await?,
        RightsChange::Revoke => caller.client.revoke(queue, &principal, &rights).await?,
    };
    Ok(Json(RightsChanged { warnings }))
}

async fn change_computer_rights(
    caller: Caller,
    Path(name): Path,
    Json(ChangeRights { change, principal, rights }): Json<ChangeRights>,
) -> Result<Json<RightsChanged>> {
    let client = caller.client.on(&name).await?;
    let warnings = match change {
        RightsChange::Grant => client.grant_on_computer(&principal, &rights).await?,
        RightsChange::Deny => client.deny_on_computer(&principal, &rights).await?,
        RightsChange::Revoke => client.revoke_on_computer(&principal, &rights).await?,
    };
    Ok(Json(RightsChanged { warnings }))
}
