//! A set-up in a request or an answer. The same document serves as both.

use std::borrow::Cow;

use postroad_client::Setup;
use schemars::{
    JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, transform::RecursiveTransform,
};
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::{Value, json};

#[derive(Serialize)]
#[serde(transparent)]
pub(super) struct SetupJson(pub(super) Setup);

/// Without defaults, since a property that is left out differs from one that is set to its default.
fn schema() -> Schema {
    let plain = RecursiveTransform(|schema: &mut Schema| drop(schema.remove("default")));
    let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
    let mut schema =
        settings.with_transform(plain).into_generator().into_root_schema_for::<Setup>();
    schema.remove("$schema");
    schema.insert("required".into(), json!(["groups"]));
    schema
}

impl JsonSchema for SetupJson {
    fn schema_name() -> Cow<'static, str> {
        Setup::schema_name()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schema()
    }
}

impl<'de> Deserialize<'de> for SetupJson {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let json = Value::deserialize(from)?;
        if let Some((field, known)) = unknown_field(&json, schema().as_value()) {
            return Err(Error::custom(format!("there is no field {field:?}; use {known}")));
        }
        // Or a mistake would take everything out of the set-up.
        if !json["groups"].is_array() {
            return Err(Error::missing_field("groups"));
        }
        Setup::deserialize(json).map(Self).map_err(Error::custom)
    }
}

/// The options of subscriptions and plugins would pass over one, as they must on the wire.
fn unknown_field<'a>(json: &'a Value, schema: &Value) -> Option<(&'a str, String)> {
    if let Value::Array(items) = json {
        return items.iter().find_map(|item| unknown_field(item, &schema["items"]));
    }
    let known = schema["properties"].as_object()?;
    json.as_object()?.iter().find_map(|(name, value)| match known.get(name) {
        Some(schema) => unknown_field(value, schema),
        None => Some((name.as_str(), Vec::from_iter(known.keys().cloned()).join(", "))),
    })
}
