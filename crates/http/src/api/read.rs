//! Peeking, receiving and moving. A route on a queue opens it for that one request.

use std::time::Duration;

use postroad_client::{
    Correlation, LookupId, Message, MessageId, OpenOptions, QueueName, Reader, Select,
};
use postroad_model::refuse;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::bare::peek_body;
use crate::{
    account::reading::{Choice, Source},
    body::{Done, Json},
    extract::{self, Caller, Path, Query},
    limits,
    openapi::Api,
    problem::Result,
};

pub(super) fn routes(api: &mut Api) {
    api.section(
        "Reading",
        "Finding no message is not an error: the list is empty. A read returns fewer than `count` if the messages are large.",
    );
    api.route("GET /v1/queues/{queue}/messages", peek, "Look at messages, and leave them");
    api.route("GET /v1/queues/{queue}/messages/{lookup_id}/body", peek_body, "Get one bare body");
    api.route("POST /v1/queues/{queue}/receive", receive, "Hold messages until they are confirmed");
    api.route("POST /v1/queues/{queue}/move", move_message, "Move a message to or from a subqueue");
}

/// Defines a query that chooses messages. It is a macro because `#[serde(flatten)]` cannot read
/// numbers from a query string.
macro_rules! choosing {
    ($name:ident { $($extra:tt)* }) => {
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub(super) struct $name {
            /// The most messages to return; 1 unless set.
            #[schemars(range(min = 1, max = limits::READ_MESSAGES))]
            count: Option<usize>,
            /// How long to wait for the first message; not at all unless set.
            #[schemars(range(min = 0, max = limits::WAIT_SECONDS))]
            wait_seconds: Option<f64>,
            /// Reads backward from the end of the queue, instead of forward from its front.
            #[serde(default)]
            last: bool,
            /// Reads the message with this lookup id.
            lookup: Option<LookupId>,
            /// Reads from after this lookup id.
            after: Option<LookupId>,
            /// Reads backward from before this lookup id.
            before: Option<LookupId>,
            /// Reads the first message with this id.
            id: Option<MessageId>,
            /// Reads the first message with this correlation id.
            correlation_id: Option<Correlation>,
            $($extra)*
        }

        impl $name {
            pub(super) fn choice(&self) -> Result<Choice> {
                let selects = [
                    self.last.then_some(Select::Last),
                    self.lookup.map(Select::Lookup),
                    self.after.map(Select::After),
                    self.before.map(Select::Before),
                    self.id.map(Select::Id),
                    self.correlation_id.as_ref().map(|given| Select::Correlation(given.id())),
                ];
                checked_choice(selects.into_iter().flatten(), self.count, self.wait_seconds)
            }
        }
    };
}

/// Defines a query that chooses messages, and says what holds them.
macro_rules! receiving {
    ($name:ident { $($extra:tt)* }) => {
        choosing!($name {
            /// How long the messages are held without word from the caller; 30 unless set.
            #[schemars(range(min = limits::SHORTEST_LEASE_SECONDS, max = limits::LONGEST_LEASE_SECONDS))]
            lease_seconds: Option<f64>,
            /// Receives in this transaction instead of under a lease.
            transaction: Option<String>,
            $($extra)*
        });

        impl $name {
            pub(super) fn keeper(&self) -> Result<Keeper<'_>> {
                Keeper::new(self.lease_seconds, self.transaction.as_deref())
            }
        }
    };
}

choosing!(PeekQuery {});
receiving!(ReceiveQuery {});
receiving!(QueueReceiveQuery {
    /// Lets one answer from an ordered queue have several messages of a group, as it may in any transaction. Handle them in turn, and if one fails, give back the later ones too.
    #[serde(default)]
    runs: bool,
});

fn checked_choice(
    mut selects: impl Iterator<Item = Select>,
    count: Option<usize>,
    wait_seconds: Option<f64>,
) -> Result<Choice> {
    let (select, count) = (selects.next().unwrap_or_default(), count.unwrap_or(1));
    if selects.next().is_some() {
        refuse!(
            InvalidArgument,
            "last, lookup, after, before, id and correlation_id exclude each other; give one"
        );
    }
    if !(1..=limits::READ_MESSAGES).contains(&count) {
        refuse!(
            InvalidArgument,
            "count cannot be {count}; use from 1 to {}",
            limits::READ_MESSAGES
        );
    }
    Ok(Choice { select, count, wait: extract::wait(wait_seconds)? })
}

/// What holds received messages.
pub(super) enum Keeper<'a> {
    Lease(Duration),
    Transaction(&'a str),
}

impl<'a> Keeper<'a> {
    pub(super) fn new(lease_seconds: Option<f64>, transaction: Option<&'a str>) -> Result<Self> {
        match (lease_seconds, transaction) {
            (seconds, None) => extract::lease(seconds).map(Self::Lease),
            (None, Some(transaction)) => Ok(Self::Transaction(transaction)),
            (Some(_), Some(_)) => refuse!(
                InvalidArgument,
                "a transaction holds its messages for as long as it lasts; leave out lease_seconds"
            ),
        }
    }

    pub(super) async fn receive(
        self,
        caller: &Caller,
        source: Source<'_>,
    ) -> Result<Json<Received>> {
        let (lease, messages) = match self {
            Self::Transaction(id) => (None, caller.transactions.receive(id, source).await?),
            Self::Lease(length) => {
                let deliveries = match source {
                    Source::Reader(reader, Choice { select, count, wait }) => {
                        reader.receive_many(select, count, wait).await?
                    }
                    Source::Cursor(_, cursor, wait) => Vec::from_iter(cursor.receive(wait).await?),
                };
                let messages = deliveries.iter().map(|held| held.message().clone()).collect();
                (caller.held.grant(deliveries, length)?, messages)
            }
        };
        Ok(Json(Received { lease, messages }))
    }
}

/// Messages that stay in their queue.
#[derive(Serialize, JsonSchema)]
pub(super) struct Peeked {
    /// Empty if there was none.
    pub(super) messages: Vec<Message>,
}

impl Peeked {
    pub(super) async fn from(reader: &Reader, choice: Choice) -> Result<Json<Self>> {
        let messages = reader.peek_many(choice.select, choice.count, choice.wait).await?;
        Ok(Json(Self { messages }))
    }
}

/// Messages that are held for the caller.
#[derive(Serialize, JsonSchema)]
pub(super) struct Received {
    /// Confirm this to remove the messages. Null if there are none, or a transaction holds them.
    lease: Option<String>,
    /// Empty if there was none.
    messages: Vec<Message>,
}

async fn peek(
    caller: Caller,
    Path(queue): Path,
    Query(query): Query<PeekQuery>,
) -> Result<Json<Peeked>> {
    let choice = query.choice()?;
    Peeked::from(&caller.client.open_peek(queue).await?, choice).await
}

async fn receive(
    caller: Caller,
    Path(queue): Path,
    Query(query): Query<QueueReceiveQuery>,
) -> Result<Json<Received>> {
    let (choice, keeper) = (query.choice()?, query.keeper()?);
    let options = OpenOptions::new().runs(query.runs);
    let reader = open(&caller, &queue, query.transaction.as_deref(), options).await?;
    keeper.receive(&caller, Source::Reader(&reader, choice)).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct MoveQuery {
    /// Makes the move a part of this transaction.
    transaction: Option<String>,
}

/// Which message to move, and where.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Move {
    /// The message.
    lookup_id: LookupId,
    /// A subqueue of the same queue, such as `orders;later`, or the queue itself.
    to: QueueName,
}

impl Move {
    pub(super) async fn from(
        self,
        caller: &Caller,
        reader: &Reader,
        query: MoveQuery,
    ) -> Result<Done> {
        match query.transaction {
            Some(id) => {
                caller.transactions.move_message(&id, reader, self.lookup_id, self.to).await?
            }
            None => reader.move_message(self.lookup_id, self.to).await?,
        }
        Ok(Done)
    }
}

async fn move_message(
    caller: Caller,
    Path(queue): Path,
    Query(query): Query<MoveQuery>,
    Json(what): Json<Move>,
) -> Result<Done> {
    let reader = open(&caller, &queue, query.transaction.as_deref(), OpenOptions::new()).await?;
    what.from(&caller, &reader, query).await
}

async fn open(
    caller: &Caller,
    queue: &str,
    transaction: Option<&str>,
    options: OpenOptions,
) -> Result<Reader> {
    match transaction {
        Some(id) => caller.transactions.reader(id, queue.parse()?).await,
        None => Ok(caller.client.open_with(queue, options).await?),
    }
}
