//! `postroad outgoing`.

use clap::{Args, Subcommand};
use postroad_client::{Client, QueueName, Redirected, Warning};
use serde_json::json;

use super::{Answer, Consent, Targets};
use crate::{
    context::Context,
    failure::Outcome,
    output::{Columns, Output, count},
};

pub(crate) const OUTGOING: &Columns = &[
    ("DESTINATION", "destination"),
    ("STATE", "state"),
    ("NEXT HOP", "next_hop"),
    ("UNSENT", "unsent"),
    ("UNACKNOWLEDGED", "unacknowledged"),
    ("AWAITING RECEIPT", "awaiting_receipt"),
    ("OLDEST", "oldest_age_seconds"),
    ("WHY", "last_error"),
];

#[derive(Args)]
pub(crate) struct Outgoing {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    targets: Targets,
}

#[derive(Subcommand)]
enum Action {
    /// List what waits for each destination, and why
    List,
    /// Keep a destination's messages here; sends still succeed
    Pause {
        /// The destination, as `outgoing list` shows it
        dest: QueueName,
    },
    /// Let a paused destination's messages go
    Resume {
        /// The destination, as `outgoing list` shows it
        dest: QueueName,
    },
    /// Discard what waits for a destination
    Purge {
        /// The destination, as `outgoing list` shows it
        dest: QueueName,
        #[command(flatten)]
        consent: Consent,
    },
    /// Give what waits for one destination another
    Redirect {
        /// The destination, as `outgoing list` shows it
        dest: QueueName,
        /// Where the messages should go
        new_dest: QueueName,
        /// Also messages that may already have left, which may then arrive in both queues
        #[arg(long)]
        include_in_doubt: bool,
    },
}

impl Outgoing {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        self.targets
            .each(context, async |client| self.action.on(client, context.output).await)
            .await
    }
}

impl Action {
    async fn on(&self, client: &Client, output: Output) -> Outcome<Answer> {
        Ok(match self {
            Self::List => Answer::table(
                client.outgoing().await?,
                OUTGOING,
                "No messages are waiting to leave.",
            ),
            Self::Pause { dest } => {
                client.pause_outgoing(dest).await?;
                let sentence =
                    format!("Paused {dest}; its messages stay here until it is resumed.");
                Answer::done(json!({ "destination": dest, "paused": true }), sentence)
            }
            Self::Resume { dest } => {
                client.resume_outgoing(dest).await?;
                Answer::done(
                    json!({ "destination": dest, "paused": false }),
                    format!("Resumed {dest}."),
                )
            }
            Self::Purge { dest, consent } => {
                let here = &client.identity().computer;
                consent.obtain(
                    output,
                    format!("discard the messages that wait on {here} for {dest}"),
                )?;
                let purged = client.purge_outgoing(dest).await?;
                let sentence = format!("Purged {} for {dest}.", count(purged, "message"));
                Answer::done(json!({ "destination": dest, "purged": purged }), sentence)
            }
            Self::Redirect { dest, new_dest, include_in_doubt } => {
                let done = client.redirect(dest, new_dest, *include_in_doubt).await?;
                let sentence =
                    format!("Redirected {} to {new_dest}.", count(done.redirected, "message"));
                Answer::done(done, sentence).with_warnings(left_alone(done))
            }
        })
    }
}

fn left_alone(done: Redirected) -> impl Iterator<Item = Warning> {
    let reasons = [
        (
            "in_doubt",
            done.in_doubt,
            "that may already have gone; add --include-in-doubt to risk a duplicate",
        ),
        ("from_elsewhere", done.from_elsewhere, "from other computers; only a source can redirect"),
    ];
    reasons.into_iter().filter(|(_, messages, _)| *messages > 0).map(|(code, messages, reason)| {
        Warning::new(code, format!("left alone {} {reason}", count(messages, "message")))
    })
}
