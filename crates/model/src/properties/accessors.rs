//! Setting and reading the sender's properties in `listed.rs`.

use std::time::Duration;

use super::listed::{CORRELATION_TEXT, DELIVER_AFTER, DELIVER_AT, HEADERS};
use crate::{Correlation, Draft, HeaderValue, Headers, Message, Timestamp};

impl Draft {
    /// Adds a header, or replaces its value. Headers are never encrypted.
    #[must_use]
    pub fn header(self, name: impl Into<String>, value: impl Into<HeaderValue>) -> Self {
        let mut headers = self.property_list.read(HEADERS).unwrap_or_default();
        headers.insert(name, value);
        self.headers(headers)
    }

    /// Replaces all headers.
    #[must_use]
    pub fn headers(mut self, headers: Headers) -> Self {
        self.property_list.write(HEADERS, Some(headers));
        self
    }

    /// Ties the message to another: by its id, or by any [`Correlation`].
    #[must_use]
    pub fn correlation_id(mut self, correlation: impl Into<Correlation>) -> Self {
        let correlation = correlation.into();
        self.correlation_id = Some(correlation.id());
        self.property_list.write(CORRELATION_TEXT, correlation.text);
        self
    }

    /// The correlation id in full.
    pub fn correlation(&self) -> Option<Correlation> {
        Some(Correlation::new(self.correlation_id?, self.property_list.read(CORRELATION_TEXT)))
    }

    /// Keeps the message from readers until the clock of its queue's computer shows this time. It
    /// travels at once. This replaces any [`deliver_after`](Self::deliver_after).
    #[must_use]
    pub fn deliver_at(mut self, time: impl Into<Timestamp>) -> Self {
        self.property_list.write(DELIVER_AFTER, None);
        self.property_list.write(DELIVER_AT, Some(time.into()));
        self
    }

    /// Keeps the message from readers for this long after its send, whatever any clock shows. It
    /// travels at once. This replaces any [`deliver_at`](Self::deliver_at).
    #[must_use]
    pub fn deliver_after(mut self, delay: Duration) -> Self {
        self.property_list.write(DELIVER_AT, None);
        self.property_list.write(DELIVER_AFTER, Some(delay));
        self
    }

    /// When it is due if it is sent at this time. A delay goes by the clock of its source.
    #[doc(hidden)]
    pub fn due_at(&self, sent_at: Timestamp) -> Option<Timestamp> {
        let list = &self.property_list;
        let delayed = || Some(list.first_sent_at().unwrap_or(sent_at) + list.read(DELIVER_AFTER)?);
        list.read(DELIVER_AT).or_else(delayed)
    }
}

impl Message {
    /// The application's own properties.
    pub fn headers(&self) -> Headers {
        self.properties().property_list.read(HEADERS).unwrap_or_default()
    }

    /// The correlation id in full. Copy this to an answer.
    pub fn correlation(&self) -> Option<Correlation> {
        self.properties().correlation()
    }

    /// When a scheduled message is due, or was.
    pub fn deliver_at(&self) -> Option<Timestamp> {
        let draft = self.properties();
        let by_target = draft.property_list.read(DELIVER_AT).or(self.placement.delay_ends_at);
        by_target.or_else(|| draft.due_at(self.sent_at()))
    }

    /// Whether it waits among the [scheduled](crate::QueueName::scheduled) messages of its queue.
    pub fn is_scheduled(&self) -> bool {
        self.subqueue() == Some(crate::name::SCHEDULED)
    }
}
