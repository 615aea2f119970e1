//! `postroad plugin`: writing plugins, and running them on computers.

mod author;
mod file;
mod manage;
mod replay;
mod state;
mod test;
mod tuning;

use clap::{Args, Subcommand};

pub(crate) use self::file::{read_component, unusable, usual_name};
use crate::{context::Context, failure::Outcome};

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
    /// Run a component on sample or exported messages, without a computer
    Test(test::Test),
    /// Install a component in a running computer, replacing any of the same name
    Load(manage::Load),
    /// List a computer's plugins, in the order in which they are asked
    List(manage::List),
    /// Remove a plugin from a running computer
    Unload(manage::Unload),
    /// List, show or clear the keys and values that plugins keep
    State(state::State),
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
            Action::State(state) => state.run(context).await,
        }
    }
}
