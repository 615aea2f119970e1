//! The types that a property can have.

use std::time::Duration;

use bytes::{Buf, Bytes};

use crate::{Headers, MessageId, QueueName, Timestamp, User};

/// A value with a form in bytes, which never changes once released.
pub trait PropertyValue: Sized {
    fn encode(self) -> Bytes;
    /// Gives `None`, and never panics, for bytes that `encode` does not make.
    fn decode(bytes: Bytes) -> Option<Self>;
}

impl PropertyValue for String {
    fn encode(self) -> Bytes {
        self.into()
    }

    fn decode(bytes: Bytes) -> Option<Self> {
        str::from_utf8(&bytes).ok().map(str::to_owned)
    }
}

macro_rules! names {
    ($($kind:ty),*) => {$(
        impl PropertyValue for $kind {
            fn encode(self) -> Bytes {
                Bytes::copy_from_slice(self.as_str().as_bytes())
            }

            fn decode(bytes: Bytes) -> Option<Self> {
                str::from_utf8(&bytes).ok()?.parse().ok()
            }
        }
    )*};
}

names!(QueueName, User);

/// A line for each. No path has a control character.
impl PropertyValue for Vec<QueueName> {
    fn encode(self) -> Bytes {
        Vec::from_iter(self.iter().map(QueueName::as_str)).join("\n").into()
    }

    fn decode(bytes: Bytes) -> Option<Self> {
        str::from_utf8(&bytes).ok()?.lines().map(|line| line.parse().ok()).collect()
    }
}

impl PropertyValue for MessageId {
    fn encode(self) -> Bytes {
        self.to_bytes().encode()
    }

    fn decode(bytes: Bytes) -> Option<Self> {
        PropertyValue::decode(bytes).map(Self::from_bytes)
    }
}

impl PropertyValue for Timestamp {
    fn encode(self) -> Bytes {
        self.as_micros().to_le_bytes().encode()
    }

    fn decode(bytes: Bytes) -> Option<Self> {
        PropertyValue::decode(bytes).map(u64::from_le_bytes).map(Self::from_micros)
    }
}

impl PropertyValue for Duration {
    fn encode(self) -> Bytes {
        [&self.as_secs().to_le_bytes()[..], &self.subsec_nanos().to_le_bytes()].concat().into()
    }

    fn decode(mut bytes: Bytes) -> Option<Self> {
        let (seconds, nanoseconds) = (bytes.try_get_u64_le().ok()?, bytes.try_get_u32_le().ok()?);
        (bytes.is_empty() && nanoseconds < 1_000_000_000).then(|| Self::new(seconds, nanoseconds))
    }
}

impl PropertyValue for Bytes {
    fn encode(self) -> Bytes {
        self
    }

    fn decode(bytes: Bytes) -> Option<Self> {
        Some(bytes)
    }
}

impl<const N: usize> PropertyValue for [u8; N] {
    fn encode(self) -> Bytes {
        Bytes::copy_from_slice(&self)
    }

    fn decode(bytes: Bytes) -> Option<Self> {
        bytes[..].try_into().ok()
    }
}

impl PropertyValue for Headers {
    fn encode(self) -> Bytes {
        Headers::encode(&self)
    }

    fn decode(bytes: Bytes) -> Option<Self> {
        Headers::decode(&bytes)
    }
}
