//! `postroad plugin test --replay`.

use std::path::{Path, PathBuf};

use clap::Args;
use postroad_model::{Error, PluginOptions, ReplayLine, Result, error, internal::Host, text};
use postroad_plugin::{
    Compiler, Component, Prepared,
    replay::{self, Player, Summary, Totals},
};
use serde_json::Value;

use super::{read_component, tuning, unusable};
use crate::{
    failure::{Failure, Outcome, Status},
    input::{Input, Line, Lines},
    messages::{EXPORTED_LINE_BYTES, exported},
    output::{self, Columns, Output, Progress, count},
    values,
};

const DECISIONS: &Columns = &[
    ("QUESTION", "question"),
    ("DECISION", "decision"),
    ("TARGET", "target"),
    ("MESSAGES", "count"),
    ("EXAMPLES", "examples"),
];

const DIFFERENCES: &Columns = &[
    ("QUESTION", "question"),
    ("DIFFERS IN", "kind"),
    ("OTHER BUILD", "before"),
    ("THIS BUILD", "after"),
    ("MESSAGES", "count"),
    ("EXAMPLES", "examples"),
];

const FUEL: &Columns = &[
    ("BUILD", "build"),
    ("QUESTION", "question"),
    ("CALLS", "calls"),
    ("MEAN FUEL", "mean"),
    ("MOST FUEL", "most"),
    ("AT LINE", "most_at_line"),
];

#[derive(Args)]
#[command(next_help_heading = "Replay")]
#[group(skip)]
pub(super) struct Replay {
    /// Run the messages that `export` wrote, in place of cases, and sum up the decisions; - is
    /// standard input
    #[arg(long, value_name = "FILE", conflicts_with = "cases")]
    pub(super) replay: Option<PathBuf>,
    /// Sum up the differences from this other build
    #[arg(long, value_name = "COMPONENT", requires = "replay")]
    against: Option<PathBuf>,
    /// A setting for the other build, which then gets none of --set; may be repeated, or '' for
    /// no settings. Without --against, the other build is the same component
    #[arg(long, value_name = "KEY=VALUE", requires = "replay", value_parser = setting_or_none)]
    against_set: Vec<Option<(String, String)>>,
    /// The computer that the plugin is told it runs on [default: the first message's target]
    #[arg(long = "as", value_name = "NAME", requires = "replay", value_parser = values::computer_name)]
    computer: Option<String>,
    /// A next hop to offer to `route`; may be repeated, and the first is the default
    #[arg(long = "hop", value_name = "NAME", requires = "replay", default_value = "hub")]
    #[arg(value_delimiter = ',', value_parser = values::computer_name)]
    hops: Vec<String>,
    /// Show the plugin's words for rejections and faults, which may quote a body
    #[arg(long, requires = "replay")]
    reasons: bool,
}

fn setting_or_none(text: &str) -> Result<Option<(String, String)>> {
    (!text.is_empty()).then(|| tuning::setting(text)).transpose()
}

impl Replay {
    pub(super) fn run(&self, path: &Path, options: PluginOptions, output: Output) -> Outcome {
        let input = Input::open(self.replay.as_deref())?;
        let lines = Lines::new(&input.file, &input.name, EXPORTED_LINE_BYTES).flatten();
        let mut messages = lines.filter_map(|line| read(line, &input.name).transpose());
        let Some(first) = messages.next().transpose()? else {
            let name = &input.name;
            let problem =
                format!("{name} has no messages; give a file that `postroad export` wrote");
            return Err(error!(InvalidArgument, "{problem}").into());
        };
        let mut replay = self.start(path, options, &first.1)?;

        let mut progress = Progress::new(output, "Replaying", None);
        for message in [Ok(first)].into_iter().chain(messages) {
            let (line, message) = message?;
            replay.take(line, message);
            progress.advance(1);
        }
        drop(progress);

        let summary = replay.finish();
        // The exit status tells of the replay, even if the reader has left.
        let printed = print(output, &summary);
        self.judge(&summary).and(printed)
    }

    fn start(
        &self,
        path: &Path,
        options: PluginOptions,
        first: &ReplayLine,
    ) -> Outcome<replay::Replay> {
        let computer = self.computer.clone().unwrap_or_else(|| {
            match first.subject.destination.locator().host() {
                Some(Host::Name(name)) => name,
                _ => first.subject.source_computer.to_string(),
            }
        });
        let start = |path: &Path, component, options| {
            let prepared = Prepared { name: "test".into(), component, options };
            Player::start(prepared, &computer).map_err(|cause| unusable(path, cause))
        };
        let mut other_options = options.clone();
        if !self.against_set.is_empty() {
            other_options.settings =
                tuning::by_key("--against-set", self.against_set.iter().flatten())?;
        }
        let component = compile(path)?;
        let other = match &self.against {
            Some(path) => Some((path.as_path(), compile(path)?)),
            None => (!self.against_set.is_empty()).then(|| (path, component.clone())),
        };
        if let Some((other_path, other)) =
            other.as_ref().filter(|it| it.1.kind() != component.kind())
        {
            let (name, kind, wanted) = (other_path.display(), other.kind(), component.kind());
            return Err(Failure::usage(format!(
                "--against: {name} is a {kind}; give another {wanted}"
            )));
        }
        let build = start(path, component, options)?;
        let other = other.map(|(path, component)| start(path, component, other_options));
        let other = other.transpose().map_err(|error| {
            Error::new(
                error.kind(),
                format!("for the other build, {error}; --against-set gives its settings"),
            )
        })?;
        Ok(replay::Replay::new(build, other, &self.hops, self.reasons))
    }

    fn judge(&self, Summary { messages, build, differing, .. }: &Summary) -> Outcome {
        let all = count(*messages, "message");
        let (code, message) = if build.faults > 0 {
            let advice = if self.reasons { "" } else { "; --reasons shows why" };
            (
                "replay_faults",
                format!("the plugin had {} on {all}{advice}", count(build.faults, "fault")),
            )
        } else if *differing > 0 {
            ("replay_differs", format!("the builds differ on {differing} of {all}"))
        } else {
            return Ok(());
        };
        Err(Failure::new(Status::Failed, code, message))
    }
}

fn compile(path: &Path) -> Result<Component> {
    Compiler::Child
        .compile(&read_component(path)?, &|| false)
        .map_err(|cause| unusable(path, cause))
}

fn read(Line { number, text }: Line, file: &str) -> Result<Option<(u64, ReplayLine)>> {
    let message = text.and_then(|text| exported::<ReplayLine>(&text)).and_then(|message| {
        message.map(|line| line.subject.draft.check().map(|()| (number, line))).transpose()
    });
    message.map_err(|error| {
        let problem = match error.message().split_once(": ") {
            // The error would quote the body.
            Some((field @ ("text" | "body_base64"), _)) => {
                format!("{field} is damaged; export the message again")
            }
            _ => error.to_string(),
        };
        Error::new(error.kind(), format!("{file}, line {number}: {problem}"))
    })
}

fn print(output: Output, summary: &Summary) -> Outcome {
    if output.json {
        return output.done(summary, "");
    }
    let Summary { messages, out_of_order, build, against, differing, differences } = summary;
    let rows = |all: Value| all.as_array().cloned().unwrap_or_default();
    let table = |rows: Vec<Value>, columns| match rows.is_empty() {
        true => Ok(()),
        false => output::print(&(output::table(&rows, columns) + "\n")),
    };
    table(rows(output::to_value(differences)), DIFFERENCES)?;
    let shown =
        build.decisions.iter().filter(|row| against.is_none() || row.what.decision == "fault");
    table(shown.map(output::to_value).collect(), DECISIONS)?;
    let fuel = |totals: &Totals, name: &str| {
        let mut all = rows(output::to_value(&totals.fuel));
        all.iter_mut().for_each(|row| row["build"] = against.as_ref().map(|_| name).into());
        all
    };
    let others = against.iter().flat_map(|totals| fuel(totals, "other"));
    table(fuel(build, "this").into_iter().chain(others).collect(), FUEL)?;

    build
        .counters
        .iter()
        .try_for_each(|(name, sum)| output.say(format!("Counter {name}: {sum}")))?;
    build.gauges.iter().try_for_each(|(name, last)| output.say(format!("Gauge {name}: {last}")))?;
    if build.state_keys > 0 {
        let (keys, size) = (count(build.state_keys, "key"), text::size(build.state_bytes));
        output.say(format!("The state ended with {keys}, of {size}."))?;
    }
    if *out_of_order > 0 {
        let some = count(*out_of_order, "message");
        output.say(format!(
            "The file has {some} out of the order of sending. For the state, time did not go back."
        ))?;
    }
    let differ = against
        .as_ref()
        .map(|_| format!(" and {} on which the builds differ", count(*differing, "message")));
    let (all, faults) = (count(*messages, "message"), count(build.faults, "fault"));
    output.say(format!("Replayed {all}, with {faults}{}.", differ.unwrap_or_default()))
}
