//! `postroad apply` and `postroad fleet`.

mod apply;
mod export;
mod file;
mod holder;
mod status;

use clap::{Args, Subcommand};

pub(crate) use self::apply::Apply;
use crate::{context::Context, failure::Outcome, output};

#[derive(Args)]
pub(crate) struct Fleet {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Show how far each computer has applied the set-up, and what was changed by hand
    Status(status::Status),
    /// Write the set-up as a file for `postroad apply`
    Export(export::Export),
    /// Print the JSON schema of that file, for an editor
    Schema,
}

impl Fleet {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        match self.action {
            Action::Status(status) => status.run(context).await,
            Action::Export(export) => export.run(context).await,
            Action::Schema if context.output.json => context.output.show(&file::schema()),
            Action::Schema => output::print(&format!("{:#}\n", file::schema())),
        }
    }
}
