use std::{ops::BitOr, str::FromStr, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::{
    CorrelationId, Destinations, Error, QueueName, Result, TraceContext,
    property_list::PropertyList, refuse,
};

/// A message as its sender writes it: the body, and every property that an application sets.
///
/// ```
/// # use postroad_model::{Draft, Journal};
/// let order = Draft::new("2 crates of apples").label("order 17").journal(Journal::Both);
/// assert_eq!(order.priority, 3);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Draft {
    /// Never interpreted.
    pub body: Bytes,
    /// Tells the reader what the body is. Never interpreted.
    pub body_type: u32,
    /// At most [`limits::LABEL_CHARACTERS`](crate::limits::LABEL_CHARACTERS) characters.
    pub label: String,
    /// From 0 to 7, the highest first; 3 unless set. Transactional messages all have 0.
    pub priority: u8,
    /// Skips the wait for the disk, so a power failure may lose the message.
    pub express: bool,
    /// Which copies are kept of the message.
    pub journal: Journal,
    /// Has each hop write to the source's report queue.
    pub trace: bool,
    /// How long the message may take to reach its queue.
    pub time_to_reach_queue: Option<Duration>,
    /// How long the message may take to be received, travel included.
    pub time_to_be_received: Option<Duration>,
    /// Ties the message to another. See [`correlation`](Self::correlation) for one of over 20 bytes.
    pub correlation_id: Option<CorrelationId>,
    /// A number for the application.
    pub app_specific: u32,
    /// Bytes for the application. Unlike the body, never encrypted.
    pub extension: Bytes,
    /// Where the reader should answer.
    pub response_queue: Option<Destinations>,
    /// Where acknowledgments go.
    pub admin_queue: Option<QueueName>,
    /// Which acknowledgments go there.
    pub acks: Acks,
    /// A local transactional queue that takes the place of the transactional dead-letter queue.
    pub dead_letter_queue: Option<QueueName>,
    /// Seals the body, so that only the source and the target can read it.
    pub encrypt: bool,
    /// Has the source sign the body and the properties.
    pub authenticate: bool,
    /// The sender's trace, which the message's spans continue.
    pub traceparent: Option<TraceContext>,
    /// The W3C `tracestate` that goes with `traceparent`.
    pub tracestate: Option<String>,
    /// Every property that has no field of its own, known to this version or not.
    #[doc(hidden)]
    pub property_list: PropertyList,
}

macro_rules! setters {
    ($($field:ident: $kind:ty => $convert:expr,)*) => {$(
        #[doc = concat!("Sets [`", stringify!($field), "`](#structfield.", stringify!($field), ").")]
        #[must_use]
        pub fn $field(mut self, $field: $kind) -> Self {
            self.$field = $convert;
            self
        }
    )*};
}

impl Draft {
    /// A recoverable message with this body, which never expires.
    pub fn new(body: impl Into<Bytes>) -> Self {
        Self {
            body: body.into(),
            body_type: 0,
            label: String::new(),
            priority: 3,
            express: false,
            journal: Journal::Auto,
            trace: false,
            time_to_reach_queue: None,
            time_to_be_received: None,
            correlation_id: None,
            app_specific: 0,
            extension: Bytes::new(),
            response_queue: None,
            admin_queue: None,
            acks: Acks::NONE,
            dead_letter_queue: None,
            encrypt: false,
            authenticate: false,
            traceparent: None,
            tracestate: None,
            property_list: PropertyList::default(),
        }
    }

    setters! {
        body: impl Into<Bytes> => body.into(),
        body_type: u32 => body_type,
        label: impl Into<String> => label.into(),
        priority: u8 => priority,
        express: bool => express,
        journal: Journal => journal,
        trace: bool => trace,
        time_to_reach_queue: Duration => Some(time_to_reach_queue),
        time_to_be_received: Duration => Some(time_to_be_received),
        app_specific: u32 => app_specific,
        extension: impl Into<Bytes> => extension.into(),
        response_queue: Destinations => Some(response_queue),
        admin_queue: QueueName => Some(admin_queue),
        acks: Acks => acks,
        dead_letter_queue: QueueName => Some(dead_letter_queue),
        encrypt: bool => encrypt,
        authenticate: bool => authenticate,
        traceparent: TraceContext => Some(traceparent),
        tracestate: impl Into<String> => Some(tracestate.into()),
    }
}

impl Default for Draft {
    fn default() -> Self {
        Self::new(Bytes::new())
    }
}

impl From<&str> for Draft {
    fn from(text: &str) -> Self {
        Self::new(text.to_owned())
    }
}

impl From<String> for Draft {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl From<Vec<u8>> for Draft {
    fn from(body: Vec<u8>) -> Self {
        Self::new(body)
    }
}

/// Which copies of a message are kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Journal {
    /// A dead letter if the message is refused, but not if it expires or is purged.
    #[default]
    Auto,
    /// No copy.
    None,
    /// A copy in the computer journal of the source, and of each router, once it is passed on.
    Positive,
    /// A dead letter after any failure.
    Negative,
    /// Positive and negative.
    Both,
}

impl Journal {
    /// Whether success leaves a copy.
    pub fn is_positive(self) -> bool {
        matches!(self, Self::Positive | Self::Both)
    }

    /// Whether every failure leaves a copy.
    pub fn is_negative(self) -> bool {
        matches!(self, Self::Negative | Self::Both)
    }
}

impl FromStr for Journal {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.trim().to_ascii_lowercase().as_str() {
            "auto" => Self::Auto,
            "none" => Self::None,
            "positive" => Self::Positive,
            "negative" => Self::Negative,
            "both" => Self::Both,
            _ => refuse!(
                InvalidArgument,
                "{text:?} is no kind of journaling; use auto, none, positive, negative or both"
            ),
        })
    }
}

impl<'de> Deserialize<'de> for Journal {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map_err(de::Error::custom)
    }
}

/// A set of acknowledgments, combined with `|`. Its text is like `arrival,no-receipt`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Acks(u8);

impl Acks {
    /// No acknowledgment.
    pub const NONE: Self = Self(0);
    /// The message reached its queue.
    pub const ARRIVAL: Self = Self(1);
    /// The message was received.
    pub const RECEIPT: Self = Self(2);
    /// The message will not reach its queue.
    pub const NO_ARRIVAL: Self = Self(4);
    /// The message reached its queue but will not be received.
    pub const NO_RECEIPT: Self = Self(8);

    const NAMES: [(Self, &str); 4] = [
        (Self::ARRIVAL, "arrival"),
        (Self::RECEIPT, "receipt"),
        (Self::NO_ARRIVAL, "no-arrival"),
        (Self::NO_RECEIPT, "no-receipt"),
    ];

    /// The set with MSMQ's flag bits; unknown bits are ignored.
    pub fn from_bits(bits: u8) -> Self {
        Self(bits & 0xF)
    }

    /// MSMQ's flag bits.
    pub fn bits(self) -> u8 {
        self.0
    }

    /// Whether all of `other` is in the set.
    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// The names of the members.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        Self::NAMES.into_iter().filter(move |(ack, _)| self.contains(*ack)).map(|(_, name)| name)
    }
}

impl BitOr for Acks {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromStr for Acks {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut acks = Self::NONE;
        for word in text.split(',').map(str::trim).filter(|word| !word.is_empty()) {
            let name = word.to_ascii_lowercase().replace('_', "-");
            let Some((ack, _)) = Self::NAMES.iter().find(|(_, known)| *known == name) else {
                refuse!(
                    InvalidArgument,
                    "{word:?} is no acknowledgment; use arrival, receipt, no-arrival or no-receipt"
                );
            };
            acks = acks | *ack;
        }
        Ok(acks)
    }
}
