use postroad_client::{
    Destinations, LookupId, PublicQueue, QueueInfo, QueueName, QueueOptions, QueueProperties,
    Warning,
};
use postroad_model::refuse;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{changes::Changes, common::Purged};
use crate::{
    body::{Created, Done, Json, Options},
    extract::{Caller, Path, Query},
    openapi::Api,
    problem::Result,
};

pub(super) fn routes(api: &mut Api) {
    api.section("Queues", "A queue may be on any computer that can be reached now.");
    api.route("GET /v1/queues", list_queues, "List a computer's queues");
    api.route("GET /v1/public-queues", list_public_queues, "List the cluster's public queues");
    api.route("PUT /v1/queues/{queue}", create_queue, "Create a queue, or fail if it exists");
    api.route("GET /v1/queues/{queue}", show_queue, "Describe a queue of any kind");
    api.route("PATCH /v1/queues/{queue}", set_queue, "Change the given properties");
    api.route("DELETE /v1/queues/{queue}", delete_queue, "Delete a queue, with all that it holds");
    api.route("POST /v1/queues/{queue}/purge", purge_queue, "Discard a queue's messages");
    api.route("POST /v1/queues/{queue}/requeue", requeue, "Send dead letters again");
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListQuery {
    /// The computer to ask, if not the one that serves this API.
    computer: Option<String>,
    /// Includes the computer's journal and dead-letter queues.
    #[serde(default)]
    system: bool,
    /// Begins after the queue with this path, such as the last of an earlier answer.
    after: Option<QueueName>,
    /// The most queues to list. Without it, all.
    count: Option<usize>,
}

/// The queues of a computer.
#[derive(Serialize, JsonSchema)]
struct Queues {
    /// Those that the user may see.
    queues: Vec<QueueInfo>,
}

async fn list_queues(caller: Caller, Query(query): Query<ListQuery>) -> Result<Json<Queues>> {
    let client = caller.on(query.computer.as_deref()).await?;
    let queues = client.queues_after(query.system, query.after, query.count.unwrap_or(usize::MAX));
    Ok(Json(Queues { queues: queues.await? }))
}

/// The public queues of the cluster.
#[derive(Serialize, JsonSchema)]
struct PublicQueues {
    /// As this computer's copy of the directory lists them.
    queues: Vec<PublicQueue>,
}

async fn list_public_queues(caller: Caller) -> Result<Json<PublicQueues>> {
    Ok(Json(PublicQueues { queues: caller.client.public_queues().await? }))
}

async fn create_queue(
    caller: Caller,
    Path(queue): Path,
    Options(changes): Options<Changes<QueueProperties>>,
) -> Result<Created<QueueInfo>> {
    Ok(Created(caller.client.create_queue(queue, QueueOptions::from_json(changes.0)?).await?))
}

async fn show_queue(caller: Caller, Path(queue): Path) -> Result<Json<QueueInfo>> {
    Ok(Json(caller.client.queue(queue).await?))
}

async fn set_queue(
    caller: Caller,
    Path(queue): Path,
    Json(changes): Json<Changes<QueueProperties>>,
) -> Result<Json<QueueInfo>> {
    Ok(Json(caller.client.set_queue(queue, QueueOptions::from_json(changes.0)?).await?))
}

async fn delete_queue(caller: Caller, Path(queue): Path) -> Result<Done> {
    caller.client.delete_queue(queue).await?;
    Ok(Done)
}

async fn purge_queue(caller: Caller, Path(queue): Path) -> Result<Json<Purged>> {
    Ok(Json(Purged { purged: caller.client.purge_queue(queue).await? }))
}

/// Which messages to send again, and where. Give either `all` or `lookup_id`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Requeue {
    /// Every message that is in the queue when the work begins.
    #[serde(default)]
    all: bool,
    /// One message.
    lookup_id: Option<LookupId>,
    /// Sends them here instead of where each was going.
    to: Option<Destinations>,
    /// Also sends those that may have been delivered after all.
    #[serde(default)]
    include_in_doubt: bool,
}

/// What a requeue did.
#[derive(Serialize, JsonSchema)]
struct Requeued {
    /// Messages that were sent again and have left the queue.
    requeued: u64,
    /// Messages left alone because they may have been delivered after all.
    in_doubt: u64,
    /// What the sends warned of.
    warnings: Vec<Warning>,
}

async fn requeue(
    caller: Caller,
    Path(queue): Path,
    Json(request): Json<Requeue>,
) -> Result<Json<Requeued>> {
    let which = match (request.all, request.lookup_id) {
        (true, None) => postroad_client::Requeue::all(),
        (false, Some(lookup)) => postroad_client::Requeue::one(lookup),
        _ => {
            refuse!(InvalidArgument, "say which messages to requeue; give either all or lookup_id")
        }
    };
    let which = which.to(request.to).include_in_doubt(request.include_in_doubt);
    let done = caller.client.requeue(queue, which, |_| ()).await?;
    Ok(Json(Requeued { requeued: done.sent, in_doubt: done.in_doubt, warnings: done.warnings }))
}
