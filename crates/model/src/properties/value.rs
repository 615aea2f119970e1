//! The types that a declared property can have.

use std::time::Duration;

use bytes::{Buf, Bytes};

use crate::{
    MessageId, Timestamp,
    json_value::{Base64, Seconds},
};

/// A value with a form in bytes, which never changes once released, and a form in JSON.
pub(crate) trait PropertyValue: Sized {
    /// Implements `Serialize`, `Lenient` and `JsonSchema`.
    type Json;

    fn encode(self) -> Bytes;
    /// Gives `None`, and never panics, for bytes that `encode` does not make.
    fn decode(bytes: Bytes) -> Option<Self>;
    fn to_json(self) -> Self::Json;
    fn from_json(json: Self::Json) -> Self;
}

macro_rules! json_is_itself {
    () => {
        type Json = Self;

        fn to_json(self) -> Self {
            self
        }

        fn from_json(json: Self) -> Self {
            json
        }
    };
}

impl PropertyValue for String {
    json_is_itself!();

    fn encode(self) -> Bytes {
        self.into()
    }

    fn decode(bytes: Bytes) -> Option<Self> {
        str::from_utf8(&bytes).ok().map(str::to_owned)
    }
}

impl PropertyValue for MessageId {
    json_is_itself!();

    fn encode(self) -> Bytes {
        Bytes::copy_from_slice(&self.to_bytes())
    }

    fn decode(bytes: Bytes) -> Option<Self> {
        bytes[..].try_into().ok().map(Self::from_bytes)
    }
}

impl PropertyValue for Timestamp {
    json_is_itself!();

    fn encode(self) -> Bytes {
        Bytes::copy_from_slice(&self.as_micros().to_le_bytes())
    }

    fn decode(bytes: Bytes) -> Option<Self> {
        Some(Self::from_micros(u64::from_le_bytes(bytes[..].try_into().ok()?)))
    }
}

impl PropertyValue for Duration {
    type Json = Seconds;

    fn encode(self) -> Bytes {
        [&self.as_secs().to_le_bytes()[..], &self.subsec_nanos().to_le_bytes()].concat().into()
    }

    fn decode(mut bytes: Bytes) -> Option<Self> {
        let (seconds, nanoseconds) = (bytes.try_get_u64_le().ok()?, bytes.try_get_u32_le().ok()?);
        (bytes.is_empty() && nanoseconds < 1_000_000_000).then(|| Self::new(seconds, nanoseconds))
    }

    fn to_json(self) -> Seconds {
        Seconds(self)
    }

    fn from_json(Seconds(duration): Seconds) -> Self {
        duration
    }
}

impl PropertyValue for Bytes {
    type Json = Base64;

    fn encode(self) -> Bytes {
        self
    }

    fn decode(bytes: Bytes) -> Option<Self> {
        Some(bytes)
    }

    fn to_json(self) -> Base64 {
        Base64(self)
    }

    fn from_json(Base64(bytes): Base64) -> Self {
        bytes
    }
}
