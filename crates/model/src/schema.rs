//! JSON Schemas of the simple values, whose JSON is not derived.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::{
    Acks, ComputerId, Correlation, CorrelationId, Destinations, LookupId, MessageId, Pattern,
    Principal, QueueName, Selector, Timestamp, TraceContext, User,
    json_value::{AckNames, Base64, ByComputer, BySender, Seconds},
    lenient::Priority,
};

macro_rules! inline_schemas {
    ($($name:ident is $kind:literal, $($key:literal: $value:expr),*;)*) => {$(
        impl JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "type": $kind, $($key: $value),* })
            }
        }
    )*};
}

inline_schemas! {
    ComputerId is "string", "format": "uuid";
    Correlation is "string", "examples": ["order 17"];
    Pattern is "string", "examples": ["north*"];
    CorrelationId is "string", "examples": ["order 17"];
    Destinations is "string", "examples": ["orders@hq"];
    LookupId is "string", "pattern": "^[0-9]{1,20}$";
    MessageId is "string", "examples": [r"0f8fad5b-d9cb-469f-a165-70867728950e\42"];
    Principal is "string", "examples": ["*@shop7"];
    QueueName is "string", "examples": [r"hq\private$\orders"];
    Selector is "string", "examples": ["shop*", "tag:north"];
    Timestamp is "string", "format": "date-time";
    TraceContext is "string", "examples": ["00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"];
    User is "string", "examples": ["till@shop7"];
    Base64 is "string", "contentEncoding": "base64";
    Priority is "integer", "format": "uint8", "minimum": 0, "maximum": 7;
    Seconds is "number", "format": "double";
    AckNames is "array", "items": schema_of_an_ack();
}

fn schema_of_an_ack() -> Schema {
    json_schema!({ "type": "string", "enum": Acks::from_bits(u8::MAX).names().collect::<Vec<_>>() })
}

impl<T: JsonSchema> JsonSchema for BySender<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("BySender{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

impl<T: JsonSchema> JsonSchema for ByComputer<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("ByComputer{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = generator.subschema_for::<T>();
        schema.insert("readOnly".into(), true.into());
        schema
    }
}
