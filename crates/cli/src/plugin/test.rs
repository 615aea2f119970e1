//! `postroad plugin test`.

use std::path::PathBuf;

use clap::Args;
use postroad_plugin::{
    Compiler,
    cases::{self, Case, Step},
};
use serde_json::json;

use super::{read_component, replay::Replay, tuning::Tuning, unusable};
use crate::{
    failure::{Failure, Outcome, Status},
    output::{Output, count},
};

#[derive(Args)]
pub(super) struct Test {
    /// The .wasm file that `plugin build` wrote
    component: PathBuf,
    /// Files of sample messages and the decisions they should get [default: cases.toml beside
    /// the component, or else a few built-in messages]
    cases: Vec<PathBuf>,
    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten)]
    replay: Replay,
}

impl Test {
    pub(super) fn run(self, output: Output) -> Outcome {
        let refused = |cause| unusable(&self.component, cause);
        let options = self.tuning.options()?;
        postroad_plugin::check_options("test", &options).map_err(refused)?;
        if self.replay.replay.is_some() {
            return self.replay.run(&self.component, options, output);
        }
        let bytes = read_component(&self.component)?;
        let cases = self.read_cases(output)?;
        let component = Compiler::Child.compile(&bytes, &|| false).map_err(refused)?;

        let (mut failed, mut printed) = (0, Ok(()));
        for case in &cases {
            let outcome = case.run(&component, &options);
            failed += u64::from(!outcome.failures.is_empty());
            // The exit status tells of every case, even if the reader has left.
            printed = printed.and_then(|()| print(output, case, &outcome));
        }
        let all = count(cases.len() as u64, "case");
        if failed > 0 {
            let message = format!("{failed} of {all} failed");
            return Err(Failure::new(Status::Failed, "cases_failed", message));
        }
        printed.and_then(|()| output.say(format!("{all} passed.")))
    }

    fn read_cases(&self, output: Output) -> Outcome<Vec<Case>> {
        let beside = [self.component.with_file_name(cases::FILE_NAME)];
        let files = match &self.cases[..] {
            [] if beside[0].exists() => &beside,
            [] => {
                let beside = beside[0].display();
                output.hint(format!("There is no {beside}, so these are built-in samples."));
                return Ok(cases::samples());
            }
            files => files,
        };
        let read: Result<Vec<_>, _> = files.iter().map(|file| cases::read(file)).collect();
        Ok(read?.into_iter().flatten().collect())
    }
}

fn print(output: Output, case: &Case, outcome: &cases::Outcome) -> Outcome {
    let passed = outcome.failures.is_empty();
    let calls = outcome.steps.iter().map(|Step { number, call, decision, effects, fuel, log }| {
        let lines = log.lines.iter();
        let lines = lines.map(|line| json!({ "level": line.level.to_string(), "text": line.text }));
        json!({
            "step": number, "call": call, "decision": decision, "effects": effects, "fuel": fuel,
            "log": lines.collect::<Vec<_>>(), "log_dropped": log.dropped,
        })
    });
    let item = json!({
        "case": case.name, "passed": passed,
        "calls": calls.collect::<Vec<_>>(), "failures": outcome.failures,
    });
    output.done(&item, format!("{:6}{}", if passed { "ok" } else { "FAIL" }, case.name))?;
    for Step { number, call, decision, effects, fuel, log } in &outcome.steps {
        let number = number.map(|number| format!("{number}. ")).unwrap_or_default();
        output.say(format!("        {number}{call}: {decision}  [fuel {fuel}]"))?;
        effects.iter().try_for_each(|effect| output.say(format!("          {effect}")))?;
        for line in &log.lines {
            output.say(format!("          {}: {}", line.level, line.text))?;
        }
        if log.dropped > 0 {
            output.say(format!("          and {} past the limit", count(log.dropped, "line")))?;
        }
    }
    outcome.failures.iter().try_for_each(|failure| output.say(format!("        {failure}")))
}
