//! The bodies that handlers take and return.

use std::borrow::Cow;

use aide::{
    OperationInput, OperationOutput,
    generate::GenContext,
    openapi::{self, Operation, ReferenceOr},
};
use axum::{
    body::{Bytes, to_bytes},
    extract::{FromRequest, Request},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use postroad_client::Draft;
use postroad_model::{bounded::JsonCount, error, refuse, text};
use schemars::{JsonSchema, json_schema};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    limits,
    memory::RequestMemory,
    openapi::json_answer,
    problem::{Problem, Result},
};

/// A JSON body, of a request or of an answer. A request's `Content-Type` does not matter.
pub(crate) struct Json<T>(pub(crate) T);

impl<T: DeserializeOwned> FromRequest<()> for Json<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, (): &()) -> Result<Self> {
        read_json(request, Shape::Object).await.map(Self)
    }
}

/// A JSON body whose absence means `{}`.
pub(crate) struct Options<T>(pub(crate) T);

impl<T: DeserializeOwned> FromRequest<()> for Options<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, (): &()) -> Result<Self> {
        read_json(request, Shape::OptionalObject).await.map(Self)
    }
}

impl<T: JsonSchema> OperationInput for Options<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        Json::<T>::operation_input(context, operation);
        if let Some(ReferenceOr::Item(body)) = &mut operation.request_body {
            body.required = false;
        }
    }
}

/// What a route takes as its body.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    Object,
    OptionalObject,
    /// An object with a list of messages, each of which has the limits of a request.
    Batch,
}

pub(crate) async fn read_json<T: DeserializeOwned>(request: Request, shape: Shape) -> Result<T> {
    let memory = request.extensions().get::<RequestMemory>().cloned();
    let Raw(body) = Raw::from_request(request, &()).await?;
    let json = match body.trim_ascii_start() {
        [] if shape == Shape::OptionalObject => Cow::Borrowed(&b"{}"[..]),
        [] => refuse!(InvalidArgument, "the request has no body; give it a JSON object"),
        [b'{', 1..=255, ..] => Cow::Borrowed(&body[..]),
        // A file saved by PowerShell is UTF-16, or begins with a byte order mark.
        _ => Cow::Owned(text::decode(&body)?.into_bytes()),
    };
    // serde would also read a struct from a list of its fields.
    if !json.trim_ascii_start().starts_with(b"{") {
        refuse!(
            InvalidArgument,
            "the request's body is not a JSON object; write it like {{\"name\": \"value\"}}, or send a bare message body to messages/raw"
        );
    }
    let (item, item_depth) =
        if shape == Shape::Batch { ("a message", 2) } else { ("the request's body", 0) };
    let count = JsonCount::of(&json, item_depth);
    // Once parsed, `[{},{},...]` takes far more memory than its text.
    let parsed_bytes = json.len()
        + count.objects * size_of::<Draft>()
        + (count.values - count.objects) * size_of::<serde_json::Value>();
    if parsed_bytes > limits::PARSED_BYTES {
        refuse!(MessageTooLarge, "the request's body has too many values; send less at a time");
    }
    count.check(item)?;
    memory.map(|memory| memory.add(parsed_bytes)).transpose()?;
    serde_json::from_slice(&json)
        .map_err(|cause| error!(InvalidArgument, "the request's body is not valid: {cause}").into())
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

impl<T: JsonSchema> OperationInput for Json<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        axum::Json::<T>::operation_input(context, operation);
    }
}

impl<T: JsonSchema> OperationOutput for Json<T> {
    type Inner = T;

    fn inferred_responses(context: &mut GenContext, _: &mut Operation) -> Answers {
        answers(StatusCode::OK, json_answer::<T>(context))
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

impl OperationInput for Raw {
    fn operation_input(_: &mut GenContext, operation: &mut Operation) {
        let body = openapi::RequestBody { content: raw_content(), ..Default::default() };
        operation.request_body = Some(ReferenceOr::Item(body));
    }
}

impl OperationOutput for Raw {
    type Inner = ();

    fn inferred_responses(_: &mut GenContext, _: &mut Operation) -> Answers {
        answers(StatusCode::OK, openapi::Response { content: raw_content(), ..Default::default() })
    }
}

/// With a schema, unlike `aide`'s own, since generators of clients need one to pass bytes.
fn raw_content<Content: FromIterator<(String, openapi::MediaType)>>() -> Content {
    let json_schema = json_schema!({ "type": "string", "format": "binary" });
    let schema = Some(openapi::SchemaObject { json_schema, example: None, external_docs: None });
    let media = openapi::MediaType { schema, ..Default::default() };
    Content::from_iter([("application/octet-stream".into(), media)])
}

/// The answer to a request that made something.
pub(crate) struct Created<T>(pub(crate) T);

impl<T: Serialize> IntoResponse for Created<T> {
    fn into_response(self) -> Response {
        (StatusCode::CREATED, Json(self.0)).into_response()
    }
}

impl<T: JsonSchema> OperationOutput for Created<T> {
    type Inner = T;

    fn inferred_responses(context: &mut GenContext, _: &mut Operation) -> Answers {
        answers(StatusCode::CREATED, json_answer::<T>(context))
    }
}

/// The answer to a request that has nothing to tell.
pub(crate) struct Done;

impl IntoResponse for Done {
    fn into_response(self) -> Response {
        StatusCode::NO_CONTENT.into_response()
    }
}

impl OperationOutput for Done {
    type Inner = ();

    fn inferred_responses(_: &mut GenContext, _: &mut Operation) -> Answers {
        answers(StatusCode::NO_CONTENT, openapi::Response::default())
    }
}

pub(crate) type Answers = Vec<(Option<openapi::StatusCode>, openapi::Response)>;

/// Describes a route's one answer beside a problem.
fn answers(status: StatusCode, mut answer: openapi::Response) -> Answers {
    answer.description = status.canonical_reason().unwrap_or_default().into();
    vec![(Some(openapi::StatusCode::Code(status.as_u16())), answer)]
}
