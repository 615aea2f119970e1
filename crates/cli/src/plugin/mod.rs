//! `postroad plugin`: writing plugins, and running them on computers.

mod author;
mod manage;
mod test;

use std::{collections::BTreeMap, path::Path};

use clap::{Args, Subcommand};
use postroad_model::{Error, PluginOptions, Result, error, refuse};
use postroad_plugin::{Component, LoadError};

use crate::{
    context::Context,
    failure::{Failure, Outcome, io_error},
    values,
};

#[derive(Args)]
#[command(after_help = "\
To write one:
  postroad plugin new my-router
  postroad plugin build my-router
  postroad plugin test my-router/my-router.wasm
  postroad plugin load my-router/my-router.wasm --set urgent-queue=urgent@hq")]
pub(crate) struct Plugin {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Write a small Rust crate with a working policy and sample cases
    New(author::New),
    /// Build a plugin's crate into a component
    Build(author::Build),
    /// Run a component on sample messages, without a computer
    Test(test::Test),
    /// Install a component in a running computer, replacing any of the same name
    Load(manage::Load),
    /// List a computer's plugins, in the order in which they are asked
    List(manage::List),
    /// Remove a plugin from a running computer
    Unload(manage::Unload),
}

impl Plugin {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        match self.action {
            Action::New(new) => new.run(context.output),
            Action::Build(build) => build.run(context.output),
            Action::Test(test) => test.run(context.output),
            Action::Load(load) => load.run(context).await,
            Action::List(list) => list.run(context).await,
            Action::Unload(unload) => unload.run(context).await,
        }
    }
}

/// What `test` and `load` both take, so that a plugin can be tested just as it will run.
#[derive(Args)]
struct Tuning {
    /// A setting for the plugin; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = setting)]
    settings: Vec<(String, String)>,
    /// About how many instructions one call may run [default: 20000000]
    #[arg(long, value_name = "N")]
    fuel: Option<u64>,
    /// How much memory one instance may have [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    memory: Option<u64>,
}

impl Tuning {
    fn options(&self) -> Outcome<PluginOptions> {
        let mut options = PluginOptions::new().fuel(self.fuel).memory_bytes(self.memory);
        let mut settings = BTreeMap::new();
        for (key, value) in &self.settings {
            if settings.insert(key.clone(), value.clone()).is_some() {
                return Err(Failure::usage(format!("--set gives {key:?} twice; keep one")));
            }
        }
        options.settings = settings;
        Ok(options)
    }
}

fn setting(text: &str) -> Result<(String, String)> {
    match text.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => Ok((key.trim().into(), value.into())),
        _ => refuse!(InvalidArgument, "{text:?} is not a setting; write it like queue=reports@hq"),
    }
}

pub(crate) fn read_component(path: &Path) -> Result<Vec<u8>> {
    Component::read(path).map_err(|cause| unusable(path, cause))
}

pub(crate) fn unusable(path: &Path, cause: LoadError) -> Error {
    match cause {
        LoadError::Unreadable(cause) => io_error(format!("cannot read {}", path.display()), &cause),
        cause => error!(InvalidPlugin, "cannot use {}: {cause}", path.display()),
    }
}

/// A plugin is named after its file unless it is given a name.
pub(crate) fn usual_name(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
