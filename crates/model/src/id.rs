use std::{fmt, str::FromStr};

use uuid::Uuid;

use crate::{Error, error, refuse};

/// The GUID of a computer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ComputerId(pub Uuid);

impl fmt::Display for ComputerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for ComputerId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match Uuid::parse_str(text.trim()) {
            Ok(guid) => Ok(Self(guid)),
            Err(_) => refuse!(InvalidArgument, "{text:?} is not a GUID of 8-4-4-4-12 hex digits"),
        }
    }
}

/// Names a message everywhere it goes. Its text is `guid\counter`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessageId {
    /// The computer that the message was sent on.
    pub computer: ComputerId,
    /// Counts that computer's messages, and wraps.
    pub counter: u32,
}

impl MessageId {
    /// The 20 bytes that MSMQ uses for an id.
    pub fn to_bytes(self) -> [u8; 20] {
        let mut bytes = [0; 20];
        bytes[..16].copy_from_slice(&self.computer.0.to_bytes_le());
        bytes[16..].copy_from_slice(&self.counter.to_le_bytes());
        bytes
    }

    /// The reverse of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes([guid @ .., a, b, c, d]: [u8; 20]) -> Self {
        let computer = ComputerId(Uuid::from_bytes_le(guid));
        Self { computer, counter: u32::from_le_bytes([a, b, c, d]) }
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\\{}", self.computer, self.counter)
    }
}

impl FromStr for MessageId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parts = text.trim().split_once(['\\', '/']).and_then(|(guid, counter)| {
            // .NET prints the counter as a signed number, so it may be negative.
            let signed = || counter.parse().ok().map(i32::cast_unsigned);
            Some(Self {
                computer: guid.parse().ok()?,
                counter: counter.parse().ok().or_else(signed)?,
            })
        });
        parts.ok_or_else(|| {
            error!(
                InvalidArgument,
                "{text:?} is not a message id; write it as GUID/NUMBER, or quote it if it has a backslash"
            )
        })
    }
}

/// Twenty bytes that tie a message to another: a message id, short text padded with zeros, or the
/// hash of a longer [`Correlation`](crate::Correlation).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CorrelationId(pub [u8; 20]);

impl CorrelationId {
    /// The text that this id was made from, if it reads as text.
    pub fn as_text(&self) -> Option<&str> {
        let text = std::str::from_utf8(&self.0).ok()?.trim_end_matches('\0');
        (!text.is_empty() && !text.contains(char::is_control)).then_some(text)
    }
}

impl From<MessageId> for CorrelationId {
    fn from(id: MessageId) -> Self {
        Self(id.to_bytes())
    }
}

impl fmt::Display for CorrelationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_text() {
            Some(text) => f.write_str(text),
            None => MessageId::from_bytes(self.0).fmt(f),
        }
    }
}

impl FromStr for CorrelationId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut bytes = [0; 20];
        if let Some(start) = bytes.get_mut(..text.len()) {
            start.copy_from_slice(text.as_bytes());
            return Ok(Self(bytes));
        }
        text.parse::<MessageId>().map(Self::from).map_err(|_| {
            error!(
                InvalidArgument,
                "the correlation id {text:?} has {} bytes; parse text of over 20 bytes as a Correlation",
                text.len()
            )
        })
    }
}

/// Names one message within one queue. Lookup ids rise along the queue and are never reused in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LookupId(pub u64);

impl fmt::Display for LookupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for LookupId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.trim().parse().map(Self).map_err(|_| {
            error!(
                InvalidArgument,
                "{text:?} is not a lookup id; use the whole number that peek shows"
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GUID: &str = "0f8fad5b-d9cb-469f-a165-70867728950e";

    #[test]
    fn message_ids_have_msmqs_bytes_and_text() {
        let id: MessageId = format!(" {{{}}}/42 ", GUID.to_uppercase()).parse().unwrap();
        assert_eq!(id.to_string(), format!("{GUID}\\42"));
        assert_eq!(id.to_bytes()[..8], [0x5b, 0xad, 0x8f, 0x0f, 0xcb, 0xd9, 0x9f, 0x46]);
        assert_eq!(id.to_bytes()[16..], [42, 0, 0, 0]);
        assert_eq!(format!("{GUID}\\-1").parse::<MessageId>().unwrap().counter, u32::MAX);
    }

    #[test]
    fn correlation_ids_are_short_text_or_message_ids() {
        assert_eq!("order 7".parse::<CorrelationId>().unwrap().to_string(), "order 7");
        assert!(
            "x".repeat(21).parse::<CorrelationId>().unwrap_err().message().contains("21 bytes")
        );
    }

    proptest::proptest! {
        #[test]
        fn any_correlation_id_survives_its_text(bytes: [u8; 20]) {
            let id = CorrelationId(bytes);
            assert_eq!(id.to_string().parse(), Ok(id));
        }
    }
}
