//! `postroad backup`, `restore`, `check` and `replica recover`, which work on a data directory's files.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use postroad_client::{Client, ErrorKind, ReplicaInfo, ReplicaRole, Warning, call};
use postroad_model::error;
use postroad_node::maintenance::{self, Verdict};

use crate::{
    context::Context,
    failure::{Failure, Outcome},
    logging,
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
        let (backup, may_lag) = match Client::this_replica(&data).await {
            Ok(client) => {
                let has_leader =
                    |all: Vec<ReplicaInfo>| all.iter().any(|it| it.role == ReplicaRole::Leader);
                // The computer keeps it for as long as this connection lasts.
                let snapshot = client.call(call::Snapshot {}).await?;
                let may_lag = client.replicas().await.is_ok_and(|all| !has_leader(all));
                (maintenance::back_up(&data, Some(&snapshot), to)?, may_lag)
            }
            Err(error) if error.kind() == ErrorKind::ServiceUnavailable => {
                (maintenance::back_up(&data, None, to)?, maintenance::is_replica(&data))
            }
            Err(error) => return Err(error.into()),
        };
        if may_lag {
            let message = "this replica is stopped or has no leader, so the backup may lack the last that was acknowledged; for a current one, back up a replica that has a leader";
            context.output.warn(&Warning::new("backup_may_lag", message), None);
        }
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
    /// They do, even those that were removed or revoked in the time that is lost
    Keep,
    /// They wait for `postroad user resume`
    Suspend,
}

impl Restore {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let data = data_directory(context, "restore")?;
        logging::show_on_terminal(context.output);
        let mut choice = Choice::new(self.credentials, context.output);
        let restored = maintenance::restore(&self.directory, &data, |users| {
            choice.make(users, "the backup", "since", "restored")
        })?;
        let of_computers = match &restored.trusted {
            Some(names) if !names.is_empty() => format!(
                " It trusts {} by the keys that they had then. Repeat any `postroad computer remove` or `postroad invite --replace` made since, or the old key gets in until a member that knows better connects.",
                names.join(", ")
            ),
            _ => String::new(),
        };
        let of_powers = match &restored.empowered[..] {
            [] => String::new(),
            names => format!(
                " By that backup, {} hold the authority or have a role. Repeat any `postroad authority remove` or `postroad role revoke` made since.",
                names.join(", ")
            ),
        };
        let backup = &restored.backup;
        let sentence = format!(
            "Restored {} as of {}: {} in {}.{}{of_computers}{of_powers} Make sure that the original is stopped, then run: postroad serve --data {}",
            backup.computer,
            backup.taken_at,
            count(backup.messages, "message"),
            count(backup.queues, "queue"),
            choice.sentence(),
            word(&data),
        );
        let mut item = to_value(&restored);
        choice.add_to(&mut item);
        context.output.done(&item, sentence)
    }
}

#[derive(Args)]
#[command(
    after_help = "Use the replica that has the most. What it was not sent is lost or repeated, as after a restore."
)]
pub(crate) struct Recover {
    /// Whether profiles and tokens work at once; needed if there are users
    #[arg(long, ignore_case = true)]
    credentials: Option<Credentials>,
    /// Go ahead without asking; required where there is no terminal
    #[arg(long, short)]
    yes: bool,
}

impl Recover {
    pub(crate) fn run(self, context: &Context) -> Outcome {
        let (data, output) = (data_directory(context, "recover")?, context.output);
        let recovering = maintenance::Recovering::prepare(&data)?;
        if !self.yes {
            let action = format!(
                "make this replica all there is of {}, and give up what only the others had; they must never start again as they are",
                recovering.computer()
            );
            output.confirm(action, "--yes")?;
        }
        let mut choice = Choice::new(self.credentials, output);
        let recovered = recovering.carry_out(|users| {
            choice.make(users, "this replica", "in what it has missed", "recovered")
        })?;
        let of_log = if recovered.log_was_whole {
            ""
        } else {
            " Its log is damaged, so its last commits are lost."
        };
        let sentence = format!(
            "Recovered {} as a lone computer: {} in {}.{of_log}{} Make sure that the other replicas are stopped, then run: postroad serve --data {}",
            recovered.computer,
            count(recovered.messages, "message"),
            count(recovered.queues, "queue"),
            choice.sentence(),
            word(&data),
        );
        let mut item = to_value(&recovered);
        choice.add_to(&mut item);
        output.done(&item, sentence)
    }
}

/// What the operator wants for the users of a store that has lost some of its past.
struct Choice {
    given: Option<Credentials>,
    output: Output,
    users: Vec<String>,
    made: Option<maintenance::Credentials>,
}

impl Choice {
    fn new(given: Option<Credentials>, output: Output) -> Self {
        Self { given, output, users: Vec::new(), made: None }
    }

    fn make(
        &mut self,
        users: Vec<String>,
        holder: &str,
        when: &str,
        done: &str,
    ) -> Outcome<maintenance::Credentials> {
        let facts = format!(
            "{holder} has profiles or tokens of {}, some of which may have been removed or revoked {when}",
            users.join(", ")
        );
        self.users = users;
        Ok(*self.made.insert(match self.given.map_or_else(|| self.ask(&facts, done), Ok)? {
            Credentials::Keep => maintenance::Credentials::Keep,
            Credentials::Suspend => maintenance::Credentials::Suspend,
        }))
    }

    fn ask(&self, facts: &str, done: &str) -> Outcome<Credentials> {
        let question =
            format!("Note that {facts}. Keep them, or suspend them for now? [keep/suspend]");
        let Some(answer) = self.output.ask(&question) else {
            return Err(not_confirmed(format!(
                "{facts}; add --credentials keep to let them all work, or --credentials suspend to let each in with `postroad user resume`"
            )));
        };
        Credentials::from_str(&answer, true).map_err(|_| {
            not_confirmed(format!("the answer was neither keep nor suspend, so nothing was {done}"))
        })
    }

    fn sentence(&self) -> String {
        let names = self.users.join(", ");
        match self.made {
            Some(maintenance::Credentials::Keep) => {
                format!(" The profiles and tokens of {names} are kept.")
            }
            Some(maintenance::Credentials::Suspend) => {
                format!(" Suspended until `postroad user resume`: {names}.")
            }
            None => String::new(),
        }
    }

    fn add_to(self, item: &mut serde_json::Value) {
        (item["users"], item["credentials"]) = (self.users.into(), to_value(self.made));
    }
}

#[derive(Args)]
pub(crate) struct Check {
    /// Replace a damaged store with all of it that can be read, and keep the old one beside it
    #[arg(long)]
    salvage: bool,
    /// Whether profiles and tokens work at once; needed if there are users, and commits or records were lost
    #[arg(long, ignore_case = true, requires = "salvage")]
    credentials: Option<Credentials>,
}

impl Check {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let (data, output) = (data_directory(context, "check")?, context.output);
        let mut choice = Choice::new(self.credentials, output);
        let verdict = if self.salvage {
            maintenance::salvage(&data, |users| {
                choice.make(users, "the damaged store", "in what it has lost", "salvaged")
            })?
        } else {
            maintenance::check(&data)?
        };
        verdict.problems.iter().try_for_each(|problem| output.say(format!("- {problem}")))?;
        let Verdict { computer, strays, lost, .. } = &verdict;
        let whole = count(verdict.messages, "message");
        let sentence = match &verdict.kept {
            _ if verdict.problems.is_empty() => {
                let queues = count(verdict.queues, "queue");
                format!("The store of {computer} is sound: {whole} in {queues}.")
            }
            Some(kept) => format!(
                "Salvaged {whole} in place and {strays} as dead letters; at least {lost} lost.{} The damaged store is kept in {kept}.",
                choice.sentence()
            ),
            None => format!("{whole} whole, {strays} without a place, at least {lost} lost."),
        };
        let mut item = to_value(&verdict);
        item["sound"] = verdict.problems.is_empty().into();
        if self.salvage {
            choice.add_to(&mut item);
        }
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
