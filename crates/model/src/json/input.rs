//! Reading a message to send, or a line to import.

use serde::{Deserialize, Deserializer, de};

use super::{fields::Fields, shape::MessageJson};
use crate::{
    Draft, Result, json_value::BySender, lenient::shown, name::SCHEDULED, properties::DeclaredJson,
    refuse,
};

/// Reads the JSON of a [`Message`](crate::Message), keeping what an application can set. Every
/// field may be absent or null. The body is `body_base64` or `text`; if both are there, they must
/// agree.
impl<'de> Deserialize<'de> for Draft {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        message_to_send(Fields::deserialize(from)?).map_err(de::Error::custom)
    }
}

/// A line that `import` reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImportLine {
    /// The message.
    pub draft: Draft,
    /// The subqueue that it goes in.
    pub subqueue: Option<String>,
}

impl<'de> Deserialize<'de> for ImportLine {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        line_to_import(Fields::deserialize(from)?).map_err(de::Error::custom)
    }
}

/// What `export` writes beside the fields of a message.
#[derive(Deserialize)]
struct ExportJson {
    subqueue: BySender<String>,
}

fn message_to_send(mut fields: Fields) -> Result<Draft> {
    if fields.take::<ExportJson>()?.subqueue.given().is_some_and(|name| name != SCHEDULED) {
        refuse!(
            InvalidArgument,
            "only `postroad import` puts a message in a subqueue; remove subqueue to send it to the queue"
        );
    }
    draft(fields)
}

pub(super) fn line_to_import(mut fields: Fields) -> Result<ImportLine> {
    let ExportJson { subqueue } = fields.take()?;
    let has_body = fields.has("text") || fields.has("body_base64");
    let draft = draft(fields)?;
    // Such a line has most likely lost its body, to a filter or an editor.
    if !has_body {
        refuse!(
            InvalidArgument,
            "the message has no body; give text or body_base64, or \"text\": \"\" for an empty one"
        );
    }
    // A scheduled message gets back among those by its delivery time.
    let subqueue = subqueue.given().filter(|name| !["", SCHEDULED].contains(&name.trim()));
    Ok(ImportLine { draft, subqueue })
}

fn draft(mut fields: Fields) -> Result<Draft> {
    let message: MessageJson<'_> = fields.take()?;
    let draft = message.into_draft(fields.take::<DeclaredJson>()?)?;
    // A stray field is a typing mistake, and ignoring it would send something that was not meant.
    if let Some(name) = fields.into_unread() {
        refuse!(
            InvalidArgument,
            "a message has no field {}; the body goes in text or body_base64",
            shown(&name.into())
        );
    }
    Ok(draft)
}
