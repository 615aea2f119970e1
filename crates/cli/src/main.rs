//! The `postroad` program. Each subcommand is a variant of [`command::Command`] and a module.

mod bench;
mod command;
mod console;
mod context;
mod demo;
mod failure;
mod fleet;
mod health;
mod hints;
mod input;
mod logging;
mod maintain;
mod manage;
mod messages;
mod moment;
mod output;
mod packaging;
mod plugin;
mod serve;
mod signals;
mod toml_file;
mod trace;
mod values;

use std::{process::ExitCode, time::Duration};

use clap::Parser;
use tokio::runtime::{self, Runtime};

use crate::{
    command::{Cli, Command},
    failure::Failure,
    output::Output,
};

const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(30);

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    if let Some(status) = postroad_plugin::compile_if_asked() {
        return status;
    }
    match Cli::try_parse() {
        Ok(cli) => run(cli),
        Err(error) => reject(&error),
    }
}

fn run(cli: Cli) -> ExitCode {
    let output = cli.context.output;
    let runtime = match cli.command {
        // Handing each message between threads would measure the benchmark, not the computer.
        Command::Bench(_) => runtime::Builder::new_current_thread().enable_all().build(),
        // The command stays on this thread, so it may block on a pipe or a person while the
        // runtime's workers keep its connections alive.
        _ => Runtime::new(),
    };
    let runtime = match runtime {
        Ok(runtime) => runtime,
        Err(cause) => return report(&Failure::io("cannot start threads", &cause), output),
    };
    let outcome = runtime.block_on(cli.command.run(&cli.context));
    let status = outcome.map_or_else(|failure| report(&failure, output), |()| ExitCode::SUCCESS);
    runtime.block_on(cli.context.close());
    // A task may hold the last handle of a store, and RocksDB aborts if it closes during exit.
    runtime.shutdown_timeout(SHUTDOWN_PATIENCE);
    status
}

/// Deals with a command line that did not parse, or that asked for help.
fn reject(error: &clap::Error) -> ExitCode {
    let mut flags = std::env::args_os().take_while(|argument| argument != "--");
    let output = Output { json: flags.any(|flag| flag == "--json") };
    let incomplete =
        error.kind() == clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand;
    if !error.use_stderr() || (incomplete && !output.json) {
        let _ = error.print();
        return ExitCode::from(if incomplete { 2 } else { 0 });
    }
    report(&error.into(), output)
}

fn report(failure: &Failure, output: Output) -> ExitCode {
    output.failure(failure, None);
    ExitCode::from(failure.status as u8)
}
