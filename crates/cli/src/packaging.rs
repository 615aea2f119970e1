//! What a package installs beside the program: shell completions and manual pages.

use std::path::PathBuf;

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::{
    command::Cli,
    context::Context,
    failure::{Failure, Outcome},
    output,
};

#[derive(Args)]
pub(crate) struct Completions {
    shell: Shell,
}

impl Completions {
    pub(crate) async fn run(self, _context: &Context) -> Outcome {
        // Into memory first, because the generator panics when a write fails.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "postroad", &mut script);
        output::print(&String::from_utf8_lossy(&script))
    }
}

#[derive(Args)]
pub(crate) struct Man {
    /// Gets postroad.1, and a page for each subcommand
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

impl Man {
    pub(crate) async fn run(self, _context: &Context) -> Outcome {
        std::fs::create_dir_all(&self.directory)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &self.directory))
            .map_err(|cause| {
                Failure::io(format!("cannot write to {}", self.directory.display()), &cause)
            })
    }
}
