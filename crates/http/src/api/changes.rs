//! Properties in a request, where an absent one stays as it is and null clears it.

use std::{borrow::Cow, marker::PhantomData};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde_json::{Map, Value};

/// Some of the properties `P`, under the names that they are shown by.
#[derive(Deserialize)]
#[serde(transparent, bound = "")]
pub(super) struct Changes<P>(pub(super) Map<String, Value>, PhantomData<P>);

impl<P: JsonSchema> JsonSchema for Changes<P> {
    fn schema_name() -> Cow<'static, str> {
        P::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = P::json_schema(generator);
        schema.insert("additionalProperties".into(), false.into());
        let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
        // A generated client would send the defaults, and so undo what is set.
        for property in properties.into_iter().flat_map(Map::values_mut) {
            property.as_object_mut().and_then(|property| property.shift_remove("default"));
        }
        schema
    }
}
