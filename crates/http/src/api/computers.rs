use postroad_client::{
    ComputerInfo, ComputerOptions, ComputerProperties, ComputerStatus, Identity, LinkInfo, Ping,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{changes::Changes, common::OnComputer};
use crate::{
    body::{Done, Json},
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
    api.route("POST /v1/computers/{computer}/rotate-keys", rotate_keys, "Give a computer new keys");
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

/// A computer's new keys.
#[derive(Serialize, JsonSchema)]
struct Rotated {
    /// Higher than that of its earlier keys.
    key_generation: u32,
}

async fn rotate_keys(caller: Caller, Path(name): Path) -> Result<Json<Rotated>> {
    Ok(Json(Rotated { key_generation: caller.client.on(&name).await?.rotate_keys().await? }))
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
