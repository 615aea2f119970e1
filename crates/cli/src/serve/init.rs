//! `postroad init`: founds a cluster with the settings of `serve`, and exits.

use std::path::PathBuf;

use clap::Args;
use postroad_model::error;
use postroad_node::maintenance;
use serde_json::json;

use super::{flags::Flags, layers, parts::node_settings};
use crate::{
    context::{Context, path_variable},
    failure::{Failure, Outcome},
    output::shell_word,
};

#[derive(Args)]
#[command(
    after_help = "It takes the flags, variables and configuration file of `serve`, and stores only the name."
)]
pub(crate) struct Init {
    /// Read settings from this TOML file [env: POSTROAD_CONFIG]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

impl Init {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        if context.profile.is_some() || context.server.is_some() {
            return Err(Failure::usage(
                "init makes a computer here and connects to none; leave out --profile and --server",
            ));
        }
        let config = self.config.or_else(|| path_variable("POSTROAD_CONFIG"));
        let settings = layers::resolve(&self.flags.0, config.as_deref())?;
        for warning in layers::misspelt_variables() {
            context.output.warn(&warning, None);
        }
        if settings.join.is_some() {
            Err(error!(
                InvalidConfiguration,
                "join is set, so this computer is meant for a cluster that exists; start it with `postroad serve`, or leave join out to found a new one"
            ))?;
        }
        let node = node_settings(&settings, context)?;
        let founder = maintenance::found(&node)?;
        let data = node.data.to_string_lossy();
        let mut flags = format!("--data {}", shell_word(&data));
        if let Some(config) = config {
            flags += &format!(" --config {}", shell_word(&config.to_string_lossy()));
        }
        let sentence = format!(
            "Founded a cluster with {} in {data}. Start its service, or run: postroad serve {flags}",
            founder.name
        );
        context
            .output
            .done(&json!({ "name": founder.name, "id": founder.id, "data": data }), sentence)
    }
}
