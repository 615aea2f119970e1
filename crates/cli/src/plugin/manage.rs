//! `postroad plugin load`, `list` and `unload`.

use std::path::PathBuf;

use clap::Args;
use postroad_model::PluginInfo;
use serde_json::{Value, json};

use super::{read_component, tuning::Tuning, unusable, usual_name};
use crate::{
    context::Context,
    failure::Outcome,
    manage::{Answer, Targets},
    output::{self, Columns},
};

const PLUGINS: &Columns = &[
    ("PLUGIN", "name"),
    ("KIND", "kind"),
    ("SHADOW", "shadow"),
    ("ORDER", "order"),
    ("ASKED", "questions"),
    ("CALLS", "calls"),
    ("FAULTS", "faults"),
    ("LATE", "late"),
    ("TIME", "time_seconds"),
    ("SHA256", "sha256"),
    ("DECISIONS", "decisions"),
    ("ERROR", "error"),
];

/// Enough of a digest for a person to tell two builds apart.
const DIGITS_SHOWN: usize = 12;

#[derive(Args)]
pub(super) struct Load {
    /// The .wasm file that `plugin build` wrote
    file: PathBuf,
    /// What to call it [default: the file's name, without .wasm]
    #[arg(long)]
    name: Option<String>,
    /// Plugins are asked from the lowest order up, and by name within one order
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    order: i32,
    /// Only count what it would do, for `plugin list` to show; nothing of it is carried out
    #[arg(long)]
    shadow: bool,
    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten)]
    targets: Targets,
}

impl Load {
    pub(super) async fn run(self, context: &Context) -> Outcome {
        let options = self.tuning.options()?.order(self.order).shadow(self.shadow);
        let component = read_component(&self.file)?;
        let name = self.name.unwrap_or_else(|| usual_name(&self.file));
        postroad_plugin::check_options(&name, &options).map_err(|e| unusable(&self.file, e))?;
        let load = self.targets.each(context, async |client| {
            let plugin = client.load_plugin(&name, &component, options.clone()).await?;
            let how = if plugin.options.shadow {
                " as a shadow, whose answers are only counted"
            } else {
                ""
            };
            let sentence = format!("Loaded the {} {}{how}.", plugin.kind, plugin.name);
            Ok(Answer::done(for_programs(&plugin), sentence))
        });
        load.await
    }
}

#[derive(Args)]
pub(super) struct List {
    #[command(flatten)]
    targets: Targets,
}

impl List {
    pub(super) async fn run(self, context: &Context) -> Outcome {
        let list = self.targets.each(context, async |client| {
            let row = if context.output.json { for_programs } else { for_people };
            Ok(Answer::table(
                client.plugins().await?.iter().map(row),
                PLUGINS,
                "There are no plugins.",
            ))
        });
        list.await
    }
}

/// With the fields that a computer leaves out when they are not set.
fn for_programs(plugin: &PluginInfo) -> Value {
    let mut item = output::to_value(plugin);
    item["shadow"] = plugin.options.shadow.into();
    item["deadline_seconds"] = plugin.options.deadline.map(|time| time.as_secs_f64()).into();
    item["state_quota"] = plugin.options.state_quota.into();
    item
}

/// The columns of shadows and of late calls appear only if there are any.
fn for_people(plugin: &PluginInfo) -> Value {
    let mut item = output::to_value(plugin);
    item["sha256"] = plugin.sha256.chars().take(DIGITS_SHOWN).collect::<String>().into();
    item["late"] = (plugin.late > 0).then_some(plugin.late).into();
    item
}

#[derive(Args)]
pub(super) struct Unload {
    /// The name that `plugin list` shows
    name: String,
    #[command(flatten)]
    targets: Targets,
}

impl Unload {
    pub(super) async fn run(self, context: &Context) -> Outcome {
        let name = &self.name;
        let unload = self.targets.each(context, async |client| {
            client.unload_plugin(name).await?;
            Ok(Answer::done(json!({ "name": name, "unloaded": true }), format!("Unloaded {name}.")))
        });
        unload.await
    }
}
