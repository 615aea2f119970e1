use postroad_client::{HolderInfo, Role, RoleInfo};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::common::OnComputer;
use crate::{
    body::{Done, Json},
    extract::{Caller, Path, Query},
    openapi::Api,
    problem::Result,
};

pub(super) fn routes(api: &mut Api) {
    api.section("Authority", "Who has power over the whole cluster. Only a holder changes that.");
    api.route("GET /v1/authority", list_holders, "List the computers that hold the authority");
    api.route("PUT /v1/authority/{holder}", add_holder, "Give a member the authority's key");
    api.route("DELETE /v1/authority/{holder}", remove_holder, "Take the authority from a computer");
    api.route("GET /v1/roles", list_roles, "List the users who have a role");
    api.route("PUT /v1/roles/{user}", grant_role, "Give a role, in place of any other");
    api.route("DELETE /v1/roles/{user}", revoke_role, "Take a role away");
}

/// The computers that hold the authority.
#[derive(Serialize, JsonSchema)]
struct Holders {
    /// By name.
    holders: Vec<HolderInfo>,
}

/// The users who have a role.
#[derive(Serialize, JsonSchema)]
struct Roles {
    /// By name. The `admin` of a holder needs none, and is not listed.
    roles: Vec<RoleInfo>,
}

/// Which role to give.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RoleGrant {
    /// The role.
    role: Role,
}

async fn list_holders(caller: Caller, Query(on): Query<OnComputer>) -> Result<Json<Holders>> {
    Ok(Json(Holders { holders: caller.on(on.computer.as_deref()).await?.holders().await? }))
}

async fn add_holder(
    caller: Caller,
    Path(name): Path,
    Query(on): Query<OnComputer>,
) -> Result<Done> {
    caller.on(on.computer.as_deref()).await?.add_holder(&name).await?;
    Ok(Done)
}

async fn remove_holder(
    caller: Caller,
    Path(name): Path,
    Query(on): Query<OnComputer>,
) -> Result<Done> {
    caller.on(on.computer.as_deref()).await?.remove_holder(&name).await?;
    Ok(Done)
}

async fn list_roles(caller: Caller, Query(on): Query<OnComputer>) -> Result<Json<Roles>> {
    Ok(Json(Roles { roles: caller.on(on.computer.as_deref()).await?.roles().await? }))
}

async fn grant_role(
    caller: Caller,
    Path(user): Path,
    Query(on): Query<OnComputer>,
    Json(RoleGrant { role }): Json<RoleGrant>,
) -> Result<Done> {
    caller.on(on.computer.as_deref()).await?.grant_role(&user, role).await?;
    Ok(Done)
}

async fn revoke_role(
    caller: Caller,
    Path(user): Path,
    Query(on): Query<OnComputer>,
) -> Result<Done> {
    caller.on(on.computer.as_deref()).await?.revoke_role(&user).await?;
    Ok(Done)
}
