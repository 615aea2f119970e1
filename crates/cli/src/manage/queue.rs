//! `postroad queue`.

use clap::{Args, Subcommand};
use postroad_client::{Client, QueueInfo, QueueKind, QueueName};
use postroad_model::{RightsChange, internal::Part};
use serde_json::{Value, json};

use super::{
    Answer, Consent, Targets,
    properties::{NO_FORMS, QueueFlags},
    rights::{self, Rights},
};
use crate::{
    context::Context,
    failure::{Failure, Outcome},
    output::{Columns, Output, count, to_value},
    values,
};

const QUEUES: &Columns = &[
    ("QUEUE", "path"),
    ("TRANSACTIONAL", "transactional"),
    ("ORDERED BY", "ordered_by"),
    ("MESSAGES", "messages"),
    ("SCHEDULED", "scheduled"),
    ("SIZE", "bytes"),
    ("OLDEST", "oldest_age_seconds"),
    ("JOURNAL", "journal_messages"),
    ("LABEL", "label"),
    ("SUBQUEUES", "subqueues"),
];
const PUBLIC_QUEUES: &Columns = &[
    ("QUEUE", "path"),
    ("FORMAT NAME", "format_name"),
    ("TRANSACTIONAL", "transactional"),
    ("LABEL", "label"),
];

#[derive(Args)]
pub(crate) struct Queue {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    targets: Targets,
}

#[derive(Subcommand)]
enum Action {
    /// Create a queue: `orders` is private, `./orders` is public
    Create {
        /// Such as orders, or orders@hq
        queue: QueueName,
        #[command(flatten)]
        flags: QueueFlags,
    },
    /// List the computer's queues
    List {
        /// Include the computer journal and the dead-letter queues
        #[arg(long)]
        system: bool,
        /// List the public queues of the whole cluster instead
        #[arg(long, conflicts_with = "system")]
        public: bool,
    },
    /// Describe a queue, journal, subqueue or dead-letter queue
    Show {
        /// Such as orders, or orders@hq
        queue: QueueName,
    },
    /// Change some of a queue's properties
    #[command(after_help = NO_FORMS)]
    Set {
        /// Such as orders, or orders@hq
        queue: QueueName,
        #[command(flatten)]
        flags: QueueFlags,
    },
    /// Discard a queue's messages
    Purge {
        /// Such as orders, or orders@hq
        queue: QueueName,
        /// Cancel the messages that are not yet due instead; a plain purge leaves them
        #[arg(long)]
        scheduled: bool,
        #[command(flatten)]
        consent: Consent,
    },
    /// Delete a queue with its messages, subqueues and journal
    Delete {
        /// Such as orders, or orders@hq
        queue: QueueName,
        #[command(flatten)]
        consent: Consent,
    },
    /// Show who may do what with a queue
    Permissions {
        /// Such as orders, or orders@hq
        queue: QueueName,
    },
    /// Allow rights on a queue
    Grant(QueueRights),
    /// Deny rights on a queue, whatever else allows them
    Deny(QueueRights),
    /// Take back a grant or a denial
    Revoke(QueueRights),
}

#[derive(Args)]
struct QueueRights {
    /// Such as orders, or orders@hq
    queue: QueueName,
    #[command(flatten)]
    rights: Rights,
}

impl Queue {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        if matches!(&self.action, Action::Set { flags, .. } if flags.options().is_empty()) {
            return Err(Failure::usage(
                "no property is named; `postroad queue set --help` lists them",
            ));
        }
        self.targets
            .each(context, async |client| self.action.on(client, context.output).await)
            .await
    }
}

impl Action {
    async fn on(&self, client: &Client, output: Output) -> Outcome<Answer> {
        Ok(match self {
            Self::Create { queue, flags } => {
                let info = client.create_queue(queue, flags.options()).await?;
                let kind =
                    if info.properties.transactional { "transactional queue" } else { "queue" };
                Answer::done(&info, format!("Created the {kind} {}.", info.path))
            }
            Self::List { public: true, .. } => Answer::table(
                client.public_queues().await?,
                PUBLIC_QUEUES,
                "There are no public queues.",
            ),
            Self::List { system, .. } => Answer::table(
                client.queues(*system).await?.iter().map(|queue| row(queue, output)),
                QUEUES,
                "There are no queues; make one with `postroad queue create NAME`.",
            ),
            Self::Show { queue } => Answer::details(client.queue(queue).await?),
            Self::Set { queue, flags } => {
                let info = client.set_queue(queue, flags.options()).await?;
                Answer::done(&info, format!("Changed {}.", info.path))
            }
            Self::Purge { queue, scheduled, consent } => {
                purge(client, &values::part_of(queue, *scheduled)?, consent, output).await?
            }
            Self::Delete { queue, consent } => delete(client, queue, consent, output).await?,
            Self::Permissions { queue } => rights::table(client.permissions(queue).await?),
            Self::Grant(QueueRights { queue, rights }) => {
                rights.change(client, Some(queue), RightsChange::Grant).await?
            }
            Self::Deny(QueueRights { queue, rights }) => {
                rights.change(client, Some(queue), RightsChange::Deny).await?
            }
            Self::Revoke(QueueRights { queue, rights }) => {
                rights.change(client, Some(queue), RightsChange::Revoke).await?
            }
        })
    }
}

/// People get the column of scheduled messages only where there are any.
fn row(queue: &QueueInfo, output: Output) -> Value {
    let mut row = to_value(queue);
    if queue.scheduled == 0 && !output.json {
        row["scheduled"] = Value::Null;
    }
    row
}

async fn purge(
    client: &Client,
    queue: &QueueName,
    consent: &Consent,
    output: Output,
) -> Outcome<Answer> {
    let info = match client.queue(queue).await {
        Ok(info) => Some(info),
        // Purging needs only the right to receive.
        Err(error) if error.kind() == postroad_client::ErrorKind::AccessDenied => None,
        Err(error) => return Err(error.into()),
    };
    let path = info.as_ref().map_or(queue, |info| &info.path);
    // The computer refuses these, and says how to empty them. There is nothing to ask.
    if !info.as_ref().is_some_and(|info| {
        matches!(info.kind, QueueKind::Journal | QueueKind::DeadLetter | QueueKind::Topic)
    }) {
        let messages =
            info.as_ref().map_or("every message".into(), |info| count(info.messages, "message"));
        consent.obtain(output, format!("discard {messages} in {path}"))?;
    }
    let purged = client.purge_queue(queue).await?;
    let mut sentence = format!("Purged {} from {path}.", count(purged, "message"));
    if let Some(info) = info.as_ref().filter(|it| it.scheduled > 0 && *queue.part() == Part::Main) {
        let left = count(info.scheduled, "scheduled message");
        sentence += &format!(" It still has {left}, which --scheduled would cancel.");
    }
    Ok(Answer::done(json!({ "path": path, "purged": purged }), sentence))
}

async fn delete(
    client: &Client,
    queue: &QueueName,
    consent: &Consent,
    output: Output,
) -> Outcome<Answer> {
    let info = client.queue(queue).await?;
    let in_subqueues = info.subqueues.iter().map(|part| part.messages).sum::<u64>();
    let messages = info.messages + info.scheduled + in_subqueues;
    let deletable = matches!(info.kind, QueueKind::Private | QueueKind::Public);
    if deletable && messages + info.journal_messages > 0 {
        let (path, held, copies) = (&info.path, count(messages, "message"), info.journal_messages);
        consent.obtain(
            output,
            format!("delete {path} with {held} in it and {copies} in its journal"),
        )?;
    }
    client.delete_queue(queue).await?;
    Ok(Answer::done(
        json!({ "path": info.path, "deleted": true }),
        format!("Deleted {}.", info.path),
    ))
}
