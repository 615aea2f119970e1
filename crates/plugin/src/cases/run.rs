//! Takes the steps of one case, with one state and one clock.

use std::sync::Arc;

use postroad_model::inquiry::{Access, CopyOrder, Slot, State, StateKey, Subject};
use postroad_model::{PluginKind, Timestamp};

use super::effects::{Entry, describe_copy, differences};
use super::expect::Expected;
use super::file::{Case, Expectations, Turn};
use super::outcome::{Outcome, Step};
use crate::question::{Effects, Measure, Question, Topic};
use crate::{Answer, Moment, Patience, Plugin};

pub(super) struct Run<'a> {
    plugin: &'a Plugin,
    kind: PluginKind,
    store: Arc<str>,
    quota: u64,
    state: State,
    now: Timestamp,
    messages: u64,
}

/// What came of asking about one message.
#[derive(Default)]
struct Round {
    outcome: Outcome,
    edited: Option<Arc<Subject>>,
    copies: Vec<CopyOrder>,
}

impl<'a> Run<'a> {
    pub(super) fn new(case: &Case, plugin: &'a Plugin, store: Arc<str>, quota: u64) -> Self {
        let (kind, state) = (plugin.info().kind, State::default());
        let mut run = Self { plugin, kind, store, quota, state, now: case.now, messages: 0 };
        for (key, Entry { value, lifetime }) in &case.state {
            let expires_at = run.now.deadline(*lifetime);
            run.put(key, value.clone().map(|value| Slot { value: value.into(), expires_at }));
        }
        run
    }

    fn put(&mut self, key: &str, slot: Option<Slot>) {
        self.state.put(&StateKey { store: self.store.clone(), key: key.into() }, slot);
    }

    /// Of a step that is repeated, only the last round is shown, or the first that fails.
    pub(super) fn take(&mut self, turn: &Turn) -> Outcome {
        self.now = self.now + turn.after;
        if let Some(is_full) = turn.state_full {
            // The whole quota, under a key that is too long for a plugin to use.
            let value = || vec![0; self.quota as usize].into();
            let filler = is_full.then(|| Slot { value: value(), expires_at: Timestamp::NEVER });
            self.put(&"-".repeat(1000), filler);
        }
        let mut outcome = Outcome::default();
        for round in 1..=turn.times {
            outcome = self.round(turn);
            if !outcome.failures.is_empty() {
                if turn.times > 1 {
                    let which = format!(", at message {round} of {}", turn.times);
                    outcome.failures.iter_mut().for_each(|failure| *failure += &which);
                }
                return outcome;
            }
        }
        self.check_totals(&turn.expected, &mut outcome.failures);
        outcome
    }

    fn round(&mut self, Turn { scene, expected, .. }: &Turn) -> Outcome {
        self.messages += 1;
        let subject = scene.sample.subject(self.messages, self.now);
        let mut round = Round::default();
        let Expectations { admit, route, arrive, reports, .. } = expected;
        let names_none = admit.is_none() && route.is_none() && arrive.is_none();
        if self.kind == PluginKind::Router {
            if reports.is_some() {
                round.outcome.fail("expected `reports`, which a router does not decide".into());
            }
            let unsent = Subject { id: None, hop_count: 0, ..subject.clone() };
            let departure = Topic::Route(scene.hops.clone());
            self.ask(&mut round, Topic::Admit, unsent, admit, names_none);
            self.ask(&mut round, departure, subject.clone(), route, names_none);
            self.ask(&mut round, Topic::Arrive, subject.clone(), arrive, names_none);
        } else {
            if !names_none {
                let failure =
                    "expected `admit`, `route` or `arrive`, which a report policy does not decide";
                round.outcome.fail(failure.into());
            }
            let traced = Subject { draft: subject.draft.clone().trace(true), ..subject.clone() };
            self.ask(&mut round, Topic::Decide(scene.passage.clone()), traced, reports, true);
        }

        let Round { mut outcome, edited, copies } = round;
        if let Some(expected) = &expected.edited {
            let after = edited.as_deref().unwrap_or(&subject);
            outcome.failures.extend(expected.failures(&subject.draft, &after.draft));
        }
        if let Some(expected) = &expected.copies
            && (expected.len() != copies.len()
                || expected.iter().any(|copy| !copies.contains(&copy.0))
                || copies.iter().any(|copy| expected.iter().all(|it| it.0 != *copy)))
        {
            let all = Vec::from_iter(expected.iter().map(|copy| describe_copy(&copy.0))).join(", ");
            outcome.fail(if all.is_empty() {
                "expected no copies".into()
            } else {
                format!("expected copies for exactly {all}")
            });
        }
        outcome
    }

    /// Asks if an answer is expected, or `anyway` if the plugin wants the question.
    fn ask<T>(
        &mut self,
        round: &mut Round,
        topic: Topic,
        subject: Subject,
        expected: &Option<Expected<T>>,
        anyway: bool,
    ) {
        let (name, follows_redirects) = match topic {
            Topic::Admit => ("admit", true),
            Topic::Arrive => ("arrive", true),
            Topic::Route(_) => ("route", false),
            Topic::Decide(_) => ("reports", false),
        };
        let (wanted, is_redirected) =
            (self.plugin.wanted(), follows_redirects && subject.redirected_from.is_some());
        let is_wanted = wanted.has(&topic) && (wanted.after_redirect || !is_redirected);
        if expected.is_none() && !(anyway && is_wanted) {
            return;
        }
        let mut step = Step::new(name);
        let outcome = if is_wanted {
            let moment = Moment { now: self.now, wall: self.now };
            let (subject, state) = (Arc::new(subject), self.state.clone());
            let question = Question { topic, subject, state, moment, patience: Patience::Full };
            let call = self.plugin.ask(&question);
            (step.fuel, step.log) = (call.fuel, call.log);
            if let Ok(answer) = &call.outcome {
                step.effects =
                    self.carry_out(answer.as_ref(), call.effects, &question.subject, round);
            }
            call.outcome
        } else {
            step.effects.push("not asked, since it does not want the question".into());
            Ok(None)
        };
        match expected {
            Some(expected) if !expected.is_met_by(&outcome) => {
                round.outcome.fail(format!("expected `{expected}` from {name}"));
            }
            None if outcome.is_err() => {
                round.outcome.fail(format!("expected no fault from {name}"))
            }
            _ => {}
        }
        step.decision = match &outcome {
            Ok(None) => "default".into(),
            Ok(Some(answer)) => answer.to_string(),
            Err(fault) => format!("fault {fault}"),
        };
        round.outcome.steps.push(step);
    }

    /// Keeps what a computer would, and describes it.
    fn carry_out(
        &mut self,
        answer: Option<&Answer>,
        mut effects: Effects,
        before: &Subject,
        round: &mut Round,
    ) -> Vec<String> {
        let mut lines = Vec::new();
        if !matches!(answer, Some(Answer::Reject(_))) {
            if let Some(after) = effects.edited.take() {
                let edits = differences(&before.draft, &after.draft).into_iter();
                lines.extend(edits.map(|(name, value)| format!("edited {name}: {value}")));
                round.edited = Some(after);
            }
            lines
                .extend(effects.copies.iter().map(|copy| format!("copy: {}", describe_copy(copy))));
            round.copies.append(&mut effects.copies);
        }
        for (key, slot) in effects.access.iter().flat_map(Access::writes) {
            lines.push(format!(
                "stored {:?}: {}",
                key.key,
                Entry::of(slot.clone(), self.now).describe()
            ));
            self.state.put(&key, slot);
        }
        lines.extend(effects.measures.iter().map(|measure| match measure {
            Measure::Count(name, amount) => format!("counter {name}: +{amount}"),
            Measure::Gauge(name, value) => format!("gauge {name}: {value}"),
        }));
        if let Some(tally) = self.plugin.tally(answer, &mut effects) {
            tally.0();
        }
        lines
    }

    fn check_totals(&self, expected: &Expectations, failures: &mut Vec<String>) {
        let mut access = Access::new(self.store.clone(), self.quota, self.now);
        for (key, entry) in &expected.stored {
            let found = Entry::of(access.get(&self.state, key), self.now);
            if !entry.is_met_by(&found) {
                let (entry, found) = (entry.describe(), found.describe());
                failures.push(format!("expected the key {key:?} to be {entry}, but it is {found}"));
            }
        }
        let info = self.plugin.info();
        for (name, figure) in &expected.metrics {
            let gauge = || info.gauges.get(name).and_then(serde_json::Number::as_f64);
            let found =
                info.counters.get(name).map(|sum| *sum as f64).or_else(gauge).unwrap_or(0.0);
            if found != figure.0 {
                failures.push(format!(
                    "expected the metric {name} to be {}, but it is {found}",
                    figure.0
                ));
            }
        }
    }
}
