//! `postroad apply`.

use std::path::PathBuf;

use clap::Args;
use postroad_client::{
    ApplyOptions, ErrorKind, HeldMessages, SetupAction, SetupChange, SetupItem, SetupPlan, Warning,
};

use super::{file::FleetFile, holder::Holder};
use crate::{
    context::Context,
    failure::{Failure, Outcome},
    manage::Consent,
    output::{Output, count, to_value},
    plugin::read_component,
};

/// How many computers or queues a sentence names. JSON has them all.
const NAMED: usize = 5;

#[derive(Args)]
#[command(after_help = "`postroad fleet export` writes a file to begin with.")]
pub(crate) struct Apply {
    /// The TOML file that declares the set-up, or - for standard input
    file: PathBuf,
    /// Print the changes, and make none
    #[arg(long)]
    dry_run: bool,
    /// Delete the queues that have left the set-up even if they hold messages; asks first
    #[arg(long)]
    prune: bool,
    /// Replace this version, which must be the current one, although the file is not based on it
    #[arg(long, value_name = "VERSION")]
    overwrite: Option<u64>,
    /// Issue a new version even if nothing differs, to undo drift and repeat what failed
    #[arg(long)]
    reapply: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    holder: Holder,
}

impl Apply {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let (file, output) = (FleetFile::read(&self.file)?, context.output);
        let client = self.holder.connect(context).await?;
        let options =
            ApplyOptions::new().prune(self.prune).reapply(self.reapply).overwrite(self.overwrite);
        let mut plan = client.plan_setup(&file.setup, options.clone()).await?;
        let missing = plan.missing_plugins.iter().map(|sha256| file.plugin(sha256));
        let missing = missing.collect::<Result<Vec<_>, _>>()?;

        // The file's own warnings say the same, with the line.
        plan.warnings.retain(|warning| warning.code != "empty_group");
        plan.warnings.splice(..0, file.unmatched(&client.computers().await?));
        let is_conflict = |warning: &Warning| warning.code == ErrorKind::SetupConflict.code();
        let will_conflict = plan.warnings.iter().any(is_conflict);
        let shown = plan.warnings.iter().filter(|warning| self.dry_run || !is_conflict(warning));
        shown.for_each(|warning| output.warn(warning, None));
        self.describe(&plan, output)?;
        if self.dry_run {
            return self.conclude(&plan, &file, output);
        }

        // An attempt that will be refused is still made, for the audit trail.
        let mut options = options.confirmed(&plan);
        if will_conflict {
            options.delete.clear();
        } else {
            if self.prune && plan.changes.iter().any(removes_queue) {
                self.consent.obtain(output, pruning(&plan))?;
            }
            for path in missing {
                client.upload_setup_plugin(&read_component(&path)?).await?;
            }
        }
        let applied = client.apply_setup(&file.setup, options).await.map_err(|error| {
            let mut failure = Failure::from(error);
            if will_conflict && failure.code == ErrorKind::SetupConflict.code() {
                failure.advice.push(format!(
                    "  tip: `postroad fleet export` writes it, and --overwrite {} replaces it",
                    plan.previous_version
                ));
            }
            failure
        })?;
        (plan.version, plan.changes) = (applied.version, applied.changes);
        plan.missing_plugins.clear();
        self.conclude(&plan, &file, output)
    }

    fn describe(&self, plan: &SetupPlan, output: Output) -> Outcome {
        for change in &plan.changes {
            match change.computers.as_slice() {
                [] => output.say(format_args!("{change}, for no member today"))?,
                computers => output.say(format_args!("{change} on {}", some_of(computers)))?,
            }
        }
        let fate = if self.prune { "to be deleted" } else { "and stays without --prune" };
        for HeldMessages { computer, queue, messages, .. } in &plan.held {
            let messages = count(*messages, "message");
            output.say(format_args!("{queue} on {computer} holds {messages}, {fate}"))?;
        }
        if plan.unasked.is_empty() {
            return Ok(());
        }
        let unasked = some_of(&plan.unasked);
        output.say(format_args!("{unasked} cannot be asked, and will keep any that holds messages"))
    }

    fn conclude(&self, plan: &SetupPlan, file: &FleetFile, output: Output) -> Outcome {
        let (version, changed) = (plan.version, plan.version != plan.previous_version);
        let changes = count(plan.changes.len() as u64, "change");
        let mut sentence = match (changed, self.dry_run) {
            (false, _) => format!("There are no changes. The set-up stays at version {version}."),
            (true, true) => {
                format!("This would be version {version}, with {changes}. Nothing was changed.")
            }
            (true, false) => format!(
                "Applied version {version}, with {changes}. `postroad fleet status` shows how far it has come."
            ),
        };
        if !self.dry_run && file.setup.based_on.is_some_and(|base| base != version) {
            sentence += &format!(" Set based_on = {version} in the file before its next change.");
        }
        let mut item = to_value(plan);
        (item["changed"], item["dry_run"]) = (changed.into(), self.dry_run.into());
        output.done(&item, sentence)
    }
}

fn removes_queue(change: &SetupChange) -> bool {
    (change.action, change.item) == (SetupAction::Remove, SetupItem::Queue)
}

/// Completes "This will ...".
fn pruning(plan: &SetupPlan) -> String {
    let queues = plan.changes.iter().filter(|it| removes_queue(it)).map(|it| it.name.clone());
    let queues = some_of(&Vec::from_iter(queues));
    if plan.held.is_empty() {
        return format!("delete {queues} wherever they are empty");
    }
    let messages = count(plan.held.iter().map(|held| held.messages).sum(), "message");
    let holders = plan.held.iter().map(|it| format!("{} on {}", it.queue, it.computer));
    format!("delete {queues}, with {messages} in {}", some_of(&Vec::from_iter(holders)))
}

fn some_of(names: &[String]) -> String {
    match names.split_at_checked(NAMED) {
        Some((named, rest)) if !rest.is_empty() => {
            format!("{} and {}", named.join(", "), count(rest.len() as u64, "other"))
        }
        _ => names.join(", "),
    }
}
