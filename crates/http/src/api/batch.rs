//! The body of a request that sends several messages.

use std::fmt;

use aide::{OperationInput, generate::GenContext, openapi::Operation};
use axum::extract::{FromRequest, Request};
use postroad_client::Draft;
use postroad_model::refuse;
use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, SeqAccess, Visitor},
};

use crate::{
    body::{Json, Shape, read_json},
    extract::Trace,
    limits,
    memory::RequestMemory,
    problem::{Problem, Result},
};

/// Messages for one destination.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Batch {
    /// They are sent in this order.
    #[schemars(with = "Vec<Draft>")]
    messages: Messages,
}

/// Drafts, read only until their names take too much memory. A comma list is one short text in
/// JSON, so counting values beforehand does not tell.
#[derive(Default)]
struct Messages {
    drafts: Vec<Draft>,
    name_bytes: usize,
}

impl Batch {
    /// Checks each message here, where a refusal can say which it is.
    pub(super) fn into_drafts(self, trace: &Trace) -> Result<Vec<Draft>> {
        let checked = |(index, draft): (usize, Draft)| match draft.check() {
            Ok(()) => Ok(trace.apply(draft)),
            Err(error) => Err(error.prefixed(format_args!("messages[{index}]: ")).into()),
        };
        self.messages.drafts.into_iter().enumerate().map(checked).collect()
    }
}

impl FromRequest<()> for Batch {
    type Rejection = Problem;

    async fn from_request(request: Request, (): &()) -> Result<Self> {
        let memory = request.extensions().get::<RequestMemory>().cloned();
        let batch: Self = read_json(request, Shape::Batch).await?;
        if batch.messages.name_bytes > limits::PARSED_NAME_BYTES {
            refuse!(MessageTooLarge, "the messages name too many queues; send fewer at a time");
        }
        memory.map(|memory| memory.add(batch.messages.name_bytes)).transpose()?;
        Ok(batch)
    }
}

impl OperationInput for Batch {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        Json::<Self>::operation_input(context, operation);
    }
}

impl<'de> Deserialize<'de> for Messages {
    fn deserialize<D: Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        from.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Messages {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of messages")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> std::result::Result<Self, A::Error> {
        while let Some(draft) = list.next_element::<Draft>()? {
            self.name_bytes += draft.memory_size() - draft.size();
            self.drafts.push(draft);
            if self.name_bytes > limits::PARSED_NAME_BYTES {
                while list.next_element::<IgnoredAny>()?.is_some() {}
                break;
            }
        }
        Ok(self)
    }
}
