use postroad_client::{TokenInfo, UserInfo};
use schemars::JsonSchema;
use serde::Serialize;

use super::common::OnComputer;
use crate::{
    body::{Done, Json},
    extract::{Caller, Path, Query},
    openapi::Api,
    problem::Result,
};

pub(super) fn routes(api: &mut Api) {
    api.section("Users", "The users made on a computer. These routes are for its administrators.");
    api.route("GET /v1/users", list_users, "List them");
    api.route("POST /v1/users/{user}/resume", resume_user, "Let a suspended user in again");
    api.route("POST /v1/users/resume", resume_all_users, "Let all suspended users in again");
    api.route("GET /v1/users/{user}/tokens", list_tokens, "List a user's tokens, or your own");
    api.route("DELETE /v1/users/{user}/tokens/{token_id}", revoke_token, "Revoke one of those");
}

/// The bearer tokens of a user.
#[derive(Serialize, JsonSchema)]
struct Tokens {
    /// Oldest first.
    tokens: Vec<TokenInfo>,
}

/// The users of a computer.
#[derive(Serialize, JsonSchema)]
struct Users {
    /// `admin`, and then the others by name.
    users: Vec<UserInfo>,
}

/// The users that were suspended until now.
#[derive(Serialize, JsonSchema)]
struct Resumed {
    /// Their names, as `name@computer`.
    resumed: Vec<String>,
}

async fn list_users(caller: Caller, Query(on): Query<OnComputer>) -> Result<Json<Users>> {
    Ok(Json(Users { users: caller.on(on.computer.as_deref()).await?.users().await? }))
}

async fn resume_user(
    caller: Caller,
    Path(user): Path,
    Query(on): Query<OnComputer>,
) -> Result<Done> {
    caller.on(on.computer.as_deref()).await?.resume_user(&user).await?;
    Ok(Done)
}

async fn resume_all_users(caller: Caller, Query(on): Query<OnComputer>) -> Result<Json<Resumed>> {
    let resumed = caller.on(on.computer.as_deref()).await?.resume_all_users().await?;
    Ok(Json(Resumed { resumed }))
}

async fn list_tokens(
    caller: Caller,
    Path(user): Path,
    Query(on): Query<OnComputer>,
) -> Result<Json<Tokens>> {
    Ok(Json(Tokens { tokens: caller.on(on.computer.as_deref()).await?.tokens(&user).await? }))
}

async fn revoke_token(
    caller: Caller,
    Path((user, id)): Path<(String, String)>,
    Query(on): Query<OnComputer>,
) -> Result<Done> {
    caller.on(on.computer.as_deref()).await?.revoke_token(&user, &id).await?;
    Ok(Done)
}
