//! The routes under `/v1`. Their paths, handlers' names and fields are public and never change.

mod audit;
mod authority;
mod bare;
mod batch;
mod changes;
mod common;
mod computers;
mod held;
mod invites;
mod outgoing;
mod queues;
mod read;
mod readers;
mod replicas;
mod rights;
mod scheduled;
mod send;
mod setup;
mod setup_json;
mod topics;
mod traces;
mod transactions;
mod users;

use axum::Router;

use crate::openapi::{self, Api};

const PATH_PARTS: &[(&str, &str)] = &[
    (
        "queue",
        "A queue, in any spelling, such as `orders`, `orders@hq` or `orders:journal`. A send may name a topic, or a comma list.",
    ),
    ("topic", "A topic, named like a queue or as `DL=GUID`."),
    (
        "subscriber",
        "A queue or another topic. Without a computer, it is on the one that serves this API.",
    ),
    ("destination", "The queue that the outgoing queue's messages are for."),
    ("computer", "The name of a member of the cluster."),
    ("holder", "The name of a member that holds the authority, or is to."),
    ("invite", "The id of an invite."),
    ("sha256", "The SHA-256 of a plugin's file, in lower-case hexadecimal."),
    ("replica", "The name of one of the computer's replicas."),
    ("user", "The name of a user of the computer. For a role it may be `name@computer`."),
    ("token_id", "The id of a bearer token, as they are listed."),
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
    openapi::router(declare, "/v1/openapi.json", INTRODUCTION, PATH_PARTS)
}

fn declare(api: &mut Api) {
    send::routes(api);
    read::routes(api);
    held::routes(api);
    scheduled::routes(api);
    transactions::routes(api);
    readers::routes(api);
    queues::routes(api);
    topics::routes(api);
    outgoing::routes(api);
    computers::routes(api);
    invites::routes(api);
    replicas::routes(api);
    users::routes(api);
    rights::routes(api);
    authority::routes(api);
    setup::routes(api);
    traces::routes(api);
    audit::routes(api);
}
