use postroad_client::{ApplyOptions, FleetStatus, HeldMessages, Setup, SetupPlan};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{common::OnComputer, setup_json::SetupJson};
use crate::{
    body::{Created, Json, Raw},
    extract::{Caller, Path, Query},
    openapi::Api,
    problem::Result,
};

pub(super) fn routes(api: &mut Api) {
    api.section("Fleet", "The cluster's set-up. Ask a computer that holds the authority.");
    api.route("GET /v1/fleet", fleet_status, "Tell how far each computer has applied the set-up");
    api.route("GET /v1/setup", export_setup, "Export the set-up");
    api.route("POST /v1/setup/plan", plan_setup, "Tell what applying a set-up would change");
    api.route("POST /v1/setup/apply", apply_setup, "Make this the cluster's set-up");
    api.route("POST /v1/setup/plugins", upload_setup_plugin, "Store a plugin for a set-up to name");
    api.route("GET /v1/setup/plugins/{sha256}", download_setup_plugin, "Get a plugin's file");
}

/// A set-up, and how to apply it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Apply {
    setup: SetupJson,
    /// Plans to delete the queues that have left the set-up, even those that hold messages.
    #[serde(default)]
    prune: bool,
    /// With `prune`, the queues to delete with their messages: the `held` of the plan. Any other is deleted only if it is empty.
    #[serde(default)]
    delete: Vec<HeldMessages>,
    /// Issues a new version even if nothing differs, which undoes drift and repeats what failed.
    #[serde(default)]
    reapply: bool,
    /// The current version, to replace it although the set-up is not based on it.
    overwrite: Option<u64>,
    /// The `previous_version` of the plan, which must still be the cluster's.
    planned_on: Option<u64>,
}

impl Apply {
    fn into_parts(self) -> (Setup, ApplyOptions) {
        let mut options =
            ApplyOptions::new().prune(self.prune).reapply(self.reapply).overwrite(self.overwrite);
        (options.delete, options.planned_on) = (self.delete, self.planned_on);
        (self.setup.0, options)
    }
}

async fn fleet_status(caller: Caller, Query(on): Query<OnComputer>) -> Result<Json<FleetStatus>> {
    Ok(Json(caller.on(on.computer.as_deref()).await?.fleet_status().await?))
}

async fn export_setup(caller: Caller, Query(on): Query<OnComputer>) -> Result<Json<SetupJson>> {
    Ok(Json(SetupJson(caller.on(on.computer.as_deref()).await?.export_setup().await?)))
}

async fn plan_setup(
    caller: Caller,
    Query(on): Query<OnComputer>,
    Json(apply): Json<Apply>,
) -> Result<Json<SetupPlan>> {
    let (setup, options) = apply.into_parts();
    Ok(Json(caller.on(on.computer.as_deref()).await?.plan_setup(&setup, options).await?))
}

async fn apply_setup(
    caller: Caller,
    Query(on): Query<OnComputer>,
    Json(apply): Json<Apply>,
) -> Result<Json<SetupPlan>> {
    let (setup, options) = apply.into_parts();
    Ok(Json(caller.on(on.computer.as_deref()).await?.apply_setup(&setup, options).await?))
}

/// A plugin's file, which is dropped again unless a set-up names it within an hour.
#[derive(Serialize, JsonSchema)]
struct StoredPlugin {
    /// What a set-up names it by.
    sha256: String,
}

async fn upload_setup_plugin(
    caller: Caller,
    Query(on): Query<OnComputer>,
    Raw(file): Raw,
) -> Result<Created<StoredPlugin>> {
    let sha256 = caller.on(on.computer.as_deref()).await?.upload_setup_plugin(&file).await?;
    Ok(Created(StoredPlugin { sha256 }))
}

async fn download_setup_plugin(
    caller: Caller,
    Path(sha256): Path,
    Query(on): Query<OnComputer>,
) -> Result<Raw> {
    Ok(Raw(caller.on(on.computer.as_deref()).await?.download_setup_plugin(&sha256).await?.into()))
}
