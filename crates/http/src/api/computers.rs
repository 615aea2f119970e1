use postroad_client::{
    ComputerInfo, ComputerOptions, ComputerProperties, ComputerStatus, Identity, InviteOptions,
    LinkInfo, Ping, Warning,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{changes::Changes, common::OnComputer};
use crate::{
    body::{Created, Done, Json},
    extract::{Caller, Path, Query},
    openapi::Api,
    problem::Result,
};

pub(super) fn routes(api: &mut Api) {
    api.section("Computers", "The members of the cluster.");
    api.route("GET /v1/identity", show_identity, "Tell the token's user and this computer");
    api.route("GET /v1/computers", list_computers, "List the members, as the directory has them");
    api.route("GET /v1/computers/{computer}", show_computer, "Ask a computer for its state");
    api.route("PATCH /v1/computers/{computer}", set_computer, "Change the given properties");
    api.route("DELETE /v1/computers/{computer}", remove_computer, "Shut a member out for good");
    api.route(
        "GET /v1/computers/{computer}/ping",
        ping,
        "Measure a round trip, and tell its route",
    );
    api.route("GET /v1/links", list_links, "List a computer's links to its neighbours");
    api.route("POST /v1/invites", invite, "Make the invite with which a computer joins");
}

async fn show_identity(caller: Caller) -> Result<Json<Identity>> {
    Ok(Json(caller.client.identity().clone()))
}

/// The members of the cluster.
#[derive(Serialize, JsonSchema)]
struct Computers {
    /// As this computer's copy of the directory lists them.
    computers: Vec<ComputerInfo>,
}

async fn list_computers(caller: Caller) -> Result<Json<Computers>> {
    Ok(Json(Computers { computers: caller.client.computers().await? }))
}

async fn show_computer(caller: Caller, Path(name): Path) -> Result<Json<ComputerStatus>> {
    Ok(Json(caller.client.on(&name).await?.status().await?))
}

async fn set_computer(
    caller: Caller,
    Path(name): Path,
    Json(changes): Json<Changes<ComputerProperties>>,
) -> Result<Json<ComputerStatus>> {
    let options = ComputerOptions::from_json(changes.0)?;
    let client = caller.client.on(&name).await?;
    client.set_computer(options).await?;
    Ok(Json(client.status().await?))
}

async fn remove_computer(caller: Caller, Path(name): Path) -> Result<Done> {
    caller.client.remove_computer(&name).await?;
    Ok(Done)
}

async fn ping(caller: Caller, Path(name): Path) -> Result<Json<Ping>> {
    Ok(Json(caller.client.ping(&name).await?))
}

/// The links of a computer.
#[derive(Serialize, JsonSchema)]
struct Links {
    /// One for each neighbour.
    links: Vec<LinkInfo>,
}

async fn list_links(caller: Caller, Query(on): Query<OnComputer>) -> Result<Json<Links>> {
    Ok(Json(Links { links: caller.on(on.computer.as_deref()).await?.links().await? }))
}

/// Which computer to invite. Only a holder of the authority can.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Invite {
    /// Its name.
    name: String,
    /// Lets it pass on the messages of others.
    #[serde(default)]
    router: bool,
    /// Takes the place of the member or unused invite of that name, whose key is revoked at once.
    #[serde(default)]
    replace: bool,
}

/// A new invite.
#[derive(Serialize, JsonSchema)]
struct Invited {
    /// The text of the file for `postroad serve --join`. It is a secret.
    invite: String,
    /// What to know before handing it out.
    warnings: Vec<Warning>,
}

async fn invite(caller: Caller, Json(whom): Json<Invite>) -> Result<Created<Invited>> {
    let options = InviteOptions::new().router(whom.router).replace(whom.replace);
    let made = caller.client.invite(&whom.name, options).await?;
    Ok(Created(Invited { invite: made.text().to_owned(), warnings: made.warnings().to_vec() }))
}
