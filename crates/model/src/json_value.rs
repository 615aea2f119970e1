//! The kinds of field and value in a message's JSON.

use std::time::Duration;

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig, general_purpose::STANDARD},
};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::IgnoredAny};
use serde_json::Value;

use crate::{
    Acks, Result, error,
    lenient::{self, Lenient, shown},
};

/// A field that a sender sets. It is read leniently, and may be absent or null.
#[derive(Default, PartialEq, Serialize)]
pub(crate) struct BySender<T>(Option<T>);

/// A field that only a computer sets. It is ignored when read, so that a message that was printed
/// can be sent as it is.
#[derive(Default, Serialize)]
pub(crate) struct ByComputer<T>(Option<T>);

/// The field of a declared property, by the name of whoever sets it.
pub(crate) mod set_by {
    #[allow(unused_imports, reason = "which are used depends on what is declared")]
    pub(crate) use super::{ByComputer as Source, BySender as Sender};
}

impl<T> BySender<T> {
    pub(crate) fn given(self) -> Option<T> {
        self.0
    }

    pub(crate) fn is_absent(&self) -> bool {
        self.0.is_none()
    }
}

impl<T> ByComputer<T> {
    pub(crate) fn given(self) -> Option<T> {
        None
    }
}

impl<T> From<T> for BySender<T> {
    fn from(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T> From<T> for ByComputer<T> {
    fn from(value: T) -> Self {
        Self(Some(value))
    }
}

impl<'de, T: Lenient> Deserialize<'de> for BySender<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        lenient::deserialize(from).map(Self)
    }
}

impl<'de, T> Deserialize<'de> for ByComputer<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        IgnoredAny::deserialize(from).map(|_| Self(None))
    }
}

/// A duration, as a number of seconds.
pub(crate) struct Seconds(pub(crate) Duration);

impl Serialize for Seconds {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_f64(self.0.as_secs_f64())
    }
}

impl Lenient for Seconds {
    fn read(value: Value) -> Result<Self> {
        Duration::read(value).map(Self)
    }
}

/// Acknowledgments, as a list of their names.
pub(crate) struct AckNames(pub(crate) Acks);

impl Serialize for AckNames {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.0.names())
    }
}

impl Lenient for AckNames {
    fn read(value: Value) -> Result<Self> {
        Acks::read(value).map(Self)
    }
}

/// Bytes, written in standard base64. They are read in either alphabet, wrapped or not, and padded
/// or not.
pub(crate) struct Base64(pub(crate) Bytes);

impl Serialize for Base64 {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl Lenient for Base64 {
    fn read(value: Value) -> Result<Self> {
        const ANY_PADDING: GeneralPurpose = GeneralPurpose::new(
            &alphabet::STANDARD,
            GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
        );
        let text = String::read(value)?;
        let standard = || text.replace(char::is_whitespace, "").replace('-', "+").replace('_', "/");
        let bytes = ANY_PADDING.decode(&text).or_else(|_| ANY_PADDING.decode(standard()));
        bytes.map(|bytes| Self(bytes.into())).map_err(|_| {
            error!(
                InvalidArgument,
                "{} is not base64; plain text goes in text",
                shown(&text.into())
            )
        })
    }

    fn is_blank(_: &str) -> bool {
        false
    }
}
