//! What handlers take from a request's head. Each refuses with a problem document and describes
//! itself for the OpenAPI document.

use std::{ops::Deref, sync::Arc, time::Duration};

use aide::{
    OperationInput,
    generate::GenContext,
    openapi::Operation,
    operation::{ParamLocation, add_parameters, parameters_from_schema},
};
use axum::{
    extract::{self, FromRequestParts},
    http::request::Parts,
};
use postroad_client::{Draft, TraceContext};
use postroad_model::{error, limits as model_limits, refuse};
use schemars::{JsonSchema, json_schema};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    account::Account,
    headers::header_text,
    limits,
    problem::{Problem, Result},
};

/// The user whose token came with the request.
pub(crate) struct Caller(Arc<Account>);

impl Deref for Caller {
    type Target = Arc<Account>;

    fn deref(&self) -> &Arc<Account> {
        &self.0
    }
}

impl FromRequestParts<()> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(head: &mut Parts, (): &()) -> Result<Self> {
        let account = head.extensions.get().cloned().map(Self);
        account.ok_or_else(|| error!(InvalidCredentials, "the request has no token").into())
    }
}

impl OperationInput for Caller {}

/// The variable parts of the path, as text: one `String`, or a tuple of them.
pub(crate) struct Path<T = String>(pub(crate) T);

impl<T: DeserializeOwned + Send> FromRequestParts<()> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(head: &mut Parts, (): &()) -> Result<Self> {
        match extract::Path::from_request_parts(head, &()).await {
            Ok(extract::Path(parts)) => Ok(Self(parts)),
            Err(_) => refuse!(InvalidName, "the path is not UTF-8; percent-encode its UTF-8 bytes"),
        }
    }
}

impl<T> OperationInput for Path<T> {}

/// The query string. A route without one takes no parameters.
pub(crate) struct Query<T>(pub(crate) T);

impl<T: DeserializeOwned> FromRequestParts<()> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(head: &mut Parts, (): &()) -> Result<Self> {
        match extract::Query::try_from_uri(&head.uri) {
            Ok(extract::Query(query)) => Ok(Self(query)),
            Err(cause) => {
                let cause = cause.body_text();
                let cause = cause.split_once(": ").map_or(cause.as_str(), |(_, cause)| cause);
                refuse!(InvalidArgument, "the query string is not valid: {cause}")
            }
        }
    }
}

impl<T: JsonSchema> OperationInput for Query<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        let schema = T::json_schema(&mut context.schema);
        let parameters = parameters_from_schema(context, schema, ParamLocation::Query);
        add_parameters(context, operation, parameters);
    }
}

/// The `Idempotency-Key` header.
pub(crate) struct Key(pub(crate) Option<String>);

impl FromRequestParts<()> for Key {
    type Rejection = Problem;

    async fn from_request_parts(head: &mut Parts, (): &()) -> Result<Self> {
        let Some(key) = head.headers.get("idempotency-key") else { return Ok(Self(None)) };
        let Ok(key) = std::str::from_utf8(key.as_bytes()) else {
            refuse!(InvalidArgument, "the Idempotency-Key is not UTF-8; use ASCII, such as a UUID");
        };
        // The header's specification quotes the key, and most callers do not.
        let key = key.strip_prefix('"').and_then(|key| key.strip_suffix('"')).unwrap_or(key);
        // Checked here so that a bad key cannot cost the caller an open transaction.
        if !(1..=model_limits::IDEMPOTENCY_KEY_BYTES).contains(&key.len()) {
            refuse!(
                InvalidArgument,
                "the Idempotency-Key has {} bytes; use from 1 to {}",
                key.len(),
                model_limits::IDEMPOTENCY_KEY_BYTES
            );
        }
        Ok(Self(Some(key.to_owned())))
    }
}

impl OperationInput for Key {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        let headers = json!({ "Idempotency-Key": {
            "description": "Makes the request safe to repeat: if this user has used the key within a week, nothing is done and the first ids are returned.",
            "type": "string", "minLength": 1, "maxLength": model_limits::IDEMPOTENCY_KEY_BYTES,
        } });
        describe_headers(context, operation, headers);
    }
}

/// The W3C trace context of the request. As that standard asks, a malformed one is ignored.
pub(crate) struct Trace(Option<TraceContext>, Option<String>);

impl Trace {
    /// Has the message continue the trace, unless it names one itself.
    pub(crate) fn apply(&self, mut draft: Draft) -> Draft {
        let Some(parent) = self.0 else { return draft };
        if draft.traceparent.get_or_insert(parent).trace_id == parent.trace_id {
            draft.tracestate = draft.tracestate.or_else(|| self.1.clone());
        }
        draft
    }
}

impl FromRequestParts<()> for Trace {
    type Rejection = Problem;

    async fn from_request_parts(head: &mut Parts, (): &()) -> Result<Self> {
        let parent = header_text(&head.headers, "traceparent").and_then(|text| text.parse().ok());
        let lines = head.headers.get_all("tracestate").iter().filter_map(|line| line.to_str().ok());
        Ok(Self(parent, TraceContext::fitting_state(&lines.collect::<Vec<_>>().join(","))))
    }
}

impl OperationInput for Trace {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        let headers = json!({
            "traceparent": { "type": "string", "description": "The W3C trace that the messages continue." },
            "tracestate": { "type": "string", "description": "The W3C state that goes with `traceparent`." },
        });
        describe_headers(context, operation, headers);
    }
}

/// `headers` has the schema of each, by name.
fn describe_headers(context: &mut GenContext, operation: &mut Operation, headers: Value) {
    let schema = json_schema!({ "properties": headers });
    let parameters = parameters_from_schema(context, schema, ParamLocation::Header);
    add_parameters(context, operation, parameters);
}

/// Reads `wait_seconds`.
pub(crate) fn wait(seconds: Option<f64>) -> Result<Duration> {
    duration("wait_seconds", seconds.unwrap_or(0.0), 0.0, limits::WAIT_SECONDS)
}

/// Reads `lease_seconds`.
pub(crate) fn lease(seconds: Option<f64>) -> Result<Duration> {
    let seconds = seconds.unwrap_or(limits::USUAL_LEASE_SECONDS);
    duration(
        "lease_seconds",
        seconds,
        limits::SHORTEST_LEASE_SECONDS,
        limits::LONGEST_LEASE_SECONDS,
    )
}

pub(crate) fn duration(name: &str, seconds: f64, least: f64, most: f64) -> Result<Duration> {
    if !(least..=most).contains(&seconds) {
        refuse!(InvalidArgument, "{name} cannot be {seconds:?}; use from {least} to {most}");
    }
    Ok(Duration::from_secs_f64(seconds))
}
