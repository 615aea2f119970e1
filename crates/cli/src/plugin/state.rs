//! `postroad plugin state`.

use clap::Args;
use postroad_client::{Client, PluginStateEntry};
use postroad_model::error;
use postroad_plugin::state_name;
use serde_json::{Value, json};

use crate::{
    context::Context,
    failure::Outcome,
    manage::{Answer, Consent, Targets},
    output::{Columns, Output, count},
};

const STATES: &Columns = &[("PLUGIN", "plugin"), ("KEYS", "keys"), ("SIZE", "bytes")];
const KEYS: &Columns = &[("KEY", "key"), ("EXPIRES", "expires_at"), ("VALUE", "value")];

#[derive(Args)]
pub(super) struct State {
    /// The plugin whose keys to show or clear; a shadow's state is NAME+shadow [default: list
    /// the states]
    name: Option<String>,
    /// Show only the keys that begin with this
    #[arg(long, value_name = "TEXT", requires = "name", conflicts_with = "clear")]
    prefix: Option<String>,
    /// Remove all its keys
    #[arg(long, requires = "name")]
    clear: bool,
    /// Remove only this key
    #[arg(long, requires = "clear", conflicts_with = "prefix")]
    key: Option<String>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    targets: Targets,
}

impl State {
    pub(super) async fn run(self, context: &Context) -> Outcome {
        let work = self.targets.each(context, async |client| match &self.name {
            None => {
                Ok(Answer::table(client.plugin_states().await?, STATES, "No plugin has state."))
            }
            Some(name) if self.clear => self.clear(client, name, context.output).await,
            Some(name) => self.show(client, name, context.output).await,
        });
        work.await
    }

    async fn show(&self, client: &Client, name: &str, output: Output) -> Outcome<Answer> {
        let prefix = self.prefix.as_deref().unwrap_or_default();
        let entries = client.plugin_state(name, prefix).await?;
        if entries.is_empty() {
            key_count(client, name).await?;
        }
        let empty = if prefix.is_empty() { "It has no keys." } else { "No key begins with that." };
        Ok(match output.json {
            true => Answer::table(entries, KEYS, empty),
            false => Answer::table(entries.into_iter().map(for_people), KEYS, empty),
        })
    }

    async fn clear(&self, client: &Client, name: &str, output: Output) -> Outcome<Answer> {
        let keys = key_count(client, name).await?;
        let mut cleared = 0;
        if keys > 0 {
            let what =
                self.key.as_ref().map_or(count(keys, "key"), |key| format!("the key {key:?}"));
            let computer = &client.identity().computer;
            self.consent
                .obtain(output, format!("remove {what} from the state of {name} on {computer}"))?;
            cleared = match &self.key {
                Some(key) => client.clear_plugin_key(name, key).await?.into(),
                None => client.clear_plugin_state(name).await?,
            };
        }
        let sentence = format!("Removed {} from the state of {name}.", count(cleared, "key"));
        Ok(Answer::done(json!({ "plugin": name, "cleared": cleared }), sentence))
    }
}

/// Refuses a name that is most likely a slip, since neither a state nor a plugin has it.
async fn key_count(client: &Client, name: &str) -> Outcome<u64> {
    if let Some(state) = client.plugin_states().await?.iter().find(|state| state.plugin == name) {
        return Ok(state.keys);
    }
    let plugins = client.plugins().await?;
    if plugins.iter().any(|plugin| state_name(&plugin.name, plugin.options.shadow) == name) {
        return Ok(0);
    }
    let problem = match plugins.iter().any(|plugin| plugin.name == name) {
        true => format!("{name} is a shadow; name its state, {}", state_name(name, true)),
        false => format!(
            "no plugin or state is called {name:?}; `postroad plugin state` lists the states"
        ),
    };
    Err(error!(PluginNotFound, "{problem}").into())
}

fn for_people(
    PluginStateEntry { key, text, value_base64, expires_at, .. }: PluginStateEntry,
) -> Value {
    let value = match text {
        Some(text) if text.is_empty() => "(empty)".into(),
        Some(text) => text,
        None => format!("(base64) {}", value_base64.unwrap_or_default()),
    };
    json!({ "key": key, "expires_at": expires_at, "value": value })
}
