//! What the plugins of a computer have made of one question.

use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;

use super::state::Access;
use crate::{Draft, HeaderValue, QueueName, properties::listed};

/// The most copies that plugins order in answer to one question.
pub const COPIES: usize = 8;

/// An answer to `admit`, `arrive` or `decide`. Nothing of it has happened yet.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub refusal: Option<Refusal>,
    pub redirect: Option<QueueName>,
    pub edits: Vec<Edit>,
    /// The plugins that made those.
    pub editors: Vec<Arc<str>>,
    pub copies: Vec<CopyOrder>,
    /// `None` leaves them to the built-in policy.
    pub reports: Option<Vec<ReportOrder>>,
    /// What the plugins read, which the verdict rests on, and what they wrote.
    pub accesses: Vec<Access>,
    pub tallies: Vec<Tally>,
}

impl Verdict {
    /// About how much memory its edits and writes take.
    pub fn size(&self) -> usize {
        let edit = |edit: &Edit| match edit {
            Edit::Body(body) => body.len(),
            Edit::Header(_, Some(value)) => value.as_str().map_or(0, str::len),
            _ => 0,
        };
        let written = self.accesses.iter().map(Access::written_bytes);
        self.edits.iter().map(edit).chain(written).sum()
    }
}

/// Why a message may not go on, in words for its sender.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    Rejected(String),
    /// A plugin that must be asked did not start.
    Stopped(String),
    /// A plugin missed its deadline, which a busy machine can cause.
    Late(String),
}

impl Refusal {
    pub fn reason(&self) -> &str {
        let (Self::Rejected(reason) | Self::Stopped(reason) | Self::Late(reason)) = self;
        reason
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    Label(String),
    Priority(u8),
    Header(String, Option<HeaderValue>),
    ContentType(Option<String>),
    Group(Option<String>),
    Body(Bytes),
}

impl Edit {
    pub fn apply(&self, draft: &mut Draft, transactional: bool) {
        match self {
            Self::Label(label) => draft.label.clone_from(label),
            Self::Priority(_) if transactional => {}
            Self::Priority(priority) => draft.priority = *priority,
            Self::Header(name, value) => {
                let mut headers = draft.property_list.read(listed::HEADERS).unwrap_or_default();
                match value {
                    Some(value) => headers.insert(name, value.clone()),
                    None => headers.remove(name),
                };
                draft.property_list.write(listed::HEADERS, Some(headers));
            }
            Self::ContentType(text) => {
                *draft = std::mem::take(draft).content_type(text.clone().unwrap_or_default())
            }
            Self::Group(text) => {
                *draft = std::mem::take(draft).group(text.clone().unwrap_or_default())
            }
            Self::Body(body) => {
                draft.body = body.clone();
                draft.property_list.write(listed::BODY_DIGEST, None);
            }
        }
    }

    /// Whether it leaves nothing of an earlier edit.
    pub fn replaces(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Header(name, _), Self::Header(other, _)) => name == other,
            _ => std::mem::discriminant(self) == std::mem::discriminant(earlier),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CopyOrder {
    pub queue: QueueName,
    pub keeps_timers: bool,
}

/// A report to write to a queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReportOrder {
    Route(QueueName),
    Conflict(QueueName),
}

/// Adds to a plugin's metrics. It waits for the commit, since a question may be asked twice.
#[derive(Clone)]
pub struct Tally(pub Arc<dyn Fn() + Send + Sync>);

impl fmt::Debug for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Tally")
    }
}

/// An answer to `route`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Routing {
    Default,
    /// The name of one of the hops. If its link is down, the message waits for it.
    Via(String),
    Delay(Duration),
    Refused(Refusal),
}
