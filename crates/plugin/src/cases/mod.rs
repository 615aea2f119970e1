//! Runs a component on sample messages, and compares what it does with what is expected.

mod effects;
mod expect;
mod file;
mod outcome;
mod run;
mod sample;

use postroad_model::PluginOptions;

pub use self::file::{Case, parse, read};
pub use self::outcome::{Outcome, Step};
use self::run::Run;
use crate::limits::Limits;
use crate::{Call, Component, LoadError, Plugin, Prepared, state_name};

/// Where `plugin test` looks for cases, beside the component, when it is given none.
pub const FILE_NAME: &str = "cases.toml";

const PLUGIN_NAME: &str = "test";

/// Cases that suit any plugin, and expect only that it does not fault.
pub fn samples() -> Vec<Case> {
    parse(include_bytes!("samples.toml")).expect("the samples are well formed")
}

impl Step {
    fn new(call: &'static str) -> Self {
        Self { call, ..Self::default() }
    }
}

impl Outcome {
    fn fail(&mut self, failure: String) {
        self.failures.push(failure);
    }
}

impl Case {
    /// Runs the case on a new instance and state, so that no case depends on another. The settings
    /// in `options` override the case's.
    pub fn run(&self, component: &Component, options: &PluginOptions) -> Outcome {
        let mut outcome = Outcome::default();
        let plugin = self.configure(component, options, &mut outcome);
        let (store, quota) =
            (state_name(PLUGIN_NAME, options.shadow), Limits::of(options).state_bytes);
        let mut run = plugin.as_ref().map(|plugin| Run::new(self, plugin, store.into(), quota));
        // The first step's log includes that of `configure`.
        let mut first_call = 0;
        for (turn, number) in self.turns.iter().zip(1..) {
            let number = (self.turns.len() > 1).then_some(number);
            let Outcome { steps, mut failures } =
                run.as_mut().map(|run| run.take(turn)).unwrap_or_default();
            outcome.steps.extend(steps.into_iter().map(|step| Step { number, ..step }));
            let mut lines = outcome.steps[first_call..].iter().flat_map(|step| &step.log.lines);
            if let Some(wanted) = &turn.expected.log
                && !lines.any(|line| line.text.contains(wanted))
            {
                failures.push(format!("expected a log line with `{wanted}`"));
            }
            first_call = outcome.steps.len();
            let place = number.map(|number| format!("step {number}: ")).unwrap_or_default();
            outcome.failures.extend(failures.into_iter().map(|failure| place.clone() + &failure));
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
        let prepared = Prepared { name: PLUGIN_NAME.into(), component: component.clone(), options };
        let Call { outcome: plugin, fuel, log, .. } = Plugin::start(prepared, &self.computer);
        let decision = match &plugin {
            Ok(_) => "accepted".into(),
            Err(LoadError::Settings(reason)) => format!("refused {reason}"),
            Err(error) => format!("fault {error}"),
        };
        match (&plugin, &self.refused) {
            (Ok(_), None) => {}
            (Err(LoadError::Settings(reason)), Some(wanted)) if reason.contains(wanted) => {}
            (_, Some(wanted)) => to.fail(format!("expected a refusal with `{wanted}`")),
            (Err(_), None) => to.fail("expected it to accept the settings".into()),
        }
        if plugin.is_err() || !log.lines.is_empty() {
            to.steps.push(Step { decision, fuel, log, ..Step::new("configure") });
        }
        plugin.ok()
    }
}
