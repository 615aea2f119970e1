//! `postroad role`.

use clap::{Args, Subcommand};
use postroad_client::Client;
use serde_json::json;

use super::{Answer, Targets};
use crate::{
    context::Context,
    failure::{Failure, Outcome},
    output::Columns,
};

const ROLES: &Columns =
    &[("USER", "user"), ("ROLE", "role"), ("GRANTED BY", "granted_by"), ("GRANTED", "granted_at")];

#[derive(Args)]
pub(crate) struct Role {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    targets: Targets,
}

#[derive(Subcommand)]
enum Action {
    /// Give a user a role over the whole cluster, in place of any other
    Grant {
        /// A user of a computer that holds the authority, such as ann or ann@hq2
        user: String,
        /// admin, operator (pause, requeue, redirect and move) or viewer (no bodies)
        role: postroad_client::Role,
    },
    /// Take a user's role away, on open connections too
    Revoke {
        /// The user, such as ann or ann@hq2
        user: String,
    },
    /// List the users who have a role
    List,
}

impl Role {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let Self { action, targets } = self;
        if targets.are_several() && !matches!(action, Action::List) {
            return Err(Failure::usage("a role holds on every computer; name only one holder"));
        }
        targets.each(context, async |client| action.run(client).await).await
    }
}

impl Action {
    async fn run(&self, client: &Client) -> Outcome<Answer> {
        let in_full = |user: &str| match user.trim().to_ascii_lowercase() {
            user if user.contains('@') => user,
            name => format!("{name}@{}", client.identity().computer),
        };
        Ok(match self {
            Self::Grant { user, role } => {
                client.grant_role(user, *role).await?;
                let user = in_full(user);
                let sentence = format!("{user} has the {role} role on every computer.");
                Answer::done(json!({ "user": user, "role": role }), sentence)
            }
            Self::Revoke { user } => {
                client.revoke_role(user).await?;
                let user = in_full(user);
                Answer::done(json!({ "user": user, "role": null }), format!("{user} has no role."))
            }
            Self::List => Answer::table(
                client.roles().await?,
                ROLES,
                "No user has a role. Give one with `postroad role grant`.",
            ),
        })
    }
}
