//! Reads a cases file.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use postroad_model::inquiry::{Access, Hop, Passage, State};
use postroad_model::{Error, Result, Timestamp, bounded, error, lenient, refuse, text};
use serde::Deserialize;
use toml::{Spanned, Value};

use super::effects::{Copied, Edited, Entry, Figure};
use super::expect::{Admission, Choice, Expected, Reports};
use super::sample::{self, Sample, WrittenHop, WrittenMessage};
use crate::Settings;
use crate::limits::CASES_BYTES_MAX;

const TIMES_MAX: u32 = 100_000;

/// Some sample messages, and what the plugin should do with them.
#[derive(Debug)]
pub struct Case {
    pub name: String,
    /// Shared by the cases that have the file's.
    pub settings: Arc<BTreeMap<String, String>>,
    pub(super) computer: String,
    pub(super) now: Timestamp,
    pub(super) state: BTreeMap<String, Entry>,
    pub(super) refused: Option<String>,
    /// A case without steps has one, which is itself.
    pub(super) turns: Vec<Turn>,
}

/// One step of a case.
#[derive(Debug)]
pub(super) struct Turn {
    pub(super) after: Duration,
    pub(super) times: u32,
    pub(super) state_full: Option<bool>,
    pub(super) scene: Scene,
    pub(super) expected: Expectations,
}

/// What is asked about. A step shares the parts that it does not give with its case.
#[derive(Clone, Debug)]
pub(super) struct Scene {
    pub(super) sample: Arc<Sample>,
    pub(super) hops: Arc<[Hop]>,
    pub(super) passage: Arc<Passage>,
}

#[derive(Debug)]
pub(super) struct Expectations {
    pub(super) admit: Option<Expected<Admission>>,
    pub(super) route: Option<Expected<Choice>>,
    pub(super) arrive: Option<Expected<Admission>>,
    pub(super) reports: Option<Expected<Reports>>,
    pub(super) edited: Option<Edited>,
    pub(super) copies: Option<Vec<Copied>>,
    pub(super) stored: BTreeMap<String, Entry>,
    pub(super) metrics: BTreeMap<String, Figure>,
    pub(super) log: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cases {
    #[serde(default)]
    settings: Settings,
    #[serde(default)]
    case: Vec<Spanned<Box<Written>>>,
}

/// A case or a step. One type has the keys of both, since serde cannot refuse unknown keys of a
/// type that is flattened.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    name: Option<String>,
    settings: Option<Settings>,
    computer: Option<String>,
    now: Option<Value>,
    state: BTreeMap<String, Entry>,
    refused: Option<String>,
    #[expect(clippy::vec_box, reason = "it is large, and a short file can have very many")]
    step: Vec<Box<Written>>,

    message: Option<WrittenMessage>,
    hops: Option<Vec<WrittenHop>>,
    event: Option<Passage>,

    #[serde(deserialize_with = "sample::duration")]
    after: Option<Duration>,
    #[serde(with = "lenient")]
    times: Option<u32>,
    #[serde(with = "lenient")]
    state_full: Option<bool>,
    admit: Option<Expected<Admission>>,
    route: Option<Expected<Choice>>,
    arrive: Option<Expected<Admission>>,
    reports: Option<Expected<Reports>>,
    edited: Option<Edited>,
    copies: Option<Vec<Copied>>,
    stored: BTreeMap<String, Entry>,
    metrics: BTreeMap<String, Figure>,
    log: Option<String>,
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
    let resolve = |case: Spanned<Box<Written>>| {
        // Counted on from the case before.
        line += text::line_at(&source[offset..], case.span().start - offset) - 1;
        offset = case.span().start;
        let case = case.into_inner().resolve(line, &settings);
        case.map_err(|cause| error!(InvalidArgument, "the case at line {line}: {cause}"))
    };
    file.case.into_iter().map(resolve).collect()
}

impl Written {
    fn resolve(mut self, line: usize, settings: &Arc<BTreeMap<String, String>>) -> Result<Case> {
        if self.refused.is_some() && (self.expects_of_calls() || !self.step.is_empty()) {
            refuse!(InvalidArgument, "a plugin that has `refused` decides nothing; make two cases");
        }
        let computer = self.computer.take().unwrap_or_else(|| "shop1".into());
        let now = sample::time(self.now.take().unwrap_or_else(|| "2026-01-05T12:00:00Z".into()))?;
        let scene = Scene {
            sample: self.message.take().unwrap_or_default().resolve(&computer)?.into(),
            hops: sample::hops(self.hops.take())?.into(),
            passage: self.event.take().unwrap_or_default().into(),
        };
        let (name, own, refused) = (self.name.take(), self.settings.take(), self.refused.take());
        let (state, steps) = (std::mem::take(&mut self.state), std::mem::take(&mut self.step));
        check_state(&state)?;
        let turns = if steps.is_empty() {
            vec![self.turn(&computer, &scene)?]
        } else if self.expects_of_calls() || self.log.is_some() || self.paces() {
            refuse!(
                InvalidArgument,
                "it has steps, so put its expectations, `after`, `times` and `state_full` in those"
            );
        } else {
            let turn = |(step, number): (Box<Self>, u32)| {
                let turn = step.turn(&computer, &scene);
                turn.map_err(|cause| error!(InvalidArgument, "step {number}: {cause}"))
            };
            steps.into_iter().zip(1..).map(turn).collect::<Result<_>>()?
        };
        Ok(Case {
            name: name.unwrap_or_else(|| format!("the case at line {line}")),
            settings: own.map_or_else(|| settings.clone(), |own| Arc::new(own.0)),
            computer,
            now,
            state,
            refused,
            turns,
        })
    }

    fn expects_of_calls(&self) -> bool {
        let decides = self.admit.is_some() || self.route.is_some() || self.arrive.is_some();
        let acts = self.edited.is_some() || self.copies.is_some();
        decides || self.reports.is_some() || acts || self.stored.len() + self.metrics.len() > 0
    }

    fn paces(&self) -> bool {
        self.after.is_some() || self.times.is_some() || self.state_full.is_some()
    }

    fn turn(self, computer: &str, of_case: &Scene) -> Result<Turn> {
        for (key, given) in [
            ("name", self.name.is_some()),
            ("settings", self.settings.is_some()),
            ("computer", self.computer.is_some()),
            ("now", self.now.is_some()),
            ("state", !self.state.is_empty()),
            ("refused", self.refused.is_some()),
            ("step", !self.step.is_empty()),
        ] {
            if given {
                refuse!(InvalidArgument, "`{key}` belongs to the case; put it before the steps");
            }
        }
        let times = self.times.unwrap_or(1);
        if !(1..=TIMES_MAX).contains(&times) {
            refuse!(InvalidArgument, "`times` must be from 1 to {TIMES_MAX}, not {times}");
        }
        let mut scene = of_case.clone();
        if let Some(message) = self.message {
            scene.sample = message.resolve(computer)?.into();
        }
        if self.hops.is_some() {
            scene.hops = sample::hops(self.hops)?.into();
        }
        if let Some(event) = self.event {
            scene.passage = event.into();
        }
        let Self { admit, route, arrive, reports, edited, copies, stored, metrics, log, .. } = self;
        let expected =
            Expectations { admit, route, arrive, reports, edited, copies, stored, metrics, log };
        let after = self.after.unwrap_or_default();
        Ok(Turn { after, times, state_full: self.state_full, scene, expected })
    }
}

fn check_state(entries: &BTreeMap<String, Entry>) -> Result<()> {
    let (mut access, state) =
        (Access::new("".into(), u64::MAX, Timestamp::default()), State::default());
    for (key, entry) in entries {
        if access.set(&state, key, entry.value.clone().unwrap_or_default().into(), None).is_err() {
            refuse!(
                InvalidArgument,
                "the state cannot hold {key:?}; a key has 1 to 256 bytes, and a value at most 16 KiB"
            );
        }
    }
    Ok(())
}
