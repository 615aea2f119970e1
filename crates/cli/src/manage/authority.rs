//! `postroad authority`.

use clap::{Args, Subcommand};
use postroad_client::Client;
use serde_json::json;

use super::{Answer, Targets};
use crate::{
    context::Context,
    failure::{Failure, Outcome},
    output::Columns,
    values,
};

const HOLDERS: &Columns = &[("HOLDER", "name"), ("FOUNDER", "founder"), ("ID", "id")];

#[derive(Args)]
pub(crate) struct Authority {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    targets: Targets,
}

#[derive(Subcommand)]
enum Action {
    /// Give a running member the authority's key; its admin then administers every computer
    Add {
        /// The member
        #[arg(value_name = "COMPUTER", value_parser = values::computer_name)]
        name: String,
    },
    /// Take the authority from a computer, and the roles from its users
    Remove {
        /// The holder
        #[arg(value_name = "COMPUTER", value_parser = values::computer_name)]
        name: String,
    },
    /// List the computers that hold the authority
    List,
}

impl Authority {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let Self { action, targets } = self;
        if targets.are_several() && !matches!(action, Action::List) {
            return Err(Failure::usage(
                "one holder does this for the whole cluster; name only one",
            ));
        }
        targets.each(context, async |client| action.run(client).await).await
    }
}

impl Action {
    async fn run(&self, client: &Client) -> Outcome<Answer> {
        Ok(match self {
            Self::Add { name } => {
                client.add_holder(name).await?;
                let sentence = format!(
                    "{name} holds the authority. Guard its data directory and its backups as the founder's."
                );
                Answer::done(json!({ "name": name, "holds": true }), sentence)
            }
            Self::Remove { name } => {
                client.remove_holder(name).await?;
                let sentence = format!(
                    "{name} no longer holds the authority, and deletes the key when it hears of this. Its backups still have the key."
                );
                Answer::done(json!({ "name": name, "holds": false }), sentence)
            }
            Self::List => {
                Answer::table(client.holders().await?, HOLDERS, "No member holds the authority.")
            }
        })
    }
}
