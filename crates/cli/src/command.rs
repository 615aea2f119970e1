//! The subcommands, in the order that `--help` lists them.

use clap::{Parser, Subcommand};

use crate::{
    bench, context::Context, demo, failure::Outcome, fleet, health, maintain, manage, messages,
    packaging, plugin, serve, trace,
};

const AFTER_HELP: &str = "\
Start with `postroad demo`, or run `postroad serve` and then, in another terminal:
  postroad queue create orders
  postroad send orders 'two crates of apples'
  postroad receive orders

Exit status: 0 done, 1 refused or failed, 2 wrong usage, 3 no message to read, 4 outcome unknown.";

/// Store-and-forward messaging with the model of MSMQ
#[derive(Parser)]
#[command(name = "postroad", version, after_help = AFTER_HELP, max_term_width = 110)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) context: Context,
}

macro_rules! commands {
    ($($(#[$attribute:meta])* $name:ident($arguments:ty),)*) => {
        #[derive(Subcommand)]
        pub(crate) enum Command {
            $($(#[$attribute])* $name(Box<$arguments>),)*
        }

        impl Command {
            pub(crate) async fn run(self, context: &Context) -> Outcome {
                match self {
                    $(Self::$name(arguments) => Box::pin(arguments.run(context)).await,)*
                }
            }
        }
    };
}

// A subcommand is a type that derives `clap::Args` and has `async fn run(self, &Context) -> Outcome`.
commands! {
    /// Show three computers carry a message, through an outage
    Demo(demo::Demo),
    /// Found a cluster in an empty data directory, and exit
    Init(serve::Init),
    /// Run a computer in the foreground
    Serve(serve::Serve),
    /// Write the file with which a new computer joins the cluster
    Invite(manage::Invite),
    /// List, inspect, set and remove computers
    Computer(manage::Computer),
    /// Declare the queues, users, rights and plugins of many computers in one file
    Apply(fleet::Apply),
    /// See how far the computers have applied that set-up, and export it
    Fleet(fleet::Fleet),
    /// Choose the computers that can invite, remove, apply and give roles
    Authority(manage::Authority),
    /// See the links to other computers
    Link(manage::Link),
    /// Run a computer on several machines, so that it survives the loss of one
    Replica(manage::Replica),
    /// Add and remove users, and issue their tokens
    User(manage::User),
    /// Give users rights over the whole cluster
    Role(manage::Role),
    /// Show who has administered a computer, and who tried
    Audit(manage::Audit),
    /// Show the route to a computer and the time of a round trip
    Ping(manage::Ping),
    /// Say whether the computer takes messages, and what needs attention
    Health(health::Health),
    /// Print a link that signs in to the web console
    Console(crate::console::Console),
    /// Create, inspect, change and delete queues
    Queue(manage::Queue),
    /// Create topics, which copy each message to the queues that subscribe
    Topic(manage::Topic),
    /// See and steer the messages that wait for other computers
    Outgoing(manage::Outgoing),
    /// Send messages
    Send(messages::Send),
    /// Take messages from a queue
    Receive(messages::Receive),
    /// Show messages and leave them in their queue
    Peek(messages::Peek),
    /// Move a message between a queue and its subqueues
    Move(messages::Move),
    /// Send dead letters, journal copies or poison messages again
    Requeue(messages::Requeue),
    /// Write a queue's messages as JSON lines, and remove none
    Export(messages::Export),
    /// Send the JSON lines of an export as new messages
    Import(messages::Import),
    /// Follow the route to a queue, or find a message
    Trace(trace::Trace),
    /// Copy a computer's messages, settings and keys, even while it runs
    Backup(maintain::Backup),
    /// Make an empty data directory the computer of a backup
    Restore(maintain::Restore),
    /// Verify the store of a stopped computer, or salvage a damaged one
    Check(maintain::Check),
    /// Write, test and load routing and report plugins
    Plugin(plugin::Plugin),
    /// Measure how fast messages go from a sender to a reader
    Bench(bench::Bench),
    /// Print a script that completes this command line in a shell
    #[command(hide = true)]
    Completions(packaging::Completions),
    /// Write the manual pages
    #[command(hide = true)]
    Man(packaging::Man),
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_subcommand_is_well_formed() {
        super::Cli::command().debug_assert();
    }
}
