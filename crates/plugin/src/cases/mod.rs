//! Runs a component on sample messages, and compares its decisions with those expected.

mod expect;
mod file;

use std::sync::Arc;

use postroad_model::inquiry::{State, Subject};
use postroad_model::{PluginKind, PluginOptions};

pub use self::file::{Case, parse, read};
use crate::question::{Question, Topic};
use crate::{Answer, Call, Component, LoadError, Log, Moment, Patience, Plugin, Prepared};

/// Where `plugin test` looks for cases, beside the component, when it is given none.
pub const FILE_NAME: &str = "cases.toml";

/// Cases that suit any plugin, and expect only that it does not fault.
pub fn samples() -> Vec<Case> {
    parse(include_bytes!("samples.toml")).expect("the samples are well formed")
}

/// What came of one case.
#[derive(Debug)]
pub struct Outcome {
    pub steps: Vec<Step>,
    /// Each expectation that was not met, as a sentence.
    pub failures: Vec<String>,
}

/// One call to the plugin.
#[derive(Debug)]
pub struct Step {
    /// `configure`, `admit`, `route` or `reports`.
    pub call: &'static str,
    /// In the words that a case would use to expect it.
    pub decision: String,
    pub fuel: u64,
    pub log: Log,
}

impl Case {
    /// Runs the case on a new instance, so that no case depends on another. The settings in
    /// `options` override the case's.
    pub fn run(&self, component: &Component, options: &PluginOptions) -> Outcome {
        let mut outcome = Outcome { steps: Vec::new(), failures: Vec::new() };
        if let Some(plugin) = self.configure(component, options, &mut outcome) {
            match component.kind() {
                PluginKind::Router => self.ask_router(&plugin, &mut outcome),
                _ => self.ask_report_policy(&plugin, &mut outcome),
            }
        }
        if let Some(wanted) = &self.expected.log {
            let mut lines = outcome.steps.iter().flat_map(|step| &step.log.lines);
            if !lines.any(|line| line.text.contains(wanted)) {
                outcome.failures.push(format!("expected a log line with `{wanted}`"));
            }
        }
        outcome
    }

    fn configure(
        &self,
        component: &Component,
        options: &PluginOptions,
        to: &mut Outcome,
    ) -> Option<Plugin> {
        let mut options = options.clone();
        options.settings = (*self.settings).clone().into_iter().chain(options.settings).collect();
        let prepared = Prepared { name: "test".into(), component: component.clone(), options };
        let Call { outcome: plugin, fuel, log, .. } = Plugin::start(prepared, &self.computer);
        let decision = match &plugin {
            Ok(_) => "accepted".into(),
            Err(LoadError::Settings(reason)) => format!("refused {reason}"),
            Err(error) => format!("fault {error}"),
        };
        match (&plugin, &self.expected.refused) {
            (Ok(_), None) => {}
            (Err(LoadError::Settings(reason)), Some(wanted)) if reason.contains(wanted) => {}
            (_, Some(wanted)) => to.failures.push(format!("expected a refusal with `{wanted}`")),
            (Err(_), None) => to.failures.push("expected it to accept the settings".into()),
        }
        if plugin.is_err() || !log.lines.is_empty() {
            to.steps.push(Step { call: "configure", decision, fuel, log });
        }
        plugin.ok()
    }

    fn ask_router(&self, plugin: &Plugin, outcome: &mut Outcome) {
        let expected = &self.expected;
        if expected.reports.is_some() {
            outcome.failures.push("expected `reports`, which a router does not decide".into());
        }
        if expected.admit.is_some() || expected.route.is_none() {
            let mut subject = self.subject();
            (subject.id, subject.hop_count) = (None, 0);
            let call = self.ask(plugin, Topic::Admit, subject);
            outcome.record("admit", call, expected.admit.as_ref());
        }
        if expected.route.is_some() || expected.admit.is_none() {
            let call = self.ask(plugin, Topic::Route(self.hops.clone()), self.subject());
            outcome.record("route", call, expected.route.as_ref());
        }
    }

    fn ask_report_policy(&self, plugin: &Plugin, outcome: &mut Outcome) {
        if self.expected.admit.is_some() || self.expected.route.is_some() {
            let failure = "expected `admit` or `route`, which a report policy does not decide";
            outcome.failures.push(failure.into());
        }
        let mut subject = self.subject();
        subject.draft.trace = true;
        let call = self.ask(plugin, Topic::Decide(self.passage.clone()), subject);
        outcome.record("reports", call, self.expected.reports.as_ref());
    }

    fn ask(&self, plugin: &Plugin, topic: Topic, subject: Subject) -> Call<Option<Answer>> {
        if !plugin.wanted().has(&topic) {
            return Call::not_made(()).map(|_: Result<(), ()>| Ok(None));
        }
        let (subject, moment) = (Arc::new(subject), Moment { now: self.now, wall: self.now });
        plugin.ask(&Question {
            topic,
            subject,
            state: State::default(),
            moment,
            patience: Patience::Full,
        })
    }
}

impl Outcome {
    fn record<T>(
        &mut self,
        name: &'static str,
        call: Call<Option<Answer>>,
        expected: Option<&expect::Expected<T>>,
    ) {
        match expected {
            Some(expected) if !expected.is_met_by(&call.outcome) => {
                self.failures.push(format!("expected `{expected}` from {name}"));
            }
            None if call.outcome.is_err() => {
                self.failures.push(format!("expected no fault from {name}"));
            }
            _ => {}
        }
        let decision = match &call.outcome {
            Ok(None) => "default".into(),
            Ok(Some(answer)) => answer.to_string(),
            Err(fault) => format!("fault {fault}"),
        };
        self.steps.push(Step { call: name, decision, fuel: call.fuel, log: call.log });
    }
}
