//! A JSON object whose field names may be spelt as a spreadsheet or another language has them.

use std::{collections::BTreeMap, fmt, slice};

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, Error as _, IntoDeserializer, MapAccess, Visitor},
    forward_to_deserialize_any,
};
use serde_json::{Error, Value};

use crate::{error, lenient::shown};

/// The fields that are yet to be read, by [`plain_name`], each with its name as it was written.
///
/// Deserializing a struct from it removes that struct's fields, and gives null for those absent.
#[derive(Default)]
pub(super) struct Fields(BTreeMap<String, (String, Value)>);

/// The same for `body_type`, `BodyType` and `body type`.
fn plain_name(name: &str) -> String {
    let kept = name.chars().filter(|c| !matches!(c, '_' | '-') && !c.is_whitespace());
    kept.map(|character| character.to_ascii_lowercase()).collect()
}

impl Fields {
    /// Reads the fields of a struct.
    pub(super) fn take<T: de::DeserializeOwned>(&mut self) -> crate::Result<T> {
        T::deserialize(self).map_err(|cause| error!(InvalidArgument, "{cause}"))
    }

    /// Whether the field is there, and not null.
    pub(super) fn has(&self, name: &str) -> bool {
        self.0.get(&plain_name(name)).is_some_and(|(_, value)| !value.is_null())
    }

    /// The name, as it was written, of a field that has not been read.
    pub(super) fn into_unread(self) -> Option<String> {
        self.0.into_values().next().map(|(name, _)| name)
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a message, as a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<String, Value>()? {
            if let Some((name, _)) = self.0.insert(plain_name(&name), (name, value)) {
                let name = shown(&name.into());
                return Err(de::Error::custom(format!("{name} is given twice; keep one")));
            }
        }
        Ok(self)
    }
}

impl<'de> Deserializer<'de> for &mut Fields {
    type Error = Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_map(StructFields { fields: self, names: names.iter(), current: "" })
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("only a struct can be read from a message's fields"))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// Hands a struct each of its fields, and puts the field's name before any error.
struct StructFields<'a> {
    fields: &'a mut Fields,
    names: slice::Iter<'static, &'static str>,
    current: &'static str,
}

impl<'de> MapAccess<'de> for StructFields<'_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        key: K,
    ) -> Result<Option<K::Value>, Error> {
        let Some(name) = self.names.next() else { return Ok(None) };
        self.current = name;
        key.deserialize(self.current.into_deserializer()).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, value: V) -> Result<V::Value, Error> {
        let given = self.fields.0.remove(&plain_name(self.current)).map(|(_, given)| given);
        (value.deserialize(given.unwrap_or_default()))
            .map_err(|cause| Error::custom(format!("{}: {cause}", self.current)))
    }
}
