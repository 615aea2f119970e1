//! The bodies that handlers take and return.

use std::borrow::Cow;

use axum::{
    body::{Bytes, to_bytes},
    extract::{FromRequest, Request},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use postroad_client::Draft;
use postroad_model::{error, refuse, text};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    account::RequestMemory,
    limits,
    openapi::{Describe, Operation},
    problem::{Problem, Result},
};

/// A JSON body, of a request or of an answer. A request's `Content-Type` does not matter.
pub(crate) struct Json<T>(pub(crate) T);

impl<T: DeserializeOwned> FromRequest<()> for Json<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, (): &()) -> Result<Self> {
        read_json(request, false).await.map(Self)
    }
}

/// A JSON body whose absence means `{}`.
pub(crate) struct Options<T>(pub(crate) T);

impl<T: DeserializeOwned> FromRequest<()> for Options<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, (): &()) -> Result<Self> {
        read_json(request, true).await.map(Self)
    }
}

impl<T: JsonSchema> Describe for Options<T> {
    fn describe(operation: &mut Operation) {
        operation.json_body::<T>(false);
    }
}

async fn read_json<T: DeserializeOwned>(request: Request, optional: bool) -> Result<T> {
    let memory = request.extensions().get::<RequestMemory>().cloned();
    let Raw(body) = Raw::from_request(request, &()).await?;
    let json = match body.trim_ascii_start() {
        [] if optional => Cow::Borrowed(&b"{}"[..]),
        [] => refuse!(InvalidArgument, "the request has no body; give it a JSON object"),
        [b'{', 1..=255, ..] => Cow::Borrowed(&body[..]),
        // A file saved by PowerShell is UTF-16, or begins with a byte order mark.
        _ => Cow::Owned(text::decode(&body)?.into_bytes()),
    };
    // serde would take a list for a struct.
    if !json.trim_ascii_start().starts_with(b"{") {
        refuse!(
            InvalidArgument,
            "the request's body is not a JSON object; write it like {{\"name\": \"value\"}}, or send a bare message body to messages/raw"
        );
    }
    let parsed_bytes = parsed_size(&json);
    if parsed_bytes > limits::PARSED_BYTES {
        refuse!(MessageTooLarge, "the request's body has too many values; send less at a time");
    }
    memory.map(|memory| memory.add(parsed_bytes)).transpose()?;
    serde_json::from_slice(&json)
        .map_err(|cause| error!(InvalidArgument, "the request's body is not valid: {cause}").into())
}

/// About how much memory JSON takes once parsed, which for `[{},{},...]` is far more than its text.
fn parsed_size(json: &[u8]) -> usize {
    let (mut size, mut in_text, mut bytes) = (json.len(), false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_text = !in_text,
            b'\\' => _ = bytes.next(),
            b'{' if !in_text => size += size_of::<Draft>(),
            b',' | b'[' if !in_text => size += size_of::<serde_json::Value>(),
            _ => {}
        }
    }
    size
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

impl<T: JsonSchema> Describe for Json<T> {
    fn describe(operation: &mut Operation) {
        operation.json_body::<T>(true);
    }

    fn describe_answer(operation: &mut Operation) {
        operation.json_answer::<T>(StatusCode::OK);
    }
}

/// A body that is not interpreted, of a request or of an answer.
pub(crate) struct Raw(pub(crate) Bytes);

impl FromRequest<()> for Raw {
    type Rejection = Problem;

    async fn from_request(request: Request, (): &()) -> Result<Self> {
        to_bytes(request.into_body(), limits::BODY_BYTES).await.map(Self).map_err(|cause| {
            error!(InvalidArgument, "the request's body cannot be read: {cause}").into()
        })
    }
}

impl IntoResponse for Raw {
    fn into_response(self) -> Response {
        ([(header::CONTENT_DISPOSITION, "attachment")], self.0).into_response()
    }
}

impl Describe for Raw {
    fn describe(operation: &mut Operation) {
        operation.raw_body();
    }

    fn describe_answer(operation: &mut Operation) {
        operation.raw_answer();
    }
}

/// The answer to a request that made something.
pub(crate) struct Created<T>(pub(crate) T);

impl<T: Serialize> IntoResponse for Created<T> {
    fn into_response(self) -> Response {
        (StatusCode::CREATED, Json(self.0)).into_response()
    }
}

impl<T: JsonSchema> Describe for Created<T> {
    fn describe_answer(operation: &mut Operation) {
        operation.json_answer::<T>(StatusCode::CREATED);
    }
}

/// The answer to a request that has nothing to tell.
pub(crate) struct Done;

impl IntoResponse for Done {
    fn into_response(self) -> Response {
        StatusCode::NO_CONTENT.into_response()
    }
}

impl Describe for Done {
    fn describe_answer(operation: &mut Operation) {
        operation.empty_answer();
    }
}
