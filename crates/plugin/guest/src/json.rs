//! Finds a field of a JSON body, in a way that keeps the largest within the host's limits.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

pub(crate) fn field(body: &[u8], path: &str) -> Option<String> {
    let wide = utf16_object(body);
    let mut json =
        wide.as_deref().or_else(|| str::from_utf8(body).ok())?.trim_start_matches('\u{feff}');
    for key in path.split('.') {
        json = serde_json::Deserializer::from_str(json).deserialize_map(Member(key)).ok()??.get();
    }
    Some(serde_json::from_str(json).unwrap_or_else(|_| json.to_owned()))
}

/// The text of a JSON object in UTF-16, which is how Windows applications write it. No JSON in
/// UTF-8 begins with these bytes.
fn utf16_object(body: &[u8]) -> Option<String> {
    let ([0xFF, 0xFE, ..] | [_, 0, ..]) = body else { return None };
    let units: Vec<_> = body.as_chunks().0.iter().map(|pair| u16::from_le_bytes(*pair)).collect();
    Some(String::from_utf16_lossy(&units))
}

/// Picks one member out of an object, and keeps nothing of the others.
struct Member<'a>(&'a str);

impl<'de> Visitor<'de> for Member<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut members: M) -> Result<Self::Value, M::Error> {
        let mut found = None;
        while let Some((key, value)) = members.next_entry::<String, &RawValue>()? {
            // The last of two equal keys counts, as it will for most receivers.
            if key == self.0 {
                found = Some(value);
            }
        }
        Ok(found)
    }
}
