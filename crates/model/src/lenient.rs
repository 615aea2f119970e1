//! Values as people and spreadsheets write them in JSON and TOML, such as `"3"` or `3.0` for 3.
//! A value that can mean only one thing is read. Any other is refused, quoting what was written.

use std::{borrow::Cow, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use crate::{
    Acks, Correlation, Destinations, Error, Journal, MessageId, QueueName, Result, Timestamp,
    TraceContext, User, error, refuse,
};

/// The most characters of a value that an error repeats.
const SHOWN_CHARACTERS: usize = 40;

/// A type with more than one spelling.
pub trait Lenient: Sized {
    /// Reads any of them.
    fn read(value: Value) -> Result<Self>;

    /// Whether this text stands for no value, as an empty cell does.
    fn is_blank(text: &str) -> bool {
        text.trim().is_empty()
    }
}

/// For `#[serde(with = "lenient")]`.
pub fn deserialize<'de, D: Deserializer<'de>, T: Lenient>(from: D) -> Result<T, D::Error> {
    T::read(Value::deserialize(from)?).map_err(de::Error::custom)
}

/// The start of a value, for an error.
pub(crate) fn shown(value: &Value) -> String {
    let text = value.to_string();
    match text.char_indices().nth(SHOWN_CHARACTERS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}

fn is_not(value: &Value, wanted: &str) -> Error {
    error!(InvalidArgument, "{} is not {wanted}", shown(value))
}

fn number(value: &Value) -> Result<Option<f64>> {
    let Value::String(text) = value else { return Ok(value.as_f64()) };
    let text = text.trim();
    if let Some((whole, fraction)) = text.split_once('.')
        && whole.parse().is_ok_and(|whole: u16| (1..1000).contains(&whole))
        && fraction.len() == 3
        && fraction.bytes().all(|byte| byte.is_ascii_digit())
    {
        refuse!(
            InvalidArgument,
            "the point in {} may mark a fraction or thousands; write the number without quotes",
            shown(value)
        );
    }
    Ok(text.parse().ok())
}

fn whole<T: TryFrom<u64>>(value: &Value) -> Result<Option<T>> {
    // Larger numbers may have been rounded.
    const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    let exact = number(value)?.filter(|n| n.fract() == 0.0 && (0.0..EXACT).contains(n));
    Ok(value.as_u64().or(exact.map(|number| number as u64)).and_then(|n| n.try_into().ok()))
}

macro_rules! whole_numbers {
    ($($kind:ty),*) => {$(
        impl Lenient for $kind {
            fn read(value: Value) -> Result<Self> {
                whole(&value)?
                    .ok_or_else(|| is_not(&value, &format!("a whole number from 0 to {}", Self::MAX)))
            }
        }
    )*};
}

whole_numbers!(u8, u32, u64);

/// A message's priority. Any byte is read, and [`Draft::check`](crate::Draft::check) refuses those
/// over 7.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Priority(pub u8);

impl Lenient for Priority {
    fn read(value: Value) -> Result<Self> {
        whole(&value)?.map(Self).ok_or_else(|| is_not(&value, "a whole number from 0 to 7"))
    }
}

impl Lenient for bool {
    fn read(value: Value) -> Result<Self> {
        let word = value.as_str().map(|text| text.trim().to_ascii_lowercase());
        match (value.as_bool(), word.as_deref(), whole::<u8>(&value)) {
            (Some(true), ..) | (_, Some("true" | "yes"), _) | (.., Ok(Some(1))) => Ok(true),
            (Some(false), ..) | (_, Some("false" | "no"), _) | (.., Ok(Some(0))) => Ok(false),
            _ => Err(is_not(&value, "true or false")),
        }
    }
}

impl Lenient for Duration {
    fn read(value: Value) -> Result<Self> {
        let duration = number(&value)?.and_then(|seconds| Self::try_from_secs_f64(seconds).ok());
        duration.ok_or_else(|| is_not(&value, "a number of seconds, such as 90 or 0.5"))
    }
}

impl Lenient for String {
    fn read(value: Value) -> Result<Self> {
        match value {
            Value::String(text) => Ok(text),
            // Parsing has lost how a fraction was written: 12.50 is 12.5 by now.
            Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
            other => Err(is_not(&other, "text; put it in quotes")),
        }
    }

    fn is_blank(_: &str) -> bool {
        false
    }
}

impl Lenient for Cow<'_, str> {
    fn read(value: Value) -> Result<Self> {
        String::read(value).map(Cow::Owned)
    }

    fn is_blank(text: &str) -> bool {
        String::is_blank(text)
    }
}

impl Lenient for Correlation {
    fn read(value: Value) -> Result<Self> {
        String::read(value)?.parse()
    }

    fn is_blank(text: &str) -> bool {
        text.is_empty()
    }
}

macro_rules! from_text {
    ($($kind:ty),*) => {$(
        impl Lenient for $kind {
            fn read(value: Value) -> Result<Self> {
                String::read(value)?.trim().parse()
            }
        }
    )*};
}

from_text!(Journal, MessageId, QueueName, Timestamp, TraceContext, User);

impl Lenient for Destinations {
    fn read(value: Value) -> Result<Self> {
        match value {
            Value::Array(queues) => {
                Self::parse_each(queues.len(), queues.into_iter().map(QueueName::read))
            }
            list => String::read(list)?.trim().parse(),
        }
    }
}

impl Lenient for Acks {
    fn read(value: Value) -> Result<Self> {
        let named = |names| String::read(names)?.parse::<Self>();
        match value {
            Value::Array(names) => {
                names.into_iter().try_fold(Self::NONE, |all, name| Ok(all | named(name)?))
            }
            list => named(list),
        }
    }
}

impl<T: Lenient> Lenient for Option<T> {
    fn read(value: Value) -> Result<Self> {
        if value.is_null() || value.as_str().is_some_and(T::is_blank) {
            return Ok(None);
        }
        T::read(value).map(Some)
    }

    fn is_blank(text: &str) -> bool {
        T::is_blank(text)
    }
}
