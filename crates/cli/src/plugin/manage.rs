//! `postroad plugin load`, `list` and `unload`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::{read_component, tuning::Tuning, unusable, usual_name};
use crate::{
    context::Context,
    failure::Outcome,
    manage::{Answer, Targets},
    output::Columns,
};

const PLUGINS: &Columns = &[
    ("PLUGIN", "name"),
    ("KIND", "kind"),
    ("ORDER", "order"),
    ("CALLS", "calls"),
    ("FAULTS", "faults"),
    ("TIME", "time_seconds"),
    ("SHA256", "sha256"),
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
    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten)]
    targets: Targets,
}

impl Load {
    pub(super) async fn run(self, context: &Context) -> Outcome {
        let options = self.tuning.options()?.order(self.order);
        let component = read_component(&self.file)?;
        let name = self.name.unwrap_or_else(|| usual_name(&self.file));
        postroad_plugin::check_options(&name, &options).map_err(|e| unusable(&self.file, e))?;
        let load = self.targets.each(context, async |client| {
            let plugin = client.load_plugin(&name, &component, options.clone()).await?;
            let sentence = format!("Loaded the {} {}.", plugin.kind, plugin.name);
            Ok(Answer::done(plugin, sentence))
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
            let mut plugins = client.plugins().await?;
            for plugin in plugins.iter_mut().filter(|_| !context.output.json) {
                plugin.sha256 = plugin.sha256.chars().take(DIGITS_SHOWN).collect();
            }
            Ok(Answer::table(plugins, PLUGINS, "There are no plugins."))
        });
        list.await
    }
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
