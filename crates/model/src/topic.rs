//! Topics and their subscribers.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    Headers, OutgoingInfo, OutgoingState, Pattern, QueueName, Result, Timestamp, User, headers,
    limits, refuse,
};

/// Properties to give a new topic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TopicOptions {
    /// Takes only messages sent in transactions, and only transactional queues as subscribers.
    pub transactional: bool,
}

impl TopicOptions {
    /// Options for a topic that is not transactional.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`transactional`](#structfield.transactional).
    #[must_use]
    pub fn transactional(self, transactional: bool) -> Self {
        Self { transactional }
    }
}

/// Which of a topic's messages a queue gets, and how far behind it may fall.
///
/// ```
/// # use postroad_model::SubscriberOptions;
/// let options = SubscriberOptions::new().header("region", "north*".parse()?).quota(1 << 30);
/// # Ok::<(), postroad_model::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct SubscriberOptions {
    /// What the label must fit.
    pub label: Option<Pattern>,
    /// The headers that a message must have, each with what its value must fit.
    pub headers: BTreeMap<String, Pattern>,
    /// The most bytes that wait for the queue on the topic's computer. Later copies are discarded.
    pub quota: Option<u64>,
}

impl SubscriberOptions {
    /// Options for every message, with no bound of their own.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes only messages whose label fits.
    #[must_use]
    pub fn label(self, pattern: Pattern) -> Self {
        Self { label: Some(pattern), ..self }
    }

    /// Takes only messages that have this header, with a value that fits.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, pattern: Pattern) -> Self {
        self.headers.insert(name.into(), pattern);
        self
    }

    /// Sets [`quota`](#structfield.quota).
    #[must_use]
    pub fn quota(self, quota: impl Into<Option<u64>>) -> Self {
        Self { quota: quota.into(), ..self }
    }

    /// Whether a message with this label and these headers passes every filter.
    pub fn takes(&self, label: &str, headers: &Headers) -> bool {
        let fits = |(name, pattern): (&String, &Pattern)| match headers.get(name) {
            Some(crate::HeaderValue::Text(text)) => pattern.matches(text),
            other => other.is_some_and(|value| pattern.matches(&value.to_string())),
        };
        self.label.as_ref().is_none_or(|it| it.matches(label)) && self.headers.iter().all(fits)
    }

    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        if self.headers.len() > limits::HEADER_FILTERS {
            refuse!(
                LimitExceeded,
                "a subscriber can filter by {} headers, not {}; use fewer",
                limits::HEADER_FILTERS,
                self.headers.len()
            );
        }
        self.headers.keys().try_for_each(|name| headers::check_name(name))
    }
}

/// A topic, as its computer describes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct TopicInfo {
    /// The path name.
    pub path: QueueName,
    /// The `DL=` name.
    pub format_name: QueueName,
    /// Whether it takes only messages sent in transactions.
    pub transactional: bool,
    /// When it was created.
    pub created_at: Timestamp,
    /// How many queues subscribe to it.
    pub subscriber_count: u64,
    /// Those queues. A list of topics leaves them out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subscribers: Option<Vec<SubscriberInfo>>,
}

impl TopicInfo {
    #[doc(hidden)]
    pub fn new(path: QueueName, format_name: QueueName, created_at: Timestamp) -> Self {
        let (transactional, subscriber_count, subscribers) = Default::default();
        Self { path, format_name, transactional, created_at, subscriber_count, subscribers }
    }
}

/// A queue that subscribes to a topic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct SubscriberInfo {
    /// The queue.
    pub queue: QueueName,
    /// Whose rights its copies rest on.
    pub subscribed_by: User,
    /// Its filters and its bound.
    #[serde(flatten)]
    pub options: SubscriberOptions,
    /// Whether any messages have yet to reach it.
    pub behind: bool,
    /// How many. Messages that were sent straight to the queue count too.
    pub waiting: u64,
    /// Their size.
    pub waiting_bytes: u64,
    /// How long the oldest has waited.
    #[serde(rename = "oldest_age_seconds", with = "crate::time::seconds")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<f64>"))]
    pub oldest_age: Option<Duration>,
    /// How many of its copies were discarded.
    pub discarded: u64,
    /// When the last of those was.
    pub last_discarded_at: Option<Timestamp>,
    /// The routers on the way to it.
    pub via: Vec<String>,
    /// Why its copies wait or are discarded.
    pub problem: Option<String>,
}

impl SubscriberInfo {
    #[doc(hidden)]
    pub fn new(queue: QueueName, subscribed_by: User, options: SubscriberOptions) -> Self {
        Self {
            queue,
            subscribed_by,
            options,
            behind: false,
            waiting: 0,
            waiting_bytes: 0,
            oldest_age: None,
            discarded: 0,
            last_discarded_at: None,
            via: Vec::new(),
            problem: None,
        }
    }

    /// Counts what waits for the queue on one computer.
    #[doc(hidden)]
    pub fn add_backlog(&mut self, outgoing: &OutgoingInfo) {
        let waiting = outgoing.unsent + outgoing.unacknowledged;
        if waiting == 0 {
            return;
        }
        self.behind = true;
        self.waiting += waiting;
        self.waiting_bytes += outgoing.bytes;
        self.oldest_age = self.oldest_age.max(outgoing.oldest_age);
        let paused = outgoing.state == OutgoingState::Paused;
        let paused = paused.then(|| "its outgoing queue is paused".to_owned());
        self.problem = self.problem.take().or(paused).or(outgoing.last_error.clone());
    }
}
