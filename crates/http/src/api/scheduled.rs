//! Listing and cancelling the messages that are not yet due.

use postroad_client::{Client, Correlation, LookupId, MessageId, NO_WAIT, QueueName, Select};
use postroad_model::{internal::Part, refuse};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::read::{PeekQuery, Peeked};
use crate::{
    body::Json,
    extract::{Caller, Path, Query},
    openapi::Api,
    problem::Result,
};

pub(super) fn routes(api: &mut Api) {
    api.section(
        "Scheduled messages",
        "A message with `deliver_at` or `deliver_after_seconds` travels at once, and waits beside its queue until it is due.",
    );
    api.route("GET /v1/queues/{queue}/scheduled", peek_scheduled, "Look at those not yet due");
    api.route("POST /v1/queues/{queue}/scheduled/cancel", cancel_scheduled, "Cancel one, or all");
}

/// `QueueName::scheduled` would take a journal or a subqueue for its queue.
fn scheduled_of(queue: &str) -> Result<QueueName> {
    let name: QueueName = queue.parse()?;
    if *name.part() != Part::Main {
        refuse!(
            InvalidArgument,
            "{name} has no scheduled messages; name the queue that they were sent to"
        );
    }
    Ok(name.scheduled())
}

async fn peek_scheduled(
    caller: Caller,
    Path(queue): Path,
    Query(query): Query<PeekQuery>,
) -> Result<Json<Peeked>> {
    let choice = query.choice()?;
    Peeked::from(&caller.client.open_peek(scheduled_of(&queue)?).await?, choice).await
}

/// Which scheduled messages to cancel. Give one field.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Cancel {
    /// All of them.
    #[serde(default)]
    all: bool,
    /// The one with this lookup id.
    lookup_id: Option<LookupId>,
    /// The first with this id.
    id: Option<MessageId>,
    /// The first with this correlation id.
    correlation_id: Option<Correlation>,
}

/// What a cancellation did.
#[derive(Serialize, JsonSchema)]
struct Cancelled {
    /// How many messages no reader will get.
    cancelled: u64,
}

async fn cancel_scheduled(
    caller: Caller,
    Path(queue): Path,
    Json(which): Json<Cancel>,
) -> Result<Json<Cancelled>> {
    let (client, scheduled) = (&caller.client, scheduled_of(&queue)?);
    let selects = [
        which.lookup_id.map(Select::Lookup),
        which.id.map(Select::Id),
        which.correlation_id.map(|given| Select::Correlation(given.id())),
    ];
    let cancelled = match (which.all, &Vec::from_iter(selects.into_iter().flatten())[..]) {
        (true, []) => client.purge_queue(scheduled).await?,
        (false, &[select]) => cancel_one(client, scheduled, select).await.map(|()| 1)?,
        _ => refuse!(
            InvalidArgument,
            "say which messages to cancel; give one of all, lookup_id, id and correlation_id"
        ),
    };
    Ok(Json(Cancelled { cancelled }))
}

async fn cancel_one(client: &Client, scheduled: QueueName, select: Select) -> Result<()> {
    let reader = client.open(scheduled).await?;
    let Some(held) = reader.receive(select, NO_WAIT).await? else {
        refuse!(
            MessageNotFound,
            [Peek],
            "no such message is scheduled in {}, so nothing was cancelled; it may be due already, or still on its way",
            reader.queue().with_part(Part::Main)
        );
    };
    Ok(held.confirm().await?)
}
