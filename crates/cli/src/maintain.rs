//! `postroad backup`, `restore` and `check`, which work on a data directory's files.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use postroad_client::{Client, ErrorKind};
use postroad_model::{error, internal::Call};
use postroad_node::maintenance::{self, Verdict};

use crate::{
    context::Context,
    failure::{Failure, Outcome},
    output::{Output, count, not_confirmed, shell_word, to_value},
};

#[derive(Args)]
pub(crate) struct Backup {
    /// A new or empty directory, best on another disk
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

impl Backup {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let (data, to) = (data_directory(context, "backup")?, &self.directory);
        let backup = match Client::local(&data).await {
            Ok(client) => {
                // The computer keeps it for as long as this connection lasts.
                let snapshot: String = client.call(Call::Snapshot).await?;
                maintenance::back_up(&data, Some(&snapshot), to)?
            }
            Err(error) if error.kind() == ErrorKind::ServiceUnavailable => {
                maintenance::back_up(&data, None, to)?
            }
            Err(error) => return Err(error.into()),
        };
        let sentence = format!(
            "Backed up {} to {}: {} in {}. It holds the computer's keys, so keep it private.",
            backup.computer,
            to.display(),
            count(backup.messages, "message"),
            count(backup.queues, "queue"),
        );
        context.output.done(&backup, sentence)
    }
}

#[derive(Args)]
pub(crate) struct Restore {
    /// The directory that `postroad backup` wrote
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Whether the backup's profiles and tokens work at once; needed if it has users
    #[arg(long, ignore_case = true)]
    credentials: Option<Credentials>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Credentials {
    /// They do, even those that were removed or revoked since the backup
    Keep,
    /// They wait for `postroad user resume`
    Suspend,
}

impl Restore {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let data = data_directory(context, "restore")?;
        let (mut users, mut chosen) = (Vec::new(), None);
        let backup = maintenance::restore(&self.directory, &data, |names| {
            let given = self.credentials.map_or_else(|| ask(&names, context.output), Ok);
            users = names;
            given.map(|given| {
                *chosen.insert(match given {
                    Credentials::Keep => maintenance::Credentials::Keep,
                    Credentials::Suspend => maintenance::Credentials::Suspend,
                })
            })
        })?;
        let names = users.join(", ");
        let of_users = match chosen {
            Some(maintenance::Credentials::Keep) => {
                format!(" The profiles and tokens of {names} are kept.")
            }
            Some(maintenance::Credentials::Suspend) => {
                format!(" Suspended until `postroad user resume`: {names}.")
            }
            None => String::new(),
        };
        let sentence = format!(
            "Restored {} as of {}: {} in {}.{of_users} Make sure that the original is stopped, then run: postroad serve --data {}",
            backup.computer,
            backup.taken_at,
            count(backup.messages, "message"),
            count(backup.queues, "queue"),
            word(&data),
        );
        let mut item = to_value(&backup);
        (item["users"], item["credentials"]) = (users.into(), to_value(chosen));
        context.output.done(&item, sentence)
    }
}

fn ask(users: &[String], output: Output) -> Outcome<Credentials> {
    let facts = format!(
        "backup has profiles or tokens of {}, some of which may have been removed or revoked since",
        users.join(", ")
    );
    let question = format!("The {facts}. Keep them, or suspend them for now? [keep/suspend]");
    let Some(answer) = output.ask(&question) else {
        return Err(not_confirmed(format!(
            "the {facts}; add --credentials keep to let them all work, or --credentials suspend to let each in with `postroad user resume`"
        )));
    };
    Credentials::from_str(&answer, true).map_err(|_| {
        not_confirmed("the answer was neither keep nor suspend, so nothing was restored".into())
    })
}

#[derive(Args)]
pub(crate) struct Check {
    /// Replace a damaged store with all of it that can be read, and keep the old one beside it
    #[arg(long)]
    salvage: bool,
}

impl Check {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let (data, output) = (data_directory(context, "check")?, context.output);
        let examine = if self.salvage { maintenance::salvage } else { maintenance::check };
        let verdict = examine(&data)?;
        verdict.problems.iter().try_for_each(|problem| output.say(format!("- {problem}")))?;
        let Verdict { computer, strays, lost, .. } = &verdict;
        let whole = count(verdict.messages, "message");
        let sentence = match &verdict.kept {
            _ if verdict.problems.is_empty() => {
                let queues = count(verdict.queues, "queue");
                format!("The store of {computer} is sound: {whole} in {queues}.")
            }
            Some(kept) => format!(
                "Salvaged {whole} in place and {strays} as dead letters; at least {lost} lost. The damaged store is kept in {kept}."
            ),
            None => format!("{whole} whole, {strays} without a place, at least {lost} lost."),
        };
        let mut item = to_value(&verdict);
        item["sound"] = verdict.problems.is_empty().into();
        output.done(&item, sentence)?;
        if !verdict.problems.is_empty() && verdict.kept.is_none() {
            Err(error!(
                Storage,
                "the store of {computer} is damaged; restore a backup, or keep what can be read with `postroad check --salvage --data {}`",
                word(&data)
            ))?;
        }
        Ok(())
    }
}

fn data_directory(context: &Context, command: &str) -> Outcome<PathBuf> {
    if context.profile.is_some() || context.server.is_some() {
        return Err(Failure::usage(format!(
            "{command} works on a computer's files; run it on that machine, with --data instead of --profile"
        )));
    }
    context.data_directory()
}

fn word(path: &Path) -> String {
    shell_word(&path.to_string_lossy())
}
