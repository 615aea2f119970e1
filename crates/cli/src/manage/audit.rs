//! `postroad audit`.

use std::time::Duration;

use clap::Args;
use postroad_client::{AuditOptions, AuditRecord};
use serde_json::Value;

use super::Targets;
use crate::{
    context::Context,
    failure::{Failure, Outcome, Status},
    output::{Columns, to_value},
    values,
};

const COLUMNS: &Columns = &[
    ("AT", "recorded_at"),
    ("COMPUTER", "computer"),
    ("USER", "user"),
    ("FROM", "from"),
    ("ACTION", "action"),
    ("TARGET", "target"),
    ("OUTCOME", "outcome"),
    ("DETAIL", "detail"),
];
/// A long trail is printed as several tables, so that it is never all in memory.
const ROWS_AT_ONCE: usize = 2000;

#[derive(Args)]
pub(crate) struct Audit {
    /// Leave out what is older than this, such as 90m or 7d
    #[arg(long, value_name = "D", value_parser = values::duration)]
    since: Option<Duration>,
    #[command(flatten)]
    targets: Targets,
}

impl Audit {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let (Targets { computer, all_computers }, output) = (self.targets, context.output);
        let options = AuditOptions::new().since(self.since).all_computers(all_computers);
        let options = computer.into_iter().fold(options, AuditOptions::computer);
        let mut trail = context.connect().await?.audit(options).await?;
        let mut rows = Vec::new();
        while let Some(record) = trail.next().await? {
            if rows.len() == ROWS_AT_ONCE {
                output.list(&std::mem::take(&mut rows), COLUMNS, "")?;
            }
            rows.push(if output.json { to_value(record) } else { for_people(&record) });
        }
        output.list(&rows, COLUMNS, "There are no audit records.")?;
        for (computer, error) in trail.unasked() {
            output.failure(&error.clone().into(), Some(computer));
        }
        if trail.unasked().is_empty() { Ok(()) } else { Err(Failure::quiet(Status::Failed)) }
    }
}

fn for_people(record: &AuditRecord) -> Value {
    let mut row = to_value(record);
    let mut outcome = row["outcome"].as_str().unwrap_or_default().to_owned();
    outcome.extend(record.error.iter().map(|code| format!(": {code}")));
    outcome.extend((record.count > 1).then(|| format!(", {} times", record.count)));
    (row["outcome"], row["from"]) = (outcome.into(), record.from.to_string().into());
    row["recorded_at"] = row["at"].take();
    row
}
