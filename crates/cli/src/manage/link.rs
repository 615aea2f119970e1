//! `postroad link`.

use clap::{Args, Subcommand};

use super::{Answer, Targets};
use crate::{context::Context, failure::Outcome, output::Columns};

const LINKS: &Columns = &[
    ("PEER", "peer"),
    ("UP", "up"),
    ("SINCE", "since"),
    ("TRANSPORT", "transport"),
    ("ROUND TRIP", "round_trip_seconds"),
    ("SENT", "bytes_sent"),
    ("RECEIVED", "bytes_received"),
    ("WHY", "last_error"),
];

#[derive(Args)]
pub(crate) struct Link {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    targets: Targets,
}

#[derive(Subcommand)]
enum Action {
    /// List each neighbour, whether its link is up, and the bytes that have crossed
    List,
}

impl Link {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let Action::List = self.action;
        self.targets
            .each(context, async |client| {
                Ok(Answer::table(client.links().await?, LINKS, "There are no neighbours."))
            })
            .await
    }
}
