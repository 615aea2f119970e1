//! `postroad user`.

use std::time::Duration;

use clap::{Args, Subcommand};
use postroad_client::Client;
use postroad_transport::Profile;
use serde_json::json;

use super::{Answer, Targets, credentials::SecretFile};
use crate::{
    context::Context,
    failure::{Failure, Outcome},
    output::Output,
    values,
};

#[derive(Args)]
pub(crate) struct User {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    targets: Targets,
}

#[derive(Subcommand)]
enum Action {
    /// Add a user, and write the profile that `--profile` takes
    Add {
        /// The user, such as alice
        name: String,
        #[command(flatten)]
        file: SecretFile,
    },
    /// List the users made on the computer
    List,
    /// Remove a user, whose profile, tokens and open connections stop working
    Remove {
        /// The user, such as alice
        name: String,
    },
    /// Let a user whom a restore or a salvage suspended in again, with the same profile and tokens
    Resume {
        /// The user, such as alice
        #[arg(required_unless_present = "all")]
        name: Option<String>,
        /// Every suspended user
        #[arg(long, conflicts_with = "name")]
        all: bool,
    },
    /// Print a new bearer token for the HTTP API; it cannot be shown again
    Token {
        /// The user, such as alice
        name: String,
        /// End it after this long, such as 12h or 90d
        #[arg(long, value_name = "D", value_parser = values::duration)]
        expires: Option<Duration>,
    },
    /// List a user's bearer tokens; the time of last use may be an hour early
    Tokens {
        /// The user, such as alice
        name: String,
    },
    /// End all of a user's bearer tokens, or one
    RevokeTokens {
        /// The user, such as alice
        name: String,
        /// Only the token with this id, from `user tokens`
        #[arg(long)]
        id: Option<String>,
    },
}

impl User {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        if matches!(self.action, Action::Add { .. }) && self.targets.are_several() {
            return Err(Failure::usage(
                "a profile is for one computer; add the user on each in turn",
            ));
        }
        self.targets
            .each(context, async |client| self.action.on(client, context.output).await)
            .await
    }
}

impl Action {
    async fn on(&self, client: &Client, output: Output) -> Outcome<Answer> {
        let full = |name: &str| match name.trim().to_lowercase() {
            name if name.contains('@') => name,
            name => format!("{name}@{}", client.identity().computer),
        };
        Ok(match self {
            Self::Add { name, file } => {
                let (user, path) = (full(name), file.path());
                // If that user still exists, the computer refuses and the file stays.
                let is_theirs = |old: Profile| {
                    old.computer_id == client.identity().computer_id && full(&old.user) == user
                };
                let reserved =
                    file.reserve(output, |old| Profile::parse(old).is_ok_and(is_theirs))?;
                let sentence =
                    format!("Added {user}. Keep {path} secret, and use it with --profile {path}.");
                reserved.write(&client.add_user(name).await?, json!({ "name": user }), sentence)?
            }
            Self::List => {
                let columns = &[
                    ("USER", "name"),
                    ("ADDED", "created_at"),
                    ("TOKENS", "tokens"),
                    ("SUSPENDED", "suspended"),
                ];
                Answer::table(client.users().await?, columns, "There are no users.")
            }
            Self::Remove { name } => {
                client.remove_user(name).await?;
                Answer::done(
                    json!({ "name": full(name), "removed": true }),
                    format!("Removed {}.", full(name)),
                )
            }
            Self::Resume { name: Some(name), .. } => {
                client.resume_user(name).await?;
                let item = json!({ "name": full(name), "suspended": false });
                Answer::done(item, format!("Resumed {}.", full(name)))
            }
            Self::Resume { name: None, .. } => {
                let resumed = client.resume_all_users().await?;
                let items = resumed.iter().map(|name| json!({ "name": name, "suspended": false }));
                Answer::table(
                    Vec::from_iter(items),
                    &[("RESUMED", "name")],
                    "No user is suspended.",
                )
            }
            Self::Token { name, expires } => {
                let token = client.issue_token(name, *expires).await?;
                let (secret, info) = (token.secret(), token.info());
                let item = json!({
                    "name": full(name), "token": secret, "id": info.id, "expires_at": info.expires_at,
                });
                Answer::done(item, secret)
            }
            Self::Tokens { name } => {
                let columns = &[
                    ("ID", "id"),
                    ("CREATED", "created_at"),
                    ("EXPIRES", "expires_at"),
                    ("EXPIRED", "expired"),
                    ("LAST USED", "last_used_at"),
                ];
                Answer::table(client.tokens(name).await?, columns, "The user has no tokens.")
            }
            Self::RevokeTokens { name, id: Some(id) } => {
                client.revoke_token(name, id).await?;
                let sentence = format!("Revoked the token {id} of {}.", full(name));
                Answer::done(json!({ "name": full(name), "id": id, "revoked": true }), sentence)
            }
            Self::RevokeTokens { name, id: None } => {
                client.revoke_tokens(name).await?;
                let sentence = format!("Revoked the tokens of {}.", full(name));
                Answer::done(json!({ "name": full(name), "tokens": 0 }), sentence)
            }
        })
    }
}
