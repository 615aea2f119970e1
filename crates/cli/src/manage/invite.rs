//! `postroad invite`.

use std::{path::PathBuf, time::Duration};

use clap::Args;
use postroad_client::{Client, EnrolmentOptions, InviteOptions, Timestamp};
use serde_json::json;

use super::{Answer, Targets, credentials::SecretFile};
use crate::{
    context::Context,
    failure::{Failure, Outcome},
    output::{Columns, Output, to_value},
    values,
};

const INVITES: &Columns = &[
    ("ID", "id"),
    ("NAMES", "names"),
    ("STATE", "state"),
    ("USED", "used"),
    ("USES", "uses"),
    ("EXPIRES", "expires_at"),
    ("TAGS", "tags"),
];

// `list` and `revoke` are no subcommands, since a computer may have either as its name.
#[derive(Args)]
#[command(override_usage = "postroad invite [OPTIONS] <NAME> --out <FILE>
       postroad invite [OPTIONS] --names <PATTERN> --out <FILE>
       postroad invite list
       postroad invite revoke <ID>")]
pub(crate) struct Invite {
    /// The name of the new computer; without --out, `list` or `revoke`
    #[arg(value_parser = values::computer_name, required_unless_present = "names")]
    name: Option<String>,
    /// The invite to revoke, from `invite list`
    #[arg(conflicts_with = "out")]
    id: Option<String>,
    /// Let it pass on the messages of other computers
    #[arg(long, requires = "out")]
    router: bool,
    /// Take the place of the member or unused invite of that name, whose key is revoked at once
    #[arg(long, requires = "out")]
    replace: bool,
    /// Invite any computer whose name fits, such as 'shop*'; each makes its own key
    #[arg(long, value_name = "PATTERN", requires = "out", conflicts_with_all = ["name", "router", "replace"])]
    names: Option<String>,
    /// With --names, how many computers may join [default: 100]
    #[arg(long, value_name = "N", conflicts_with = "name")]
    uses: Option<u32>,
    /// With --names, for how long they may [default: 7d]
    #[arg(long, value_name = "DURATION", conflicts_with = "name", value_parser = values::duration)]
    expires: Option<Duration>,
    /// Give the computer a tag, by which a set-up can choose it; may be repeated
    #[arg(long, value_delimiter = ',', requires = "out")]
    tag: Vec<String>,
    /// The file to write, which only you can read; - for standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Overwrite the file if it exists
    #[arg(long, requires = "out")]
    force: bool,
    #[command(flatten)]
    targets: Targets,
}

impl Invite {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let (targets, output) = (&self.targets, context.output);
        let file = self.out.clone().map(|out| SecretFile::new(out, self.force));
        match (self.name.as_deref(), self.id.as_deref(), &file) {
            (.., Some(_)) if targets.are_several() => {
                Err(Failure::usage("one computer makes an invite; give --computer one name"))
            }
            (Some(name), _, Some(file)) => {
                targets
                    .each(context, async |client| self.one(client, name, file, output).await)
                    .await
            }
            (None, _, Some(file)) => {
                targets.each(context, async |client| self.many(client, file, output).await).await
            }
            (Some("list"), None, None) => targets.each(context, list).await,
            (Some("revoke"), Some(id), None) => {
                targets.each(context, async |client| revoke(client, id).await).await
            }
            (Some("revoke"), None, None) => {
                Err(Failure::usage("no invite is named; give an id from `postroad invite list`"))
            }
            (_, Some(_), None) => Err(Failure::usage("only `postroad invite revoke` takes an id")),
            (_, None, None) => Err(Failure::usage("the invite needs a file; add --out <FILE>")),
        }
    }

    async fn one(
        &self,
        client: &Client,
        name: &str,
        file: &SecretFile,
        output: Output,
    ) -> Outcome<Answer> {
        let (path, heading) =
            (file.path(), format!("# A Postroad invite for the computer {name}. "));
        let reserved =
            file.reserve(output, |old| self.replace && old.starts_with(heading.as_bytes()))?;
        let options = InviteOptions::new().router(self.router).replace(self.replace);
        let invite = client.invite_with_tags(name, options, &self.tag).await?;
        let item = json!({ "name": name, "router": self.router });
        let revoked = if self.replace { " The earlier key is revoked." } else { "" };
        let sentence = format!(
            "Wrote {path}, which holds the key of {name}.{revoked} Copy it there privately, and run: postroad serve --join {path}"
        );
        reserved.write(&invite, item, sentence)
    }

    async fn many(&self, client: &Client, file: &SecretFile, output: Output) -> Outcome<Answer> {
        let (path, reserved) = (file.path(), file.reserve(output, |_| false)?);
        let options = self.tag.iter().fold(EnrolmentOptions::new(), EnrolmentOptions::tag);
        let options = self.uses.into_iter().fold(options, EnrolmentOptions::uses);
        let options = self.expires.into_iter().fold(options, EnrolmentOptions::expires);
        let (info, invite) =
            client.invite_many(self.names.as_deref().unwrap_or_default(), options).await?;
        let sentence = format!(
            "Wrote {path}, the invite {}, for up to {} computers named {} until {}. Keep it secret, and run on each: postroad serve --join {path} --name NAME",
            info.id,
            info.uses,
            info.names,
            info.expires_at.unwrap_or(Timestamp::NEVER)
        );
        reserved.write(&invite, to_value(&info), sentence)
    }
}

async fn list(client: &Client) -> Outcome<Answer> {
    Ok(Answer::table(client.invites().await?, INVITES, "There are no invites."))
}

async fn revoke(client: &Client, id: &str) -> Outcome<Answer> {
    client.revoke_invite(id).await?;
    let sentence = format!("Revoked the invite {id}. Computers that have joined with it stay.");
    Ok(Answer::done(json!({ "id": id, "revoked": true }), sentence))
}
