use postroad_client::{
    Committed, Correlation, Destinations, Draft, Headers, Journal, QueueName, Sent, Timestamp,
    limits,
};
use postroad_model::{error, lenient::Lenient, refuse};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::batch::Batch;
use crate::{
    account::transactions::commit_with,
    body::{Json, Raw},
    extract::{Caller, Key, Path, Query, Trace, duration},
    openapi::Api,
    problem::Result,
};

/// MSMQ's timers are 32-bit numbers of seconds.
const LONGEST_TIMER_SECONDS: f64 = u32::MAX as f64;

pub(super) fn routes(api: &mut Api) {
    api.section("Sending", "A send is answered once this computer has the message on disk.");
    api.route("POST /v1/queues/{queue}/messages", send, "Send a message given as JSON");
    api.route("POST /v1/queues/{queue}/messages/raw", send_raw, "Send the request's body as it is");
    api.route("POST /v1/queues/{queue}/messages/batch", send_batch, "Send messages, all or none");
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SendQuery {
    /// Sends in a transaction of its own, as a transactional queue requires.
    #[serde(default)]
    transactional: bool,
}

async fn send(
    caller: Caller,
    Path(to): Path,
    Query(query): Query<SendQuery>,
    Key(key): Key,
    trace: Trace,
    Json(draft): Json<Draft>,
) -> Result<Json<Sent>> {
    send_one(&caller, &to, trace.apply(draft), query.transactional, key).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RawQuery {
    /// Sends in a transaction of its own, as a transactional queue requires.
    #[serde(default)]
    transactional: bool,
    /// Describes the message.
    #[schemars(length(max = limits::LABEL_CHARACTERS))]
    label: Option<String>,
    /// The highest goes first; 3 unless set.
    #[schemars(range(max = 7))]
    priority: Option<u8>,
    /// Tells the reader what the body is.
    body_type: Option<u32>,
    /// Ties the message to another: a message id, or up to 255 bytes of text.
    correlation_id: Option<Correlation>,
    /// The application's own properties, as a JSON object of text, numbers and booleans.
    headers: Option<String>,
    /// The media type of the body. The request's own `Content-Type` is ignored.
    // HTTP clients set that unasked: curl calls any body a form.
    content_type: Option<String>,
    /// In a queue that is ordered by group, the messages of one group are handled one at a time.
    group: Option<String>,
    /// No reader gets the message before this time, by the clock of its queue's computer.
    deliver_at: Option<Timestamp>,
    /// In place of `deliver_at`: no reader gets it for this long, whatever the clocks show.
    #[schemars(range(min = 0, max = LONGEST_TIMER_SECONDS))]
    deliver_after_seconds: Option<f64>,
    /// A number for the application.
    app_specific: Option<u32>,
    /// Where the reader should answer.
    response_queue: Option<Destinations>,
    /// Where acknowledgments go.
    admin_queue: Option<QueueName>,
    /// A comma list of `arrival`, `receipt`, `no-arrival` and `no-receipt`.
    ack: Option<String>,
    /// Which copies are kept.
    journal: Option<Journal>,
    /// A local queue that takes the place of the transactional dead-letter queue.
    dead_letter_queue: Option<QueueName>,
    /// Skips the wait for the disk.
    #[serde(default)]
    express: bool,
    /// Has each hop write to the source's report queue.
    #[serde(default)]
    trace: bool,
    /// Seals the body for the source and the target.
    #[serde(default)]
    encrypted: bool,
    /// Has the source sign the message.
    #[serde(default)]
    authenticated: bool,
    /// How long the message may take to reach its queue.
    #[schemars(range(min = 0, max = LONGEST_TIMER_SECONDS))]
    time_to_reach_queue_seconds: Option<f64>,
    /// How long the message may take to be received.
    #[schemars(range(min = 0, max = LONGEST_TIMER_SECONDS))]
    time_to_be_received_seconds: Option<f64>,
}

async fn send_raw(
    caller: Caller,
    Path(to): Path,
    Query(query): Query<RawQuery>,
    Key(key): Key,
    trace: Trace,
    Raw(body): Raw,
) -> Result<Json<Sent>> {
    let timer = |name, seconds: Option<f64>| {
        seconds.map(|seconds| duration(name, seconds, 0.0, LONGEST_TIMER_SECONDS)).transpose()
    };
    let mut draft = Draft::new(body)
        .label(query.label.unwrap_or_default())
        .body_type(query.body_type.unwrap_or_default())
        .app_specific(query.app_specific.unwrap_or_default())
        .content_type(query.content_type.unwrap_or_default())
        .group(query.group.unwrap_or_default())
        .acks(query.ack.unwrap_or_default().parse()?)
        .journal(query.journal.unwrap_or_default())
        .express(query.express)
        .trace(query.trace)
        .encrypt(query.encrypted)
        .authenticate(query.authenticated);
    draft.priority = query.priority.unwrap_or(draft.priority);
    if let Some(correlation) = query.correlation_id {
        draft = draft.correlation_id(correlation);
    }
    if let Some(json) = query.headers {
        draft = draft.headers(headers(&json)?);
    }
    draft = match (query.deliver_at, timer("deliver_after_seconds", query.deliver_after_seconds)?) {
        (None, None) => draft,
        (Some(time), None) => draft.deliver_at(time),
        (None, Some(delay)) => draft.deliver_after(delay),
        (Some(_), Some(_)) => refuse!(
            InvalidArgument,
            "deliver_at and deliver_after_seconds exclude each other; give one"
        ),
    };
    draft.response_queue = query.response_queue;
    draft.admin_queue = query.admin_queue;
    draft.dead_letter_queue = query.dead_letter_queue;
    draft.time_to_reach_queue =
        timer("time_to_reach_queue_seconds", query.time_to_reach_queue_seconds)?;
    draft.time_to_be_received =
        timer("time_to_be_received_seconds", query.time_to_be_received_seconds)?;
    send_one(&caller, &to, trace.apply(draft), query.transactional, key).await
}

fn headers(json: &str) -> Result<Headers> {
    let value = serde_json::from_str(json).map_err(|cause| {
        error!(
            InvalidArgument,
            r#"headers is not JSON ({cause}); percent-encode an object like {{"shop": "north", "till": 3}}"#
        )
    })?;
    Ok(Headers::read(value)?)
}

/// The answer to a batch or a commit.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Committed")]
pub(super) struct AllSent {
    /// An answer for each message, in order. Warnings come with the first.
    sent: Vec<Sent>,
    /// Whether the idempotency key had been used, so that nothing was done this time.
    repeated: bool,
}

impl From<Committed> for AllSent {
    fn from(committed: Committed) -> Self {
        Self { sent: committed.sent, repeated: committed.repeated }
    }
}

async fn send_batch(
    caller: Caller,
    Path(to): Path,
    Query(query): Query<SendQuery>,
    Key(key): Key,
    trace: Trace,
    batch: Batch,
) -> Result<Json<AllSent>> {
    let drafts = batch.into_drafts(&trace)?;
    Ok(Json(send_all(&caller, &to, drafts, query.transactional, key).await?.into()))
}

async fn send_one(
    caller: &Caller,
    to: &str,
    draft: Draft,
    transactional: bool,
    key: Option<String>,
) -> Result<Json<Sent>> {
    let sent = match key {
        key if transactional => {
            let committed = send_all(caller, to, vec![draft], true, key).await?;
            committed.sent.into_iter().next().ok_or_else(|| {
                error!(
                    InvalidArgument,
                    "the idempotency key was used for a commit that sent nothing; use a new key"
                )
            })?
        }
        Some(key) => caller.client.send_once(key, to, draft).await?,
        None => caller.client.send(to, draft).await?,
    };
    Ok(Json(sent))
}

async fn send_all(
    caller: &Caller,
    to: &str,
    drafts: Vec<Draft>,
    transactional: bool,
    key: Option<String>,
) -> Result<Committed> {
    if !transactional {
        return Ok(caller.client.send_all(to, drafts, key.as_deref()).await?);
    }
    let mut transaction = caller.client.transaction();
    transaction.send_all(to, drafts)?;
    Ok(commit_with(transaction, key).await?)
}
