//! The message and the hops of a case.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use postroad_model::inquiry::{Hop, Subject};
use postroad_model::lenient::{self, Priority};
use postroad_model::limits::MESSAGE_BYTES;
use postroad_model::{
    Class, Correlation, Draft, Headers, MessageId, QueueName, Result, Timestamp, User, error,
    refuse,
};
use serde::{Deserialize, Deserializer, de};
use toml::Value;

use crate::settings::plain;

/// A message, but for what depends on when it is asked about.
#[derive(Debug)]
pub(super) struct Sample {
    subject: Subject,
    sent_at: Option<Timestamp>,
    /// What the body is padded to. That waits until the case runs, as a short file can ask for
    /// thousands of large bodies.
    body_bytes: usize,
}

impl Sample {
    /// `number` counts the messages of a case from 1, and makes the id unless one is given.
    pub(super) fn subject(&self, number: u64, now: Timestamp) -> Subject {
        let mut subject = self.subject.clone();
        let mut body = subject.draft.body.to_vec();
        body.resize(self.body_bytes, b' ');
        subject.draft.body = body.into();
        subject.sent_at = self.sent_at.unwrap_or(now);
        let numbered = || format!("6f1c2a9e-3b7d-4c58-9a10-5e2f8d4b7c31/{number}").parse().ok();
        subject.id = subject.id.or_else(numbered);
        subject
    }
}

/// The names are those of a message in JSON.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct WrittenMessage {
    id: Option<MessageId>,
    #[serde(with = "lenient")]
    label: String,
    #[serde(with = "lenient")]
    priority: Option<Priority>,
    destination: Option<QueueName>,
    original_destination: Option<QueueName>,
    copy_of: Option<QueueName>,
    source_computer: Option<String>,
    sender: Option<User>,
    #[serde(with = "lenient")]
    headers: Headers,
    #[serde(with = "lenient")]
    content_type: String,
    #[serde(with = "lenient")]
    group: String,
    #[serde(with = "lenient")]
    app_specific: u32,
    #[serde(with = "lenient")]
    correlation_id: Option<Correlation>,
    #[serde(with = "lenient")]
    body_type: u32,
    #[serde(with = "lenient")]
    transactional: bool,
    #[serde(with = "lenient")]
    encrypted: bool,
    #[serde(with = "lenient")]
    traced: bool,
    #[serde(with = "lenient")]
    readmitted: bool,
    class: Option<String>,
    #[serde(with = "lenient")]
    hop_count: u8,
    sent_at: Option<Value>,
    deliver_at: Option<Value>,
    #[serde(with = "lenient")]
    extension: String,
    #[serde(with = "lenient")]
    body: Option<String>,
    body_base64: Option<String>,
    size: Option<Value>,
}

impl WrittenMessage {
    pub(super) fn resolve(self, computer: &str) -> Result<Sample> {
        let mut draft = Draft::new(bytes("body", self.body, self.body_base64)?.unwrap_or_default())
            .label(self.label)
            .priority(self.priority.map_or(if self.transactional { 0 } else { 3 }, |given| given.0))
            .headers(self.headers)
            .content_type(self.content_type)
            .group(self.group)
            .app_specific(self.app_specific)
            .body_type(self.body_type)
            .encrypt(self.encrypted)
            .trace(self.traced)
            .extension(self.extension);
        if let Some(correlation) = self.correlation_id {
            draft = draft.correlation_id(correlation);
        }
        if let Some(due) = self.deliver_at {
            draft = draft.deliver_at(time(due)?);
        }
        draft.check()?;
        if let Some(queue) = self.copy_of {
            draft = draft.copy_of(queue);
        }
        let body_bytes = self.size.map_or(Ok(draft.body.len()), |size| padded(&draft, size))?;
        let source_computer = self.source_computer.unwrap_or_else(|| computer.into());
        let subject = Subject {
            id: self.id,
            class: self.class.map_or(Ok(Class::NORMAL), |name| class(&name))?,
            destination: self.destination.map_or_else(|| "orders@hq".parse(), Ok)?,
            redirected_from: self.original_destination,
            sender: self.sender.map_or_else(|| User::new(User::ADMIN, &source_computer), Ok)?,
            source_computer: source_computer.into(),
            transactional: self.transactional,
            readmitted: self.readmitted,
            hop_count: self.hop_count,
            sent_at: Timestamp::default(),
            draft,
        };
        Ok(Sample { subject, sent_at: self.sent_at.map(time).transpose()?, body_bytes })
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenHop {
    name: String,
    #[serde(default, with = "lenient")]
    cost: Option<u64>,
    #[serde(default, with = "lenient")]
    up: Option<bool>,
    #[serde(default, deserialize_with = "duration")]
    round_trip: Option<Duration>,
    #[serde(default, with = "lenient")]
    metered: bool,
    #[serde(default, with = "lenient")]
    backlog: u64,
    backlog_bytes: Option<Value>,
    #[serde(default, deserialize_with = "duration")]
    backlog_age: Option<Duration>,
}

/// The first is the default.
pub(super) fn hops(written: Option<Vec<WrittenHop>>) -> Result<Vec<Hop>> {
    let hub = || vec![WrittenHop { name: "hub".into(), ..WrittenHop::default() }];
    let resolve = |(index, hop): (usize, WrittenHop)| {
        let up = hop.up.unwrap_or(true);
        let backlog_bytes = hop.backlog_bytes.map(plain).map_or(Ok(0), |text| {
            let complaint =
                || error!(InvalidArgument, "`backlog_bytes` must be like 64KiB, not `{text}`");
            size(&text).ok_or_else(complaint)
        })?;
        Ok(Hop {
            name: hop.name,
            cost: hop.cost.unwrap_or(1),
            up,
            is_default: index == 0,
            round_trip: up.then(|| hop.round_trip.unwrap_or(Duration::from_millis(1))),
            metered: up && hop.metered,
            backlog: hop.backlog,
            backlog_bytes,
            backlog_age: hop.backlog_age.unwrap_or_default(),
        })
    };
    written.unwrap_or_else(hub).into_iter().enumerate().map(resolve).collect()
}

/// What is written under `key` as text, or under `KEY_base64`.
pub(super) fn bytes(
    key: &str,
    text: Option<String>,
    base64: Option<String>,
) -> Result<Option<Vec<u8>>> {
    match (text, base64) {
        (Some(_), Some(_)) => refuse!(InvalidArgument, "give `{key}` or `{key}_base64`, not both"),
        (text, None) => Ok(text.map(String::into_bytes)),
        (None, Some(base64)) => BASE64_STANDARD
            .decode(base64.replace(char::is_whitespace, ""))
            .map(Some)
            .map_err(|cause| error!(InvalidArgument, "`{key}_base64` is not base64: {cause}")),
    }
}

fn size(text: &str) -> Option<u64> {
    text.parse::<bytesize::ByteSize>().ok().map(|size| size.0)
}

fn padded(draft: &Draft, written: Value) -> Result<usize> {
    let (written, shortest) = (plain(written), draft.body.len());
    let longest = MESSAGE_BYTES.saturating_sub(draft.size() - shortest);
    let size = size(&written).and_then(|size| size.try_into().ok());
    size.filter(|size| (shortest..=longest).contains(size)).ok_or_else(|| {
        error!(
            InvalidArgument,
            "`size` must be like 64KiB, from the body's length up to {longest}, which makes a message of 4 MiB, not `{written}`"
        )
    })
}

fn class(name: &str) -> Result<Class> {
    Class::ALL
        .iter()
        .copied()
        .find(|class| class.name().eq_ignore_ascii_case(name.trim()))
        .ok_or_else(|| {
            error!(InvalidArgument, "`{name}` is no class; write one like normal or ack_receive")
        })
}

pub(super) fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    let text = plain(Value::deserialize(from)?);
    let complaint = |_| de::Error::custom(format!("`{text}` is no duration; write one like 90s"));
    humantime::parse_duration(text.trim()).map(Some).map_err(complaint)
}

pub(super) fn time(value: Value) -> Result<Timestamp> {
    plain(value).parse()
}
