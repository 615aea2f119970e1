//! The commands that manage computers, users, queues and topics.

mod audit;
mod authority;
mod computer;
mod credentials;
mod invite;
mod link;
mod outgoing;
mod properties;
mod queue;
mod reidentify;
mod replica;
mod rights;
mod role;
mod targets;
mod topic;
mod user;

use clap::Args;

pub(crate) use self::{
    audit::Audit,
    authority::Authority,
    computer::{Computer, Ping},
    invite::Invite,
    link::Link,
    outgoing::{OUTGOING, Outgoing},
    queue::Queue,
    replica::Replica,
    role::Role,
    targets::{Answer, Targets},
    topic::Topic,
    user::User,
};
use crate::{failure::Outcome, output::Output};

/// For a command that destroys something.
#[derive(Args)]
pub(crate) struct Consent {
    /// Go ahead without asking; required where there is no terminal
    #[arg(long, short)]
    yes: bool,
}

impl Consent {
    /// `action` completes "This will ...".
    pub(crate) fn obtain(&self, output: Output, action: String) -> Outcome {
        if self.yes { Ok(()) } else { output.confirm(action, "--yes") }
    }
}
