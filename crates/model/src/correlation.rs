use std::{fmt, str::FromStr};

use ring::digest::{SHA256, digest};

use crate::{CorrelationId, Error, MessageId, Result, limits, refuse};

/// A correlation id in full: a message id, or any text up to [`limits::CORRELATION_BYTES`].
///
/// Queues are searched by its [`id`](Self::id), MSMQ's 20 bytes. For longer text that is a hash.
///
/// ```
/// # use postroad_model::{Correlation, Draft, Select};
/// let order: Correlation = "0f8fad5b-d9cb-469f-a165-70867728950e".parse()?;
/// let answer = Select::Correlation(order.id());
/// let request = Draft::new("2 crates").correlation_id(order);
/// # Ok::<(), postroad_model::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Correlation {
    id: CorrelationId,
    /// Only if the id is its hash.
    pub(crate) text: Option<String>,
}

impl Correlation {
    /// The 20 bytes that stand for it.
    pub fn id(&self) -> CorrelationId {
        self.id
    }

    /// Text that is not the id's is left out, as when the id was set afterwards.
    pub(crate) fn new(id: CorrelationId, text: Option<String>) -> Self {
        Self { id, text: text.filter(|text| hash(text) == id) }
    }
}

fn hash(text: &str) -> CorrelationId {
    let hash = digest(&SHA256, text.as_bytes());
    CorrelationId(*hash.as_ref().first_chunk().expect("it has 32 bytes"))
}

impl From<CorrelationId> for Correlation {
    fn from(id: CorrelationId) -> Self {
        Self { id, text: None }
    }
}

impl From<MessageId> for Correlation {
    fn from(id: MessageId) -> Self {
        CorrelationId::from(id).into()
    }
}

impl fmt::Display for Correlation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.text {
            Some(text) => f.write_str(text),
            None => self.id.fmt(f),
        }
    }
}

impl FromStr for Correlation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.len() > limits::CORRELATION_BYTES {
            refuse!(
                LimitExceeded,
                "the correlation id has {} bytes and the limit is {}; shorten it",
                text.len(),
                limits::CORRELATION_BYTES
            );
        }
        let long = |_| Self { id: hash(text), text: Some(text.to_owned()) };
        Ok(text.parse::<CorrelationId>().map_or_else(long, Self::from))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Draft;

    #[test]
    fn long_text_travels_beside_its_hash_and_short_text_as_before() {
        for text in ["order 7", "0f8fad5b-d9cb-469f-a165-70867728950e", &"é".repeat(127)] {
            let correlation: Correlation = text.parse().unwrap();
            let draft = Draft::default().correlation_id(correlation.clone());
            assert_eq!(draft.correlation().unwrap().to_string(), text);
            assert_eq!(draft.correlation_id, Some(correlation.id()));
            assert_eq!(draft.property_list.is_empty(), text.len() <= 20);
        }
        let pinned = "x".repeat(21).parse::<Correlation>().unwrap().id();
        assert_eq!(pinned.0[..4], [119, 153, 229, 20]);
        assert!("x".repeat(256).parse::<Correlation>().unwrap_err().message().contains("256"));
    }

    #[test]
    fn an_id_that_is_set_afterwards_has_none_of_the_earlier_text() {
        let mut draft =
            Draft::default().correlation_id("x".repeat(30).parse::<Correlation>().unwrap());
        draft.correlation_id = "short".parse().ok();
        assert_eq!(draft.correlation().unwrap().to_string(), "short");
    }
}
