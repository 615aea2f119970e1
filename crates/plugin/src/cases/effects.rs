//! The edits, copies, state and metrics that a case expects, and how they are shown.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use postroad_model::inquiry::{CopyOrder, Edit, Slot};
use postroad_model::lenient::{self, Priority};
use postroad_model::{Draft, Error, Headers, Result, Timestamp, error, refuse};
use serde::Deserialize;
use toml::Value;

use super::sample::{bytes, duration};
use crate::settings::plain;

const WITH_TIMERS: &str = " with timers";

/// What a message has become. Whatever is not named must be as it was.
#[derive(Debug, Deserialize)]
#[serde(try_from = "WrittenEdits")]
pub(super) struct Edited {
    edits: Vec<Edit>,
    /// All of them.
    headers: Option<Headers>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenEdits {
    #[serde(with = "lenient")]
    label: Option<String>,
    #[serde(with = "lenient")]
    priority: Option<Priority>,
    #[serde(with = "lenient")]
    headers: Option<Headers>,
    #[serde(with = "lenient")]
    content_type: Option<String>,
    #[serde(with = "lenient")]
    group: Option<String>,
    #[serde(with = "lenient")]
    body: Option<String>,
    body_base64: Option<String>,
}

impl TryFrom<WrittenEdits> for Edited {
    type Error = Error;

    fn try_from(written: WrittenEdits) -> Result<Self> {
        let edits = [
            written.label.map(Edit::Label),
            written.priority.map(|priority| Edit::Priority(priority.0)),
            written.content_type.map(|text| Edit::ContentType(Some(text))),
            written.group.map(|text| Edit::Group(Some(text))),
            bytes("body", written.body, written.body_base64)?.map(|body| Edit::Body(body.into())),
        ];
        Ok(Self { edits: edits.into_iter().flatten().collect(), headers: written.headers })
    }
}

impl Edited {
    pub(super) fn failures(&self, before: &Draft, after: &Draft) -> Vec<String> {
        let mut expected = before.clone();
        if let Some(headers) = &self.headers {
            expected = expected.headers(headers.clone());
        }
        self.edits.iter().for_each(|edit| edit.apply(&mut expected, false));
        let failure = |(name, value)| format!("expected {name} to be {value}");
        differences(after, &expected).into_iter().map(failure).collect()
    }
}

/// The properties in which `to` is not like `from`, with their values in `to`.
pub(super) fn differences(from: &Draft, to: &Draft) -> Vec<(&'static str, String)> {
    let small = |draft: &Draft| {
        let list = &draft.property_list;
        let headers = list.read(postroad_model::internal::listed::HEADERS).unwrap_or_default();
        [
            ("label", format!("{:?}", draft.label)),
            ("priority", draft.priority.to_string()),
            ("headers", serde_json::json!(headers).to_string()),
            ("content_type", format!("{:?}", list.content_type().unwrap_or_default())),
            ("group", format!("{:?}", list.group().unwrap_or_default())),
        ]
    };
    let changed = small(to).into_iter().zip(small(from)).filter(|(new, old)| new != old);
    let body = (from.body != to.body).then(|| ("body", shown(&to.body)));
    changed.map(|(new, _)| new).chain(body).collect()
}

/// As text if it is that, and cut short.
fn shown(bytes: &[u8]) -> String {
    const LONGEST: usize = 300;
    let start = match str::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => {
            format!("{:?}", &text[..text.floor_char_boundary(LONGEST)])
        }
        _ => format!("base64 {}", BASE64_STANDARD.encode(&bytes[..bytes.len().min(LONGEST)])),
    };
    if bytes.len() > LONGEST { format!("{start}... ({} bytes)", bytes.len()) } else { start }
}

/// Written `QUEUE`, or `QUEUE with timers`.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Copied(pub(super) CopyOrder);

impl TryFrom<String> for Copied {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let text = text.trim();
        let timed = text.to_ascii_lowercase().ends_with(WITH_TIMERS);
        let queue = if timed { &text[..text.len() - WITH_TIMERS.len()] } else { text };
        Ok(Self(CopyOrder { queue: queue.parse()?, keeps_timers: timed }))
    }
}

pub(super) fn describe_copy(copy: &CopyOrder) -> String {
    format!("{}{}", copy.queue, if copy.keeps_timers { WITH_TIMERS } else { "" })
}

/// What a key of the state holds.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Entry {
    /// None if the key is absent.
    pub(super) value: Option<Vec<u8>>,
    pub(super) lifetime: Option<Duration>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenEntry {
    value: Option<Value>,
    value_base64: Option<String>,
    #[serde(deserialize_with = "duration")]
    lifetime: Option<Duration>,
    #[serde(with = "lenient")]
    absent: bool,
}

impl TryFrom<Value> for Entry {
    type Error = Error;

    fn try_from(written: Value) -> Result<Self> {
        let written = match written {
            Value::Table(table) => table.try_into().map_err(|cause: toml::de::Error| {
                error!(InvalidArgument, "{}; put a key with dots in quotes", cause.message().trim())
            })?,
            value => WrittenEntry { value: Some(value), ..WrittenEntry::default() },
        };
        let value = bytes("value", written.value.map(plain), written.value_base64)?;
        if value.is_some() == written.absent {
            refuse!(InvalidArgument, "give a key of the state a `value`, or `absent = true`");
        }
        Ok(Self { value, lifetime: written.lifetime })
    }
}

impl Entry {
    pub(super) fn of(slot: Option<Slot>, now: Timestamp) -> Self {
        let lifetime = slot.as_ref().and_then(|slot| slot.expires_at.remaining(now));
        Self { value: slot.map(|slot| slot.value.into()), lifetime }
    }

    /// A lifetime is compared only if one is expected.
    pub(super) fn is_met_by(&self, found: &Self) -> bool {
        self.value == found.value && (self.lifetime.is_none() || self.lifetime == found.lifetime)
    }

    pub(super) fn describe(&self) -> String {
        let lifetime =
            self.lifetime.map(|left| format!(" for {}", humantime::format_duration(left)));
        let value = self.value.as_deref().map_or_else(|| "absent".into(), shown);
        value + &lifetime.unwrap_or_default()
    }
}

/// The value of a counter or a gauge.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Figure(pub(super) f64);

impl TryFrom<Value> for Figure {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        let text = plain(written);
        text.trim()
            .parse()
            .map(Self)
            .map_err(|_| format!("a metric must be a number, not `{text}`"))
    }
}
