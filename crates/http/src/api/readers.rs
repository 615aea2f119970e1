//! Queues that stay open between requests, for exclusive receiving and for cursors.

use postroad_client::{OpenOptions, QueueName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    common::Renewed,
    read::{Keeper, Move, MoveQuery, PeekQuery, Peeked, ReceiveQuery, Received},
};
use crate::{
    account::reading::{OpenReader, Source},
    body::{Created, Done, Json},
    extract::{self, Caller, Path, Query},
    limits,
    openapi::Api,
    problem::Result,
};

pub(super) fn routes(api: &mut Api) {
    api.section(
        "Readers",
        "A reader keeps a queue open between requests. Only exclusive receiving and cursors need one.",
    );
    let at = |method, action| format!("{method} /v1/readers/{{reader}}{action}");
    api.route("POST /v1/readers", open_reader, "Open a queue");
    api.route(&at("DELETE", ""), close_reader, "Close the reader, and end its waits");
    api.route(&at("POST", "/renew"), renew_reader, "Start the reader's time afresh");
    api.route(&at("GET", "/messages"), peek_with_reader, "Look at messages, and leave them");
    api.route(&at("POST", "/receive"), receive_with_reader, "Hold messages");
    api.route(&at("POST", "/move"), move_with_reader, "Move a message to or from a subqueue");

    api.section("Cursors", "A place in a reader's queue that moves toward its end.");
    api.route(&at("POST", "/cursors"), create_cursor, "Make a cursor, before the first message");
    let at = |method, action| format!("{method} /v1/readers/{{reader}}/cursors/{{cursor}}{action}");
    api.route(&at("DELETE", ""), close_cursor, "Close the cursor");
    api.route(&at("POST", "/current"), peek_current, "Look at the message under the cursor");
    api.route(&at("POST", "/next"), peek_next, "Step to the next message, and look at it");
    api.route(&at("POST", "/receive"), receive_at_cursor, "Hold the message under the cursor");
}

/// Which queue to open, and how.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Open {
    /// A queue, journal, subqueue or dead-letter queue.
    queue: QueueName,
    /// Only looks at messages, and so needs only the `peek` right.
    #[serde(default)]
    peek_only: bool,
    /// Keeps other receivers out while the reader is open.
    #[serde(default)]
    exclusive: bool,
    /// Lets one answer from an ordered queue have several messages of a group. Handle them in turn, and if one fails, give back the later ones too.
    #[serde(default)]
    runs: bool,
    /// How long it stays open without a request that uses it; 30 unless set.
    #[schemars(range(min = limits::SHORTEST_LEASE_SECONDS, max = limits::LONGEST_LEASE_SECONDS))]
    lease_seconds: Option<f64>,
}

/// An open reader.
#[derive(Serialize, JsonSchema)]
struct Opened {
    /// Names it in later requests.
    reader: String,
    /// Its queue.
    queue: QueueName,
    /// It closes when this long has passed without a request that uses it.
    lease_seconds: f64,
}

async fn open_reader(caller: Caller, Json(open): Json<Open>) -> Result<Created<Opened>> {
    let length = extract::lease(open.lease_seconds)?;
    let options =
        OpenOptions::new().peek_only(open.peek_only).exclusive(open.exclusive).runs(open.runs);
    let reader = caller.client.open_with(open.queue, options).await?;
    let queue = reader.queue().clone();
    let reader = caller.readers.grant(OpenReader::new(reader), length)?;
    Ok(Created(Opened { reader, queue, lease_seconds: length.as_secs_f64() }))
}

async fn close_reader(caller: Caller, Path(id): Path) -> Result<Done> {
    if let Some(open) = caller.readers.end(&id)?.into_value().await {
        open.close().await?;
    }
    Ok(Done)
}

async fn renew_reader(caller: Caller, Path(id): Path) -> Result<Json<Renewed>> {
    Ok(Json(Renewed::of(caller.readers.renew(&id)?)))
}

async fn peek_with_reader(
    caller: Caller,
    Path(id): Path,
    Query(query): Query<PeekQuery>,
) -> Result<Json<Peeked>> {
    let open = caller.readers.get(&id)?;
    open.unless_ended(Peeked::from(&open.reader, query.choice()?)).await
}

async fn receive_with_reader(
    caller: Caller,
    Path(id): Path,
    Query(query): Query<ReceiveQuery>,
) -> Result<Json<Received>> {
    let open = caller.readers.get(&id)?;
    let source = Source::Reader(&open.reader, query.choice()?);
    open.unless_ended(query.keeper()?.receive(&caller, source)).await
}

async fn move_with_reader(
    caller: Caller,
    Path(id): Path,
    Query(query): Query<MoveQuery>,
    Json(what): Json<Move>,
) -> Result<Done> {
    what.from(&caller, &caller.readers.get(&id)?.reader, query).await
}

/// A new cursor.
#[derive(Serialize, JsonSchema)]
struct NewCursor {
    /// Names it in later requests. It lasts as long as its reader.
    cursor: String,
}

async fn create_cursor(caller: Caller, Path(id): Path) -> Result<Created<NewCursor>> {
    let cursor = caller.readers.get(&id)?.create_cursor()?;
    Ok(Created(NewCursor { cursor }))
}

async fn close_cursor(caller: Caller, Path((id, cursor)): Path<(String, String)>) -> Result<Done> {
    caller.readers.get(&id)?.close_cursor(&cursor)?;
    Ok(Done)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WaitQuery {
    /// How long to wait for a message; not at all unless set.
    #[schemars(range(min = 0, max = limits::WAIT_SECONDS))]
    wait_seconds: Option<f64>,
}

async fn peek_current(
    caller: Caller,
    Path(ids): Path<(String, String)>,
    Query(query): Query<WaitQuery>,
) -> Result<Json<Peeked>> {
    peek_at_cursor(&caller, ids, query, false).await
}

async fn peek_next(
    caller: Caller,
    Path(ids): Path<(String, String)>,
    Query(query): Query<WaitQuery>,
) -> Result<Json<Peeked>> {
    peek_at_cursor(&caller, ids, query, true).await
}

async fn peek_at_cursor(
    caller: &Caller,
    (id, cursor): (String, String),
    query: WaitQuery,
    next: bool,
) -> Result<Json<Peeked>> {
    let open = caller.readers.get(&id)?;
    let (cursor, wait) = (open.cursor(&cursor)?, extract::wait(query.wait_seconds)?);
    let peek = async {
        let found =
            if next { cursor.peek_next(wait).await } else { cursor.peek_current(wait).await };
        Ok(Json(Peeked { messages: Vec::from_iter(found?) }))
    };
    open.unless_ended(peek).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CursorReceiveQuery {
    /// How long to wait for a message; not at all unless set.
    #[schemars(range(min = 0, max = limits::WAIT_SECONDS))]
    wait_seconds: Option<f64>,
    /// How long the message is held without word from the caller; 30 unless set.
    #[schemars(range(min = limits::SHORTEST_LEASE_SECONDS, max = limits::LONGEST_LEASE_SECONDS))]
    lease_seconds: Option<f64>,
    /// Receives in this transaction instead of under a lease.
    transaction: Option<String>,
}

async fn receive_at_cursor(
    caller: Caller,
    Path((id, cursor)): Path<(String, String)>,
    Query(query): Query<CursorReceiveQuery>,
) -> Result<Json<Received>> {
    let open = caller.readers.get(&id)?;
    let (cursor, wait) = (open.cursor(&cursor)?, extract::wait(query.wait_seconds)?);
    let keeper = Keeper::new(query.lease_seconds, query.transaction.as_deref())?;
    open.unless_ended(keeper.receive(&caller, Source::Cursor(&open.reader, &cursor, wait))).await
}
