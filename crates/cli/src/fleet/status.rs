//! `postroad fleet status`.

use clap::Args;
use postroad_client::{FleetComputer, FleetStatus, SetupState};

use super::holder::Holder;
use crate::{
    context::Context,
    failure::Outcome,
    output::{Columns, to_value},
};

const COLUMNS: &Columns = &[
    ("COMPUTER", "computer"),
    ("STATE", "state"),
    ("VERSION", "version"),
    ("REACHABLE", "reachable"),
    ("LAST SEEN", "last_seen_at"),
    ("TAGS", "tags"),
    ("DRIFT", "drift"),
    ("REASON", "reason"),
];

#[derive(Args)]
pub(super) struct Status {
    #[command(flatten)]
    holder: Holder,
}

impl Status {
    pub(super) async fn run(self, context: &Context) -> Outcome {
        let output = context.output;
        let mut fleet = self.holder.connect(context).await?.fleet_status().await?;
        if !output.json {
            // The end of a long list is what stays on the screen.
            fleet.computers.sort_by_key(|it| {
                let is_changed = !it.drift.is_empty() || !it.kept.is_empty();
                (it.state == SetupState::Failed, is_changed, it.state != SetupState::Applied)
            });
        }
        let row = |computer: &FleetComputer| {
            let mut row = to_value(computer);
            row["current_version"] = fleet.version.into();
            row
        };
        output.list(&Vec::from_iter(fleet.computers.iter().map(row)), COLUMNS, "")?;
        fleet.warnings.iter().for_each(|warning| output.warn(warning, None));
        output.say(summary(&fleet))
    }
}

fn summary(fleet: &FleetStatus) -> String {
    let Some(user) = &fleet.applied_by else {
        return "The cluster has no set-up. `postroad fleet export` writes one to begin with."
            .into();
    };
    let [applied, pending, failed] = [SetupState::Applied, SetupState::Pending, SetupState::Failed]
        .map(|state| fleet.computers.iter().filter(|it| it.state == state).count());
    let drifted = fleet.computers.iter().filter(|it| !it.drift.is_empty()).count();
    format!(
        "Version {}, by {user}: {applied} applied, {pending} pending, {failed} failed; {drifted} with drift.",
        fleet.version
    )
}
