//! Reads a cases file.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use postroad_model::inquiry::{Hop, Passage, Subject};
use postroad_model::lenient::{self, Priority};
use postroad_model::limits::MESSAGE_BYTES;
use postroad_model::{
    Class, Correlation, Draft, Error, MessageId, QueueName, Result, Timestamp, User, bounded,
    error, refuse, text,
};
use serde::Deserialize;
use toml::{Spanned, Value};

use super::expect::{Admission, Choice, Expected, Reports};
use crate::Settings;
use crate::limits::CASES_BYTES_MAX;
use crate::settings::plain;

/// One sample message, and what the plugin should do with it.
#[derive(Debug)]
pub struct Case {
    pub name: String,
    /// Shared by the cases that have the file's.
    pub settings: Arc<BTreeMap<String, String>>,
    pub(super) computer: String,
    subject: Subject,
    pub(super) hops: Arc<[Hop]>,
    pub(super) passage: Arc<Passage>,
    pub(super) now: Timestamp,
    /// What the body is padded to. That waits until the case runs, as a short file can ask for
    /// thousands of large bodies.
    body_bytes: usize,
    pub(super) expected: Expectations,
}

impl Case {
    pub(super) fn subject(&self) -> Subject {
        let mut subject = self.subject.clone();
        let mut body = subject.draft.body.to_vec();
        body.resize(self.body_bytes, b' ');
        subject.draft.body = body.into();
        subject
    }
}

#[derive(Debug)]
pub(super) struct Expectations {
    pub(super) admit: Option<Expected<Admission>>,
    pub(super) route: Option<Expected<Choice>>,
    pub(super) reports: Option<Expected<Reports>>,
    pub(super) refused: Option<String>,
    pub(super) log: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cases {
    #[serde(default)]
    settings: Settings,
    #[serde(default)]
    case: Vec<Spanned<WrittenCase>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenCase {
    name: Option<String>,
    settings: Option<Settings>,
    computer: Option<String>,
    now: Option<Value>,
    #[serde(default)]
    message: WrittenMessage,
    hops: Option<Vec<WrittenHop>>,
    #[serde(default)]
    event: Passage,
    admit: Option<Expected<Admission>>,
    route: Option<Expected<Choice>>,
    reports: Option<Expected<Reports>>,
    refused: Option<String>,
    log: Option<String>,
}

/// The names are those of a message in JSON.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenMessage {
    id: Option<MessageId>,
    #[serde(with = "lenient")]
    label: String,
    #[serde(with = "lenient")]
    priority: Option<Priority>,
    destination: Option<QueueName>,
    source_computer: Option<String>,
    sender: Option<User>,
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
    class: Option<String>,
    #[serde(with = "lenient")]
    hop_count: u8,
    sent_at: Option<Value>,
    #[serde(with = "lenient")]
    extension: String,
    #[serde(with = "lenient")]
    body: Option<String>,
    body_base64: Option<String>,
    size: Option<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenHop {
    name: String,
    #[serde(default, with = "lenient")]
    cost: Option<u64>,
    #[serde(default, with = "lenient")]
    up: Option<bool>,
    #[serde(default, with = "lenient")]
    backlog: u64,
}

/// Reads the cases in a file.
pub fn read(path: &Path) -> Result<Vec<Case>> {
    let bytes = bounded::read_file(path, CASES_BYTES_MAX).map_err(|cause| match cause.kind() {
        ErrorKind::FileTooLarge => {
            let limit = text::size(CASES_BYTES_MAX);
            error!(LimitExceeded, "{} is larger than {limit}; split it", path.display())
        }
        _ => error!(Io, "cannot read {}: {cause}", path.display()),
    })?;
    parse(&bytes).map_err(|cause| Error::new(cause.kind(), format!("{}: {cause}", path.display())))
}

/// Reads cases from a file's bytes.
pub fn parse(bytes: &[u8]) -> Result<Vec<Case>> {
    let source = text::decode(bytes)?;
    bounded::check_toml(&source)?;
    let file: Cases = toml::from_str(&source).map_err(|cause| {
        let line = text::line_at(&source, cause.span().unwrap_or_default().start);
        let cure = source.lines().nth(line - 1).and_then(text::unseen_mistake);
        let cure = cure.map(|cure| format!("; {cure}")).unwrap_or_default();
        error!(InvalidArgument, "line {line}: {}{cure}", cause.message().trim())
    })?;
    if file.case.is_empty() {
        refuse!(InvalidArgument, "there are no cases; begin each with a line `[[case]]`");
    }
    let (settings, mut line, mut offset) = (Arc::new(file.settings.0), 1, 0);
    let resolve = |case: Spanned<WrittenCase>| {
        // Counted on from the case before.
        line += text::line_at(&source[offset..], case.span().start - offset) - 1;
        offset = case.span().start;
        let case = case.into_inner().resolve(line, &settings);
        case.map_err(|cause| error!(InvalidArgument, "the case at line {line}: {cause}"))
    };
    file.case.into_iter().map(resolve).collect()
}

impl WrittenCase {
    fn resolve(self, line: usize, settings: &Arc<BTreeMap<String, String>>) -> Result<Case> {
        let Self { admit, route, reports, refused, log, .. } = self;
        if refused.is_some() && (admit.is_some() || route.is_some() || reports.is_some()) {
            refuse!(InvalidArgument, "a plugin that has `refused` decides nothing; make two cases");
        }
        let computer = self.computer.unwrap_or_else(|| "shop1".into());
        let now = time(self.now.unwrap_or_else(|| "2026-01-05T12:00:00Z".into()))?;
        let hub = || vec![WrittenHop { name: "hub".into(), cost: None, up: None, backlog: 0 }];
        let hops = self.hops.unwrap_or_else(hub).into_iter().enumerate().map(|(index, hop)| Hop {
            name: hop.name,
            cost: hop.cost.unwrap_or(1),
            up: hop.up.unwrap_or(true),
            backlog: hop.backlog,
            is_default: index == 0,
            ..Hop::default()
        });
        let (message, body_bytes) = self.message.resolve(&computer, now)?;
        Ok(Case {
            name: self.name.unwrap_or_else(|| format!("the case at line {line}")),
            settings: self.settings.map_or_else(|| settings.clone(), |own| Arc::new(own.0)),
            computer,
            subject: message,
            hops: hops.collect(),
            passage: self.event.into(),
            now,
            body_bytes,
            expected: Expectations { admit, route, reports, refused, log },
        })
    }
}

impl WrittenMessage {
    /// Also returns the size that the body is to be padded to.
    fn resolve(self, computer: &str, now: Timestamp) -> Result<(Subject, usize)> {
        let mut draft = Draft::new(body(self.body, self.body_base64)?)
            .label(self.label)
            .priority(self.priority.map_or(if self.transactional { 0 } else { 3 }, |given| given.0))
            .app_specific(self.app_specific)
            .body_type(self.body_type)
            .encrypt(self.encrypted)
            .trace(self.traced)
            .extension(self.extension);
        if let Some(correlation) = self.correlation_id {
            draft = draft.correlation_id(correlation);
        }
        draft.check()?;
        let body_bytes = self.size.map_or(Ok(draft.body.len()), |size| padded(&draft, size))?;
        let source_computer = self.source_computer.unwrap_or_else(|| computer.into());
        let message = Subject {
            redirected_from: None,
            readmitted: false,
            id: Some(self.id.map_or_else(|| "6f1c2a9e-3b7d-4c58-9a10-5e2f8d4b7c31/1".parse(), Ok)?),
            class: self.class.map_or(Ok(Class::NORMAL), |name| class(&name))?,
            destination: self.destination.map_or_else(|| "orders@hq".parse(), Ok)?,
            sender: self.sender.map_or_else(|| User::new(User::ADMIN, &source_computer), Ok)?,
            source_computer: source_computer.into(),
            transactional: self.transactional,
            hop_count: self.hop_count,
            sent_at: self.sent_at.map_or(Ok(now), time)?,
            draft,
        };
        Ok((message, body_bytes))
    }
}

fn body(text: Option<String>, base64: Option<String>) -> Result<Vec<u8>> {
    match (text, base64) {
        (Some(_), Some(_)) => refuse!(InvalidArgument, "give `body` or `body_base64`, not both"),
        (text, None) => Ok(text.unwrap_or_default().into_bytes()),
        (None, Some(base64)) => BASE64_STANDARD
            .decode(base64.replace(char::is_whitespace, ""))
            .map_err(|cause| error!(InvalidArgument, "`body_base64` is not base64: {cause}")),
    }
}

fn padded(draft: &Draft, size: Value) -> Result<usize> {
    let (written, shortest) = (plain(size), draft.body.len());
    let longest = MESSAGE_BYTES - (draft.size() - shortest);
    let size = written.parse::<bytesize::ByteSize>().ok().and_then(|size| size.0.try_into().ok());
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

fn time(value: Value) -> Result<Timestamp> {
    plain(value).parse()
}
