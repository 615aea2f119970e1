use postroad_client::{Health, Journey, Route, TraceOptions, limits as model_limits};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    body::{Json, Options},
    extract::{self, Caller, Path},
    limits,
    openapi::Api,
    problem::Result,
};

pub(super) fn routes(api: &mut Api) {
    api.section("Traces", "Where a message is, and which way one would go.");
    api.route(
        "GET /v1/messages/{message_id}",
        find_message,
        "Tell where a message has been and is",
    );
    api.route("POST /v1/queues/{queue}/trace", trace_route, "Follow the way to a queue");
    api.route("GET /v1/computers/{computer}/health", health, "Tell whether it takes messages");
}

async fn find_message(caller: Caller, Path(id): Path) -> Result<Json<Journey>> {
    Ok(Json(caller.client.find(id.parse()?).await?))
}

/// A test message, which takes the way of any other but which no application sees.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Probe {
    /// Sends nothing, and asks each computer what it would do.
    #[serde(default)]
    dry_run: bool,
    /// How long the test message may take; 5 unless set.
    #[schemars(range(min = 0, max = limits::WAIT_SECONDS))]
    wait_seconds: Option<f64>,
    /// A body, for plugins that route by content.
    #[serde(default)]
    text: String,
    /// A label.
    #[serde(default)]
    #[schemars(length(max = model_limits::LABEL_CHARACTERS))]
    label: String,
    /// 3 unless set.
    #[schemars(range(max = 7))]
    priority: Option<u8>,
    /// A number for the application.
    #[serde(default)]
    app_specific: u32,
}

async fn trace_route(
    caller: Caller,
    Path(queue): Path,
    Options(probe): Options<Probe>,
) -> Result<Json<Route>> {
    let mut options = TraceOptions::new()
        .dry_run(probe.dry_run)
        .text(probe.text)
        .label(probe.label)
        .app_specific(probe.app_specific);
    if probe.wait_seconds.is_some() {
        options = options.wait(extract::wait(probe.wait_seconds)?);
    }
    if let Some(priority) = probe.priority {
        options = options.priority(priority);
    }
    Ok(Json(caller.client.trace(queue, options).await?))
}

async fn health(caller: Caller, Path(name): Path) -> Result<Json<Health>> {
    Ok(Json(caller.client.on(&name).await?.health().await?))
}
