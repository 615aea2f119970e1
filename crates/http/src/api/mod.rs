//! The routes under `/v1`. Their paths, handlers' names and fields are public and never change.

mod changes;
mod common;
mod computers;
mod held;
mod outgoing;
mod queues;
mod read;
mod readers;
mod rights;
mod send;
mod traces;
mod transactions;
mod users;

use axum::Router;

use crate::openapi::Api;

const PATH_PARTS: &[(&str, &str)] = &[
    (
        "queue",
        "A queue, in any spelling, such as `orders`, `orders@hq` or `orders:journal`. A send may name a comma list.",
    ),
    ("destination", "The queue that the outgoing queue's messages are for."),
    ("computer", "The name of a member of the cluster."),
    ("user", "The name of a user of the computer."),
    ("lookup_id", "The id of a message within its queue, a decimal number."),
    ("message_id", "The id of a message, as `GUID%2FNUMBER` or `GUID%5CNUMBER`."),
    ("lease", "What a receive returned."),
    ("reader", "What opening the reader returned."),
    ("cursor", "What creating the cursor returned."),
    ("transaction", "What beginning the transaction returned."),
];

const INTRODUCTION: &str = "Store-and-forward messaging with the model of MSMQ. \
    Percent-encode `\\` and `/` in names. Answers may gain fields and codes in later versions. \
    Unknown fields and parameters in a request are refused.";

pub(crate) fn routes() -> Router {
    let mut api = Api::new(PATH_PARTS);
    send::routes(&mut api);
    read::routes(&mut api);
    held::routes(&mut api);
    transactions::routes(&mut api);
    readers::routes(&mut api);
    queues::routes(&mut api);
    outgoing::routes(&mut api);
    computers::routes(&mut api);
    users::routes(&mut api);
    rights::routes(&mut api);
    traces::routes(&mut api);
    api.finish("/v1/openapi.json", INTRODUCTION)
}
