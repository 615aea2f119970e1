//! The application's own properties of a message.

use std::{collections::BTreeMap, fmt};

use bytes::{Buf, BufMut, Bytes};
use serde::Serialize;
use serde_json::Value;
use unsigned_varint::{decode, encode};

use crate::{
    Result,
    lenient::{Lenient, shown},
    limits, refuse,
};

/// Named values that travel with a message. Names are case-sensitive, and kept in sorted order.
///
/// Headers are signed with the message, and never encrypted.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(inline))]
#[serde(transparent)]
pub struct Headers(BTreeMap<String, HeaderValue>);

/// The value of a header. It keeps its type on the way.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(inline))]
#[serde(untagged)]
#[non_exhaustive]
pub enum HeaderValue {
    /// Any text.
    Text(String),
    /// A whole number.
    Integer(i64),
    /// A finite number.
    Float(f64),
    /// True or false.
    Boolean(bool),
}

impl Headers {
    /// No headers.
    pub fn new() -> Self {
        Self::default()
    }

    /// The value of a header.
    pub fn get(&self, name: &str) -> Option<&HeaderValue> {
        self.0.get(name)
    }

    /// Adds a header, and returns the value that it replaces.
    pub fn insert(
        &mut self,
        name: impl Into<String>,
        value: impl Into<HeaderValue>,
    ) -> Option<HeaderValue> {
        self.0.insert(name.into(), value.into())
    }

    /// Removes a header, and returns its value.
    pub fn remove(&mut self, name: &str) -> Option<HeaderValue> {
        self.0.remove(name)
    }

    /// Every header, by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &HeaderValue)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.len() > limits::HEADERS {
            refuse!(
                LimitExceeded,
                "the message has {} headers and the limit is {}; put the rest in the body",
                self.len(),
                limits::HEADERS
            );
        }
        for (name, value) in self.iter() {
            check_name(name)?;
            if matches!(value, HeaderValue::Float(number) if !number.is_finite()) {
                refuse!(InvalidArgument, "the header {name:?} is {value}; use a finite number");
            }
        }
        Ok(())
    }

    /// Each is its name, a byte for its type, and its value. Text follows its length, in LEB128.
    pub(crate) fn encode(&self) -> Bytes {
        let put_text = |out: &mut Vec<u8>, text: &str| {
            out.put_slice(encode::usize(text.len(), &mut encode::usize_buffer()));
            out.put_slice(text.as_bytes());
        };
        let mut out = Vec::new();
        for (name, value) in self.iter() {
            put_text(&mut out, name);
            match value {
                HeaderValue::Text(text) => {
                    out.push(b't');
                    put_text(&mut out, text);
                }
                HeaderValue::Integer(number) => {
                    out.push(b'i');
                    out.put_i64_le(*number);
                }
                HeaderValue::Float(number) => {
                    out.push(b'f');
                    out.put_f64_le(*number);
                }
                HeaderValue::Boolean(flag) => out.push(if *flag { b'y' } else { b'n' }),
            }
        }
        out.into()
    }

    pub(crate) fn decode(mut rest: &[u8]) -> Option<Self> {
        fn take_text(rest: &mut &[u8]) -> Option<String> {
            let length;
            (length, *rest) = decode::usize(rest).ok()?;
            str::from_utf8(rest.split_off(..length)?).ok().map(str::to_owned)
        }
        let mut headers = Self::new();
        while !rest.is_empty() {
            let name = take_text(&mut rest)?;
            let value = match rest.try_get_u8().ok()? {
                b't' => HeaderValue::Text(take_text(&mut rest)?),
                b'i' => HeaderValue::Integer(rest.try_get_i64_le().ok()?),
                b'f' => HeaderValue::Float(rest.try_get_f64_le().ok()?),
                b'y' => HeaderValue::Boolean(true),
                b'n' => HeaderValue::Boolean(false),
                _ => return None,
            };
            if headers.insert(name, value).is_some() {
                return None;
            }
        }
        Some(headers)
    }
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    if name.len() > limits::HEADER_NAME_BYTES {
        refuse!(
            LimitExceeded,
            "the name of the header {} has {} bytes and the limit is {}; shorten it",
            shown(&name.into()),
            name.len(),
            limits::HEADER_NAME_BYTES
        );
    }
    if name.is_empty() || name.contains(char::is_control) {
        refuse!(
            InvalidArgument,
            "{name:?} cannot name a header; use some text without control characters"
        );
    }
    Ok(())
}

impl<K: Into<String>, V: Into<HeaderValue>> FromIterator<(K, V)> for Headers {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl Lenient for Headers {
    fn read(value: Value) -> Result<Self> {
        let Value::Object(fields) = value else {
            refuse!(
                InvalidArgument,
                r#"{} is not an object; write it like {{"shop": "north", "till": 3}}"#,
                shown(&value)
            );
        };
        let mut headers = Self::new();
        for (name, value) in fields {
            let value = match (value.as_i64(), value.as_f64().filter(|_| value.is_f64()), value) {
                (.., Value::Null) => continue,
                (.., Value::String(text)) => HeaderValue::Text(text),
                (.., Value::Bool(flag)) => HeaderValue::Boolean(flag),
                (Some(number), ..) => HeaderValue::Integer(number),
                (_, Some(number), _) => HeaderValue::Float(number),
                (.., other) => refuse!(
                    InvalidArgument,
                    "the header {} is {}; use text, true, false or a number that fits 64 signed bits",
                    shown(&name.into()),
                    shown(&other)
                ),
            };
            headers.insert(name, value);
        }
        Ok(headers)
    }
}

impl HeaderValue {
    /// The text, if it is text.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The number, if it is a whole number.
    pub fn as_i64(&self) -> Option<i64> {
        if let Self::Integer(number) = self { Some(*number) } else { None }
    }
}

/// Text as it is, and the others as JSON has them. Patterns are matched against this.
impl fmt::Display for HeaderValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Integer(number) => number.fmt(f),
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Boolean(flag) => flag.fmt(f),
        }
    }
}

macro_rules! values_from {
    ($($kind:ty => $variant:ident),*) => {$(
        impl From<$kind> for HeaderValue {
            fn from(value: $kind) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

values_from!(&str => Text, String => Text, i64 => Integer, i32 => Integer, u32 => Integer, f64 => Float, bool => Boolean);

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Draft, ErrorKind};

    #[test]
    fn types_survive_bytes_and_json() {
        let json = json!({"a": "7", "b": 7, "c": 7.0, "d": true, "e": false, "f": "", "é": -1});
        let headers = Headers::read(json.clone()).unwrap();
        assert_eq!(json!(Headers::decode(&headers.encode()).unwrap()), json);
        let pinned = Headers::from_iter([("a", HeaderValue::from("x")), ("b", 1.into())]);
        assert_eq!(&pinned.encode()[..], b"\x01at\x01x\x01bi\x01\0\0\0\0\0\0\0");
        for wrong in [json!("a=b"), json!({"a": [1]}), json!({"a": u64::MAX})] {
            assert!(Headers::read(wrong).is_err());
        }
    }

    #[test]
    fn each_limit_is_refused_by_name() {
        let refusal = |draft: Draft| draft.check().unwrap_err();
        let many = |count: usize| Headers::from_iter((0..count).map(|n| (n.to_string(), true)));
        assert_eq!(Draft::default().headers(many(64)).check(), Ok(()));
        assert!(refusal(Draft::default().headers(many(65))).message().contains("65 headers"));
        let long = refusal(Draft::default().header("x".repeat(129), 1));
        assert!(long.message().contains("129 bytes"), "{long}");
        let large = Draft::default().header("a", "x".repeat(16 << 10)).header("b", 1);
        assert!(refusal(large).message().contains("the limit is 16384"));
        for draft in [Draft::default().header("", 1), Draft::default().header("a", f64::NAN)] {
            assert_eq!(refusal(draft).kind(), ErrorKind::InvalidArgument);
        }
    }
}
