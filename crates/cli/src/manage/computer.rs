//! `postroad computer` and `postroad ping`.

use clap::{Args, Subcommand};
use postroad_client::{Client, Warning};
use postroad_model::{RightsChange, error};
use serde_json::{Value, json};

use super::{
    Answer, Consent, Targets,
    properties::{ComputerFlags, NO_FORMS},
    reidentify::Reidentify,
    rights::{self, Rights},
};
use crate::{
    context::Context,
    failure::{Failure, Outcome},
    output::{Columns, Output, span, to_value},
    values,
};

const COMPUTERS: &Columns = &[
    ("NAME", "name"),
    ("SITE", "site"),
    ("ROUTER", "router"),
    ("REACHABLE", "reachable"),
    ("VIA", "via"),
    ("TAGS", "tags"),
    ("ADDRESSES", "addresses"),
    ("VERSION", "version"),
    ("ID", "id"),
];

#[derive(Args)]
pub(crate) struct Computer {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    targets: Targets,
}

#[derive(Subcommand)]
enum Action {
    /// List the members of the cluster
    List,
    /// Describe this computer, or another
    Show {
        /// The name of a member
        #[arg(value_parser = values::computer_name)]
        name: Option<String>,
    },
    /// Change some of the computer's properties
    #[command(after_help = NO_FORMS)]
    Set(ComputerFlags),
    /// Shut a member out for good, and revoke unused invites of its name; run it on a holder of the authority
    Remove {
        /// The name of a member
        #[arg(value_parser = values::computer_name)]
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Give a running computer new keys, and revoke the old; it loses no message
    RotateKeys,
    /// Give a stopped computer a new identity; it keeps its queues and messages
    Reidentify(Reidentify),
    /// Show who may create queues, manage the computer, and read its journal and dead letters
    Permissions,
    /// Allow rights on the computer
    Grant(Rights),
    /// Deny rights on the computer, whatever else allows them
    Deny(Rights),
    /// Take back a grant or a denial
    Revoke(Rights),
}

impl Computer {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        if let Action::Reidentify(reidentify) = &self.action {
            return reidentify.run(context, self.targets.are_named());
        }
        if matches!(&self.action, Action::Set(flags) if flags.options().is_empty()) {
            return Err(Failure::usage(
                "no property is named; `postroad computer set --help` lists them",
            ));
        }
        self.targets
            .each(context, async |client| self.action.on(client, context.output).await)
            .await
    }
}

impl Action {
    async fn on(&self, client: &Client, output: Output) -> Outcome<Answer> {
        let here = &client.identity().computer;
        Ok(match self {
            Self::List => {
                Answer::table(client.computers().await?, COMPUTERS, "There are no members.")
            }
            Self::Show { name } => show(client, name.as_deref()).await?,
            Self::Set(flags) => {
                client.set_computer(flags.options()).await?;
                Answer::done(json!({ "name": here, "changed": true }), format!("Changed {here}."))
            }
            Self::Remove { name, consent } => {
                let action = format!(
                    "shut {name} out of the cluster for good, and refuse the messages that wait for it"
                );
                consent.obtain(output, action)?;
                client.remove_computer(name).await?;
                Answer::done(
                    json!({ "name": name, "removed": true }),
                    format!("Removed {name} from the cluster."),
                )
            }
            Self::RotateKeys => {
                let generation = client.rotate_keys().await?;
                Answer::done(
                    json!({ "name": here, "rotated": true, "key_generation": generation }),
                    format!(
                        "{here} has new keys. Back it up, as earlier backups have a revoked key."
                    ),
                )
            }
            Self::Reidentify(_) => unreachable!("it needs no running computer"),
            Self::Permissions => rights::table(client.computer_permissions().await?),
            Self::Grant(rights) => rights.change(client, None, RightsChange::Grant).await?,
            Self::Deny(rights) => rights.change(client, None, RightsChange::Deny).await?,
            Self::Revoke(rights) => rights.change(client, None, RightsChange::Revoke).await?,
        })
    }
}

/// The directory's record, with what the computer says of itself if it can be asked.
async fn show(client: &Client, typed: Option<&str>) -> Outcome<Answer> {
    let (me, members) = (client.identity(), client.computers().await?);
    let id = typed.map_or(Some(me.computer_id), |typed| typed.parse().ok());
    let name = typed.unwrap_or(&me.computer);
    let mut fitting = members.iter().filter(|member| match id {
        Some(id) => member.id == id,
        None => member.name.eq_ignore_ascii_case(name),
    });
    let member = match (fitting.next(), fitting.next()) {
        (Some(member), None) => member,
        (Some(_), Some(_)) => Err(error!(
            AmbiguousName,
            "two members are named {name}; give a GUID from `postroad computer list`"
        ))?,
        // A computer that was removed has no record, but can still say so.
        (None, _) if typed.is_none() => return Ok(Answer::details(client.status().await?)),
        (None, _) => Err(error!(
            ComputerNotFound,
            "the cluster has no computer named {name}; `postroad computer list` shows its members"
        ))?,
    };
    let mut item = to_value(member);
    let status = async {
        if member.id == me.computer_id {
            return client.status().await;
        }
        client.on(&member.id.to_string()).await?.status().await
    };
    match status.await {
        Ok(status) => {
            if let (Value::Object(fields), Value::Object(more)) = (&mut item, to_value(status)) {
                fields.extend(more);
            }
            Ok(Answer::details(item))
        }
        Err(error) => {
            let message = format!("this is only the directory's record of {name}: {error}");
            let warning = Warning::new(error.kind().code(), message).with_hints(error.hints());
            Ok(Answer::details(item).with_warnings([warning]))
        }
    }
}

#[derive(Args)]
pub(crate) struct Ping {
    /// The name of a member
    #[arg(value_parser = values::computer_name)]
    computer: String,
}

impl Ping {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let ping = context.connect().await?.ping(&self.computer).await?;
        let (time, route) = (span(ping.round_trip.unwrap_or_default()), ping.route.join(" -> "));
        context
            .output
            .done(&ping, format!("{} answered in {time}, by the route {route}.", ping.computer))
    }
}
