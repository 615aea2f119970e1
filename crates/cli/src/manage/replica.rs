//! `postroad replica`.

use clap::{Args, Subcommand};
use postroad_client::Client;
use serde_json::json;

use super::{Answer, Targets, credentials::SecretFile};
use crate::{
    context::Context,
    failure::{Failure, Outcome},
    maintain::Recover,
    output::Columns,
    values,
};

const REPLICAS: &Columns = &[
    ("NAME", "name"),
    ("ROLE", "role"),
    ("HERE", "here"),
    ("ADDRESS", "address"),
    ("REACHABLE", "reachable"),
    ("LAG", "lag"),
    ("TERM", "term"),
    ("WHY", "last_error"),
];

#[derive(Args)]
pub(crate) struct Replica {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    targets: Targets,
}

#[derive(Subcommand)]
enum Action {
    /// Write the file with which `serve --join` runs one more replica of the computer
    Invite {
        /// The name of the replica: a new one, or that of one which has lost its disk
        #[arg(value_parser = values::computer_name)]
        name: String,
        #[command(flatten)]
        file: SecretFile,
    },
    /// List the replicas, with their roles and how far each is behind
    List,
    /// Take a replica out, and revoke its invite
    Remove {
        /// Its name
        #[arg(value_parser = values::computer_name)]
        name: String,
    },
    /// Hand a replica the lead
    Lead {
        /// Its name
        #[arg(value_parser = values::computer_name)]
        name: String,
    },
    /// Make a stopped replica a lone computer, once the majority is lost for good
    Recover(Recover),
}

impl Replica {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let Self { action, targets } = self;
        if targets.are_several() && !matches!(action, Action::List) {
            return Err(Failure::usage("a replica belongs to one computer; name only that"));
        }
        match action {
            Action::Invite { name, file } => {
                targets.each(context, async |it| invite(it, &name, &file, context).await).await
            }
            Action::List => list(&targets, context).await,
            Action::Remove { name } => {
                let remove = async |client: &Client| {
                    client.remove_replica(&name).await?;
                    let sentence = format!(
                        "Removed {name}. Its directory still holds the computer's keys and messages, so delete it."
                    );
                    Ok(Answer::done(json!({ "name": name, "removed": true }), sentence))
                };
                targets.each(context, remove).await
            }
            Action::Lead { name } => {
                let lead = async |client: &Client| {
                    client.lead_replica(&name).await?;
                    Ok(Answer::done(
                        json!({ "name": name, "role": "leader" }),
                        format!("{name} leads."),
                    ))
                };
                targets.each(context, lead).await
            }
            Action::Recover(_) if targets.are_named() => Err(Failure::usage(
                "recover works on a replica's files; run it on that machine, without --computer",
            )),
            Action::Recover(recover) => recover.run(context),
        }
    }
}

async fn invite(
    client: &Client,
    name: &str,
    file: &SecretFile,
    context: &Context,
) -> Outcome<Answer> {
    let (computer, name, path) =
        (&client.identity().computer, name.to_ascii_lowercase(), file.path());
    let heading = format!("# A Postroad invite for the replica {name} of {computer}. ");
    let reserved = file.reserve(context.output, |old| old.starts_with(heading.as_bytes()))?;
    let invite = client.invite_replica(&name).await?;
    let sentence = format!(
        "Wrote {path}, which holds the keys of {computer}. Copy it privately to the machine of {name}, and run there: postroad serve --join {path}"
    );
    reserved.write(&invite, json!({ "name": name, "computer": computer }), sentence)
}

/// Through a data directory, the replica there answers. It can do so without a majority.
async fn list(targets: &Targets, context: &Context) -> Outcome {
    let list = async |client: &Client| Ok(Answer::table(client.replicas().await?, REPLICAS, ""));
    if targets.are_named() {
        return targets.each(context, list).await;
    }
    let answer: Outcome<Answer> = list(&context.connect_to_this_replica().await?).await;
    answer?.print(context.output, None)
}
