//! The schemas of a message that is read, and of one to send.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use super::shape::MessageJson;
use crate::{Draft, Message};

impl JsonSchema for Message {
    fn schema_name() -> Cow<'static, str> {
        "Message".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        MessageJson::json_schema(generator)
    }
}

impl JsonSchema for Draft {
    fn schema_name() -> Cow<'static, str> {
        "Draft".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let message = MessageJson::json_schema(generator);
        let (mut settable, mut ignored) = (Map::new(), Vec::new());
        for (name, field) in message.as_value()["properties"].as_object().into_iter().flatten() {
            if field["readOnly"] == true {
                ignored.push(name.as_str());
            } else {
                settable.insert(name.clone(), or_null(field.clone()));
            }
        }
        let ignored = format!("^({})$", ignored.join("|"));
        json_schema!({
            "description": "A message to send. Every field may be absent or null. Those that only a computer sets are ignored, so a message that was read can be sent as it is.",
            "type": "object",
            "properties": settable,
            "patternProperties": { ignored: {} },
            "additionalProperties": false,
        })
    }
}

fn or_null(mut field: Value) -> Value {
    if let Some(kind) = field["type"].as_str() {
        field["type"] = json!([kind, "null"]);
    } else if let Some(reference) = field.get("$ref") {
        let choices = json!([{ "$ref": reference }, { "type": "null" }]);
        field = json!({ "description": field["description"], "anyOf": choices });
    }
    field
}
