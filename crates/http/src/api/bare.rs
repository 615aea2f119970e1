//! Giving a message's body as it is.
//!
//! The answer is always an attachment of plain bytes. With the sender's content type, a browser
//! could take the body for a page or a script of the console's own origin.

use std::fmt::Write;

use aide::{
    OperationOutput,
    generate::GenContext,
    openapi::{Operation, ReferenceOr},
};
use axum::{
    http::{HeaderMap, HeaderValue},
    response::{IntoResponse, Response},
};
use postroad_client::{Message, NO_WAIT, Select};
use postroad_model::{error, refuse};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::{
    body::{Answers, Raw},
    extract::{Caller, Path, Query},
    limits,
    problem::Result,
};

/// The name of an HTTP header, what it holds, and its text for a message.
type Property = (&'static str, &'static str, fn(&Message) -> Option<String>);

const PROPERTIES: [Property; 5] = [
    ("postroad-content-type", "The content type", Message::content_type),
    ("postroad-group", "The group", Message::group),
    ("postroad-correlation-id", "The correlation id", |it| Some(it.correlation()?.to_string())),
    ("postroad-deliver-at", "When it is due, or was", |it| Some(it.deliver_at()?.to_string())),
    ("postroad-headers", "The headers, as a JSON object", |it| {
        Some(it.headers()).filter(|all| !all.is_empty()).map(|all| json!(all).to_string())
    }),
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct BodyQuery {
    /// Adds the `Postroad-` headers to the answer. They may be longer than a proxy allows.
    #[serde(default)]
    properties: bool,
}

pub(super) struct Bare(HeaderMap, Raw);

pub(super) async fn peek_body(
    caller: Caller,
    Path((queue, lookup)): Path<(String, String)>,
    Query(query): Query<BodyQuery>,
) -> Result<Bare> {
    let lookup = lookup.parse()?;
    let reader = caller.client.open_peek(queue).await?;
    let message = reader.peek(Select::Lookup(lookup), NO_WAIT).await?.ok_or_else(|| {
        let queue = reader.queue();
        error!(MessageNotFound, "{queue} has no message {lookup}; peek to see what it holds now")
    })?;
    let headers = if query.properties { properties(&message)? } else { HeaderMap::new() };
    Ok(Bare(headers, Raw(message.body().clone())))
}

fn properties(message: &Message) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, _, text) in PROPERTIES {
        if let Some(text) = text(message) {
            headers.insert(name, encoded(&text));
        }
    }
    if headers.values().map(HeaderValue::len).sum::<usize>() > limits::PROPERTY_HEADER_BYTES {
        refuse!(
            LimitExceeded,
            [Peek],
            "the message's properties take over {} bytes as HTTP headers; leave out properties, and peek to read them",
            limits::PROPERTY_HEADER_BYTES
        );
    }
    Ok(headers)
}

/// Percent-encodes all but printable ASCII, and the spaces that HTTP would trim.
fn encoded(text: &str) -> HeaderValue {
    let mut out = String::with_capacity(text.len());
    for (at, byte) in text.bytes().enumerate() {
        let is_inner_space = byte == b' ' && at > 0 && at + 1 < text.len();
        if is_inner_space || (byte.is_ascii_graphic() && byte != b'%') {
            out.push(byte.into());
        } else {
            _ = write!(out, "%{byte:02X}");
        }
    }
    out.try_into().expect("it is printable ASCII")
}

impl IntoResponse for Bare {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

impl OperationOutput for Bare {
    type Inner = ();

    fn inferred_responses(context: &mut GenContext, operation: &mut Operation) -> Answers {
        let mut answers = Raw::inferred_responses(context, operation);
        for (name, meaning, _) in PROPERTIES {
            let description = format!("{meaning}, percent-encoded. Only with `properties`.");
            let header = json!({ "description": description, "schema": { "type": "string" } });
            let header = serde_json::from_value(header).expect("the description of a header");
            answers[0].1.headers.insert(name.into(), ReferenceOr::Item(header));
        }
        answers
    }
}
